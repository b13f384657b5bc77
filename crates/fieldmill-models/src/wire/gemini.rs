//! Gemini's `generateContent`.

use base64::prelude::{BASE64_STANDARD, Engine};
use fieldmill_core::{Effort, Finish, Scan, Tier, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Capabilities, Metered, Parsed, non_empty, role_name, thinking_tokens};
use crate::Request;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Body<'a> {
    system_instruction: Content<'a>,
    contents: Vec<Content<'a>>,
    generation_config: GenerationConfig<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_tier: Option<Tier>,
}

#[derive(Serialize)]
struct Content<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    parts: Vec<Piece<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Piece<'a> {
    Text(&'a str),
    InlineData { mime_type: &'a str, data: String },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerationConfig<'a> {
    max_output_tokens: u32,
    response_mime_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_json_schema: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Thinking>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Thinking {
    ThinkingLevel(&'static str),
    ThinkingBudget(u32),
}

/// Gemini caches prefixes by itself.
pub(super) fn body<'a>(capabilities: Capabilities, request: &Request<'a>) -> Body<'a> {
    let Request { prompt, schema, max_output_tokens, reasoning, temperature, cache: _, cache_key: _, tier } = *request;
    let thinking_config = reasoning.map(|effort| match effort {
        _ if capabilities.thinking_budget => Thinking::ThinkingBudget(thinking_tokens(effort, max_output_tokens)),
        Effort::None => Thinking::ThinkingBudget(0),
        Effort::Minimal => Thinking::ThinkingLevel("MINIMAL"),
        Effort::Low => Thinking::ThinkingLevel("LOW"),
        Effort::Medium => Thinking::ThinkingLevel("MEDIUM"),
        Effort::High => Thinking::ThinkingLevel("HIGH"),
        Effort::XHigh | Effort::Max => Thinking::ThinkingLevel("XHIGH"),
    });
    let scan =
        |scan: &'a Scan| Piece::InlineData { mime_type: &scan.media_type, data: BASE64_STANDARD.encode(&scan.bytes) };
    let content = |role, text, scans: &'a [Scan]| Content {
        role,
        parts: [Piece::Text(text)].into_iter().chain(scans.iter().map(scan)).collect(),
    };
    Body {
        system_instruction: content(None, &prompt.system, &[]),
        service_tier: (tier == Tier::Flex).then_some(tier),
        contents: prompt
            .messages
            .iter()
            .map(|turn| content(Some(role_name(turn.role, "model")), &turn.text, turn.scans))
            .collect(),
        generation_config: GenerationConfig {
            max_output_tokens,
            response_mime_type: "application/json",
            response_json_schema: schema,
            temperature,
            thinking_config,
        },
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    #[serde(default)]
    candidates: Vec<Candidate>,
    prompt_feedback: Option<Feedback>,
    usage_metadata: Option<Counts>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Parts>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Parts {
    #[serde(default)]
    parts: Vec<Part>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    text: String,
    thought: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Counts {
    prompt_token_count: u64,
    tool_use_prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
    service_tier: Option<String>,
}

pub(super) fn parse(body: &[u8]) -> Option<(Parsed, Option<Metered>)> {
    let Response { candidates, prompt_feedback, usage_metadata } = serde_json::from_slice(body).ok()?;
    let usage = usage_metadata.map(|counts| {
        Metered::at(
            counts.service_tier.as_deref(),
            Usage {
                input_tokens: counts.prompt_token_count.saturating_add(counts.tool_use_prompt_token_count),
                // Gemini counts thoughts beside the output, and prices them as output.
                output_tokens: counts.candidates_token_count.saturating_add(counts.thoughts_token_count),
                cost_usd: None,
                cache_read_tokens: counts.cached_content_token_count,
                reasoning_tokens: counts.thoughts_token_count,
                ..Usage::default()
            },
        )
    });
    let Some(Candidate { content, finish_reason }) = candidates.into_iter().next() else {
        let parsed = match prompt_feedback.and_then(|feedback| feedback.block_reason) {
            Some(reason) => Parsed::Reply { text: String::new(), thinking: None, finish: Finish::Refused(reason) },
            None => Parsed::Error(usage.map(|_| "the response holds no candidate")?.into()),
        };
        return Some((parsed, usage));
    };
    let parts = content.map(|content| content.parts).unwrap_or_default();
    let joined = |thought: bool| {
        parts.iter().filter(|part| part.thought == thought).map(|part| part.text.as_str()).collect::<String>()
    };
    let finish = match finish_reason.as_deref() {
        None | Some("STOP") => Finish::Complete,
        Some("MAX_TOKENS" | "CONTINUATION") => Finish::CutOff,
        Some(reason @ ("SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "IMAGE_SAFETY")) => {
            Finish::Refused(reason.into())
        }
        Some(other) => Finish::Abnormal(other.into()),
    };
    Some((Parsed::Reply { text: joined(false), thinking: non_empty(joined(true)), finish }, usage))
}
