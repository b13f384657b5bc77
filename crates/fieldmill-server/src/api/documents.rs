//! Documents in, and outputs that stand behind handles.

use std::num::NonZeroUsize;

use fieldmill_core::{
    ExtractorChoice, InputCounts, InputRow, JobResult, NamedOrWritten, OutputHandle, OutputPage, PageFormat,
    PageRequest, Submission, WrittenJob,
};
use fieldmill_fleet::BatchOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::App;
use super::batches::OfBatch;
use super::request::{Call, NoParams, Written};
use crate::error::{ApiError, Result};
use axum::Json;

const PAGE_ROWS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jobs {
    #[schemars(with = "NamedOrWritten")]
    extractor: ExtractorChoice,
    #[schemars(with = "Vec<WrittenJob>")]
    jobs: Vec<Box<RawValue>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfHandle {
    handle: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HandlePage {
    handle: String,
    #[serde(default)]
    offset: usize,
    /// 200 items or 65,536 bytes unless given.
    limit: Option<NonZeroUsize>,
    #[serde(default)]
    format: PageFormat,
}

/// A job that fails is still a result, with status 200.
pub async fn extract(Call { app, body, headers, .. }: Call<NoParams, Written<WrittenJob>>) -> Result<Json<JobResult>> {
    let Submission { job, extractor } = Submission::from_message(&body.0)?;
    let definition =
        match extractor.ok_or_else(|| ApiError::invalid("give `extractor`: a registered id, or a whole extractor"))? {
            ExtractorChoice::Registered(id) => app.fleet.extractor(&id).await?.definition().to_value(),
            ExtractorChoice::Inline(definition) => definition,
        };
    let traceparent = headers.get("traceparent").and_then(|value| value.to_str().ok());
    app.extraction.run(definition, job, traceparent).await.map(Json)
}

/// Nothing is enqueued unless every job can be read.
pub async fn submit(
    Call { app, params: OfBatch { batch }, body: Json(body), .. }: Call<OfBatch, Json<Jobs>>,
) -> Result<Json<InputCounts>> {
    let row = |(index, written): (usize, &RawValue)| {
        let place = format!("jobs[{index}]");
        match Submission::from_message(written.get().as_bytes()) {
            Ok(Submission { job, extractor: None }) => Ok(InputRow::Job { job, place, alias: None }),
            Ok(_) => Err(ApiError::invalid(format!("{place}: give `extractor` once, beside `jobs`"))),
            Err(refusal) => Err(ApiError::invalid(refusal.failure.message.replacen("message", &place, 1))),
        }
    };
    let mut rows = body.jobs.iter().map(|job| &**job).enumerate().map(row).collect::<Result<Vec<_>>>()?.into_iter();
    let extractor = app.extractor(body.extractor).await?;
    let mut submitter = app.fleet.submitter(&batch, &extractor, BatchOptions::default()).await?;
    while rows.len() > 0 {
        submitter.send(rows.by_ref().take(PAGE_ROWS).collect()).await?;
    }
    Ok(Json(submitter.close(true).await?))
}

pub async fn handle_whole(call: Call<OfHandle>) -> Result<Json<Value>> {
    output_of(&call.app, &call.params.handle).await.map(Json)
}

pub async fn handle_page(
    Call { app, params: HandlePage { handle, offset, limit, format }, .. }: Call<HandlePage>,
) -> Result<Json<OutputPage>> {
    OutputPage::of(&handle, &output_of(&app, &handle).await?, PageRequest { offset, limit, format })
        .map(Json)
        .map_err(ApiError::invalid)
}

async fn output_of(app: &App, handle: &str) -> Result<Value> {
    let found = match app.extraction.engine.handle_output(handle).await {
        None if OutputHandle::is_well_formed(handle) => app.fleet.handle_output(handle).await?,
        found => found,
    };
    found.ok_or_else(|| ApiError::missing(OutputHandle::UNKNOWN))
}
