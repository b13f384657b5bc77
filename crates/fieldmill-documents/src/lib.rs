//! From a document's bytes to what a model reads, or for a web page to a record with no model at all.
//!
//! Everything here blocks, and touches no file or network.

mod docx;
mod file;
mod mail;
mod pdf;
mod ranking;
#[cfg(test)]
mod tests;
mod web;

pub use file::{Format, read_file};
pub use ranking::apply_query;
pub use web::{check_selectors, decode_html, looks_like_html, read_page};
