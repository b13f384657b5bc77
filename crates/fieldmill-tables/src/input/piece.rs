//! One document out of an input, and the job that it becomes.

use std::io::Read;

use fieldmill_core::{
    Alias, Document, ErrorTag, ExtractorChoice, Failure, File, InputRow, Job, MAX_DOCUMENT_BYTES, MAX_JOB_BYTES,
    Refusal, Submission,
};
use serde_json::{Map, Value};

use super::InputOptions;
use super::columns::Rules;
use super::flow::READ_LIMIT;
use crate::text::as_text;

pub(super) enum Piece<'a> {
    /// A row as JSON. A table's row is an object keyed by its headers.
    Row {
        file: &'a str,
        line: u64,
        bytes: &'a [u8],
        kind: RowKind<'a>,
    },
    Text {
        name: &'a str,
        bytes: &'a [u8],
    },
    /// A file whose bytes are read only if it is wanted. The ending of `file_name` tells its format.
    File {
        name: &'a str,
        file_name: &'a str,
        bytes: &'a mut dyn Read,
    },
    Stored {
        name: &'a str,
        url: &'a str,
    },
    Unreadable {
        name: &'a str,
        cause: String,
    },
}

#[derive(Clone, Copy)]
pub(super) enum RowKind<'a> {
    Json,
    Parquet,
    /// The row comes from delimited text or from a workbook.
    Table {
        /// The row as release 0.1 read it, if that differs.
        first_form: Option<&'a [u8]>,
        /// The job's id, if what the row shows would not tell it from another.
        id: Option<&'a str>,
    },
}

pub(super) struct Parser<'a> {
    pub options: &'a InputOptions,
    pub extractor_id: &'a str,
}

type Parsed = Result<(Job, Option<Alias>), Box<Refusal>>;

impl Parser<'_> {
    /// `other_name` is the id that another command line would give to a piece that is a whole file.
    pub fn parse(&self, piece: Piece<'_>, other_name: Option<&str>) -> InputRow {
        let named = |name: &str, document| {
            let alias = other_name.map(|id| Alias { id: id.to_owned(), version: None, digest: None });
            (Job::new(Some(name.to_owned()), document, None), alias)
        };
        let (place, bytes, parsed) = match piece {
            Piece::Row { file, line, bytes, kind } => {
                let place = format!("{file}:{line}");
                let parsed = self.text(&place, bytes).and_then(|row| self.row(row, kind, &place));
                (place, bytes, parsed)
            }
            Piece::Text { name, bytes } => {
                let content = |text: &str| named(name, Document::Content(text.trim_end().replace("\r\n", "\n")));
                (name.to_owned(), bytes, self.text(name, bytes).map(content))
            }
            Piece::File { name, file_name, bytes } => {
                let file = |data| named(name, Document::File(File { name: file_name.to_owned(), data }));
                (name.to_owned(), &[][..], read_whole(name, bytes).map(file))
            }
            Piece::Stored { name, url } => {
                (name.to_owned(), &[][..], Ok(named(name, Document::Source(url.to_owned()))))
            }
            Piece::Unreadable { name, cause } => (name.to_owned(), &[][..], Err(Refusal::unreadable(name, &[], cause))),
        };
        match parsed {
            Ok((mut job, mut alias)) => {
                for version in alias.iter_mut().map(|alias| &mut alias.version).chain([&mut job.subject.version]) {
                    *version = version.take().or_else(|| self.options.version.clone());
                }
                InputRow::Job { job, place, alias }
            }
            Err(refusal) => {
                InputRow::Bad { refusal, bytes: if bytes.len() > MAX_JOB_BYTES { Vec::new() } else { bytes.to_vec() } }
            }
        }
    }

    fn text<'b>(&self, place: &str, bytes: &'b [u8]) -> Result<&'b str, Box<Refusal>> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(Refusal::too_large(place, bytes));
        }
        as_text(bytes, self.options.encoding).map_err(|cause| Refusal::unreadable(place, bytes, cause))
    }

    fn row(&self, row: &str, kind: RowKind<'_>, place: &str) -> Parsed {
        let columns = &self.options.columns;
        let is_from_table = !matches!(kind, RowKind::Json);
        let refuse = |cause| Refusal::unreadable(place, row.as_bytes(), cause);
        let read = |row: &str, rules, id| {
            Submission::from_row(&columns.apply(row, is_from_table, rules, id).map_err(refuse)?, place)
        };
        let id = if let RowKind::Table { id, .. } = kind { id } else { None };
        let job = self.job_of(read(row, Rules::Current, id)?, place)?;
        let first_form = match kind {
            RowKind::Table { first_form, .. } => first_form.and_then(|form| str::from_utf8(form).ok()),
            RowKind::Json | RowKind::Parquet => {
                self.check_address(&job, row).map_err(|cause| {
                    Refusal::of(&job, Failure::new(ErrorTag::InputValidationError, format!("{place}: {cause}")))
                })?;
                None
            }
        };
        let may_differ = first_form.is_some()
            || ((is_from_table || columns.are_chosen()) && columns.may_differ_from_first_release(row));
        let first = if may_differ { read(first_form.unwrap_or(row), Rules::OfFirstRelease, None).ok() } else { None };
        let alias = first.and_then(|first| Alias::between(&first.job, &job));
        Ok((job, alias))
    }

    /// A table is checked as a whole, by its first rows. Rows of JSON may each have other keys.
    fn check_address(&self, job: &Job, row: &str) -> Result<(), String> {
        let is_whole_row = matches!(job.document, Document::Input(_)) && row.contains("://");
        let Some(cells) = is_whole_row.then(|| serde_json::from_str::<Map<String, Value>>(row).ok()).flatten() else {
            return Ok(());
        };
        if cells.contains_key("input") || cells.values().any(|cell| cell.is_object() || cell.is_array()) {
            return Ok(());
        }
        self.options
            .columns
            .check_address(cells.iter().map(|(key, cell)| (key.as_str(), cell.as_str().unwrap_or_default())))
    }

    fn job_of(&self, Submission { job, extractor }: Submission, place: &str) -> Result<Job, Box<Refusal>> {
        match extractor {
            None => Ok(job),
            Some(ExtractorChoice::Registered(id)) if id == self.extractor_id => Ok(job),
            Some(_) => {
                let message = format!(
                    "{place}: the row names another extractor than `{}`: remove its `extractor`",
                    self.extractor_id
                );
                Err(Refusal::of(&job, Failure::new(ErrorTag::InputValidationError, message)))
            }
        }
    }
}

fn read_whole(name: &str, bytes: &mut dyn Read) -> Result<Vec<u8>, Box<Refusal>> {
    let mut data = Vec::new();
    match bytes.take(READ_LIMIT).read_to_end(&mut data) {
        Err(error) => Err(Refusal::unreadable(name, &[], error)),
        Ok(size) if size > MAX_DOCUMENT_BYTES => Err(Refusal::too_large(name, &[])),
        Ok(_) => Ok(data),
    }
}

impl Piece<'_> {
    /// The name of the file, if this piece is all of it.
    pub fn whole_file(&self) -> Option<&str> {
        match self {
            Self::Text { name, .. } | Self::File { name, .. } | Self::Stored { name, .. } => Some(name),
            Self::Row { .. } | Self::Unreadable { .. } => None,
        }
    }
}

pub(super) type Visit<'v> = &'v mut dyn FnMut(Piece<'_>) -> std::ops::ControlFlow<()>;
