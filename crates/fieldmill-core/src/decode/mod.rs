//! Decoding a model's reply into a record, or into the reason why it is not one.
//!
//! A repair is made only where the reply has exactly one reading, and every repair is recorded.

mod admission;
mod conform;
mod lenient;
mod locate;
mod repair;
mod scalar;
mod stray;

pub use repair::{Decoded, Repair, RepairKind};
use serde_json::Value;

use conform::{Conformer, Licence};

use crate::schema::list_problems;
use crate::schema::shape::{Kind, Others};
use crate::{Extractor, Framing, Schema};

/// Keys under which a model puts the whole answer without meaning anything by them.
const ENVELOPES: [&str; 10] =
    ["result", "results", "data", "output", "response", "record", "answer", "json", "value", "items"];

const LONG_NUMBER: &str =
    "A number is too long to keep exactly, so it was read as text. Only a field that takes text can hold it.";

/// The error is worded for the model: it goes back as the correction.
pub fn decode(reply: &str, extractor: &Extractor, framing: &Framing) -> Result<Decoded, String> {
    let schema = extractor.output_schema();
    let (value, syntax) = locate::locate(reply, schema.map(Schema::shapes))?;
    let mut decoded = match schema {
        None if value.is_object() || value.is_array() => Decoded { output: value, repairs: Vec::new() },
        None => return Err("it is not a JSON object".into()),
        Some(schema) if extractor.definition().strict_mode => fit(&value, schema, framing).map_err(|complaint| {
            let is_long = syntax.contains(&RepairKind::LongNumber);
            if is_long { format!("{complaint}\n{LONG_NUMBER}") } else { complaint }
        })?,
        Some(schema) => read(framing.unwrap(schema, &value).unwrap_or(&value), schema, framing, Licence::Translate),
    };
    decoded.repairs.splice(..0, syntax.into_iter().map(|kind| Repair { kind, path: String::new() }));
    Ok(decoded)
}

/// The one JSON value in `text`, with its syntax mended as a reply's would be.
pub fn read_sloppy_json(text: &str) -> Option<Value> {
    locate::locate(text, None).ok().map(|(value, _)| value)
}

fn read(value: &Value, schema: &Schema, framing: &Framing, licence: Licence) -> Decoded {
    Conformer::new(schema.shapes(), framing.dialect(), licence).run(value)
}

/// Tries the readings in order of how little they assume. Only the user's own schema decides what is valid.
fn fit(reply: &Value, schema: &Schema, framing: &Framing) -> Result<Decoded, String> {
    let doubt = |decoded: &Decoded| match misses_every_field(schema, &decoded.output) {
        true => Some("it has none of the schema's fields at its top level".into()),
        false => stray::doubt(schema.shapes(), &schema.shapes().root, &decoded.output).or_else(|| {
            Some(format!("it does not fit the schema:{}", list_problems(&schema.decimal_problems(&decoded.output)?)))
        }),
    };
    let accepts = |decoded: &Decoded| schema.is_valid(&decoded.output) && doubt(decoded).is_none();
    let unwrapped = framing.unwrap(schema, reply);
    let answer = unwrapped.unwrap_or(reply);

    let translated = read(answer, schema, framing, Licence::Translate);
    if accepts(&translated) {
        return Ok(translated);
    }
    let as_written = Decoded { output: answer.clone(), repairs: Vec::new() };
    let repaired = read(answer, schema, framing, Licence::Repair);
    let complaint = match schema.problems(&repaired.output) {
        problems if problems.is_empty() => doubt(&repaired).unwrap_or_default(),
        problems => format!("it does not fit the schema:{}", list_problems(&problems)),
    };
    let from_envelope = envelope(answer, schema).map(|inner| {
        let mut decoded = read(inner, schema, framing, Licence::Repair);
        decoded.repairs.insert(0, Repair { kind: RepairKind::Envelope, path: String::new() });
        decoded
    });
    // The reply may be a map whose only key happens to be the wrapper's, from a model that ignored the wrapper.
    let is_map = matches!(schema.shapes().kind(&schema.shapes().root), Kind::Map(_));
    let with_wrapper = (is_map && unwrapped.is_some_and(|inner| !inner.is_array()))
        .then(|| Decoded { output: reply.clone(), repairs: Vec::new() });

    [as_written, repaired].into_iter().chain(from_envelope).chain(with_wrapper).find(accepts).ok_or(complaint)
}

/// Where every field is optional, `{"error": "no invoice here"}` is valid, and still not an answer.
fn misses_every_field(schema: &Schema, value: &Value) -> bool {
    match (schema.shapes().kind(&schema.shapes().root), value) {
        (Kind::Record(record), Value::Object(members)) if record.others != Others::Wanted && !members.is_empty() => {
            !members.keys().any(|key| record.field(key).is_some())
        }
        _ => false,
    }
}

/// Returns the value inside `{"result": …}`, or inside `{"invoice": …}` if the schema clearly describes that value.
fn envelope<'a>(value: &'a Value, schema: &Schema) -> Option<&'a Value> {
    let members = value.as_object().filter(|members| members.len() == 1)?;
    let (key, inner) = members.iter().next().filter(|(_, inner)| inner.is_object() || inner.is_array())?;
    let is_title = schema.source()["title"].as_str().is_some_and(|title| title.eq_ignore_ascii_case(key));
    let is_unmistakable = matches!(schema.shapes().kind(&schema.shapes().root),
        Kind::Record(record) if record.fields.iter().filter(|field| field.required).count() >= 3);
    let says_otherwise =
        ["example", "error", "sample", "template", "schema"].iter().any(|word| key.to_lowercase().contains(word));
    let is_envelope =
        ENVELOPES.contains(&key.to_lowercase().as_str()) || is_title || (is_unmistakable && !says_otherwise);
    (is_envelope && !schema.shapes().has_field(key)).then_some(inner)
}

#[cfg(test)]
mod tests;
