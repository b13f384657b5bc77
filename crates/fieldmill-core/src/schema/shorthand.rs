//! The field shorthand: `name: {type: string, description: …, required: false}`.

use serde_json::{Map, Value, json};

use super::SchemaError;
use super::limits::find_subschema;
use crate::closest;
use crate::json::pointer_step;

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];
const KEYWORDS: [&str; 49] = [
    "$id",
    "$schema",
    "$ref",
    "$defs",
    "$comment",
    "$anchor",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "type",
    "enum",
    "const",
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "items",
    "prefixItems",
    "additionalItems",
    "minItems",
    "maxItems",
    "uniqueItems",
    "contains",
    "properties",
    "required",
    "additionalProperties",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
    "dependentRequired",
    "dependentSchemas",
    "dependencies",
    "unevaluatedProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

const IN_PLACE_OF_TYPE: [&str; 5] = ["enum", "const", "anyOf", "oneOf", "properties"];

/// Writes the shorthand out as JSON Schema. JSON Schema passes through.
pub(super) fn expand(written: Value) -> Result<Value, SchemaError> {
    match written {
        Value::Object(fields) if is_shorthand(&fields) => object_of(fields, ""),
        Value::Object(_) | Value::Bool(true) => check_spelling(&written).map(|()| written),
        _ => Err(SchemaError::new("", "must be JSON Schema, or a mapping from field names to `{type: …}`")),
    }
}

/// JSON Schema ignores unknown keywords, so shorthand taken for JSON Schema would accept any reply.
/// Only a keyword holding what that keyword takes makes it JSON Schema; fields may be named `type` or `items`.
pub(super) fn is_shorthand(fields: &Map<String, Value>) -> bool {
    let is_field = |value: &Value| value.get("type").is_some_and(Value::is_string);
    let is_keyword = |(key, value): (&String, &Value)| match key.as_str() {
        // `{type: string, name: string}` has two fields, but `{type: string, format: date}` is a schema.
        "type" if value.is_string() => {
            value == "object"
                || value == "array"
                || fields.iter().all(|(key, value)| key == "type" || !is_like_field(key, value))
        }
        "type" | "anyOf" | "oneOf" | "allOf" | "enum" => value.is_array(),
        "properties" | "$defs" | "definitions" => value.is_object() && !is_field(value),
        key => key.starts_with('$') || (key == "const" && !is_field(value)),
    };
    !fields.is_empty() && !fields.iter().any(is_keyword)
}

fn names_type(value: &Value) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    match value.get("type") {
        Some(Value::Array(names)) => names.iter().any(is_type),
        name => is_type(name.unwrap_or(value)),
    }
}

pub(super) fn is_like_field(key: &str, value: &Value) -> bool {
    names_type(value) || (!KEYWORDS.contains(&key) && IN_PLACE_OF_TYPE.iter().any(|key| value.get(key).is_some()))
}

fn object_of(fields: Map<String, Value>, path: &str) -> Result<Value, SchemaError> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, written) in fields {
        let (schema, is_required) = field(written, &format!("{path}{}", pointer_step(&name)))?;
        if is_required {
            required.push(name.clone());
        }
        properties.insert(name, schema);
    }
    Ok(json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false}))
}

/// A field's schema, and whether the field is required.
fn field(written: Value, path: &str) -> Result<(Value, bool), SchemaError> {
    let mut keys = match written {
        Value::Object(keys) => keys,
        Value::String(name) => Map::from_iter([("type".to_owned(), name.into())]),
        _ => return Err(SchemaError::new(path, "a field is written as `{type: string}`")),
    };
    if let Some(key) = keys.keys().find(|key| !KEYWORDS.contains(&key.as_str()) && !key.starts_with("x-")) {
        return Err(SchemaError::new(&format!("{path}/{key}"), format!("unknown key; {}", closest(key, &KEYWORDS))));
    }
    match keys.get("type") {
        Some(Value::String(name)) if !TYPES.contains(&name.as_str()) => {
            return Err(SchemaError::new(
                &format!("{path}/type"),
                format!("unknown type {name:?}; {}", closest(name, &TYPES)),
            ));
        }
        None if !IN_PLACE_OF_TYPE.iter().any(|key| keys.contains_key(*key)) => {
            return Err(SchemaError::new(path, format!("needs a `type`: {}", TYPES.join(", "))));
        }
        _ => {}
    }
    // With a list under `required`, the field is plain JSON Schema from here down.
    if keys.get("required").is_some_and(Value::is_array) {
        return Ok((keys.into(), true));
    }
    let is_required = match keys.shift_remove("required") {
        None => true,
        Some(Value::Bool(is_required)) => is_required,
        Some(_) => return Err(SchemaError::new(&format!("{path}/required"), "must be true or false")),
    };
    if let Some(items) = keys.get_mut("items") {
        *items = field(items.take(), &format!("{path}/items"))?.0;
    }
    if let Some(Value::Object(fields)) = keys.get("properties").cloned()
        && let Value::Object(object) = object_of(fields, &format!("{path}/properties"))?
    {
        for (key, value) in object {
            if key == "properties" || !keys.contains_key(&key) {
                keys.insert(key, value);
            }
        }
    }
    Ok((keys.into(), is_required))
}

/// Rejects a keyword that is one typo away from a real one, or a field beside `type`. Either would silently check
/// nothing.
fn check_spelling(schema: &Value) -> Result<(), SchemaError> {
    let advice = |schema: &Value| {
        let unknown = schema.as_object()?.iter().filter(|(key, _)| !KEYWORDS.contains(&key.as_str()));
        unknown.into_iter().find_map(|(key, value)| {
            let is_slip = |keyword: &&&str| {
                key.len() > 4
                    && key.len() < 30
                    && strsim::osa_distance(&key.to_lowercase(), &keyword.to_lowercase()) <= 1
            };
            // `example` is OpenAPI's keyword, and `contentSchema` and the like do hold schemas.
            let is_known_elsewhere =
                key == "example" || ["x-", "content", "unevaluated"].iter().any(|start| key.starts_with(start));
            match KEYWORDS.iter().find(is_slip) {
                _ if is_known_elsewhere => None,
                Some(keyword) => Some(format!("`{key}` is not a JSON Schema keyword; did you mean `{keyword}`?")),
                None if value.is_object() && names_type(value) => {
                    Some(format!("`{key}` is not a JSON Schema keyword; fields belong under `properties`"))
                }
                None => None,
            }
        })
    };
    find_subschema(schema, &|schema| advice(schema).is_some())
        .and_then(advice)
        .map_or(Ok(()), |problem| Err(SchemaError::new("", problem)))
}
