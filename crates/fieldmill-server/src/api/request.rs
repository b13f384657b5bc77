//! What a handler takes. Its types give both the parsing and its part of the OpenAPI document.

use std::marker::PhantomData;
use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema};
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::HeaderMap;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::App;
use crate::error::{ApiError, Result};

/// What a handler is given. The required fields of `P` are in the path, and the others in the query.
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

    fn describe(context: &mut GenContext, operation: &mut Operation);
}

/// A body in `T`'s form that the handler parses itself, keeping its numbers as written.
pub struct Written<T>(pub Bytes, pub PhantomData<fn() -> T>);

impl Body for () {
    fn read(_: Bytes) -> Result<Self> {
        Ok(())
    }

    fn describe(_: &mut GenContext, _: &mut Operation) {}
}

impl<T: DeserializeOwned + JsonSchema + Send> Body for axum::Json<T> {
    fn read(bytes: Bytes) -> Result<Self> {
        // Serde would also read a struct from a list.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }

    fn describe(context: &mut GenContext, operation: &mut Operation) {
        Self::operation_input(context, operation);
    }
}

impl<T: JsonSchema> Body for Written<T> {
    fn read(bytes: Bytes) -> Result<Self> {
        Ok(Self(bytes, PhantomData))
    }

    fn describe(context: &mut GenContext, operation: &mut Operation) {
        axum::Json::<T>::operation_input(context, operation);
    }
}

impl<P: DeserializeOwned + Send, B: Body> FromRequest<Arc<App>> for Call<P, B> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let in_path = RawPathParams::from_request_parts(&mut head, app).await.map_err(ApiError::invalid)?;
        let in_path = serde_urlencoded::to_string(in_path.iter().collect::<Vec<_>>()).map_err(ApiError::invalid)?;
        let all = format!("{in_path}&{}", head.uri.query().unwrap_or_default());
        let params = serde_urlencoded::from_str(&all).map_err(ApiError::invalid)?;
        let headers = std::mem::take(&mut head.headers);
        let bytes = Bytes::from_request(Request::from_parts(head, body), app).await;
        let body = B::read(bytes.map_err(|error| ApiError::new(error.status(), error))?)?;
        Ok(Self { app: app.clone(), params, body, headers })
    }
}

impl<P: JsonSchema, B: Body> OperationInput for Call<P, B> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let mut schema = P::json_schema(&mut context.schema);
        // A query has no way to say `null`, so that is no parameter's default.
        let mut drop_null_default = |field: &mut Schema| {
            if field.get("default").is_some_and(Value::is_null) {
                field.remove("default");
            }
        };
        transform_subschemas(&mut drop_null_default, &mut schema);
        for (location, is_required) in [(ParamLocation::Path, true), (ParamLocation::Query, false)] {
            let mut parameters = parameters_from_schema(context, schema.clone(), location);
            parameters.retain(|parameter| parameter.parameter_data_ref().required == is_required);
            add_parameters(context, operation, parameters);
        }
        B::describe(context, operation);
    }
}
