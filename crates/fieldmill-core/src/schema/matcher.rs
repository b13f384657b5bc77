//! Whether a value has a shape's outline, within a bounded amount of work.

use std::cell::Cell;

use serde_json::Value;

use super::shape::{Kind, Others, Shape, Shapes};

/// Nested unions multiply the work. Past this many steps the rest is left as written, for the validator to judge.
const MAX_STEPS: u32 = 2_000_000;
/// Strings that hold JSON, and lists wrapped around items, can nest further than the parser's limit.
pub(crate) const MAX_NESTING: usize = 300;

/// The branch whose outline `value` has, preferring one that names all its keys.
pub(crate) fn fitting_branch<'a>(shapes: &'a Shapes, branches: &'a [Shape], value: &Value) -> Option<&'a Shape> {
    let matcher = Matcher::new(shapes);
    let unnamed_keys = |branch: &&Shape| match (shapes.kind(branch), value) {
        (Kind::Record(record), Value::Object(members)) => {
            members.keys().filter(|key| record.field(key).is_none()).count()
        }
        _ => 0,
    };
    branches.iter().filter(|branch| matcher.fits(branch, value, 0)).min_by_key(unnamed_keys)
}

pub(crate) struct Matcher<'a> {
    pub shapes: &'a Shapes,
    steps: Cell<u32>,
}

impl<'a> Matcher<'a> {
    pub fn new(shapes: &'a Shapes) -> Self {
        Self { shapes, steps: Cell::new(0) }
    }

    pub fn take_step(&self) -> bool {
        self.steps.set(self.steps.get().saturating_add(1));
        self.steps.get() < MAX_STEPS
    }

    pub fn fits(&self, shape: &Shape, value: &Value, nesting: usize) -> bool {
        self.take_step() && nesting < MAX_NESTING && self.fits_kind(self.shapes.kind(shape), value, nesting)
    }

    pub fn fits_kind(&self, kind: &Kind, value: &Value, nesting: usize) -> bool {
        let fits = |shape, value| self.fits(shape, value, nesting + 1);
        match (kind, value) {
            (Kind::Any, _)
            | (Kind::Null, Value::Null)
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::Number, Value::Number(_))
            | (Kind::String, Value::String(_)) => true,
            (Kind::Integer, Value::Number(number)) => number.as_f64().is_some_and(|float| float.fract() == 0.0),
            (Kind::Enum(options), _) => {
                options.iter().any(|option| option == value || (value.is_number() && option.as_f64() == value.as_f64()))
            }
            (Kind::Union(branches), _) => branches.iter().any(|branch| fits(branch, value)),
            (Kind::List(shape), Value::Array(items)) => items.iter().all(|item| fits(shape, item)),
            (Kind::Tuple(shapes), Value::Array(items)) => {
                shapes.iter().zip(items).all(|(shape, item)| fits(shape, item))
            }
            (Kind::Map(shape), Value::Object(members)) => members.values().all(|member| fits(shape, member)),
            (Kind::Record(record), Value::Object(members)) => {
                let is_closed = record.others == Others::Forbidden;
                record
                    .fields
                    .iter()
                    .all(|field| members.get(&field.name).map_or(!field.required, |value| fits(&field.shape, value)))
                    && !(is_closed && members.keys().any(|key| record.field(key).is_none()))
            }
            _ => false,
        }
    }
}
