//! Running many jobs in this process, with a budget and with files from which a stopped run goes on.

mod checkpoint_file;
mod deduplicator;
mod host;
mod results_file;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};

pub use checkpoint_file::checkpoints_path;
use checkpoint_file::{CheckpointFile, OpenJob};
use deduplicator::{Deduplicator, Placement};
use fieldmill_core::policy::{FailureWindow, MAX_FAILURE_RATE};
use fieldmill_core::{InputCounts, InputRow, Job, JobResult, Tally, Usage, Usd};
use futures_util::{FutureExt, Stream, StreamExt};
use host::{LocalHost, Shared};
use jiff::Timestamp;
use results_file::Earlier;
pub use results_file::holds_results;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::finish::Handles;
use crate::{FileError, JobTrace, Prepared, Stop, reasons, record_result};

/// No further job starts while the documents of those under way take this much.
const HELD_BYTES: usize = 256 << 20;
/// Jobs that need no model only wait for a core, so few of them need be held.
const HELD_BYTES_WITHOUT_MODEL: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct RunOptions {
    /// Results are added to this JSONL file, and checkpoints are kept beside it. A later run goes on from them.
    pub results: Option<PathBuf>,
    /// Every event is written to this JSONL file.
    pub events: Option<PathBuf>,
    /// The most that may be spent, together with earlier runs into the same file.
    pub budget: Option<Usd>,
    /// No more jobs start once this share of the latest ones has failed.
    pub max_failure_rate: f64,
    /// Whether each output stays in its result, even if `output_mode` asks for a handle.
    pub keeps_outputs_inline: bool,
    /// Once it is cancelled, calls in flight finish and no more start.
    pub stop: CancellationToken,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            results: None,
            events: None,
            budget: None,
            max_failure_rate: MAX_FAILURE_RATE,
            keeps_outputs_inline: false,
            stop: CancellationToken::new(),
        }
    }
}

/// Hears how a run goes. A closure that takes each result is one.
pub trait Observer {
    fn result(&mut self, result: &JobResult) -> io::Result<()>;

    /// It is called whenever the run has dealt with all that was ready.
    fn progress(&mut self, _so_far: &RunProgress) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&JobResult)> Observer for F {
    fn result(&mut self, result: &JobResult) -> io::Result<()> {
        self(result);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RunProgress {
    /// The results of this run.
    pub tally: Tally,
    /// The rows that needed no work.
    pub skipped: u64,
    /// What this run has spent.
    pub spent: Usage,
}

#[derive(Clone, Debug)]
pub struct RunSummary {
    pub progress: RunProgress,
    pub input: InputCounts,
    /// How many of the jobs that were done already had failed.
    pub failed_before: u64,
    /// Why some documents have no result yet, if any have none.
    pub stopped: Option<String>,
}

/// A run whose files are open. [`work`](Self::work) does its jobs.
pub struct LocalRun {
    prepared: Prepared,
    handles: Handles,
    shared: Arc<Shared>,
    results: Option<BufWriter<File>>,
    deduplicator: Deduplicator,
    /// Each gives its result, unless it had to stop short, and its document's size.
    jobs: JoinSet<(Option<JobResult>, usize)>,
    held_bytes: usize,
    progress: RunProgress,
    failures: FailureWindow,
    /// Why no more jobs are started, although those under way may finish.
    brake: Option<String>,
    unfinished: u64,
}

impl LocalRun {
    /// Reads what an earlier run left in the files, and keeps other runs out of them.
    pub fn open(prepared: &Prepared, options: RunOptions) -> Result<Self, FileError> {
        let extractor = prepared.extractor().reference();
        let mut results = None;
        let mut checkpoints = None;
        let mut deduplicator = Deduplicator::new(Earlier::default(), HashMap::new());
        if let Some(path) = &options.results {
            let (file, earlier) = results_file::resume(path, extractor)?;
            let (checkpoint_file, open_jobs) =
                CheckpointFile::resume(path, extractor, |key| earlier.jobs.contains_key(key))?;
            results = Some(BufWriter::with_capacity(1 << 16, file));
            checkpoints = Some(checkpoint_file);
            deduplicator = Deduplicator::new(earlier, open_jobs);
        }
        let spent_before = deduplicator.spent_before();
        // A stop for the budget must not cancel the caller's own token.
        let stop = options.stop.child_token();
        let shared = Shared::new(stop, checkpoints, options.events.as_deref(), options.budget, spent_before)?;
        Ok(Self {
            prepared: prepared.clone(),
            handles: if options.keeps_outputs_inline { Handles::Never } else { Handles::Kept(None) },
            shared: Arc::new(shared),
            results,
            deduplicator,
            jobs: JoinSet::new(),
            held_bytes: 0,
            progress: RunProgress::default(),
            failures: FailureWindow::new(options.max_failure_rate),
            brake: None,
            unfinished: 0,
        })
    }

    /// Runs each of `rows` that has no result yet. It takes rows only as fast as it can start them.
    pub async fn work(
        mut self,
        rows: impl Stream<Item = impl Into<InputRow>>,
        observer: &mut impl Observer,
    ) -> io::Result<RunSummary> {
        let mut rows = pin!(rows.fuse());
        let stop = self.shared.stop.clone();
        loop {
            let is_reading = !rows.is_done() && self.brake.is_none() && !stop.is_cancelled();
            tokio::select! {
                biased;
                Some(first) = self.jobs.join_next() => {
                    let mut ended = Some(first);
                    while let Some(job) = ended {
                        let (result, size) = job.map_err(io::Error::other)?;
                        self.held_bytes -= size;
                        self.finish(result, observer)?;
                        ended = self.jobs.try_join_next();
                    }
                }
                () = stop.cancelled(), if is_reading => {}
                mut next = rows.next(), if is_reading && self.room() > 0 => {
                    // Rows that are skipped take no room, so the count is fixed first.
                    let mut left = self.room();
                    while let Some(row) = next.take() {
                        self.start(row.into(), observer)?;
                        left -= 1;
                        if left > 0 && self.room() > 0 {
                            next = rows.next().now_or_never().flatten();
                        }
                    }
                }
                else => break,
            }
            self.flush(observer)?;
        }
        let is_input_whole = matches!(rows.next().now_or_never(), Some(None));
        self.close(is_input_whole)
    }

    /// How many more jobs may start now.
    fn room(&self) -> usize {
        let may_call = self.prepared.extractor().definition().page.mode().may_call();
        let most_bytes = if may_call { HELD_BYTES } else { HELD_BYTES_WITHOUT_MODEL };
        let concurrency = self.prepared.0.engine.0.options.concurrency;
        if self.held_bytes < most_bytes { concurrency.saturating_sub(self.jobs.len()) } else { 0 }
    }

    fn start(&mut self, row: InputRow, observer: &mut impl Observer) -> io::Result<()> {
        match self.deduplicator.place(row) {
            Placement::Run(placed) => {
                let size = placed.0.document.size();
                self.held_bytes += size;
                let job = run_job(self.prepared.clone(), self.shared.clone(), placed, self.handles);
                self.jobs.spawn(job.map(move |result| (result, size)));
            }
            Placement::Refuse(refusal) => {
                let result =
                    JobResult::refused(&refusal, Some(self.prepared.extractor().reference()), Timestamp::now());
                record_result(&result);
                self.finish(Some(result), observer)?;
            }
            Placement::Skip => self.progress.skipped += 1,
        }
        Ok(())
    }

    fn finish(&mut self, result: Option<JobResult>, observer: &mut impl Observer) -> io::Result<()> {
        let Some(result) = result else {
            self.unfinished += 1;
            return Ok(());
        };
        if let Some(file) = &mut self.results {
            file.write_all(&result.to_json())?;
            file.write_all(b"\n")?;
        }
        self.progress.tally.add(&result);
        if let Some(failures) = self.failures.add(result.extraction_failure()) {
            self.brake.get_or_insert_with(|| reasons::failure_rate(&failures));
        }
        observer.result(&result)
    }

    fn flush(&mut self, observer: &mut impl Observer) -> io::Result<()> {
        if let Some(file) = &mut self.results {
            file.flush()?;
        }
        self.shared.flush_events()?;
        self.progress.spent = self.shared.spent();
        observer.progress(&self.progress)
    }

    fn close(self, is_input_whole: bool) -> io::Result<RunSummary> {
        if self.unfinished == 0 && !self.deduplicator.has_open_jobs() {
            self.shared.remove_checkpoints()?;
        }
        let mut stopped = None;
        if self.unfinished > 0 || !is_input_whole {
            stopped = Some(self.shared.stop_reason().or(self.brake).unwrap_or_else(|| "interrupted".into()));
        }
        let Deduplicator { counts: input, failed_before, .. } = self.deduplicator;
        Ok(RunSummary { progress: self.progress, input, failed_before, stopped })
    }
}

async fn run_job(
    prepared: Prepared,
    shared: Arc<Shared>,
    placed: Box<(Job, OpenJob)>,
    handles: Handles,
) -> Option<JobResult> {
    let (job, OpenJob { digest, checkpoint, stored }) = *placed;
    let host = LocalHost {
        shared: &shared,
        subject: &job.subject,
        key: job.subject.key(),
        digest,
        stored: Mutex::new(stored),
        reservations: Mutex::default(),
    };
    let trace = JobTrace::start(&job.subject, None, None);
    let (checkpoint, stop) = prepared.drive(&job, checkpoint, &host, &trace).await;
    if let Some(Stop::Blocked(reason)) = stop {
        shared.stop_for(reason);
    }
    prepared.finish(&job, digest, &checkpoint, &host, &trace, handles).await
}
