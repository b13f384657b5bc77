//! When a call to a model may go out.

mod bucket;
mod health;
mod shared;

pub use shared::{LimitRequest, Share, SharedLimits};
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use tokio::time::Instant;

use bucket::Bucket;
use fieldmill_core::{ErrorTag, Failure, lock};
use fieldmill_models::{Answer, Bill, Encoded, Fault, Limits, Model, ProviderKind, StatedLimits};
pub(crate) use health::LONGEST_COOL_DOWN;
use health::{Clearance, Health};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::metrics::{model_labels, record_limit};

/// How far ahead of an even pace calls may run. Providers enforce minute limits over as little as a second.
pub const BURST: Duration = Duration::from_millis(200);
/// A waiting call looks again this often, since an answer to another may have ended the wait.
const RECHECK: Duration = Duration::from_millis(50);
/// The ratio for English text and JSON, which is used until the provider's own counts say otherwise.
const TYPICAL_TOKENS_PER_BYTE: f64 = 0.25;
const FIRST_OUTPUT_GUESS: f64 = 256.0;

static TICKETS: AtomicU64 = AtomicU64::new(0);

/// Paces all of a process's calls to one model.
pub(crate) struct Pacer {
    key: String,
    labels: [opentelemetry::KeyValue; 2],
    configured: Limits,
    context_tokens: Option<u64>,
    counts_output_cap: bool,
    /// Calls pass one at a time, in order of arrival.
    gate: tokio::sync::Mutex<Gate>,
    state: Mutex<State>,
    places: Option<Arc<Semaphore>>,
    slots: Arc<Semaphore>,
    shared: Option<Arc<dyn SharedLimits>>,
}

#[derive(Default)]
struct Gate {
    requests: Bucket,
    tokens: Bucket,
}

struct State {
    health: Health,
    stated: StatedLimits,
    tokens_per_byte: Average,
    output_tokens: Average,
    /// Requests and tokens used beyond what was reserved for them, not yet passed to the buckets.
    corrections: (i64, i64),
    /// When a call last had to wait for a limit, a cool-down or an outage.
    limited_at: Option<Instant>,
}

/// Why a request cannot go out, however long it waits.
pub(crate) enum Misfit {
    /// The request exceeds the model's context. A shorter chunk of the document may fit.
    Context(Failure),
    Quota(Failure),
}

/// The mean of the first few values, then a moving average.
struct Average {
    value: f64,
    count: u32,
}

impl Average {
    fn add(&mut self, value: f64) {
        self.count = (self.count + 1).min(20);
        self.value += (value - self.value) / f64::from(self.count);
    }
}

/// Permission to make one call. Report how the call went, so that the reservation is settled.
pub(crate) struct Permit<'a> {
    pacer: &'a Pacer,
    weight: usize,
    reserved_tokens: u64,
    _ticket: Option<Ticket<'a>>,
    _place: Option<OwnedSemaphorePermit>,
    _slot: OwnedSemaphorePermit,
}

/// A place among the fleet's calls in flight.
struct Ticket<'a> {
    pacer: &'a Pacer,
    number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if let Some(shared) = &self.pacer.shared {
            shared.release(&self.pacer.key, self.number);
        }
    }
}

impl Pacer {
    pub fn new(model: &Model, slots: Arc<Semaphore>, shared: Option<Arc<dyn SharedLimits>>) -> Self {
        // Each process has its own embedded model, and one call already uses every core.
        let is_embedded = model.provider.kind == ProviderKind::Local;
        let places = if is_embedded { Some(NonZeroU32::MIN) } else { model.limits.max_concurrency };
        Self {
            key: model.key(),
            labels: model_labels(model),
            configured: model.limits,
            context_tokens: model.context_tokens,
            counts_output_cap: model.provider.counts_output_cap,
            gate: tokio::sync::Mutex::default(),
            state: Mutex::new(State {
                health: Health::new(Instant::now()),
                stated: StatedLimits::default(),
                tokens_per_byte: Average { value: TYPICAL_TOKENS_PER_BYTE, count: 0 },
                output_tokens: Average { value: FIRST_OUTPUT_GUESS, count: 0 },
                corrections: (0, 0),
                limited_at: None,
            }),
            places: places.map(|places| Arc::new(Semaphore::new(places.get() as usize))),
            slots,
            shared: shared.filter(|_| !is_embedded),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Refuses a request that no amount of waiting would make room for.
    pub fn check_fits(&self, request: &Encoded) -> Result<(), Misfit> {
        let tokens = (request.weight as f64 * TYPICAL_TOKENS_PER_BYTE) as u64;
        let refuse = |limit: u64, setting: &str| {
            let message = format!(
                "the request has about {tokens} tokens, too many for `{setting}` of {} ({limit}): raise that, or set a lower `chunkTokens`",
                self.key
            );
            Failure::new(ErrorTag::DocumentTooLargeError, message)
        };
        match (self.configured.tokens_per_minute, self.context_tokens) {
            // Going over the context loses text in silence, so this allows for text that is half again as dense.
            (_, Some(limit)) if tokens * 3 / 2 > limit => Err(Misfit::Context(refuse(limit, "context_tokens"))),
            (Some(limit), _) if tokens > limit.get() => Err(Misfit::Quota(refuse(limit.get(), "tokens_per_minute"))),
            _ => Ok(()),
        }
    }

    /// Waits until `request` may go out. Returns `None` if the model is down and the caller `may_divert` to another.
    pub async fn admit(&self, request: &Encoded, is_probe: bool, may_divert: bool) -> Option<Permit<'_>> {
        // A probe must not stand in line behind the calls that are waiting for its verdict.
        let mut gate = if is_probe { None } else { Some(self.gate.lock().await) };
        let place = match &self.places {
            Some(places) => {
                (places.available_permits() == 0 && self.shared.is_some()).then(|| self.note_limited());
                places.clone().acquire_owned().await.ok()
            }
            None => None,
        };
        let mut reserved_tokens = 0;
        let mut ticket = None;
        if let Some(gate) = &mut gate {
            self.wait_until_healthy(may_divert).await?;
            (reserved_tokens, ticket) = self.reserve(gate, request).await;
        }
        // The slot comes last, so that a throttled model keeps none from the others.
        let slot = loop {
            let slot = self.slots.clone().acquire_owned().await.ok()?;
            let Some(wait) = self.state().health.cool_down_left(Instant::now()) else { break slot };
            drop(slot);
            tokio::time::sleep(wait).await;
        };
        Some(Permit {
            pacer: self,
            weight: request.weight,
            reserved_tokens,
            _ticket: ticket,
            _place: place,
            _slot: slot,
        })
    }

    async fn wait_until_healthy(&self, may_divert: bool) -> Option<()> {
        loop {
            let has_limit =
                self.configured.requests_per_minute.is_some() || self.configured.tokens_per_minute.is_some();
            let verdict = self.state().health.admit(Instant::now(), has_limit);
            match verdict {
                Clearance::Go => return Some(()),
                Clearance::Down(_) if may_divert => return None,
                Clearance::Down(wait) | Clearance::Wait(wait) => self.hold_back(wait.min(RECHECK)).await,
                Clearance::Starting(wait) => tokio::time::sleep(wait).await,
            }
        }
    }

    async fn reserve(&self, gate: &mut Gate, request: &Encoded) -> (u64, Option<Ticket<'_>>) {
        let tokens = {
            let mut state = self.state();
            let (extra_requests, extra_tokens) = std::mem::take(&mut state.corrections);
            for (bucket, kind, limit, extra) in [
                (
                    &mut gate.requests,
                    "requests",
                    self.configured.requests_per_minute.or(state.stated.requests_per_minute),
                    extra_requests,
                ),
                (
                    &mut gate.tokens,
                    "tokens",
                    self.configured.tokens_per_minute.or(state.stated.tokens_per_minute),
                    extra_tokens,
                ),
            ] {
                if let (true, Some(limit)) = (bucket.update(limit, extra), limit) {
                    record_limit(&self.labels, kind, limit.get());
                }
            }
            let cap = f64::from(request.max_output_tokens);
            let output = if self.counts_output_cap { cap } else { state.output_tokens.value.min(cap) };
            (request.weight as f64 * state.tokens_per_byte.value + output).ceil() as u64
        };
        while let Some(wait) = gate.requests.pace().or_else(|| gate.tokens.pace()) {
            self.hold_back(wait).await;
        }

        let mut ticket = None;
        if let Some(shared) = &self.shared {
            let place = self.configured.max_concurrency.map(|limit| (TICKETS.fetch_add(1, Ordering::Relaxed), limit));
            // The ticket is made before the request, so that the place is released even if this wait is dropped
            // halfway.
            ticket = place.map(|(number, _)| Ticket { pacer: self, number });
            let wanted =
                LimitRequest { requests: gate.requests.shortfall(1), tokens: gate.tokens.shortfall(tokens), place };
            while wanted != LimitRequest::default()
                && let Err(wait) = shared.take(&self.key, wanted).await
            {
                self.hold_back(wait).await;
            }
            gate.requests.grant(wanted.requests);
            gate.tokens.grant(wanted.tokens);
        }
        gate.requests.charge(1);
        gate.tokens.charge(tokens as i64);
        (tokens, ticket)
    }

    fn note_limited(&self) {
        self.state().limited_at = Some(Instant::now());
    }

    fn hold_back(&self, wait: Duration) -> impl Future<Output = ()> {
        self.note_limited();
        Box::pin(tokio::time::sleep(wait))
    }

    pub fn was_limited_since(&self, time: Instant) -> bool {
        self.state().limited_at >= Some(time)
    }

    pub fn cool_down(&self, wait: Duration) {
        self.state().health.cool_down(Instant::now() + wait);
    }

    /// How many calls the model has answered.
    pub fn answers(&self) -> u64 {
        self.state().health.answers()
    }

    /// Whether the model has answered since it had given `answers`, and fails few other calls.
    pub fn is_well_since(&self, answers: u64) -> bool {
        self.state().health.is_well_since(answers)
    }

    pub fn has_only_failed_for(&self, span: Duration) -> bool {
        self.state().health.has_only_failed_for(span, Instant::now())
    }

    /// Whether a job with this many failed calls should now send a probe.
    pub fn take_probe(&self, answers: u64, failed_calls: u32) -> bool {
        self.state().health.take_probe(answers, failed_calls, Instant::now())
    }
}

impl Permit<'_> {
    /// Refunds the reservation, because no call was made after all.
    pub fn unused(self) {
        let mut state = self.pacer.state();
        state.corrections.0 -= 1;
        state.corrections.1 -= self.reserved_tokens as i64;
    }

    pub fn answered(self, answer: &Answer) {
        let mut state = self.pacer.state();
        if state.health.handle_answer(Instant::now()) {
            tracing::info!(model = self.pacer.key, "the model is answering again");
        }
        state.learn(answer.stated_limits);
        if let Bill::Known(usage) = answer.bill {
            state.tokens_per_byte.add(usage.input_tokens as f64 / self.weight as f64);
            state.output_tokens.add(usage.output_tokens as f64);
            if !self.pacer.counts_output_cap {
                state.corrections.1 += usage.total_tokens().min(u32::MAX.into()) as i64 - self.reserved_tokens as i64;
            }
        }
    }

    /// `is_first_try` is false for a job that has been failing, whose failures say little about the model.
    pub fn failed(self, fault: &Fault, is_first_try: bool) {
        let pacer = self.pacer;
        let now = Instant::now();
        let mut state = pacer.state();
        match fault {
            Fault::Throttled { retry_after, stated_limits } => {
                state.learn(*stated_limits);
                if let Some(wait) = state.health.handle_throttle(*retry_after, now) {
                    match state.health.answers() {
                        0 => tracing::warn!(
                            model = pacer.key,
                            ?wait,
                            "throttled, with no answer yet: check the account's limits"
                        ),
                        _ => tracing::debug!(model = pacer.key, ?wait, "throttled"),
                    }
                    if let Some(shared) = &pacer.shared {
                        shared.cool_down(&pacer.key, wait);
                    }
                }
            }
            Fault::Unavailable { cause, .. } => {
                if state.health.handle_failure(is_first_try, now) {
                    tracing::warn!(model = pacer.key, "waiting for the model: {cause}");
                }
            }
            Fault::Blocked(_) | Fault::Rejected(_) | Fault::SchemaRefused(_) | Fault::Adapted => {}
        }
    }
}

impl State {
    fn learn(&mut self, stated: StatedLimits) {
        self.stated.requests_per_minute = stated.requests_per_minute.or(self.stated.requests_per_minute);
        self.stated.tokens_per_minute = stated.tokens_per_minute.or(self.stated.tokens_per_minute);
    }
}
