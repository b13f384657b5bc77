//! Limits that several processes share.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use futures_util::future::BoxFuture;

/// Coordinates each model's limits between processes. `model` is `provider:name`.
pub trait SharedLimits: Send + Sync {
    /// Grants all of `request`, or none of it and says how long to wait.
    fn take<'a>(&'a self, model: &'a str, request: LimitRequest) -> BoxFuture<'a, Result<(), Duration>>;

    /// Gives back a place among the calls in flight.
    fn release(&self, model: &str, ticket: u64);

    /// Tells the other processes to hold off; they pass it to [`Engine::cool_down`](crate::Engine::cool_down).
    fn cool_down(&self, model: &str, wait: Duration);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitRequest {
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
