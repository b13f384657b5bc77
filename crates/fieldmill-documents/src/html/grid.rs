//! Which cell of a table stands in which column.

use super::page::Node;

const MAX_COLUMN_SPAN: usize = 100;
const MAX_COLUMNS: usize = 1000;

/// A row, and the cell in each of its columns.
pub type GridRow<'a> = (Node<'a>, Vec<Option<Node<'a>>>);

/// Lays each row out with one cell for each column, so a cell that spans several appears in all of them. A short row
/// may have no cell in a column before one that a cell from above reaches into.
pub fn lay_out<'a>(rows: impl Iterator<Item = Node<'a>>) -> Vec<GridRow<'a>> {
    let span = |cell: Node<'_>, name| cell.attr(name).and_then(|span| span.trim().parse::<usize>().ok()).unwrap_or(1);
    // Each column's entry is the cell from a row above that reaches down into it, and for how many more rows it does.
    let mut hanging: Vec<Option<(Node<'_>, usize)>> = Vec::new();
    let mut lines = Vec::new();
    let mut section = None;
    for row in rows {
        // No cell reaches out of its table's head, body or foot.
        if std::mem::replace(&mut section, row.parent().map(|parent| parent.index)) != section {
            hanging.clear();
        }
        let own = row.children().filter(|cell| cell.is("td") || cell.is("th"));
        let mut own = own.flat_map(|cell| std::iter::repeat_n(cell, span(cell, "colspan").clamp(1, MAX_COLUMN_SPAN)));
        let mut cells = Vec::new();
        while cells.len() < MAX_COLUMNS {
            hanging.resize(hanging.len().max(cells.len() + 1), None);
            // A span of 0 reaches to the section's end.
            let fresh = |cell| (cell, Some(span(cell, "rowspan")).filter(|rows| *rows > 0).unwrap_or(usize::MAX));
            match hanging[cells.len()].take().or_else(|| own.next().map(fresh)) {
                Some((cell, rows_left)) => {
                    hanging[cells.len()] = (rows_left > 1).then_some((cell, rows_left - 1));
                    cells.push(Some(cell));
                }
                None if hanging[cells.len()..].iter().any(Option::is_some) => cells.push(None),
                None => break,
            }
        }
        lines.push((row, cells));
    }
    lines
}
