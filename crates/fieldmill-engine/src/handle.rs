//! A job running in the background, for programs that embed the engine.

use fieldmill_core::{Checkpoint, ErrorTag, Event, EventKind, Failure, Job, JobResult, Subject, Usage, Usd};
use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use crate::{Host, JobTrace, Prepared, Reservation, Stop};

/// How long the output behind a result's handle is kept.
const HANDLE_LIFE: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// A running job. Dropping the handle aborts it.
pub struct Handle {
    events: mpsc::UnboundedReceiver<Event>,
    wish: watch::Sender<Option<Wish>>,
    task: JoinHandle<(JobResult, Checkpoint)>,
    /// Builds a result even if the task itself is lost.
    lost: Box<dyn FnOnce(String) -> (JobResult, Checkpoint) + Send + Sync>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Wish {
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

    /// With its spans under the caller's W3C `traceparent`.
    pub fn resume_in_trace(&self, job: Job, checkpoint: Checkpoint, traceparent: Option<&str>) -> Handle {
        let (prepared, trace) = (self.clone(), JobTrace::start(&job.subject, traceparent, None));
        let (event_sender, events) = mpsc::unbounded_channel();
        let (wish, wishes) = watch::channel(None);
        let (subject, digest, reference) = (job.subject.clone(), job.digest(), self.extractor().reference().clone());
        // A pause is reported through a copy, so that the checkpoint itself stays open.
        let conclude = move |checkpoint: &Checkpoint, failure: Option<Failure>| {
            let mut ended = checkpoint.clone();
            failure.into_iter().for_each(|failure| ended.fail(failure, Timestamp::now()));
            JobResult::new(&subject, digest, Some(&reference), 1, &ended)
                .expect("a job that did not stop has an outcome")
        };
        let (conclude_lost, last_known) = (conclude.clone(), checkpoint.clone());

        let task = tokio::spawn(async move {
            let mut host = Embedder { subject: &job.subject, events: event_sender, wishes };
            if checkpoint != Checkpoint::default() && !checkpoint.is_final() {
                host.emit(EventKind::Resumed);
            }
            let (mut checkpoint, stop) = prepared.drive(&job, checkpoint, &mut host, &trace).await;
            let pause_reason = match stop {
                Some(Stop::Blocked(reason)) => Some(reason),
                Some(Stop::Interrupted(Wish::Pause)) => Some("the job was paused".to_owned()),
                Some(Stop::Interrupted(Wish::Abort)) => {
                    checkpoint.fail(Failure::new(ErrorTag::CancelledError, "the job was aborted"), Timestamp::now());
                    None
                }
                None => None,
            };
            let paused = pause_reason.clone().map(|reason| EventKind::Paused { reason });
            paused.into_iter().chain(checkpoint.closing_events()).for_each(|event| host.emit(event));
            let mut result =
                conclude(&checkpoint, pause_reason.map(|reason| Failure::new(ErrorTag::PausedError, reason)));
            prepared.set_aside(&job, &mut result, Some(HANDLE_LIFE)).await;
            trace.finish(&result);
            (result, checkpoint)
        });
        let lost = move |cause| {
            (conclude_lost(&last_known, Some(Failure::new(ErrorTag::WorkerCrashError, cause))), last_known)
        };
        Handle { events, wish, task, lost: Box::new(lost) }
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
        self.wish.send_replace(Some(Wish::Abort));
    }

    /// Lets a call in flight finish and makes no more. The result is `paused`, unless that call ended the job.
    pub fn pause(&self) {
        self.wish.send_modify(|wish| *wish = (*wish).max(Some(Wish::Pause)));
    }

    pub async fn result(self) -> JobResult {
        self.finish().await.0
    }

    /// The result, and the checkpoint from which a `paused` job can be resumed.
    pub async fn finish(self) -> (JobResult, Checkpoint) {
        let Self { wish: _keeps_the_job_alive, task, lost, .. } = self;
        task.await.unwrap_or_else(|error| lost(error.to_string()))
    }
}

struct Embedder<'a> {
    subject: &'a Subject,
    events: mpsc::UnboundedSender<Event>,
    wishes: watch::Receiver<Option<Wish>>,
}

impl Embedder<'_> {
    async fn wished(&mut self, at_least: Wish) -> Wish {
        self.wishes.wait_for(|wish| *wish >= Some(at_least)).await.ok().and_then(|wish| *wish).unwrap_or(Wish::Abort)
    }
}

impl Host for Embedder<'_> {
    type Interrupt = Wish;

    async fn reserve(&mut self, _: Usd) -> Result<Reservation, Wish> {
        Ok(Reservation::Granted)
    }

    async fn save(&mut self, _: &Checkpoint, _: Usage, _: &str) -> Result<(), Wish> {
        Ok(())
    }

    async fn interrupted(&mut self) -> Wish {
        self.wished(Wish::Pause).await
    }

    async fn aborted(&mut self) -> Wish {
        self.wished(Wish::Abort).await
    }

    fn emit(&mut self, kind: EventKind) {
        // Nobody has to read the events.
        let _ = self.events.send(Event::about(self.subject, kind, Timestamp::now()));
    }
}
