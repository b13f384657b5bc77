//! Rows in, files out.

mod compression;
mod error;
mod export;
mod input;
mod journal;
mod output;
mod text;

pub use error::FileError;
pub use export::{Conversion, Format};
pub use fieldmill_documents::encoding_named;
pub use input::{Columns, Input, InputOptions, Remote, remote_url};
pub use journal::{Journal, OpenJob};
pub use output::{Earlier, Output};
pub use text::read_text;
