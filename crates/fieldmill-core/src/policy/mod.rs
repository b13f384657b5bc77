//! The rules for a whole batch or run.
//!
//! The fleet must apply each rule atomically, so its Lua scripts implement them too. Its tests give the same cases to
//! both.

mod budget;
mod deduplication;
mod failure_rate;

pub use budget::{BudgetVerdict, check_budget};
pub use deduplication::{Known, Registration, register};
pub use failure_rate::{FAILURE_WINDOW, FailureWindow, MAX_FAILURE_RATE, most_failures};
