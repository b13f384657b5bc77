//! The record of a long document, once all of its chunks are joined.

use std::collections::BTreeMap;

use serde_json::Value;

use super::item::{Path, list_at, own_values};
use super::merge::{Dispute, evidence, merge};
use super::overlap::Previous;
use super::repeats::{Repeats, fold};
use super::{Chunks, Excerpt, absent};
use crate::extractor::dispute_key;
use crate::json::pointer;
use crate::schema::shape::Kind;
use crate::{CallId, Conflict, Flag, FlagKind, Repair};

/// A flag names this many of a list's doubtful cuts.
const NAMED_DOUBTS: usize = 10;

/// The chunks' answers as one record, which may still have disputes.
pub(crate) struct Merged {
    pub output: Value,
    pub disputes: Vec<Dispute>,
    /// What the model reads to settle the disputes.
    pub evidence: String,
    /// The items that were kept once, although several chunks gave them.
    pub conflicts: Vec<Conflict>,
    pub flags: Vec<Flag>,
    pub repairs: Vec<Repair>,
    pub chunks: usize,
}

impl Chunks<'_> {
    pub fn is_joined(&self) -> bool {
        self.joined_to() == self.document.text.len()
    }

    /// Whether the model has yet to be asked about items that several chunks gave.
    pub fn has_open_repeats(&self) -> bool {
        !self.answers.contains_key(&CallId::Repeats)
            && self.lists.iter().any(|(path, list)| !self.is_set(path) && !list.repeats_to_ask().is_empty())
    }

    /// What the model reads for [`CallId::Repeats`].
    pub fn repeated_passages(&self) -> String {
        let mut passages = String::new();
        for (path, list) in self.lists.iter().filter(|(path, _)| !self.is_set(path)) {
            list.write_passages(&mut passages, &dispute_key(path), &self.document.text, &self.excerpts());
        }
        passages
    }

    pub fn merge(&self) -> Merged {
        let mut lists = BTreeMap::new();
        let mut conflicts = Vec::new();
        let mut flags = Vec::new();
        let verdicts = self.answers.get(&CallId::Repeats).map_or(&Value::Null, |answer| &answer.output);
        for (path, list) in &self.lists {
            let mut items = list.items.clone();
            let flag = |message: String| Flag::at(FlagKind::Merge, pointer(path), message);
            if !self.is_set(path) {
                match list.judge_repeats(list_at(verdicts, path)) {
                    Repeats::HappenedAgain => {}
                    Repeats::NamedAgain => conflicts.push(Conflict { path: pointer(path), values: fold(&mut items) }),
                    Repeats::Unclear => flags.push(flag(
                        "several chunks gave the same items, and all were kept; `uniqueItems` keeps each once".into(),
                    )),
                }
            }
            if !list.doubts.is_empty() {
                flags.push(flag(doubt_message(&list.doubts)));
            }
            if list.has_repeated_entries && !list.has_repeats_in_one_group && !self.has_sets_in_items(path) {
                flags.push(flag("several chunks gave an item's own list the same entries, and all were kept; `uniqueItems` keeps each once".into()));
            }
            lists.insert(path.clone(), items);
        }
        if self.has_cut_off_text() {
            let message = "a long text runs up to where the document was cut, and may go on: raise `chunkTokens`";
            flags.push(Flag::at(FlagKind::Merge, "", message));
        }

        let outputs: Vec<&Value> = self.joined.iter().map(|reading| &reading.chunk.output).collect();
        let (mut output, disputes) = merge(&outputs, lists);
        // A map's key that only contexts gave is one that the model made up for rows whose heading it was not shown.
        for (path, list) in &self.lists {
            if let Some((key, parent)) = path.split_last().filter(|_| list.was_given && list.items.is_empty())
                && !self.shapes.has_field(key)
                && let Some(Value::Object(map)) = output.pointer_mut(&pointer(parent))
            {
                map.shift_remove(key);
            }
        }
        absent::fill(self.shapes, &self.shapes.root, &mut output);
        let evidence = evidence(&disputes, &self.document.text, &self.excerpts());
        Merged { output, disputes, evidence, conflicts, flags, repairs: self.repairs(), chunks: self.joined.len() }
    }

    fn excerpts(&self) -> Vec<&Excerpt> {
        self.joined.iter().map(|reading| &reading.excerpt).collect()
    }

    /// No chunk can give all of a text that is outside any list and longer than the overlap, if a cut divides it.
    fn has_cut_off_text(&self) -> bool {
        self.joined.array_windows().any(|[last, next]| {
            let previous = Previous::new(&self.document.text, &last.excerpt);
            own_values(&last.chunk.output).into_iter().any(|value| previous.is_cut_off(value, &next.excerpt))
        })
    }

    fn is_set(&self, path: &Path) -> bool {
        self.shapes.at_path(path).is_some_and(|shape| absent::is_set(self.shapes, shape))
    }

    /// Whether the items of the list at `path` have lists of their own that are sets.
    fn has_sets_in_items(&self, path: &Path) -> bool {
        let kind_of = |shape| self.shapes.sole(shape).map(|shape| &shape.kind);
        if let Some(Kind::List(item)) = self.shapes.at_path(path).and_then(kind_of)
            && let Some(Kind::Record(record)) = kind_of(item)
        {
            return record.fields.iter().any(|field| absent::is_set(self.shapes, &field.shape));
        }
        false
    }

    /// Each kind once. A path within a chunk's list is not the path in the joined one, so none is kept.
    fn repairs(&self) -> Vec<Repair> {
        let mut repairs = Vec::new();
        for repair in self.joined.iter().flat_map(|reading| &reading.chunk.repairs) {
            let repair = Repair { kind: repair.kind, path: String::new() };
            if !repairs.contains(&repair) {
                repairs.push(repair);
            }
        }
        repairs
    }
}

fn doubt_message(doubts: &[usize]) -> String {
    let mut doubts = doubts.to_vec();
    doubts.dedup();
    let mut places: Vec<String> = doubts.iter().take(NAMED_DOUBTS).map(usize::to_string).collect();
    if doubts.len() > NAMED_DOUBTS {
        places.push(format!("and {} more", doubts.len() - NAMED_DOUBTS));
    }
    format!(
        "the model's answers do not fit together where the document was cut, so items may be missing, repeated or \
         incomplete from index {}",
        places.join(", ")
    )
}
