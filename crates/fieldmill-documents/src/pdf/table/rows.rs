//! Joining the lines of a table into rows, so that the text of a wrapped cell stays together.
//!
//! Two rows that are joined by mistake mislead more than one row that is left in two lines, so lines are joined only
//! where ruled lines, the spacing or the wrapping itself show that they belong together.

use std::ops::{Range, RangeInclusive};

use super::cells::{Cell, CellLine};
use super::columns::Columns;
use crate::pdf::geometry::{Place, Rulings};

/// As multiples of the font's size: the most that the lines of one cell are apart, and the least that rows are.
const MAX_LINE_PITCH: f32 = 1.65;
const MIN_ROW_PITCH: f32 = 0.9;
/// Lines that are closer than the table's rows by this share of the font's size are closer on purpose.
const PADDING: f32 = 0.1;
const MAX_ROW_LINES: usize = 80;

pub(super) fn is_close(one: Place, other: Place) -> bool {
    (one.depth - other.depth).abs() <= MAX_LINE_PITCH * one.size.max(other.size)
}

/// Each row has a cell for each column, and each of those has its lines from the top down.
pub(super) fn join_wrapped(lines: Vec<CellLine>, columns: &Columns, rulings: &Rulings) -> Vec<Vec<Vec<Cell>>> {
    let table = Lines::new(&lines, columns, rulings);
    let (starts_row, spans) = (table.row_starts(), table.spans);
    let mut rows: Vec<Vec<Vec<Cell>>> = Vec::new();
    for ((line, spans), starts_row) in lines.into_iter().zip(spans).zip(starts_row) {
        if starts_row {
            rows.push((0..columns.len()).map(|_| Vec::new()).collect());
        }
        let Some(row) = rows.last_mut() else { continue };
        let mut last = None;
        for (cell, span) in line.cells.into_iter().zip(spans) {
            // Two cells of one line stay apart, even where the table's columns have no room for both.
            let column = last.map_or(*span.start(), |last: usize| (last + 1).max(*span.start()));
            row.resize_with(row.len().max(column + 1), Vec::new);
            row[column].push(cell);
            last = Some(column);
        }
    }
    rows
}

struct Lines<'a> {
    lines: &'a [CellLine],
    columns: &'a Columns,
    /// The columns of each cell of each line.
    spans: Vec<Vec<RangeInclusive<usize>>>,
    /// Whether a ruled line runs above each line. The first counts as ruled.
    is_ruled: Vec<bool>,
}

impl<'a> Lines<'a> {
    fn new(lines: &'a [CellLine], columns: &'a Columns, rulings: &Rulings) -> Self {
        let spans = lines.iter().map(|line| line.cells.iter().map(|cell| columns.span(cell.place)).collect()).collect();
        let is_ruled = |pair: &[CellLine]| {
            pair[1].cells.iter().any(|cell| {
                let above = pair[0].cells.iter().find(|above| above.overlaps(cell.place));
                rulings.parts_lines(above.map_or(pair[0].place, |above| above.place), cell.place)
            })
        };
        Self { lines, columns, spans, is_ruled: [true].into_iter().chain(lines.windows(2).map(is_ruled)).collect() }
    }

    /// The cells of these lines from the top down, each with its columns.
    fn cells(&self, lines: Range<usize>) -> impl DoubleEndedIterator<Item = (&'a Cell, &RangeInclusive<usize>)> {
        lines.flat_map(|line| self.lines[line].cells.iter().zip(&self.spans[line]))
    }

    /// How far a line is below the one before it, as a multiple of the font's size.
    fn pitch(&self, line: usize) -> f32 {
        let (above, own) = (self.lines[line - 1].place, self.lines[line].place);
        (own.depth - above.depth) / own.size.max(above.size)
    }

    fn row_starts(&self) -> Vec<bool> {
        let count = self.lines.len();
        let mut starts_row = vec![true; count];
        let ruled: Vec<usize> = (0..count).filter(|line| self.is_ruled[*line]).chain([count]).collect();
        for band in ruled.windows(2).map(|ends| ends[0]..ends[1]) {
            let has_ruled_rows = ruled.len() > 3 || (ruled.len() == 3 && band.start == 0);
            if has_ruled_rows && self.is_one_ruled_row(band.clone()) {
                starts_row[band.start + 1..band.end].fill(false);
            }
        }

        let is_surely_row = |line: &usize| self.is_ruled[*line] || self.clash(line - 1..*line, *line..line + 1);
        let mut row_pitches: Vec<f32> = (1..count).filter(is_surely_row).map(|line| self.pitch(line)).collect();
        row_pitches.sort_by(f32::total_cmp);
        let widest = (1..count).map(|line| self.pitch(line)).fold(0.0, f32::max);
        let row_pitch = row_pitches.get(row_pitches.len() / 4).copied().unwrap_or(widest);

        // The closest lines go first, so a line between two rows joins the one that it is nearer to.
        let mut open: Vec<usize> = (1..count)
            .filter(|line| starts_row[*line] && !self.is_ruled[*line] && self.pitch(*line) <= MAX_LINE_PITCH)
            .collect();
        open.sort_by_key(|line| (self.pitch(*line) / PADDING).round() as i32);
        for line in open {
            let start = (0..line).rfind(|above| starts_row[*above]).unwrap_or(0);
            let end = (line + 1..count).find(|below| starts_row[*below]).unwrap_or(count);
            if end - start <= MAX_ROW_LINES && self.is_wrapped(start..line, line..end, row_pitch) {
                starts_row[line] = false;
            }
        }
        starts_row
    }

    /// Whether the lines between two ruled lines are one row, and not a group of rows.
    fn is_one_ruled_row(&self, band: Range<usize>) -> bool {
        let filled = self.filled(band.clone());
        let lists_values = |column: &usize| {
            let cells = || self.cells(band.clone()).filter(|(_, span)| span.start() == column);
            let values = cells().filter(|(cell, _)| cell.is_value() || cell.is_label()).count();
            values > 1 && 2 * values > cells().count()
        };
        let is_own_row = |line: usize| {
            let (upper, lower) = (band.start..line, line..line + 1);
            let is_as_full = self.lines[line].cells.len() >= filled.len().max(2);
            self.spans_other(upper.clone(), lower.clone())
                || (is_as_full && band.start > 0 && !self.stacked(upper, lower).iter().any(|pair| self.wraps(pair)))
        };
        band.len() <= MAX_ROW_LINES && !filled.iter().any(lists_values) && !(band.start + 1..band.end).any(is_own_row)
    }

    /// Whether `lower` goes on with the row that `upper` begins, where no ruled line says so.
    fn is_wrapped(&self, upper: Range<usize>, lower: Range<usize>, row_pitch: f32) -> bool {
        if self.clash(upper.clone(), lower.clone()) {
            return false;
        }
        let (above, below) = (self.filled(upper.clone()), self.filled(lower.clone()));
        let is_within =
            |some: &[usize], all: &[usize]| some.len() < all.len() && some.iter().all(|one| all.contains(one));
        let (pitch, stacked) = (self.pitch(lower.start), self.stacked(upper, lower));
        let all_wrap = stacked.iter().all(|pair| self.wraps(pair));
        // A second line of details under a description need not have been wrapped.
        let is_detail = matches!(&stacked[..], [only] if only.column > 0 && !only.upper.is_value());
        if pitch < MIN_ROW_PITCH {
            // Cells that are centred on each other have their lines at different heights.
            all_wrap || is_detail
        } else if pitch < row_pitch - PADDING {
            !stacked.is_empty() && (is_within(&below, &above) || is_within(&above, &below)) && (all_wrap || is_detail)
        } else {
            let goes_on =
                |pair: &Stacked<'_>| pair.column > 0 || pair.lower.words[0].text.starts_with(char::is_lowercase);
            is_within(&below, &above) && all_wrap && stacked.iter().all(goes_on)
        }
    }

    /// The columns in which these lines have a cell.
    fn filled(&self, lines: Range<usize>) -> Vec<usize> {
        let mut columns: Vec<usize> = self.cells(lines).map(|(_, span)| *span.start()).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Whether two cells in one column cannot be one: both are values, both are labels, or one spans the other.
    fn clash(&self, upper: Range<usize>, lower: Range<usize>) -> bool {
        let are_alike = |below: &Cell, column: &usize| {
            let mut above = self.cells(upper.clone()).filter(|(_, span)| span.start() == column);
            above.any(|(above, _)| (above.is_value() && below.is_value()) || (above.is_label() && below.is_label()))
        };
        self.cells(lower.clone()).any(|(below, span)| are_alike(below, span.start())) || self.spans_other(upper, lower)
    }

    /// Whether a cell of the one reaches over the start of a cell of the other, as a heading over two columns does.
    fn spans_other(&self, upper: Range<usize>, lower: Range<usize>) -> bool {
        let reaches_over = |wide: Range<usize>, narrow: Range<usize>| {
            let mut spanning = self.cells(wide).map(|(_, span)| span).filter(|span| span.start() < span.end());
            spanning.any(|span| {
                self.cells(narrow.clone()).any(|(_, own)| own.start() != span.start() && span.contains(own.start()))
            })
        };
        reaches_over(upper.clone(), lower.clone()) || reaches_over(lower, upper)
    }

    /// For each column that both have, the cells that would follow each other.
    fn stacked(&self, upper: Range<usize>, lower: Range<usize>) -> Vec<Stacked<'a>> {
        let mut stacked: Vec<Stacked<'a>> = Vec::new();
        for (below, span) in self.cells(lower) {
            let column = *span.start();
            if stacked.iter().all(|pair| pair.column != column)
                && let Some((above, _)) = self.cells(upper.clone()).rfind(|(_, span)| *span.start() == column)
            {
                stacked.push(Stacked { column, upper: above, lower: below });
            }
        }
        stacked
    }

    /// Whether the upper cell is text that had no room for the first word of the lower.
    fn wraps(&self, Stacked { column, upper, lower }: &Stacked<'_>) -> bool {
        let needed = upper.place.width() + upper.place.size + lower.words[0].place.width();
        let is_text = !upper.is_value() && (upper.words.len() > 1 || upper.words[0].text.ends_with('-'));
        let starts_small =
            lower.words[0].text.starts_with(char::is_lowercase) && upper.words[0].text.starts_with(char::is_uppercase);
        needed > self.columns.width(*column) && (is_text || starts_small)
    }
}

struct Stacked<'a> {
    column: usize,
    upper: &'a Cell,
    lower: &'a Cell,
}
