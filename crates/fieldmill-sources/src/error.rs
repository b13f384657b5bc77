//! Why a document could not be got.

use std::time::Duration;

use fieldmill_core::{ErrorTag, Failure};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SourceError {
    #[error("{}", .0.message)]
    Failed(#[from] Failure),
    /// The source may work later. A web page is retried for a while, and a store or a browser for as long as it takes.
    #[error("{cause}")]
    Unreachable { cause: String, retry_after: Option<Duration>, timeout: Option<Duration> },
}

impl SourceError {
    pub(crate) fn refused(cause: impl std::fmt::Display) -> Self {
        Failure::new(ErrorTag::FetchError, cause.to_string()).into()
    }

    pub(crate) fn outage(cause: impl std::fmt::Display) -> Self {
        Self::Unreachable { cause: cause.to_string(), retry_after: None, timeout: None }
    }
}
