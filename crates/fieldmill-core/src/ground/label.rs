//! Telling which of a value's places is the one that a field means: the one beside the field's label.

use std::ops::Range;

use crate::spelling::{CurrencyMark, name_words};

/// A label stands no further than this before its value.
const REACH_BYTES: usize = 120;
/// These words say nothing about which field is meant.
const COMMON_WORDS: [&str; 12] = ["the", "of", "a", "an", "in", "on", "as", "is", "to", "for", "and", "or"];

pub(super) struct Label {
    name: Vec<String>,
    description: Vec<String>,
    /// The name of the object that has the field, which may head a section of the document.
    parent: Vec<String>,
}

impl Label {
    pub fn new(name: &str, description: Option<&str>, parent: &str) -> Self {
        let telling = |text| {
            let mut words = name_words(text);
            if words.len() > 1 {
                words.retain(|word| !COMMON_WORDS.contains(&word.as_str()));
            }
            words
        };
        Self { name: telling(name), description: telling(description.unwrap_or_default()), parent: telling(parent) }
    }

    /// Returns the place that best fits the label. A tie goes to the first.
    pub fn best(&self, text: &str, places: impl Iterator<Item = Range<usize>>) -> Option<Range<usize>> {
        let mut best: Option<(f64, Range<usize>)> = None;
        for place in places {
            let before = labels_of(text, place.start).map(|label| self.fit(label)).fold(0.0, f64::max);
            let fit = before.max(self.fit(noun_after(text, place.end)) / 2.0) + self.fit_of_section(text, place.start);
            if best.as_ref().is_none_or(|(highest, _)| fit > *highest) {
                best = Some((fit, place));
            }
        }
        best.map(|(_, place)| place)
    }

    /// Scores how closely the parent's name precedes the byte `at`. The score is lower than that of any label.
    fn fit_of_section(&self, text: &str, at: usize) -> f64 {
        if self.parent.is_empty() {
            return 0.0;
        }
        let words = name_words(reach_before(text, at));
        let distance = words.iter().rev().position(|word| self.parent.first() == Some(word));
        distance.map_or(0.0, |distance| 0.25 / (1.0 + distance as f64))
    }

    /// Scores a label higher for each of the field's words and lower for other words, so "Total" beats "Total net".
    fn fit(&self, label: &str) -> f64 {
        let words = name_words(label);
        let shared = |own: &[String]| own.iter().filter(|word| words.contains(word)).count() as f64;
        let known = shared(&self.name) + shared(&self.description) / 2.0;
        if known == 0.0 { 0.0 } else { known + 1.0 / (1.0 + words.len() as f64) }
    }
}

/// Returns the possible labels of a value at the byte `at`: the words since the last number on its line, and the cell
/// above it in its column.
fn labels_of(text: &str, at: usize) -> impl Iterator<Item = &str> {
    let near = reach_before(text, at);
    let (earlier, line) = near.rsplit_once('\n').unwrap_or(("", near));
    let beside = &line[line.ceil_char_boundary(line.len().saturating_sub(REACH_BYTES))..];
    // A rate is part of its label, as in "Total with 20% tax".
    let ends_number = |(at, _): &(usize, &str)| {
        !beside[*at..]
            .trim_start_matches(|c: char| c.is_ascii_digit() || ".,".contains(c))
            .trim_start()
            .starts_with('%')
    };
    let beside =
        &beside[beside.rmatch_indices(|c: char| c.is_ascii_digit()).find(ends_number).map_or(0, |(at, _)| at + 1)..];
    // In "2 adults, 2 children" the word before the second number belongs to the first.
    let beside = if beside.trim_end().ends_with([',', ';']) { "" } else { beside };
    let column = line.matches(['\t', '|']).count();
    // A Markdown table has a line of dashes below its header.
    let above = earlier.rsplit('\n').find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
    let in_cell = line.rsplit(['\t', '|']).next().unwrap_or_default().trim();
    let opens_cell = !in_cell.contains(char::is_alphanumeric) || CurrencyMark::of(in_cell).is_some();
    let above = above.split(['\t', '|']).nth(column).filter(|cell| opens_cell && !cell.contains(char::is_numeric));
    [beside].into_iter().chain(above)
}

fn reach_before(text: &str, at: usize) -> &str {
    &text[text.ceil_char_boundary(at.saturating_sub(3 * REACH_BYTES))..at]
}

/// Returns the noun after a value that ends at the byte `at`, as in "2 adults". A word with a colon labels the next
/// value instead.
fn noun_after(text: &str, at: usize) -> &str {
    let rest = text[at..].strip_prefix(' ').unwrap_or_default();
    let (word, beyond) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
    if beyond.starts_with(':') { "" } else { word }
}
