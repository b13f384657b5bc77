//! From a name in an extractor to a provider, a model, its prices and its limits.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::time::Duration;

use fieldmill_core::{
    Dialect, Effort, Extractor, Framing, ModelChoice, OutputCap, Tier, Untranslatable, closest, excerpt,
};
use reqwest::Url;

use crate::{ModelEntry, ModelSettings, Prices, ProviderEntry, ProviderKind, StructuredOutput};

const BUILT_IN: &str = include_str!("../models.toml");

/// Anthropic may spend 180 seconds compiling a schema before it starts to answer.
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const DEFAULT_OUTPUT_CAP: u32 = 4096;
/// Reasoning is paid out of the same cap as the answer.
const REASONING_OUTPUT_CAP: u32 = 16_384;
const DEFAULT_HIGHEST_CAP: u32 = 32_768;
/// Ollama drops the start of a prompt beyond its context, 4,096 tokens unless told otherwise, and says nothing.
const OLLAMA: (u16, u64) = (11434, 4096);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CatalogError {
    #[error("settings: {0}")]
    Settings(String),
    #[error("unknown model {name:?}; {advice} (or write `provider:model`)")]
    UnknownModel { name: String, advice: String },
}

#[derive(Debug)]
pub struct Provider {
    pub name: String,
    pub kind: ProviderKind,
    pub base_url: Url,
    pub api_key_env: Option<String>,
    pub api_version: Option<String>,
    pub timeout: Duration,
    pub structured_output: StructuredOutput,
    pub counts_output_cap: bool,
    /// Whether this is the vendor's own service, and not a compatible server.
    pub is_hosted: bool,
}

/// The limits on a model's use by the whole fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub requests_per_minute: Option<NonZeroU64>,
    pub tokens_per_minute: Option<NonZeroU64>,
    pub max_concurrency: Option<NonZeroU32>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub provider: Arc<Provider>,
    pub name: String,
    pub reasoning: Option<Effort>,
    pub fallback: Option<String>,
    pub limits: Limits,
    pub prices: Option<Prices>,
    pub context_tokens: Option<u64>,
    pub takes_temperature: bool,
    pub has_vision: bool,
    pub(crate) thinking_budget: bool,
    max_output_tokens: Option<NonZeroU32>,
    structured_output: StructuredOutput,
}

#[derive(Debug)]
pub struct Catalog {
    providers: BTreeMap<String, Arc<Provider>>,
    /// The user's entries and then the built-in ones, each with its provider and name filled in.
    entries: Vec<ModelEntry>,
}

impl Catalog {
    /// The built-in providers and aliases, with `settings` laid over them.
    pub fn new(settings: &ModelSettings) -> Result<Self, CatalogError> {
        let built_in = ModelSettings::from_toml(BUILT_IN)?;
        let mut catalog = Self { providers: BTreeMap::new(), entries: Vec::new() };
        for (name, entry) in built_in.providers.iter().chain(&settings.providers) {
            let provider = Provider::new(name, entry, built_in.providers.get(name))
                .map_err(|problem| CatalogError::Settings(format!("[providers.{name}] {problem}")))?;
            catalog.providers.insert(name.clone(), Arc::new(provider));
        }
        for entry in built_in.models.iter().chain(&settings.models) {
            let label = entry.alias.as_ref().or(entry.name.as_ref()).map_or("", String::as_str);
            catalog
                .add(entry.clone())
                .map_err(|problem| CatalogError::Settings(format!("[[models]] {label}: {problem}")))?;
        }
        for fallback in catalog.entries.iter().filter_map(|entry| entry.fallback.as_deref()) {
            catalog
                .resolve(fallback)
                .map_err(|error| CatalogError::Settings(format!("[[models]] fallback: {error}")))?;
        }
        Ok(catalog)
    }

    /// Tries an alias, `provider:model`, a listed model's own name, then OpenRouter's `vendor/model`.
    pub fn resolve(&self, name: &str) -> Result<Model, CatalogError> {
        let unlisted = |provider: &str, model: &str| {
            let entry =
                ModelEntry { provider: Some(provider.into()), name: Some(model.into()), ..ModelEntry::default() };
            (self.providers.contains_key(provider) && is_model_name(model)).then_some(entry)
        };
        let listed = || self.entries.iter().find(|entry| entry.name.as_deref() == Some(name))?.provider.as_deref();
        let is_vendor_path = name.split(':').next().is_some_and(|start| start.contains('/'));
        let entry = (self.alias(name).cloned())
            .or_else(|| name.split_once(':').and_then(|(provider, model)| unlisted(provider, model)))
            .or_else(|| unlisted(listed().or(is_vendor_path.then_some("openrouter"))?, name));
        entry.and_then(|entry| self.model(entry)).ok_or_else(|| {
            let advice = match name.split_once(':') {
                Some((provider, _)) if !self.providers.contains_key(provider) => {
                    format!(
                        "no such provider: {}",
                        closest(provider, &self.providers.keys().map(String::as_str).collect::<Vec<_>>())
                    )
                }
                _ => closest(name, &self.aliases()),
            };
            CatalogError::UnknownModel { name: excerpt(name, 100).into_owned(), advice }
        })
    }

    pub fn aliases(&self) -> Vec<&str> {
        let mut aliases: Vec<&str> = self.entries.iter().filter_map(|entry| entry.alias.as_deref()).collect();
        aliases.sort_unstable();
        aliases.dedup();
        aliases
    }

    /// The first listed model of each provider.
    pub fn samples(&self) -> impl Iterator<Item = Model> {
        let first_of = |name: &String| self.entries.iter().rfind(|entry| entry.provider.as_ref() == Some(name));
        self.providers.keys().filter_map(move |name| self.model(first_of(name)?.clone()))
    }

    fn alias(&self, alias: &str) -> Option<&ModelEntry> {
        self.entries.iter().find(|entry| entry.alias.as_deref() == Some(alias))
    }

    fn add(&mut self, mut entry: ModelEntry) -> Result<(), String> {
        if let Some(earlier) = entry.alias.as_deref().and_then(|alias| self.alias(alias)) {
            entry.provider = entry.provider.or(earlier.provider.clone());
            entry.name = entry.name.or(earlier.name.clone());
        }
        let (Some(provider), Some(name)) = (&entry.provider, &entry.name) else {
            return Err("needs a `provider` and a `name`".into());
        };
        let prices = [entry.input_price, entry.output_price, entry.cache_read_price, entry.cache_write_price];
        if !self.providers.contains_key(provider) {
            return Err(format!("there is no [providers.{provider}]: add one, with a `kind` and a `base_url`"));
        } else if name.is_empty() {
            return Err("`name` is empty".into());
        } else if entry.input_price.is_some() != entry.output_price.is_some() {
            return Err("give both `input_price` and `output_price`, or neither".into());
        } else if prices.into_iter().flatten().any(|price| !(0.0..1e6).contains(&price)) {
            return Err("a price is US dollars per million tokens, and not negative".into());
        }
        self.entries.insert(0, entry);
        Ok(())
    }

    fn model(&self, entry: ModelEntry) -> Option<Model> {
        let same = |other: &&ModelEntry| other.provider == entry.provider && other.name == entry.name;
        let others: Vec<&ModelEntry> = self.entries.iter().filter(same).collect();
        let entry = others.iter().fold(entry.clone(), |entry, other| entry.or(other));
        let provider = self.providers.get(entry.provider.as_ref()?)?.clone();
        // A provider counts calls by model, whichever alias they came through.
        let limits = Limits {
            requests_per_minute: others.iter().filter_map(|entry| entry.requests_per_minute).min(),
            tokens_per_minute: others.iter().filter_map(|entry| entry.tokens_per_minute).min(),
            max_concurrency: others.iter().filter_map(|entry| entry.max_concurrency).min(),
        };
        let ollama_context = (provider.base_url.port() == Some(OLLAMA.0)).then_some(OLLAMA.1);
        Some(Model {
            prices: Prices::of(&entry, provider.kind),
            name: entry.name?,
            reasoning: entry.reasoning,
            fallback: entry.fallback,
            limits,
            context_tokens: entry.context_tokens.map(NonZeroU64::get).or(ollama_context),
            takes_temperature: entry.takes_temperature.unwrap_or(true),
            has_vision: entry.vision.unwrap_or(provider.kind != ProviderKind::Local),
            thinking_budget: entry.thinking_budget.unwrap_or(false),
            max_output_tokens: entry.max_output_tokens,
            structured_output: entry.structured_output.unwrap_or(provider.structured_output),
            provider,
        })
    }
}

/// A name from a message can end up in a URL's path, so it may not climb out of it.
fn is_model_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._:/@+~-".contains(c);
    (1..=200).contains(&name.len())
        && name.chars().all(is_allowed)
        && name.split('/').all(|step| !step.starts_with('.') && !step.is_empty())
}

impl Provider {
    fn new(name: &str, entry: &ProviderEntry, built_in: Option<&ProviderEntry>) -> Result<Self, String> {
        let kind = entry.kind.or(built_in.and_then(|entry| entry.kind));
        let kind = kind.ok_or("needs a `kind`: openai, azure, openrouter, anthropic or gemini")?;
        let (vendor_url, vendor_key) = match kind {
            ProviderKind::OpenAi => (Some("https://api.openai.com/v1"), Some("OPENAI_API_KEY")),
            ProviderKind::OpenRouter => (Some("https://openrouter.ai/api/v1"), Some("OPENROUTER_API_KEY")),
            ProviderKind::Anthropic => (Some("https://api.anthropic.com"), Some("ANTHROPIC_API_KEY")),
            ProviderKind::Gemini => (Some("https://generativelanguage.googleapis.com"), Some("GEMINI_API_KEY")),
            ProviderKind::Azure => (None, None),
            ProviderKind::Local => (Some("https://huggingface.co"), None),
        };
        let written = entry.base_url.as_deref().or(built_in.and_then(|entry| entry.base_url.as_deref())).or(vendor_url);
        let base_url = Url::parse(written.ok_or("needs a `base_url`")?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.ok_or("`base_url` must start with http:// or https://")?;
        let is_hosted =
            vendor_url.and_then(|url| Url::parse(url).ok()).is_some_and(|url| url.origin() == base_url.origin());
        // A vendor's key goes only to that vendor, or to where the user has pointed the vendor's own entry.
        let is_vendors_entry = built_in.is_some_and(|entry| entry.base_url.is_none() && entry.kind == Some(kind));
        let is_self_hosted =
            (kind == ProviderKind::OpenAi && !is_hosted && !is_vendors_entry) || kind == ProviderKind::Local;
        let could_be_key = |name: &String| {
            !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                || (name.len() > 24 && name.contains(char::is_lowercase) && name.contains(char::is_numeric))
        };
        if entry.api_key_env.as_ref().is_some_and(could_be_key) {
            return Err("`api_key_env` is the name of an environment variable, not the key itself".into());
        }
        Ok(Self {
            name: name.to_owned(),
            kind,
            base_url,
            api_key_env: entry
                .api_key_env
                .clone()
                .or(vendor_key.filter(|_| is_hosted || is_vendors_entry).map(str::to_owned)),
            api_version: entry.api_version.clone(),
            timeout: Duration::from_secs(entry.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU64::get)),
            structured_output: entry.structured_output.unwrap_or(if is_self_hosted {
                StructuredOutput::Both
            } else {
                StructuredOutput::Native
            }),
            counts_output_cap: entry
                .counts_output_cap
                .unwrap_or(kind == ProviderKind::Azure || (kind == ProviderKind::OpenAi && is_hosted)),
            is_hosted,
        })
    }
}

impl Model {
    /// Returns `provider:name`, the key that limits are counted under.
    pub fn key(&self) -> String {
        format!("{}:{}", self.provider.name, self.name)
    }

    pub fn has_tier(&self, tier: Tier) -> bool {
        use ProviderKind::{Anthropic, Gemini, OpenAi, OpenRouter};
        match tier {
            Tier::Standard => true,
            Tier::Flex => matches!(self.provider.kind, OpenAi | OpenRouter | Gemini),
            Tier::Batch => matches!(self.provider.kind, OpenAi | Anthropic | Gemini),
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self.provider.kind {
            ProviderKind::Azure => Dialect::Azure,
            ProviderKind::Gemini => Dialect::Gemini,
            _ if self.is_claude() => Dialect::Anthropic,
            _ => Dialect::OpenAi,
        }
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.provider.kind == ProviderKind::Anthropic
            || (self.provider.kind == ProviderKind::OpenRouter && self.name.starts_with("anthropic/"))
    }

    /// The framing with native structured output, if the extractor has a schema and the model is set to take one.
    pub fn native_framing(&self, extractor: &Extractor) -> Option<Result<Framing, Untranslatable>> {
        let schema = extractor.output_schema().filter(|_| self.structured_output != StructuredOutput::Prompt)?;
        Some(Framing::native(schema, self.dialect(), self.structured_output == StructuredOutput::Both))
    }

    pub fn output_cap(&self, choice: &ModelChoice) -> OutputCap {
        let highest = choice.max_tokens.or(self.max_output_tokens.map(NonZeroU32::get)).unwrap_or(DEFAULT_HIGHEST_CAP);
        let reasons = choice.reasoning.or(self.reasoning).is_some_and(|effort| effort >= Effort::Medium);
        let first = choice.max_tokens.unwrap_or(if reasons { REASONING_OUTPUT_CAP } else { DEFAULT_OUTPUT_CAP });
        OutputCap { first: first.min(highest), highest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catalog(toml: &str) -> Result<Catalog, CatalogError> {
        Catalog::new(&ModelSettings::from_toml(toml)?)
    }

    #[test]
    fn names_resolve_without_settings() {
        let catalog = catalog("").unwrap();
        for alias in
            ["default", "cheap", "flash", "mini", "nano", "haiku", "sonnet", "grok", "deepseek", "glm", "local"]
        {
            assert!(catalog.resolve(alias).unwrap().prices.is_some(), "{alias}");
        }
        for (name, key, key_env) in [
            ("anthropic:claude-new", "anthropic:claude-new", Some("ANTHROPIC_API_KEY")),
            ("gpt-6-luna", "openai:gpt-6-luna", Some("OPENAI_API_KEY")),
            ("vendor/model:free", "openrouter:vendor/model:free", Some("OPENROUTER_API_KEY")),
            ("ollama:llama3:8b", "ollama:llama3:8b", None),
        ] {
            let model = catalog.resolve(name).unwrap();
            assert_eq!((model.key().as_str(), model.provider.api_key_env.as_deref()), (key, key_env));
        }
        assert!(catalog.resolve("chaep").unwrap_err().to_string().contains("did you mean `cheap`"));
        assert!(catalog.resolve("gemini:../../v1/files").is_err() && catalog.resolve("gemini:a?b").is_err());
    }

    #[test]
    fn an_alias_pointed_elsewhere_keeps_neither_the_old_price_nor_the_vendors_key() {
        let toml = "[providers.mine]\nkind='openai'\nbase_url='http://127.0.0.1:1/v1'\n[[models]]\nalias='cheap'\nprovider='mine'\nname='m'";
        let model = catalog(toml).unwrap().resolve("cheap").unwrap();
        assert!(model.prices.is_none() && model.provider.api_key_env.is_none());
    }

    #[test]
    fn a_limit_on_one_alias_holds_for_every_name_of_the_model() {
        let catalog = catalog("[[models]]\nalias='cheap'\nrequests_per_minute=60").unwrap();
        let model = catalog.resolve("default").unwrap();
        assert_eq!(model.limits.requests_per_minute, NonZeroU64::new(60));
        assert!(catalog.resolve("cheap").unwrap().prices.is_some());
    }

    #[test]
    fn bad_settings_name_the_table_and_the_fix() {
        for (toml, problem) in [
            ("[providers.mine]\nbase_url='http://a'", "needs a `kind`"),
            ("[providers.mine]\nkind='openai'\nbase_url='localhost:8000'", "http://"),
            ("[providers.mine]\nkind='openai'\napi_key_env='sk-secret'", "not the key itself"),
            ("[[models]]\nalias='x'\nprovider='nope'\nname='m'", "no [providers.nope]"),
            ("[[models]]\nalias='cheap'\ninput_price=1", "both"),
            ("[[models]]\nalias='cheap'\nfallback='nope'", "unknown model"),
            ("[[models]]\nalias='cheap'\nrpm=1", "unknown field `rpm`"),
        ] {
            let error = catalog(toml).unwrap_err().to_string();
            assert!(error.contains(problem) && !error.contains("sk-secret"), "{error}");
        }
    }
}
