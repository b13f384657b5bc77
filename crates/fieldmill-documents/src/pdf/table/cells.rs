//! Cutting lines into cells. A narrow gap parts cells only where the lines around have a gap in the same place.

use icu_properties::CodePointMapData;
use icu_properties::props::GeneralCategory;

use crate::pdf::geometry::Place;
use crate::pdf::words::{Gap, Line, Word};

/// How many lines above and below a gap are asked whether they have it too.
const WITNESS_LINES: usize = 4;
/// As a multiple of the font's size.
const BROAD_GAP: f32 = 3.0;
/// Edges that are closer than this, in points, are aligned.
const ALIGNED: f32 = 0.7;
/// A row of so many dots leads the eye from one cell to the next.
const LEADER: &str = "....";

pub(super) struct Cell {
    pub words: Vec<Word>,
    pub place: Place,
}

pub(super) struct CellLine {
    pub cells: Vec<Cell>,
    pub place: Place,
}

impl Cell {
    pub fn overlaps(&self, other: Place) -> bool {
        self.place.start < other.end && other.start < self.place.end
    }

    pub fn is_label(&self) -> bool {
        self.words.last().is_some_and(|word| word.text.ends_with(':'))
    }

    /// Whether it is a number, an amount or a date. Two of those in one column are never one wrapped cell.
    pub fn is_value(&self) -> bool {
        is_value(self.words.iter().flat_map(|word| word.text.chars()))
    }
}

fn is_value(text: impl Iterator<Item = char> + Clone) -> bool {
    text.clone().filter(|c| c.is_numeric()).count() > text.filter(|c| c.is_alphabetic()).count()
}

pub(super) fn split(lines: Vec<Line>) -> Vec<CellLine> {
    let cuts: Vec<Vec<bool>> = (0..lines.len())
        .map(|line| (0..lines[line].words.len()).map(|word| starts_cell(&lines, line, word)).collect())
        .collect();
    let mut split = Vec::new();
    for (line, cuts) in lines.into_iter().zip(cuts) {
        let mut cells: Vec<Cell> = Vec::new();
        for (word, starts_cell) in line.words.into_iter().zip(cuts) {
            match cells.last_mut() {
                Some(cell) if !starts_cell || is_sign_of(cell, &word) => {
                    cell.place = cell.place.joined(word.place);
                    cell.words.push(word);
                }
                _ => cells.push(Cell { place: word.place, words: vec![word] }),
            }
        }
        split.push(CellLine { cells, place: line.place });
    }
    split
}

/// Accountants set the currency's sign at the left edge of the cell, and the amount at the right.
fn is_sign_of(cell: &Cell, amount: &Word) -> bool {
    let is_sign = |c| CodePointMapData::<GeneralCategory>::new().get(c) == GeneralCategory::CurrencySymbol;
    matches!(&cell.words[..], [only] if only.text.chars().all(is_sign)) && is_value(amount.text.chars())
}

fn starts_cell(lines: &[Line], line: usize, index: usize) -> bool {
    let words = &lines[line].words;
    let (Some(left), word) = (words.get(index.wrapping_sub(1)), &words[index]) else { return true };
    if word.gap == Gap::Cell || (left.text.ends_with(LEADER) && !word.text.starts_with('.')) {
        return true;
    }
    // Two numbers that fill their cells may have no more than a space between them.
    let is_between_values = || is_value(left.text.chars()) && is_value(word.text.chars());
    if word.gap == Gap::Space && !is_between_values() {
        return false;
    }
    let mut seen = witnesses(lines[..line].iter().rev(), left.place, word.place);
    seen.extend(witnesses(lines[line + 1..].iter(), left.place, word.place));
    let sure = seen.iter().filter(|gap| **gap == Gap::Cell).count();
    if word.gap == Gap::Wide { sure >= 1 || seen.len() >= 2 } else { seen.len() >= 2 }
}

/// The gaps that these lines have between `left` and `right`, up to the first line whose text runs across there.
fn witnesses<'a>(lines: impl Iterator<Item = &'a Line>, left: Place, right: Place) -> Vec<Gap> {
    let (mut start, mut end) = (left.end, right.start);
    let mut gaps = Vec::new();
    for line in lines.take(WITNESS_LINES) {
        if line.place.end < end || line.place.start > start {
            continue;
        }
        let is_there =
            |pair: &&[Word]| pair[1].gap > Gap::Space && pair[0].place.end < end && start < pair[1].place.start;
        let Some(pair) = line.words.windows(2).find(is_there) else { break };
        (start, end) = (start.max(pair[0].place.end), end.min(pair[1].place.start));
        // Any space stands under a broad gap by chance, unless the text beside the two is aligned.
        let (own_left, own_right) = (pair[0].place, pair[1].place);
        let edges = [own_left.end - left.end, own_right.start - right.start, own_right.end - right.end];
        if own_right.start - own_left.end < BROAD_GAP * left.size || edges.iter().any(|offset| offset.abs() < ALIGNED) {
            gaps.push(pair[1].gap);
        }
    }
    gaps
}
