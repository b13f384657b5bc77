//! The validate-call-retry loop as a state machine.
//!
//! [`Run::question`] says what to ask next and of which model, [`Run::call`] gives the prompt, and the `handle_*` methods report how it went.

mod cache;
mod declared;
mod merge;
mod parts;
mod reading;
mod seam;
mod whole;

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use parts::Part;
use reading::Change;
use whole::Merged;

use crate::checkpoint::Outcome;
use crate::schema::list_problems;
use crate::{
    Checkpoint, Document, ErrorTag, EventKind, Extractor, Failure, Findings, Framing, Job, Material, Mode, Prompt,
    Question, RejectedReply, Usage, decode, excerpt,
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

static NO_MATERIAL: LazyLock<Material<'static>> = LazyLock::new(Material::default);

/// A model's limits on the length of one reply, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputCap {
    pub first: u32,
    /// The cap doubles after each reply that was cut off, up to this.
    pub highest: u32,
}

/// How one model is asked one [`Question`].
#[derive(Clone, Copy)]
pub struct Asking<'a> {
    /// The job's extractor, [narrowed](Extractor::narrowed) to the question.
    pub extractor: &'a Extractor,
    pub framing: &'a Framing,
    pub cap: OutputCap,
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
    material: &'a Material<'a>,
    instructions: Cow<'a, str>,
    state: Checkpoint,
    events: Vec<EventKind>,
    // These follow from the state and the material.
    change: Change,
    part: Part,
    merged: Option<Merged>,
}

impl<'a> Run<'a> {
    /// Starts from `state`, which is `Checkpoint::default()` for a new job. Bad input ends the run at once.
    pub fn new(extractor: &'a Extractor, job: &'a Job, state: Checkpoint, now: Timestamp) -> Self {
        let (material, instructions, part) = (&*NO_MATERIAL, Cow::Borrowed(""), Part::default());
        let mut run = Self {
            extractor,
            job,
            material,
            instructions,
            state,
            events: Vec::new(),
            change: Change::None,
            part,
            merged: None,
        };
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

    /// Works out the part to ask about next.
    fn advance(&mut self, now: Timestamp) {
        let done = self.state.parts.last().map_or(0, |part| part.end);
        self.merged = None;
        if done < self.material.text.len() {
            let size = self.state.part_bytes.unwrap_or(self.extractor.part_bytes());
            self.part = Part::after(self.material, &self.state, size);
        } else {
            self.merge_parts(now);
        }
    }

    /// What the page declared, unless that was everything and it did not hold: then the model reads it all.
    fn declared(&self) -> Option<&'a Findings> {
        let declared = self.material.declared.as_ref();
        declared.filter(|declared| declared.missing_fields(self.extractor).is_some_and(|missing| !missing.is_empty()))
    }

    /// The model to ask next, by its place in the cascade, and what to ask it. `None` once there is an outcome.
    pub fn question(&self) -> Option<(usize, Question)> {
        let question = match &self.merged {
            _ if self.state.is_final() => return None,
            Some(merged) => Question {
                disputed: merged.disputes.iter().map(|dispute| dispute.path.clone()).collect(),
                ..Question::default()
            },
            None => Question {
                is_about_part: !self.part.is_whole(self.material),
                fields: self.declared().and_then(|declared| declared.missing_fields(self.extractor)),
                disputed: Vec::new(),
            },
        };
        Some((self.state.stage, question))
    }

    pub fn call(&self, asking: Asking<'_>) -> Call<'_> {
        let quota = &self.extractor.definition().quota;
        let tokens_left = quota.max_tokens.map_or(u64::MAX, |max| max.saturating_sub(self.state.usage.total_tokens()));
        let (document, scans) = match &self.merged {
            Some(merged) => (merged.evidence.as_str(), &[][..]),
            None => (self.part.shown(self.material), self.part.scans(self.material)),
        };
        Call {
            turn: self.state.turns + 1,
            prompt: Prompt::new(
                asking.extractor,
                &self.instructions,
                asking.framing,
                document,
                scans,
                &self.state.rejected,
            ),
            max_output_tokens: self.current_cap(asking.cap).min(tokens_left.try_into().unwrap_or(u32::MAX)),
            time_left: quota
                .max_duration_ms
                .map(|max| Duration::from_millis(max.saturating_sub(self.state.elapsed_ms))),
        }
    }

    /// `asking` is what the call was made with.
    pub fn handle_reply(&mut self, reply: Reply, asking: Asking<'_>, now: Timestamp) {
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
            Finish::Complete => {
                let decoded = decode(&text, asking.extractor, asking.framing);
                if let Err(reason) = decoded.and_then(|decoded| self.accept(decoded, asking.extractor, now)) {
                    self.reject(excerpt(&text, KEPT_REPLY_BYTES), reason, now);
                }
            }
            Finish::CutOff => self.handle_cut_off(&text, asking.cap, now),
            Finish::Abnormal(why) => {
                self.reject(excerpt(&text, KEPT_CUT_REPLY_BYTES), format!("it stopped early ({why})"), now);
            }
            Finish::Refused(why) => {
                let message = format!("the model declined this document: {}", excerpt(&why, 500));
                self.fail(Failure::new(ErrorTag::RefusalError, message), now);
            }
        }
        self.check_spending(now);
    }

    /// The request did not fit the model. `failure` ends the job if the document cannot be cut any smaller.
    pub fn handle_overflow(&mut self, failure: Failure, now: Timestamp) {
        if !self.split(now) {
            self.fail(failure, now);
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

    /// Fetching the document failed in a way that may pass. Gives how long that has been so.
    pub fn handle_unreachable(&mut self, now: Timestamp) -> Duration {
        now.duration_since(*self.state.unreachable_since.get_or_insert(now)).unsigned_abs()
    }

    pub fn handle_spend(&mut self, usage: Usage) {
        self.state.add_spend(usage);
    }

    pub fn fail(&mut self, failure: Failure, now: Timestamp) {
        self.state.fail(failure, now);
    }

    /// Whether the next call corrects a reply, or tries another model.
    pub fn is_retrying(&self) -> bool {
        self.state.turns > self.state.turns_before
    }

    /// Whether one of the calls that have failed in a row did so while the model answered others.
    pub fn has_failed_alone(&self) -> bool {
        self.state.strikes > 0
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

    /// Makes room for a longer reply, or asks about less of the document, where either can help.
    fn handle_cut_off(&mut self, text: &str, cap: OutputCap, now: Timestamp) {
        let current = self.current_cap(cap);
        let reason = if text.len() - text.trim_end().len() >= RUNAWAY_WHITESPACE_BYTES {
            "it ran on in white space until it was cut off; write compact JSON".into()
        } else {
            let was_raised = self.state.raised_cap.replace(current.saturating_mul(2).min(cap.highest)).is_some();
            let is_last_try = self.state.rejected.len() as u32 >= self.extractor.definition().max_retries;
            // A reply far longer than its document is a model that is looping, which smaller parts only multiply.
            let is_from_the_document = text.len() < 8 * self.part.text.len() || !self.material.scans.is_empty();
            if (was_raised || is_last_try || current == cap.highest)
                && is_from_the_document
                && text.contains('[')
                && self.split(now)
            {
                return;
            }
            format!("it was cut off at the limit of {current} output tokens; write compact JSON")
        };
        self.reject(excerpt(text.trim_end(), KEPT_CUT_REPLY_BYTES), reason, now);
    }

    fn split(&mut self, now: Timestamp) -> bool {
        let Some(size) = self.part.halved(self.material).filter(|_| self.merged.is_none()) else { return false };
        self.state.part_bytes = Some(size);
        self.state.start_part();
        self.advance(now);
        true
    }

    fn reject(&mut self, reply: Cow<'_, str>, reason: String, now: Timestamp) {
        self.state.rejected.push(RejectedReply { reply: reply.into_owned(), reason: reason.clone() });
        let definition = self.extractor.definition();
        let (turns, replies) = (self.state.turns - self.state.turns_before, self.state.rejected.len() as u32);
        let place = match self.merged {
            Some(_) => " on the values that the document's parts disagree about".into(),
            None if self.part.is_whole(self.material) => String::new(),
            None => format!(" for part {} of the document", self.state.parts.len() + 1),
        };
        if definition.quota.max_turns.is_some_and(|max| turns >= max) {
            let message = format!("quota.maxTurns ({turns}) is used up{place}; the last reply: {reason}");
            self.end_with_default(Failure::new(ErrorTag::QuotaExceededError, message), now);
        } else if replies > definition.max_retries {
            let message = format!("no valid record in {turns} replies{place}; the last: {reason}");
            self.give_up_on_model(Failure::new(ErrorTag::OutputValidationError, message), now);
        }
        self.check_spending(now);
        self.events.extend((!self.state.is_final()).then_some(EventKind::OutputRetry { attempt: turns, reason }));
    }

    /// Moves up the cascade, or ends the job if there is no further model.
    fn give_up_on_model(&mut self, failure: Failure, now: Timestamp) {
        if self.state.stage + 1 == self.extractor.definition().model.all().len() {
            return self.end_with_default(failure, now);
        }
        self.state.stage += 1;
        self.state.raised_cap = None;
        self.state.rejected.clear();
        self.advance(now);
    }

    fn end_with_default(&mut self, failure: Failure, now: Timestamp) {
        let output = self.extractor.definition().default_value.clone();
        self.state.outcome = Some(Outcome { output, error: Some(failure), ..Outcome::at(now) });
    }

    fn check_spending(&mut self, now: Timestamp) {
        let (quota, usage) = (&self.extractor.definition().quota, &self.state.usage);
        let spent = if self.state.is_final() {
            return;
        } else if let Some(max) = quota.max_cost_usd.filter(|max| usage.exposure() >= *max) {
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
    let page = extractor.page_options(job);
    page.check(extractor.definition().output_schema.is_some()).map_err(|error| error.to_string())?;
    if page.mode() == Mode::Semantic && page.query().is_none() {
        return Err("`mode: semantic` needs a `query`".into());
    }
    Ok(())
}

#[cfg(test)]
mod long_tests;
#[cfg(test)]
mod tests;
