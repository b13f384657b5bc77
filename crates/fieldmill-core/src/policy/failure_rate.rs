//! Whether too many of the latest jobs have failed.

use std::collections::VecDeque;

use crate::Failure;

/// The failure rate is taken over this many of the latest results.
pub const FAILURE_WINDOW: usize = 200;
pub const MAX_FAILURE_RATE: f64 = 0.5;

/// The most failures that the window may hold at `rate`.
pub fn most_failures(rate: f64) -> usize {
    // A product such as 0.29 × 200 falls just short of the whole number that it stands for.
    const ROUNDING_ERROR: f64 = 1e-9;
    (rate * FAILURE_WINDOW as f64 + ROUNDING_ERROR) as usize
}

pub struct FailureWindow {
    most_failures: usize,
    results: usize,
    /// The failures in the window, each with its place among the results.
    failures: VecDeque<(usize, Failure)>,
}

impl FailureWindow {
    pub fn new(rate: f64) -> Self {
        Self { most_failures: most_failures(rate), results: 0, failures: VecDeque::new() }
    }

    /// Counts one result. If it is a failure and the window then holds too many, returns the window's failures.
    pub fn add(&mut self, failure: Option<&Failure>) -> Option<Vec<Failure>> {
        self.results += 1;
        self.failures.push_back((self.results, failure?.clone()));
        while self.failures.front().is_some_and(|(place, _)| place + FAILURE_WINDOW <= self.results) {
            self.failures.pop_front();
        }
        let is_too_many = self.results >= FAILURE_WINDOW && self.failures.len() > self.most_failures;
        is_too_many.then(|| self.failures.iter().map(|(_, failure)| failure.clone()).collect())
    }
}
