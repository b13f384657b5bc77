//! Keys that start with `_` are comments, since JSON has no others. A field may still be called `_id`.

use serde_json::{Map, Value};

use super::shorthand::{is_like_field, is_shorthand};

/// The values of these keywords are data, in which no key is a comment.
const DATA_KEYWORDS: [&str; 6] = ["const", "enum", "default", "examples", "dependentRequired", "discriminator"];
/// The keys under these keywords are names.
const NAMING_KEYWORDS: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];

pub(super) fn without_comments(mut written: Value) -> Value {
    let Value::Object(keys) = &mut written else { return written };
    let mut plain = keys.clone();
    plain.retain(|key, _| !key.starts_with('_'));
    if plain.is_empty() || is_shorthand(&plain) {
        strip_among_fields(keys, is_like_field);
    } else {
        strip_schema(&mut written);
    }
    written
}

fn strip_schema(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => {
            for schema in schemas {
                strip_schema(schema);
            }
        }
        Value::Object(keys) => {
            keys.retain(|key, _| !key.starts_with('_'));
            for (key, value) in keys.iter_mut().filter(|(key, _)| !DATA_KEYWORDS.contains(&key.as_str())) {
                match value {
                    Value::Object(fields) if NAMING_KEYWORDS.contains(&key.as_str()) => {
                        strip_among_fields(fields, |name, value| {
                            value.is_object() || value.is_boolean() || is_like_field(name, value)
                        });
                    }
                    other => strip_schema(other),
                }
            }
        }
        _ => {}
    }
}

fn strip_among_fields(fields: &mut Map<String, Value>, is_field: fn(&str, &Value) -> bool) {
    fields.retain(|name, value| !name.starts_with('_') || is_field(name, value));
    for schema in fields.values_mut() {
        strip_schema(schema);
    }
}
