//! The validate-call-retry loop as a state machine.
//!
//! [`Run::poll`] says what to do next, and the `handle_*` methods report how it went.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;

use crate::checkpoint::Outcome;
use crate::schema::list_problems;
use crate::{
    Checkpoint, Decoded, Document, ErrorTag, EventKind, Extractor, Failure, Framing, Job, Prompt, RejectedReply, Usage,
    decode, excerpt,
};

/// Enough to show a model its mistake, while a checkpoint stays small.
const KEPT_REPLY_BYTES: usize = 16 * 1024;
/// A reply that was cut off is mostly good, and sending it back would only double its price.
const KEPT_CUT_REPLY_BYTES: usize = 512;
/// A model that ends on this much white space was looping, and would fill any cap.
const RUNAWAY_WHITESPACE_BYTES: usize = 100;
/// With a tenth of calls failing at random, one job in 10^8 fails this often in a row.
const MAX_FAILED_CALLS: u32 = 8;
/// One strike could be the start of an outage; three are not.
const MAX_STRIKES: u32 = 3;

/// A model's limits on the length of one reply, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputCap {
    pub first: u32,
    /// The cap doubles after each reply that was cut off, up to this.
    pub highest: u32,
}

#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Call(Call<'a>),
    /// The checkpoint holds the outcome.
    Done,
}

#[derive(Debug, PartialEq)]
pub struct Call<'a> {
    pub turn: u32,
    pub prompt: Prompt<'a>,
    pub max_output_tokens: u32,
    /// What `quota.maxDurationMs` has left.
    pub time_left: Option<Duration>,
}

/// Why the model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    Complete,
    CutOff,
    Refused(String),
    /// Any other reason; the text is not to be trusted.
    Abnormal(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub text: String,
    pub thinking: Option<String>,
    pub finish: Finish,
    pub usage: Usage,
    pub model: String,
    pub elapsed: Duration,
}

/// One job's way from document to outcome.
pub struct Run<'a> {
    extractor: &'a Extractor,
    job: &'a Job,
    instructions: Cow<'a, str>,
    state: Checkpoint,
    events: Vec<EventKind>,
}

impl<'a> Run<'a> {
    /// Starts from `state`, which is `Checkpoint::default()` for a new job. Bad input ends the run at once.
    pub fn new(extractor: &'a Extractor, job: &'a Job, state: Checkpoint, now: Timestamp) -> Self {
        let mut run = Self { extractor, job, instructions: Cow::Borrowed(""), state, events: Vec::new() };
        let is_new = run.state == Checkpoint::default();
        if is_new {
            run.events.push(EventKind::RunStart { extractor: extractor.reference().clone() });
        }
        match validate_input(extractor, job).and_then(|()| extractor.instructions(job)) {
            Ok(instructions) => {
                run.instructions = instructions;
                run.events.extend(is_new.then_some(EventKind::InputValidated));
            }
            Err(cause) => run.fail(Failure::new(ErrorTag::InputValidationError, cause), now),
        }
        run
    }

    pub fn poll(&self, framing: &Framing, cap: OutputCap) -> Step<'_> {
        if self.state.is_final() {
            return Step::Done;
        }
        let quota = &self.extractor.definition().quota;
        let tokens_left = quota.max_tokens.map_or(u64::MAX, |max| max.saturating_sub(self.state.usage.total_tokens()));
        let document = self.job.document.text();
        Step::Call(Call {
            turn: self.state.turns + 1,
            prompt: Prompt::new(self.extractor, &self.instructions, framing, document, &self.state.rejected),
            max_output_tokens: self.current_cap(cap).min(tokens_left.try_into().unwrap_or(u32::MAX)),
            time_left: quota
                .max_duration_ms
                .map(|max| Duration::from_millis(max.saturating_sub(self.state.elapsed_ms))),
        })
    }

    /// `framing` and `cap` are those that the call was polled with.
    pub fn handle_reply(&mut self, reply: Reply, framing: &Framing, cap: OutputCap, now: Timestamp) {
        let Reply { text, thinking, finish, usage, model, elapsed } = reply;
        self.state.turns += 1;
        self.state.usage += usage;
        self.state.elapsed_ms += elapsed.as_millis() as u64;
        self.state.model = Some(model);
        (self.state.failed_calls, self.state.strikes) = (0, 0);

        let turn = self.state.turns;
        self.events.extend(thinking.map(|text| EventKind::Thinking { turn, text }));
        self.events.push(EventKind::AssistantText { turn, text: text.clone() });
        self.events.push(EventKind::Usage { turn, usage });

        match finish {
            Finish::Complete => match decode(&text, self.extractor, framing) {
                Ok(Decoded { output, repairs }) => {
                    self.events.push(EventKind::OutputValidated);
                    self.state.outcome = Some(Outcome { output: Some(output), error: None, repairs, finished_at: now });
                }
                Err(reason) => self.reject(excerpt(&text, KEPT_REPLY_BYTES), reason, now),
            },
            Finish::CutOff => {
                let reason = self.raise_cap(&text, cap);
                self.reject(excerpt(text.trim_end(), KEPT_CUT_REPLY_BYTES), reason, now);
            }
            Finish::Abnormal(why) => {
                self.reject(excerpt(&text, KEPT_CUT_REPLY_BYTES), format!("it stopped early ({why})"), now);
            }
            Finish::Refused(why) => {
                let message = format!("the model declined this document: {}", excerpt(&why, 500));
                self.fail(Failure::new(ErrorTag::RefusalError, message), now);
            }
        }
    }

    /// A call brought no reply. That is waiting, unless it keeps happening while the model answers others.
    pub fn handle_failed_call(&mut self, cause: &str, model_answered_others: bool, now: Timestamp) {
        self.state.failed_calls += 1;
        self.state.strikes += u32::from(model_answered_others);
        if self.state.failed_calls >= MAX_FAILED_CALLS && self.state.strikes >= MAX_STRIKES {
            let calls = self.state.failed_calls;
            let message = format!("{calls} calls in a row failed while the model answered others; the last: {cause}");
            self.fail(Failure::new(ErrorTag::ModelError, message), now);
        }
    }

    /// A call used up what `quota.maxDurationMs` had left.
    pub fn handle_out_of_time(&mut self, now: Timestamp) {
        self.state.elapsed_ms = self.extractor.definition().quota.max_duration_ms.unwrap_or(self.state.elapsed_ms);
        self.check_spending(now);
    }

    pub fn handle_spend(&mut self, usage: Usage) {
        self.state.add_spend(usage);
    }

    pub fn fail(&mut self, failure: Failure, now: Timestamp) {
        self.state.fail(failure, now);
    }

    pub fn failed_calls(&self) -> u32 {
        self.state.failed_calls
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

    fn current_cap(&self, cap: OutputCap) -> u32 {
        self.state.raised_cap.unwrap_or(cap.first).min(cap.highest)
    }

    /// Makes room for a longer reply where that can help, and says what went wrong.
    fn raise_cap(&mut self, text: &str, cap: OutputCap) -> String {
        let current = self.current_cap(cap);
        if text.len() - text.trim_end().len() >= RUNAWAY_WHITESPACE_BYTES {
            return "it ran on in white space until it was cut off; write compact JSON".into();
        }
        self.state.raised_cap = Some(current.saturating_mul(2).min(cap.highest));
        format!("it was cut off at the limit of {current} output tokens; write compact JSON")
    }

    fn reject(&mut self, reply: Cow<'_, str>, reason: String, now: Timestamp) {
        self.state.rejected.push(RejectedReply { reply: reply.into_owned(), reason: reason.clone() });
        let definition = self.extractor.definition();
        let turns = self.state.turns;
        let failure = if definition.quota.max_turns.is_some_and(|max| turns >= max) {
            Failure::new(
                ErrorTag::QuotaExceededError,
                format!("quota.maxTurns ({turns}) is used up; the last reply: {reason}"),
            )
        } else if turns > definition.max_retries {
            Failure::new(
                ErrorTag::OutputValidationError,
                format!("no valid record in {turns} replies; the last: {reason}"),
            )
        } else {
            self.check_spending(now);
            self.events.extend((!self.state.is_final()).then_some(EventKind::OutputRetry { attempt: turns, reason }));
            return;
        };
        let output = definition.default_value.clone();
        self.state.outcome = Some(Outcome { output, error: Some(failure), repairs: Vec::new(), finished_at: now });
    }

    fn check_spending(&mut self, now: Timestamp) {
        let (quota, usage) = (&self.extractor.definition().quota, &self.state.usage);
        let spent = if let Some(max) = quota.max_cost_usd.filter(|max| usage.exposure() >= *max) {
            format!("quota.maxCostUsd ({max})")
        } else if let Some(max) = quota.max_tokens.filter(|max| usage.total_tokens() >= *max) {
            format!("quota.maxTokens ({max})")
        } else if let Some(max) = quota.max_duration_ms.filter(|max| self.state.elapsed_ms >= *max) {
            format!("quota.maxDurationMs ({max})")
        } else {
            return;
        };
        self.fail(
            Failure::new(ErrorTag::QuotaExceededError, format!("{spent} is used up without a valid record")),
            now,
        );
    }
}

fn validate_input(extractor: &Extractor, job: &Job) -> Result<(), String> {
    if let (Document::Input(input), Some(schema)) = (&job.document, extractor.input_schema()) {
        let problems = schema.problems(&input.to_value());
        if !problems.is_empty() {
            return Err(format!("the input does not fit `inputSchema`:{}", list_problems(&problems)));
        }
    }
    // A model given nothing makes a record up.
    if job.document.text().trim().is_empty() { Err("the document is empty".into()) } else { Ok(()) }
}

#[cfg(test)]
mod tests;
