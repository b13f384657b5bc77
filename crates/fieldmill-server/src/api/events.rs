//! The events exchange as server-sent events.

use std::convert::Infallible;

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use fieldmill_core::{BatchName, Event};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use schemars::JsonSchema;
use serde::Deserialize;

use super::request::Call;
use crate::error::Result;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audience {
    batch: Option<BatchName>,
}

pub struct Events(BoxStream<'static, Vec<u8>>);

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        let events = self.0.map(|json| Ok::<_, Infallible>(sse::Event::default().data(String::from_utf8_lossy(&json))));
        Sse::new(events).keep_alive(KeepAlive::default()).into_response()
    }
}

impl OperationOutput for Events {
    type Inner = Event;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<StatusCode>, openapi::Response)> {
        let mut responses = axum::Json::<Event>::inferred_responses(context, operation);
        for (_, response) in &mut responses {
            let events = response.content.drain(..).map(|(_, event)| ("text/event-stream".to_owned(), event));
            response.content = events.collect();
        }
        responses
    }
}

pub async fn follow(Call { app, params, .. }: Call<Audience>) -> Result<Events> {
    let events = app.fleet.events(params.batch.as_ref()).await?;
    Ok(Events(events.take_until(app.stopping.clone().cancelled_owned()).boxed()))
}
