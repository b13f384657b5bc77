//! From a document's bytes to what a model reads, or for a web page to a record with no model at all.
//!
//! Everything here blocks, and touches no file or network.

mod archive;
mod bitmap;
mod docx;
mod file;
mod format;
mod mail;
mod office;
mod pdf;
mod ranking;
mod symbols;
#[cfg(test)]
mod tests;
mod tiff_page;
mod web;

pub use archive::is_hidden;
pub use file::{encoding_named, read_file};
pub use format::Format;
pub use mail::Mailbox;
pub use office::{Sheet, SheetRow, read_sheets, with_sign};
pub use ranking::apply_query;
pub use web::{check_selectors, decode_html, looks_like_html, read_page};
