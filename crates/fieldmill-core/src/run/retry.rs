//! What follows a reply that cannot be used: a correction, a higher cap, smaller chunks, the next model, or the end.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;

use super::{Call, CallId, CallSpec, Finish, OutputCap, Reply, Run};
use crate::checkpoint::{Answer, Outcome};
use crate::chunk::cut;
use crate::{ErrorTag, EventKind, Failure, RejectedReply, decode, excerpt};

/// Enough to show a model its mistake, while a checkpoint stays small.
const KEPT_REPLY_BYTES: usize = 16 * 1024;
/// A reply that was cut off is mostly good, and sending it back would only double its price.
const KEPT_CUT_REPLY_BYTES: usize = 512;
/// A model that ends on this much white space was looping, and would fill any cap.
const RUNAWAY_WHITESPACE_BYTES: usize = 100;
/// A reply this many times as long as its text comes from a model that is looping, which smaller chunks only multiply.
const RUNAWAY_LENGTH_FACTOR: usize = 8;
/// With a tenth of calls failing at random, one job in 10^8 fails this often in a row.
const MAX_FAILED_CALLS: u32 = 8;
/// One strike could be the start of an outage; three are not.
const MAX_STRIKES: u32 = 3;

impl Run<'_> {
    pub(super) fn handle_reply(&mut self, call: &Call, reply: Reply, spec: CallSpec<'_>, now: Timestamp) {
        let Reply { text, thinking, finish, usage, model, elapsed } = reply;
        let Call { id, turn, .. } = call;
        self.state.turns += 1;
        self.state.usage += usage;
        self.state.elapsed_ms += elapsed.as_millis() as u64;
        self.state.model = Some(model);
        self.last_turn = self.last_turn.max(*turn);
        if let Some(text) = thinking {
            self.events.push(EventKind::Thinking { turn: *turn, text });
        }
        self.events.push(EventKind::AssistantText { turn: *turn, text: text.clone() });
        self.events.push(EventKind::Usage { turn: *turn, usage });

        let Some(open) = self.state.call_mut(id) else { return };
        open.turns += 1;
        open.failed_calls = 0;
        open.strikes = 0;
        match finish {
            Finish::Complete => {
                let decoded = decode(&text, spec.extractor, spec.framing);
                if let Err(reason) = decoded.and_then(|decoded| self.accept(id, decoded, spec.extractor, now)) {
                    self.reject(id, excerpt(&text, KEPT_REPLY_BYTES), reason, now);
                }
            }
            Finish::CutOff => self.handle_cut_off(id, &text, spec.cap, now),
            Finish::Abnormal(why) => {
                self.reject(id, excerpt(&text, KEPT_CUT_REPLY_BYTES), format!("it stopped early ({why})"), now);
            }
            Finish::Refused(_) if !self.is_essential(id) => self.add_answer(Answer::missing(id), now),
            Finish::Refused(why) => {
                let message = format!("the model declined this document: {}", excerpt(&why, 500));
                self.fail(Failure::new(ErrorTag::RefusalError, message), now);
            }
        }
        self.check_quota(now);
    }

    pub(super) fn handle_overflow(&mut self, id: &CallId, failure: Failure, now: Timestamp) {
        if self.state.call(id).is_none() {
            return;
        }
        if !self.is_essential(id) {
            self.add_answer(Answer::missing(id), now);
        } else if !self.split(id) {
            self.fail(failure, now);
        }
    }

    pub(super) fn handle_unanswered(&mut self, call: &Call, cause: &str, were_others_answered: bool, now: Timestamp) {
        let Some(open) = self.state.call_mut(&call.id) else { return };
        open.failed_calls += 1;
        open.strikes += u32::from(were_others_answered);
        if open.failed_calls >= MAX_FAILED_CALLS && open.strikes >= MAX_STRIKES {
            let calls = open.failed_calls;
            let message = format!("{calls} calls in a row failed while the model answered others; the last: {cause}");
            self.give_up_on(call, Failure::new(ErrorTag::ModelError, message), now);
        }
    }

    /// Ends the job, unless the call only checks a join. That join is then flagged.
    pub(super) fn give_up_on(&mut self, call: &Call, failure: Failure, now: Timestamp) {
        self.end_flight(call);
        if self.state.call(&call.id).is_some() && !self.is_essential(&call.id) {
            self.add_answer(Answer::missing(&call.id), now);
        } else {
            self.fail(failure, now);
        }
    }

    fn is_essential(&self, id: &CallId) -> bool {
        self.chunks.as_ref().is_none_or(|chunks| chunks.is_essential(id))
    }

    /// The text that a call is about, if asking about less of it is possible.
    fn divisible_text(&self, id: &CallId) -> Option<Range<usize>> {
        match id {
            CallId::Whole => Some(0..self.parsed.text.len()),
            CallId::Chunk(excerpt) if self.is_essential(id) => Some(excerpt.start..excerpt.end),
            CallId::Chunk(_) | CallId::Overlap(_) | CallId::Repeats | CallId::Disputes => None,
        }
    }

    /// Makes room for a longer reply, or asks about less of the document, where either can help.
    fn handle_cut_off(&mut self, id: &CallId, text: &str, limits: OutputCap, now: Timestamp) {
        let kept = excerpt(text.trim_end(), KEPT_CUT_REPLY_BYTES);
        if text.len() - text.trim_end().len() >= RUNAWAY_WHITESPACE_BYTES {
            return self.reject(
                id,
                kept,
                "it ran on in white space until it was cut off; write compact JSON".into(),
                now,
            );
        }
        let Some(open) = self.state.call_mut(id) else { return };
        let cap = open.cap(limits);
        let raised = cap.saturating_mul(2).min(limits.highest);
        let was_raised = open.raised_cap.replace(raised).is_some();
        let is_last_try = open.rejected.len() as u32 >= self.extractor.definition().max_retries;
        if open.stage == self.state.stage {
            self.state.raised_cap = self.state.raised_cap.max(Some(raised));
        }
        let is_from_the_document = !self.parsed.scans.is_empty()
            || self.divisible_text(id).is_some_and(|shown| text.len() < RUNAWAY_LENGTH_FACTOR * shown.len());
        let has_no_room = was_raised || is_last_try || cap == limits.highest;
        if has_no_room && is_from_the_document && text.contains('[') && self.split(id) {
            return;
        }
        self.reject(id, kept, format!("it was cut off at the limit of {cap} output tokens; write compact JSON"), now);
    }

    /// Replaces the call with calls about smaller chunks. False if its text cannot be cut any smaller.
    fn split(&mut self, id: &CallId) -> bool {
        let Some(size) = self.divisible_text(id).and_then(|text| cut::halved(self.parsed, text)) else { return false };
        self.state.chunk_bytes = Some(size.min(self.chunk_bytes()));
        self.state.close_call(id);
        match (&mut self.chunks, id) {
            (Some(chunks), CallId::Chunk(excerpt)) => chunks.remove(excerpt),
            _ => self.plan_chunks(),
        }
        true
    }

    fn reject(&mut self, id: &CallId, reply: Cow<'_, str>, reason: String, now: Timestamp) {
        let Some(open) = self.state.call_mut(id) else { return };
        open.rejected.push(RejectedReply { reply: reply.into_owned(), reason: reason.clone() });
        let definition = self.extractor.definition();
        let turns = open.turns;
        let stage = open.stage;
        let is_out_of_turns = definition.quota.max_turns.is_some_and(|max| turns >= max);
        let is_out_of_retries = open.rejected.len() as u32 > definition.max_retries;
        if (is_out_of_turns || is_out_of_retries) && !self.is_essential(id) {
            return self.add_answer(Answer::missing(id), now);
        }
        if is_out_of_turns {
            let message = format!("quota.maxTurns ({turns}) is used up{}; the last reply: {reason}", self.place_of(id));
            self.end_with_default(Some(id), Failure::new(ErrorTag::QuotaExceededError, message), now);
        } else if is_out_of_retries && !self.move_up_from(stage, Some(id)) {
            let message = format!("no valid record in {turns} replies{}; the last: {reason}", self.place_of(id));
            self.end_with_default(Some(id), Failure::new(ErrorTag::OutputValidationError, message), now);
        }
        self.check_quota(now);
        if !self.state.is_final() {
            self.events.push(EventKind::OutputRetry { attempt: turns, reason });
        }
    }

    /// The words that tell a user which call failed.
    fn place_of(&self, id: &CallId) -> String {
        match id {
            CallId::Chunk(excerpt) => {
                let line = 1 + self.parsed.text[..excerpt.start].matches('\n').count();
                format!(" for the chunk that starts in line {line} of the document")
            }
            CallId::Disputes => " on the values that the document's chunks disagree about".into(),
            CallId::Whole | CallId::Overlap(_) | CallId::Repeats => String::new(),
        }
    }

    /// Gives the call, and every call that starts later, to the model after `stage`. False if there is none.
    pub(super) fn move_up_from(&mut self, stage: usize, id: Option<&CallId>) -> bool {
        let next = stage + 1;
        if next >= self.extractor.definition().model.all().len() {
            return false;
        }
        if next > self.state.stage {
            self.state.stage = next;
            self.state.raised_cap = None;
        }
        if let Some(open) = id.and_then(|id| self.state.call_mut(id)) {
            open.stage = next;
            open.raised_cap = None;
            open.rejected.clear();
        }
        true
    }

    /// The replies that were rejected for the call `id` go into the job's dead letter.
    pub(super) fn end_with_default(&mut self, id: Option<&CallId>, failure: Failure, now: Timestamp) {
        let output = self.extractor.definition().default_value.clone();
        let rejected = id.and_then(|id| self.state.call(id)).map(|open| open.rejected.clone()).unwrap_or_default();
        self.state.end(Outcome { output, error: Some(failure), rejected, ..Outcome::at(now) });
    }

    pub(super) fn check_quota(&mut self, now: Timestamp) {
        let quota = &self.extractor.definition().quota;
        let usage = &self.state.usage;
        let spent = if let Some(max) = quota.max_cost_usd.filter(|max| usage.exposure() >= *max) {
            format!("quota.maxCostUsd ({max})")
        } else if let Some(max) = quota.max_tokens.filter(|max| usage.total_tokens() >= *max) {
            format!("quota.maxTokens ({max})")
        } else if let Some(max) = quota.max_duration_ms.filter(|max| self.state.elapsed_ms >= *max) {
            format!("quota.maxDurationMs ({max})")
        } else {
            return;
        };
        let message = format!("{spent} is used up without a valid record");
        self.fail(Failure::new(ErrorTag::QuotaExceededError, message), now);
    }
}
