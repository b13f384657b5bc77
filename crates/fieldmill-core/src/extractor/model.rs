//! How an extractor names its model.

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

/// How hard a model should think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheRetention {
    None,
    #[default]
    Short,
    Long,
}

/// How soon an answer is needed. `flex` and `batch` cost half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    #[default]
    Standard,
    Flex,
    Batch,
}

/// One model, or a cascade of them from the cheapest up. It is never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Models(Vec<ModelChoice>);

const MAX_CASCADE: usize = 8;

impl Models {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|choice| choice.name.as_str())
    }

    pub fn first(&self) -> &ModelChoice {
        &self.0[0]
    }

    pub fn all(&self) -> &[ModelChoice] {
        &self.0
    }

    /// Returns `others` with the temperature and caps of this first model, and with its effort unless they set their
    /// own.
    pub(super) fn replaced_by(&self, others: &Self) -> Self {
        let first = self.first();
        let replace = |other: &ModelChoice| ModelChoice {
            name: other.name.clone(),
            reasoning: other.reasoning.or(first.reasoning),
            ..first.clone()
        };
        Self(others.0.iter().map(replace).collect())
    }
}

impl Default for Models {
    fn default() -> Self {
        ModelChoice::default().into()
    }
}

impl From<ModelChoice> for Models {
    fn from(model: ModelChoice) -> Self {
        Self(vec![model])
    }
}

impl From<&str> for Models {
    /// Commas separate the models of a cascade.
    fn from(names: &str) -> Self {
        Self(names.split(',').map(|name| name.trim().into()).collect())
    }
}

impl Serialize for Models {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let [one] = self.all() { one.serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Models {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = match Value::deserialize(deserializer)? {
            Value::Array(models) if (1..=MAX_CASCADE).contains(&models.len()) => models,
            Value::Array(_) => return Err(de::Error::custom(format!("a cascade has 1 to {MAX_CASCADE} models"))),
            one => vec![one],
        };
        written.into_iter().map(ModelChoice::deserialize).collect::<Result<_, _>>().map(Self).map_err(de::Error::custom)
    }
}

impl JsonSchema for Models {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Models".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = serde_json::json!({"anyOf": [{"type": "string"}, generator.subschema_for::<ModelChoice>()]});
        schemars::json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1, "maxItems": MAX_CASCADE}]})
    }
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
