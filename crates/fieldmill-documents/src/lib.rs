//! From a document's bytes to a parsed document: its text, with the tree of a page or the boxes of a PDF's words.
//!
//! Nothing here knows an extractor. Everything blocks, and touches no file or network.

mod archive;
mod bitmap;
mod docx;
mod encoding;
mod error;
mod file;
mod format;
pub mod html;
mod mail;
mod markdown_text;
mod office;
mod pdf;
mod reader;
mod symbols;
#[cfg(test)]
mod tests;
mod tiff_page;

pub use archive::is_hidden;
pub use encoding::{decode_html, encoding_named};
pub use file::read_file;
pub use format::{Format, looks_like_html};
pub use mail::Mailbox;
pub use office::{Sheet, SheetRow, read_sheets, with_sign};
