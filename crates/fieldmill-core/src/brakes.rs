//! When a whole batch or run stops by itself, and the words for it.

use std::collections::BTreeMap;

use crate::{ErrorTag, Failure, Usd};

/// The failure rate is taken over this many of the latest jobs.
pub const FAILURE_WINDOW: usize = 200;
pub const MAX_FAILURE_RATE: f64 = 0.5;

/// The most failures that the window may hold at `rate`.
pub fn most_failures(rate: f64) -> usize {
    (rate * FAILURE_WINDOW as f64 + 1e-9) as usize
}

pub fn failure_rate_reason(failures: &[Failure]) -> String {
    let mut by_tag: BTreeMap<ErrorTag, (usize, &Failure)> = BTreeMap::new();
    for failure in failures {
        by_tag.entry(failure.tag).or_insert((0, failure)).0 += 1;
    }
    let top = by_tag.values().max_by_key(|(count, _)| *count);
    let cause = top.map(|(count, example)| format!(", {count} of them like this: {example}")).unwrap_or_default();
    format!("{} of the last {FAILURE_WINDOW} jobs failed, more than --max-failure-rate allows{cause}", failures.len())
}

/// For when not even one call at a time fits under `cap`.
pub fn budget_reason(cap: Usd, next_call: Usd, is_daily: bool) -> String {
    let (budget, remedy) =
        if is_daily { ("daily budget", "it goes on at midnight UTC") } else { ("budget", "raise --budget to go on") };
    format!("the {budget} of {cap} has no room for another call, which may cost {next_call}; {remedy}")
}

pub fn unpriced_reason(model: &str) -> String {
    format!("a budget needs prices, and {model} has none: set `input_price` and `output_price` for it")
}
