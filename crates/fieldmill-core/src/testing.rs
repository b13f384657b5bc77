//! Seeded generators for the property tests.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{Extractor, Framing};

pub fn extractor(definition: Value) -> Extractor {
    Extractor::from_value(definition, Some("test")).unwrap()
}

pub fn prompted(extractor: &Extractor) -> Framing {
    Framing::prompted(extractor.output_schema())
}

/// Generates text full of things that trip up a decoder.
pub fn text(rng: &mut Rng) -> String {
    const PIECES: [&str; 22] = [
        "a", "Zoë", " ", "{", "}", "[", "]", "\"", "'", "\\", ",", ":", "\n", "```", "</think>", "//", "/*", "“", "😀",
        "null", "007", "\u{1}",
    ];
    (0..rng.usize(..6)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

pub fn any_value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u32(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(..).into(),
        3 => (rng.f64() * 10f64.powi(rng.i32(-20..20))).into(),
        4 | 5 => text(rng).into(),
        6 => (0..rng.usize(..4)).map(|_| any_value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (text(rng), any_value(rng, depth - 1))).collect::<Map<_, _>>().into(),
    }
}

/// A schema, and a value that fits it.
pub fn typed_value(rng: &mut Rng, depth: u32) -> (Value, Value) {
    match rng.u32(..if depth == 0 { 5 } else { 11 }) {
        0 => (json!({"type": "string", "maxLength": 200}), text(rng).into()),
        1 => (json!({"type": "integer", "minimum": -99}), rng.i64(-99..99).into()),
        2 => (json!({"type": "number"}), (f64::from(rng.i32(..)) + 0.25).into()),
        3 => (json!({"type": "boolean"}), rng.bool().into()),
        4 => (json!({"enum": ["low", "high", 3]}), [json!("low"), json!("high"), json!(3)][rng.usize(..3)].clone()),
        5 => {
            let (schema, item) = typed_value(rng, depth - 1);
            (json!({"type": "array", "items": schema}), vec![item; rng.usize(..3)].into())
        }
        6 => {
            let (schema, value) = typed_value(rng, depth - 1);
            let keys = ["value", "key", "other"].into_iter().filter(|_| rng.bool());
            let members: Map<_, _> = keys.map(|key| (key.to_owned(), value.clone())).collect();
            (json!({"type": "object", "additionalProperties": schema}), members.into())
        }
        7 => {
            let mut branches = ["cat", "dog"].map(|tag| {
                let (schema, value) = typed_value(rng, depth - 1);
                let properties = json!({"tag": {"const": tag}, "body": schema});
                (
                    json!({"type": "object", "properties": properties, "required": ["tag", "body"]}),
                    json!({"tag": tag, "body": value}),
                )
            });
            (json!({"oneOf": [branches[0].0, branches[1].0]}), branches[rng.usize(..2)].1.take())
        }
        _ => typed_record(rng, depth),
    }
}

pub fn typed_record(rng: &mut Rng, depth: u32) -> (Value, Value) {
    let (mut properties, mut members, mut required) = (Map::new(), Map::new(), Vec::new());
    for name in ["value", "type", "address", "items"].into_iter().take(rng.usize(1..=4)) {
        let (mut schema, mut value) = typed_value(rng, depth.saturating_sub(1));
        let is_required = rng.u32(..3) == 0;
        if is_required && rng.bool() {
            schema = json!({"anyOf": [schema, {"type": "null"}]});
            value = if rng.bool() { Value::Null } else { value };
        }
        properties.insert(name.to_owned(), schema);
        if is_required {
            required.push(name);
        }
        if is_required || rng.u32(..4) > 0 {
            members.insert(name.to_owned(), value);
        }
    }
    (json!({"type": "object", "properties": properties, "required": required}), members.into())
}
