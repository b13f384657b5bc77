//! `fieldmill submit`.

use std::path::Path;
use std::time::{Duration, Instant};

use fieldmill_core::{BatchName, Extractor};
use fieldmill_fleet::{BatchOptions, BatchState, BatchStatus, Fleet};
use tokio_util::sync::CancellationToken;

use super::{check_priced, find_extractor, load_extractor, with_fleet};
use crate::args::Submit;
use crate::error::{Ending, Error};
use crate::payloads::Payloads;
use crate::progress::Progress;
use crate::report::{self, say};
use crate::rows::Rows;
use crate::settings::Settings;
use crate::signals;

const PAGE_ROWS: usize = 500;
const STATUS_POLL: Duration = Duration::from_millis(100);

pub async fn submit(args: Submit, settings: &Settings) -> Result<Ending, Error> {
    let catalog = settings.catalog()?;
    let name = &args.work.extractor;
    let overrides = &args.work.overrides;
    // The file is loaded first, so that a mistake in it is reported even when the services are down.
    let from_file = Path::new(name).exists().then(|| load_extractor(name.as_ref(), overrides, &catalog)).transpose()?;
    with_fleet(settings, async |fleet| {
        let extractor = match from_file {
            Some(extractor) => extractor,
            None => find_extractor(fleet, name, overrides, &catalog).await?,
        };
        if BatchOptions::from(&args.options).has_budget() {
            check_priced(&catalog, &extractor)?;
        }
        let started = Instant::now();
        let stop = signals::stop_token()?;
        let ending = enqueue(fleet, &args, &extractor, settings, &stop).await?;
        if ending == Ending::Stopped {
            return Ok(ending);
        }
        let status = fleet.status(&args.batch).await?;
        if !status.is_drained() && fleet.workers().await? == 0 {
            say("No worker is running; start one with `fieldmill worker`.");
        }
        if args.wait {
            return Ok(ending.max(wait(fleet, status, started, &stop).await?));
        }
        explain_pause(&status);
        Ok(ending)
    })
    .await
}

async fn enqueue(
    fleet: &Fleet,
    args: &Submit,
    extractor: &Extractor,
    settings: &Settings,
    stop: &CancellationToken,
) -> Result<Ending, Error> {
    let input = crate::input::open(&args.work.input, &args.work.columns, extractor, settings)?;
    let payloads = Payloads::of(&args.batch, settings)?;
    let mut submitter = fleet.submitter(&args.batch, extractor, (&args.options).into()).await?;
    let mut progress = Progress::new("submitted");
    let mut read = 0;
    let mut rows = Rows::read(input, args.work.limit, &progress);
    while let Some(mut page) = stop.run_until_cancelled(rows.next_page(PAGE_ROWS)).await.filter(|page| !page.is_empty())
    {
        read += page.len() as u64;
        payloads.prepare(&mut page).await?;
        submitter.send(page).await?;
        progress.update(read, None);
    }
    let is_interrupted = !rows.is_at_end();
    let was_read = rows.close();
    let intake = submitter.close(!is_interrupted && was_read.is_ok()).await?;
    drop(progress);

    let batch = &args.batch;
    say(format_args!("Batch {batch}, extractor {}.", extractor.reference()));
    report::intake(&intake, &format!("submit to a new --batch, or run `fieldmill delete {batch}` first"));
    was_read?;
    if is_interrupted {
        say("Interrupted. Run the same command again to submit the rest.");
        return Ok(Ending::Stopped);
    }
    Ok(Ending::failed_if(intake.conflicts + intake.bad_rows > 0))
}

async fn wait(
    fleet: &Fleet,
    mut status: BatchStatus,
    started: Instant,
    stop: &CancellationToken,
) -> Result<Ending, Error> {
    let (batch, mut progress): (BatchName, _) = (status.batch.clone(), Progress::new("done"));
    progress.skip_to(status.finished);
    while !status.is_drained()
        && status.state != BatchState::Paused
        && stop.run_until_cancelled(tokio::time::sleep(STATUS_POLL)).await.is_some()
    {
        status = fleet.status(&batch).await?;
        progress.set_total(status.submitted);
        progress.update(status.finished, Some((&status.tally, &status.usage)));
    }
    drop(progress);
    report::summary(&status.tally, &status.usage, started.elapsed());
    if status.is_drained() {
        say(format_args!("Export them with `fieldmill results {batch}`."));
        return Ok(Ending::failed_if(status.tally.unsuccessful() > 0));
    }
    if !explain_pause(&status) {
        say(format_args!("The batch goes on; see `fieldmill status {batch}`."));
    }
    Ok(Ending::Stopped)
}

/// Prints why the batch is paused. Returns false if it is not paused.
pub fn explain_pause(status: &BatchStatus) -> bool {
    let BatchStatus { batch, pending, reason, .. } = status;
    if let Some(reason) = &reason {
        let option = if reason.contains("--budget") { " --budget USD" } else { "" };
        say(format_args!(
            "Batch {batch} is paused with {pending} pending: {reason}\nGo on with `fieldmill resume {batch}{option}`."
        ));
    }
    reason.is_some()
}
