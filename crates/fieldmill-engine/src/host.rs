//! What the engine needs from whoever runs a job, as one trait for each role.
//!
//! A job can have several calls in flight, so every method takes `&self`. Saves come one after another.

use std::sync::Arc;
use std::time::Duration;

use fieldmill_core::{Checkpoint, Digest, EventKind, Usage, Usd};
use fieldmill_models::{BatchReply, Encoded};
use serde::{Deserialize, Serialize};

/// All the surroundings of one job.
pub trait Host: JobStore + EventSink + SharedCache + BatchQueue {}

impl<T: JobStore + EventSink + SharedCache + BatchQueue> Host for T {}

/// Tells a job when to stop.
pub trait JobControl: Sync {
    /// The host's reasons for stopping a job short, such as a pause.
    type Interrupt: Send;

    /// Completes when the job should stop waiting. A call in flight is left to finish.
    fn interrupted(&self) -> impl Future<Output = Self::Interrupt> + Send;

    /// Completes when even a call in flight should be dropped.
    fn aborted(&self) -> impl Future<Output = Self::Interrupt> + Send {
        std::future::pending()
    }

    /// The job's call had to wait for its model's limits, so more processes would not make it sooner.
    fn note_limited(&self) {}
}

/// Keeps a job's checkpoint and the ledger. They are one role because a save must change both at once.
pub trait JobStore: JobControl {
    /// Whether spending has a cap, which rules out a model without prices.
    fn has_budget(&self) -> bool;

    /// Notes that a call is about to be made which can cost up to `bound`. One save settles each reservation.
    fn reserve(&self, bound: Usd) -> impl Future<Output = Result<Admission, Self::Interrupt>> + Send;

    fn save(
        &self,
        checkpoint: &Checkpoint,
        settlement: Settlement<'_>,
    ) -> impl Future<Output = Result<(), Self::Interrupt>> + Send;
}

pub trait EventSink {
    fn emit(&self, event: EventKind);
}

/// A cache of records that the host shares with other processes. By default there is none.
pub trait SharedCache: JobControl {
    /// `None` leaves the engine to use this machine's disk.
    fn look_up(&self, _key: Digest) -> impl Future<Output = Result<Option<Lookup>, Self::Interrupt>> + Send {
        async { Ok(None) }
    }

    /// Follows a [`Lookup::Miss`] that ended in a success.
    fn keep(&self, _key: Digest, _json: String, _ttl: Duration) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Puts calls into providers' batches. By default the host cannot.
pub trait BatchQueue: JobControl {
    /// The provider's batch takes the reservation over, and the job stops. `None` if the call was not taken.
    /// `model` is the name for [`Engine::endpoint`](crate::Engine::endpoint).
    fn defer(
        &self,
        _reservation: Reservation,
        _model: &str,
        _request: Encoded,
    ) -> impl Future<Output = Option<Self::Interrupt>> + Send {
        async { None }
    }

    /// What came of the call that was deferred. The next save uses it up.
    fn take_deferred(&self) -> Option<Deferred> {
        None
    }
}

#[derive(Debug)]
pub enum Admission {
    Granted(Reservation),
    /// The budget has no room until other calls settle. Calls queue on the lock, so only one of them keeps asking.
    Wait(Arc<tokio::sync::Mutex<()>>),
}

/// Room in the budget for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reservation {
    /// The host's own number for the call.
    pub id: u64,
    pub bound: Usd,
}

/// What a save changes in the ledger: `spent` on `model` takes the place of the reservation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settlement<'a> {
    pub reservation: Option<Reservation>,
    pub spent: Usage,
    pub model: &'a str,
}

#[derive(Debug)]
pub enum Lookup {
    Hit(String),
    /// The work is this job's to do.
    Miss,
    /// Another job is doing it.
    Busy,
}

/// How a call in a provider's batch ended. It is stored, so its form must stay.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Deferred {
    /// The ledger has `usage` already.
    Replied { reply: BatchReply, usage: Usage, were_others_answered: bool },
    /// It was refused, expired or was cancelled, and cost nothing.
    NotRun,
    /// The provider no longer tells of it. The ledger has it as unconfirmed.
    Lost,
}

/// Why a job has no outcome yet. It can go on from its checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop<I> {
    Interrupted(I),
    /// No job on this model can succeed until someone acts.
    Blocked(String),
}
