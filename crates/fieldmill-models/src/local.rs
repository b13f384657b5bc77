//! The embedded model behind the same interface as the hosted ones.

use std::sync::Arc;

use fieldmill_core::{ErrorTag, Failure, Finish, Usage};
use fieldmill_local::{LocalError, LocalModel, Turn};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{Answer, Bill, CallError, Fault, Model, StatedLimits};

pub(crate) struct Embedded {
    hub: String,
    name: String,
    loaded: OnceCell<Result<Arc<LocalModel>, String>>,
}

/// The embedded model is handed the same request body as an OpenAI-compatible server.
#[derive(Deserialize)]
struct Body {
    messages: Vec<Turn>,
    #[serde(default)]
    response_format: Value,
    #[serde(alias = "max_completion_tokens")]
    max_tokens: usize,
}

impl Embedded {
    pub fn new(model: &Model) -> Self {
        Self { hub: model.provider.base_url.to_string(), name: model.name.clone(), loaded: OnceCell::new() }
    }

    pub async fn call(&self, body: Vec<u8>) -> Result<Answer, CallError> {
        let free = |fault| CallError { fault, bill: Bill::Free };
        let broken = |cause: String| free(Fault::Rejected(Failure::new(ErrorTag::ModelError, cause)));
        let load =
            || async { LocalModel::load(&self.hub, &self.name).await.map(Arc::new).map_err(|error| error.to_string()) };
        let model = self.loaded.get_or_init(load).await.clone().map_err(|cause| free(Fault::Blocked(cause)))?;

        let Body { messages, response_format, max_tokens } =
            serde_json::from_slice(&body).map_err(|error| broken(error.to_string()))?;
        let schema = response_format.pointer("/json_schema/schema").cloned();
        let has_schema = schema.is_some();
        let generate = move || {
            model.generate(&messages, schema.unwrap_or_else(|| json!({"type": ["object", "array"]})), max_tokens)
        };
        let generated = tokio::task::spawn_blocking(generate).await.map_err(|error| broken(error.to_string()))?;
        let generated = generated.map_err(|error| match error {
            LocalError::Grammar(cause) if has_schema => free(Fault::SchemaRefused(cause)),
            LocalError::TooLong { .. } => {
                free(Fault::Rejected(Failure::new(ErrorTag::DocumentTooLargeError, error.to_string())))
            }
            error => broken(error.to_string()),
        })?;
        let usage = Usage {
            input_tokens: generated.input_tokens as u64,
            output_tokens: generated.output_tokens as u64,
            ..Usage::default()
        };
        Ok(Answer {
            text: generated.text,
            thinking: None,
            finish: if generated.is_complete { Finish::Complete } else { Finish::CutOff },
            bill: Bill::Known(usage),
            stated_limits: StatedLimits::default(),
        })
    }
}
