//! One module for each command, and what several of them share.

mod check;
mod control;
mod dlq;
mod doctor;
mod extractors;
mod results;
mod run;
mod status;
mod submit;
mod worker;

use std::path::Path;

use fieldmill_core::{Extractor, MAX_DEFINITION_BYTES, ModelChoice, unpriced_reason};
use fieldmill_engine::resolve_models;
use fieldmill_fleet::{Fleet, FleetError};
use fieldmill_models::Catalog;
use fieldmill_tables::{FileError, read_text};

use crate::args::{Batch, Command};
use crate::error::{Ending, Error};
use crate::report::say;
use crate::settings::Settings;
use crate::telemetry::Telemetry;

pub async fn dispatch(command: Command, settings: &Settings, telemetry: &Telemetry) -> Result<Ending, Error> {
    match command {
        Command::Run(args) => run::run(args, settings).await,
        Command::Check(args) => check::check(&args, settings),
        Command::Worker => worker::work(settings, telemetry.registry.clone()).await,
        Command::Doctor { model } => doctor::examine(model, settings).await,
        Command::Submit(args) => submit::submit(args, settings).await,
        Command::Results(args) => with_fleet(settings, async |fleet| results::export(fleet, args).await).await,
        Command::Status { batch, json } => {
            with_fleet(settings, async |fleet| status::show(fleet, batch, json).await).await
        }
        Command::Pause(target) => with_fleet(settings, async |fleet| control::pause(fleet, &target).await).await,
        Command::Resume(args) => {
            with_fleet(settings, async |fleet| control::resume(fleet, &args, settings).await).await
        }
        Command::Cancel(target) => with_fleet(settings, async |fleet| control::cancel(fleet, &target).await).await,
        Command::Delete { batch } => with_fleet(settings, async |fleet| control::delete(fleet, &batch).await).await,
        Command::Batch(Batch::Set { batch, options, clear }) => {
            with_fleet(settings, async |fleet| control::set(fleet, &batch, (&options).into(), &clear, settings).await)
                .await
        }
        Command::Dlq(args) => with_fleet(settings, async |fleet| dlq::dispatch(fleet, args, settings).await).await,
        Command::Extractors(args) => {
            with_fleet(settings, async |fleet| extractors::dispatch(fleet, args, settings).await).await
        }
    }
}

/// Connects for the length of `work`, and closes the connections in good order however it ends.
async fn with_fleet(
    settings: &Settings,
    work: impl AsyncFnOnce(&Fleet) -> Result<Ending, Error>,
) -> Result<Ending, Error> {
    let fleet = Fleet::connect(&settings.fleet).await?;
    let ending = work(&fleet).await;
    fleet.close().await;
    ending
}

/// Reads an extractor's file, and checks that its model is known.
fn load_extractor(path: &Path, model: Option<&ModelChoice>, catalog: &Catalog) -> Result<Extractor, FileError> {
    let stem = path.file_stem().map(|stem| stem.to_string_lossy());
    let extractor =
        Extractor::parse(&read_text(path, MAX_DEFINITION_BYTES)?, stem.as_deref()).map_err(FileError::at(path))?;
    extractor.notes().iter().for_each(|note| say(format_args!("note: {}: {note}", path.display())));
    with_model(extractor, model, catalog).map_err(FileError::at(path))
}

/// `name` is a file if there is one, and else a registered id.
async fn find_extractor(
    fleet: &Fleet,
    name: &str,
    model: Option<&ModelChoice>,
    catalog: &Catalog,
) -> Result<Extractor, Error> {
    if Path::new(name).exists() {
        return Ok(load_extractor(name.as_ref(), model, catalog)?);
    }
    let registered = fleet.extractor(name).await.map_err(|error| match error {
        FleetError::UnknownExtractor(_) => {
            Error::Refused(format!("{name} is neither a file nor a registered extractor's id"))
        }
        error => error.into(),
    })?;
    Ok(with_model(registered, model, catalog).map_err(FleetError::from)?)
}

fn with_model(
    extractor: Extractor,
    model: Option<&ModelChoice>,
    catalog: &Catalog,
) -> Result<Extractor, fieldmill_core::ExtractorError> {
    let extractor = match model {
        Some(model) => Extractor::new(extractor.definition().with_model(model))?,
        None => extractor,
    };
    resolve_models(catalog, &extractor).map(|_| extractor)
}

/// A budget is a promise, which cannot be kept for a model, or its fallback, without prices.
fn check_priced(catalog: &Catalog, name: &str) -> Result<(), Error> {
    let model = catalog.resolve(name)?;
    let fallback = model.fallback.as_deref().map(|name| catalog.resolve(name)).transpose()?;
    match [model].into_iter().chain(fallback).find(|model| model.prices.is_none()) {
        Some(unpriced) => Err(Error::Refused(unpriced_reason(&unpriced.key()))),
        None => Ok(()),
    }
}
