//! From a parsed document and a schema to a draft record, with no model, and to the text that a model is given.
//!
//! Everything here blocks, and touches no file or network.

mod amount;
mod convert;
mod date;
mod declared;
mod entity;
mod fill;
mod guess;
mod listing;
mod markup;
mod offer;
mod page_reader;
mod ranking;
mod selectors;
mod table;
#[cfg(test)]
mod tests;
mod text_reader;
#[cfg(test)]
mod value_tests;
mod vocabulary;

pub use page_reader::read_page;
pub use selectors::check_selectors;
pub use text_reader::read_text;
