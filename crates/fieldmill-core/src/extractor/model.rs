//! How an extractor names its model.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// How hard a model should think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

/// `alias`, `alias:effort`, `provider:model`, or an object with these fields.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelChoice {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// A fixed cap on each reply. Without it the cap rises when a reply is cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_retention: Option<CacheRetention>,
}

/// How long a provider that needs to be asked should cache the system prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheRetention {
    None,
    #[default]
    Short,
    Long,
}

impl Default for ModelChoice {
    fn default() -> Self {
        "default".into()
    }
}

impl From<&str> for ModelChoice {
    /// Only a known effort is split off, so `llama3:8b` stays one name.
    fn from(text: &str) -> Self {
        let effort =
            |suffix: &str| Effort::deserialize(IntoDeserializer::<de::value::Error>::into_deserializer(suffix)).ok();
        let (name, reasoning) = match text.rsplit_once(':').map(|(name, suffix)| (name, effort(suffix))) {
            Some((name, Some(effort))) => (name, Some(effort)),
            _ => (text, None),
        };
        Self { name: name.to_owned(), reasoning, temperature: None, max_tokens: None, cache_retention: None }
    }
}

impl<'de> Deserialize<'de> for ModelChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            name: Option<String>,
            reasoning: Option<Effort>,
            temperature: Option<f64>,
            max_tokens: Option<u32>,
            cache_retention: Option<CacheRetention>,
        }

        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(text.as_str().into()),
            fields @ Value::Object(_) => {
                let Fields { name, reasoning, temperature, max_tokens, cache_retention } =
                    serde_path_to_error::deserialize(fields).map_err(de::Error::custom)?;
                let named = name.as_deref().map(Self::from).unwrap_or_default();
                Ok(Self {
                    name: named.name,
                    reasoning: reasoning.or(named.reasoning),
                    temperature,
                    max_tokens,
                    cache_retention,
                })
            }
            _ => Err(de::Error::custom("must be a name such as `cheap`, or a mapping with `name`")),
        }
    }
}
