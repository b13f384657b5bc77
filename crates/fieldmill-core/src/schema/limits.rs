//! Refusing schemas that would fetch something, loop, or take too long to apply.

use std::collections::HashMap;

use serde_json::Value;

use super::SchemaError;
use super::shape::resolve;
use crate::excerpt;

/// The most levels of JSON, which allows about 30 levels of nested objects.
const MAX_DEPTH: usize = 64;
/// The most subschemas once every `$ref` is written out. A few lines of references that double can stand for billions.
const MAX_EXPANDED: u64 = 100_000;
/// Keeps this check and the validator's own recursion well inside a thread's stack.
const MAX_EXPANDED_DEPTH: usize = 200;

/// Keywords whose subschemas apply to the same value, and those whose subschemas apply to its parts.
const SAME_VALUE: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"];
const PARTS: [&str; 12] = [
    "properties",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "$defs",
    "definitions",
];
const KEYED_BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

pub(super) fn check_depth(schema: &Value) -> Result<(), SchemaError> {
    fn is_within(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| is_within(item, levels - 1)),
            Value::Object(members) => levels > 0 && members.values().all(|member| is_within(member, levels - 1)),
            _ => true,
        }
    }
    if is_within(schema, MAX_DEPTH) {
        return Ok(());
    }
    Err(SchemaError::new("", format!("is nested more than {MAX_DEPTH} levels deep: flatten it")))
}

pub(super) fn check_references(root: &Value) -> Result<(), SchemaError> {
    Walk { root, sizes: HashMap::new(), open: Vec::new() }.size(root, 0).map(drop)
}

/// Each subschema directly under one of `keywords`.
pub(super) fn subschemas<'a>(schema: &'a Value, keywords: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    keywords.iter().flat_map(move |keyword| match schema.get(keyword) {
        Some(Value::Array(list)) => list.iter().collect(),
        Some(Value::Object(named)) if KEYED_BY_NAME.contains(keyword) => named.values().collect(),
        other => Vec::from_iter(other),
    })
}

/// The first subschema, at any depth, that `is_wanted` accepts.
pub(super) fn find_subschema<'a>(schema: &'a Value, is_wanted: &impl Fn(&Value) -> bool) -> Option<&'a Value> {
    let mut inner = subschemas(schema, &SAME_VALUE).chain(subschemas(schema, &PARTS));
    if is_wanted(schema) { Some(schema) } else { inner.find_map(|inner| find_subschema(inner, is_wanted)) }
}

struct Walk<'a> {
    root: &'a Value,
    sizes: HashMap<*const Value, u64>,
    /// The subschemas being measured, each with how deep into the value it applies.
    open: Vec<(*const Value, usize)>,
}

impl<'a> Walk<'a> {
    fn size(&mut self, schema: &'a Value, value_depth: usize) -> Result<u64, SchemaError> {
        let address = std::ptr::from_ref(schema);
        if let Some(size) = self.sizes.get(&address) {
            return Ok(*size);
        }
        match self.open.iter().find(|(open, _)| *open == address) {
            Some((_, depth)) if *depth == value_depth => {
                return Err(SchemaError::new(
                    "",
                    "has a `$ref` that leads back to itself: recurse through a property or item",
                ));
            }
            Some(_) => return Ok(1),
            None if self.open.len() >= MAX_EXPANDED_DEPTH => {
                return Err(SchemaError::new(
                    "",
                    format!("nests more than {MAX_EXPANDED_DEPTH} levels through `$ref`: flatten it"),
                ));
            }
            None => self.open.push((address, value_depth)),
        }
        let mut size = 1;
        for inner in subschemas(schema, &SAME_VALUE).chain(self.targets(schema)?) {
            size += self.size(inner, value_depth)?;
        }
        for inner in subschemas(schema, &PARTS) {
            size += self.size(inner, value_depth + 1)?;
        }
        if size > MAX_EXPANDED {
            return Err(SchemaError::new(
                "",
                format!("has more than {MAX_EXPANDED} parts once each `$ref` is written out: simplify it"),
            ));
        }
        self.open.pop();
        self.sizes.insert(address, size);
        Ok(size)
    }

    fn targets(&self, schema: &Value) -> Result<Vec<&'a Value>, SchemaError> {
        let references =
            ["$ref", "$dynamicRef", "$recursiveRef"].into_iter().filter_map(|key| schema.get(key)?.as_str());
        let target = |reference| {
            resolve(self.root, reference).ok_or_else(|| {
                let reference = excerpt(reference, 200);
                SchemaError::new(
                    "",
                    format!("`$ref` {reference:?} is not in this schema, and nothing is fetched: put it under `$defs`"),
                )
            })
        };
        references.map(target).collect()
    }
}
