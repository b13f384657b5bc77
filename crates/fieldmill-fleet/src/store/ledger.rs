//! A batch's spend as fields of its Redis hash.

use fieldmill_core::{Usage, Usd};
use jiff::Timestamp;
use redis::Cmd;

/// The field that holds today's spend, unconfirmed included. Days are UTC.
pub(super) fn today() -> String {
    format!("day:{}", Timestamp::now().as_second() / 86_400)
}

/// The prefixes of the fields that hold each model's cost and its number of records.
pub(crate) const MODEL_COST: &str = "cost:";
pub(crate) const MODEL_RECORDS: &str = "records:";

/// Appends each field that `spent` on `model` changes, and the amount.
pub(super) fn add_changes(step: &mut Cmd, spent: &Usage, model: &str) {
    if *spent == Usage::default() {
        return;
    }
    let Usage {
        input_tokens,
        output_tokens,
        cost_usd,
        cache_read_tokens,
        cache_write_tokens,
        reasoning_tokens,
        unconfirmed_calls,
        unconfirmed_cost_usd,
    } = *spent;
    let changes = [
        ("input", input_tokens),
        ("output", output_tokens),
        ("cost", cost_usd.unwrap_or_default().nanos),
        (&format!("{MODEL_COST}{model}"), cost_usd.unwrap_or_default().nanos),
        ("unpriced", cost_usd.is_none().into()),
        ("cacheRead", cache_read_tokens),
        ("cacheWrite", cache_write_tokens),
        ("reasoning", reasoning_tokens),
        ("unconfirmedCalls", unconfirmed_calls),
        ("unconfirmedCost", unconfirmed_cost_usd.nanos),
        (&today(), spent.exposure().nanos),
    ];
    for (field, amount) in changes.into_iter().filter(|(_, amount)| *amount > 0) {
        // A provider's absurd count must not overflow the sum, which would fail the script halfway.
        step.arg(field).arg(amount.min(1 << 48));
    }
}

pub(crate) fn read_ledger(field: impl Fn(&str) -> u64) -> Usage {
    Usage {
        input_tokens: field("input"),
        output_tokens: field("output"),
        cost_usd: (field("unpriced") == 0).then(|| Usd { nanos: field("cost") }),
        cache_read_tokens: field("cacheRead"),
        cache_write_tokens: field("cacheWrite"),
        reasoning_tokens: field("reasoning"),
        unconfirmed_calls: field("unconfirmedCalls"),
        unconfirmed_cost_usd: Usd { nanos: field("unconfirmedCost") },
    }
}

pub(crate) fn read_spent_today(field: impl Fn(&str) -> u64) -> Usd {
    Usd { nanos: field(&today()) }
}
