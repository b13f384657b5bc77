//! Putting the answers for a document's parts together.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::ground::Locator;
use crate::schema::shape::{Kind, Shape, Shapes};

/// No overlap holds more items than this.
const SEAM_ITEMS: usize = 40;

pub(super) struct Piece<'a> {
    pub output: &'a Value,
    pub text: &'a str,
    /// The start of `text`, which the piece before had too.
    pub overlap: &'a str,
}

/// A place for which the parts gave different values.
pub(super) struct Dispute {
    pub path: Vec<String>,
    /// Each value once, with the first part that gave it.
    pub values: Vec<(usize, Value)>,
}

pub(super) struct Merger<'a> {
    shapes: &'a Shapes,
    pieces: &'a [Piece<'a>],
    disputes: Vec<Dispute>,
}

/// A disputed place holds the first part's value until it is settled.
pub(super) fn merge(shapes: &Shapes, pieces: &[Piece<'_>]) -> (Value, Vec<Dispute>) {
    let mut merger = Merger { shapes, pieces, disputes: Vec::new() };
    let outputs = pieces.iter().map(|piece| piece.output).enumerate().collect();
    (merger.value(&shapes.root, outputs, &mut Vec::new()), merger.disputes)
}

impl Merger<'_> {
    fn value(&mut self, shape: &Shape, mut given: Vec<(usize, &Value)>, path: &mut Vec<String>) -> Value {
        let blank = given.first().map_or(Value::Null, |(_, value)| (*value).clone());
        given.retain(|(_, value)| !value.is_null() && *value != "");
        let any = Shape::default();
        let shape = self.shapes.sole(shape).unwrap_or(&any);
        if given.is_empty() {
            blank
        } else if given.iter().all(|(_, value)| value.is_object()) {
            self.object(&shape.kind, &given, path).into()
        } else if given.iter().all(|(_, value)| value.is_array()) && !matches!(shape.kind, Kind::Tuple(_)) {
            self.list(shape, &given).into()
        } else {
            let mut values: Vec<(usize, Value)> = Vec::new();
            for (part, value) in given {
                values.extend((!values.iter().any(|(_, known)| is_same(known, value))).then(|| (part, value.clone())));
            }
            let first = values[0].1.clone();
            self.disputes.extend((values.len() > 1).then(|| Dispute { path: path.clone(), values }));
            first
        }
    }

    fn object(&mut self, kind: &Kind, given: &[(usize, &Value)], path: &mut Vec<String>) -> Map<String, Value> {
        let fields = if let Kind::Record(record) = kind { &record.fields[..] } else { &[] };
        let written = given.iter().filter_map(|(_, value)| value.as_object()).flat_map(Map::keys);
        let (mut merged, any) = (Map::new(), Shape::default());
        for key in fields.iter().map(|field| &field.name).chain(written) {
            if merged.contains_key(key) {
                continue;
            }
            let shape = kind.member(key).unwrap_or(&any);
            let values: Vec<_> = given.iter().filter_map(|(part, value)| Some((*part, value.get(key)?))).collect();
            let value = match self.shapes.kind(shape) {
                _ if !values.is_empty() => {
                    path.push(key.clone());
                    let value = self.value(shape, values, path);
                    path.pop();
                    value
                }
                // The parts were told to leave out what they do not state, and the schema has its own way to say so.
                _ if !fields.iter().any(|field| field.required && field.name == *key) => continue,
                Kind::List(_) => Value::Array(Vec::new()),
                _ if self.shapes.allows_null(shape) => Value::Null,
                _ => continue,
            };
            merged.insert(key.clone(), value);
        }
        merged
    }

    fn list(&self, shape: &Shape, given: &[(usize, &Value)]) -> Vec<Value> {
        let (mut merged, mut last_part) = (Vec::<Value>::new(), None);
        for (part, items) in given.iter().filter_map(|(part, value)| Some((*part, value.as_array()?))) {
            let shared = last_part.filter(|(last, _)| last + 1 == part).map_or(0, |(_, count)| SEAM_ITEMS.min(count));
            let mut seam = Seam::new(&self.pieces[part], merged.len() - shared..merged.len());
            for (index, item) in items.iter().enumerate() {
                match (index < SEAM_ITEMS).then(|| seam.twin(&merged, item)).flatten() {
                    Some(twin) if is_within(item, &merged[twin]) => {}
                    Some(twin) => merged[twin] = item.clone(),
                    None => merged.push(item.clone()),
                }
            }
            last_part = Some((part, items.len()));
        }
        if shape.constraints.get("uniqueItems") == Some(&Value::Bool(true)) {
            let mut seen = std::collections::HashSet::new();
            merged.retain(|item| seen.insert(crate::json::canonical(item.clone())));
        }
        merged
    }
}

/// Tells an item that both parts read from the overlap from one that the document really has twice.
struct Seam<'a> {
    part: Locator<'a>,
    overlap: Locator<'a>,
    /// The earlier items that have no twin yet.
    open: Vec<usize>,
    /// How many of each value's places in the overlap are accounted for.
    claimed: HashMap<String, usize>,
}

impl<'a> Seam<'a> {
    fn new(piece: &Piece<'a>, earlier: std::ops::Range<usize>) -> Self {
        let (part, overlap) = (Locator::new(piece.text), Locator::new(piece.overlap));
        Self { part, overlap, open: earlier.collect(), claimed: HashMap::new() }
    }

    fn twin(&mut self, merged: &[Value], item: &Value) -> Option<usize> {
        let is_alike = |at: &usize| is_within(&merged[*at], item) || is_within(item, &merged[*at]);
        let alike: Vec<usize> = self.open.iter().copied().filter(is_alike).collect();
        let last = &merged[*alike.last()?];
        let mut marks = Vec::new();
        scalars(if is_within(last, item) { last } else { item }, &mut marks);
        marks.sort_by_cached_key(|mark| std::cmp::Reverse(mark.to_string().len()));
        let twin = match marks.into_iter().find(|mark| self.part.find(mark, Default::default(), 0).is_some()) {
            // The overlap holds the last few of the like items, and they come again in their order.
            Some(mark) => {
                let claimed = self.claimed.entry(mark.to_string()).or_default();
                let left = self.overlap.count(mark).checked_sub(*claimed).filter(|left| *left > 0)?;
                *claimed += 1;
                alike[alike.len().saturating_sub(left)]
            }
            // Nothing of it is quoted from the text, so it cannot be placed; only its equal is a repeat.
            None => alike.into_iter().rfind(|at| is_same(&merged[*at], item))?,
        };
        self.open.retain(|at| *at != twin);
        Some(twin)
    }
}

fn scalars<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| scalars(item, found)),
        Value::Object(members) => members.values().for_each(|member| scalars(member, found)),
        scalar => found.push(scalar),
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() != other.is_f64()) && one.as_f64().is_some_and(|one| Some(one) == other.as_f64()))
}

/// Whether `whole` says all that `cut` does, as an item does beside the same one with its end cut off.
fn is_within(cut: &Value, whole: &Value) -> bool {
    match (cut, whole) {
        (Value::Null, _) => true,
        (Value::Object(cut), Value::Object(whole)) => {
            cut.iter().all(|(key, value)| is_within(value, whole.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(cut), Value::Array(whole)) => {
            cut.len() <= whole.len() && cut.iter().zip(whole).all(|(cut, whole)| is_within(cut, whole))
        }
        _ => is_same(cut, whole),
    }
}
