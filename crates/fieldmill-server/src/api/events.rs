//! The events exchange as server-sent events.

use std::convert::Infallible;

use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use fieldmill_core::BatchName;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::openapi::{Answer, Call};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Audience {
    batch: Option<BatchName>,
}

pub struct Events(BoxStream<'static, Vec<u8>>);

impl Answer for Events {
    fn respond(self) -> Response {
        let events = self.0.map(|json| Ok::<_, Infallible>(sse::Event::default().data(String::from_utf8_lossy(&json))));
        Sse::new(events).keep_alive(KeepAlive::default()).into_response()
    }

    fn content(generator: &mut SchemaGenerator) -> Value {
        json!({"text/event-stream": {"schema": generator.subschema_for::<fieldmill_core::Event>()}})
    }
}

pub async fn follow(Call { app, params, .. }: Call<Audience>) -> Result<Events> {
    let events = app.fleet.events(params.batch.as_ref()).await?;
    Ok(Events(events.take_until(app.stopping.clone().cancelled_owned()).boxed()))
}
