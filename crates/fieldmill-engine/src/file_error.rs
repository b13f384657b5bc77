//! Problems with users' files.

use std::fmt;
use std::path::Path;

/// It reads `path: problem`, and the problem says what to do.
#[derive(Debug, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct FileError {
    path: String,
    problem: String,
}

impl FileError {
    pub fn new(path: &Path, problem: impl fmt::Display) -> Self {
        Self { path: path.display().to_string(), problem: problem.to_string() }
    }

    /// Gives a function for `map_err` that puts `path` before the problem.
    pub fn at<E: fmt::Display>(path: &Path) -> impl Fn(E) -> Self {
        move |problem| Self::new(path, problem)
    }
}
