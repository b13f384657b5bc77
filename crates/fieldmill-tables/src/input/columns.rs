//! Which columns of a table hold a job's id and document, and which are carried into its result.

use std::borrow::Cow;
use std::collections::BTreeMap;

use fieldmill_core::{Digest, closest};
use serde_json::value::RawValue;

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

    /// Whether these cells name a column that the user chose, or both of the usual ones.
    pub(super) fn is_surely_header(&self, cells: &[String]) -> bool {
        let has = |name: &str| cells.iter().any(|cell| is_named(cell, name));
        self.id.iter().chain(&self.content).any(|name| has(name)) || (has(self.id()) && has(self.content()))
    }

    /// Whether these cells name a wanted column.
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
        // Rows that share their text and differ in another column are different documents.
        let row_digest = || {
            let mut values: Vec<&[u8]> =
                cells.values().map(|cell| cell.get()).filter(is_filled).map(str::as_bytes).collect();
            values.sort_unstable();
            (key != "input" && values.len() > 1).then(|| format!("\"{}\"", Digest::of(&values)))
        };
        let id = cell(self.id()).filter(is_filled).map(str::to_owned).or_else(row_digest);
        let optional =
            [("id", id.as_deref()), ("metadata", kept.as_deref().or(cell("metadata").filter(|_| !is_from_table)))];
        let optional: String =
            optional.into_iter().filter_map(|(key, value)| Some(format!(",\"{key}\":{}", value?))).collect();
        Ok(format!("{{\"{key}\":{document}{optional}}}").into())
    }
}
