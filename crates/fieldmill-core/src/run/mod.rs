//! One job's way from document to outcome, as a state machine.
//!
//! [`Run::poll_action`] says what to do next, and [`Run::handle`] takes in how it went. Nothing here waits or reads
//! a clock.

mod action;
mod cache;
mod calls;
mod conclude;
mod declared;
mod reading;
mod retry;

use crate::CallId;
use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

pub use action::{Action, ActionOutcome, Call, CallContent, CallSpec, Finish, OutputCap, Reply};
use cache::CacheStep;
use jiff::Timestamp;
use reading::Change;

use crate::chunk::{Chunks, Merged};
use crate::schema::list_problems;
use crate::{Checkpoint, Document, Draft, ErrorTag, EventKind, Extractor, Failure, Job, ParsedDocument};

static NO_DOCUMENT: LazyLock<ParsedDocument<'static>> = LazyLock::new(ParsedDocument::default);

pub struct Run<'a> {
    extractor: &'a Extractor,
    job: &'a Job,
    parsed: &'a ParsedDocument<'a>,
    /// The fields that were found without a model.
    draft: Option<&'a Draft>,
    instructions: Cow<'a, str>,
    state: Checkpoint,
    events: Vec<EventKind>,
    cache: CacheStep,
    /// The calls that the driver has been given and has not ended, with their turns.
    in_flight: Vec<(CallId, u32)>,
    last_turn: u32,
    // These three follow from the state and the document.
    change: Change,
    chunks: Option<Box<Chunks<'a>>>,
    merged: Option<Box<Merged>>,
}

impl<'a> Run<'a> {
    /// Starts from `state`, which is `Checkpoint::default()` for a new job. Bad input ends the run at once.
    /// Otherwise it needs [`handle_reading`](Self::handle_reading) before its first action.
    pub fn new(extractor: &'a Extractor, job: &'a Job, state: Checkpoint, now: Timestamp) -> Self {
        let is_new = state == Checkpoint::default();
        let mut run = Self {
            extractor,
            job,
            parsed: &NO_DOCUMENT,
            draft: None,
            instructions: Cow::Borrowed(""),
            last_turn: state.turns,
            state,
            events: Vec::new(),
            cache: CacheStep::first_for(extractor),
            in_flight: Vec::new(),
            change: Change::None,
            chunks: None,
            merged: None,
        };
        if is_new {
            run.events.push(EventKind::RunStart { extractor: extractor.reference().clone() });
        }
        match validate_input(extractor, job).and_then(|()| extractor.instructions(job)) {
            Ok(instructions) => {
                run.instructions = instructions;
                if is_new {
                    run.events.push(EventKind::InputValidated);
                }
            }
            Err(cause) => run.fail(Failure::new(ErrorTag::InputValidationError, cause), now),
        }
        run
    }

    /// `None` while nothing more can start until an action has its outcome.
    pub fn poll_action(&mut self) -> Option<Action> {
        if self.state.is_final() {
            return Some(Action::Done);
        }
        match self.cache {
            CacheStep::Due => {
                self.cache = CacheStep::Asked;
                Some(Action::Lookup)
            }
            CacheStep::Asked => None,
            CacheStep::Passed => self.start_call().map(Action::Call),
        }
    }

    /// A call that was in flight when the job ended is still counted.
    pub fn handle(&mut self, outcome: ActionOutcome<'_>, now: Timestamp) {
        match outcome {
            ActionOutcome::CacheHit(cached) => self.take_from_cache(*cached, now),
            ActionOutcome::CacheMiss => self.cache = CacheStep::Passed,
            ActionOutcome::Replied { call, reply, spec } => {
                self.end_flight(call);
                self.handle_reply(call, reply, spec, now);
            }
            ActionOutcome::Overflowed { call, failure } => {
                self.end_flight(call);
                self.handle_overflow(&call.id, failure, now);
            }
            ActionOutcome::Rejected { call, failure } => self.give_up_on(call, failure, now),
            ActionOutcome::Unanswered { call, cause, were_others_answered } => {
                self.handle_unanswered(call, cause, were_others_answered, now);
            }
            ActionOutcome::OutOfTime => {
                let allowed = self.extractor.definition().quota.max_duration_ms.unwrap_or_default();
                self.state.elapsed_ms = self.state.elapsed_ms.max(allowed);
                self.check_quota(now);
            }
            ActionOutcome::Spent(usage) => self.state.add_spend(usage),
            ActionOutcome::Failed(failure) => self.fail(failure, now),
        }
    }

    /// Fetching the document failed in a way that may pass. Gives how long that has been so.
    pub fn handle_unreachable(&mut self, now: Timestamp) -> Duration {
        now.duration_since(*self.state.unreachable_since.get_or_insert(now)).unsigned_abs()
    }

    /// The events since the last call of this. The closing ones come from the checkpoint.
    pub fn take_events(&mut self) -> Vec<EventKind> {
        std::mem::take(&mut self.events)
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.state
    }

    pub fn into_checkpoint(self) -> Checkpoint {
        self.state
    }

    fn fail(&mut self, failure: Failure, now: Timestamp) {
        self.state.fail(failure, now);
    }
}

fn validate_input(extractor: &Extractor, job: &Job) -> Result<(), String> {
    if let (Document::Input(input), Some(schema)) = (&job.document, extractor.input_schema()) {
        let problems = schema.problems(&input.to_value());
        if !problems.is_empty() {
            return Err(format!("the input does not fit `inputSchema`:{}", list_problems(&problems)));
        }
    }
    extractor.page_options(job).check_for_job(extractor.output_schema().is_some()).map_err(|error| error.to_string())
}

#[cfg(test)]
mod long_tests;
#[cfg(test)]
mod property_tests;
#[cfg(test)]
mod tests;
