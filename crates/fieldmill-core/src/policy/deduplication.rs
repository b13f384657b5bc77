//! Whether a document is new to a batch or a run.

use crate::Digest;

/// The state of a document that a batch or a run already holds under some key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    InThisInput,
    /// An earlier input submitted the document, and it has no result yet.
    Queued,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    New,
    Queued,
    Done,
    /// The document appeared earlier in this same input.
    Repeated,
    /// The document's id belongs to other content.
    Conflict,
}

/// Classifies a document. `known` is the digest and state of whatever is already held under its key.
pub fn register(known: Option<(Digest, Known)>, digest: Digest) -> Registration {
    match known {
        None => Registration::New,
        Some((other, _)) if other != digest => Registration::Conflict,
        Some((_, Known::InThisInput)) => Registration::Repeated,
        Some((_, Known::Queued)) => Registration::Queued,
        Some((_, Known::Finished)) => Registration::Done,
    }
}
