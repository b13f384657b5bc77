//! Reading jobs from tables and other inputs, and writing results to files.

mod compression;
mod export;
mod input;
mod output;
mod text;

pub use export::{Conversion, Format};
pub use fieldmill_documents::encoding_named;
pub use fieldmill_engine::FileError;
pub use input::{Columns, Input, InputOptions, Remote, remote_url};
pub use output::Output;
pub use text::read_text;
