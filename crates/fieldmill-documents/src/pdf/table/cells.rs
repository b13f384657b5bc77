//! Cutting lines into cells. A narrow gap parts cells only where the lines around have a gap in the same place.

use icu_properties::CodePointMapData;
use icu_properties::props::GeneralCategory;

use crate::pdf::geometry::Place;
use crate::pdf::words::{Gap, Line, Word};

/// Rows are at least this far apart, as a multiple of the font's size.
pub(super) const MIN_ROW_PITCH: f32 = 0.9;
/// How many lines above and below a gap are asked whether they have it too.
const WITNESS_LINES: usize = 4;
/// The width from which a gap counts as broad, as a multiple of the font's size.
const BROAD_GAP: f32 = 3.0;
/// Edges that are closer than this, in points, are aligned.
pub(super) const ALIGNED: f32 = 0.7;
/// A row of so many dots leads the eye from one cell to the next.
const LEADER: &str = "....";

pub(super) struct Cell {
    pub words: Vec<Word>,
    pub place: Place,
}

pub(super) struct CellLine {
    pub cells: Vec<Cell>,
    pub place: Place,
    /// Whether the line has several cells, or its cell stands beside one that is centred half a line higher or lower.
    pub is_in_row: bool,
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
    let mut split: Vec<CellLine> = Vec::new();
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
        let mut own = CellLine { is_in_row: cells.len() > 1, cells, place: line.place };
        if let Some(above) = split.last_mut().filter(|above| is_staggered(above, &own)) {
            (above.is_in_row, own.is_in_row) = (true, true);
        }
        split.push(own);
    }
    split
}

/// Whether two lines overlap in height, and their cells stand beside each other.
pub(super) fn is_staggered(upper: &CellLine, lower: &CellLine) -> bool {
    let is_clear = |cell: &Cell| !lower.cells.iter().any(|other| other.overlaps(cell.place));
    lower.place.depth - upper.place.depth < MIN_ROW_PITCH * upper.place.size.min(lower.place.size)
        && upper.cells.iter().all(is_clear)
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
    if word.gap == Gap::Bare && words[1..].iter().any(|other| other.gap == Gap::Cell) {
        return true;
    }
    // Two numbers that fill their cells may have no more than a space between them.
    let is_between_values = || is_value(left.text.chars()) && is_value(word.text.chars());
    if word.gap == Gap::Space && !is_between_values() {
        return false;
    }
    let mut seen = witnesses(lines[..line].iter().rev(), left.place, word);
    seen.extend(witnesses(lines[line + 1..].iter(), left.place, word));
    match word.gap {
        Gap::Bare => !seen.is_empty(),
        Gap::Wide => seen.contains(&Gap::Cell) || seen.len() >= 2,
        _ => seen.len() >= 2,
    }
}

/// The gaps that these lines have between `left` and `word`, up to the first line whose text runs across there.
fn witnesses<'a>(lines: impl Iterator<Item = &'a Line>, left: Place, word: &Word) -> Vec<Gap> {
    let right = word.place;
    let mut start = left.end;
    let mut end = right.start;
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
        let own_left = pair[0].place;
        let own_right = pair[1].place;
        let edges = [own_left.end - left.end, own_right.start - right.start, own_right.end - right.end];
        // The space in "50 000" stands under the gap before a shorter number, but no column ends at its "50".
        if word.gap == Gap::Space && (own_left.end <= left.start || own_right.start >= right.end) {
            continue;
        }
        if word.gap == Gap::Bare
            || own_right.start - own_left.end < BROAD_GAP * left.size
            || edges.iter().any(|offset| offset.abs() < ALIGNED)
        {
            gaps.push(pair[1].gap);
        }
    }
    gaps
}
