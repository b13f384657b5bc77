//! What the engine needs from whoever runs it: somewhere to keep checkpoints, and limits shared with other processes.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use fieldmill_core::{Checkpoint, Digest, EventKind, Usage, Usd};
use fieldmill_models::{BatchReply, Encoded};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

/// The surroundings of one job. Each granted [`reserve`](Host::reserve) is followed by one [`save`](Host::save).
pub trait Host: Send {
    /// The host's reasons for stopping a job short, such as a pause.
    type Interrupt: Send;

    /// Notes that a call is about to be made which can cost up to `bound`.
    fn reserve(&mut self, bound: Usd) -> impl Future<Output = Result<Reservation, Self::Interrupt>> + Send;

    /// Stores the checkpoint, and in the same step replaces any reservation with `spent`, on `model`.
    fn save(
        &mut self,
        checkpoint: &Checkpoint,
        spent: Usage,
        model: &str,
    ) -> impl Future<Output = Result<(), Self::Interrupt>> + Send;

    /// Completes when the job should stop waiting. A call in flight is left to finish.
    fn interrupted(&mut self) -> impl Future<Output = Self::Interrupt> + Send;

    /// Completes when even a call in flight should be dropped.
    fn aborted(&mut self) -> impl Future<Output = Self::Interrupt> + Send {
        std::future::pending()
    }

    fn emit(&mut self, event: EventKind);

    /// The job's call had to wait for its model's limits, so more processes would not make it sooner.
    fn note_limited(&mut self) {}

    /// Asks the cache that the host shares with others. `None` leaves the engine to use this machine's disk.
    fn look_up(&mut self, _key: Digest) -> impl Future<Output = Result<Option<Lookup>, Self::Interrupt>> + Send {
        async { Ok(None) }
    }

    /// Follows a [`Lookup::Miss`] that ended in a success.
    fn keep(&mut self, _key: Digest, _json: String, _life: Duration) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Puts a reserved call into a provider's batch, which takes the reservation over, and stops the job.
    /// `None` if it was not taken. `model` is the name for [`Engine::endpoint`](crate::Engine::endpoint).
    fn defer(&mut self, _model: &str, _request: Encoded) -> impl Future<Output = Option<Self::Interrupt>> + Send {
        async { None }
    }

    /// What came of the call that was deferred. The next save uses it up.
    fn take_deferred(&mut self) -> Option<Deferred> {
        None
    }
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

#[derive(Debug)]
pub enum Reservation {
    Granted,
    /// The budget has no room until other calls settle. Jobs queue on the lock, so only one of them keeps asking.
    Wait(std::sync::Arc<tokio::sync::Mutex<()>>),
}

/// Why a job has no outcome yet. It can go on from its checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop<I> {
    Interrupted(I),
    /// No job on this model can succeed until someone acts.
    Blocked(String),
}

/// Coordinates each model's limits between processes. `model` is `provider:name`.
pub trait SharedLimits: Send + Sync {
    /// Grants all of `ask`, or none of it and says how long to wait.
    fn take<'a>(&'a self, model: &'a str, ask: Ask) -> BoxFuture<'a, Result<(), Duration>>;

    /// Gives back a place among the calls in flight.
    fn release(&self, model: &str, ticket: u64);

    /// Tells the other processes to hold off; they pass it to [`Engine::cool_down`](crate::Engine::cool_down).
    fn cool_down(&self, model: &str, wait: Duration);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ask {
    pub requests: Option<Share>,
    pub tokens: Option<Share>,
    /// A ticket unique in this process, and the most calls that may be in flight.
    pub place: Option<(u64, NonZeroU32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub amount: u64,
    pub per_minute: NonZeroU64,
}
