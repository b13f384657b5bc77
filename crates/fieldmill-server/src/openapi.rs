//! Routes that describe themselves: each handler's types give both its parsing and its part of the OpenAPI document.

use std::marker::PhantomData;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, RawPathParamsRejection};
use axum::extract::{RawPathParams, RawQuery, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::App;
use crate::error::{ApiError, Result};

/// What a handler is given. `P` holds the parameters of both the path and the query.
pub struct Call<P, B = ()> {
    pub app: Arc<App>,
    pub params: P,
    pub body: B,
    pub headers: HeaderMap,
}

#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoParams {}

pub trait Body: Sized + Send {
    fn read(bytes: Bytes) -> Result<Self>;

    fn schema(generator: &mut SchemaGenerator) -> Option<Value>;
}

pub trait Answer {
    fn respond(self) -> Response;

    fn content(generator: &mut SchemaGenerator) -> Value;
}

pub struct Json<T>(pub T);

/// A body in `T`'s form that the handler parses itself, keeping its numbers as written.
pub struct Written<T>(pub Bytes, pub PhantomData<fn() -> T>);

impl Body for () {
    fn read(_: Bytes) -> Result<Self> {
        Ok(())
    }

    fn schema(_: &mut SchemaGenerator) -> Option<Value> {
        None
    }
}

impl<T: DeserializeOwned + JsonSchema + Send> Body for Json<T> {
    fn read(bytes: Bytes) -> Result<Self> {
        // Serde would also read a struct from a list.
        bytes
            .trim_ascii_start()
            .starts_with(b"{")
            .then_some(())
            .ok_or_else(|| ApiError::invalid("the body must be a JSON object"))?;
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Value> {
        Written::<T>::schema(generator)
    }
}

impl<T: JsonSchema> Body for Written<T> {
    fn read(bytes: Bytes) -> Result<Self> {
        Ok(Self(bytes, PhantomData))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Value> {
        Some(generator.subschema_for::<T>().to_value())
    }
}

impl<T: Serialize + JsonSchema> Answer for Json<T> {
    fn respond(self) -> Response {
        axum::Json(self.0).into_response()
    }

    fn content(generator: &mut SchemaGenerator) -> Value {
        json!({"application/json": {"schema": generator.subschema_for::<T>()}})
    }
}

pub struct Routes {
    pub router: Router<Arc<App>>,
    paths: Value,
    generator: SchemaGenerator,
}

impl Routes {
    pub fn new() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), paths: json!({}), generator: settings.into_generator() }
    }

    pub fn add<P, B, A, F>(&mut self, method: Method, path: &str, summary: &str, handler: fn(Call<P, B>) -> F)
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        B: Body + 'static,
        A: Answer,
        F: Future<Output = Result<A>> + Send + 'static,
    {
        self.paths[path][method.as_str().to_lowercase()] = self.describe::<P, B, A>(path, summary);
        let serve = move |State(app),
                          path: std::result::Result<RawPathParams, RawPathParamsRejection>,
                          RawQuery(query),
                          headers,
                          bytes: std::result::Result<Bytes, BytesRejection>| async move {
            let in_path = serde_urlencoded::to_string(path.map_err(ApiError::invalid)?.iter().collect::<Vec<_>>())
                .map_err(ApiError::invalid)?;
            let params = serde_urlencoded::from_str(&format!("{in_path}&{}", query.unwrap_or_default()))
                .map_err(ApiError::invalid)?;
            let body = B::read(bytes.map_err(|error| ApiError::new(error.status(), error))?)?;
            handler(Call { app, params, body, headers }).await.map(A::respond)
        };
        let filter = MethodFilter::try_from(method).expect("only the usual methods are routed");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, serve));
    }

    fn describe<P: JsonSchema, B: Body, A: Answer>(&mut self, path: &str, summary: &str) -> Value {
        let params = P::json_schema(&mut self.generator).to_value();
        let parameter = |(name, schema): (&String, &Value)| {
            let is_in_path = path.contains(&format!("{{{name}}}"));
            json!({"name": name, "in": if is_in_path { "path" } else { "query" }, "required": is_in_path, "schema": without_null(schema)})
        };
        let mut operation = json!({
            "summary": summary,
            "parameters": params["properties"].as_object().into_iter().flatten().map(parameter).collect::<Vec<_>>(),
            "responses": {
                "200": {"description": "Done", "content": A::content(&mut self.generator)},
                "default": {"description": "Refused", "content": Json::<ApiError>::content(&mut self.generator)},
            },
        });
        if let Some(schema) = B::schema(&mut self.generator) {
            operation["requestBody"] = json!({"required": true, "content": {"application/json": {"schema": schema}}});
        }
        operation
    }

    pub fn document(&self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "Fieldmill", "version": env!("CARGO_PKG_VERSION")},
            "security": [{}, {"token": []}],
            "paths": self.paths,
            "components": {"schemas": self.generator.definitions(), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        })
    }
}

/// A query has no way to say `null`.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema.get("anyOf").map_or(schema, |choices| &choices[0]).clone();
    if let Some(first) = schema["type"].get(0).cloned() {
        schema["type"] = first;
    }
    schema.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    schema
}
