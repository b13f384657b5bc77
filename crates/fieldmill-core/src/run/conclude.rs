//! From a reply that fits its schema to the job's outcome: checking it, and merging a long document's answers.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{CallId, Run};
use crate::checkpoint::{Answer, Outcome};
use crate::chunk::{Dispute, Excerpt, absent};
use crate::extractor::dispute_key;
use crate::json::pointer;
use crate::schema::list_problems;
use crate::{Conflict, Decoded, Details, Document, Draft, ErrorTag, EventKind, Extractor, Failure, Problem, ground};

impl Run<'_> {
    /// Takes in a reply that fits what was `asked`. The error goes back to the model.
    pub(super) fn accept(
        &mut self,
        id: &CallId,
        decoded: Decoded,
        asked: &Extractor,
        now: Timestamp,
    ) -> Result<(), String> {
        self.check_control_characters(&decoded.output, asked)?;
        match id {
            CallId::Whole => return self.conclude(decoded, now),
            CallId::Disputes => return self.conclude(self.settled_by(decoded)?, now),
            CallId::Chunk(excerpt) => self.check_chunk(excerpt, &decoded.output, asked)?,
            // These answers are only counted, and none of their values goes into the record.
            CallId::Overlap(_) | CallId::Repeats => {}
        }
        let Decoded { output, repairs } = decoded;
        self.add_answer(Answer { call: id.clone(), output, repairs, is_missing: false }, now);
        Ok(())
    }

    fn check_chunk(&self, excerpt: &Excerpt, output: &Value, asked: &Extractor) -> Result<(), String> {
        if !self.extractor.definition().strict_mode {
            return Ok(());
        }
        // Each heading, and the start of the overlap, may show a piece of an item.
        let text = &*self.parsed.text;
        let heading_lines: usize = excerpt.headings.iter().map(|heading| text[heading.clone()].lines().count()).sum();
        let cut_at_start = heading_lines + usize::from(excerpt.start > 0);
        let mut problems = absent::problems_in_items(self.extractor.shapes(), output, cut_at_start);
        if excerpt.scans(self.parsed).is_empty() && self.checks_grounding() {
            let shown = excerpt.shown(text);
            problems.extend(ground::problems(&ground::leaves(asked.output_schema(), output), &self.searchable(&shown)));
        }
        as_correction(&problems)
    }

    /// The merged record, with the model's value in each disputed place.
    fn settled_by(&self, Decoded { output: settled, repairs }: Decoded) -> Result<Decoded, String> {
        let merged = self.merged.as_deref().ok_or("nothing is disputed")?;
        let mut output = merged.output.clone();
        for Dispute { path, .. } in &merged.disputes {
            let value = settled.get(dispute_key(path)).ok_or_else(|| format!("it lacks `{}`", dispute_key(path)))?;
            if let Some(place) = output.pointer_mut(&pointer(path)) {
                *place = value.clone();
            }
        }
        Ok(Decoded { output, repairs })
    }

    pub(super) fn add_answer(&mut self, answer: Answer, now: Timestamp) {
        let answer = Arc::new(answer);
        self.state.close_call(&answer.call);
        self.state.answers.push(answer.clone());
        if let Some(chunks) = &mut self.chunks {
            chunks.add(answer);
        }
        self.merge_if_complete(now);
    }

    /// Once every chunk is joined, this ends the job, unless there is something left to ask about.
    pub(super) fn merge_if_complete(&mut self, now: Timestamp) {
        let is_reading = self.state.calls.iter().any(|open| open.id != CallId::Disputes);
        let Some(chunks) = self.chunks.as_deref().filter(|chunks| chunks.is_joined() && !is_reading) else { return };
        if chunks.has_open_repeats() {
            return;
        }
        let merged = self.merged.insert(Box::new(chunks.merge()));
        if !merged.disputes.is_empty() {
            return;
        }
        let chunks = merged.chunks;
        let output = merged.output.take();
        if let Err(reason) = self.conclude(Decoded { output, repairs: Vec::new() }, now) {
            self.read_again(chunks, reason, now);
        }
    }

    /// No one chunk can be blamed for a merged record, so a correction reads them all again. Each model gets one.
    fn read_again(&mut self, chunks: usize, reason: String, now: Timestamp) {
        self.state.forget_calls();
        self.plan_chunks();
        let definition = self.extractor.definition();
        let may_correct = definition.max_retries > 0 && definition.quota.max_turns != Some(1);
        if self.state.complaint.take().is_none() && may_correct {
            self.events.push(EventKind::OutputRetry { attempt: 1, reason: reason.clone() });
            self.state.complaint = Some(reason);
        } else if !self.move_up_from(self.state.stage, None) {
            let message = format!("the record merged from {chunks} chunks cannot be used: {reason}");
            self.end_with_default(None, Failure::new(ErrorTag::OutputValidationError, message), now);
        }
    }

    /// Checks a record that no model has touched, and ends the job with it.
    pub(super) fn conclude_found(&mut self, found: &Draft, now: Timestamp) -> Result<(), String> {
        self.check(&found.output, false)?;
        let details = Details { sources: found.sources.clone(), ..Details::default() };
        self.succeed(Outcome { output: Some(found.output.clone()), details, ..Outcome::at(now) });
        Ok(())
    }

    fn conclude(&mut self, Decoded { mut output, mut repairs }: Decoded, now: Timestamp) -> Result<(), String> {
        let mut details = Details::default();
        if let Some(declared) = self.declared() {
            output = declared.completed_by(output, self.extractor, &mut details);
        }
        let is_searchable = self.parsed.scans.is_empty();
        self.check(&output, is_searchable && self.checks_grounding())?;

        let definition = self.extractor.definition();
        if definition.spans || self.extractor.has_checked_fields() {
            let leaves = self.model_leaves(&output);
            let text = self.searchable(&self.parsed.text);
            details.ungrounded = ground::ungrounded(&leaves, &text);
            if definition.spans {
                details.spans = ground::spans(&leaves, &text, self.parsed);
            }
        }
        details.unread = self.parsed.unread.clone();
        details.text = definition.include_text.then(|| self.parsed.text.to_string());
        let mut flags = Vec::new();
        if let Some(merged) = self.merged.take() {
            details.parts = merged.chunks;
            details.conflicts = merged.conflicts;
            for Dispute { path, values } in merged.disputes {
                let values = values.into_iter().map(|(_, value)| value).collect();
                details.conflicts.push(Conflict { path: pointer(&path), values });
            }
            repairs.retain(|repair| !merged.repairs.contains(repair));
            repairs.extend(merged.repairs);
            flags = merged.flags;
        }
        self.succeed(Outcome { output: Some(output), repairs, details, flags, ..Outcome::at(now) });
        Ok(())
    }

    fn succeed(&mut self, outcome: Outcome) {
        self.events.push(EventKind::OutputValidated);
        self.state.end(outcome);
    }

    fn check(&self, output: &Value, checks_grounding: bool) -> Result<(), String> {
        if !self.extractor.definition().strict_mode {
            return Ok(());
        }
        let problems = self.extractor.output_schema().map(|schema| schema.problems(output)).unwrap_or_default();
        if !problems.is_empty() {
            return Err(format!("it does not fit the schema:{}", list_problems(&problems)));
        }
        let mut problems = self.extractor.broken_rules(output, self.job);
        if checks_grounding {
            problems.extend(ground::problems(&self.model_leaves(output), &self.searchable(&self.parsed.text)));
        }
        as_correction(&problems)
    }

    fn check_control_characters(&self, output: &Value, asked: &Extractor) -> Result<(), String> {
        if !self.extractor.definition().strict_mode || !ground::has_control_characters(output) {
            return Ok(());
        }
        let leaves = ground::leaves(asked.output_schema(), output);
        // The text of a JSON input has escapes where its strings have the characters.
        let document: Cow<'_, str> = match &self.job.document {
            Document::Input(input) => {
                let input = input.to_value();
                ground::leaves(None, &input)
                    .iter()
                    .filter_map(|leaf| leaf.value.as_str())
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into()
            }
            _ => (&*self.parsed.text).into(),
        };
        as_correction(&ground::control_problems(&leaves, &document))
    }

    fn checks_grounding(&self) -> bool {
        self.extractor.has_checked_fields() && self.extractor.definition().strict_mode
    }

    /// What the page declared need not stand in its text.
    fn model_leaves<'v>(&'v self, output: &'v Value) -> Vec<ground::Leaf<'v>> {
        let mut leaves = ground::leaves(self.extractor.output_schema(), output);
        leaves.retain(|leaf| self.declared().is_none_or(|declared| declared.output.pointer(&leaf.path).is_none()));
        leaves
    }

    /// Some of the document's text, byte for byte, with the escapes of a JSON input blanked.
    fn searchable<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !matches!(self.job.document, Document::Input(_)) || !text.contains('\\') {
            return text.into();
        }
        let escapes = [(r"\\", " \u{0}"), (r"\n", "  "), (r"\r", "  "), (r"\t", "  "), (r"\", " "), ("\u{0}", r"\")];
        escapes.into_iter().fold(text.to_owned(), |text, (escape, blank)| text.replace(escape, blank)).into()
    }
}

fn as_correction(problems: &[Problem]) -> Result<(), String> {
    if problems.is_empty() { Ok(()) } else { Err(format!("it fails these checks:{}", list_problems(problems))) }
}
