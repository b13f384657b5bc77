//! Walking an answer beside its schema's outline, to undo a dialect and to mend what has one reading.

use serde_json::{Map, Value};

use super::lenient::parse_whole;
use super::scalar::{self, key_spelling, only};
use super::{Decoded, Repair, RepairKind, stray};
use crate::Dialect;
use crate::json::pointer_step;
use crate::schema::shape::{Kind, Others, Record, Shape, Shapes};
use crate::schema::{MAX_NESTING, Matcher};
use crate::spelling::plain_decimal;

/// Past 2^53 a double no longer says which integer was meant.
const MAX_EXACT_INTEGER: f64 = 9_007_199_254_740_992.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Licence {
    /// Only undo what the dialect asked for.
    Translate,
    Repair,
}

pub(super) struct Conformer<'a> {
    matcher: Matcher<'a>,
    dialect: Option<Dialect>,
    licence: Licence,
    path: Vec<Place<'a>>,
    repairs: Vec<Repair>,
    nesting: usize,
}

enum Place<'a> {
    Field(&'a str),
    Key(String),
    Index(usize),
}

impl<'a> Conformer<'a> {
    pub fn new(shapes: &'a Shapes, dialect: Option<Dialect>, licence: Licence) -> Self {
        Self { matcher: Matcher::new(shapes), dialect, licence, path: Vec::new(), repairs: Vec::new(), nesting: 0 }
    }

    pub fn run(mut self, value: &Value) -> Decoded {
        let output = self.conform(&self.matcher.shapes.root, value);
        Decoded { output, repairs: self.repairs }
    }

    fn note(&mut self, kind: RepairKind) {
        let steps = self.path.iter().map(|place| match place {
            Place::Field(name) => pointer_step(name),
            Place::Key(name) => pointer_step(name),
            Place::Index(index) => format!("/{index}"),
        });
        self.repairs.push(Repair { kind, path: steps.collect() });
    }

    fn at<T>(&mut self, place: Place<'a>, work: impl FnOnce(&mut Self) -> T) -> T {
        self.path.push(place);
        let outcome = work(self);
        self.path.pop();
        outcome
    }

    fn conform(&mut self, shape: &'a Shape, value: &Value) -> Value {
        if !self.matcher.take_step() || self.nesting >= MAX_NESTING {
            return value.clone();
        }
        self.nesting += 1;
        let kind = self.matcher.shapes.kind(shape);
        let conformed = self
            .mend_decimal(shape, value)
            .or_else(|| self.follow(kind, value))
            .or_else(|| self.mend(shape, kind, value));
        self.nesting -= 1;
        conformed.unwrap_or_else(|| value.clone())
    }

    /// A decimal that comes as text stays text, so that it keeps every digit, but it loses any other marks.
    fn mend_decimal(&mut self, shape: &'a Shape, value: &Value) -> Option<Value> {
        let text =
            value.as_str().filter(|_| self.licence == Licence::Repair && self.matcher.shapes.is_decimal(shape))?;
        let mended = scalar::decimal(text, false).filter(|_| plain_decimal(text).is_none())?;
        self.note(RepairKind::NumberFromText);
        Some(mended.into())
    }

    /// Conforms `value` to `kind`. Returns `None` if the value is not of that kind.
    fn follow(&mut self, kind: &'a Kind, value: &Value) -> Option<Value> {
        Some(match (kind, value) {
            (Kind::Union(branches), _) => self.union(branches, value),
            (Kind::Record(record), Value::Object(members)) => self.record(record, members),
            (Kind::List(shape), Value::Array(items)) => self.items(items, |_| Some(shape)),
            (Kind::Tuple(shapes), Value::Array(items)) => self.items(items, |index| shapes.get(index)),
            (Kind::Map(shape), Value::Object(members)) => {
                self.entries(shape, members.iter().map(|(key, value)| (key.as_str(), value)))?
            }
            (Kind::Map(shape), Value::Array(entries)) if self.dialect.is_some_and(Dialect::lists_maps) => {
                self.entries(shape, entries.iter().map(entry).collect::<Option<Vec<_>>>()?.into_iter())?
            }
            // `3.0` is an integer to JSON Schema, but not to most programs that read the output.
            (Kind::Integer, Value::Number(number)) if number.is_f64() => {
                let float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < MAX_EXACT_INTEGER)?;
                (float as i64).into()
            }
            _ => self.matcher.fits_kind(kind, value, 0).then(|| value.clone())?,
        })
    }

    fn mend(&mut self, shape: &'a Shape, kind: &'a Kind, value: &Value) -> Option<Value> {
        if self.licence != Licence::Repair {
            return None;
        }
        let (repair, mended) = match (kind, value) {
            (Kind::Number | Kind::Integer, Value::String(text)) => {
                (RepairKind::NumberFromText, scalar::number(text, matches!(kind, Kind::Integer))?.into())
            }
            (Kind::Boolean, _) => (RepairKind::BooleanSpelling, scalar::boolean(value)?.into()),
            (Kind::Enum(options), _) => (RepairKind::EnumSpelling, scalar::enum_option(value, options)?.clone()),
            (Kind::Null, Value::String(text)) if text == "null" => (RepairKind::Literal, Value::Null),
            (Kind::Record(_) | Kind::Map(_) | Kind::List(_) | Kind::Tuple(_), Value::String(text)) => {
                let inner = parse_whole(text)
                    .map(|parsed| parsed.value)
                    .filter(|inner| inner.is_object() || inner.is_array())?;
                (RepairKind::JsonInString, inner)
            }
            (Kind::Record(_), Value::Array(items)) => {
                (RepairKind::SingleItem, only(items.iter()).filter(|item| item.is_object())?.clone())
            }
            // At the top, a lone record may be the first of many; `{}` and a lone string could mean anything.
            (Kind::List(item), Value::Object(members)) if !self.path.is_empty() => {
                let is_item = matches!(self.matcher.shapes.kind(item),
                    Kind::Record(record) if !members.is_empty() && members.keys().all(|key| record.field(key).is_some()));
                (RepairKind::SingleItem, is_item.then(|| Value::Array(vec![value.clone()]))?)
            }
            _ => return None,
        };
        self.note(repair);
        Some(self.conform(shape, &mended))
    }

    /// Reads `value` as a branch that it fits without repair. Failing that, uses a repaired reading if there is only
    /// one.
    fn union(&mut self, branches: &'a [Shape], value: &Value) -> Value {
        let licence = self.licence;
        let mut readings: Vec<(Value, Vec<Repair>)> = Vec::new();
        for attempt in
            [Licence::Translate, Licence::Repair].into_iter().take(if licence == Licence::Repair { 2 } else { 1 })
        {
            self.licence = attempt;
            for branch in branches {
                let start = self.repairs.len();
                let reading = self.conform(branch, value);
                let repairs = self.repairs.split_off(start);
                if self.matcher.fits(branch, &reading, 0) && readings.iter().all(|(other, _)| *other != reading) {
                    readings.push((reading, repairs));
                }
            }
            if !readings.is_empty() {
                break;
            }
        }
        self.licence = licence;
        // Branches that all take the value as it is differ only in which nulls they drop; the fullest names its keys.
        let is_translation = readings.iter().all(|(_, repairs)| repairs.is_empty());
        let chosen = if is_translation {
            readings.into_iter().min_by_key(|(reading, _)| reading.as_object().map_or(0, Map::len))
        } else {
            only(readings.into_iter())
        };
        let Some((reading, repairs)) = chosen else { return value.clone() };
        self.repairs.extend(repairs);
        reading
    }

    fn items(&mut self, items: &[Value], shape_at: impl Fn(usize) -> Option<&'a Shape>) -> Value {
        let conformed = items.iter().enumerate().map(|(index, item)| match shape_at(index) {
            Some(shape) => self.at(Place::Index(index), |this| this.conform(shape, item)),
            None => item.clone(),
        });
        conformed.collect()
    }

    /// Builds a map from its entries. Returns `None` if a key appears twice with different values.
    fn entries<'v>(&mut self, shape: &'a Shape, entries: impl Iterator<Item = (&'v str, &'v Value)>) -> Option<Value> {
        let mut members = Map::new();
        for (key, value) in entries {
            let value = self.at(Place::Key(key.to_owned()), |this| this.conform(shape, value));
            if members.insert(key.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
                return None;
            }
        }
        Some(members.into())
    }

    fn record(&mut self, record: &'a Record, members: &Map<String, Value>) -> Value {
        let may_repair = self.licence == Licence::Repair;
        let mut conformed = Map::new();
        let mut unknown = Vec::new();
        for (key, value) in members {
            let respelt = || {
                let spelling = key_spelling(key);
                only(members.keys().filter(|other| key_spelling(other) == spelling))?;
                only(record.fields.iter().filter(|field| key_spelling(&field.name) == spelling))
            };
            let may_respell = may_repair && record.others != Others::Wanted && members.len() <= 2 * record.fields.len();
            let Some(field) = record.field(key).or_else(|| may_respell.then(respelt)?) else {
                unknown.push(key);
                conformed.insert(key.clone(), value.clone());
                continue;
            };
            self.at(Place::Field(&field.name), |this| {
                if field.name != *key {
                    this.note(RepairKind::KeySpelling);
                }
                if value.is_null() && !field.required && !this.matcher.shapes.allows_null(&field.shape) {
                    if this.dialect.is_some_and(Dialect::requires_every_field) {
                        return;
                    } else if may_repair {
                        return this.note(RepairKind::NullForAbsent);
                    }
                }
                conformed.insert(field.name.clone(), this.conform(&field.shape, value));
            });
        }
        if may_repair && record.others == Others::Forbidden {
            unknown.retain(|key| stray::is_droppable(self.matcher.shapes, record, &conformed, key));
            for key in unknown {
                conformed.shift_remove(key);
                self.at(Place::Key(key.clone()), |this| this.note(RepairKind::UnknownKey));
            }
        }
        conformed.into()
    }
}

fn entry(written: &Value) -> Option<(&str, &Value)> {
    let members = written.as_object().filter(|members| members.len() == 2)?;
    Some((members.get("key")?.as_str()?, members.get("value")?))
}
