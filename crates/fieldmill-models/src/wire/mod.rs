//! Each provider's request and response formats.

mod anthropic;
mod gemini;
mod openai;

use base64::prelude::{BASE64_STANDARD, Engine};
use fieldmill_core::{Effort, Finish, Message, Role, Usage};
use reqwest::Url;
use serde::Serialize;
use serde_json::Value;

use crate::capabilities::Capabilities;
use crate::{Model, ProviderKind, Request};

pub(crate) enum Parsed {
    Reply { text: String, thinking: Option<String>, finish: Finish },
    Error(Value),
}

/// What a response says that it used.
#[derive(Clone, Copy)]
pub(crate) struct Metered {
    pub usage: Usage,
    pub is_flex: bool,
}

impl Metered {
    fn at(tier: Option<&str>, usage: Usage) -> Self {
        Self { usage, is_flex: tier.is_some_and(|tier| tier.to_lowercase().ends_with("flex")) }
    }
}

/// A turn's content: its text alone, or a list of parts where it has scans.
#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Value),
}

impl<'a> Content<'a> {
    /// `part` gets a scan's media type and its bytes in Base64.
    fn of(turn: &'a Message<'a>, part: impl Fn(&str, String) -> Value) -> Self {
        if turn.scans.is_empty() {
            return Self::Text(&turn.text);
        }
        let scans = turn.scans.iter().map(|scan| part(&scan.media_type, BASE64_STANDARD.encode(&scan.bytes)));
        Self::Parts([serde_json::json!({"type": "text", "text": turn.text})].into_iter().chain(scans).collect())
    }
}

pub(crate) fn url(model: &Model) -> Url {
    let provider = &model.provider;
    let generate = format!("{}:generateContent", model.name.trim_start_matches("models/"));
    // Users give the root with or without its version, as each vendor's own SDKs differ on that.
    let (root, path): (&[&str], Vec<&str>) = match (provider.kind, &provider.api_version) {
        (ProviderKind::Anthropic, _) => (&["v1"], vec!["messages"]),
        (ProviderKind::Gemini, _) if provider.base_url.path().trim_end_matches('/').ends_with("/v1") => {
            (&[], vec!["models", &generate])
        }
        (ProviderKind::Gemini, _) => (&["v1beta"], vec!["models", &generate]),
        (ProviderKind::Azure, Some(_)) => (&["openai"], vec!["deployments", &model.name, "chat", "completions"]),
        (ProviderKind::Azure, None) => (&["openai", "v1"], vec!["chat", "completions"]),
        _ => (&[], vec!["chat", "completions"]),
    };
    let mut url = provider.base_url.clone();
    let last_step = provider.base_url.path().trim_end_matches('/').rsplit('/').next();
    let missing = root.iter().position(|step| Some(*step) == last_step).map_or(root, |given| &root[given + 1..]);
    if let Ok(mut steps) = url.path_segments_mut() {
        steps.pop_if_empty().extend(missing).extend(path);
    }
    if let Some(version) = &provider.api_version {
        url.query_pairs_mut().append_pair("api-version", version);
    }
    url
}

pub(crate) fn encode(model: &Model, capabilities: Capabilities, request: &Request<'_>) -> Vec<u8> {
    let request = &capabilities.allowed(request);
    match model.provider.kind {
        ProviderKind::Anthropic => to_bytes(&anthropic::body(model, capabilities, request)),
        ProviderKind::Gemini => to_bytes(&gemini::body(capabilities, request)),
        _ => to_bytes(&openai::body(model, capabilities, request)),
    }
}

/// Returns `None` when the body is not a response of this provider. `Usage::cost_usd` is set only if the provider gave
/// it.
pub(crate) fn parse(kind: ProviderKind, body: &[u8]) -> Option<(Parsed, Option<Metered>)> {
    match kind {
        ProviderKind::Anthropic => anthropic::parse(body),
        ProviderKind::Gemini => gemini::parse(body),
        _ => openai::parse(body),
    }
}

fn to_bytes(body: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4096);
    serde_json::to_writer(&mut bytes, body).expect("a request has only string keys");
    bytes
}

fn role_name(role: Role, assistant: &'static str) -> &'static str {
    if role == Role::User { "user" } else { assistant }
}

/// The share of the output cap that an effort may spend on thinking.
fn thinking_tokens(effort: Effort, cap: u32) -> u32 {
    let percent = match effort {
        Effort::None => 0,
        Effort::Minimal => 10,
        Effort::Low => 20,
        Effort::Medium => 50,
        Effort::High | Effort::XHigh | Effort::Max => 75,
    };
    (u64::from(cap) * percent / 100) as u32
}

fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

#[cfg(test)]
mod tests {
    use crate::{Catalog, ModelSettings};

    #[test]
    fn a_base_url_works_with_or_without_its_version() {
        for (keys, expected) in [
            ("kind='openai'\nbase_url='http://h/v1/'", "http://h/v1/chat/completions"),
            ("kind='anthropic'\nbase_url='http://h'", "http://h/v1/messages"),
            ("kind='anthropic'\nbase_url='http://h/v1'", "http://h/v1/messages"),
            ("kind='gemini'\nbase_url='http://h'", "http://h/v1beta/models/a%2Fb:generateContent"),
            ("kind='gemini'\nbase_url='http://h/v1beta/'", "http://h/v1beta/models/a%2Fb:generateContent"),
            ("kind='azure'\nbase_url='http://h'", "http://h/openai/v1/chat/completions"),
            ("kind='azure'\nbase_url='http://h/openai/v1'", "http://h/openai/v1/chat/completions"),
            (
                "kind='azure'\nbase_url='http://h'\napi_version='7'",
                "http://h/openai/deployments/a%2Fb/chat/completions?api-version=7",
            ),
        ] {
            let catalog = Catalog::new(&ModelSettings::from_toml(&format!("[providers.p]\n{keys}")).unwrap()).unwrap();
            assert_eq!(super::url(&catalog.resolve("p:a/b").unwrap()).as_str(), expected);
        }
    }
}
