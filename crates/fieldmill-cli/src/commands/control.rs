//! `pause`, `resume`, `cancel`, `delete` and `batch set`.

use fieldmill_core::BatchName;
use fieldmill_fleet::{BatchOptions, Fleet, FleetError, JobHold};

use crate::args::{Limit, Resume, Target};
use crate::error::{Ending, Error};
use crate::payloads::Payloads;
use crate::report::say;
use crate::settings::Settings;

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.job.iter().try_for_each(|job| write!(f, "any job with the id {job:?} in "))?;
        write!(f, "batch {}", self.batch)
    }
}

fn done(message: std::fmt::Arguments<'_>) -> Result<Ending, Error> {
    say(message);
    Ok(Ending::Success)
}

pub async fn pause(fleet: &Fleet, target: &Target) -> Result<Ending, Error> {
    match &target.job {
        Some(job) => fleet.hold_job(&target.batch, job, Some(JobHold::Paused)).await?,
        None => fleet.pause(&target.batch).await?,
    }
    done(format_args!("Paused {target}. Calls in flight will finish."))
}

pub async fn resume(fleet: &Fleet, Resume { target, brakes }: &Resume, settings: &Settings) -> Result<Ending, Error> {
    let options = BatchOptions::from(brakes);
    match &target.job {
        Some(_) if options != BatchOptions::default() => {
            return Err(Error::Refused("limits belong to the whole batch: leave out --job".into()));
        }
        Some(job) => fleet.hold_job(&target.batch, job, None).await?,
        None => {
            check_budget(fleet, &target.batch, options, settings).await?;
            fleet.resume(&target.batch, options).await?;
        }
    }
    done(format_args!("Resumed {target}."))
}

pub async fn cancel(fleet: &Fleet, target: &Target) -> Result<Ending, Error> {
    match &target.job {
        Some(job) => fleet.hold_job(&target.batch, job, Some(JobHold::Cancelled)).await?,
        None => fleet.cancel(&target.batch).await?,
    }
    done(format_args!("Cancelled {target}. Workers give what has not finished a `cancelled` result."))
}

pub async fn delete(fleet: &Fleet, batch: &BatchName, settings: &Settings) -> Result<Ending, Error> {
    // This also runs for a batch that is already gone, since an earlier deletion may have been interrupted here.
    let deleted = fleet.delete(batch).await;
    if matches!(deleted, Ok(()) | Err(FleetError::UnknownBatch(_))) {
        Payloads::of(batch, settings)?.remove().await?;
    }
    deleted?;
    done(format_args!("Deleted batch {batch}."))
}

pub async fn set(
    fleet: &Fleet,
    batch: &BatchName,
    options: BatchOptions,
    clear: &[Limit],
    settings: &Settings,
) -> Result<Ending, Error> {
    check_budget(fleet, batch, options, settings).await?;
    let change = |current: &mut BatchOptions| {
        current.apply(options);
        for limit in clear {
            match limit {
                Limit::Budget => current.budget = None,
                Limit::DailyBudget => current.daily_budget = None,
                Limit::Retention => current.retention_seconds = None,
            }
        }
    };
    fleet.set_options(batch, change).await?;
    super::submit::explain_pause(&fleet.status(batch).await?);
    done(format_args!("Set the options of batch {batch}."))
}

async fn check_budget(
    fleet: &Fleet,
    batch: &BatchName,
    options: BatchOptions,
    settings: &Settings,
) -> Result<(), Error> {
    let models = match fleet.status(batch).await {
        Ok(status) if options.has_budget() => status.models,
        Ok(_) | Err(FleetError::UnknownBatch(_)) => return Ok(()),
        Err(error) => return Err(error.into()),
    };
    fieldmill_engine::check_priced(&settings.catalog()?, models.iter().map(String::as_str)).map_err(Error::Refused)
}
