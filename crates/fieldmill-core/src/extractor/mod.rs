//! An extractor: what to ask of each document, checked and compiled once.

mod definition;
mod error;
mod flow_node;
mod model;
mod question;
mod reference;
mod rules;
mod template;

pub use error::{ExtractorError, closest};
pub use reference::ExtractorRef;
use std::borrow::Cow;

use serde_json::Value;

pub(crate) use definition::OTHER_SPELLINGS;
pub use definition::{Definition, Example, Quota};
pub use model::{CacheRetention, Effort, ModelChoice, Models, Tier};
pub use question::Question;
pub(crate) use question::{About, dispute_key};
pub use rules::Rule;
use rules::Rules;
use template::PromptTemplate;

use crate::schema::shape::{Kind, Record, Shapes};
use crate::schema::{derive, list_problems};
use crate::{Digest, Job, PageOptions, Problem, Schema, ground};

pub const MAX_DEFINITION_BYTES: usize = 1024 * 1024;
/// The typical number of bytes in a token of English text or JSON.
pub const BYTES_PER_TOKEN: usize = 4;
const CHUNK_TOKENS: u32 = 100_000;
/// Chunks are smaller where the answer grows with the document, because then it is the reply that has to fit.
const ROWS_CHUNK_TOKENS: u32 = 12_000;

#[derive(Debug)]
pub struct Extractor {
    definition: Definition,
    reference: ExtractorRef,
    input_schema: Option<Schema>,
    /// With `multiple`, this is the schema of the whole list.
    output_schema: Option<Schema>,
    rules: Rules,
    template: PromptTemplate,
    /// What a narrower question adds to the prompt.
    guidance: &'static str,
    has_checked_fields: bool,
    chunk_bytes: usize,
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
        let mut output_schema = compile("outputSchema", &mut definition.output_schema)?;
        let rules = Rules::compile(&definition.rules, output_schema.as_ref())?;
        let is_list = |schema: &Schema| matches!(schema.shapes().kind(&schema.shapes().root), Kind::List(_));
        if definition.page.is_multiple() && !output_schema.as_ref().is_some_and(is_list) {
            let any_record = serde_json::json!({"type": "object"});
            let list = derive::list_of(definition.output_schema.as_ref().unwrap_or(&any_record));
            output_schema = compile("outputSchema", &mut Some(list))?;
        }
        let template = PromptTemplate::parse(definition.system_prompt.as_deref().unwrap_or_default())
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

        let shapes = output_schema.as_ref().map(Schema::shapes);
        let has_rows = shapes.is_some_and(|shapes| {
            shapes.any(|_, shape| matches!(&shape.kind, Kind::List(item) if matches!(shapes.kind(item), Kind::Record(_) | Kind::Map(_))))
        });
        let chunk_tokens = definition.chunk_tokens.unwrap_or(if has_rows { ROWS_CHUNK_TOKENS } else { CHUNK_TOKENS });
        let extractor = Self {
            has_checked_fields: shapes.is_none_or(ground::has_checked_fields),
            chunk_bytes: chunk_tokens as usize * BYTES_PER_TOKEN,
            definition,
            reference,
            input_schema,
            output_schema,
            rules,
            template,
            guidance: "",
            notes: Vec::new(),
        };
        extractor.check_sample_outputs()?;
        Ok(extractor)
    }

    /// The definition in its canonical form, with any shorthand written out.
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    pub fn reference(&self) -> &ExtractorRef {
        &self.reference
    }

    pub fn output_schema(&self) -> Option<&Schema> {
        self.output_schema.as_ref()
    }

    /// The outline of the output, which allows anything if there is no schema.
    pub(crate) fn shapes(&self) -> &Shapes {
        static ANY: std::sync::LazyLock<Shapes> = std::sync::LazyLock::new(|| Shapes::new(&Value::Bool(true)));
        self.output_schema().map_or(&ANY, Schema::shapes)
    }

    pub(crate) fn may_have_lists(&self) -> bool {
        self.shapes().any(|_, shape| matches!(shape.kind, Kind::List(_) | Kind::Any))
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

    /// The fields of the output, if it is one record.
    pub fn record(&self) -> Option<&Record> {
        let shapes = self.output_schema()?.shapes();
        if let Kind::Record(record) = shapes.kind(&shapes.root) { Some(record) } else { None }
    }

    /// The page options in force for `job`.
    pub fn page_options(&self, job: &Job) -> Cow<'_, PageOptions> {
        job.page
            .as_ref()
            .map_or(Cow::Borrowed(&self.definition.page), |own| Cow::Owned(own.over(&self.definition.page)))
    }

    pub(crate) fn instructions(&self, job: &Job) -> Result<Cow<'_, str>, String> {
        let prompt = self.template.render(job)?;
        Ok(match &self.page_options(job).instruction {
            Some(hint) if prompt.trim().is_empty() => format!("{}\n{hint}", crate::prompt::USUAL_INSTRUCTIONS).into(),
            Some(hint) => format!("{prompt}\n{hint}").into(),
            None => prompt,
        })
    }

    /// Whether the extractor expects a JSON `input` with certain fields.
    pub fn reads_input_fields(&self) -> bool {
        self.input_schema().is_some() || self.template.reads_input_fields()
    }

    pub(crate) fn guidance(&self) -> &'static str {
        self.guidance
    }

    pub(crate) fn has_checked_fields(&self) -> bool {
        self.has_checked_fields
    }

    /// The size in bytes above which a document is read in chunks.
    pub fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }

    /// About how much earlier text each chunk is shown, if the model is asked about that text alone too.
    pub fn usual_context_bytes(&self) -> Option<usize> {
        // The headings take about as much as the overlap.
        self.may_have_lists().then(|| 2 * crate::chunk::cut::usual_overlap(self.chunk_bytes))
    }

    pub(crate) fn rules_read_job(&self) -> bool {
        self.rules.reads_job()
    }

    /// Returns the rules that `output` breaks. With `multiple`, the rules apply to each item.
    pub(crate) fn broken_rules(&self, output: &Value, job: &Job) -> Vec<Problem> {
        let output =
            &*self.output_schema().map_or(Cow::Borrowed(output), |schema| schema.with_decimals_as_numbers(output));
        match output.as_array().filter(|_| self.definition.page.is_multiple()) {
            Some(items) => {
                self.rules.problems(items.iter().enumerate().map(|(at, item)| (format!("/{at}"), item)), job)
            }
            None => self.rules.problems([(String::new(), output)].into_iter(), job),
        }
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

#[cfg(test)]
mod tests;
