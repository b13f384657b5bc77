//! Sorting providers' errors by what should be done about them.
//!
//! The status alone misleads: spent credit arrives as 429 or 400, and an ordinary 429 may talk about billing.

use std::time::Duration;

use fieldmill_core::{ErrorTag, Failure, excerpt};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{Fault, headers};

const CREDIT_CODES: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "billing_error",
];
const CREDIT_WORDS: [&str; 2] = ["api usage limits", "credit balance is too low"];
const KEY_WORDS: [&str; 3] = ["api key not valid", "api key expired", "api_key_invalid"];
const MODEL_WORDS: [&str; 3] = ["is not a valid model", "has been deprecated", "decommissioned"];
const OVERFLOW_WORDS: [&str; 7] = [
    "context_length_exceeded",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "exceeds the available context size",
    "exceed context limit",
    "request too large",
];
const BLIND_WORDS: [&str; 4] = ["image input", "support image", "not a multimodal", "does not support vision"];
const FILTER_WORDS: [&str; 3] = ["content_filter", "content_policy", "moderation"];
const SCHEMA_WORDS: [&str; 7] = [
    "schema",
    "response_format",
    "grammar",
    "structured output",
    "output_config.format",
    "json mode",
    "requested parameters",
];

/// A provider's error, whichever of their shapes it came in.
#[derive(Debug)]
pub(crate) struct Complaint {
    status: u16,
    pub message: String,
    /// The message and every code, in lower case.
    wording: String,
    details: Value,
    retry_after: Option<Duration>,
    should_retry: Option<bool>,
    stated_limits: crate::StatedLimits,
}

impl Complaint {
    /// `error` is the body's `error` member, or the whole body where it has none.
    pub fn new(status: u16, headers: &HeaderMap, error: Value) -> Self {
        // Inside HTTP 200, the embedded code is the real status.
        let embedded = error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| *code >= 400);
        let by_name = || error.to_string().contains("rate_limit").then_some(429);
        let message = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let raw = error["metadata"]["raw"].as_str().unwrap_or_default();
        let codes =
            ["/code", "/status", "/type", "/param", "/metadata/error_type", "/details/error_code", "/details/0/reason"];
        let codes = codes.iter().filter_map(|pointer| error.pointer(pointer)?.as_str());
        let in_body = listed(&error["details"])
            .find_map(|detail| headers::seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?));
        Self {
            status: if status == 200 { embedded.or_else(by_name).unwrap_or(502) } else { status },
            wording: codes.chain([message.as_str(), raw]).collect::<Vec<_>>().join(" ").to_lowercase(),
            message: excerpt(format!("{message} {raw}").trim(), 600).into_owned(),
            retry_after: headers::retry_after(headers, jiff::Timestamp::now()).or(in_body),
            should_retry: headers::text(headers, "x-should-retry")
                .and_then(|text| text.parse().ok())
                .or(error["availability"]["retryable"].as_bool()),
            stated_limits: headers::stated_limits(headers),
            details: error,
        }
    }

    pub fn is_bad_request(&self) -> bool {
        matches!(self.status, 400 | 422)
    }

    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.wording.contains(word))
    }

    /// The model's context, where a complaint about an overflow gives it.
    pub fn context_tokens(&self) -> Option<u32> {
        self.wording.split_once("maximum context length is ")?.1.split(' ').next()?.parse().ok()
    }

    /// `key_env` is where the key came from; `has_schema` says whether the request asked for structured output.
    pub fn into_fault(self, key_env: Option<&str>, has_schema: bool) -> Fault {
        let cause = format!("HTTP {}: {}", self.status, self.message);
        let blocked = |advice: &str| Fault::Blocked(format!("{advice} ({cause})"));
        let rejected = |tag| Fault::Rejected(Failure::new(tag, &cause));
        let is_in_flight_budget = self.details["metadata"]["limit_source"] == "openrouter_in_flight_budget";
        let is_about_schema = has_schema && self.mentions(&SCHEMA_WORDS);
        match self.status {
            402 if is_in_flight_budget => self.throttled(),
            _ if self.status == 402
                || self.mentions(&CREDIT_CODES)
                || self.mentions(&CREDIT_WORDS)
                || self.is_out_for_the_day() =>
            {
                blocked("the account's credit or quota is spent: add to it")
            }
            _ if self.status == 413 || self.mentions(&OVERFLOW_WORDS) => rejected(ErrorTag::DocumentTooLargeError),
            429 => self.throttled(),
            _ if self.mentions(&BLIND_WORDS) => Fault::Rejected(Failure::new(
                ErrorTag::ModelError,
                format!(
                    "the document has scans or images, and the model cannot see them: choose one that can ({cause})"
                ),
            )),
            400 | 403 if self.mentions(&FILTER_WORDS) || !self.details["metadata"]["flagged_input"].is_null() => {
                rejected(ErrorTag::RefusalError)
            }
            _ if matches!(self.status, 401 | 403) || self.mentions(&KEY_WORDS) => match key_env {
                Some(variable) => blocked(&format!("the provider refused the key: check {variable}")),
                None => blocked("the provider wants a key: set `api_key_env` for it"),
            },
            400 if self.mentions(&["failed_precondition"]) => {
                blocked("the provider does not serve this account or place")
            }
            // OpenRouter says 404 when no upstream takes the parameter, and llama.cpp 500 when it cannot build a grammar.
            400 | 404 | 422 | 500 | 501 if is_about_schema => Fault::SchemaRefused(self.message),
            _ if matches!(self.status, 300..=399 | 404 | 405 | 410) || self.mentions(&MODEL_WORDS) => {
                blocked("the provider has no such model: check the model's name and the `base_url`")
            }
            status if self.should_retry.unwrap_or(matches!(status, 408 | 409 | 500..)) => {
                Fault::Unavailable { cause, retry_after: self.retry_after }
            }
            _ => rejected(ErrorTag::ModelError),
        }
    }

    fn throttled(&self) -> Fault {
        Fault::Throttled { retry_after: self.retry_after, stated_limits: self.stated_limits }
    }

    /// Gemini's daily quotas, and quotas of zero.
    fn is_out_for_the_day(&self) -> bool {
        let mut violations = listed(&self.details["details"]).flat_map(|detail| listed(&detail["violations"]));
        violations.any(|violation| {
            violation["quotaId"].as_str().is_some_and(|id| id.contains("PerDay")) || violation["quotaValue"] == "0"
        }) || (self.status == 429 && self.mentions(&["limit: 0"]))
    }
}

pub(crate) fn listed(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn class(status: u16, error: Value) -> String {
        match Complaint::new(status, &HeaderMap::new(), error).into_fault(Some("KEY"), true) {
            Fault::Throttled { retry_after, .. } => format!("throttled {:?}", retry_after.unwrap_or_default()),
            Fault::Unavailable { .. } => "unavailable".into(),
            Fault::Blocked(reason) => ["credit", "KEY", "no such model", "place"]
                .into_iter()
                .find(|word| reason.split(" (").next().unwrap().contains(word))
                .unwrap()
                .into(),
            Fault::Rejected(failure) => failure.tag.to_string(),
            Fault::SchemaRefused(_) => "schema".into(),
            Fault::Adapted => "adapted".into(),
        }
    }

    #[test]
    fn each_documented_error_has_its_class() {
        let per = |id: &str| json!({"code": 429, "message": "Over quota, check your plan and billing", "details": [{"violations": [{"quotaId": id}]}, {"retryDelay": "46s"}]});
        for (status, error, expected) in [
            (429, json!({"code": "rate_limit_exceeded", "message": "Slow down"}), "throttled 0ns"),
            (429, per("RequestsPerMinutePerProject"), "throttled 46s"),
            (429, per("RequestsPerDayPerProject"), "credit"),
            (429, json!({"type": "insufficient_quota", "code": null}), "credit"),
            (
                429,
                json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
                "credit",
            ),
            (400, json!({"message": "You have reached your API usage limits"}), "credit"),
            (402, json!({"code": 402, "message": "Top up"}), "credit"),
            (402, json!({"code": 402, "metadata": {"limit_source": "openrouter_in_flight_budget"}}), "throttled 0ns"),
            (429, json!({"message": "Request too large for m"}), "DocumentTooLargeError"),
            (400, json!({"message": "prompt is too long: 300000 tokens"}), "DocumentTooLargeError"),
            (400, json!({"code": "content_filter", "message": "Filtered"}), "RefusalError"),
            (403, json!({"code": 403, "metadata": {"flagged_input": "…"}}), "RefusalError"),
            (401, json!({"message": "No"}), "KEY"),
            (400, json!({"code": 400, "message": "API key not valid."}), "KEY"),
            (400, json!({"status": "FAILED_PRECONDITION", "message": "User location is not supported"}), "place"),
            (404, json!({"code": "model_not_found"}), "no such model"),
            (404, json!({"message": "No endpoints found that can handle the requested parameters"}), "schema"),
            (400, json!({"message": "Schema is too complex for compilation"}), "schema"),
            (400, json!({"message": "Something else"}), "ModelError"),
            (529, json!({"type": "overloaded_error"}), "unavailable"),
            (502, json!("<html>Bad gateway</html>"), "unavailable"),
            (200, json!({"code": 429, "message": "Upstream is busy"}), "throttled 0ns"),
            (200, json!({"code": 502, "availability": {"retryable": false}}), "ModelError"),
            (200, json!({"message": "Upstream failed"}), "unavailable"),
        ] {
            assert_eq!(class(status, error.clone()), expected, "{status} {error}");
        }
    }
}
