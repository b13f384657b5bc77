//! Reading an HTML table as records, each cell with the name of its column.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use fieldmill_documents::html::{GridRow, Node, lay_out};

/// The element that stands for a record, and its cells with their headers.
pub(crate) struct Row<'a> {
    pub node: Node<'a>,
    pub cells: Vec<(Rc<str>, Node<'a>)>,
}

fn rows(table: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    table.children().filter(|part| !part.is("tfoot")).flat_map(Node::children).filter(|row| row.is("tr"))
}

/// A cache of the rows in which a cell's position among its siblings is not its column.
#[derive(Default)]
pub(crate) struct Grids {
    /// The shifted rows, keyed by the index of each table section that has been asked about.
    shifted_rows: RefCell<HashMap<usize, HashSet<usize>>>,
}

impl Grids {
    /// Whether `selector` counts the cells of a row in which a merged cell shifts them, and so would miss its column.
    pub fn misleads(&self, row: Node<'_>, selector: &str) -> bool {
        let counts = ["nth-", "first-", "last-", "+", "~"].iter().any(|word| selector.contains(word))
            || selector.split([' ', '>']).any(|step| step == "td");
        let Some(section) = row.parent().filter(|_| row.is("tr") && counts) else { return false };
        let shifted = || {
            let lines = lay_out(section.children().filter(|row| row.is("tr")));
            // This says for each column whether a cell starts there.
            let starts = |(_, cells): &GridRow<'_>| {
                let indexes: Vec<_> = cells.iter().map(|cell| cell.map(|cell| cell.index)).collect();
                indexes.windows(2).map(|pair| pair[0] != pair[1]).collect::<Vec<_>>()
            };
            let are_alike = lines.windows(2).all(|pair| starts(&pair[0]) == starts(&pair[1]));
            let is_shifted = |line: &&GridRow<'_>| {
                let (row, cells) = line;
                let follows_wide = starts(line).iter().skip_while(|starts| **starts).any(|starts| *starts);
                (follows_wide && !are_alike) || cells.iter().flatten().any(|cell| !row.contains(*cell))
            };
            lines.iter().filter(is_shifted).map(|(row, _)| row.index).collect()
        };
        self.shifted_rows.borrow_mut().entry(section.index).or_insert_with(shifted).contains(&row.index)
    }
}

/// The ways to read a table: a record in each row and, if it compares things side by side, one in each column.
pub(crate) fn readings(table: Node<'_>) -> Vec<Vec<Row<'_>>> {
    let mut grid = lay_out(rows(table));
    let index = |cell: Option<Node<'_>>| cell.map(|cell| cell.index);
    // A title or a section's name is one cell across the table.
    grid.retain(|(_, cells)| cells.len() == 1 || cells.iter().any(|cell| index(*cell) != index(cells[0])));
    let is_header = |(row, cells): &&GridRow<'_>| {
        row.parent().is_some_and(|part| part.is("thead"))
            || cells.iter().flatten().all(|cell| cell.is("th") || cell.text().is_empty())
    };
    let (top, below) = grid.split_at(grid.iter().take_while(is_header).count().max(1).min(grid.len()));
    let Some((_, lowest)) = top.last() else { return Vec::new() };
    let lowest: Vec<(usize, Node<'_>)> =
        lowest.iter().enumerate().filter_map(|(column, cell)| Some((column, (*cell)?))).collect();
    let data = || below.iter().filter(|line| !is_header(line));

    // Under "Home", the column "Won" is also "Home Won". It is only that, if "Away" has one too.
    let mut headers: Vec<(Rc<str>, usize)> = Vec::new();
    for (column, own) in lowest.iter().copied() {
        let group =
            top.iter().nth_back(1).and_then(|(_, cells)| *cells.get(column)?).filter(|group| group.index != own.index);
        let has_twin = || lowest.iter().any(|(_, other)| other.index != own.index && other.text() == own.text());
        headers.extend(group.map(|group| (format!("{} {}", group.text(), own.text()).into(), column)));
        if group.is_none() || !has_twin() {
            headers.push((own.text().into(), column));
        }
    }
    let by_row = data().map(|(node, cells)| Row {
        node: *node,
        cells: headers.iter().filter_map(|(header, column)| Some((header.clone(), (*cells.get(*column)?)?))).collect(),
    });
    let compares = lowest.first().is_some_and(|(_, corner)| corner.text().is_empty());
    let by_column = lowest.iter().copied().skip(1).filter(|_| compares).map(|(column, name)| {
        let cells = data().filter_map(|(_, cells)| Some(((*cells.first()?)?.text().into(), (*cells.get(column)?)?)));
        Row { node: name, cells: [("name".into(), name)].into_iter().chain(cells).collect() }
    });
    vec![by_row.collect(), by_column.collect()]
}

/// The rows that a selector picked, where their table has a header, by their indexes. A header itself has no cells.
pub(crate) fn picked_rows<'a>(picked: &[Node<'a>]) -> HashMap<usize, Row<'a>> {
    let mut found = HashMap::new();
    let mut seen = HashSet::new();
    let tables = picked
        .iter()
        .filter(|node| node.is("tr"))
        .filter_map(|row| row.lineage().take(3).find(|above| above.is("table")));
    for table in tables.filter(|table| seen.insert(table.index)) {
        if rows(table).next().is_some_and(|first| first.children().all(|cell| cell.is("th"))) {
            found.extend(rows(table).map(|node| (node.index, Row { node, cells: Vec::new() })));
            found.extend(readings(table).into_iter().take(1).flatten().map(|row| (row.node.index, row)));
        }
    }
    found
}
