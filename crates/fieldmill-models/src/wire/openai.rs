//! Chat Completions, as OpenAI, Azure, OpenRouter and self-hosted servers speak it.

use fieldmill_core::{CacheRetention, Effort, Finish, Tier, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Capabilities, Content, Metered, Parsed, anthropic, non_empty, role_name};
use crate::{Model, ProviderKind, Request};

#[derive(Default, Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    /// Parameters that only one vendor knows.
    #[serde(flatten)]
    vendor: serde_json::Map<String, Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Content<'a>,
}

fn scan_part(media_type: &str, data: String) -> Value {
    let url = format!("data:{media_type};base64,{data}");
    if media_type.starts_with("image/") {
        json!({"type": "image_url", "image_url": {"url": url}})
    } else {
        json!({"type": "file", "file": {"filename": "page.pdf", "file_data": url}})
    }
}

#[derive(Serialize)]
#[serde(tag = "type", content = "json_schema", rename = "json_schema")]
enum ResponseFormat<'a> {
    #[serde(rename = "json_schema")]
    JsonSchema { name: &'static str, strict: bool, schema: &'a RawValue },
}

pub(super) fn body<'a>(model: &'a Model, capabilities: Capabilities, request: &Request<'a>) -> Body<'a> {
    let Request { prompt, schema, max_output_tokens, reasoning, temperature, cache, cache_key, tier } = *request;
    let mut system = Content::Text(&prompt.system);
    let mut body = Body {
        model: &model.name,
        response_format: schema.map(|schema| ResponseFormat::JsonSchema { name: "record", strict: true, schema }),
        max_tokens: (!capabilities.completion_tokens).then_some(max_output_tokens),
        max_completion_tokens: capabilities.completion_tokens.then_some(max_output_tokens),
        temperature,
        reasoning_effort: reasoning,
        ..Body::default()
    };
    let mut add = |key: &str, value: Value| body.vendor.insert(key.to_owned(), value);
    if tier == Tier::Flex {
        add("service_tier", "flex".into());
    }
    match model.provider.kind {
        ProviderKind::OpenRouter => {
            // If it is left on, context compression cuts the middle out of a document that does not fit a small model.
            add("plugins", json!([{"id": "context-compression", "enabled": false}]));
            if schema.is_some() {
                add("provider", json!({"require_parameters": true}));
            }
            if let Some(effort) = body.reasoning_effort.take() {
                add("reasoning", json!({"effort": effort}));
            }
            if model.is_claude() {
                system = Content::Parts(anthropic::system_blocks(&prompt.system, cache));
            }
        }
        ProviderKind::OpenAi if model.provider.is_hosted => {
            add("prompt_cache_key", cache_key.into());
            // Where writing to the cache costs extra, the automatic breakpoint would charge it on every document.
            if model.prices.is_some_and(|prices| prices.cache_write > prices.input) {
                add("prompt_cache_options", json!({"mode": "explicit"}));
                if cache != CacheRetention::None {
                    let part =
                        json!({"type": "text", "text": prompt.system, "prompt_cache_breakpoint": {"mode": "explicit"}});
                    system = Content::Parts(json!([part]));
                }
            }
        }
        _ => {}
    }
    let turns = prompt
        .messages
        .iter()
        .map(|turn| Message { role: role_name(turn.role, "assistant"), content: Content::of(turn, scan_part) });
    body.messages = [Message { role: "system", content: system }].into_iter().chain(turns).collect();
    body
}

#[derive(Deserialize)]
struct Response {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    service_tier: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<ReplyMessage>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct ReplyMessage {
    content: Option<Written>,
    refusal: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
}

/// Some compatible servers give a list of parts.
#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Text(String),
    Parts(Vec<Value>),
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    cost: Option<Value>,
    is_byok: Option<bool>,
    cost_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
    upstream_inference_cost: Option<f64>,
}

pub(super) fn parse(body: &[u8]) -> Option<(Parsed, Option<Metered>)> {
    let Response { choices, usage, service_tier, error } = serde_json::from_slice(body).ok()?;
    let usage = usage.and_then(Counts::into_usage).map(|usage| Metered::at(service_tier.as_deref(), usage));
    let mut choice = choices.into_iter().flatten().next();
    if let Some(error) = error.or_else(|| choice.as_mut()?.error.take()) {
        return Some((Parsed::Error(error), usage));
    }
    let Some(Choice { message, finish_reason, .. }) =
        choice.filter(|choice| choice.finish_reason.as_deref() != Some("error"))
    else {
        return Some((Parsed::Error("the response holds no finished choice".into()), usage));
    };
    let ReplyMessage { content, refusal, reasoning, reasoning_content } = message.unwrap_or_default();
    let finish = match (refusal.and_then(non_empty), finish_reason.as_deref()) {
        (Some(refusal), _) => Finish::Refused(refusal),
        (None, None | Some("stop" | "eos" | "end_turn")) => Finish::Complete,
        (None, Some("length")) => Finish::CutOff,
        (None, Some("content_filter")) => Finish::Refused("the provider's content filter stopped it".into()),
        (None, Some(other)) => Finish::Abnormal(other.into()),
    };
    let thinking = reasoning.or(reasoning_content).and_then(non_empty);
    let text = match content {
        Some(Written::Text(text)) => text,
        Some(Written::Parts(parts)) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        None => String::new(),
    };
    Some((Parsed::Reply { text, thinking, finish }, usage))
}

impl Counts {
    fn into_usage(self) -> Option<Usage> {
        let input = self.prompt_tokens_details.unwrap_or_default();
        let output = self.completion_tokens_details.unwrap_or_default();
        let input_tokens = self.prompt_tokens?;
        // With the user's own upstream key, OpenRouter's `cost` is only its fee.
        let upstream = self
            .cost_details
            .filter(|_| self.is_byok == Some(true))
            .and_then(|details| details.upstream_inference_cost);
        Some(Usage {
            input_tokens,
            // Some compatible servers leave reasoning out of the completion count, but not out of the total.
            output_tokens: self
                .completion_tokens
                .unwrap_or(0)
                .max(self.total_tokens.unwrap_or(0).saturating_sub(input_tokens)),
            cost_usd: self.cost.and_then(|cost| cost.as_f64()).map(|cost| (cost + upstream.unwrap_or(0.0)).into()),
            cache_read_tokens: input.cached_tokens.unwrap_or(0),
            cache_write_tokens: input.cache_write_tokens.unwrap_or(0),
            reasoning_tokens: output.reasoning_tokens.unwrap_or(0),
            ..Usage::default()
        })
    }
}
