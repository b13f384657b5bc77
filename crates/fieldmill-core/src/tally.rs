//! Counting results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{JobResult, Verdict};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub succeeded: u64,
    pub defaulted: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Those of the succeeded and defaulted results that have flags.
    pub flagged: u64,
}

impl Tally {
    pub fn add(&mut self, result: &JobResult) {
        self.flagged += u64::from(!result.flags.is_empty());
        *match result.verdict() {
            Verdict::Succeeded => &mut self.succeeded,
            Verdict::Defaulted => &mut self.defaulted,
            Verdict::Failed => &mut self.failed,
            Verdict::Cancelled => &mut self.cancelled,
        } += 1;
    }

    pub fn finished(&self) -> u64 {
        self.succeeded + self.defaulted + self.unsuccessful()
    }

    /// Counts the results that have no output.
    pub fn unsuccessful(&self) -> u64 {
        self.failed + self.cancelled
    }
}
