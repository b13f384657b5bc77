//! Judging the keys of an answer that its schema does not name. A schema may allow them and still be missed.

use serde_json::{Map, Value};

use super::scalar::key_spelling;
use crate::excerpt;
use crate::schema::fitting_branch;
use crate::shape::{Kind, Others, Record, Shape, Shapes};

/// A key with one of these says that the record is not the whole answer.
const ALARMS: [&str; 12] = [
    "error",
    "warning",
    "truncat",
    "omit",
    "partial",
    "incomplete",
    "remaining",
    "hasmore",
    "continu",
    "refus",
    "unreadable",
    "notfound",
];
/// Models add these about their own work, whatever the schema.
const COMMENTARY: [&str; 5] = ["confidence", "confidencescore", "reasoning", "explanation", "rationale"];

/// Finds the first key that the schema does not name and that puts `value` in doubt, and returns the reason.
pub(super) fn doubt(shapes: &Shapes, shape: &Shape, value: &Value) -> Option<String> {
    match (shapes.kind(shape), value) {
        (Kind::Union(branches), Value::Object(_) | Value::Array(_)) => match fitting_branch(shapes, branches, value) {
            Some(branch) => doubt(shapes, branch, value),
            None => missing_tag(shapes, shape, value),
        },
        (Kind::List(shape), Value::Array(items)) => items.iter().find_map(|item| doubt(shapes, shape, item)),
        (kind, Value::Object(members)) => members.iter().find_map(|(key, value)| match (kind.member(key), kind) {
            (Some(shape), _) => doubt(shapes, shape, value),
            (None, Kind::Record(record)) if record.others != Others::Wanted => {
                objection(record, members, key).map(|reason| format!("the schema has no key {key:?}; {reason}"))
            }
            _ => None,
        }),
        _ => None,
    }
}

/// A schema may give a union's tag a default, but a program that reads the record needs the tag to pick the default.
fn missing_tag(shapes: &Shapes, union: &Shape, value: &Value) -> Option<String> {
    let mut fields = shapes.alternatives(union).into_iter().flat_map(|kind| match kind {
        Kind::Record(record) => &record.fields[..],
        _ => &[],
    });
    let tag = fields.find(|field| field.is_tag && value.is_object() && value.get(&field.name).is_none())?;
    Some(format!("{} lacks `{}`, which tells what it is", excerpt(&value.to_string(), 120), tag.name))
}

fn objection(record: &Record, members: &Map<String, Value>, key: &str) -> Option<String> {
    let spelling = key_spelling(key);
    let value = &members[key];
    if is_blank(value) {
        return None;
    } else if key == "properties" && members.get("type").is_some_and(|kind| kind == "object") {
        return Some("give the values, not the schema".into());
    } else if ALARMS.iter().any(|alarm| spelling.contains(alarm)) {
        return Some("give the whole record".into());
    }
    let meant = record.fields.iter().find(|field| match members.get(&field.name).filter(|given| !given.is_null()) {
        None => key_spelling(&field.name) == spelling || value.get(&field.name).is_some(),
        Some(given) => given.is_array() && value.is_array() && spelling.contains(&key_spelling(&field.name)),
    });
    meant.map(|field| format!("give `{}` in its own place", field.name))
}

fn is_blank(value: &Value) -> bool {
    matches!(value, Value::Null | Value::Bool(false))
        || *value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

/// Whether leaving an unnamed key out of a record that forbids it can lose nothing that the schema asks for.
pub(super) fn is_droppable(shapes: &Shapes, record: &Record, members: &Map<String, Value>, key: &str) -> bool {
    let spelling = key_spelling(key);
    let value = &members[key];
    // While a field is missing, a stray key may be that field under another name.
    let is_complete = record.fields.iter().all(|field| members.contains_key(&field.name));
    let is_data = || {
        (!is_blank(value) && (value.is_array() || value.is_object()))
            || shapes.any(|name, _| key_spelling(name) == spelling)
            || objection(record, members, key).is_some()
    };
    value.is_null() || key == "$schema" || ((is_complete || COMMENTARY.contains(&&*spelling)) && !is_data())
}
