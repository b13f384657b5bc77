//! The fleet's cache of finished work, and who is doing the work that is not in it yet.

use std::time::Duration;

use fieldmill_core::Digest;
use fieldmill_engine::Lookup;

use super::{Lease, Store, verdicts};
use crate::error::Result;

pub(crate) enum CacheState {
    Known(Lookup),
    /// The job that is doing the work waits for a provider's batch.
    Deferred,
}

verdicts! {
    Entry {
        "hit" => Hit,
        "miss" => Miss,
        "busy" => Busy,
        "deferred" => Deferred,
    }
}

impl Store {
    fn cache_key(&self, key: Digest) -> String {
        self.key(&format!("cache:{key}"))
    }

    pub async fn look_up(&self, lease: &Lease<'_>, key: Digest, is_deferred: bool) -> Result<CacheState> {
        let mut look_up = lease.step("look_up");
        look_up.arg(self.cache_key(key)).arg(u8::from(is_deferred));
        let (entry, json): (Entry, String) = self.step(lease.batch.into(), look_up).await?;
        Ok(match entry {
            Entry::Hit => CacheState::Known(Lookup::Hit(json)),
            Entry::Miss => CacheState::Known(Lookup::Miss),
            Entry::Busy => CacheState::Known(Lookup::Busy),
            Entry::Deferred => CacheState::Deferred,
        })
    }

    pub async fn keep(&self, key: Digest, json: &str, ttl: Duration) -> Result<()> {
        self.query(redis::cmd("SETEX").arg(self.cache_key(key)).arg(ttl.as_secs()).arg(format!("={json}"))).await
    }
}
