//! Letting only one job at a time do the same work, so that the later ones find it in the cache.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use fieldmill_core::{Digest, lock};

/// It has a lock for each key that some job is working on.
#[derive(Default)]
pub(crate) struct SingleFlight(Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>);

impl SingleFlight {
    pub fn lock_for(&self, key: Digest) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = lock(&self.0);
        if let Some(known) = locks.get(&key).and_then(Weak::upgrade) {
            return known;
        }
        if locks.len() == locks.capacity() {
            locks.retain(|_, held| held.strong_count() > 0);
        }
        let new = Arc::default();
        locks.insert(key, Arc::downgrade(&new));
        new
    }
}
