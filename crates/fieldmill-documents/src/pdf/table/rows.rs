//! Joining the lines of a table into rows, so that the text of a wrapped cell stays together.
//!
//! Two rows that are joined by mistake mislead more than one row that is left in two lines, so lines are joined only
//! where the order of drawing, ruled lines, the spacing or the wrapping itself show that they belong together.

use std::ops::{Range, RangeInclusive};

use super::cells::{Cell, CellLine, MIN_ROW_PITCH};
use super::columns::Columns;
use super::drawing::{Sweep, sweeps};
use crate::pdf::geometry::{Place, Rulings};

/// The lines of one cell are at most this far apart, as a multiple of the font's size.
const MAX_LINE_PITCH: f32 = 1.65;
/// Lines that are closer than the table's rows by this share of the font's size are closer on purpose.
const PADDING: f32 = 0.1;
const MAX_ROW_LINES: usize = 80;

pub(super) fn is_close(one: Place, other: Place) -> bool {
    (one.depth - other.depth).abs() <= MAX_LINE_PITCH * one.size.max(other.size)
}

/// Each row has a cell for each column, and each of those has its lines from the top down.
pub(super) fn join_wrapped(lines: Vec<CellLine>, columns: &Columns, rulings: &Rulings) -> Vec<Vec<Vec<Cell>>> {
    let table = Lines::new(&lines, columns, rulings);
    let starts_row = table.row_starts();
    let spans = table.spans;
    let mut rows: Vec<Vec<Vec<Cell>>> = Vec::new();
    for ((line, spans), starts_row) in lines.into_iter().zip(spans).zip(starts_row) {
        if starts_row {
            rows.push((0..columns.len()).map(|_| Vec::new()).collect());
        }
        let Some(row) = rows.last_mut() else { continue };
        for (cell, span) in line.cells.into_iter().zip(spans) {
            row.resize_with(row.len().max(span.start() + 1), Vec::new);
            row[*span.start()].push(cell);
        }
    }
    rows
}

/// Two cells of one line stay apart, even where the table's columns have no room for both.
fn spans_of(line: &CellLine, columns: &Columns) -> Vec<RangeInclusive<usize>> {
    let mut spans: Vec<RangeInclusive<usize>> = Vec::new();
    for cell in &line.cells {
        let (first, last) = columns.span(cell.place).into_inner();
        let first = spans.last().map_or(first, |before| first.max(before.start() + 1));
        spans.push(first..=last.max(first));
    }
    spans
}

struct Lines<'a> {
    lines: &'a [CellLine],
    columns: &'a Columns,
    rulings: &'a Rulings,
    /// The columns of each cell of each line.
    spans: Vec<Vec<RangeInclusive<usize>>>,
    /// Whether a ruled line runs above each line. The first counts as ruled.
    is_ruled: Vec<bool>,
}

impl<'a> Lines<'a> {
    fn new(lines: &'a [CellLine], columns: &'a Columns, rulings: &'a Rulings) -> Self {
        let spans = lines.iter().map(|line| spans_of(line, columns)).collect();
        let is_ruled = |pair: &[CellLine]| {
            pair[1].cells.iter().any(|cell| {
                let above = pair[0].cells.iter().find(|above| above.overlaps(cell.place));
                rulings.parts_lines(above.map_or(pair[0].place, |above| above.place), cell.place)
            })
        };
        Self {
            lines,
            columns,
            rulings,
            spans,
            is_ruled: [true].into_iter().chain(lines.windows(2).map(is_ruled)).collect(),
        }
    }

    /// The cells of these lines from the top down, each with its columns.
    fn cells(&self, lines: Range<usize>) -> impl DoubleEndedIterator<Item = (&'a Cell, &RangeInclusive<usize>)> {
        lines.flat_map(|line| self.lines[line].cells.iter().zip(&self.spans[line]))
    }

    /// How far a line is below the one before it, as a multiple of the font's size.
    fn pitch(&self, line: usize) -> f32 {
        let above = self.lines[line - 1].place;
        let own = self.lines[line].place;
        (own.depth - above.depth) / own.size.max(above.size)
    }

    fn row_starts(&self) -> Vec<bool> {
        let count = self.lines.len();
        let mut starts_row = vec![true; count];
        let is_drawn_apart = self.join_as_drawn(&mut starts_row);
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
            .filter(|line| {
                starts_row[*line]
                    && !self.is_ruled[*line]
                    && !is_drawn_apart[*line]
                    && self.pitch(*line) <= MAX_LINE_PITCH
            })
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

    /// Joins the lines that are drawn as one row. Returns, for each line, whether the drawing shows that it starts a
    /// row.
    fn join_as_drawn(&self, starts_row: &mut [bool]) -> Vec<bool> {
        let mut is_drawn_apart = vec![false; self.lines.len()];
        let sweeps = sweeps(self.lines, &self.spans);
        // A line with only its first cell is a row of its own, unless the table sets its cells at the bottom.
        let is_set_at_bottom = sweeps.iter().any(|sweep| sweep.starts_at_bottom);
        let own_lines = |sweep: &Sweep, end: usize| {
            let lines = sweep.lines.start..end;
            let is_apart = |line: &usize| {
                !self.lines[*line].is_in_row
                    && *self.spans[*line][0].start() == sweep.first_column
                    && !(is_set_at_bottom && self.runs_on(*line))
            };
            lines.start + (lines.start..lines.end - 1).take_while(is_apart).count()..lines.end
        };
        let mut join = |row: Range<usize>| {
            let is_one = row.len() > 1 && self.can_be_one_row(row.clone());
            if is_one {
                starts_row[row.start + 1..row.end].fill(false);
            }
            is_one
        };
        let mut is_drawn_by_cell = false;
        for sweep in &sweeps {
            is_drawn_by_cell |= join(own_lines(sweep, sweep.interleaved_until + 1));
        }
        for sweep in sweeps.iter().filter(|_| is_drawn_by_cell) {
            let start = sweep.lines.start;
            is_drawn_apart[start] = start > 0 && self.pitch(start) >= MIN_ROW_PITCH;
            join(own_lines(sweep, sweep.lines.end));
        }
        is_drawn_apart
    }

    /// Whether a line's only cell may go on in the next line.
    fn runs_on(&self, line: usize) -> bool {
        self.stacked(line..line + 1, line + 1..line + 2).iter().any(|pair| pair.upper.is_value() || self.wraps(pair))
    }

    /// Whether a column of these lines is a list of values or of labels, and so no wrapped cell.
    fn lists_values(&self, lines: Range<usize>) -> bool {
        self.filled(lines.clone()).iter().any(|column| {
            let cells = || self.cells(lines.clone()).filter(|(_, span)| span.start() == column);
            let values = cells().filter(|(cell, _)| cell.is_value() || cell.is_label()).count();
            values > 1 && 2 * values > cells().count()
        })
    }

    /// Whether nothing speaks against lines that are drawn as one row. Two lists side by side are drawn so too.
    fn can_be_one_row(&self, lines: Range<usize>) -> bool {
        let is_apart = |line: usize| {
            let follows_label =
                self.stacked(lines.start..line, line..line + 1).iter().any(|pair| pair.upper.is_label());
            follows_label
                || self.is_ruled[line]
                || self.pitch(line) > MAX_LINE_PITCH
                || self.are_parted(lines.start..line, line..line + 1)
        };
        lines.len() <= MAX_ROW_LINES && !(lines.start + 1..lines.end).any(is_apart) && !self.lists_values(lines)
    }

    /// Whether the lines between two ruled lines are one row, and not a group of rows.
    fn is_one_ruled_row(&self, band: Range<usize>) -> bool {
        let filled = self.filled(band.clone());
        let is_own_row = |line: usize| {
            let upper = band.start..line;
            let lower = line..line + 1;
            let is_as_full = self.lines[line].cells.len() >= filled.len().max(2);
            self.are_parted(upper.clone(), lower.clone())
                || (is_as_full && band.start > 0 && !self.stacked(upper, lower).iter().any(|pair| self.wraps(pair)))
        };
        band.len() <= MAX_ROW_LINES && !self.lists_values(band.clone()) && !(band.start + 1..band.end).any(is_own_row)
    }

    /// Whether `lower` goes on with the row that `upper` begins, where no ruled line says so.
    fn is_wrapped(&self, upper: Range<usize>, lower: Range<usize>, row_pitch: f32) -> bool {
        if self.clash(upper.clone(), lower.clone()) {
            return false;
        }
        let above = self.filled(upper.clone());
        let below = self.filled(lower.clone());
        let is_within =
            |some: &[usize], all: &[usize]| some.len() < all.len() && some.iter().all(|one| all.contains(one));
        let pitch = self.pitch(lower.start);
        let stacked = self.stacked(upper, lower);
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

    /// Whether two cells in one column cannot be one: both are values, both are labels, or they are parted.
    fn clash(&self, upper: Range<usize>, lower: Range<usize>) -> bool {
        let are_alike = |below: &Cell, column: &usize| {
            let mut above = self.cells(upper.clone()).filter(|(_, span)| span.start() == column);
            above.any(|(above, _)| (above.is_value() && below.is_value()) || (above.is_label() && below.is_label()))
        };
        self.cells(lower.clone()).any(|(below, span)| are_alike(below, span.start())) || self.are_parted(upper, lower)
    }

    /// Whether a cell of the one reaches over the start of a cell of the other, as a heading over two columns does,
    /// or a ruled line runs between two of their cells.
    fn are_parted(&self, upper: Range<usize>, lower: Range<usize>) -> bool {
        let reaches_over = |wide: Range<usize>, narrow: Range<usize>| {
            let mut spanning = self.cells(wide).map(|(_, span)| span).filter(|span| span.start() < span.end());
            spanning.any(|span| {
                self.cells(narrow.clone()).any(|(_, own)| own.start() != span.start() && span.contains(own.start()))
            })
        };
        let is_ruled = |pair: &Stacked<'_>| self.rulings.parts_lines(pair.upper.place, pair.lower.place);
        reaches_over(upper.clone(), lower.clone())
            || reaches_over(lower.clone(), upper.clone())
            || self.stacked(upper, lower).iter().any(is_ruled)
    }

    /// Returns the cells that would follow each other in each column that both ranges of lines have.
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
