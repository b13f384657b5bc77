//! Which call a job makes next, and what that call shows the model.

use std::borrow::Cow;
use std::time::Duration;

use super::{Call, CallContent, CallId, CallSpec, OutputCap, Run};
use crate::checkpoint::OpenCall;
use crate::extractor::About;
use crate::{Prompt, Question, Scan, Tier};

/// One job has at most this many calls in flight, an eighth of a default worker's.
const MAX_CALLS_IN_FLIGHT: usize = 32;

impl Run<'_> {
    pub(super) fn start_call(&mut self) -> Option<Call> {
        if self.in_flight.len() >= self.most_calls_in_flight() {
            return None;
        }
        let is_waiting = |open: &&OpenCall| self.in_flight.iter().all(|(id, _)| *id != open.id);
        let (id, stage) = match self.state.calls.iter().find(is_waiting) {
            Some(open) => (open.id.clone(), open.stage),
            None => {
                let id = self.next_call_id()?;
                self.state.open_call(id.clone());
                (id, self.state.stage)
            }
        };
        let turn = self.in_flight.iter().map(|(_, turn)| *turn).fold(self.last_turn, u32::max) + 1;
        self.in_flight.push((id.clone(), turn));
        Some(Call { question: self.question(&id), id, turn, stage })
    }

    pub(super) fn end_flight(&mut self, call: &Call) {
        self.in_flight.retain(|(id, _)| *id != call.id);
    }

    fn most_calls_in_flight(&self) -> usize {
        let definition = self.extractor.definition();
        // A quota is checked between calls, and a provider's batch holds one call for each job.
        let is_serial = definition.quota.max_cost_usd.is_some()
            || definition.quota.max_tokens.is_some()
            || definition.quota.max_duration_ms.is_some()
            || definition.tier == Tier::Batch;
        // The first chunk goes alone, so that a size or a cap that is too tight is paid for only once.
        if is_serial || self.state.answers.is_empty() { 1 } else { MAX_CALLS_IN_FLIGHT }
    }

    fn next_call_id(&mut self) -> Option<CallId> {
        let size = self.chunk_bytes();
        let is_open = |id: &CallId| self.state.call(id).is_some();
        let id = match &mut self.chunks {
            None => CallId::Whole,
            Some(_) if self.merged.is_some() => CallId::Disputes,
            Some(chunks) if chunks.is_joined() => CallId::Repeats,
            Some(chunks) => chunks.next_call(size, is_open)?,
        };
        (!is_open(&id)).then_some(id)
    }

    pub(super) fn chunk_bytes(&self) -> usize {
        self.state.chunk_bytes.unwrap_or(self.extractor.chunk_bytes())
    }

    fn question(&self, id: &CallId) -> Question {
        let about = match id {
            CallId::Whole => About::Whole,
            CallId::Chunk(_) | CallId::Overlap(_) => About::Chunk,
            CallId::Repeats => About::Repeats,
            CallId::Disputes => {
                let disputes = self.merged.iter().flat_map(|merged| &merged.disputes);
                return Question {
                    about: About::Disputes(disputes.map(|dispute| dispute.path.clone()).collect()),
                    fields: None,
                };
            }
        };
        Question { about, fields: self.declared().and_then(|draft| draft.missing_fields(self.extractor)) }
    }

    /// What the next try of `call` sends. `None` if the job has ended meanwhile.
    pub fn content(&self, call: &Call, spec: CallSpec<'_>) -> Option<CallContent<'_>> {
        let open = self.state.call(&call.id)?;
        let quota = &self.extractor.definition().quota;
        let tokens_left = quota.max_tokens.map_or(u64::MAX, |max| max.saturating_sub(self.state.usage.total_tokens()));
        let (text, scans) = self.shown(&call.id);
        Some(CallContent {
            prompt: Prompt::new(spec.extractor, &self.instructions, spec.framing, text, scans, &open.rejected),
            max_output_tokens: open.cap(spec.cap).min(tokens_left.try_into().unwrap_or(u32::MAX)),
            time_left: quota
                .max_duration_ms
                .map(|max| Duration::from_millis(max.saturating_sub(self.state.elapsed_ms))),
        })
    }

    fn shown(&self, id: &CallId) -> (Cow<'_, str>, &[Scan]) {
        let text = &*self.parsed.text;
        let after_complaint = |shown: String| match &self.state.complaint {
            Some(reason) => {
                format!("[Read with care. An earlier reading of the whole document failed: {reason}]\n{shown}")
            }
            None => shown,
        };
        match id {
            CallId::Whole => (text.into(), &self.parsed.scans),
            CallId::Chunk(excerpt) => (after_complaint(excerpt.shown(text)).into(), excerpt.scans(self.parsed)),
            CallId::Overlap(excerpt) => (after_complaint(excerpt.context(text)).into(), &[]),
            CallId::Repeats => {
                (self.chunks.as_ref().map(|chunks| chunks.repeated_passages()).unwrap_or_default().into(), &[])
            }
            CallId::Disputes => (self.merged.as_ref().map_or("", |merged| &merged.evidence).into(), &[]),
        }
    }

    /// Whether the job still wants a reply to `call`.
    pub fn is_in_flight(&self, call: &Call) -> bool {
        !self.state.is_final() && self.in_flight.iter().any(|(id, _)| *id == call.id)
    }

    /// Whether `call` corrects a reply, or tries another model.
    pub fn is_retry(&self, call: &Call) -> bool {
        self.state.call(&call.id).is_some_and(|open| open.turns > 0)
    }

    /// How many tries of `call` in a row have brought no reply.
    pub fn failed_tries(&self, call: &Call) -> u32 {
        self.state.call(&call.id).map_or(0, |open| open.failed_calls)
    }

    /// Whether one of those tries failed while the model answered others.
    pub fn has_failed_alone(&self, call: &Call) -> bool {
        self.state.call(&call.id).is_some_and(|open| open.strikes > 0)
    }
}

impl OpenCall {
    pub(super) fn cap(&self, limits: OutputCap) -> u32 {
        self.raised_cap.unwrap_or(limits.first).min(limits.highest)
    }
}
