//! What a user can say about how input is read.

use encoding_rs::Encoding;

use super::Columns;

#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    pub columns: Columns,
    /// The sheet to read from a workbook.
    pub sheet: Option<String>,
    /// How many rows a table's header takes. Without it, that is found from the table.
    pub header_rows: Option<u8>,
    /// The encoding of text that has no byte-order mark. If this is not set, text must be UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// A table, a workbook, an archive or a mailbox is one document, and not a file of many.
    pub whole_files: bool,
    /// The version for every job that has none of its own.
    pub version: Option<String>,
}
