//! Which columns of a table hold a job's id and document, and which are carried into its result.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use fieldmill_core::closest;
use serde_json::value::RawValue;

use super::{Flow, Piece, Visit};

/// A title or notes may stand in this many rows above the header.
pub(super) const HEAD_ROWS: usize = 20;

/// Names match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub id: Option<String>,
    pub content: Option<String>,
    pub keep: Vec<String>,
    /// Of a workbook.
    pub sheet: Option<String>,
}

pub(super) fn is_named(header: &str, name: &str) -> bool {
    header.trim().to_lowercase() == name.trim().to_lowercase()
}

/// The columns that a job may have in place of `content`.
const DOCUMENT_COLUMNS: [&str; 2] = ["url", "source"];

impl Columns {
    fn id(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    pub(super) fn content(&self) -> &str {
        self.content.as_deref().unwrap_or("content")
    }

    /// Whether these cells can only be the header.
    pub(super) fn is_header<S: AsRef<str>>(&self, cells: &[S]) -> bool {
        cells.iter().any(|cell| is_named(cell.as_ref(), self.content()) || is_named(cell.as_ref(), self.id()))
    }

    pub(super) fn check<S: AsRef<str>>(&self, headers: &[S]) -> Result<(), String> {
        let mut asked = self.id.iter().chain(&self.content).chain(&self.keep);
        match asked.find(|name| !headers.iter().any(|header| is_named(header.as_ref(), name))) {
            Some(name) => Err(format!(
                "there is no column `{name}`; {}",
                closest(name, &headers.iter().map(|header| header.as_ref().trim()).collect::<Vec<_>>())
            )),
            None => Ok(()),
        }
    }

    /// A row as the job that these columns make of it. With none chosen, a row of JSON stands as it is.
    pub(super) fn apply<'a>(&self, row: &'a str, is_from_table: bool) -> Result<Cow<'a, str>, String> {
        let is_chosen = self.id.is_some() || self.content.is_some() || !self.keep.is_empty();
        let Some(cells) = (is_chosen || is_from_table)
            .then(|| serde_json::from_str::<BTreeMap<String, &RawValue>>(row).ok())
            .flatten()
        else {
            return Ok(row.into());
        };
        let cell = |name: &str| {
            cells
                .get(name)
                .or_else(|| cells.iter().find(|(key, _)| is_named(key, name)).map(|(_, cell)| cell))
                .map(|cell| cell.get())
        };
        let is_filled = |cell: &&str| !["null", "\"\""].contains(cell);
        let only_addresses = cells.keys().all(|key| {
            [self.id()].iter().chain(&DOCUMENT_COLUMNS).any(|name| is_named(key, name))
                || self.keep.iter().any(|name| is_named(key, name))
        });
        let address =
            DOCUMENT_COLUMNS.into_iter().find_map(|name| Some((name, cell(name).filter(|_| only_addresses)?)));
        let (key, document) = match (cell(self.content()), address) {
            (Some(content), _) if content.starts_with('"') || content == "null" => {
                ("content", if content == "null" { "\"\"" } else { content })
            }
            (Some(value), _) => ("input", value),
            (None, _) if self.content.is_some() => return Err(format!("the row has no `{}`", self.content())),
            (None, Some(address)) => address,
            (None, None) => ("input", row),
        };
        let kept = self
            .keep
            .iter()
            .map(|name| format!("{}:{}", serde_json::Value::from(name.as_str()), cell(name).unwrap_or("null")));
        let kept = Some(format!("{{{}}}", kept.collect::<Vec<_>>().join(","))).filter(|_| !self.keep.is_empty());
        let optional = [
            ("id", cell(self.id()).filter(is_filled)),
            ("metadata", kept.as_deref().or(cell("metadata").filter(|_| !is_from_table))),
        ];
        let optional: String =
            optional.into_iter().filter_map(|(key, value)| Some(format!(",\"{key}\":{}", value?))).collect();
        Ok(format!("{{\"{key}\":{document}{optional}}}").into())
    }
}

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
        let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let widest = rows.iter().map(filled).max().filter(|widest| *widest > 0)?;
        let named = rows.iter().position(|row| columns.is_header(row));
        named.or_else(|| rows.iter().position(|row| filled(row) * 2 > widest))
    }

    pub fn new(file: &'a str, headers: &[String], columns: &Columns) -> io::Result<Self> {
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
        let named = headers.iter().rposition(|header| !header.trim().is_empty()).map_or(0, |last| last + 1);
        Ok(Self {
            file,
            headers: names.into_iter().map(|name| serde_json::Value::from(name).to_string()).collect(),
            named,
        })
    }

    /// `is_ragged` says that a row may stop before the last column.
    pub fn visit<S: AsRef<str>>(&self, line: u64, cells: &[S], is_ragged: bool, visit: Visit<'_>) -> Flow {
        let filled = cells.iter().rposition(|cell| !cell.as_ref().trim().is_empty()).map_or(0, |last| last + 1);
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
