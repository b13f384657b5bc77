//! Guessing which earlier lines a chunk stands under.
//!
//! A heading is of a rarer kind than the lines under it, so a chunk is shown the latest line of each rare kind. Once an
//! answer has taken a value from a heading, later chunks are also shown the latest line that has the same label.
//! The guess only saves calls. A line too many is harmless, since what the context gives is taken off again, and
//! `overlap.rs` notices a line too few.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::cut::line_around;
use crate::ParsedDocument;

const MAX_LINE_BYTES: usize = 400;
const MAX_LINES: usize = 12;
/// Each label may add a line to every context.
const MAX_LABELS: usize = 8;
/// A label is at most this much of the text before a value.
const LABEL_BYTES: usize = 24;
/// The head of a section may take a few lines, which are all equally rare.
const LINES_PER_RARITY: usize = 4;
/// The search for lines of other kinds stops after so many, which keeps planning linear.
const SEARCH_DEPTH: usize = 200;

/// How a line begins and ends and how many cells it has, whatever its words and numbers are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Layout {
    first_word: WordForm,
    last_word: WordForm,
    cells: usize,
}

/// A word's first few runs of letters, digits and marks: `INV-0042` is `a-9`.
type WordForm = [char; 4];

/// The layout and the opening word, by which `Page 3` differs from `Account 7`.
type LineKind<'a> = (Layout, &'a str);

type Line<'a> = (Range<usize>, LineKind<'a>);

#[derive(Default)]
pub(super) struct Headings<'a> {
    text: &'a str,
    /// The lines that may be headings, in the text's order. The key is how common their layout and their kind are.
    by_rarity: BTreeMap<(u32, u32), Vec<Line<'a>>>,
    /// The texts that stand before a heading's value, such as `Account: `, each with the ends of its occurrences.
    labels: Vec<(&'a str, Vec<usize>)>,
}

impl<'a> Headings<'a> {
    pub fn of(document: &'a ParsedDocument<'_>) -> Self {
        let mut lines = Vec::new();
        let mut layouts: HashMap<Layout, usize> = HashMap::new();
        let mut kinds: HashMap<LineKind<'_>, usize> = HashMap::new();
        let mut end = 0;
        for line in document.text.split_inclusive('\n') {
            let place = end..end + line.len();
            end = place.end;
            if let Some(kind) = kind_of(line)
                && document.scans_in(place.clone()).is_empty()
            {
                *layouts.entry(kind.0).or_default() += 1;
                *kinds.entry(kind).or_default() += 1;
                lines.push((place, kind));
            }
        }
        let mut headings = Self { text: &document.text, ..Self::default() };
        for (place, kind) in lines {
            // The first line is often a table's header, and no other line may take its place.
            let rarity = if place.start == 0 { (0, 0) } else { (1 + layouts[&kind.0].ilog2(), kinds[&kind].ilog2()) };
            headings.by_rarity.entry(rarity).or_default().push((place, kind));
        }
        headings
    }

    /// Notes the label before a value that a heading states at the byte `at`.
    pub fn learn(&mut self, at: usize) {
        let Some(before) = self.text.get(self.text.ceil_char_boundary(at.saturating_sub(LABEL_BYTES))..at) else {
            return;
        };
        // The label keeps the line break before it. A number in it would be another in the next heading.
        let line = &before[before.rfind('\n').unwrap_or(0)..];
        let label = line.rsplit(|c: char| c.is_numeric()).next().unwrap_or_default();
        let is_new = self.labels.iter().all(|(known, _)| *known != label);
        if is_new && !label.trim().is_empty() && self.labels.len() < MAX_LABELS {
            let ends = self.text.match_indices(label).map(|(start, _)| start + label.len()).collect();
            self.labels.push((label, ends));
        }
    }

    /// The lines to show before `overlap`, which take at most `room` bytes. Labelled lines come on top of that.
    pub fn before(&self, overlap: Range<usize>, mut room: usize) -> Vec<Range<usize>> {
        let mut chosen = Vec::new();
        for (_, ends) in &self.labels {
            let latest = ends[..ends.partition_point(|end| *end < overlap.end)].last();
            if let Some(end) = latest.filter(|end| **end < overlap.start) {
                chosen.push(line_around(self.text, *end..*end));
            }
        }
        for lines in self.by_rarity.values() {
            let earlier = &lines[..lines.partition_point(|(place, _)| place.end <= overlap.end)];
            let mut seen = Vec::new();
            for (place, kind) in earlier.iter().rev().take(SEARCH_DEPTH) {
                if seen.len() == LINES_PER_RARITY || chosen.len() == MAX_LINES {
                    break;
                }
                if seen.contains(&kind) {
                    continue;
                }
                seen.push(kind);
                if place.start < overlap.start && place.len() <= room {
                    room -= place.len();
                    chosen.push(place.clone());
                }
            }
        }
        chosen
    }
}

/// `None` for a line that has no word, or that reads as running text.
fn kind_of(line: &str) -> Option<LineKind<'_>> {
    let line = line.trim();
    if line.len() > MAX_LINE_BYTES || !line.contains(char::is_alphabetic) || line.ends_with(['.', ',', ';', '。']) {
        return None;
    }
    let mut words = line.split_whitespace();
    let first = words.next()?;
    let last = words.next_back().unwrap_or_default();
    let layout = Layout { first_word: form(first), last_word: form(last), cells: line.matches(['\t', '|']).count() };
    let opening = first.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    Some((layout, opening))
}

fn form(word: &str) -> WordForm {
    let mut form = WordForm::default();
    let mut length = 0;
    for c in word.chars() {
        let class = match c {
            _ if c.is_alphabetic() => 'a',
            _ if c.is_numeric() => '9',
            mark => mark,
        };
        // Each `#` of a Markdown heading is a level of its own.
        let is_new_run = length == 0 || form[length - 1] != class || class == '#';
        if is_new_run && length < form.len() {
            form[length] = class;
            length += 1;
        }
    }
    form
}
