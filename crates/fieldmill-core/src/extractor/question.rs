//! CallSpec a model for less than the whole record of the whole document.

use std::slice;

use serde_json::Value;

use super::{Definition, Example, Extractor};
use crate::schema::derive;

const CHUNK_GUIDANCE: &str = "The user's message is one part of a longer document, and \"[…]\" stands where text is \
    left out. Give only what the message itself states, and leave out every field that it does not. List every item \
    that it shows, in its order, and an item that stands twice two times; a list with none is []. Fill all of an \
    item's fields, unless the item is cut off: then give what is there.";
const REPEATS_GUIDANCE: &str = "The user's message has passages from different places of one long document. Fill the \
    lists as you would for the whole document: give once what it only names again, and each time what happens again. \
    Leave out every other field.";
const DISPUTE_GUIDANCE: &str = "The parts of a long document gave different values for some fields. The user's message \
    lists them, with the text around each. Give each field's value for the document as a whole.";

/// The default asks for everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Question {
    pub(crate) about: About,
    /// Only these fields of the record are asked for.
    pub(crate) fields: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum About {
    #[default]
    Whole,
    Chunk,
    /// Passages that give the same items.
    Repeats,
    /// The values at these paths, on which the chunks disagree.
    Disputes(Vec<Vec<String>>),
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
        let disputed_paths = if let About::Disputes(paths) = &question.about { paths.as_slice() } else { &[] };
        let disputed = |root: &Value| {
            derive::for_fields(root, disputed_paths.iter().map(|path| (dispute_key(path), path.as_slice(), true)))
        };
        let asked = match (whole, &question.fields) {
            (Some(root), Some(names)) => {
                let fields = names.iter().map(|name| (name.clone(), slice::from_ref(name), is_required(name)));
                Some(derive::for_fields(root, fields))
            }
            _ => whole.cloned(),
        };
        let (schema, guidance) = match question.about {
            About::Whole => (asked, ""),
            About::Chunk => (asked.as_ref().map(derive::for_chunk), CHUNK_GUIDANCE),
            About::Repeats => (asked.as_ref().map(derive::for_chunk), REPEATS_GUIDANCE),
            About::Disputes(_) => (Some(disputed(whole.unwrap_or(&Value::Bool(true)))), DISPUTE_GUIDANCE),
        };
        let narrow_example = |example: &Example| {
            let mut example = example.clone();
            if let (Some(Value::Object(members)), Some(names)) = (&mut example.output, &question.fields) {
                members.retain(|name, _| names.contains(name));
            }
            example
        };
        let examples = self.definition.examples.iter().filter(|_| disputed_paths.is_empty()).map(narrow_example);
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
            let output_schema = (!disputed_paths.is_empty()).then(|| disputed(&Value::Bool(true))).or(whole.cloned());
            Self::new(Definition { output_schema, examples: Vec::new(), ..definition.clone() })
        };
        let prompt_alone = || {
            let model = definition.model.clone();
            let tier = definition.tier;
            Self::new(Definition { system_prompt: Some(CHUNK_GUIDANCE.into()), model, tier, ..Definition::default() })
        };
        let narrowed = Self::new(definition.clone()).or_else(|_| untyped()).or_else(|_| prompt_alone());
        Self { reference: self.reference.clone(), guidance, ..narrowed.expect("a prompt alone is an extractor") }
    }

    /// The extractor for a job that overrides `multiple`. Examples and the default have the other form, so they go.
    pub fn with_multiple(&self, is_multiple: bool) -> Result<Self, super::ExtractorError> {
        let mut definition = Definition { examples: Vec::new(), default_value: None, ..self.definition.clone() };
        definition.page.multiple = Some(is_multiple);
        definition.page.mode.take_if(|mode| mode.gives_passages());
        Ok(Self { reference: self.reference.clone(), ..Self::new(definition)? })
    }
}
