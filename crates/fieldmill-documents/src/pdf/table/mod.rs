//! Finding the tables among a flow's lines, so that each value keeps its row and its column.

mod cells;
mod columns;
mod drawing;
mod rows;

use std::ops::Range;

use cells::{Cell, CellLine};
use columns::Columns;

use super::bidi;
use super::geometry::Rulings;
use super::words::{Line, Word};

/// Lines that are further apart than this many times the font's size are one table only if their columns agree.
const TABLE_GAP: f32 = 2.6;
/// The greatest distance between the padded rows of one table, as a multiple of the font's size.
const MAX_PADDED_GAP: f32 = 4.0;
/// A table with more lines than this is not measured again for each padded row.
const COMPARED_LINES: usize = 100;
/// Up to this many lines of other text, such as a section's name, may stand between two pieces of one table.
const MAX_LINES_BETWEEN: usize = 3;

/// One line of the text. It has a cell for each column, and each cell has its words in reading order.
pub(super) type Row = Vec<Vec<Word>>;

struct Table {
    lines: Range<usize>,
    columns: Columns,
}

impl Table {
    /// Returns the joint columns of this table and the piece below it, if that is only a padded row or a few. Measured
    /// separately, a left-aligned header would not agree with right-aligned numbers.
    fn columns_with(&self, below: Range<usize>, own: &Columns, lines: &[CellLine]) -> Option<Columns> {
        let last = lines[self.lines.end - 1].place;
        let next = lines[below.start].place;
        if next.depth - last.depth > MAX_PADDED_GAP * next.size || self.lines.len() > COMPARED_LINES {
            return None;
        }
        Some(Columns::of(&lines[self.lines.start..below.end]))
            .filter(|shared| shared.len() == self.columns.len().max(own.len()))
    }
}

/// Remembers a page's longest table. Where it goes on over the page, it may have no header and an empty column.
#[derive(Default)]
pub(super) struct Tables {
    on_last_page: Option<Columns>,
    on_this_page: Option<(usize, Columns)>,
}

impl Tables {
    pub fn turn_page(&mut self) {
        self.on_last_page = self.on_this_page.take().map(|(_, columns)| columns);
    }

    pub fn rows(&mut self, flow: Vec<Line>, rulings: &Rulings) -> Vec<Row> {
        let is_right_to_left = bidi::is_mostly_right_to_left(flow.iter().flat_map(|line| &line.words)) == Some(true);
        let lines = cells::split(flow);
        let tables = find_tables(&lines);
        let mut rows = Vec::new();
        let mut lines = lines.into_iter();
        let mut done = 0;
        let read = |cell: Cell| bidi::reading_order(cell.words, is_right_to_left);
        let turn = |rows: &mut [Row]| {
            if bidi::starts_at_right(rows.iter().flatten().flatten(), is_right_to_left) {
                for row in rows {
                    row.reverse();
                }
            }
        };
        let plain = |line: CellLine| {
            let mut row: Row = line.cells.into_iter().map(read).collect();
            turn(std::slice::from_mut(&mut row));
            row
        };
        for Table { lines: range, mut columns } in tables {
            rows.extend(lines.by_ref().take(range.start - done).map(plain));
            done = range.end;
            let own: Vec<CellLine> = lines.by_ref().take(range.len()).collect();
            // A table with a header has all its columns.
            let starts_with_values =
                own.iter().find(|line| line.is_in_row).is_some_and(|line| line.cells.iter().any(Cell::is_value));
            if let Some(earlier) =
                self.on_last_page.as_ref().filter(|earlier| starts_with_values && earlier.goes_on_as(&columns))
            {
                columns = earlier.clone();
            }
            let first_row = rows.len();
            for row in rows::join_wrapped(own, &columns, rulings) {
                rows.push(row.into_iter().map(|cell| cell.into_iter().flat_map(read).collect()).collect());
            }
            turn(&mut rows[first_row..]);
            if self.on_this_page.as_ref().is_none_or(|(longest, _)| range.len() > *longest) {
                self.on_this_page = Some((range.len(), columns));
            }
        }
        rows.extend(lines.map(plain));
        rows
    }
}

fn find_tables(lines: &[CellLine]) -> Vec<Table> {
    let mut tables: Vec<Table> = Vec::new();
    for range in pieces(lines) {
        let columns = Columns::of(&lines[range.clone()]);
        match tables.last_mut() {
            Some(above)
                if range.start - above.lines.end <= MAX_LINES_BETWEEN && above.columns.agrees_with(&columns) =>
            {
                above.lines.end = range.end;
                if columns.len() > above.columns.len() {
                    above.columns = columns;
                }
            }
            Some(above) if let Some(shared) = above.columns_with(range.clone(), &columns, lines) => {
                *above = Table { lines: above.lines.start..range.end, columns: shared };
            }
            _ => tables.push(Table { lines: range, columns }),
        }
    }
    // A wrapped cell may reach above the first line that has several cells, and below the last.
    let mut free_from = 0;
    for index in 0..tables.len() {
        let free_until = tables.get(index + 1).map_or(lines.len(), |next| next.lines.start);
        let Table { lines: range, columns } = &mut tables[index];
        let belongs = |line: usize, neighbour: usize| {
            rows::is_close(lines[line].place, lines[neighbour].place) && columns.holds(lines[line].place)
        };
        while range.start > free_from && belongs(range.start - 1, range.start) {
            range.start -= 1;
        }
        while range.end < free_until && belongs(range.end, range.end - 1) {
            range.end += 1;
        }
        free_from = range.end;
    }
    tables
}

/// The stretches that start and end with a line of a row, and hold no wide gap and no line of prose.
fn pieces(lines: &[CellLine]) -> Vec<Range<usize>> {
    let mut pieces: Vec<Range<usize>> = Vec::new();
    let mut is_open = false;
    for (index, line) in lines.iter().enumerate() {
        if index > 0 && line.place.depth - lines[index - 1].place.depth > TABLE_GAP * line.place.size {
            is_open = false;
        }
        match pieces.last_mut() {
            Some(piece) if is_open && line.is_in_row => piece.end = index + 1,
            Some(piece) if is_open => {
                let under = lines[piece.end - 1].cells.iter().filter(|cell| cell.overlaps(line.place));
                is_open = under.count() < 2;
            }
            _ if line.is_in_row => {
                pieces.push(index..index + 1);
                is_open = true;
            }
            _ => {}
        }
    }
    pieces
}
