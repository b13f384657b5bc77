//! Dead letters.

use fieldmill_core::{ExtractorChoice, Models, NamedOrWritten};
use fieldmill_engine::resolve_models;
use fieldmill_fleet::{Cause, FleetError, LetterFilter, OpenedLetter, Replay, ReplayReport};
use schemars::JsonSchema;
use serde::Deserialize;

use super::request::Call;
use crate::error::{ApiError, Result};
use axum::Json;

const MAX_OPENED: usize = 100;
const MAX_OPENED_BYTES: usize = 32 * 1024 * 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ReplayChanges {
    model: Option<Models>,
    #[schemars(with = "Option<NamedOrWritten>")]
    extractor: Option<ExtractorChoice>,
    #[serde(default)]
    dry_run: bool,
}

pub async fn causes(call: Call<LetterFilter>) -> Result<Json<Vec<Cause>>> {
    Ok(Json(call.app.fleet.causes(&call.params).await?))
}

pub async fn open(call: Call<LetterFilter>) -> Result<Json<Vec<OpenedLetter>>> {
    let mut opened = Vec::new();
    let mut bytes = 0;
    let read = call.app.fleet.dead_letters(&call.params, |letter| {
        bytes += letter.body.len();
        opened.push(letter.into());
        if opened.len() < MAX_OPENED && bytes < MAX_OPENED_BYTES {
            Ok(())
        } else {
            Err(std::io::ErrorKind::StorageFull.into())
        }
    });
    match read.await {
        Ok(()) | Err(FleetError::Output(_)) => Ok(Json(opened)),
        Err(error) => Err(error.into()),
    }
}

pub async fn replay(
    Call { app, params, body: Json(changes), .. }: Call<LetterFilter, Json<ReplayChanges>>,
) -> Result<Json<ReplayReport>> {
    changes
        .model
        .iter()
        .flat_map(Models::names)
        .try_for_each(|name| app.catalog().resolve(name).map(drop))
        .map_err(ApiError::invalid)?;
    let extractor = match changes.extractor {
        Some(choice) => Some(app.extractor(choice).await?),
        None => None,
    };
    let replay = Replay { extractor, model: changes.model, is_dry_run: changes.dry_run };
    Ok(Json(app.fleet.replay(&params, &replay, |extractor| resolve_models(app.catalog(), extractor).map(drop)).await?))
}
