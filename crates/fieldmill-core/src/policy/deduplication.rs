//! Whether a document is new to a batch or a run.

use crate::Digest;

/// How a batch or a run knows the document that it holds under some key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    InThisInput,
    /// An earlier input brought it, and it has no result yet.
    Queued,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registration {
    New,
    Queued,
    Done,
    /// This same input has brought it already.
    Repeated,
    /// Its id belongs to other content.
    Conflict,
}

/// `known` is what is held under the document's key, with the digest of that.
pub fn register(known: Option<(Digest, Known)>, digest: Digest) -> Registration {
    match known {
        None => Registration::New,
        Some((other, _)) if other != digest => Registration::Conflict,
        Some((_, Known::InThisInput)) => Registration::Repeated,
        Some((_, Known::Queued)) => Registration::Queued,
        Some((_, Known::Finished)) => Registration::Done,
    }
}
