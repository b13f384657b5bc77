//! How a command ends.

use std::io;
use std::process::ExitCode;

use fieldmill_engine::CatalogError;
use fieldmill_fleet::FleetError;
use fieldmill_tables::FileError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Success = 0,
    /// The command did its work, and some job or check did not succeed.
    SomeFailed = 1,
    /// The command could not start or continue.
    Stopped = 2,
}

impl Ending {
    pub fn failed_if(has_failures: bool) -> Self {
        if has_failures { Self::SomeFailed } else { Self::Success }
    }
}

impl From<Ending> for ExitCode {
    fn from(ending: Ending) -> Self {
        Self::from(ending as u8)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Fleet(#[from] FleetError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Source(#[from] fieldmill_sources::SourceError),
    #[error("settings: {0}")]
    Settings(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether the reader closed the pipe, as in `fieldmill results … | head`. That needs no error message.
    pub fn is_closed_pipe(&self) -> bool {
        match self {
            Self::Io(error) => error.kind() == io::ErrorKind::BrokenPipe,
            Self::Fleet(FleetError::Output(error)) => error.kind() == io::ErrorKind::BrokenPipe,
            _ => false,
        }
    }
}
