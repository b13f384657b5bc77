//! Asking a model for less than the whole record of the whole document.

use std::slice;

use serde_json::Value;

use super::{Definition, Example, Extractor};
use crate::Mode;
use crate::schema::derive;

const PART_GUIDANCE: &str = "The user's message is one part of a longer document. Give only what this part itself \
    states, and leave out every field that it does not. List each item that stands whole in it, in order; \
    a list with none is [].";
const DISPUTE_GUIDANCE: &str = "The parts of a long document gave different values for some fields. The user's message \
    lists them, with the text around each. Give each field's value for the document as a whole. In a list, \
    give once what the parts only name again, and each time what happens again.";

/// The default asks for everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Question {
    pub(crate) is_about_part: bool,
    /// Only these fields of the record.
    pub(crate) fields: Option<Vec<String>>,
    /// Only the values at these paths, on which the parts disagree.
    pub(crate) disputed: Vec<Vec<String>>,
}

/// The key under which the model settles the value at `path`.
pub(crate) fn dispute_key(path: &[String]) -> String {
    if path.is_empty() { "value".into() } else { path.join(".") }
}

impl Extractor {
    /// The extractor whose prompt and schema put `question`.
    pub fn narrowed(&self, question: &Question) -> Self {
        let whole = self.output_schema().map(|schema| schema.source());
        let is_required =
            |name: &str| self.record().and_then(|record| record.field(name)).is_some_and(|field| field.required);
        let disputed = |root: &Value| {
            derive::for_fields(root, question.disputed.iter().map(|path| (dispute_key(path), path.as_slice(), true)))
        };
        let (schema, guidance) = match (whole, &question.fields) {
            _ if !question.disputed.is_empty() => {
                (Some(disputed(whole.unwrap_or(&Value::Bool(true)))), DISPUTE_GUIDANCE)
            }
            (Some(root), Some(names)) => {
                let fields = names.iter().map(|name| (name.clone(), slice::from_ref(name), is_required(name)));
                (Some(derive::for_fields(root, fields)), "")
            }
            _ => (whole.cloned(), ""),
        };
        let (schema, guidance) = match question.is_about_part {
            true => (schema.as_ref().map(derive::for_part), PART_GUIDANCE),
            false => (schema, guidance),
        };
        let narrow_example = |example: &Example| {
            let mut example = example.clone();
            if let (Some(Value::Object(members)), Some(names)) = (&mut example.output, &question.fields) {
                members.retain(|name, _| names.contains(name));
            }
            example
        };
        let examples = self.definition.examples.iter().filter(|_| question.disputed.is_empty()).map(narrow_example);
        let definition = Definition {
            output_schema: schema,
            examples: examples.collect(),
            default_value: None,
            rules: Vec::new(),
            page: Default::default(),
            ..self.definition.clone()
        };
        // A reference into what was left out cannot be followed. The whole record is still validated afterwards.
        let untyped = || {
            let output_schema =
                (!question.disputed.is_empty()).then(|| disputed(&Value::Bool(true))).or(whole.cloned());
            Self::new(Definition { output_schema, examples: Vec::new(), ..definition.clone() })
        };
        let prompt_alone = || {
            let (model, tier) = (definition.model.clone(), definition.tier);
            Self::new(Definition { system_prompt: Some(PART_GUIDANCE.into()), model, tier, ..Definition::default() })
        };
        let narrowed = Self::new(definition.clone()).or_else(|_| untyped()).or_else(|_| prompt_alone());
        Self { reference: self.reference.clone(), guidance, ..narrowed.expect("a prompt alone is an extractor") }
    }

    /// For a job that overrides `multiple`. The examples and the default value are of the other form.
    pub fn with_multiple(&self, is_multiple: bool) -> Result<Self, super::ExtractorError> {
        let mut definition = Definition { examples: Vec::new(), default_value: None, ..self.definition.clone() };
        definition.page.multiple = Some(is_multiple);
        definition.page.mode.take_if(|mode| *mode == Mode::Semantic);
        Ok(Self { reference: self.reference.clone(), ..Self::new(definition)? })
    }
}
