//! Schemas made from a user's: for a list of its records, a chunk of a document, or some of its fields.

use serde_json::{Map, Value, json};

use super::shape::resolve;

/// What one chunk of a document cannot be held to.
const ABOUT_THE_WHOLE: [&str; 11] = [
    "required",
    "minItems",
    "contains",
    "minContains",
    "minProperties",
    "dependentRequired",
    "dependencies",
    "dependentSchemas",
    "if",
    "then",
    "else",
];
/// A recursive schema is relaxed this far down.
const MAX_INLINED: u32 = 6;

pub(crate) fn list_of(item: &Value) -> Value {
    fn move_references(value: &mut Value) {
        match value {
            Value::Object(members) => {
                for (key, value) in members.iter_mut() {
                    match value {
                        Value::String(target) if key == "$ref" && (target == "#" || target.starts_with("#/")) => {
                            target.insert_str(1, "/items");
                        }
                        value => move_references(value),
                    }
                }
            }
            Value::Array(items) => {
                for item in items.iter_mut() {
                    move_references(item);
                }
            }
            _ => {}
        }
    }
    let mut item = item.clone();
    let mut list = Map::new();
    let text = item.to_string();
    if let Some(keys) = item.as_object_mut() {
        list.extend(keys.shift_remove_entry("$schema"));
        // An id that nothing names would only make the moved references start from the item.
        if keys.get("$id").is_some_and(|id| !text.contains(&format!("\"$ref\":{id}"))) {
            keys.shift_remove("$id");
        }
    }
    move_references(&mut item);
    list.extend([("type".to_owned(), "array".into()), ("items".to_owned(), item)]);
    list.into()
}

/// `schema` with the keys of what its `$ref` names in place of that.
fn inlined(root: &Value, schema: &Value) -> Value {
    let mut schema = schema.clone();
    for _ in 0..MAX_INLINED {
        let target = schema.get("$ref").and_then(Value::as_str).and_then(|reference| resolve(root, reference));
        let (Some(Value::Object(target)), Some(keys)) = (target, schema.as_object_mut()) else { break };
        keys.shift_remove("$ref");
        for (key, value) in
            target.iter().filter(|(key, _)| !["$id", "$anchor", "$defs", "definitions"].contains(&key.as_str()))
        {
            keys.entry(key).or_insert_with(|| value.clone());
        }
    }
    schema
}

/// Any field but a required list may be absent: a chunk without its list would pass for one without items.
/// That goes for the fields of items too, since a cut may fall inside one.
pub(crate) fn for_chunk(root: &Value) -> Value {
    fn relax(root: &Value, schema: &Value, references_left: u32) -> Value {
        let is_reference = schema.get("$ref").is_some();
        let Some(references_left) = references_left.checked_sub(is_reference.into()) else { return schema.clone() };
        let Value::Object(mut keys) = inlined(root, schema) else { return schema.clone() };
        let required = keys.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        keys.retain(|key, _| !ABOUT_THE_WHOLE.contains(&key.as_str()));
        if let Some(branches) = keys.shift_remove("oneOf") {
            keys.insert("anyOf".into(), branches);
        }
        for (key, value) in &mut keys {
            let inner: Vec<&mut Value> = match (key.as_str(), value) {
                ("properties", Value::Object(fields)) => fields.values_mut().collect(),
                ("anyOf" | "allOf", Value::Array(branches)) => branches.iter_mut().collect(),
                // The branches of a union stay as they are, since only their required fields tell them apart.
                ("items", item) if is_record_or_list(&inlined(root, item)) => vec![item],
                _ => continue,
            };
            for inner in inner {
                *inner = relax(root, inner, references_left);
            }
        }
        let holds_list = |name: &Value| {
            let field = name.as_str().and_then(|name| keys.get("properties")?.get(name));
            field.is_some_and(|field| {
                (field["type"] == "array" && field["prefixItems"].is_null() && !field["items"].is_array())
                    || field["required"].is_array()
            })
        };
        let lists: Vec<Value> = required.into_iter().filter(holds_list).collect();
        if !lists.is_empty() {
            keys.insert("required".into(), lists.into());
        }
        keys.into()
    }
    relax(root, root, MAX_INLINED)
}

fn is_record_or_list(schema: &Value) -> bool {
    schema["properties"].is_object() || schema["items"].is_object()
}

/// The part of `root` that a value at `path` must fit, as far as plain `properties` lead.
fn at_path(root: &Value, path: &[String]) -> Value {
    let step = |schema: Value, name: &String| {
        let schema = inlined(root, &schema);
        let branches = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[*key].as_array()).flatten();
        let mut holders = branches.map(|branch| inlined(root, branch)).chain([schema.clone()]);
        holders.find_map(|holder| holder["properties"].get(name).cloned())
    };
    path.iter().try_fold(root.clone(), step).unwrap_or(json!({}))
}

/// A record with one field for each of `fields`: its name, its path in `root`, and whether it is required.
pub(crate) fn for_fields<'a>(root: &Value, fields: impl Iterator<Item = (String, &'a [String], bool)>) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, path, is_required) in fields {
        if is_required {
            required.push(name.clone());
        }
        properties.insert(name, at_path(root, path));
    }
    let mut schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    let has_references = schema.to_string().contains("\"$ref\"");
    for key in ["$schema", "$defs", "definitions"].into_iter().filter(|key| has_references || *key == "$schema") {
        if let Some(value) = root.get(key) {
            schema[key] = value.clone();
        }
    }
    schema
}
