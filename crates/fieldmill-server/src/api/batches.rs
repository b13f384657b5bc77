//! A batch's status, results and controls.

use fieldmill_core::{BatchName, JobResult};
use fieldmill_engine::check_priced;
use fieldmill_fleet::{BatchOptions, BatchStatus, Cursor, FleetError, JobHold, Load};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::request::{Body, Call, NoParams, Written};
use crate::error::{ApiError, Result};
use axum::Json;

const MAX_PAGE: u16 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfBatch {
    pub batch: BatchName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    batch: BatchName,
    /// Only the job with this id.
    job: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    batch: BatchName,
    /// The `next` of the page before.
    after: Option<String>,
    /// 100 unless given.
    #[schemars(range(min = 1, max = MAX_PAGE))]
    limit: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
pub struct ResultPage {
    /// Empty when nothing more has finished.
    results: Vec<JobResult>,
    next: String,
}

pub async fn list(call: Call<NoParams>) -> Result<Json<Vec<BatchStatus>>> {
    Ok(Json(call.app.fleet.statuses().await?))
}

pub async fn status(call: Call<OfBatch>) -> Result<Json<BatchStatus>> {
    Ok(Json(call.app.fleet.status(&call.params.batch).await?))
}

pub async fn load(call: Call<NoParams>) -> Result<Json<Load>> {
    Ok(Json(call.app.fleet.load(call.app.worker_concurrency).await?))
}

/// An option that is left out stays, and one that is `null` is removed.
pub async fn set(Call { app, params, body, .. }: Call<OfBatch, Written<BatchOptions>>) -> Result<Json<BatchStatus>> {
    let Json(changes) = Json::<Map<String, Value>>::read(body.0)?;
    let changed = |current: &BatchOptions| {
        let mut options = serde_json::to_value(current).map_err(ApiError::invalid)?;
        for (key, value) in &changes {
            *options.get_mut(key).ok_or_else(|| ApiError::invalid(format!("{key:?} is not a batch's option")))? =
                value.clone();
        }
        let options: BatchOptions = serde_json::from_value(options).map_err(ApiError::invalid)?;
        options.check().map(|()| options).map_err(ApiError::invalid)
    };
    if changed(&BatchOptions::default())?.has_budget() {
        match app.fleet.status(&params.batch).await {
            Ok(status) => {
                check_priced(app.catalog(), status.models.iter().map(String::as_str)).map_err(ApiError::invalid)?
            }
            Err(FleetError::UnknownBatch(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    app.fleet.set_options(&params.batch, |current| *current = changed(current).unwrap_or(*current)).await?;
    Ok(Json(app.fleet.status(&params.batch).await?))
}

pub async fn delete(Call { app, params, .. }: Call<OfBatch>) -> Result<Json<BatchName>> {
    app.fleet.delete(&params.batch).await?;
    Ok(Json(params.batch))
}

pub async fn results(
    Call { app, params: Paging { batch, after, limit }, .. }: Call<Paging>,
) -> Result<Json<ResultPage>> {
    let after: Option<Cursor> = after.map(|cursor| cursor.parse()).transpose().map_err(ApiError::invalid)?;
    let limit = Some(limit.unwrap_or(100)).filter(|limit| (1..=MAX_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| ApiError::invalid(format!("`limit` is from 1 to {MAX_PAGE}")))?;
    let (results, next) = app.fleet.results_page(&batch, after.unwrap_or_default(), limit.into()).await?;
    Ok(Json(ResultPage { results, next: next.to_string() }))
}

pub async fn pause(call: Call<Target>) -> Result<Json<BatchStatus>> {
    hold(call, Some(JobHold::Paused)).await
}

pub async fn resume(call: Call<Target>) -> Result<Json<BatchStatus>> {
    hold(call, None).await
}

pub async fn cancel(call: Call<Target>) -> Result<Json<BatchStatus>> {
    hold(call, Some(JobHold::Cancelled)).await
}

async fn hold(
    Call { app, params: Target { batch, job }, .. }: Call<Target>,
    hold: Option<JobHold>,
) -> Result<Json<BatchStatus>> {
    match (job, hold) {
        (Some(job), hold) => app.fleet.hold_job(&batch, &job, hold).await?,
        (None, Some(JobHold::Paused)) => app.fleet.pause(&batch).await?,
        (None, Some(JobHold::Cancelled)) => app.fleet.cancel(&batch).await?,
        (None, None) => app.fleet.resume(&batch, BatchOptions::default()).await?,
    }
    Ok(Json(app.fleet.status(&batch).await?))
}
