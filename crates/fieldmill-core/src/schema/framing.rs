//! How the schema reaches one model, which decides how its answer is read.

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::dialect::{WRAPPER_KEY, needs_wrapper, translate};
use super::fitting_branch;
use super::shape::{Kind, Shape, Shapes};
use super::{Dialect, Schema, Untranslatable};

/// A framing is worked out once for each extractor and model.
#[derive(Debug)]
pub struct Framing {
    native: Option<(Dialect, Box<RawValue>)>,
    in_prompt: Option<String>,
}

impl Framing {
    /// The schema, if there is one, is only shown in the prompt.
    pub fn prompted(schema: Option<&Schema>) -> Self {
        Self { native: None, in_prompt: schema.map(|schema| schema.source().to_string()) }
    }

    /// The provider enforces the schema. `also_in_prompt` is for servers that never show it to the model.
    pub fn native(schema: &Schema, dialect: Dialect, also_in_prompt: bool) -> Result<Self, Untranslatable> {
        let wire = serde_json::value::to_raw_value(&translate(schema.shapes(), dialect)?).expect("JSON serialises");
        Ok(Self { in_prompt: also_in_prompt.then(|| wire.get().to_owned()), native: Some((dialect, wire)) })
    }

    /// What goes in the provider's structured-output parameter.
    pub fn wire_schema(&self) -> Option<&RawValue> {
        self.native.as_ref().map(|(_, wire)| wire.as_ref())
    }

    pub(crate) fn dialect(&self) -> Option<Dialect> {
        self.native.as_ref().map(|(dialect, _)| *dialect)
    }

    pub(crate) fn schema_for_prompt(&self) -> Option<&str> {
        self.in_prompt.as_deref()
    }

    /// Converts `answer` to the form in which the model is asked to write it.
    pub fn to_wire(&self, schema: &Schema, answer: &Value) -> Value {
        let Some(dialect) = self.dialect() else { return answer.clone() };
        let shapes = schema.shapes();
        let wire = to_wire(shapes, dialect, shapes.kind(&shapes.root), answer);
        if needs_wrapper(shapes, dialect) { json!({WRAPPER_KEY: wire}) } else { wire }
    }

    /// Returns the value inside the wrapper, if a wrapper was asked for and `reply` is one.
    pub(crate) fn unwrap<'a>(&self, schema: &Schema, reply: &'a Value) -> Option<&'a Value> {
        let was_asked = needs_wrapper(schema.shapes(), self.dialect()?);
        reply.as_object().filter(|members| was_asked && members.len() == 1)?.get(WRAPPER_KEY)
    }
}

fn to_wire(shapes: &Shapes, dialect: Dialect, kind: &Kind, value: &Value) -> Value {
    let inner = |shape: &Shape, value: &Value| to_wire(shapes, dialect, shapes.kind(shape), value);
    match (kind, value) {
        (Kind::Union(branches), _) => {
            fitting_branch(shapes, branches, value).map_or_else(|| value.clone(), |branch| inner(branch, value))
        }
        (Kind::List(shape), Value::Array(items)) => items.iter().map(|item| inner(shape, item)).collect(),
        (Kind::Map(shape), Value::Object(members)) if dialect.lists_maps() => {
            members.iter().map(|(key, value)| json!({"key": key, "value": inner(shape, value)})).collect()
        }
        (Kind::Map(shape), Value::Object(members)) => {
            members.iter().map(|(key, value)| (key.clone(), inner(shape, value))).collect::<Map<_, _>>().into()
        }
        (Kind::Record(record), Value::Object(members)) => {
            let written = record.fields.iter().filter_map(|field| {
                let value = members.get(&field.name).map(|value| inner(&field.shape, value));
                Some((field.name.clone(), value.or(dialect.requires_every_field().then_some(Value::Null))?))
            });
            written.collect::<Map<_, _>>().into()
        }
        _ => value.clone(),
    }
}
