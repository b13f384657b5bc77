//! `fieldmill run`: the whole job in this process.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use fieldmill_core::JobResult;
use fieldmill_core::policy::MAX_FAILURE_RATE;
use fieldmill_engine::{LocalRun, Observer, RunOptions, RunProgress, RunSummary, checkpoints_path, holds_results};
use fieldmill_tables::{FileError, Output};

use super::{check_priced, load_extractor};
use crate::args::Run;
use crate::destination::Destination;
use crate::error::{Ending, Error};
use crate::progress::{BARS, Progress};
use crate::report::{self, say};
use crate::rows::Rows;
use crate::settings::Settings;
use crate::signals;

pub async fn run(args: Run, settings: &Settings) -> Result<Ending, Error> {
    let started = Instant::now();
    let catalog = settings.catalog()?;
    let extractor_path = Path::new(&args.work.extractor);
    let extractor = load_extractor(extractor_path, &args.work.overrides, &catalog)?;
    if args.brakes.budget.is_some() {
        check_priced(&catalog, &extractor)?;
    }
    let prepared = settings.engine(&args.work.input)?.prepare(extractor).map_err(FileError::at(extractor_path))?;
    let mut input = crate::input::open(&args.work.input, &args.work.columns, prepared.extractor(), settings)?;

    let output = args.output.as_deref();
    let destination =
        match Destination::converted(output, args.explode.as_deref(), prepared.extractor().output_schema()) {
            // Release 0.1 wrote JSONL under any ending, and a run that it began goes on there.
            Err(_) if args.explode.is_none() && output.is_some_and(holds_results) => None,
            converted => converted?,
        };
    // A table is written at the end, from results that are kept beside it or in a temporary file.
    let lasting_spool = destination.as_ref().map(Destination::lasting_spool).transpose()?.flatten();
    let passing_spool =
        (destination.is_some() && lasting_spool.is_none()).then(tempfile::NamedTempFile::new).transpose()?;
    let file = lasting_spool.as_deref().or(output.filter(|path| Output::is_file(path)));
    let stream = passing_spool.as_ref().map(|spool| spool.path()).or(output);
    for written in
        [file.map(checkpoints_path).as_deref(), file, file.and(output), args.events.as_deref()].into_iter().flatten()
    {
        input.exclude(written)?;
    }
    let printed = match (file, stream) {
        (Some(_), _) => None,
        (None, Some(stream)) => Some(Output::create(stream)?),
        (None, None) => Some(Output::stdout()),
    };
    let options = RunOptions {
        results: file.map(Path::to_owned),
        events: args.events.clone(),
        budget: args.brakes.budget,
        max_failure_rate: args.brakes.max_failure_rate.unwrap_or(MAX_FAILURE_RATE),
        keeps_outputs_inline: destination.is_some(),
        stop: signals::stop_token()?,
    };
    let run = LocalRun::open(&prepared, options)?;

    let mut display = Display { printed, progress: Progress::new("done"), skipped: 0 };
    let mut rows = Rows::read(input, args.work.limit, &display.progress);
    let summary = run.work(rows.stream(), &mut display).await?;
    drop(display);
    let ending = conclude(&summary, file, started);
    if let Some((destination, spool)) = destination.zip(file.or(stream)) {
        destination.deliver(spool, settings).await?;
    }
    rows.close()?;
    Ok(ending)
}

/// What the terminal shows of a run.
struct Display {
    /// Where the results go, unless the run has a file of its own.
    printed: Option<Output>,
    progress: Progress,
    skipped: u64,
}

impl Observer for Display {
    fn result(&mut self, result: &JobResult) -> io::Result<()> {
        self.printed.as_mut().map_or(Ok(()), |output| output.write_line(&result.to_json()))
    }

    fn progress(&mut self, so_far: &RunProgress) -> io::Result<()> {
        if let Some(output) = &mut self.printed {
            if BARS.is_hidden() { output.flush() } else { BARS.suspend(|| output.flush()) }?;
        }
        let done = so_far.tally.finished() + so_far.skipped;
        if std::mem::replace(&mut self.skipped, so_far.skipped) != so_far.skipped {
            self.progress.skip_to(done);
        }
        self.progress.update(done, Some((&so_far.tally, &so_far.spent)));
        Ok(())
    }
}

fn conclude(summary: &RunSummary, file: Option<&Path>, started: Instant) -> Ending {
    let RunSummary { progress, input, failed_before, stopped } = summary;
    let afresh = file.map(|file| format!("delete {} or give another -o", file.display()));
    report::intake(input, afresh.as_deref().unwrap_or("run it again"));
    report::summary(&progress.tally, &progress.spent, started.elapsed());
    if *failed_before > 0 {
        say(format_args!("{failed_before} of the jobs already done had failed; remove their rows to run them again."));
    }
    let Some(reason) = stopped else {
        return Ending::failed_if(progress.tally.unsuccessful() + failed_before + input.conflicts > 0);
    };
    say(format_args!("Stopped early: {reason}"));
    if file.is_some() {
        say("The next run into this file goes on from here.");
    } else {
        say("With -o FILE, a run goes on from where it stopped.");
    }
    Ending::Stopped
}
