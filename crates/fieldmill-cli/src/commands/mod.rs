//! One module for each command, and what several of them share.

mod check;
mod control;
mod dlq;
mod doctor;
mod estimate;
mod eval;
mod extractors;
mod handouts;
mod results;
mod run;
mod services;
mod status;
mod submit;
mod trial;

use std::path::Path;

use fieldmill_core::{Extractor, MAX_DEFINITION_BYTES};
use fieldmill_engine::resolve_models;
use fieldmill_fleet::{Fleet, FleetError};
use fieldmill_models::Catalog;
use fieldmill_tables::{FileError, read_text};

use crate::args::{Batch, Command, Overrides};
use crate::error::{Ending, Error};
use crate::report::say;
use crate::settings::Settings;
use crate::telemetry::Telemetry;

pub async fn dispatch(command: Command, settings: &Settings, telemetry: &Telemetry) -> Result<Ending, Error> {
    match command {
        Command::Run(args) => run::run(args, settings).await,
        Command::Check(args) => check::check(&args, settings).await,
        Command::Worker => services::work(settings, telemetry.registry.clone()).await,
        Command::Serve => services::serve(settings, telemetry.registry.clone()).await,
        Command::Mcp => Ok(fieldmill_server::serve_mcp(settings.engine(&[])?).await.map(|()| Ending::Success)?),
        Command::Estimate(args) => estimate::estimate(&args, settings).await,
        Command::Eval(args) => eval::evaluate(&args, settings).await,
        Command::Output { handle } => results::print_output(&handle, settings).await,
        Command::Init { folder } => handouts::init(&folder),
        Command::Schema { of } => handouts::schema(of),
        Command::Completions { shell } => handouts::completions(shell),
        Command::Doctor { model } => doctor::examine(model, settings).await,
        Command::Submit(args) => submit::submit(args, settings).await,
        Command::Results(args) => {
            with_fleet(settings, async |fleet| results::export(fleet, args, settings).await).await
        }
        Command::Status { batch, json } => {
            with_fleet(settings, async |fleet| status::show(fleet, batch, json).await).await
        }
        Command::Pause(target) => with_fleet(settings, async |fleet| control::pause(fleet, &target).await).await,
        Command::Resume(args) => {
            with_fleet(settings, async |fleet| control::resume(fleet, &args, settings).await).await
        }
        Command::Cancel(target) => with_fleet(settings, async |fleet| control::cancel(fleet, &target).await).await,
        Command::Delete { batch } => {
            with_fleet(settings, async |fleet| control::delete(fleet, &batch, settings).await).await
        }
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
fn load_extractor(path: &Path, overrides: &Overrides, catalog: &Catalog) -> Result<Extractor, FileError> {
    overridden(read_extractor(path)?, overrides, catalog).map_err(FileError::at(path))
}

fn read_extractor(path: &Path) -> Result<Extractor, FileError> {
    let stem = path.file_stem().map(|stem| stem.to_string_lossy());
    let extractor =
        Extractor::parse(&read_text(path, MAX_DEFINITION_BYTES)?, stem.as_deref()).map_err(FileError::at(path))?;
    for note in extractor.notes().iter() {
        say(format_args!("note: {}: {note}", path.display()));
    }
    Ok(extractor)
}

/// `name` is a file if there is one, and else a registered id.
async fn find_extractor(
    fleet: &Fleet,
    name: &str,
    overrides: &Overrides,
    catalog: &Catalog,
) -> Result<Extractor, Error> {
    if Path::new(name).exists() {
        return Ok(load_extractor(name.as_ref(), overrides, catalog)?);
    }
    let registered = fleet.extractor(name).await.map_err(|error| match error {
        FleetError::UnknownExtractor(_) => {
            Error::Refused(format!("{name} is neither a file nor a registered extractor's id"))
        }
        error => error.into(),
    })?;
    Ok(overridden(registered, overrides, catalog).map_err(FleetError::from)?)
}

fn overridden(
    extractor: Extractor,
    overrides: &Overrides,
    catalog: &Catalog,
) -> Result<Extractor, fieldmill_core::ExtractorError> {
    let own = extractor.definition();
    let mut definition = overrides.model.as_ref().map_or_else(|| own.clone(), |model| own.with_model(model));
    definition.tier = overrides.tier.unwrap_or(own.tier);
    let extractor = if definition == *own { extractor } else { Extractor::new(definition)? };
    resolve_models(catalog, &extractor).map(|_| extractor)
}

fn check_priced(catalog: &Catalog, extractor: &Extractor) -> Result<(), Error> {
    let definition = extractor.definition();
    fieldmill_engine::check_priced(catalog, definition.model.names().filter(|_| definition.page.mode().may_call()))
        .map_err(Error::Refused)
}
