//! The batch APIs of OpenAI, Anthropic and Gemini. A batch runs when it is first polled, and answers in reverse order.

use axum::http::{HeaderMap, Method};
use serde_json::{Value, json};

use super::{Api, Books, formats};

#[derive(Clone, Copy, Debug, Default)]
pub struct BatchPlan {
    /// Batches do not run, until the plan changes or they are cancelled.
    pub is_stalled: bool,
    /// The first batch expires with half of its requests unanswered.
    pub first_expires: bool,
    /// A batch is made, and its maker is not told until the test calls `release`.
    pub holds_receipts: bool,
    /// Every request of the batch API gets this status. With 404, only those about the first batch do.
    pub refusal: Option<u16>,
}

pub(super) struct Batch {
    api: Api,
    tag: Value,
    created: jiff::Timestamp,
    /// Each with its id and the path of a direct call.
    requests: Vec<(Value, String, Value)>,
    is_cancelled: bool,
    answers: Option<Vec<Answer>>,
}

/// An id with its status and body; `None` for one that never ran.
type Answer = (Value, Option<(u16, Value)>);

fn lines(values: impl Iterator<Item = Value>) -> String {
    values.map(|line| format!("{line}\n")).collect()
}

impl Books {
    /// The status, the body, and whether to hold them. `None` for another route.
    pub(super) fn handle_batch(
        &mut self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        bytes: &[u8],
    ) -> Option<(u16, String, bool)> {
        let path = path.replace(':', "/");
        let steps: Vec<&str> = path.split('/').skip(1).filter(|step| *step != "messages").collect();
        let api = if path.starts_with("/v1beta") {
            Api::Gemini
        } else if path.contains("messages") {
            Api::Anthropic
        } else {
            Api::OpenAi
        };
        let number = |id: &str| id.strip_prefix("batch_")?.parse::<usize>().ok();
        let is_refused =
            |status: &u16| if *status == 404 { steps.contains(&"batch_0") } else { steps.contains(&"batches") };
        if let Some(status) = self.batch_plan.refusal.filter(is_refused) {
            return Some((status, json!({"error": {"message": "Not for this key"}}).to_string(), false));
        }
        let body = match (method.as_str(), &steps[1..]) {
            ("POST", ["files"]) => {
                self.files.push(
                    String::from_utf8_lossy(bytes)
                        .lines()
                        .filter(|line| line.starts_with('{'))
                        .collect::<Vec<_>>()
                        .join("\n"),
                );
                json!({"id": (self.files.len() - 1).to_string()}).to_string()
            }
            ("POST", ["batches"] | ["models", _, "batchGenerateContent"]) => {
                self.create(api, steps.get(2).unwrap_or(&""), serde_json::from_slice(bytes).ok()?)?;
                return Some((200, self.describe(self.batches.len() - 1).to_string(), self.batch_plan.holds_receipts));
            }
            ("GET", ["batches"]) => {
                let own = (0..self.batches.len()).rev().filter(|number| self.batches[*number].api == api);
                json!({(if api == Api::Gemini { "operations" } else { "data" }): own.map(|number| self.describe(number)).collect::<Vec<_>>()}).to_string()
            }
            (_, ["batches", id] | ["batches", id, "cancel"]) => {
                self.batches[number(id)?].is_cancelled |= method == Method::POST;
                self.run(number(id)?, headers);
                self.describe(number(id)?).to_string()
            }
            ("GET", ["batches", id, "results"] | ["files", id, "content"]) => {
                lines(self.batches[number(id)?].answers.iter().flatten().map(|(id, answer)| match (api, answer) {
                    (Api::OpenAi, Some((status, body))) => {
                        json!({"custom_id": id, "response": {"status_code": status, "body": body}})
                    }
                    (Api::OpenAi, None) => {
                        json!({"custom_id": id, "response": null, "error": {"code": "batch_expired"}})
                    }
                    (_, Some((200, body))) => {
                        json!({"custom_id": id, "result": {"type": "succeeded", "message": body}})
                    }
                    (_, Some((_, body))) => json!({"custom_id": id, "result": {"type": "errored", "error": body}}),
                    (_, None) => json!({"custom_id": id, "result": {"type": "expired"}}),
                }))
            }
            _ => return None,
        };
        Some((200, body, false))
    }

    fn create(&mut self, api: Api, model: &str, body: Value) -> Option<()> {
        let (items, tag): (Vec<Value>, _) = match api {
            Api::Anthropic => (body["requests"].as_array()?.clone(), &Value::Null),
            Api::Gemini => (
                body.pointer("/batch/inputConfig/requests/requests")?.as_array()?.clone(),
                &body["batch"]["displayName"],
            ),
            _ => {
                let file = &self.files[body["input_file_id"].as_str()?.parse::<usize>().ok()?];
                (file.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), &body["metadata"])
            }
        };
        let request = |mut item: Value| match api {
            Api::Anthropic => (item["custom_id"].take(), "/v1/messages".to_owned(), item["params"].take()),
            Api::Gemini => (
                item["metadata"]["key"].take(),
                format!("/v1beta/models/{model}:generateContent"),
                item["request"].take(),
            ),
            _ => (item["custom_id"].take(), item["url"].as_str().unwrap().to_owned(), item["body"].take()),
        };
        let requests = items.into_iter().map(request).collect();
        self.bill.batches += 1;
        self.batches.push(Batch {
            api,
            tag: tag.clone(),
            created: jiff::Timestamp::now(),
            requests,
            is_cancelled: false,
            answers: None,
        });
        Some(())
    }

    fn run(&mut self, number: usize, headers: &HeaderMap) {
        let (batch, plan) = (&self.batches[number], self.batch_plan);
        if batch.answers.is_some() || (plan.is_stalled && !batch.is_cancelled) {
            return;
        }
        let (requests, is_cancelled) = (batch.requests.clone(), batch.is_cancelled);
        let answer = |(index, (id, path, body)): (usize, (Value, String, Value))| {
            let runs = !(is_cancelled || (plan.first_expires && number == 0 && index % 2 == 0));
            let bytes = body.to_string();
            let played =
                runs.then(|| self.play(formats::read(&path, bytes.as_bytes()).unwrap(), headers, bytes.len(), true));
            (id, played.map(|played| (played.status, serde_json::from_str(&played.body).unwrap())))
        };
        let answers = requests.into_iter().enumerate().rev().map(answer).collect();
        self.batches[number].answers = Some(answers);
    }

    fn describe(&self, number: usize) -> Value {
        let (Batch { api, tag, created, requests, answers, .. }, id) =
            (&self.batches[number], format!("batch_{number}"));
        let is_whole = answers.as_ref().map(|answers| answers.iter().all(|(_, answer)| answer.is_some()));
        let state =
            |running, whole, partial| is_whole.map_or(running, |is_whole| if is_whole { whole } else { partial });
        match api {
            Api::Anthropic => {
                json!({"id": id, "created_at": created, "processing_status": state("in_progress", "ended", "ended"),
                                     "request_counts": {(state("processing", "succeeded", "expired")): requests.len()}})
            }
            Api::Gemini => {
                let item = |(id, answer): &Answer| match answer {
                    Some((200, body)) => json!({"metadata": {"key": id}, "response": body}),
                    Some((status, body)) => {
                        json!({"metadata": {"key": id}, "error": {"code": status, "message": body["error"]["message"]}})
                    }
                    None => json!({"metadata": {"key": id}, "error": {"code": 1}}),
                };
                json!({"name": format!("batches/{id}"),
                       "metadata": {"displayName": tag, "state": format!("BATCH_STATE_{}", state("RUNNING", "SUCCEEDED", "EXPIRED"))},
                       "response": {"inlinedResponses": {"inlinedResponses": answers.iter().flatten().map(item).collect::<Vec<_>>()}}})
            }
            _ => {
                json!({"id": id, "created_at": created.as_second(), "metadata": tag, "status": state("in_progress", "completed", "expired"),
                        "output_file_id": answers.as_ref().map(|_| &id)})
            }
        }
    }
}
