//! What the order of drawing says about a table's rows.
//!
//! Most programs draw a table cell by cell, so all the lines of one cell come before the cell to its right. Where the
//! drawing goes back up for that, it shows that those lines are one row.

use std::ops::{Range, RangeInclusive};

use super::cells::CellLine;

/// Cells that are drawn one after the other, without going back to an earlier column.
pub(super) struct Sweep {
    pub lines: Range<usize>,
    pub first_column: usize,
    /// The sweep's lines up to this one are drawn interleaved, so they are not rows of their own.
    pub interleaved_until: usize,
    /// Whether one of its cells is only on its last line, and a later one reaches higher.
    pub starts_at_bottom: bool,
}

/// The sweeps that have their lines to themselves. `spans` has the columns of each cell of each line.
pub(super) fn sweeps(lines: &[CellLine], spans: &[Vec<RangeInclusive<usize>>]) -> Vec<Sweep> {
    let mut cells = Vec::new();
    for (line, (own, spans)) in lines.iter().zip(spans).enumerate() {
        for (cell, span) in own.cells.iter().zip(spans) {
            cells.push(Drawn { order: cell.words[0].drawn, line, column: *span.start() as isize });
        }
    }
    cells.sort_by_key(|cell| cell.order);
    // A table of right-to-left text may be drawn from its right edge.
    let steps = cells.windows(2).filter(|pair| pair[0].line == pair[1].line);
    if steps.map(|pair| (pair[1].column - pair[0].column).signum()).sum::<isize>() < 0 {
        for cell in &mut cells {
            cell.column = -cell.column;
        }
    }
    let all: Vec<&[Drawn]> = cells.chunk_by(|last, next| next.column >= last.column).collect();
    let mut sweeps = Vec::new();
    // A table that is drawn column by column is all one sweep.
    for sweep in all.iter().filter(|_| all.len() > 1) {
        let own_lines = sweep.iter().map(|cell| cell.line);
        let range = own_lines.clone().min().unwrap_or(0)..own_lines.max().unwrap_or(0) + 1;
        if lines[range.clone()].iter().map(|line| line.cells.len()).sum::<usize>() == sweep.len() {
            let rises = sweep.windows(2).filter(|pair| pair[1].line < pair[0].line);
            let interleaved_until = rises.map(|pair| pair[0].line).max().unwrap_or(range.start);
            let cells: Vec<&[Drawn]> = sweep.chunk_by(|last, next| last.column == next.column).collect();
            let is_last = |cell: &[Drawn]| cell[0].line + 1 == range.end;
            let starts_at_bottom = cells.windows(2).any(|pair| is_last(pair[0]) && !is_last(pair[1]));
            sweeps.push(Sweep {
                lines: range,
                first_column: sweep[0].column.unsigned_abs(),
                interleaved_until,
                starts_at_bottom,
            });
        }
    }
    sweeps
}

struct Drawn {
    order: usize,
    line: usize,
    column: isize,
}
