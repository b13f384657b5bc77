//! From an accepted reply to the job's outcome: merging parts, settling disputes, and checking the whole record.

use std::borrow::Cow;
use std::fmt::Write;

use jiff::Timestamp;
use serde_json::Value;

use super::Run;
use super::merge::{Dispute, merge};
use super::seam::marks;
use crate::checkpoint::{Outcome, PartAnswer};
use crate::extractor::dispute_key;
use crate::ground::{self, Locator};
use crate::json::pointer_step;
use crate::schema::list_problems;
use crate::schema::shape::Shapes;
use crate::{
    Conflict, Decoded, Details, Document, ErrorTag, EventKind, Extractor, Failure, Findings, Problem, Schema, excerpt,
};

/// Of the document, on each side of a disputed value.
const CONTEXT_BYTES: usize = 120;

/// The parts' answers as one record that still has disputes.
pub(super) struct Merged {
    output: Value,
    pub disputes: Vec<Dispute>,
    /// What the model reads to settle them.
    pub evidence: String,
}

impl Run<'_> {
    /// Takes in a reply that fits what was `asked`. The error goes back to the model.
    pub(super) fn accept(&mut self, decoded: Decoded, asked: &Extractor, now: Timestamp) -> Result<(), String> {
        let Decoded { output, repairs } = decoded;
        self.check_control_characters(&output, asked)?;
        if let Some(merged) = &self.merged {
            let mut whole = merged.output.clone();
            for Dispute { path, .. } in &merged.disputes {
                let settled =
                    output.get(dispute_key(path)).ok_or_else(|| format!("it lacks `{}`", dispute_key(path)))?;
                whole.pointer_mut(&pointer(path)).into_iter().for_each(|place| *place = settled.clone());
            }
            return self.conclude(Decoded { output: whole, repairs }, now);
        }
        if self.part.is_whole(self.material) {
            return self.conclude(Decoded { output, repairs }, now);
        }
        if self.part.scans(self.material).is_empty() && self.checks_grounding() {
            let text = self.searchable();
            let problems =
                ground::problems(&ground::leaves(asked.output_schema(), &output), &text[self.part.text.clone()]);
            as_correction(&problems)?;
        }
        self.state.read = self.state.read.or_else(|| Some(self.material.digest()));
        self.state.parts.push(PartAnswer { start: self.part.text.start, end: self.part.text.end, output, repairs });
        self.state.start_part();
        self.advance(now);
        Ok(())
    }

    /// With every part answered: ends the job, unless there are disputes to ask about.
    pub(super) fn merge_parts(&mut self, now: Timestamp) {
        let (text, parts, untyped) = (&*self.material.text, &self.state.parts, Shapes::new(&Value::Bool(true)));
        let (output, disputes) = merge(self.extractor.output_schema().map_or(&untyped, Schema::shapes), text, parts);
        if !disputes.is_empty() {
            self.merged = Some(Merged { evidence: evidence(&disputes, text, parts), output, disputes });
        } else if let Err(reason) = self.conclude(Decoded { output, repairs: Vec::new() }, now) {
            let message = format!("the record merged from {} parts cannot be used: {reason}", self.state.parts.len());
            // No one part can be blamed, so a correction is a second reading of them all. Each model gets one.
            self.state.parts.clear();
            let definition = self.extractor.definition();
            if self.state.complaint.take().is_none()
                && definition.max_retries > 0
                && definition.quota.max_turns != Some(1)
            {
                self.events.push(EventKind::OutputRetry { attempt: 1, reason: reason.clone() });
                self.state.complaint = Some(reason);
                return self.advance(now);
            }
            self.give_up_on_model(Failure::new(ErrorTag::OutputValidationError, message), now);
        }
    }

    /// For a record that no model has touched.
    pub(super) fn conclude_found(&mut self, found: &Findings, now: Timestamp) -> Result<(), String> {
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
        let is_searchable = self.material.scans.is_empty();
        self.check(&output, is_searchable && self.checks_grounding())?;

        let definition = self.extractor.definition();
        if definition.spans || self.extractor.has_checked_fields() {
            let (leaves, text) = (self.model_leaves(&output), self.searchable());
            details.ungrounded = ground::ungrounded(&leaves, &text);
            if definition.spans {
                details.spans = ground::spans(&leaves, &text, self.material);
            }
        }
        let disputes = self.merged.take().into_iter().flat_map(|merged| merged.disputes);
        let conflict = |Dispute { path, values }| Conflict {
            path: pointer(&path),
            values: values.into_iter().map(|(_, value)| value).collect(),
        };
        details.conflicts = disputes.map(conflict).collect();
        details.unread = self.material.unread.clone();
        details.parts = self.state.parts.len();
        details.text = definition.include_text.then(|| self.material.text.to_string());
        // A path within a part's list is not the path in the merged one.
        for mut repair in std::mem::take(&mut self.state.parts).into_iter().flat_map(|part| part.repairs) {
            repair.path.clear();
            repairs.extend((!repairs.contains(&repair)).then_some(repair));
        }
        self.succeed(Outcome { output: Some(output), repairs, details, ..Outcome::at(now) });
        Ok(())
    }

    fn succeed(&mut self, outcome: Outcome) {
        self.events.push(EventKind::OutputValidated);
        self.state.outcome = Some(outcome);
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
            problems.extend(ground::problems(&self.model_leaves(output), &self.searchable()));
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
            _ => (&*self.material.text).into(),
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

    /// The material's text, byte for byte, with the escapes of a JSON input blanked.
    fn searchable(&self) -> Cow<'_, str> {
        let text = &*self.material.text;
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

fn pointer(path: &[String]) -> String {
    path.iter().map(|key| pointer_step(key)).collect()
}

fn evidence(disputes: &[Dispute], document: &str, parts: &[PartAnswer]) -> String {
    let locators: Vec<Locator<'_>> = parts.iter().map(|part| Locator::new(&document[part.text()])).collect();
    let mut evidence = String::new();
    for Dispute { path, values } in disputes {
        let _ = writeln!(evidence, "`{}`:", dispute_key(path));
        for (part, value) in values {
            let text = &document[parts[*part].text()];
            let found = marks(value).into_iter().find_map(|mark| locators[*part].find(mark, Default::default(), 0));
            let around = found.map(|found| {
                let (start, end) = (found.start.saturating_sub(CONTEXT_BYTES), found.end + CONTEXT_BYTES);
                let around = &text[text.floor_char_boundary(start)..text.floor_char_boundary(end)];
                format!(", from: …{}…", around.split_whitespace().collect::<Vec<_>>().join(" "))
            });
            let value = excerpt(&value.to_string(), 2000).into_owned();
            let _ =
                writeln!(evidence, "- part {} of {} gave {value}{}", part + 1, parts.len(), around.unwrap_or_default());
        }
    }
    evidence
}
