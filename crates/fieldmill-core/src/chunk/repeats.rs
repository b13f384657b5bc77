//! Items that several chunks give, and that no chunk gives twice.
//!
//! A contract's parties are named in every chunk, and a monthly fee is charged in every chunk. Only the model can tell
//! which of the two a repeat is, so it is shown both places at once, and its answer is counted.

use std::collections::HashMap;
use std::fmt::Write;

use serde_json::Value;

use super::cut::line_around;
use super::item::{is_group, items, marks, members, own_values};
use super::{Excerpt, JoinedList};
use crate::excerpt;
use crate::ground::{Locator, Spelling};
use crate::json::canonical;

/// A few repeats show how the model treats a list, and the others follow them.
const ASKED_REPEATS: usize = 5;
/// So much is shown on each side of an item, for its heading and its other lines.
const PASSAGE_REACH: usize = 100;

/// What the model made of a list's repeats.
pub(super) enum Repeats {
    /// Each is one thing, which the document names again.
    NamedAgain,
    /// Each happened as often as it stands there.
    HappenedAgain,
    Unclear,
}

/// What makes two items the same thing. A group is known by its own values, whatever entries it has.
pub(super) fn identity(item: &Value) -> String {
    match item {
        Value::Object(members) if is_group(item) && !own_values(item).is_empty() => canonical(
            members.iter().filter(|(_, value)| !is_group(value)).map(|(key, value)| (key, value.clone())).collect(),
        ),
        _ => canonical(item.clone()),
    }
}

/// The places in `items` of each repeat and of its first occurrence.
pub(super) fn find(items: &[Value]) -> Vec<(usize, usize)> {
    let mut firsts: HashMap<String, usize> = HashMap::new();
    let mut repeats = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let first = *firsts.entry(identity(item)).or_insert(index);
        if first != index {
            repeats.push((first, index));
        }
    }
    repeats
}

/// Whether some group in `list`, at any depth, has an entry twice.
pub(super) fn has_repeats_in_groups(list: &[Value]) -> bool {
    let mut inner_lists = list.iter().flat_map(members).map(items).filter(|entries| !entries.is_empty());
    inner_lists.any(|entries| !find(entries).is_empty() || has_repeats_in_groups(entries))
}

impl JoinedList {
    /// The first repeat of each of the first few items that have any. A model that has listed an item twice in one
    /// answer counts occurrences, so nothing need be asked.
    pub(super) fn repeats_to_ask(&self) -> Vec<(usize, usize)> {
        let mut asked: Vec<(usize, usize)> = Vec::new();
        if !self.has_repeats_in_one_answer {
            for (first, repeat) in find(&self.items) {
                if asked.len() < ASKED_REPEATS && asked.iter().all(|(known, _)| *known != first) {
                    asked.push((first, repeat));
                }
            }
        }
        asked
    }

    /// Adds the passages that state both occurrences of each repeat.
    pub(super) fn write_passages(&self, passages: &mut String, name: &str, text: &str, chunks: &[&Excerpt]) {
        let mut places = Vec::new();
        for index in self.repeats_to_ask().into_iter().flat_map(<[usize; 2]>::from) {
            let item = &self.items[index];
            let chunk = chunks[self.origins[index]];
            let locator = Locator::new(&text[chunk.start..chunk.end]);
            match marks(item).into_iter().find_map(|mark| locator.find_from(mark, Spelling::Text, 0)) {
                Some(found) => {
                    let start = text.floor_char_boundary(chunk.start + found.start.saturating_sub(PASSAGE_REACH));
                    let end = text.floor_char_boundary((chunk.start + found.end + PASSAGE_REACH).min(chunk.end - 1));
                    places.push(line_around(text, start..end.max(start)));
                }
                None => {
                    let item = item.to_string();
                    let _ = writeln!(passages, "[A passage gives this item of `{name}`: {}]", excerpt(&item, 500));
                }
            }
        }
        // No text may be shown twice, or its items would be listed twice.
        let passages_alone = Excerpt::new(text, places, text.len(), text.len()..text.len());
        passages.push_str(&passages_alone.shown(text));
    }

    /// Reads the model's `answer` for the passages.
    pub(super) fn judge_repeats(&self, answer: &[Value]) -> Repeats {
        let given: Vec<String> = answer.iter().map(identity).collect();
        let count = |(first, _): (usize, usize)| {
            let wanted = identity(&self.items[first]);
            given.iter().filter(|given| **given == wanted).count()
        };
        let counts: Vec<usize> = self.repeats_to_ask().into_iter().map(count).collect();
        if counts.iter().all(|count| *count > 1) {
            Repeats::HappenedAgain
        } else if counts.iter().all(|count| *count == 1) {
            Repeats::NamedAgain
        } else {
            Repeats::Unclear
        }
    }
}

/// Keeps each item once, and gives a group the entries of its repeats. Returns the items that were repeated.
pub(super) fn fold(items: &mut Vec<Value>) -> Vec<Value> {
    let repeats = find(items);
    let mut is_repeat = vec![false; items.len()];
    let mut is_repeated = vec![false; items.len()];
    let mut repeated = Vec::new();
    for (first, index) in repeats {
        let repeat = items[index].take();
        is_repeat[index] = true;
        if !std::mem::replace(&mut is_repeated[first], true) {
            repeated.push(repeat.clone());
        }
        if items[first] != repeat {
            add_entries(&mut items[first], repeat);
        }
    }
    let mut is_repeat = is_repeat.into_iter();
    items.retain(|_| is_repeat.next() != Some(true));
    repeated
}

fn add_entries(group: &mut Value, repeat: Value) {
    match (group, repeat) {
        (Value::Array(entries), Value::Array(more)) => entries.extend(more),
        (Value::Object(members), Value::Object(more)) => {
            for (key, value) in more {
                add_entries(members.entry(key).or_insert(Value::Null), value);
            }
        }
        (absent @ Value::Null, value) => *absent = value,
        _ => {}
    }
}
