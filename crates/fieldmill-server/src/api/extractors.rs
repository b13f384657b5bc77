//! The registered extractors.

use fieldmill_core::{Definition, Extractor, ExtractorRef, WrittenExtractor};
use fieldmill_fleet::RegisteredExtractor;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::request::{Body, Call, NoParams, Written};
use crate::error::{ApiError, Result};
use axum::Json;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfExtractor {
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtractorText {
    text: String,
}

pub async fn list(call: Call<NoParams>) -> Result<Json<Vec<RegisteredExtractor>>> {
    Ok(Json(call.app.fleet.registrations().await?))
}

pub async fn show(call: Call<OfExtractor>) -> Result<Json<Definition>> {
    Ok(Json(call.app.fleet.extractor(&call.params.id).await?.definition().clone()))
}

pub async fn register(
    Call { app, params, body, .. }: Call<OfExtractor, Written<WrittenExtractor>>,
) -> Result<Json<ExtractorRef>> {
    let Json(definition) = Json::<Map<String, Value>>::read(body.0)?;
    let extractor = app.checked(Extractor::from_value(definition.into(), Some(&params.id))?)?;
    if extractor.reference().id != params.id {
        return Err(ApiError::invalid(format!(
            "the extractor's id is {:?}, which the path must end in",
            extractor.reference().id
        )));
    }
    app.fleet.register(&extractor).await?;
    Ok(Json(extractor.reference().clone()))
}

pub async fn check(
    Call { app, body: Json(body), .. }: Call<NoParams, Json<ExtractorText>>,
) -> Result<Json<Definition>> {
    Ok(Json(app.checked(Extractor::parse(&body.text, None)?)?.definition().clone()))
}
