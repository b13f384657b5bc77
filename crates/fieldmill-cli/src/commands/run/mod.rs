//! `fieldmill run`: the whole job in this process.

mod host;
mod roster;

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fieldmill_core::{
    Checkpoint, Digest, FAILURE_WINDOW, Failure, InputRow, Job, JobResult, MAX_FAILURE_RATE, Tally,
    failure_rate_reason, most_failures, unpriced_reason,
};
use fieldmill_engine::{JobTrace, Prepared, Stop, record_result};
use fieldmill_tables::{Earlier, FileError, Journal, Output};
use futures_util::FutureExt;
use host::{RunHost, Shared};
use jiff::Timestamp;
use roster::{Placement, Roster};
use tokio::task::JoinSet;

use super::{check_priced, load_extractor};
use crate::args::Run;
use crate::destination::Destination;
use crate::error::{Ending, Error};
use crate::progress::{BARS, Progress};
use crate::report::{self, say};
use crate::rows::Rows;
use crate::settings::Settings;
use crate::signals;

/// No further job starts while those under way hold this much. Without a model, they only wait for a core.
const HELD_BYTES: [usize; 2] = [4 << 20, 256 << 20];

pub async fn run(args: Run, settings: &Settings) -> Result<Ending, Error> {
    let (started, catalog, extractor_path) = (Instant::now(), settings.catalog()?, Path::new(&args.work.extractor));
    let extractor = load_extractor(extractor_path, &args.work.overrides, &catalog)?;
    if args.brakes.budget.is_some() {
        check_priced(&catalog, &extractor)?;
    }
    let concurrency = settings.worker.concurrency.get().into();
    let prepared = settings.engine(&args.work.input)?.prepare(extractor).map_err(FileError::at(extractor_path))?;
    let reference = prepared.extractor().reference();

    let mut input = crate::input::open(&args.work.input, &args.work.columns, prepared.extractor(), settings)?;
    let converted =
        Destination::converted(args.output.as_deref(), args.explode.as_deref(), prepared.extractor().output_schema());
    let destination = match converted {
        // Release 0.1 wrote JSONL under any ending, and a run that it began goes on there.
        Err(_) if args.explode.is_none() && args.output.as_deref().is_some_and(Output::holds_results) => None,
        converted => converted?,
    };
    let lasting_spool = destination.as_ref().map(Destination::lasting_spool).transpose()?.flatten();
    let passing_spool =
        (destination.is_some() && lasting_spool.is_none()).then(tempfile::NamedTempFile::new).transpose()?;
    let file = lasting_spool.as_deref().or(args.output.as_deref().filter(|path| Output::is_file(path)));
    let stream = passing_spool.as_ref().map(|spool| spool.path()).or(args.output.as_deref());
    for written in
        [file.map(Journal::path_for).as_deref(), file, file.and(args.output.as_deref()), args.events.as_deref()]
            .into_iter()
            .flatten()
    {
        input.exclude(written)?;
    }
    let (output, earlier) = match (file, stream) {
        (Some(file), _) => Output::resume(file, reference)?,
        (None, Some(stream)) => (Output::create(stream)?, Earlier::default()),
        (None, None) => (Output::stdout(), Earlier::default()),
    };
    let (journal, open_jobs) = file.map(|file| Journal::resume(file, reference, &earlier)).transpose()?.unzip();
    let roster = Roster::new(earlier, open_jobs.unwrap_or_default());
    let shared = Shared::new(
        signals::stop_token()?,
        journal,
        args.events.as_deref(),
        args.brakes.budget,
        roster.spent_before(),
    )?;

    let progress = Progress::new("done");
    let mut rows = Rows::read(input, args.work.limit, &progress);
    let mut run = Running {
        prepared: prepared.clone(),
        gives_handles: destination.is_none(),
        shared: Arc::new(shared),
        jobs: JoinSet::new(),
        held_bytes: 0,
        output,
        is_on_terminal: file.is_none() && !BARS.is_hidden(),
        roster,
        progress,
        tally: Tally::default(),
        latest: VecDeque::new(),
        most_failures: most_failures(args.brakes.max_failure_rate.unwrap_or(MAX_FAILURE_RATE)),
        brake: None,
        unfinished: 0,
    };
    let is_input_whole = run.work_through(&mut rows, concurrency).await?;
    let ending = run.conclude(is_input_whole, file, started)?;
    if let Some((destination, spool)) = destination.zip(file.or(stream)) {
        destination.deliver(spool, settings).await?;
    }
    rows.close()?;
    Ok(ending)
}

struct Running {
    prepared: Prepared,
    /// A table holds the outputs themselves.
    gives_handles: bool,
    shared: Arc<Shared>,
    /// Each gives its result, unless it had to stop short, and its size.
    jobs: JoinSet<(Option<JobResult>, usize)>,
    /// What the jobs' documents take.
    held_bytes: usize,
    output: Output,
    is_on_terminal: bool,
    roster: Roster,
    progress: Progress,
    tally: Tally,
    /// How the latest jobs ended.
    latest: VecDeque<Option<Failure>>,
    most_failures: usize,
    /// Why no more jobs are started.
    brake: Option<String>,
    unfinished: u64,
}

impl Running {
    /// True if every row was taken.
    async fn work_through(&mut self, rows: &mut Rows, concurrency: usize) -> Result<bool, Error> {
        let (stop, mut is_input_whole) = (self.shared.stop.clone(), false);
        let most_bytes = HELD_BYTES[usize::from(self.prepared.extractor().definition().page.mode().may_call())];
        loop {
            let is_reading = !is_input_whole && self.brake.is_none() && !stop.is_cancelled();
            let room = if self.held_bytes < most_bytes { concurrency - self.jobs.len() } else { 0 };
            tokio::select! {
                biased;
                Some(first) = self.jobs.join_next() => {
                    let mut ended = Some(first);
                    while let Some(job) = ended {
                        let (result, size) = job.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                        self.held_bytes -= size;
                        self.finish(result)?;
                        ended = self.jobs.try_join_next();
                    }
                }
                () = stop.cancelled(), if is_reading => {}
                page = rows.next_page(room), if is_reading && room > 0 => {
                    is_input_whole = page.is_empty();
                    page.into_iter().try_for_each(|row| self.start(row))?;
                }
                else => return Ok(is_input_whole || rows.is_at_end()),
            }
            self.flush()?;
        }
    }

    fn start(&mut self, row: InputRow) -> Result<(), Error> {
        match self.roster.place(row) {
            Placement::Run(job) => {
                let size = job.0.document.size();
                self.held_bytes += size;
                self.jobs.spawn(
                    drive(self.prepared.clone(), self.shared.clone(), job, self.gives_handles)
                        .map(move |result| (result, size)),
                );
            }
            Placement::Refuse(refusal) => {
                let result =
                    JobResult::refused(&refusal, Some(self.prepared.extractor().reference()), Timestamp::now());
                record_result(&result);
                self.finish(Some(result))?;
            }
            Placement::Skip => self.progress.skip_to(self.done()),
        }
        Ok(())
    }

    fn finish(&mut self, result: Option<JobResult>) -> Result<(), Error> {
        let Some(result) = result else {
            self.unfinished += 1;
            return Ok(());
        };
        self.output.write_line(&result.to_json())?;
        self.tally.add(result.verdict());
        if result.revision > 0 {
            self.watch_failure_rate(result.extraction_failure());
        }
        Ok(())
    }

    fn watch_failure_rate(&mut self, failure: Option<&Failure>) {
        self.latest.truncate(FAILURE_WINDOW - 1);
        self.latest.push_front(failure.cloned());
        if failure.is_some()
            && self.latest.len() == FAILURE_WINDOW
            && self.brake.is_none()
            && self.latest.iter().flatten().count() > self.most_failures
        {
            self.brake = Some(failure_rate_reason(&self.latest.iter().flatten().cloned().collect::<Vec<_>>()));
        }
    }

    fn done(&self) -> u64 {
        self.tally.finished() + self.roster.skipped()
    }

    fn flush(&mut self) -> Result<(), Error> {
        if self.is_on_terminal { BARS.suspend(|| self.output.flush()) } else { self.output.flush() }?;
        self.shared.flush_events()?;
        self.progress.update(self.done(), Some((&self.tally, &self.shared.spent())));
        Ok(())
    }

    fn conclude(self, is_input_whole: bool, file: Option<&Path>, started: Instant) -> Result<Ending, Error> {
        let Self { shared, output, roster, progress, tally, brake, unfinished, .. } = self;
        drop(progress);
        output.finish()?;
        if unfinished == 0 && !roster.has_open_jobs() {
            shared.remove_journal()?;
        }
        let afresh = file.map(|file| format!("delete {} or give another -o", file.display()));
        report::intake(roster.intake(), afresh.as_deref().unwrap_or("run it again"));
        report::summary(&tally, &shared.spent(), started.elapsed());
        if roster.failed_before() > 0 {
            say(format_args!(
                "{} of the jobs already done had failed; remove their rows to run them again.",
                roster.failed_before()
            ));
        }
        if unfinished == 0 && is_input_whole {
            return Ok(Ending::failed_if(
                tally.unsuccessful() + roster.failed_before() + roster.intake().conflicts > 0,
            ));
        }
        say(format_args!("Stopped early: {}", shared.stop_reason().or(brake).as_deref().unwrap_or("interrupted")));
        say(if file.is_some() {
            "The next run into this file goes on from here."
        } else {
            "With -o FILE, a run goes on from where it stopped."
        });
        Ok(Ending::Stopped)
    }
}

async fn drive(
    prepared: Prepared,
    shared: Arc<Shared>,
    placed: Box<(Job, Digest, Checkpoint)>,
    gives_handles: bool,
) -> Option<JobResult> {
    let (job, digest, checkpoint) = *placed;
    if let Some(model) = shared.has_budget().then(|| prepared.unpriced_model(&job)).flatten() {
        shared.stop_for(unpriced_reason(&model));
        return None;
    }
    let (mut host, trace) = (RunHost::new(&shared, &job, digest), JobTrace::start(&job.subject, None, None));
    let (checkpoint, stop) = prepared.drive(&job, checkpoint, &mut host, &trace).await;
    if let Some(Stop::Blocked(reason)) = stop {
        shared.stop_for(reason);
    }
    checkpoint.closing_events().into_iter().for_each(|event| fieldmill_engine::Host::emit(&mut host, event));
    let mut result = JobResult::new(&job.subject, digest, Some(prepared.extractor().reference()), 1, &checkpoint)?;
    if gives_handles {
        prepared.set_aside(&job, &mut result, None).await;
    }
    trace.finish(&result);
    Some(result)
}
