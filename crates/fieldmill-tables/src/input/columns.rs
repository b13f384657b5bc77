//! Which columns of a table hold a job's id and document, and which are carried into its result.

use std::borrow::Cow;

use fieldmill_core::spelling::{is_unspaced, name_words};
use fieldmill_core::{Digest, Members, closest};

/// The columns that a job may have in place of `content`.
const DOCUMENT_COLUMNS: [&str; 2] = ["url", "source"];
/// A cell with so many words is a text that a model can extract from. A shorter one only names something.
const TEXT_WORDS: usize = 10;
/// A column of one of these names holds a text, however short.
const TEXT_COLUMNS: [&str; 7] = ["content", "text", "body", "message", "description", "comment", "review"];
/// In a script that has no spaces, this many characters count as a word.
const UNSPACED_WORD_CHARS: usize = 3;

/// The columns that the user chose. Their names match in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    pub id: Option<String>,
    /// Each entry is a column's name, or several with commas between.
    pub content: Vec<String>,
    pub keep: Vec<String>,
    pub version: Option<String>,
    /// The extractor is written for whole rows, so an address in one is no page to fetch.
    pub are_meant_whole: bool,
}

/// The rules by which a row becomes a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rules {
    Current,
    /// These rules give the id and the digest under which a batch or a run of release 0.1 has stored the row.
    OfFirstRelease,
}

pub(super) fn is_named(header: &str, name: &str) -> bool {
    header.trim().to_lowercase() == name.trim().to_lowercase()
}

/// A row's cells in order, each with its column's name and its value as JSON.
struct Cells<'a>(Vec<(String, &'a str)>);

impl<'a> Cells<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        let exact = self.0.iter().rfind(|(key, _)| key == name);
        exact.or_else(|| self.0.iter().find(|(key, _)| is_named(key, name))).map(|(_, cell)| *cell)
    }

    fn filled(&self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|cell| is_filled(cell))
    }

    /// Computes the digest for a row with no id. Rows that share their text and differ in another column are different
    /// documents.
    fn digest(&self) -> Option<String> {
        let mut values: Vec<&[u8]> =
            self.0.iter().filter(|(_, cell)| is_filled(cell)).map(|(_, cell)| cell.as_bytes()).collect();
        values.sort_unstable();
        (values.len() > 1).then(|| format!("\"{}\"", Digest::of(&values)))
    }
}

fn is_filled(cell: &str) -> bool {
    !["null", "\"\""].contains(&cell)
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let members: Vec<String> = members.map(|(key, json)| format!("{}:{json}", serde_json::Value::from(key))).collect();
    format!("{{{}}}", members.join(","))
}

impl Columns {
    pub(super) fn id(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    fn is_kept(&self, column: &str) -> bool {
        self.keep.iter().any(|name| is_named(column, name))
    }

    pub(super) fn are_chosen(&self) -> bool {
        self.id.is_some() || self.version.is_some() || !self.content.is_empty() || !self.keep.is_empty()
    }

    /// The columns that the user named for the document. A column's own name may hold a comma.
    fn chosen_content<S: AsRef<str>>(&self, headers: &[S]) -> Vec<&str> {
        let is_header = |name: &str| headers.iter().any(|header| is_named(header.as_ref(), name));
        let names =
            self.content.iter().map(|given| if is_header(given) { vec![&**given] } else { given.split(',').collect() });
        names.flatten().collect()
    }

    /// The name of the documents' column, or of the first of several.
    pub(super) fn content<S: AsRef<str>>(&self, headers: &[S]) -> &str {
        self.chosen_content(headers).first().copied().unwrap_or("content")
    }

    /// Whether these cells name a column that the user chose, or both of the usual ones.
    pub(super) fn is_surely_header(&self, cells: &[String]) -> bool {
        let has = |name: &str| cells.iter().any(|cell| is_named(cell, name));
        self.id.as_deref().into_iter().chain(self.chosen_content(cells)).any(has)
            || (has(self.id()) && has(self.content(cells)))
    }

    /// Whether these cells name a wanted column.
    pub(super) fn is_header<S: AsRef<str>>(&self, cells: &[S]) -> bool {
        let content = self.content(cells);
        cells.iter().any(|cell| is_named(cell.as_ref(), content) || is_named(cell.as_ref(), self.id()))
    }

    pub(super) fn check<S: AsRef<str>>(&self, headers: &[S]) -> Result<(), String> {
        let others = self.id.iter().chain(&self.version).chain(&self.keep).map(String::as_str);
        match others
            .chain(self.chosen_content(headers))
            .find(|name| !headers.iter().any(|header| is_named(header.as_ref(), name)))
        {
            Some(name) => Err(format!(
                "there is no column `{name}`; {}",
                closest(name, &headers.iter().map(|header| header.as_ref().trim()).collect::<Vec<_>>())
            )),
            None => Ok(()),
        }
    }

    /// Refuses a row that has an address and otherwise only a few words. A model that is given the row makes up what
    /// the page says, and fetching a page that nobody meant is no better.
    pub(super) fn check_address<'a>(&self, cells: impl Iterator<Item = (&'a str, &'a str)>) -> Result<(), String> {
        let mut address = None;
        let mut others = Vec::new();
        for (name, text) in cells.filter(|(name, _)| !is_named(name, self.id()) && !self.is_kept(name)) {
            let is_address =
                ["http://", "https://", "s3://"].iter().any(|scheme| text.trim_start().starts_with(scheme));
            let words = text.split_whitespace().count()
                + text.chars().filter(|c| is_unspaced(*c)).count() / UNSPACED_WORD_CHARS;
            let is_for_page = |words: &[String]| match words {
                [only] => ["url", "link", "source"].contains(&only.as_str()),
                [what, last] => {
                    ["url", "link"].contains(&last.as_str())
                        && ["page", "product", "article", "source"].contains(&what.as_str())
                }
                _ => false,
            };
            if is_address && is_for_page(&name_words(name)) {
                address = Some(name);
            } else if words >= TEXT_WORDS || TEXT_COLUMNS.iter().any(|usual| is_named(name, usual)) {
                return Ok(());
            } else if !is_named(name, self.version.as_deref().unwrap_or("version")) {
                others.push(name);
            }
        }
        let Some(address) = address.filter(|_| self.content.is_empty() && !self.are_meant_whole) else { return Ok(()) };
        let fetch = match (!DOCUMENT_COLUMNS.iter().any(|usual| is_named(address, usual)), others.is_empty()) {
            (false, true) => return Ok(()),
            (false, false) => format!("give --keep {}", others.join(",")),
            (true, true) => "call the column `url`".into(),
            (true, false) => format!("call the column `url` and give --keep {}", others.join(",")),
        };
        others.push(address);
        Err(format!(
            "cannot tell whether the document is at `{address}` or is the row itself: to fetch it, {fetch}; \
             to read the cells, give --content-column {}",
            others.join(",")
        ))
    }

    /// A row as the job that these columns make of it. With none chosen, a row of JSON stands as it is.
    /// A `given_id` takes the place of the row's own.
    pub(super) fn apply<'a>(
        &self,
        row: &'a str,
        is_from_table: bool,
        rules: Rules,
        given_id: Option<&str>,
    ) -> Result<Cow<'a, str>, String> {
        let Some(members) =
            (self.are_chosen() || is_from_table).then(|| serde_json::from_str::<Members<'_>>(row).ok()).flatten()
        else {
            return Ok(row.into());
        };
        let cells = Cells(members.0.into_iter().map(|(key, value)| (key, value.get())).collect());
        let kept = self.keep.iter().map(|name| (name.as_str(), cells.get(name).unwrap_or("null")));
        let own_metadata = cells.get("metadata").filter(|_| !is_from_table && self.keep.is_empty());
        let metadata = if self.keep.is_empty() { own_metadata.map(str::to_owned) } else { Some(object(kept)) };
        let chosen = self.chosen_content(&cells.0.iter().map(|(key, _)| key).collect::<Vec<_>>());
        let (key, document) = match self.document(&cells, &chosen, rules)? {
            Some(document) => document,
            None if rules == Rules::OfFirstRelease || metadata.is_none() => ("input", row.into()),
            None => ("input", self.without_metadata(&cells, own_metadata.is_some())?.into()),
        };
        let needs_digest = key != "input" || (chosen.len() > 1 && rules == Rules::Current);
        let id = match given_id {
            Some(id) => Some(serde_json::Value::from(id).to_string()),
            None => cells.filled(self.id()).map(str::to_owned).or_else(|| cells.digest().filter(|_| needs_digest)),
        };
        // When the whole row is the document, its `version` column may be the version of anything.
        let version_column =
            self.version.as_deref().or((key != "input" && rules == Rules::Current).then_some("version"));
        let version = version_column.and_then(|name| cells.filled(name)).map(|cell| {
            if cell.starts_with('"') { cell.to_owned() } else { serde_json::Value::from(cell).to_string() }
        });
        let members = [
            (key, Some(&*document)),
            ("id", id.as_deref()),
            ("version", version.as_deref()),
            ("metadata", metadata.as_deref()),
        ];
        Ok(object(members.into_iter().filter_map(|(key, json)| Some((key, json?)))).into())
    }

    /// Whether release 0.1 may have made another job of the row.
    pub(super) fn may_differ_from_first_release(&self, row: &str) -> bool {
        self.are_chosen() || ["\"version\"", "\"Version\"", "\"VERSION\""].iter().any(|key| row.contains(key))
    }

    /// The job key for the row's document, and its JSON. `None` if the whole row is the document.
    fn document<'a>(
        &self,
        cells: &Cells<'a>,
        chosen: &[&str],
        rules: Rules,
    ) -> Result<Option<(&'static str, Cow<'a, str>)>, String> {
        if let Some(name) = chosen.iter().find(|name| cells.get(name).is_none()) {
            return Err(format!("the row has no `{name}`"));
        }
        if chosen.len() > 1 {
            if rules == Rules::Current && chosen.iter().all(|name| cells.filled(name).is_none()) {
                return Ok(Some(("content", "\"\"".into())));
            }
            let members = chosen.iter().map(|name| (name.trim(), cells.get(name).unwrap_or("null")));
            return Ok((rules == Rules::Current).then(|| ("input", object(members).into())));
        }
        let version = self.version.as_deref().unwrap_or("version");
        let is_job_key = |(key, _): &(String, &str)| {
            [self.id()].iter().chain(&DOCUMENT_COLUMNS).any(|name| is_named(key, name))
                || self.is_kept(key)
                || (rules == Rules::Current && is_named(key, version))
        };
        Ok(match cells.get(chosen.first().unwrap_or(&"content")) {
            Some("null") => Some(("content", "\"\"".into())),
            Some(content) => Some((if content.starts_with('"') { "content" } else { "input" }, content.into())),
            None if cells.0.iter().all(is_job_key) => {
                DOCUMENT_COLUMNS.into_iter().find_map(|name| Some((name, cells.get(name)?.into())))
            }
            None => None,
        })
    }

    /// Metadata is never shown to the model.
    fn without_metadata(&self, cells: &Cells<'_>, has_own: bool) -> Result<String, String> {
        let is_metadata = |key: &str| self.is_kept(key) || (has_own && is_named(key, "metadata"));
        let shown = cells.0.iter().filter(|(key, _)| !is_metadata(key));
        if shown.clone().all(|(key, _)| is_named(key, self.id())) {
            return Err("--keep leaves no column for the model to read".into());
        }
        Ok(object(shown.map(|(key, cell)| (key.as_str(), *cell))))
    }
}
