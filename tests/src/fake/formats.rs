//! Each API's requests and responses, written from the providers' references and not from Fieldmill's adapters.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    OpenAi,
    Azure,
    OpenRouter,
    Anthropic,
    Gemini,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Complete,
    CutOff,
    Refused,
}

/// `input` includes `cached`, and `output` includes `reasoning`.
pub(super) struct Counts {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    pub reasoning: u64,
}

impl Api {
    pub const ALL: [Self; 5] = [Self::OpenAi, Self::Azure, Self::OpenRouter, Self::Anthropic, Self::Gemini];

    /// As settings spell it. It is also the alias of the fake's model behind this API.
    pub fn kind(self) -> &'static str {
        ["openai", "azure", "openrouter", "anthropic", "gemini"][self as usize]
    }

    pub(super) fn root(self) -> &'static str {
        ["/v1", "", "/api/v1", "", ""][self as usize]
    }

    pub(super) fn key_in(self, headers: &HeaderMap) -> String {
        let (name, prefix) = match self {
            Self::OpenAi | Self::OpenRouter => ("authorization", "Bearer "),
            Self::Azure => ("api-key", ""),
            Self::Anthropic => ("x-api-key", ""),
            Self::Gemini => ("x-goog-api-key", ""),
        };
        headers.get(name).and_then(|value| value.to_str().ok()?.strip_prefix(prefix)).unwrap_or_default().to_owned()
    }
}

impl Call {
    /// The schema in the request's structured-output parameter.
    pub fn schema(&self) -> Option<&Value> {
        self.body.pointer(match self.api {
            Api::Anthropic => "/output_config/format/schema",
            Api::Gemini => "/generationConfig/responseJsonSchema",
            _ => "/response_format/json_schema/schema",
        })
    }

    pub(super) fn is_flex(&self) -> bool {
        self.body["service_tier"] == "flex"
    }

    /// The media type of each image or PDF in the first message, in the form that the API documents.
    pub fn scans(&self) -> Vec<&str> {
        let turns = self.body["messages"].as_array().or(self.body["contents"].as_array());
        let first = turns.into_iter().flatten().find(|turn| turn["role"] == "user");
        let parts = first.and_then(|turn| turn["content"].as_array().or(turn["parts"].as_array()));
        (parts.into_iter().flatten())
            .filter_map(|part| match self.api {
                Api::Anthropic => part["source"]["media_type"].as_str(),
                Api::Gemini => part["inlineData"]["mimeType"].as_str(),
                _ => part["image_url"]["url"]
                    .as_str()
                    .or(part["file"]["file_data"].as_str())?
                    .strip_prefix("data:")?
                    .split(';')
                    .next(),
            })
            .collect()
    }

    pub fn output_cap(&self) -> Option<u64> {
        ["/max_tokens", "/max_completion_tokens", "/generationConfig/maxOutputTokens"]
            .iter()
            .find_map(|pointer| self.body.pointer(pointer)?.as_u64())
    }
}

pub(super) fn read(path: &str, bytes: &[u8]) -> Option<Call> {
    let body: Value = serde_json::from_slice(bytes).ok()?;
    let gemini_model = path.strip_prefix("/v1beta/models/").and_then(|rest| rest.strip_suffix(":generateContent"));
    let api = match path {
        "/v1/chat/completions" => Api::OpenAi,
        "/openai/v1/chat/completions" => Api::Azure,
        "/api/v1/chat/completions" => Api::OpenRouter,
        "/v1/messages" => Api::Anthropic,
        _ => gemini_model.map(|_| Api::Gemini)?,
    };
    let (turns, text) = if api == Api::Gemini { ("contents", "parts") } else { ("messages", "content") };
    let asked: Vec<String> = body[turns]
        .as_array()?
        .iter()
        .filter(|turn| turn["role"] == "user")
        .map(|turn| match &turn[text] {
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            whole => whole.as_str().unwrap_or_default().to_owned(),
        })
        .collect();
    let (model, document, turn) =
        (gemini_model.or(body["model"].as_str())?.to_owned(), asked.first()?.clone(), asked.len());
    Some(Call { api, model, document, turn, seen: 0, body })
}

/// Without a schema in the request, a record for the ticket extractor.
pub(super) fn valid_answer(call: &Call) -> Value {
    fn instance(schema: &Value, text: &str) -> Value {
        match (schema["type"].as_str(), &schema["enum"][0], &schema["anyOf"][0]) {
            (_, first, _) if !first.is_null() => first.clone(),
            (_, _, first) if !first.is_null() => instance(first, text),
            (Some("object"), ..) => Value::Object(
                schema["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, inner)| (key.clone(), instance(inner, text)))
                    .collect(),
            ),
            (Some("array"), ..) => json!([instance(&schema["items"], text)]),
            (Some("string"), ..) => text.into(),
            (Some("integer" | "number"), ..) => 1.into(),
            (Some("boolean"), ..) => true.into(),
            _ => Value::Null,
        }
    }
    // The document's first words tie each record to its job.
    let text = call.document.splitn(3, ' ').take(2).collect::<Vec<_>>().join(" ");
    call.schema().map_or_else(|| json!({"topic": "billing", "summary": text}), |schema| instance(schema, &text))
}

pub(super) fn write(call: &Call, text: &str, finish: Finish, counts: &Counts, nanos: u64) -> Value {
    let Counts { input, cached, output, reasoning } = *counts;
    let api = call.api;
    match api {
        Api::Anthropic => json!({
            "type": "message",
            "content": [{"type": "thinking", "thinking": "{\"topic\": \"bug\"}?", "signature": "s"}, {"type": "text", "text": text}],
            "stop_reason": (["end_turn", "max_tokens", "refusal"][finish as usize]),
            "usage": {"input_tokens": input - cached, "cache_read_input_tokens": cached, "cache_creation_input_tokens": null,
                      "output_tokens": output, "output_tokens_details": {"thinking_tokens": reasoning}},
        }),
        Api::Gemini => json!({
            "candidates": [{"content": {"role": "model", "parts": [{"text": "{\"topic\": \"bug\"}?", "thought": true}, {"text": text}]},
                            "finishReason": (["STOP", "MAX_TOKENS", "SAFETY"][finish as usize])}],
            "usageMetadata": {"promptTokenCount": input, "cachedContentTokenCount": cached, "candidatesTokenCount": output - reasoning,
                              "thoughtsTokenCount": reasoning, "totalTokenCount": input + output},
        }),
        Api::OpenAi | Api::Azure | Api::OpenRouter => {
            let message = if finish == Finish::Refused {
                json!({"role": "assistant", "content": null, "refusal": text})
            } else {
                json!({"role": "assistant", "content": text})
            };
            let mut usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
                                   "prompt_tokens_details": {"cached_tokens": cached}, "completion_tokens_details": {"reasoning_tokens": reasoning}});
            if api == Api::OpenRouter {
                usage["cost"] = (nanos as f64 / 1e9).into();
            }
            json!({"id": "c", "object": "chat.completion", "created": 1, "model": "as-served", "service_tier": call.body["service_tier"],
                   "choices": [{"index": 0, "message": message, "finish_reason": (["stop", "length", "stop"][finish as usize])}], "usage": usage})
        }
    }
}
