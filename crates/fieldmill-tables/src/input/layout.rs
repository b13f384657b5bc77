//! How a file is read, by its name.

use std::path::Path;

use crate::compression::without_compression;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Lines,
    /// Lines, an array, or one object over many lines.
    Json,
    Delimited,
    Workbook,
    Parquet,
    Document,
    Text,
    /// As `Json` if it starts like that, else one text.
    Unnamed,
    /// Read as one text, these would give a plausible record from a file's innards.
    Foreign,
}

impl Layout {
    pub fn of(name: &str) -> Self {
        match Path::new(without_compression(name).0)
            .extension()
            .map(|ending| ending.to_string_lossy().to_lowercase())
            .as_deref()
        {
            Some("jsonl" | "ndjson") => Self::Lines,
            Some("json") => Self::Json,
            Some("csv" | "tsv" | "tab") => Self::Delimited,
            Some("xlsx" | "xlsm") => Self::Workbook,
            Some("parquet") => Self::Parquet,
            Some("pdf" | "docx" | "eml" | "html" | "htm" | "xhtml" | "png" | "jpg" | "jpeg" | "gif" | "webp") => {
                Self::Document
            }
            Some(
                "xls" | "ods" | "doc" | "odt" | "rtf" | "pptx" | "msg" | "mbox" | "zip" | "tar" | "tif" | "tiff"
                | "heic",
            ) => Self::Foreign,
            Some(_) => Self::Text,
            None => Self::Unnamed,
        }
    }
}
