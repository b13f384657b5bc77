//! Making one record of the chunks' answers, and finding the single values on which they disagree.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Map, Value};

use super::Excerpt;
use super::item::{Path, is_blank, is_same, marks};
use crate::excerpt;
use crate::extractor::dispute_key;
use crate::ground::{Locator, Spelling};

/// So much of the document is quoted on each side of a disputed value.
const QUOTED_BYTES: usize = 120;

/// A place for which the chunks gave different values.
pub(crate) struct Dispute {
    pub path: Path,
    /// Each value, with the number of a chunk that gave it.
    pub values: Vec<(usize, Value)>,
}

struct Merger {
    lists: BTreeMap<Path, Vec<Value>>,
    disputes: Vec<Dispute>,
}

/// `lists` are joined already. A disputed place holds the first chunk's value until it is settled.
pub(super) fn merge(outputs: &[&Value], lists: BTreeMap<Path, Vec<Value>>) -> (Value, Vec<Dispute>) {
    let mut merger = Merger { lists, disputes: Vec::new() };
    let output = merger.value(outputs.iter().copied().enumerate().collect(), &mut Path::new());
    (output, merger.disputes)
}

impl Merger {
    fn value(&mut self, mut given: Vec<(usize, &Value)>, path: &mut Path) -> Value {
        let blank = given.first().map(|(_, value)| *value);
        given.retain(|(_, value)| !is_blank(value));
        if given.is_empty() {
            return blank.cloned().unwrap_or_default();
        }
        if given.iter().all(|(_, value)| value.is_object()) {
            return self.object(&given, path).into();
        }
        if given.iter().all(|(_, value)| value.is_array())
            && let Some(list) = self.lists.remove(path)
        {
            return list.into();
        }
        let mut values: Vec<(usize, Value)> = Vec::new();
        for (chunk, value) in given {
            if !values.iter().any(|(_, known)| is_same(known, value)) {
                values.push((chunk, value.clone()));
            }
        }
        let first = values[0].1.clone();
        if values.len() > 1 {
            self.disputes.push(Dispute { path: path.clone(), values });
        }
        first
    }

    fn object(&mut self, given: &[(usize, &Value)], path: &mut Path) -> Map<String, Value> {
        let mut merged = Map::new();
        for key in given.iter().filter_map(|(_, value)| value.as_object()).flat_map(Map::keys) {
            if !merged.contains_key(key) {
                let values = given.iter().filter_map(|(chunk, value)| Some((*chunk, value.get(key)?))).collect();
                path.push(key.clone());
                merged.insert(key.clone(), self.value(values, path));
                path.pop();
            }
        }
        merged
    }
}

/// What the model reads to settle `disputes`: each value, and the text around it.
pub(super) fn evidence(disputes: &[Dispute], document: &str, chunks: &[&Excerpt]) -> String {
    let texts: Vec<&str> = chunks.iter().map(|chunk| &document[chunk.overlap..chunk.end]).collect();
    let locators: Vec<Locator<'_>> = texts.iter().map(|text| Locator::new(text)).collect();
    let mut evidence = String::new();
    for Dispute { path, values } in disputes {
        let _ = writeln!(evidence, "`{}`:", dispute_key(path));
        for (chunk, value) in values {
            let shown = excerpt(&value.to_string(), 2000).into_owned();
            let _ = write!(evidence, "- part {} of {} gave {shown}", chunk + 1, chunks.len());
            let text = texts[*chunk];
            if let Some(found) =
                marks(value).into_iter().find_map(|mark| locators[*chunk].find(mark, Spelling::Text, 0))
            {
                let start = text.floor_char_boundary(found.start.saturating_sub(QUOTED_BYTES));
                let end = text.floor_char_boundary(found.end + QUOTED_BYTES);
                let _ =
                    write!(evidence, ", from: …{}…", text[start..end].split_whitespace().collect::<Vec<_>>().join(" "));
            }
            evidence.push('\n');
        }
    }
    evidence
}
