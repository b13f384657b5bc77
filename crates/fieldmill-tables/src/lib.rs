//! Rows in, files out.

mod error;
mod input;
mod journal;
mod output;
mod text;

pub use error::FileError;
pub use input::Input;
pub use journal::{Journal, OpenJob};
pub use output::{Earlier, Output};
pub use text::read_text;
