//! The failures of a file that cannot be read.

use fieldmill_core::{ErrorTag, Failure};

pub(crate) const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentError, cause.to_string())
}

pub(crate) fn too_large(what: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentTooLargeError, what.to_string())
}

pub(crate) fn check_text_size(bytes: usize) -> Result<(), Failure> {
    if bytes > MAX_TEXT_BYTES {
        return Err(too_large(format_args!("the document holds more than {MAX_TEXT_BYTES} bytes of text: split it")));
    }
    Ok(())
}
