//! Turning the rows below a table's header into objects.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io;
use std::ops::ControlFlow;

use fieldmill_core::Digest;

use super::columns::is_named;
use super::flow::Flow;
use super::header::{Header, width};
use super::piece::Visit;
use super::{InputOptions, Piece, RowKind};

/// One table's rows on their way to becoming jobs.
pub(super) struct Table<'a> {
    file: &'a str,
    keys: Keys,
    /// The keys that release 0.1 gave the columns.
    first_keys: Keys,
    id_column: Option<usize>,
    /// The index of the first row that is a document.
    pub first_row: usize,
}

#[derive(PartialEq, Eq)]
struct Keys {
    /// The keys as JSON strings.
    quoted: Vec<String>,
    /// How many columns there are up to the last that has a name.
    named: usize,
}

fn key((index, header): (usize, &String)) -> String {
    match header.trim() {
        "" => format!("column {}", index + 1),
        header if is_named(header, "id") => "id".into(),
        header => header.into(),
    }
}

impl Keys {
    fn new(headers: &[String]) -> Self {
        let quoted = headers.iter().enumerate().map(|header| serde_json::Value::from(key(header)).to_string());
        Self { quoted: quoted.collect(), named: width(headers) }
    }

    fn object<S: AsRef<str>>(&self, cells: &[S]) -> io::Result<Vec<u8>> {
        let mut json = Vec::new();
        for (index, key) in self.quoted.iter().take(self.named.max(width(cells))).enumerate() {
            json.extend([if index == 0 { b"{" } else { b"," }, key.as_bytes(), b":"].into_iter().flatten());
            let cell = cells.get(index).map_or("", AsRef::as_ref);
            let cell = if key == "\"id\"" { cell.trim() } else { cell };
            let cell = if cell.contains('\r') { Cow::Owned(cell.replace("\r\n", "\n")) } else { cell.into() };
            serde_json::to_writer(&mut json, &cell)?;
        }
        json.push(b'}');
        Ok(json)
    }
}

impl<'a> Table<'a> {
    /// `head` has the table's first rows, and `at` is the likeliest of them to be its header.
    /// `stored_header` is that row as it is stored, which in a workbook may not be as it is shown.
    pub fn new(
        file: &'a str,
        head: &[Vec<String>],
        at: usize,
        stored_header: &[String],
        options: &InputOptions,
    ) -> io::Result<Self> {
        let header = Header::find(head, at, options).map_err(io::Error::other)?;
        let keys: Vec<String> = header.names.iter().enumerate().map(key).collect();
        options.columns.check(&header.names).map_err(io::Error::other)?;
        let mut seen = HashSet::new();
        if let Some(name) = keys.iter().find(|name| !seen.insert(name.to_lowercase())) {
            return Err(io::Error::other(format!("two columns are called `{name}`: rename one")));
        }
        // The first rows decide for the whole table, so that one short ticket is read like all the others.
        let rows = head[header.end..].iter().filter(|row| width(row) > 0);
        let cells = |row: &'_ Vec<String>| {
            options.columns.check_address(keys.iter().zip(row).map(|(key, cell)| (&**key, &**cell)))
        };
        let mut doubts: Vec<String> = rows.clone().filter_map(|row| cells(row).err()).collect();
        if 2 * doubts.len() > rows.count() {
            return Err(io::Error::other(doubts.swap_remove(0)));
        }
        let id_column = keys.iter().position(|key| is_named(key, options.columns.id()));
        Ok(Self {
            file,
            keys: Keys::new(&header.names),
            first_keys: Keys::new(stored_header),
            id_column,
            first_row: header.end,
        })
    }

    /// A row of text has all its cells, even those that are empty.
    pub fn visit_text<S: AsRef<str>>(&self, line: u64, cells: &[S], visit: Visit<'_>) -> Flow {
        if width(cells) > 0 && (cells.len() < self.keys.named || width(cells) > self.keys.quoted.len()) {
            return Ok(self.refuse(line, cells.len(), "is a separator or a line break not in quotes?", visit));
        }
        self.visit(line, cells, None, visit)
    }

    /// `stored` has a workbook's cells as they are stored, if any of them is shown otherwise.
    pub fn visit<S: AsRef<str>>(&self, line: u64, cells: &[S], stored: Option<&[S]>, visit: Visit<'_>) -> Flow {
        if width(cells) == 0 {
            return Ok(ControlFlow::Continue(()));
        } else if width(cells) > self.keys.quoted.len() {
            return Ok(self.refuse(line, cells.len(), "give each column a name", visit));
        }
        let has_changed = stored.is_some() || self.keys != self.first_keys;
        let first_form = if has_changed { Some(self.first_keys.object(stored.unwrap_or(cells))?) } else { None };
        let id = stored.and_then(|stored| self.id_by_stored_cells(cells, stored));
        let kind = RowKind::Table { first_form: first_form.as_deref(), id: id.as_deref() };
        Ok(visit(Piece::Row { file: self.file, line, bytes: &self.keys.object(cells)?, kind }))
    }

    /// Rows that differ may be shown alike: a format rounds their numbers, or one merged id stands beside them all.
    fn id_by_stored_cells<S: AsRef<str>>(&self, shown: &[S], stored: &[S]) -> Option<String> {
        let id_in =
            |cells: &[S]| Some(cells.get(self.id_column?)?.as_ref().trim().to_owned()).filter(|id| !id.is_empty());
        let digest =
            || Digest::of(&shown.iter().chain(stored).map(|cell| cell.as_ref().as_bytes()).collect::<Vec<_>>());
        match (id_in(shown), id_in(stored)) {
            (None, _) => Some(digest().to_string()),
            (Some(merged), None) => Some(format!("{merged}:{}", digest())),
            (Some(_), Some(id)) => Some(id).filter(|id| id.parse::<f64>().is_ok_and(|number| number.fract() != 0.0)),
        }
    }

    fn refuse(&self, line: u64, cells: usize, advice: &str, visit: Visit<'_>) -> ControlFlow<()> {
        let named = self.keys.named;
        let cause = format!("the row has {cells} cells and the header {named}: {advice}");
        visit(Piece::Unreadable { name: &format!("{}:{line}", self.file), cause })
    }
}
