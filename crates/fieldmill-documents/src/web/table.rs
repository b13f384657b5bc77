//! Reading an HTML table as records, each cell with the name of its column.

use std::rc::Rc;

use super::page::Node;

const MAX_SPAN: usize = 100;
const MAX_COLUMNS: usize = 1000;

/// The element that stands for a record, and its cells with their headers.
pub(super) struct Row<'a> {
    pub node: Node<'a>,
    pub cells: Vec<(Rc<str>, Node<'a>)>,
}

type Line<'a> = (Node<'a>, Vec<Node<'a>>);

fn rows(table: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    table.children().filter(|part| !part.is("tfoot")).flat_map(Node::children).filter(|row| row.is("tr"))
}

/// Each row with one cell for each column: a cell that spans several stands in all of them.
pub(super) fn lay_out<'a>(rows: impl Iterator<Item = Node<'a>>) -> Vec<Line<'a>> {
    let mut hanging: Vec<Option<(Node<'_>, usize)>> = Vec::new();
    let span = |cell: Node<'_>, name| {
        cell.attr(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1usize).clamp(1, MAX_SPAN)
    };
    let lay_out = |row| {
        let own = Node::children(row).filter(|cell| cell.is("td") || cell.is("th"));
        let mut own = own.flat_map(|cell| std::iter::repeat_n(cell, span(cell, "colspan")));
        let mut cells = Vec::new();
        while cells.len() < MAX_COLUMNS {
            hanging.resize(hanging.len().max(cells.len() + 1), None);
            let place = &mut hanging[cells.len()];
            let Some((cell, rows_left)) = place.take().or_else(|| own.next().map(|cell| (cell, span(cell, "rowspan"))))
            else {
                break;
            };
            *place = (rows_left > 1).then_some((cell, rows_left - 1));
            cells.push(cell);
        }
        (row, cells)
    };
    rows.map(lay_out).collect()
}

/// The ways to read a table: a record in each row and, if it compares things side by side, one in each column.
pub(super) fn readings(table: Node<'_>) -> Vec<Vec<Row<'_>>> {
    let mut grid = lay_out(rows(table));
    // A title or a section's name is one cell across the table.
    grid.retain(|(_, cells)| cells.len() == 1 || cells.iter().any(|cell| cell.index != cells[0].index));
    let is_header = |(row, cells): &&Line<'_>| {
        row.parent().is_some_and(|part| part.is("thead"))
            || cells.iter().all(|cell| cell.is("th") || cell.text().is_empty())
    };
    let (top, below) = grid.split_at(grid.iter().take_while(is_header).count().max(1).min(grid.len()));
    let Some((_, lowest)) = top.last() else { return Vec::new() };
    let data = || below.iter().filter(|line| !is_header(line));

    // Under "Home", the column "Won" is also "Home Won". It is only that, if "Away" has one too.
    let mut headers: Vec<(Rc<str>, usize)> = Vec::new();
    for (column, own) in lowest.iter().enumerate() {
        let group =
            top.iter().nth_back(1).and_then(|(_, cells)| cells.get(column)).filter(|group| group.index != own.index);
        let has_twin = || lowest.iter().any(|other| other.index != own.index && other.text() == own.text());
        headers.extend(group.map(|group| (format!("{} {}", group.text(), own.text()).into(), column)));
        headers.extend((group.is_none() || !has_twin()).then(|| (own.text().into(), column)));
    }
    let by_row = data().map(|(node, cells)| Row {
        node: *node,
        cells: headers.iter().filter_map(|(header, column)| Some((header.clone(), *cells.get(*column)?))).collect(),
    });
    let compares = lowest.first().is_some_and(|corner| corner.text().is_empty());
    let by_column = lowest.iter().enumerate().skip(1).filter(|_| compares).map(|(column, name)| {
        let cells = data().filter_map(|(_, cells)| Some((cells.first()?.text().into(), *cells.get(column)?)));
        Row { node: *name, cells: [("name".into(), *name)].into_iter().chain(cells).collect() }
    });
    vec![by_row.collect(), by_column.collect()]
}

/// For one row that a selector picked, if its table has a header. The header itself has no cells.
pub(super) fn row(node: Node<'_>) -> Option<Row<'_>> {
    let table = node.lineage().take(3).find(|above| above.is("table")).filter(|_| node.is("tr"))?;
    let header = rows(table).next().filter(|first| first.children().all(|cell| cell.is("th")))?;
    let cells = header.children().map(|cell| cell.text().into()).zip(node.children());
    Some(Row { node, cells: cells.filter(|_| header.index != node.index).collect() })
}
