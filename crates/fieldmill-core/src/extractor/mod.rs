//! An extractor: what to ask of each document, checked and compiled once.

mod definition;
mod flow_node;
mod model;
mod template;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use definition::{Definition, Example, Quota};
pub use model::{CacheRetention, Effort, ModelChoice};
use template::Template;

use crate::schema::list_problems;
use crate::{Digest, Job, Schema};

pub const MAX_DEFINITION_BYTES: usize = 1024 * 1024;

/// What is wrong with an extractor, and under which key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", if key.is_empty() { String::new() } else { format!("`{key}`: ") })]
pub struct ExtractorError {
    pub key: String,
    pub problem: String,
}

impl ExtractorError {
    pub fn new(key: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ExtractorRef {
    pub id: String,
    /// A digest of the whole definition.
    pub version: String,
}

impl fmt::Display for ExtractorRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (version {})", self.id, self.version)
    }
}

#[derive(Debug)]
pub struct Extractor {
    definition: Definition,
    reference: ExtractorRef,
    input_schema: Option<Schema>,
    output_schema: Option<Schema>,
    template: Template,
    notes: Vec<String>,
}

impl Extractor {
    /// Reads YAML or JSON. `default_id`, such as the file's stem, names an extractor that has no `id`.
    pub fn parse(text: &str, default_id: Option<&str>) -> Result<Self, ExtractorError> {
        check_size(text.len())?;
        // Unquoted `no` and `007` in an enum stay text.
        let options = serde_saphyr::options! { strict_booleans: true, leading_zero_numbers_as_strings: true, with_snippet: false };
        let value = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| ExtractorError::new("", format!("not valid YAML or JSON: {error}")))?;
        Self::from_value(value, default_id)
    }

    pub fn from_value(value: Value, default_id: Option<&str>) -> Result<Self, ExtractorError> {
        let mut notes = Vec::new();
        let mut definition = Definition::from_value(flow_node::unwrap(value, &mut notes)?)?;
        definition.id = definition.id.or(default_id.map(str::to_owned));
        Ok(Self { notes, ..Self::new(definition)? })
    }

    pub fn new(mut definition: Definition) -> Result<Self, ExtractorError> {
        definition.check()?;
        let input_schema = compile("inputSchema", &mut definition.input_schema)?;
        let output_schema = compile("outputSchema", &mut definition.output_schema)?;
        let template = Template::parse(definition.system_prompt.as_deref().unwrap_or_default())
            .map_err(|problem| ExtractorError::new("systemPrompt", problem))?;

        let fingerprint = |definition: &Definition| {
            let canonical = crate::json::canonical(definition.to_value());
            check_size(canonical.len()).map(|()| Digest::of(&[canonical.as_bytes()]).to_string()[..16].to_owned())
        };
        let id = match &definition.id {
            Some(id) => id.clone(),
            None => format!("inline-{}", fingerprint(&definition)?),
        };
        definition.id = Some(id.clone());
        let reference = ExtractorRef { id, version: fingerprint(&definition)? };

        let extractor = Self { definition, reference, input_schema, output_schema, template, notes: Vec::new() };
        extractor.check_sample_outputs()?;
        Ok(extractor)
    }

    /// The definition in its one spelling, with any shorthand written out.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn reference(&self) -> &ExtractorRef {
        &self.reference
    }

    pub fn output_schema(&self) -> Option<&Schema> {
        self.output_schema.as_ref()
    }

    /// What the author should know about how the file was read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether the prompt differs from job to job.
    pub fn has_placeholders(&self) -> bool {
        self.template.has_placeholders()
    }

    pub(crate) fn input_schema(&self) -> Option<&Schema> {
        self.input_schema.as_ref()
    }

    pub(crate) fn instructions(&self, job: &Job) -> Result<Cow<'_, str>, String> {
        self.template.render(job)
    }

    fn check_sample_outputs(&self) -> Result<(), ExtractorError> {
        let Some(schema) = &self.output_schema else { return Ok(()) };
        let examples = self.definition.examples.iter().enumerate().filter(|_| self.definition.strict_mode);
        let outputs = examples.map(|(index, example)| (format!("examples[{index}].output"), &example.output));
        for (key, output) in outputs.chain([("defaultValue".to_owned(), &self.definition.default_value)]) {
            let problems = output.as_ref().map(|output| schema.problems(output)).unwrap_or_default();
            if !problems.is_empty() {
                let problem = format!("must fit the output schema; change one of the two:{}", list_problems(&problems));
                return Err(ExtractorError::new(key, problem));
            }
        }
        Ok(())
    }
}

/// Compiles the schema under `key`, and writes any shorthand out in place.
fn compile(key: &str, written: &mut Option<Value>) -> Result<Option<Schema>, ExtractorError> {
    let schema = written
        .take()
        .map(Schema::new)
        .transpose()
        .map_err(|error| ExtractorError::new(format!("{key}{}", error.path.replace('/', ".")), error.problem))?;
    *written = schema.as_ref().map(|schema| schema.source().clone());
    Ok(schema)
}

fn check_size(bytes: usize) -> Result<(), ExtractorError> {
    if bytes > MAX_DEFINITION_BYTES {
        return Err(ExtractorError::new("", format!("an extractor may take {MAX_DEFINITION_BYTES} bytes: shorten it")));
    }
    Ok(())
}

/// Advice for a name that is not among `known`: the likeliest one, or else all of them.
pub fn closest(name: &str, known: &[&str]) -> String {
    let name: String = name.chars().take(80).collect::<String>().to_lowercase();
    let scored = known.iter().map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, candidate)) if score > 0.85 => format!("did you mean `{candidate}`?"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests;
