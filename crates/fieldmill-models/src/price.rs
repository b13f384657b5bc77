//! Turning tokens into dollars.

use fieldmill_core::{CacheRetention, Usage, Usd};

use crate::{LongInput, ModelEntry, ProviderKind};

/// Anthropic's prices for cached tokens, as multiples of the input price: read, written for 5 minutes, for an hour.
const ANTHROPIC_CACHE: (f64, f64, f64) = (0.1, 1.25, 2.0);

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    long_cache_write: f64,
    long_input: Option<LongInput>,
}

impl Prices {
    pub(crate) fn of(entry: &ModelEntry, kind: ProviderKind) -> Option<Self> {
        let input = entry.input_price?;
        let (read, write, long_write) = match kind {
            ProviderKind::Anthropic => ANTHROPIC_CACHE,
            ProviderKind::OpenRouter => (1.0, ANTHROPIC_CACHE.1, ANTHROPIC_CACHE.2),
            _ => (1.0, 1.0, 1.0),
        };
        let cache_write = entry.cache_write_price.unwrap_or(input * write);
        Some(Self {
            input,
            output: entry.output_price?,
            cache_read: entry.cache_read_price.unwrap_or(input * read),
            cache_write,
            long_cache_write: cache_write.max(input * long_write),
            long_input: entry.long_input,
        })
    }

    pub fn cost(&self, usage: &Usage, retention: CacheRetention) -> Usd {
        let long_input = self.long_input.filter(|long| usage.input_tokens > long.above_tokens);
        let (input_factor, output_factor) =
            long_input.map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
        let cache_write = if retention == CacheRetention::Long { self.long_cache_write } else { self.cache_write };
        let uncached =
            usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let input = uncached as f64 * self.input
            + usage.cache_read_tokens as f64 * self.cache_read
            + usage.cache_write_tokens as f64 * cache_write;
        ((input * input_factor + usage.output_tokens as f64 * self.output * output_factor) / 1e6).into()
    }

    /// The most that a call with these many tokens can cost, however it is cached.
    pub fn bound(&self, input_tokens: u64, output_tokens: u64, retention: CacheRetention) -> Usd {
        let uncached = Usage { input_tokens, output_tokens, ..Usage::default() };
        self.cost(&uncached, retention)
            .max(self.cost(&Usage { cache_write_tokens: input_tokens, ..uncached }, retention))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Catalog, ModelSettings};

    #[test]
    fn cached_tokens_and_long_inputs_have_their_own_prices() {
        let catalog = Catalog::new(&ModelSettings::default()).unwrap();
        let prices = catalog.resolve("anthropic:claude-haiku-5-5").unwrap().prices.unwrap();
        let usage = Usage {
            input_tokens: 7000,
            cache_read_tokens: 4000,
            cache_write_tokens: 2000,
            output_tokens: 100,
            ..Usage::default()
        };
        assert_eq!(prices.cost(&usage, CacheRetention::Short).nanos, 100_000 + 40_000 + 250_000 + 50_000);
        assert_eq!(prices.cost(&usage, CacheRetention::Long).nanos, 100_000 + 40_000 + 400_000 + 50_000);
        let long = Usage { input_tokens: 200_000, output_tokens: 100, ..Usage::default() };
        assert_eq!(prices.cost(&long, CacheRetention::Short).nanos, 5 * (20_000_000 + 50_000));
        assert!(prices.bound(7000, 100, CacheRetention::Long) >= prices.cost(&usage, CacheRetention::Long));
    }
}
