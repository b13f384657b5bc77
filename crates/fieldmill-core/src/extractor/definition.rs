//! The keys of an extractor file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ExtractorError, Models, Rule, Tier, closest};
use crate::json::{is_default, present};
use crate::{PageOptions, Usd, excerpt, parse_duration};

/// Each correction resends the earlier ones, so cost grows with the square of this.
const MAX_RETRIES: u32 = 20;
const MAX_ID_CHARS: usize = 200;

const MIN_CHUNK_TOKENS: u32 = 100;

pub(crate) const OTHER_SPELLINGS: [(&str, &str); 3] =
    [("prompt", "systemPrompt"), ("schema", "outputSchema"), ("outputRetries", "maxRetries")];

/// An extractor as written. [`Extractor::new`](super::Extractor::new) checks and compiles it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Definition {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub model: Models,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Value>,
    /// JSON Schema, or the field shorthand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    /// When false, a reply is parsed but not validated.
    pub strict_mode: bool,
    /// Corrections after the first call.
    pub max_retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub quota: Quota,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub default_value: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
    /// Say in the result where each value stands in the document.
    #[serde(skip_serializing_if = "is_default")]
    pub spans: bool,
    /// Put the text that the model read in the result.
    #[serde(skip_serializing_if = "is_default")]
    pub include_text: bool,
    /// A longer document is read in chunks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chunk_tokens: Option<u32>,
    /// How long a record stands for the same work, such as `7d`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Tier,
    #[serde(flatten)]
    pub page: PageOptions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub input: Value,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

/// Limits on one job. They are checked before each further call, so a valid reply is never thrown away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Quota {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<Usd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            id: None,
            description: None,
            model: Models::default(),
            system_prompt: None,
            input_schema: None,
            output_schema: None,
            examples: Vec::new(),
            strict_mode: true,
            max_retries: 3,
            quota: Quota::default(),
            default_value: None,
            rules: Vec::new(),
            spans: false,
            include_text: false,
            chunk_tokens: None,
            cache: None,
            tier: Tier::Standard,
            page: PageOptions::default(),
        }
    }
}

impl Definition {
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("a definition has only string keys")
    }

    /// Returns a copy that uses `models`. The temperature and caps are kept, and so is the effort unless `models` set
    /// one.
    pub fn with_model(&self, models: &Models) -> Self {
        Self { model: self.model.replaced_by(models), ..self.clone() }
    }

    pub fn cache_time(&self) -> Option<std::time::Duration> {
        parse_duration(self.cache.as_ref()?).ok()
    }

    pub(super) fn from_value(value: Value) -> Result<Self, ExtractorError> {
        let Value::Object(mut keys) = value else {
            return Err(ExtractorError::new("", "an extractor is a mapping of keys such as `prompt` and `schema`"));
        };
        if keys.shift_remove("tools").is_some_and(|tools| tools != Value::Array(Vec::new())) {
            return Err(ExtractorError::new("tools", "an extractor calls no tools: make the list empty or remove it"));
        }
        check_keys(&keys)?;
        for (other, usual) in OTHER_SPELLINGS {
            let Some(value) = keys.shift_remove(other) else { continue };
            if *keys.entry(usual).or_insert_with(|| value.clone()) != value {
                return Err(ExtractorError::new(
                    other,
                    format!("is another spelling of `{usual}`, and they differ: keep one"),
                ));
            }
        }
        let page = PageOptions::take_from(&mut keys)?;
        let rest: Self = serde_path_to_error::deserialize(Value::Object(keys))
            .map_err(|error| ExtractorError::new(error.path().to_string(), excerpt(&error.inner().to_string(), 300)))?;
        Ok(Self { page, ..rest })
    }

    pub(super) fn check(&self) -> Result<(), ExtractorError> {
        let has_prompt =
            self.system_prompt.iter().chain(&self.page.instruction).any(|prompt| !prompt.trim().is_empty());
        let is_bad_id =
            |id: &String| !(1..=MAX_ID_CHARS).contains(&id.chars().count()) || id.contains(char::is_control);
        let Quota { max_turns, max_duration_ms, max_cost_usd, max_tokens } = self.quota;
        let above_zero = "must be above zero; remove it for no limit";
        let faults = [
            (
                !has_prompt && self.output_schema.is_none() && !self.page.mode().gives_passages(),
                "outputSchema",
                "give an `outputSchema`, a `systemPrompt` or both",
            ),
            (
                self.id.as_ref().is_some_and(is_bad_id),
                "id",
                &format!("must be one line of 1 to {MAX_ID_CHARS} characters"),
            ),
            (self.max_retries > MAX_RETRIES, "maxRetries", &format!("must be at most {MAX_RETRIES}")),
            (max_turns == Some(0), "quota.maxTurns", above_zero),
            (max_duration_ms == Some(0), "quota.maxDurationMs", above_zero),
            (max_cost_usd == Some(Usd::default()), "quota.maxCostUsd", above_zero),
            (max_tokens == Some(0), "quota.maxTokens", above_zero),
            (self.model.all().iter().any(|model| model.max_tokens == Some(0)), "model.maxTokens", above_zero),
            (
                self.chunk_tokens < Some(MIN_CHUNK_TOKENS) && self.chunk_tokens.is_some(),
                "chunkTokens",
                &format!("must be at least {MIN_CHUNK_TOKENS}"),
            ),
            (
                self.page.scopes() > usize::from(self.page.selector.is_some()),
                "ref_id",
                "a node belongs to one tab: give it in the job",
            ),
            (
                self.model.all().iter().filter_map(|model| model.temperature).any(|t| !(0.0..=2.0).contains(&t)),
                "model.temperature",
                "must be from 0 to 2",
            ),
        ];
        ExtractorError::first_of(faults)?;
        self.cache
            .iter()
            .try_for_each(|time| parse_duration(time).map(drop))
            .map_err(|e| ExtractorError::new("cache", e))?;
        self.page.check(self.output_schema.is_some())
    }
}

fn check_keys(keys: &Map<String, Value>) -> Result<(), ExtractorError> {
    let mut known =
        vec!["id", "description", "model", "inputSchema", "examples", "strictMode", "quota", "defaultValue"];
    known.extend(["rules", "spans", "includeText", "chunkTokens", "cache", "tier"].iter().chain(PageOptions::KEYS));
    known.extend(OTHER_SPELLINGS.into_iter().flat_map(<[&str; 2]>::from));
    only_known("", keys, &known)?;
    if let Some(Value::Object(quota)) = keys.get("quota") {
        only_known("quota.", quota, &["maxTurns", "maxDurationMs", "maxCostUsd", "maxTokens"])?;
    }
    let models = keys.get("model").map(|models| models.as_array().map_or(std::slice::from_ref(models), Vec::as_slice));
    for model in models.into_iter().flatten().filter_map(Value::as_object) {
        only_known("model.", model, &["name", "reasoning", "temperature", "maxTokens", "cacheRetention"])?;
    }
    for (index, example) in keys.get("examples").and_then(Value::as_array).into_iter().flatten().enumerate() {
        if let Value::Object(example) = example {
            only_known(&format!("examples[{index}]."), example, &["input", "output"])?;
        }
    }
    Ok(())
}

pub(super) fn only_known(prefix: &str, keys: &Map<String, Value>, known: &[&str]) -> Result<(), ExtractorError> {
    match keys.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(ExtractorError::new(
            format!("{prefix}{}", excerpt(key, 80)),
            format!("unknown key; {}", closest(key, known)),
        )),
        None => Ok(()),
    }
}
