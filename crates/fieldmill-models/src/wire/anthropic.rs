//! Anthropic's Messages API.

use fieldmill_core::{CacheRetention, Effort, Finish, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Capabilities, Content, Metered, Parsed, non_empty, role_name, thinking_tokens};
use crate::{Model, Request};

const MIN_THINKING_TOKENS: u32 = 1024;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    system: Value,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Content<'a>,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    schema: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Thinking {
    Enabled { budget_tokens: u32 },
    Adaptive,
}

/// Only the system prompt is marked for the cache: a document is read once, and writing it would cost extra.
pub(super) fn system_blocks(text: &str, cache: CacheRetention) -> Value {
    let mut block = json!({"type": "text", "text": text});
    match cache {
        CacheRetention::None => {}
        CacheRetention::Short => block["cache_control"] = json!({"type": "ephemeral"}),
        CacheRetention::Long => block["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"}),
    }
    json!([block])
}

fn scan_part(media_type: &str, data: String) -> Value {
    let kind = if media_type.starts_with("image/") { "image" } else { "document" };
    json!({"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}})
}

pub(super) fn body<'a>(model: &'a Model, capabilities: Capabilities, request: &Request<'a>) -> Body<'a> {
    let Request { prompt, schema, max_output_tokens, reasoning, temperature, cache, cache_key: _, tier: _ } = *request;
    let (thinking, effort) = match reasoning {
        None | Some(Effort::None) => (None, None),
        Some(effort) if capabilities.thinking_budget => {
            let budget_tokens = thinking_tokens(effort, max_output_tokens).max(MIN_THINKING_TOKENS);
            ((budget_tokens < max_output_tokens).then_some(Thinking::Enabled { budget_tokens }), None)
        }
        Some(effort) => (Some(Thinking::Adaptive), Some(effort.max(Effort::Low))),
    };
    let format = schema.map(|schema| Format { schema });
    Body {
        model: &model.name,
        max_tokens: max_output_tokens,
        system: system_blocks(&prompt.system, cache),
        messages: prompt
            .messages
            .iter()
            .map(|turn| Message { role: role_name(turn.role, "assistant"), content: Content::of(turn, scan_part) })
            .collect(),
        output_config: (format.is_some() || effort.is_some()).then_some(OutputConfig { format, effort }),
        temperature: temperature.filter(|_| thinking.is_none()),
        thinking,
    }
}

#[derive(Deserialize)]
struct Response {
    content: Vec<Block>,
    stop_reason: Option<String>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens_details: Option<OutputDetails>,
}

#[derive(Deserialize)]
struct OutputDetails {
    thinking_tokens: Option<u64>,
}

pub(super) fn parse(body: &[u8]) -> Option<(Parsed, Option<Metered>)> {
    let Response { content, stop_reason, usage } = serde_json::from_slice(body).ok()?;
    let mut text = String::new();
    let mut thinking = String::new();
    for block in content {
        match block {
            Block::Text { text: part } => text.push_str(&part),
            Block::Thinking { thinking: part } => thinking.push_str(&part),
            Block::Other => {}
        }
    }
    let finish = match stop_reason.as_deref() {
        None | Some("end_turn" | "stop_sequence") => Finish::Complete,
        Some("max_tokens" | "model_context_window_exceeded") => Finish::CutOff,
        Some("refusal") => Finish::Refused(non_empty(text.clone()).unwrap_or_else(|| "no reason was given".into())),
        Some(other) => Finish::Abnormal(other.into()),
    };
    let usage = usage.map(|counts| {
        let read = counts.cache_read_input_tokens.unwrap_or(0);
        let written = counts.cache_creation_input_tokens.unwrap_or(0);
        Usage {
            // Anthropic counts cached tokens beside the input, not inside it.
            input_tokens: counts.input_tokens.saturating_add(read).saturating_add(written),
            output_tokens: counts.output_tokens,
            cost_usd: None,
            cache_read_tokens: read,
            cache_write_tokens: written,
            reasoning_tokens: counts.output_tokens_details.and_then(|details| details.thinking_tokens).unwrap_or(0),
            ..Usage::default()
        }
    });
    Some((Parsed::Reply { text, thinking: non_empty(thinking), finish }, usage.map(|usage| Metered::at(None, usage))))
}
