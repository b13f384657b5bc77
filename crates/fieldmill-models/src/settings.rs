//! The `[providers.*]` and `[[models]]` tables.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};

use fieldmill_core::Effort;
use serde::Deserialize;

use crate::CatalogError;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ModelSettings {
    pub providers: BTreeMap<String, ProviderEntry>,
    pub models: Vec<ModelEntry>,
}

impl ModelSettings {
    /// Reads these two tables from a settings file's text, and leaves any others alone.
    pub fn from_toml(text: &str) -> Result<Self, CatalogError> {
        let source = config::File::from_str(text, config::FileFormat::Toml);
        let settings = config::Config::builder().add_source(source).build().and_then(config::Config::try_deserialize);
        settings.map_err(|error| CatalogError::Settings(error.to_string()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProviderKind {
    /// OpenAI, or with a `base_url` any compatible server.
    OpenAi,
    Azure,
    OpenRouter,
    Anthropic,
    Gemini,
    /// The model inside the binary.
    Local,
}

/// How a schema reaches the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StructuredOutput {
    Native,
    /// The schema is enforced by the server and also shown in the prompt, since self-hosted servers never show it to
    /// the model.
    Both,
    Prompt,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderEntry {
    pub kind: Option<ProviderKind>,
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub api_key_env: Option<String>,
    /// On Azure only, this selects the per-deployment route of this API version.
    pub api_version: Option<String>,
    /// The timeout for a whole call, including the reply.
    pub timeout_seconds: Option<NonZeroU64>,
    pub structured_output: Option<StructuredOutput>,
    /// Whether the provider counts a call's output cap, used or not, against its token limit.
    pub counts_output_cap: Option<bool>,
}

/// Higher prices for calls with long inputs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongInput {
    pub above_tokens: u64,
    pub input_factor: f64,
    pub output_factor: f64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelEntry {
    pub alias: Option<String>,
    pub provider: Option<String>,
    pub name: Option<String>,
    pub reasoning: Option<Effort>,
    /// The model to use while this one is down.
    pub fallback: Option<String>,
    pub requests_per_minute: Option<NonZeroU64>,
    pub tokens_per_minute: Option<NonZeroU64>,
    pub max_concurrency: Option<NonZeroU32>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    pub long_input: Option<LongInput>,
    pub max_output_tokens: Option<NonZeroU32>,
    /// The model's context size. Set it for servers that cut a long prompt short instead of refusing it.
    pub context_tokens: Option<NonZeroU64>,
    pub takes_temperature: Option<bool>,
    /// Whether it reads images and scans.
    pub vision: Option<bool>,
    /// The model takes a number of thinking tokens, not an effort.
    pub thinking_budget: Option<bool>,
    pub structured_output: Option<StructuredOutput>,
}

impl ModelEntry {
    /// Returns this entry, with the model settings that it leaves unset taken from `other`.
    pub(crate) fn or(self, other: &Self) -> Self {
        // Prices go together: a discount for cached tokens makes no sense beside someone else's base price.
        let priced = if self.input_price.is_some() { &self } else { other };
        Self {
            requests_per_minute: self.requests_per_minute.or(other.requests_per_minute),
            tokens_per_minute: self.tokens_per_minute.or(other.tokens_per_minute),
            max_concurrency: self.max_concurrency.or(other.max_concurrency),
            input_price: priced.input_price,
            output_price: priced.output_price,
            cache_read_price: self.cache_read_price.or(priced.cache_read_price),
            cache_write_price: self.cache_write_price.or(priced.cache_write_price),
            long_input: self.long_input.or(priced.long_input),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            context_tokens: self.context_tokens.or(other.context_tokens),
            takes_temperature: self.takes_temperature.or(other.takes_temperature),
            vision: self.vision.or(other.vision),
            thinking_budget: self.thinking_budget.or(other.thinking_budget),
            structured_output: self.structured_output.or(other.structured_output),
            ..self
        }
    }
}
