//! Locking that ignores the poisoning left by a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One job's panic must not stop the others, and no lock here guards anything that a panic leaves half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
