//! The half-price batch APIs of OpenAI, Anthropic and Gemini.

use fieldmill_core::excerpt;
use jiff::Timestamp;
use reqwest::multipart::{Form, Part};
use reqwest::{RequestBuilder, Url};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::classify::{Complaint, listed};
use crate::client::{Connection, error_in, exchange, redact};
use crate::{Bill, CallError, Client, Fault, ProviderKind};

const MAX_RESULTS_BYTES: usize = 512 * 1024 * 1024;
/// This margin allows for the provider's clock when looking for a batch by its age.
const CLOCK_SKEW_SECONDS: i64 = 600;
const TAG_KEY: &str = "fieldmill_order";

/// What a batch gave for one request, in the form of a direct call's response.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BatchReply {
    pub status: u16,
    pub body: Box<RawValue>,
}

#[derive(Debug)]
pub enum BatchProgress {
    Running,
    /// The batch has ended, with a reply for each request's id. Requests that expired or were cancelled are left out,
    /// and were not billed.
    Ended(Vec<(String, BatchReply)>),
    /// The provider would not run it.
    Failed(Fault),
    /// The provider does not know it, or not under this key.
    Unknown,
}

pub struct ProviderBatches<'a> {
    client: &'a Client,
    http: &'a reqwest::Client,
    call_url: &'a Url,
    kind: ProviderKind,
}

type Outcome<T> = Result<T, CallError>;

impl Client {
    /// Returns the provider's batch API, or `None` for the embedded model.
    pub fn batches(&self) -> Option<ProviderBatches<'_>> {
        match &self.connection {
            Connection::Http { http, url, .. } => {
                Some(ProviderBatches { client: self, http, call_url: url, kind: self.model.provider.kind })
            }
            #[cfg(feature = "local")]
            Connection::Local(_) => None,
            Connection::Custom(_) => None,
        }
    }
}

fn unexpected(what: impl std::fmt::Display) -> CallError {
    CallError {
        fault: Fault::Unavailable { cause: format!("the batch API gave {what}"), retry_after: None },
        bill: Bill::Unknown,
    }
}

fn text(value: &Value) -> Outcome<String> {
    value.as_str().map(str::to_owned).ok_or_else(|| unexpected("no id"))
}

impl ProviderBatches<'_> {
    /// Builds a batch API URL from the URL of direct calls.
    fn url<'p>(&self, path: impl IntoIterator<Item = &'p str>) -> Url {
        let mut url = self.call_url.clone();
        if let Ok(mut steps) = url.path_segments_mut() {
            if self.kind != ProviderKind::Anthropic {
                steps.pop().pop();
            }
            steps.extend(path);
        }
        url
    }

    fn batch_url(&self, id: &str, action: Option<&str>) -> Url {
        match (self.kind, action) {
            (ProviderKind::Gemini, Some(action)) => self.url(format!("{id}:{action}").split('/')),
            (ProviderKind::Gemini, None) => self.url(id.split('/')),
            _ => self.url(["batches", id].into_iter().chain(action)),
        }
    }

    fn fault(&self, status: u16, headers: &reqwest::header::HeaderMap, error: Value) -> Fault {
        let complaint = Complaint::new(status, headers, redact(error, self.client.key()));
        match complaint.into_fault(self.client.model.provider.api_key_env.as_deref(), false) {
            Fault::Rejected(failure) => Fault::Blocked(format!("the provider refused a batch: {}", failure.message)),
            fault => fault,
        }
    }

    async fn bytes(&self, request: RequestBuilder) -> Outcome<Vec<u8>> {
        self.body_of(exchange(request, MAX_RESULTS_BYTES).await?)
    }

    fn body_of(&self, response: (u16, reqwest::header::HeaderMap, Vec<u8>)) -> Outcome<Vec<u8>> {
        match response {
            (200..300, _, body) => Ok(body),
            (status, headers, body) => {
                let bill = if status >= 500 { Bill::Unknown } else { Bill::Free };
                Err(CallError { fault: self.fault(status, &headers, error_in(&body)), bill })
            }
        }
    }

    async fn json(&self, request: RequestBuilder) -> Outcome<Value> {
        serde_json::from_slice(&self.bytes(request).await?).map_err(unexpected)
    }

    async fn lines(&self, url: Url) -> Outcome<Vec<Value>> {
        let bytes = self.bytes(self.http.get(url)).await?;
        serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>().map_err(unexpected)
    }

    /// Creates a batch and returns the provider's id for it. After an error whose bill is unknown, the batch may exist
    /// all the same.
    pub async fn create(&self, tag: &str, requests: &[(String, Vec<u8>)]) -> Outcome<String> {
        let each = |open: fn(&str) -> String, separator: &str| {
            let request = |(id, body): &(String, Vec<u8>)| [open(id).as_bytes(), body, b"}"].concat();
            requests.iter().map(request).collect::<Vec<_>>().join(separator.as_bytes())
        };
        match self.kind {
            ProviderKind::Anthropic => {
                let requests = each(|id| format!(r#"{{"custom_id":"{id}","params":"#), ",");
                let body = [br#"{"requests":["#, &requests[..], b"]}"].concat();
                text(&self.json(self.http.post(self.url(["batches"])).body(body)).await?["id"])
            }
            ProviderKind::Gemini => {
                let requests = each(|id| format!(r#"{{"metadata":{{"key":"{id}"}},"request":"#), ",");
                let open = format!(r#"{{"batch":{{"displayName":"{tag}","inputConfig":{{"requests":{{"requests":["#);
                let url = self.call_url.as_str().replace(":generateContent", ":batchGenerateContent");
                text(
                    &self.json(self.http.post(url).body([open.as_bytes(), &requests, b"]}}}}"].concat())).await?["name"],
                )
            }
            _ => {
                let lines = each(
                    |id| format!(r#"{{"custom_id":"{id}","method":"POST","url":"/v1/chat/completions","body":"#),
                    "\n",
                );
                let form = Form::new()
                    .text("purpose", "batch")
                    .part("file", Part::bytes(lines).file_name(format!("{tag}.jsonl")));
                // Uploading the file costs nothing, so a failure here is free.
                let file = self.json(self.http.post(self.url(["files"])).multipart(form)).await;
                let file = file.map_err(|error| CallError { bill: Bill::Free, ..error })?;
                let batch = json!({"input_file_id": file["id"], "endpoint": "/v1/chat/completions", "completion_window": "24h", "metadata": {TAG_KEY: tag}});
                text(&self.json(self.http.post(self.url(["batches"])).body(batch.to_string())).await?["id"])
            }
        }
    }

    /// Whether what [`find`](Self::find) gives is certain. Anthropic keeps no tag, so only a batch's results tell.
    pub fn keeps_tags(&self) -> bool {
        self.kind != ProviderKind::Anthropic
    }

    /// The batches that may be the one of `size` requests that was sent with `tag` at `sent_at`.
    pub async fn find(&self, tag: &str, size: usize, sent_at: Timestamp) -> Outcome<Vec<String>> {
        let mut found = Vec::new();
        let mut after = None::<String>;
        let is_gemini = self.kind == ProviderKind::Gemini;
        loop {
            let mut url = self.url(["batches"]);
            let cursor = if is_gemini {
                "pageToken"
            } else if self.keeps_tags() {
                "after"
            } else {
                "after_id"
            };
            url.query_pairs_mut()
                .append_pair(if is_gemini { "pageSize" } else { "limit" }, "100")
                .extend_pairs(after.map(|after| (cursor, after)));
            let page = self.json(self.http.get(url)).await?;
            let mut is_past = false;
            for batch in listed(&page["data"]).chain(listed(&page["operations"])) {
                let created = batch["created_at"]
                    .as_i64()
                    .or_else(|| Some(batch["created_at"].as_str()?.parse::<Timestamp>().ok()?.as_second()));
                is_past = created.is_some_and(|created| created < sent_at.as_second() - CLOCK_SKEW_SECONDS);
                let count: u64 = batch["request_counts"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter_map(|(_, count)| count.as_u64())
                    .sum();
                let is_tagged = batch["metadata"][TAG_KEY] == tag || batch["metadata"]["displayName"] == tag;
                if is_tagged || (!self.keeps_tags() && !is_past && count == size as u64) {
                    found.push(text(&batch[if is_gemini { "name" } else { "id" }])?);
                }
            }
            let next = if page["has_more"] == true { &page["last_id"] } else { &page["nextPageToken"] };
            after = next.as_str().filter(|next| !next.is_empty() && !is_past).map(str::to_owned);
            if after.is_none() {
                return Ok(found);
            }
        }
    }

    pub async fn cancel(&self, id: &str) -> Outcome<()> {
        self.bytes(self.http.post(self.batch_url(id, Some("cancel"))).body("{}")).await.map(drop)
    }

    pub async fn poll(&self, id: &str) -> Outcome<BatchProgress> {
        let batch: Value = match exchange(self.http.get(self.batch_url(id, None)), MAX_RESULTS_BYTES).await? {
            (404, ..) => return Ok(BatchProgress::Unknown),
            response => serde_json::from_slice(&self.body_of(response)?).map_err(unexpected)?,
        };
        let reply = |id: &Value, status: u16, body: &Value| {
            Some((id.as_str()?.to_owned(), BatchReply { status, body: to_raw_value(body).ok()? }))
        };
        let failed = |error: &Value| {
            // The quota of queued tokens frees itself as earlier batches end.
            let status =
                if error.to_string().contains("token_limit_exceeded") || error["code"] == 8 { 429 } else { 400 };
            let error = json!({"message": excerpt(error["message"].as_str().unwrap_or("no reason was given"), 600)});
            Ok(BatchProgress::Failed(self.fault(status, &Default::default(), error)))
        };
        let replies = match self.kind {
            ProviderKind::Anthropic if batch["processing_status"] != "ended" => return Ok(BatchProgress::Running),
            // Its `results_url` is not followed, so that the key goes nowhere but to the provider's own address.
            ProviderKind::Anthropic => (self.lines(self.batch_url(id, Some("results"))).await?.iter())
                .filter_map(|line| match (line["result"]["type"].as_str()?, &line["result"]["error"]) {
                    ("succeeded", _) => reply(&line["custom_id"], 200, &line["result"]["message"]),
                    ("errored", error) => reply(&line["custom_id"], anthropic_status(error), error),
                    _ => None,
                })
                .collect(),
            ProviderKind::Gemini => {
                match batch["metadata"]["state"].as_str().and_then(|state| state.rsplit('_').next()) {
                    Some("FAILED") => return failed(&batch["error"]),
                    Some("SUCCEEDED" | "CANCELLED" | "EXPIRED") => {
                        let output = [&batch["response"], &batch["metadata"]["output"]]
                            .into_iter()
                            .find(|output| output.get("inlinedResponses").is_some());
                        listed(&output.unwrap_or(&Value::Null)["inlinedResponses"]["inlinedResponses"])
                            .filter_map(|item| match item.get("error") {
                                None => reply(&item["metadata"]["key"], 200, &item["response"]),
                                Some(error) => reply(
                                    &item["metadata"]["key"],
                                    grpc_status(error)?,
                                    &json!({"error": {"message": error["message"]}}),
                                ),
                            })
                            .collect()
                    }
                    _ => return Ok(BatchProgress::Running),
                }
            }
            _ => match batch["status"].as_str() {
                Some("failed") => return failed(&batch["errors"]["data"][0]),
                Some("completed" | "expired" | "cancelled") => {
                    let mut lines = Vec::new();
                    for file in ["output_file_id", "error_file_id"].iter().filter_map(|key| batch[*key].as_str()) {
                        lines.extend(self.lines(self.url(["files", file, "content"])).await?);
                    }
                    let status = |line: &Value| u16::try_from(line["response"]["status_code"].as_u64()?).ok();
                    lines
                        .iter()
                        .filter_map(|line| reply(&line["custom_id"], status(line)?, &line["response"]["body"]))
                        .collect()
                }
                _ => return Ok(BatchProgress::Running),
            },
        };
        Ok(BatchProgress::Ended(replies))
    }
}

fn anthropic_status(error: &Value) -> u16 {
    match error["error"]["type"].as_str().or(error["type"].as_str()).unwrap_or_default() {
        "invalid_request_error" => 400,
        "authentication_error" | "permission_error" => 401,
        "billing_error" => 402,
        "not_found_error" => 404,
        "rate_limit_error" => 429,
        _ => 500,
    }
}

/// Maps a gRPC error code to an HTTP status. Returns `None` for a request that was cancelled.
fn grpc_status(error: &Value) -> Option<u16> {
    match error["code"].as_u64().unwrap_or(2) {
        1 => None,
        3 | 9 | 11 => Some(400),
        5 => Some(404),
        7 | 16 => Some(401),
        8 => Some(429),
        http @ 400..600 => Some(http as u16),
        _ => Some(500),
    }
}
