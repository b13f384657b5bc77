//! How a file is read, by its name.

use std::path::Path;

use crate::compression::without_compression;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Lines,
    /// The file holds JSON lines, an array, or one object over many lines.
    Json,
    Delimited,
    Xlsx,
    OtherWorkbook,
    Parquet,
    /// Its files are read as those of a folder are.
    Zip,
    Mailbox,
    Document,
    Text,
    /// The file is read as `Json` if it starts like JSON, and otherwise as one text.
    Unnamed,
    /// These formats are not read as text, since a file's internals would give a plausible record.
    Foreign,
}

impl Layout {
    /// Chooses the layout by a file's name. With `is_whole`, a table or a collection of files is one document.
    pub fn of(name: &str, is_whole: bool) -> Self {
        let ending =
            Path::new(without_compression(name).0).extension().map(|ending| ending.to_string_lossy().to_lowercase());
        let layout = match ending.as_deref() {
            Some("jsonl" | "ndjson") => Self::Lines,
            Some("json") => Self::Json,
            Some("csv" | "tsv" | "tab") => Self::Delimited,
            Some("xlsx" | "xlsm") => Self::Xlsx,
            Some("xls" | "xlsb" | "ods") => Self::OtherWorkbook,
            Some("parquet") => Self::Parquet,
            Some("zip") => Self::Zip,
            Some("mbox") => Self::Mailbox,
            Some(
                "pdf" | "docx" | "docm" | "doc" | "odt" | "rtf" | "pptx" | "ppt" | "odp" | "eml" | "msg" | "html"
                | "htm" | "xhtml" | "png" | "jpg" | "jpeg" | "gif" | "webp" | "tif" | "tiff" | "bmp",
            ) => Self::Document,
            Some("tar" | "heic") => Self::Foreign,
            Some(_) => Self::Text,
            None => Self::Unnamed,
        };
        match layout {
            Self::Delimited if is_whole => Self::Text,
            Self::Xlsx | Self::OtherWorkbook | Self::Zip | Self::Mailbox if is_whole => Self::Document,
            layout => layout,
        }
    }

    /// Whether a file is read from its end, and so cannot come from a stream.
    pub fn needs_seeking(self) -> bool {
        matches!(self, Self::Xlsx | Self::OtherWorkbook | Self::Parquet | Self::Zip)
    }
}
