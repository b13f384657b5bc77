//! Sharing a record between what a page declares and what a model answers.

use serde_json::Value;

use crate::json::pointer_step;
use crate::shape::{Kind, Shape, Shapes};
use crate::{Details, Draft, Extractor, FieldSource};

impl Draft {
    /// The fields that the page does not declare in full. `None` if the output is not a record.
    pub(super) fn missing_fields(&self, extractor: &Extractor) -> Option<Vec<String>> {
        let shapes = extractor.output_schema()?.shapes();
        let fields = extractor.record()?.fields.iter();
        let missing = fields.filter(|field| !is_complete(shapes, &field.shape, self.output.get(&field.name)));
        Some(missing.map(|field| field.name.clone()).collect())
    }

    /// What the page declared, and the model's `answer` for the rest, in the schema's order.
    pub(super) fn completed_by(&self, answer: Value, extractor: &Extractor, details: &mut Details) -> Value {
        details.sources = self.sources.clone();
        let mut output = overlay(&self.output, answer, "", details);
        if let (Value::Object(members), Some(record)) = (&mut output, extractor.record()) {
            let ordered = record.fields.iter().filter_map(|field| members.shift_remove_entry(&field.name));
            *members = ordered.collect::<Vec<_>>().into_iter().chain(std::mem::take(members)).collect();
        }
        output
    }
}

fn is_complete(shapes: &Shapes, shape: &Shape, value: Option<&Value>) -> bool {
    match (shapes.sole(shape).map(|shape| &shape.kind), value) {
        (Some(Kind::Record(record)), Some(value)) => {
            record.fields.iter().all(|field| is_complete(shapes, &field.shape, value.get(&field.name)))
        }
        _ => value.is_some(),
    }
}

fn overlay(declared: &Value, answer: Value, path: &str, details: &mut Details) -> Value {
    let (Value::Object(declared), Value::Object(answer)) = (declared, answer) else { return declared.clone() };
    let mut members = declared.clone();
    for (key, value) in answer {
        let path = format!("{path}{}", pointer_step(&key));
        let value = match declared.get(&key) {
            Some(declared) => overlay(declared, value, &path, details),
            None => {
                details.sources.insert(path, FieldSource::Model);
                value
            }
        };
        members.insert(key, value);
    }
    members.into()
}
