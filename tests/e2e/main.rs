//! The real `fieldmill` binary against real RabbitMQ and Redis. Only the model provider is a fake.

mod api;
mod browser;
mod connections;
mod control;
mod cost;
mod dead_letters;
mod deploy;
mod documents;
mod fleet;
mod identity;
mod library;
mod limits;
#[cfg(feature = "local")]
mod local;
mod pages;
mod producers;
mod provider_batches;
mod providers;
mod run;
mod streams;
mod survival;
mod tables;
mod telemetry;
mod upgrade;

use fieldmill_tests::{Act, Call};
use serde_json::Value;

/// Every tenth ticket's first reply needs a correction.
fn tenth_invalid(call: &Call) -> Act {
    if call.turn == 1 && call.ticket().is_some_and(|number| number % 10 == 0) { Act::invalid() } else { Act::Valid }
}

/// The text at `pointer` in each row.
fn column(rows: &[Value], pointer: &str) -> Vec<String> {
    let text = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned);
    rows.iter().map(|row| row.pointer(pointer).map(text).unwrap_or_default()).collect()
}

fn usages(rows: &[Value]) -> impl Iterator<Item = &Value> {
    rows.iter().map(|row| &row["usage"])
}
