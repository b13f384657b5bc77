//! A job running in the background, for programs that embed the engine.

use std::sync::atomic::{AtomicU64, Ordering};

use fieldmill_core::{Checkpoint, ErrorTag, Event, EventKind, Failure, Job, JobResult, Subject, Usd};
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use crate::finish::Handles;
use crate::{
    Admission, BatchQueue, EventSink, JobControl, JobStore, JobTrace, Prepared, Reservation, Settlement, SharedCache,
    Stop,
};

/// How long the output behind a result's handle is kept.
const HANDLE_TTL: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// A running job. Dropping the handle aborts it.
pub struct Handle {
    events: mpsc::UnboundedReceiver<Event>,
    signal: watch::Sender<Option<ControlSignal>>,
    task: JoinHandle<(JobResult, Checkpoint)>,
    /// Builds a result even if the task itself is lost.
    lost: Box<dyn FnOnce(String) -> (JobResult, Checkpoint) + Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ControlSignal {
    Pause,
    Abort,
}

impl Prepared {
    /// Starts a job on the current Tokio runtime.
    pub fn start(&self, document: impl Into<Job>) -> Handle {
        self.resume(document, Checkpoint::default())
    }

    /// Goes on from where [`Handle::finish`] left the same document, with its turns and cost carried over.
    pub fn resume(&self, document: impl Into<Job>, checkpoint: Checkpoint) -> Handle {
        self.resume_in_trace(document.into(), checkpoint, None)
    }

    /// Resumes the job with its spans under the caller's W3C `traceparent`.
    pub fn resume_in_trace(&self, job: Job, checkpoint: Checkpoint, traceparent: Option<&str>) -> Handle {
        let prepared = self.clone();
        let trace = JobTrace::start(&job.subject, traceparent, None);
        let (event_sender, events) = mpsc::unbounded_channel();
        let (signal, signals) = watch::channel(None);
        let digest = job.digest();
        let subject = job.subject.clone();
        let reference = self.extractor().reference().clone();
        // It ends a copy, so that the checkpoint itself stays open.
        let unfinished = move |checkpoint: &Checkpoint, failure: Failure| {
            let mut ended = checkpoint.clone();
            ended.fail(failure, Timestamp::now());
            JobResult::new(&subject, digest, Some(&reference), 1, &ended).expect("it has just failed")
        };
        let lost = {
            let unfinished = unfinished.clone();
            let last_known = checkpoint.clone();
            move |cause| (unfinished(&last_known, Failure::new(ErrorTag::WorkerCrashError, cause)), last_known)
        };

        let task = tokio::spawn(async move {
            let host = Embedder { subject: &job.subject, events: event_sender, signals, calls: AtomicU64::new(0) };
            if checkpoint != Checkpoint::default() && !checkpoint.is_final() {
                host.emit(EventKind::Resumed);
            }
            let (mut checkpoint, stop) = prepared.drive(&job, checkpoint, &host, &trace).await;
            if stop == Some(Stop::Interrupted(ControlSignal::Abort)) {
                checkpoint.fail(Failure::new(ErrorTag::CancelledError, "the job was aborted"), Timestamp::now());
            }
            let handles = Handles::Kept(Some(HANDLE_TTL));
            if let Some(result) = prepared.finish(&job, digest, &checkpoint, &host, &trace, handles).await {
                return (result, checkpoint);
            }
            let reason = if let Some(Stop::Blocked(reason)) = stop { reason } else { "the job was paused".to_owned() };
            host.emit(EventKind::Paused { reason: reason.clone() });
            let result = unfinished(&checkpoint, Failure::new(ErrorTag::PausedError, reason));
            trace.finish(&result);
            (result, checkpoint)
        });
        Handle { events, signal, task, lost: Box::new(lost) }
    }
}

impl Handle {
    /// `None` once the job has ended and every event has been read.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// The same events as a [`Stream`](futures_util::Stream).
    pub fn events(&mut self) -> impl futures_util::Stream<Item = Event> {
        futures_util::stream::poll_fn(|context| self.events.poll_recv(context))
    }

    /// Drops any call in flight, which then counts as unconfirmed spend. The result is `cancelled`.
    pub fn abort(&self) {
        self.signal.send_replace(Some(ControlSignal::Abort));
    }

    /// Lets a call in flight finish and makes no more. The result is `paused`, unless that call ended the job.
    pub fn pause(&self) {
        self.signal.send_modify(|signal| *signal = (*signal).max(Some(ControlSignal::Pause)));
    }

    pub async fn result(self) -> JobResult {
        self.finish().await.0
    }

    /// The result, and the checkpoint from which a `paused` job can be resumed.
    pub async fn finish(self) -> (JobResult, Checkpoint) {
        let Self { signal: _keeps_the_job_alive, task, lost, .. } = self;
        task.await.unwrap_or_else(|error| lost(error.to_string()))
    }
}

/// The surroundings of a job that keeps nothing and has no budget.
struct Embedder<'a> {
    subject: &'a Subject,
    events: mpsc::UnboundedSender<Event>,
    signals: watch::Receiver<Option<ControlSignal>>,
    calls: AtomicU64,
}

impl Embedder<'_> {
    async fn signalled(&self, at_least: ControlSignal) -> ControlSignal {
        let mut signals = self.signals.clone();
        let signal = signals.wait_for(|signal| *signal >= Some(at_least)).await;
        // The handle has been dropped if there is none.
        signal.ok().and_then(|signal| *signal).unwrap_or(ControlSignal::Abort)
    }
}

impl JobControl for Embedder<'_> {
    type Interrupt = ControlSignal;

    async fn interrupted(&self) -> ControlSignal {
        self.signalled(ControlSignal::Pause).await
    }

    async fn aborted(&self) -> ControlSignal {
        self.signalled(ControlSignal::Abort).await
    }
}

impl JobStore for Embedder<'_> {
    fn has_budget(&self) -> bool {
        false
    }

    async fn reserve(&self, bound: Usd) -> Result<Admission, ControlSignal> {
        Ok(Admission::Granted(Reservation { id: self.calls.fetch_add(1, Ordering::Relaxed), bound }))
    }

    async fn save(&self, _: &Checkpoint, _: Settlement<'_>) -> Result<(), ControlSignal> {
        Ok(())
    }
}

impl EventSink for Embedder<'_> {
    fn emit(&self, kind: EventKind) {
        // Nobody has to read the events.
        let _ = self.events.send(Event::about(self.subject, kind, Timestamp::now()));
    }
}

impl SharedCache for Embedder<'_> {}

impl BatchQueue for Embedder<'_> {}
