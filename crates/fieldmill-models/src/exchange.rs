//! One call and its outcomes, in no provider's format.

use std::num::NonZeroU64;
use std::time::Duration;

use fieldmill_core::{CacheRetention, Effort, Failure, Finish, Prompt, Tier, Usage, Usd};
use serde_json::value::RawValue;

#[derive(Debug)]
pub struct Request<'a> {
    pub prompt: &'a Prompt<'a>,
    /// The schema for native structured output.
    pub schema: Option<&'a RawValue>,
    pub max_output_tokens: u32,
    pub reasoning: Option<Effort>,
    pub temperature: Option<f64>,
    pub cache: CacheRetention,
    /// Calls that share a prefix have the same key, so that they reach the same cache.
    pub cache_key: &'a str,
    pub tier: Tier,
}

/// A request in its provider's format, ready to be weighed against limits and then sent.
#[derive(Debug)]
pub struct Encoded {
    pub body: Vec<u8>,
    /// The request's size as the bytes of text that take as many tokens. A scan counts as a page, not by its size.
    pub weight: usize,
    pub max_output_tokens: u32,
    /// The most that the call can cost; zero for a model without prices.
    pub cost_bound: Usd,
    pub tier: Tier,
    pub(crate) has_schema: bool,
    pub cache: CacheRetention,
    pub(crate) sent: crate::capabilities::Sent,
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub thinking: Option<String>,
    pub finish: Finish,
    pub bill: Bill,
    pub stated_limits: StatedLimits,
}

/// The limits that a provider's headers give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StatedLimits {
    pub requests_per_minute: Option<NonZeroU64>,
    pub tokens_per_minute: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bill {
    Free,
    Known(Usage),
    /// The request went out and no usage came back.
    Unknown,
}

#[derive(Debug)]
pub struct CallError {
    pub fault: Fault,
    pub bill: Bill,
}

/// Why a call brought no reply, by what should be done about it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// Wait, together with every other caller.
    Throttled { retry_after: Option<Duration>, stated_limits: StatedLimits },
    /// Try again later.
    Unavailable { cause: String, retry_after: Option<Duration> },
    /// No job can succeed until someone acts: a bad key, spent credit, a retired model.
    Blocked(String),
    /// This job will never succeed.
    Rejected(Failure),
    /// Ask again with the schema in the prompt.
    SchemaRefused(String),
    /// The client has dropped or renamed a refused parameter: encode the request again.
    Adapted,
}

impl Fault {
    /// A label for metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Throttled { .. } => "throttled",
            Self::Unavailable { .. } => "unavailable",
            Self::Blocked(_) => "blocked",
            Self::Rejected(_) => "rejected",
            Self::SchemaRefused(_) | Self::Adapted => "unsupported_parameter",
        }
    }
}
