//! `fieldmill results` and `fieldmill output`.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::time::Duration;

use fieldmill_core::{BatchName, Extractor, JobResult, OutputHandle, Tally, Usage};
use fieldmill_fleet::{Cursor, Fleet};
use fieldmill_tables::{FileError, Output, read_text};
use jiff::Timestamp;

use super::submit::explain_pause;
use crate::args::Results;
use crate::destination::Destination;
use crate::error::{Ending, Error};
use crate::progress::Progress;
use crate::report::{self, say};
use crate::settings::Settings;
use crate::signals;

const FOLLOW_POLL: Duration = Duration::from_millis(250);

pub async fn export(fleet: &Fleet, args: Results, settings: &Settings) -> Result<Ending, Error> {
    let mut status = fleet.status(&args.batch).await?;
    let after = args.cursor_file.as_deref().filter(|file| file.exists()).map(read_cursor).transpose()?.or(args.after);
    if let Some(file) =
        args.output.as_deref().filter(|file| file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0))
    {
        if args.cursor_file.is_some() {
            let problem = "may hold the last export, which the cursor has moved past: move it away, or give another -o";
            return Err(FileError::new(file, problem).into());
        }
        keep_results_of_run(file, &args.batch)?;
    }
    // Only a table uses the schema, and it can be written without one.
    let extractor = match &status.extractor {
        Some(pinned) => fleet.stored_extractor(pinned).await.ok(),
        None => None,
    };
    let schema = extractor.as_ref().and_then(Extractor::output_schema);
    let destination = Destination::converted(args.output.as_deref(), args.explode.as_deref(), schema)?;
    let spool = destination.as_ref().map(|_| tempfile::NamedTempFile::new()).transpose()?;
    let mut output = match spool.as_ref().map(|spool| spool.path()).or(args.output.as_deref()) {
        Some(path) if args.follow || spool.is_some() => Output::create(path)?,
        Some(path) => Output::replace(path)?,
        None => Output::stdout(),
    };
    // A bar would only get between rows that scroll by.
    let mut progress = args.output.is_some().then(|| Progress::new("exported"));
    let is_whole = after.is_none();
    let mut export = fleet.export(&args.batch, after.unwrap_or_default(), args.latest);
    let mut tally = Tally::default();
    let mut usage = Usage::default();
    let stop = args.follow.then(signals::stop_token).transpose()?;
    loop {
        if is_whole && let Some(progress) = &progress {
            progress.set_total(if args.follow { status.submitted } else { status.finished });
        }
        let was_paused = status.reason.is_some() && tally.finished() > 0;
        status = export
            .read(|result, json| {
                tally.add(result);
                usage += result.usage;
                if let Some(progress) = &mut progress {
                    progress.update(tally.finished(), Some((&tally, &usage)));
                }
                output.write_line(json)
            })
            .await?;
        output.flush()?;
        let Some(stop) = stop.as_ref().filter(|_| !status.is_drained()) else { break };
        if !was_paused && tally.finished() > 0 {
            explain_pause(&status);
        }
        if stop.run_until_cancelled(tokio::time::sleep(FOLLOW_POLL)).await.is_none() {
            break;
        }
    }
    output.finish()?;
    drop(progress);
    if let Some((destination, spool)) = destination.zip(spool) {
        destination.deliver(spool.path(), settings).await?;
    }

    let pending = if status.is_drained() { String::new() } else { format!(" {} are still pending.", status.pending) };
    say(format_args!("Exported {}: {}.{pending}", tally.finished(), report::tally(&tally)));
    say(format_args!("cursor: {}", export.cursor()));
    if let Some(file) = &args.cursor_file {
        let mut saved = Output::replace(file)?;
        saved.write_line(export.cursor().to_string().as_bytes())?;
        saved.finish()?;
    }
    Ok(if args.follow && !status.is_drained() { Ending::Stopped } else { Ending::failed_if(tally.unsuccessful() > 0) })
}

/// A batch can be exported again, but what `run` wrote is the only copy.
fn keep_results_of_run(file: &Path, batch: &BatchName) -> Result<(), FileError> {
    let rows = BufReader::new(File::open(file).map_err(FileError::at(file))?);
    let first = serde_json::Deserializer::from_reader(rows).into_iter::<JobResult>().next().and_then(Result::ok);
    if first.is_some_and(|first| first.batch == BatchName::default() && first.batch != *batch) {
        let kept = file.with_added_extension(format!("before-{}", Timestamp::now().as_second()));
        std::fs::rename(file, &kept).map_err(FileError::at(file))?;
        say(format_args!("{} held other results, which are now in {}.", file.display(), kept.display()));
    }
    Ok(())
}

fn read_cursor(file: &Path) -> Result<Cursor, FileError> {
    read_text(file, 4096)?.parse().map_err(FileError::at(file))
}

/// Looks on this machine first, then in the fleet.
pub async fn print_output(handle: &str, settings: &Settings) -> Result<Ending, Error> {
    let print = |output: Option<serde_json::Value>| {
        report::print_json(&output.ok_or_else(|| Error::Refused(OutputHandle::UNKNOWN.into()))?)?;
        Ok(Ending::Success)
    };
    match settings.engine(&[])?.handle_output(handle).await {
        None if OutputHandle::is_well_formed(handle) => {
            super::with_fleet(settings, async |fleet| print(fleet.handle_output(handle).await?)).await
        }
        output => print(output),
    }
}
