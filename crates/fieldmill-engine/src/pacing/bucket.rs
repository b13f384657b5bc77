//! One per-minute limit, of requests or of tokens.
//!
//! governor has no refunds and refuses more than its burst at once. So a call is charged as it goes out and the next
//! call waits for the charge, in pieces: any size fits, and a correction is just a change in what is owed.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};

use super::BURST;
use crate::Share;

/// A process takes at least one such block from the fleet's limit at once, to save round trips at high rates.
const BLOCKS_PER_MINUTE: u64 = 6000;

#[derive(Default)]
pub(super) struct Bucket {
    limit: Option<Limit>,
    /// The amount that this process has used and not yet paced.
    owed: i64,
    /// The amount that the fleet has granted and this process has not yet used.
    allowance: i64,
}

struct Limit {
    per_minute: NonZeroU64,
    burst: NonZeroU32,
    limiter: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Instant>>,
}

/// Tokio's clock, which the waits use too and which a test can pause.
#[derive(Clone)]
struct TokioClock;

impl Clock for TokioClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

impl Limit {
    fn new(per_minute: NonZeroU64) -> Self {
        let period = Duration::from_nanos(60_000_000_000u64.div_ceil(per_minute.get()));
        let burst = NonZeroU32::new((BURST.as_nanos() / period.as_nanos()) as u32).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::with_period(period).expect("the period is at least a nanosecond").allow_burst(burst);
        Self { per_minute, burst, limiter: RateLimiter::direct_with_clock(quota, TokioClock) }
    }
}

impl Bucket {
    /// `correction` is what earlier calls used beyond their reservations. Returns true if the limit has changed.
    pub fn update(&mut self, per_minute: Option<NonZeroU64>, correction: i64) -> bool {
        let is_new = per_minute != self.limit.as_ref().map(|limit| limit.per_minute);
        if is_new {
            *self = Self { limit: per_minute.map(Limit::new), ..Self::default() };
        }
        self.charge(correction);
        is_new
    }

    pub fn charge(&mut self, amount: i64) {
        // Refunds may not pile up into a burst.
        let Some(most_credit) = self.limit.as_ref().map(|limit| i64::from(limit.burst.get())) else { return };
        self.owed = (self.owed + amount).max(-most_credit);
        self.allowance = (self.allowance - amount).min(most_credit);
    }

    /// Pays what is owed, and one unit more, so that an idle bucket's first call starts the clock. Returns how long to
    /// wait if that cannot be done yet.
    pub fn pace(&mut self) -> Option<Duration> {
        let Limit { burst, limiter, .. } = self.limit.as_ref()?;
        while let Some(piece) = NonZeroU32::new((self.owed + 1).clamp(0, i64::from(burst.get().div_ceil(4))) as u32) {
            match limiter.check_n(piece) {
                Ok(Err(not_until)) => return Some(not_until.wait_time_from(limiter.clock().now())),
                _ => self.owed -= i64::from(piece.get()),
            }
        }
        None
    }

    /// Returns the share to request from the fleet before using `amount`.
    pub fn shortfall(&self, amount: u64) -> Option<Share> {
        let per_minute = self.limit.as_ref()?.per_minute;
        let missing = u64::try_from(amount as i64 - self.allowance).ok().filter(|missing| *missing > 0)?;
        Some(Share { amount: missing.max(per_minute.get() / BLOCKS_PER_MINUTE), per_minute })
    }

    pub fn grant(&mut self, share: Option<Share>) {
        self.allowance += share.map_or(0, |share| share.amount as i64);
    }
}
