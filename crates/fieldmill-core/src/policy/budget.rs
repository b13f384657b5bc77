//! Whether a call may go out under a cap on spending.

use crate::Usd;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetVerdict {
    Fits,
    /// The call may fit once the calls in flight have settled, since they usually cost less than their bounds.
    Wait,
    /// The call does not fit even with no others in flight.
    Spent,
}

/// `spent` includes unconfirmed calls, `reserved` is for those in flight, and `bound` is the most that this one costs.
pub fn check_budget(cap: Usd, spent: Usd, reserved: Usd, bound: Usd) -> BudgetVerdict {
    if spent + reserved + bound <= cap {
        BudgetVerdict::Fits
    } else if reserved.nanos > 0 {
        BudgetVerdict::Wait
    } else {
        BudgetVerdict::Spent
    }
}
