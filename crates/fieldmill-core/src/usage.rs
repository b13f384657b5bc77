//! Tokens and money.

use std::fmt;
use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;

/// US dollars, held as billionths so that sums are exact in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "f64", into = "f64")]
pub struct Usd {
    pub nanos: u64,
}

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self { nanos: (dollars * 1e9).round() as u64 }
    }
}

impl From<Usd> for f64 {
    fn from(amount: Usd) -> Self {
        amount.nanos as f64 / 1e9
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nanos: self.nanos.saturating_add(other.nanos) }
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let decimals = match dollars {
            0.0 | 10.0.. => 2,
            0.01.. => 4,
            _ => 6,
        };
        write!(f, "${dollars:.decimals$}")
    }
}

/// What one call, one job or one batch used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// Every input token, cached ones included.
    pub input_tokens: u64,
    /// Every output token, reasoning included.
    pub output_tokens: u64,
    /// `None` when some call's price is unknown.
    pub cost_usd: Option<Usd>,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning_tokens: u64,
    /// Calls that were sent and whose bill never came back. The fields above leave them out.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed_calls: u64,
    /// The most that the unconfirmed calls can have cost.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed_cost_usd: Usd,
}

impl Usage {
    /// The usage of one call whose cost is unknown, but at most `bound`.
    pub fn unconfirmed(bound: Usd) -> Self {
        Self { unconfirmed_calls: 1, unconfirmed_cost_usd: bound, ..Self::default() }
    }

    /// Subtracts `earlier`, which this usage includes.
    pub fn beyond(self, earlier: Self) -> Self {
        let less = |mine: Usd, theirs: Usd| Usd { nanos: mine.nanos.saturating_sub(theirs.nanos) };
        Self {
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: self.cost_usd.map(|cost| less(cost, earlier.cost_usd.unwrap_or_default())),
            cache_read_tokens: self.cache_read_tokens.saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_sub(earlier.cache_write_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_sub(earlier.reasoning_tokens),
            unconfirmed_calls: self.unconfirmed_calls.saturating_sub(earlier.unconfirmed_calls),
            unconfirmed_cost_usd: less(self.unconfirmed_cost_usd, earlier.unconfirmed_cost_usd),
        }
    }

    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// What counts against a spending cap: known cost plus the bound on unconfirmed calls.
    pub fn exposure(&self) -> Usd {
        self.cost_usd.unwrap_or_default() + self.unconfirmed_cost_usd
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            input_tokens: 0,
            output_tokens: 0,
            cost_usd: Some(Usd::default()),
            cache_read_tokens: 0,
            cache_write_tokens: 0,
            reasoning_tokens: 0,
            unconfirmed_calls: 0,
            unconfirmed_cost_usd: Usd::default(),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            cost_usd: self.cost_usd.zip(other.cost_usd).map(|(mine, theirs)| mine + theirs),
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            unconfirmed_calls: self.unconfirmed_calls + other.unconfirmed_calls,
            unconfirmed_cost_usd: self.unconfirmed_cost_usd + other.unconfirmed_cost_usd,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unpriced_call_makes_the_total_unknown_not_zero() {
        let mut total = Usage { cost_usd: Some(0.5.into()), ..Usage::default() };
        total += Usage { input_tokens: 7, cost_usd: None, ..Usage::default() };
        let json = serde_json::to_string(&total).unwrap();
        assert_eq!(json, r#"{"inputTokens":7,"outputTokens":0,"costUsd":null}"#);
        assert_eq!(serde_json::from_str::<Usage>(&json).unwrap(), total);
    }

    #[test]
    fn amounts_survive_json_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let amount = Usd { nanos: rng.u64(..1_000_000_000_000_000) };
            assert_eq!(serde_json::from_str::<Usd>(&serde_json::to_string(&amount).unwrap()).unwrap(), amount);
        }
    }
}
