//! The words for why a whole batch or run has stopped by itself.

use std::collections::BTreeMap;

use fieldmill_core::policy::FAILURE_WINDOW;
use fieldmill_core::{ErrorTag, Failure, Usd};

pub fn failure_rate(failures: &[Failure]) -> String {
    let mut by_tag: BTreeMap<ErrorTag, (usize, &Failure)> = BTreeMap::new();
    for failure in failures {
        by_tag.entry(failure.tag).or_insert((0, failure)).0 += 1;
    }
    let top = by_tag.values().max_by_key(|(count, _)| *count);
    let cause = top.map(|(count, example)| format!(", {count} of them like this: {example}")).unwrap_or_default();
    format!("{} of the last {FAILURE_WINDOW} jobs failed, more than --max-failure-rate allows{cause}", failures.len())
}

/// Not even one call at a time fits under `cap`.
pub fn budget(cap: Usd, next_call: Usd) -> String {
    format!("the budget of {cap} has no room for another call, which may cost {next_call}; raise --budget to go on")
}

pub fn daily_budget(cap: Usd, next_call: Usd) -> String {
    format!(
        "the daily budget of {cap} has no room for another call, which may cost {next_call}; it goes on at midnight UTC"
    )
}

pub fn unpriced(model: &str) -> String {
    format!("a budget needs prices, and {model} has none: set `input_price` and `output_price` for it")
}
