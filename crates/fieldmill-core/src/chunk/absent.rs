//! The required fields that a chunk's answer may lack, since a cut can fall anywhere.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::Problem;
use crate::json::{canonical, pointer_step};
use crate::schema::shape::{Field, Kind, Shape, Shapes};

/// The schema's own way to say that a document does not state this required field, if it has one.
fn empty_value(shapes: &Shapes, field: &Field) -> Option<Value> {
    match shapes.kind(&field.shape) {
        Kind::List(_) => Some(Value::Array(Vec::new())),
        _ if shapes.allows_null(&field.shape) => Some(Value::Null),
        _ => None,
    }
}

/// Whether the schema says that a list of this shape has each item once.
pub(super) fn is_set(shapes: &Shapes, shape: &Shape) -> bool {
    shapes.sole(shape).is_some_and(|shape| shape.constraints.get("uniqueItems") == Some(&Value::Bool(true)))
}

/// Gives each absent required field its empty value, puts the fields in the schema's order, and has a set keep each
/// item once.
pub(super) fn fill(shapes: &Shapes, shape: &Shape, value: &mut Value) {
    match (shapes.sole(shape).map(|shape| &shape.kind), value) {
        (Some(Kind::List(item_shape)), Value::Array(items)) => {
            for item in items.iter_mut() {
                fill(shapes, item_shape, item);
            }
            if is_set(shapes, shape) {
                let mut seen = HashSet::new();
                items.retain(|item| seen.insert(canonical(item.clone())));
            }
        }
        (Some(Kind::Map(shape)), Value::Object(members)) => {
            for member in members.values_mut() {
                fill(shapes, shape, member);
            }
        }
        (Some(Kind::Record(record)), Value::Object(members)) => {
            let mut ordered = Map::new();
            for field in &record.fields {
                let given = members.shift_remove(&field.name);
                if let Some(mut member) = given.or_else(|| empty_value(shapes, field).filter(|_| field.required)) {
                    fill(shapes, &field.shape, &mut member);
                    ordered.insert(field.name.clone(), member);
                }
            }
            ordered.append(members);
            *members = ordered;
        }
        _ => {}
    }
}

/// The required fields that are missing from items which no cut can have touched.
/// Each list's last item may be cut off, and so may its first `cut_at_start`.
pub(crate) fn problems_in_items(shapes: &Shapes, output: &Value, cut_at_start: usize) -> Vec<Problem> {
    let mut search = Search { shapes, cut_at_start, problems: Vec::new() };
    search.visit(&shapes.root, output, "", false);
    search.problems
}

struct Search<'a> {
    shapes: &'a Shapes,
    cut_at_start: usize,
    problems: Vec<Problem>,
}

impl Search<'_> {
    fn visit(&mut self, shape: &Shape, value: &Value, path: &str, is_whole: bool) {
        match (self.shapes.sole(shape).map(|shape| &shape.kind), value) {
            (Some(Kind::List(shape)), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    let is_inner = index >= self.cut_at_start && index + 1 < items.len();
                    self.visit(shape, item, &format!("{path}/{index}"), is_whole || is_inner);
                }
            }
            (Some(Kind::Record(record)), Value::Object(members)) => {
                for field in &record.fields {
                    if let Some(member) = members.get(&field.name) {
                        self.visit(&field.shape, member, &format!("{path}{}", pointer_step(&field.name)), is_whole);
                    } else if is_whole && field.required && empty_value(self.shapes, field).is_none() {
                        let reason = format!("{:?} is a required property", field.name);
                        self.problems.push(Problem { path: path.to_owned(), reason });
                    }
                }
            }
            _ => {}
        }
    }
}
