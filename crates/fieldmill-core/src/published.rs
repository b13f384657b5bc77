//! The JSON Schemas of what producers write. Those of results and events come straight from their types.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use crate::extractor::OTHER_SPELLINGS;
use crate::{BatchName, Definition, EventLevel, File, PageOptions};

/// An extractor as it may be written, with both spellings of a key.
pub struct WrittenExtractor;

impl JsonSchema for WrittenExtractor {
    fn schema_name() -> Cow<'static, str> {
        "Extractor".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Definition::json_schema(generator);
        if let Some(Value::Object(keys)) = schema.get_mut("properties") {
            let others = OTHER_SPELLINGS.map(|(other, usual)| (other.to_owned(), keys[usual].clone()));
            keys.extend(
                others.into_iter().chain([("tools".into(), serde_json::json!({"type": "array", "maxItems": 0}))]),
            );
        }
        schema.insert("description".into(), "What to take from each document.".into());
        schema.insert("additionalProperties".into(), false.into());
        schema
    }
}

/// One document to extract from. Give one of `content`, `input`, `file`, `url`, `source` and `tabId`.
#[derive(JsonSchema)]
#[schemars(rename = "Job", rename_all = "camelCase", deny_unknown_fields)]
pub struct WrittenJob {
    pub id: Option<Label>,
    pub batch: Option<BatchName>,
    pub version: Option<Label>,
    pub extractor: Option<NamedOrWritten>,
    /// Text or HTML.
    pub content: Option<String>,
    pub input: Option<Value>,
    pub file: Option<File>,
    /// A page to fetch; beside `content` or `file`, only its address.
    pub url: Option<String>,
    pub source: Option<String>,
    pub tab_id: Option<String>,
    pub metadata: Option<Value>,
    pub events: Option<EventLevel>,
    #[schemars(flatten)]
    pub page: PageOptions,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Label {
    Text(String),
    Number(i64),
}

/// A registered extractor's id, or a whole extractor.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum NamedOrWritten {
    Id(String),
    Written(WrittenExtractor),
}
