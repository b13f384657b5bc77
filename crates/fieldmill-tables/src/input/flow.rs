//! What the readers of every kind of input share: how reading goes on, and how it fails.

use std::io;
use std::ops::ControlFlow;

use fieldmill_core::MAX_DOCUMENT_BYTES;

pub(super) const READ_LIMIT: u64 = MAX_DOCUMENT_BYTES as u64 + 1;

pub(super) const FOREIGN: &str =
    "this kind of file cannot be read: save it as a zip archive, a JPEG or another kind that the manual lists";

pub(super) type Flow = io::Result<ControlFlow<()>>;

pub(super) fn damaged(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the file is damaged, or not what its name says: {error}"))
}
