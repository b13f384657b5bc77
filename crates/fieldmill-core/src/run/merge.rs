//! Putting the answers for a document's parts together.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::seam::{self, is_same};
use crate::checkpoint::PartAnswer;
use crate::json::canonical;
use crate::schema::shape::{Kind, Shape, Shapes};

/// A longer list is of things that happen in the document, not of things that it keeps naming.
const MAX_NAMED_THINGS: usize = 20;

/// A place for which the parts gave different values.
pub(super) struct Dispute {
    pub path: Vec<String>,
    /// Each value with a part that gave it.
    pub values: Vec<(usize, Value)>,
}

struct Merger<'a> {
    shapes: &'a Shapes,
    document: &'a str,
    parts: &'a [PartAnswer],
    disputes: Vec<Dispute>,
}

/// A disputed place holds the first part's value until it is settled.
pub(super) fn merge(shapes: &Shapes, document: &str, parts: &[PartAnswer]) -> (Value, Vec<Dispute>) {
    let mut merger = Merger { shapes, document, parts, disputes: Vec::new() };
    let outputs = parts.iter().map(|part| &part.output).enumerate().collect();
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
            self.list(shape, &given, path).into()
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

    fn list(&mut self, shape: &Shape, given: &[(usize, &Value)], path: &[String]) -> Vec<Value> {
        let lists = given.iter().filter_map(|(part, value)| Some((*part, value.as_array()?)));
        let (mut placed, mut covered) = (Vec::new(), 0);
        for (part, items) in lists.clone() {
            let text = self.parts[part].text();
            let next = seam::place(items, self.document, text.clone());
            seam::join(&mut placed, next, text.start..std::mem::replace(&mut covered, text.end));
        }
        let merged: Vec<Value> = placed.into_iter().map(|placed| placed.item.clone()).collect();
        let once_each = distinct(&merged);
        if shape.constraints.get("uniqueItems") == Some(&Value::Bool(true)) {
            return once_each;
        }
        // A contract's parties are in every part, and so may a monthly fee be. Only the model can tell which this is.
        let is_named_again = (1..=MAX_NAMED_THINGS.min(merged.len() / 2)).contains(&once_each.len())
            && lists.clone().all(|(_, items)| distinct(items).len() == items.len());
        if is_named_again {
            let values = lists.filter(|(_, items)| !items.is_empty()).map(|(part, items)| (part, items.clone().into()));
            self.disputes.push(Dispute { path: path.to_vec(), values: values.collect() });
        }
        merged
    }
}

fn distinct(items: &[Value]) -> Vec<Value> {
    let mut seen = HashSet::new();
    items.iter().filter(|item| seen.insert(canonical((*item).clone()))).cloned().collect()
}
