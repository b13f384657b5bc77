//! A table's columns and their types, and a result's cells.

use std::collections::HashMap;
use std::io;

use fieldmill_core::shape::{Kind, Shape, Shapes};
use fieldmill_core::{Flag, JobResult, Schema};
use serde_json::{Value, json};

use super::decimal::Digits;

/// Without this limit, objects whose keys are data would make a column for each key.
const MAX_COLUMNS: usize = 2000;
/// A workbook's cell holds 32,767 characters.
const MAX_FLAGS_IN_CELL: usize = 50;
const MAX_NESTING: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Type {
    /// No value has been seen.
    Unknown,
    Text,
    Integer,
    Number,
    /// A decimal, with the most digits that any value has before its point and after it.
    Decimal(Digits),
    Boolean,
    Date,
    Time,
    List(Box<Type>),
    Json,
}

pub(super) struct Column {
    pub name: String,
    pub kind: Type,
}

impl Type {
    fn of_shape(shapes: &Shapes, shape: &Shape, depth: usize) -> Self {
        match (shapes.sole(shape).map(|shape| &shape.kind), shapes.format(shape)) {
            _ if shapes.is_decimal(shape) => Self::Decimal(Digits::default()),
            (Some(Kind::String), Some("date")) => Self::Date,
            (Some(Kind::String), Some("date-time")) => Self::Time,
            (Some(Kind::String), _) => Self::Text,
            (Some(Kind::Integer), _) => Self::Integer,
            (Some(Kind::Number), _) => Self::Number,
            (Some(Kind::Boolean), _) => Self::Boolean,
            (Some(Kind::Enum(options)), _) => options.iter().fold(Self::Unknown, Self::widened),
            (Some(Kind::List(item)), _) if depth == 0 => Self::list_of(Self::of_shape(shapes, item, 1)),
            (Some(Kind::Any) | None, _) => Self::Unknown,
            _ => Self::Json,
        }
    }

    fn list_of(item: Self) -> Self {
        if matches!(item, Self::Json | Self::List(_)) { Self::Json } else { Self::List(Box::new(item)) }
    }

    /// The narrowest type that holds `value` too, without changing it.
    fn widened(self, value: &Value) -> Self {
        let is_exact = |number: &serde_json::Number| {
            number.is_f64() || number.as_i64().is_some_and(|whole| whole.unsigned_abs() < 1 << 53)
        };
        match (self, value) {
            (kind, Value::Null) => kind,
            (Self::Decimal(digits), Value::Number(_) | Value::String(_)) => {
                digits.widened(value).map_or(Self::Text, Self::Decimal)
            }
            (Self::Unknown | Self::Boolean, Value::Bool(_)) => Self::Boolean,
            (Self::Unknown | Self::Integer, Value::Number(number)) if number.is_i64() => Self::Integer,
            (Self::Unknown | Self::Integer | Self::Number, Value::Number(number)) if is_exact(number) => Self::Number,
            (Self::Date, Value::String(text)) if text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok() => {
                Self::Date
            }
            (Self::Time, Value::String(text)) if text.parse::<jiff::Timestamp>().is_ok() => Self::Time,
            (Self::Unknown, Value::Array(items)) => Self::list_of(items.iter().fold(Self::Unknown, Self::widened)),
            (Self::List(item), Value::Array(items)) => Self::list_of(items.iter().fold(*item, Self::widened)),
            (Self::Json | Self::List(_), _) | (Self::Unknown, Value::Object(_)) => Self::Json,
            _ => Self::Text,
        }
    }
}

/// The columns for one part of a result, each by its path in that part.
#[derive(Default)]
struct Group {
    columns: Vec<(Vec<String>, Type)>,
    places: HashMap<Vec<String>, usize>,
}

impl Group {
    fn kind(&mut self, path: &[String]) -> &mut Type {
        let place = self.places.get(path).copied().unwrap_or_else(|| {
            self.columns.push((path.to_vec(), Type::Unknown));
            *self.places.entry(path.to_vec()).or_insert(self.columns.len() - 1)
        });
        &mut self.columns[place].1
    }

    fn declare(&mut self, shapes: &Shapes, shape: &Shape, path: &mut Vec<String>, left_out: Option<&[String]>) {
        match shapes.sole(shape).map(|shape| &shape.kind) {
            _ if left_out == Some(path) => {}
            Some(Kind::Record(record)) if path.len() < MAX_NESTING && self.columns.len() < MAX_COLUMNS => {
                for field in &record.fields {
                    path.push(field.name.clone());
                    self.declare(shapes, &field.shape, path, left_out);
                    path.pop();
                }
            }
            _ => *self.kind(path) = Type::of_shape(shapes, shape, 0),
        }
    }

    fn widen(&mut self, value: &Value, path: &mut Vec<String>, left_out: Option<&[String]>) {
        match value {
            _ if value.is_null() || left_out == Some(path) => {}
            Value::Object(members) if path.len() < MAX_NESTING && !self.places.contains_key(path) => {
                for (key, member) in members {
                    path.push(key.clone());
                    self.widen(member, path, left_out);
                    path.pop();
                }
            }
            _ => {
                let kind = self.kind(path);
                *kind = std::mem::replace(kind, Type::Unknown).widened(value);
            }
        }
    }

    fn cells<'a>(&'a self, value: &'a Value) -> impl Iterator<Item = Value> {
        self.columns.iter().map(move |(path, _)| at(value, path).clone())
    }
}

fn at<'a>(value: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(value, |value, step| &value[step])
}

const BEFORE: [(&str, Type); 2] = [("id", Type::Text), ("status", Type::Text)];
const AFTER: [(&str, Type); 14] = [
    ("error_tag", Type::Text),
    ("error_message", Type::Text),
    ("defaulted", Type::Boolean),
    ("ungrounded", Type::Text),
    ("conflicts", Type::Text),
    ("unread", Type::Text),
    ("version", Type::Text),
    ("model", Type::Text),
    ("input_tokens", Type::Integer),
    ("output_tokens", Type::Integer),
    ("cost_usd", Type::Number),
    ("flags", Type::Text),
    ("extractor_version", Type::Text),
    ("finished_at", Type::Time),
];

#[derive(Default)]
pub(super) struct Layout {
    explode: Option<Vec<String>>,
    metadata: Group,
    output: Group,
    item: Group,
}

impl Layout {
    pub fn new(schema: Option<&Schema>, explode: Option<Vec<String>>) -> Result<Self, String> {
        let Some(shapes) = schema.map(Schema::shapes) else { return Ok(Self { explode, ..Self::default() }) };
        let item_at = |path: &[String]| {
            if let Kind::List(item) = &shapes.sole(shapes.at_path(path)?)?.kind { Some(&**item) } else { None }
        };
        // A listing's items are its rows.
        let mut layout = Self { explode: explode.or_else(|| item_at(&[]).map(|_| Vec::new())), ..Self::default() };
        if let Some(path) = &layout.explode {
            let item =
                item_at(path).ok_or_else(|| format!("--explode: the schema has no list `{}`", path.join(".")))?;
            layout.item.declare(shapes, item, &mut Vec::new(), None);
        }
        layout.output.declare(shapes, &shapes.root, &mut Vec::new(), layout.explode.as_deref());
        Ok(layout)
    }

    fn items<'a>(&self, output: &'a Value) -> &'a [Value] {
        self.explode.as_ref().and_then(|path| at(output, path).as_array()).map_or(&[], Vec::as_slice)
    }

    pub fn widen(&mut self, result: &JobResult) -> io::Result<()> {
        let (output, metadata) = parts(result);
        let left_out = self.explode.as_deref().filter(|path| at(&output, path).is_array());
        self.output.widen(&output, &mut Vec::new(), left_out);
        self.metadata.widen(&metadata, &mut Vec::new(), None);
        for item in self.items(&output).iter() {
            self.item.widen(item, &mut Vec::new(), None);
        }
        match self.metadata.columns.len() + self.output.columns.len() + self.item.columns.len() {
            ..=MAX_COLUMNS => Ok(()),
            _ => {
                Err(io::Error::other(format!("the results need more than {MAX_COLUMNS} columns: export them as JSONL")))
            }
        }
    }

    pub fn columns(&self) -> Vec<Column> {
        let own = |(name, kind): (&str, Type)| Column { name: name.into(), kind };
        let mut taken: Vec<String> = BEFORE
            .iter()
            .chain(&AFTER)
            .map(|(name, _)| *name)
            .chain(self.explode.as_ref().map(|_| "item"))
            .map(str::to_owned)
            .collect();
        // A name that is taken, in any letter case, gets its part's name before it.
        let mut named = |group: &Group, part: &str, start: &[String]| {
            let column = |(path, kind): &(Vec<String>, Type)| {
                let mut name =
                    Some([start, path].concat().join(".")).filter(|name| !name.is_empty()).unwrap_or(part.into());
                while taken.contains(&name.to_lowercase()) {
                    name = format!("{part}.{name}");
                }
                taken.push(name.to_lowercase());
                Column { name, kind: kind.clone() }
            };
            group.columns.iter().map(column).collect::<Vec<_>>()
        };
        let (output, item) = (
            named(&self.output, "output", &[]),
            named(&self.item, "output", self.explode.as_deref().unwrap_or_default()),
        );
        let metadata = named(&self.metadata, "metadata", &[]);
        let number = self.explode.as_ref().map(|_| own(("item", Type::Integer)));
        BEFORE
            .map(own)
            .into_iter()
            .chain(metadata)
            .chain(output)
            .chain(number)
            .chain(item)
            .chain(AFTER.map(own))
            .collect()
    }

    /// Yields one row, or one for each item. Only the first has the job's usage, so that a column's sum is right.
    pub fn rows<'a>(&'a self, result: &'a JobResult) -> impl Iterator<Item = Vec<Value>> {
        let (output, metadata) = parts(result);
        let joined = |paths: Vec<&str>| json!(Some(paths.join(" ")).filter(|paths| !paths.is_empty()));
        (0..self.items(&output).len().max(1)).map(move |index| {
            let error = result.error.as_ref();
            let details = &result.details;
            let usage = (index == 0).then_some(result.usage);
            let item = self.items(&output).get(index);
            let after = [
                json!(error.map(|failure| failure.tag)),
                json!(error.map(|failure| &failure.message)),
                result.defaulted.into(),
                joined(details.ungrounded.iter().map(String::as_str).collect()),
                joined(details.conflicts.iter().map(|conflict| &*conflict.path).collect()),
                joined(details.unread.iter().map(String::as_str).collect()),
                json!(result.version),
                json!(result.model),
                json!(usage.map(|usage| usage.input_tokens)),
                json!(usage.map(|usage| usage.output_tokens)),
                json!(usage.and_then(|usage| usage.cost_usd)),
                flags_cell(&result.flags),
                json!(result.extractor.as_ref().map(|extractor| &extractor.version)),
                json!(result.finished_at),
            ];
            ([result.id.as_str(), result.status.as_str()].map(Value::from).into_iter())
                .chain(self.metadata.cells(&metadata))
                .chain(self.output.cells(&output))
                .chain(self.explode.as_ref().map(|_| json!(item.map(|_| index))))
                .chain(self.item.cells(item.unwrap_or(&Value::Null)))
                .chain(after)
                .collect()
        })
    }
}

/// Each flag as its kind, its path and its message, with semicolons between the flags.
fn flags_cell(flags: &[Flag]) -> Value {
    let describe = |flag: &Flag| {
        let head = format!("{} {}", flag.kind.as_str(), flag.path);
        format!("{}: {}", head.trim_end(), flag.message)
    };
    let mut described: Vec<String> = flags.iter().take(MAX_FLAGS_IN_CELL).map(describe).collect();
    if flags.len() > MAX_FLAGS_IN_CELL {
        described.push(format!("and {} more", flags.len() - MAX_FLAGS_IN_CELL));
    }
    if described.is_empty() { Value::Null } else { described.join("; ").into() }
}

/// A result's output and metadata. A number that would lose digits as a value stays text.
fn parts(result: &JobResult) -> (Value, Value) {
    (
        result.payload().unwrap_or_default(),
        result.metadata.as_ref().map(|metadata| metadata.to_value_quoting_long_numbers()).unwrap_or_default(),
    )
}

/// A cell of a text column.
pub(super) fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
