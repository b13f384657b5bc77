//! Finding a table's header, and turning the rows below it into objects.

use std::borrow::Cow;
use std::io;

use super::columns::is_named;
use super::{Columns, Flow, Piece, Visit};

/// A title or notes may stand in this many rows above the header.
pub(super) const HEAD_ROWS: usize = 20;

/// One table's rows on their way to becoming jobs.
pub(super) struct Table<'a> {
    file: &'a str,
    /// As JSON strings.
    headers: Vec<String>,
    named: usize,
}

impl<'a> Table<'a> {
    /// The header is the first row that names a wanted column, or else the first of the widest.
    pub fn header_among(rows: &[Vec<String>], columns: &Columns) -> Option<usize> {
        let widest = rows.iter().map(|row| filled(row)).max().filter(|widest| *widest > 0)?;
        // Below a row as wide as its own, a cell that reads `ID` is a value: Idaho, or Indonesian.
        let is_header = |(index, row): (usize, &Vec<String>)| {
            let is_widest_yet = widest == 1 || rows[..index].iter().all(|above| filled(above) < filled(row));
            columns.is_surely_header(row) || (columns.is_header(row) && is_widest_yet)
        };
        rows.iter().enumerate().position(is_header).or_else(|| rows.iter().position(|row| filled(row) * 2 > widest))
    }

    /// `top` is the header and the first rows below it.
    pub fn new(file: &'a str, top: &[Vec<String>], columns: &Columns) -> io::Result<Self> {
        let (headers, below) = (&top[0], &top[1..]);
        if !columns.is_header(headers) && !below.is_empty() && below.iter().all(|row| width(row) > width(headers)) {
            return Err(io::Error::other(format!(
                "cannot tell whether {:?} is a title or the header: remove the title, or name every column",
                headers[..width(headers)].join(", ")
            )));
        }
        columns.check(headers).map_err(io::Error::other)?;
        let name = |(index, header): (usize, &String)| match header.trim() {
            "" => format!("column {}", index + 1),
            header if is_named(header, "id") => "id".into(),
            header => header.into(),
        };
        let names: Vec<String> = headers.iter().enumerate().map(name).collect();
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(io::Error::other(format!("two columns are called `{name}`: rename one")));
        }
        let named = width(headers);
        Ok(Self {
            file,
            headers: names.into_iter().map(|name| serde_json::Value::from(name).to_string()).collect(),
            named,
        })
    }

    /// `is_ragged` says that a row may stop before the last column.
    pub fn visit<S: AsRef<str>>(&self, line: u64, cells: &[S], is_ragged: bool, visit: Visit<'_>) -> Flow {
        let filled = width(cells);
        if filled == 0 {
            return Ok(std::ops::ControlFlow::Continue(()));
        } else if filled > self.headers.len() || (!is_ragged && cells.len() < self.named) {
            let cause = format!(
                "the row has {} cells and the header {}: is a separator or a line break not in quotes?",
                cells.len(),
                self.named
            );
            return Ok(visit(Piece::Unreadable { name: &format!("{}:{line}", self.file), cause }));
        }
        let mut json = Vec::new();
        for (index, header) in self.headers[..self.named.max(filled)].iter().enumerate() {
            json.extend([if index == 0 { b"{" } else { b"," }, header.as_bytes(), b":"].into_iter().flatten());
            let cell = cells.get(index).map_or("", AsRef::as_ref);
            let cell = if header == "\"id\"" { cell.trim() } else { cell };
            serde_json::to_writer(
                &mut json,
                &if cell.contains('\r') { Cow::Owned(cell.replace("\r\n", "\n")) } else { cell.into() },
            )?;
        }
        json.push(b'}');
        Ok(visit(Piece::Row { file: self.file, line, bytes: &json, is_from_table: true }))
    }
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Up to the last cell that is filled.
fn width<S: AsRef<str>>(row: &[S]) -> usize {
    row.iter().rposition(|cell| !cell.as_ref().trim().is_empty()).map_or(0, |last| last + 1)
}
