//! What a model's answers, throttles and failures say about calling it again. The time is always passed in.

use std::time::Duration;
use tokio::time::Instant;

/// The circuit breaker opens after this many failures in a row, with no answer between them.
const FAILURES_TO_OPEN: u32 = 5;
const TRIAL_SPACING: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(4));
/// The first and the longest cool-down after a 429 that names no delay. It doubles while nothing gets through.
const DEFAULT_COOL_DOWN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// A longer Retry-After is tested again after this, in case the limit was raised.
pub(crate) const LONGEST_COOL_DOWN: Duration = Duration::from_secs(600);
/// Fewer 429s than this in a window are handled by their cool-downs alone.
const THROTTLES_TO_LEARN: u32 = 3;
/// Until the first response shows the limits, the calls in flight double this often: 256 take about a second.
const START_DOUBLING: Duration = Duration::from_millis(150);
const WINDOW: Duration = Duration::from_secs(20);
/// After a 429 the rate starts at this share of what got through. It then grows
/// slowly at first, near the old limit, and ever faster in case the limit has risen.
const RESTART_SHARE: f64 = 0.9;
/// At this pace the rate is back at the old limit in under five seconds.
const GROWTH_PER_SECOND: f64 = 0.02;
/// The cubic term has added the whole old rate after this many seconds.
const CUBIC_SECONDS: f64 = 10.0;
/// A learnt rate is dropped after this long, by which time it has grown a thousandfold.
const FORGET_RATE_AFTER: Duration = Duration::from_secs(100);
/// While more than this share of first tries fail, a failing job is not to blame.
const WELL_FAILURE_SHARE: f64 = 0.25;
const FAILED_CALLS_TO_PROBE: u32 = 5;
const PROBE_SPACING: Duration = Duration::from_secs(1);
const WARNING_SPACING: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Clearance {
    Go,
    Wait(Duration),
    /// Nothing is known of the model yet.
    Starting(Duration),
    /// The breaker is open; one trial call may go after this long.
    Down(Duration),
}

pub(super) struct Health {
    answers: u64,
    failure_share: f64,
    /// How many calls have failed since the last answer, and when the first of them did.
    failing: Option<(u32, Instant)>,
    next_trial: Instant,
    next_probe: Instant,
    next_warning: Instant,
    cool_until: Instant,
    /// How many cool-downs there have been since the last answer.
    dry_cool_downs: u32,
    window: Window,
    learnt: Option<LearntRate>,
}

struct Window {
    since: Instant,
    sent: u32,
    throttled: u32,
}

/// The rate that got through before the last 429s. Sending restarts a little below it and speeds up ever faster, to
/// find the limit again whether it has stayed or risen.
struct LearntRate {
    per_second: f64,
    since: Instant,
    next_send: Instant,
}

impl Health {
    pub fn new(now: Instant) -> Self {
        Self {
            answers: 0,
            failure_share: 0.0,
            failing: None,
            next_trial: now,
            next_probe: now,
            next_warning: now,
            cool_until: now,
            dry_cool_downs: 0,
            window: Window { since: now, sent: 0, throttled: 0 },
            learnt: None,
        }
    }

    /// [`Clearance::Go`] counts the call as sent.
    pub fn admit(&mut self, now: Instant, has_limit: bool) -> Clearance {
        if let Some(wait) = self.cool_down_left(now) {
            return Clearance::Wait(wait);
        }
        self.close_window(now);
        let is_unknown = !has_limit && self.answers == 0 && self.failing.is_none() && self.dry_cool_downs == 0;
        let allowed = (now - self.window.since).div_duration_f64(START_DOUBLING).exp2();
        if is_unknown && f64::from(self.window.sent) > allowed + 1.0 {
            return Clearance::Starting(START_DOUBLING / 10);
        }
        if let Some((_, since)) = self.failing.filter(|(count, _)| *count >= FAILURES_TO_OPEN) {
            if now < self.next_trial {
                return Clearance::Down(self.next_trial - now);
            }
            self.next_trial = now + ((now - since) / 4).clamp(TRIAL_SPACING.0, TRIAL_SPACING.1);
        } else if self.dry_cool_downs >= 2 {
            // Nothing got through after the last wait either, so one call at a time is enough to find out.
            if now < self.next_trial {
                return Clearance::Wait(self.next_trial - now);
            }
            self.next_trial = now + TRIAL_SPACING.0;
        }
        if let Some(learnt) = &mut self.learnt {
            if now < learnt.next_send {
                return Clearance::Wait(learnt.next_send - now);
            }
            let age = (now - learnt.since).as_secs_f64();
            let per_second =
                learnt.per_second * (RESTART_SHARE + GROWTH_PER_SECOND * age + (age / CUBIC_SECONDS).powi(3));
            // Timers fire late; catching up a little keeps the average right.
            learnt.next_send =
                learnt.next_send.max(now - Duration::from_millis(20)) + Duration::from_secs_f64(1.0 / per_second);
        }
        if self.window.sent == 0 {
            self.window.since = now;
        }
        self.window.sent += 1;
        Clearance::Go
    }

    fn close_window(&mut self, now: Instant) {
        let Window { since, sent, throttled } = self.window;
        if throttled >= THROTTLES_TO_LEARN && sent > throttled {
            let per_second = f64::from(sent - throttled) / (now - since).as_secs_f64().max(0.1);
            self.learnt = Some(LearntRate { per_second, since: now, next_send: now });
        } else if now - since < WINDOW && throttled < THROTTLES_TO_LEARN {
            return;
        }
        self.learnt.take_if(|learnt| now - learnt.since > FORGET_RATE_AFTER);
        self.window = Window { since: now, sent: 0, throttled: 0 };
    }

    pub fn cool_down(&mut self, until: Instant) {
        self.cool_until = self.cool_until.max(until);
    }

    pub fn cool_down_left(&self, now: Instant) -> Option<Duration> {
        (now < self.cool_until).then(|| self.cool_until - now)
    }

    /// Records an answer. Returns true if this ends an outage.
    pub fn handle_answer(&mut self, now: Instant) -> bool {
        self.answers += 1;
        self.failure_share *= 0.9;
        self.dry_cool_downs = 0;
        self.next_trial = now;
        self.failing.take().is_some_and(|(count, _)| count >= FAILURES_TO_OPEN)
    }

    /// Records a throttle. Returns the cool-down if this starts or much lengthens one, so that other processes can be
    /// told.
    pub fn handle_throttle(&mut self, retry_after: Option<Duration>, now: Instant) -> Option<Duration> {
        self.window.throttled += 1;
        let left = self.cool_down_left(now);
        if left.is_none() {
            self.dry_cool_downs += 1;
        }
        let guess = DEFAULT_COOL_DOWN
            .0
            .saturating_mul(1 << self.dry_cool_downs.saturating_sub(1).min(8))
            .min(DEFAULT_COOL_DOWN.1);
        let wait = retry_after.unwrap_or(guess).min(LONGEST_COOL_DOWN);
        self.cool_down(now + wait);
        left.is_none_or(|left| wait > left + DEFAULT_COOL_DOWN.0).then_some(wait)
    }

    /// Records a failure. Returns true when it is time to warn the operator.
    pub fn handle_failure(&mut self, is_first_try: bool, now: Instant) -> bool {
        if is_first_try {
            self.failure_share = self.failure_share * 0.9 + 0.1;
        }
        let (count, _) = self.failing.get_or_insert((0, now));
        *count = count.saturating_add(1);
        let is_news = (self.answers == 0 || *count >= FAILURES_TO_OPEN) && now >= self.next_warning;
        if is_news {
            self.next_warning = now + WARNING_SPACING;
        }
        is_news
    }

    pub fn answers(&self) -> u64 {
        self.answers
    }

    pub fn is_well_since(&self, answers: u64) -> bool {
        self.answers > answers && self.failure_share < WELL_FAILURE_SHARE
    }

    pub fn has_only_failed_for(&self, span: Duration, now: Instant) -> bool {
        self.answers == 0 && self.failing.is_some_and(|(_, since)| now - since >= span)
    }

    /// A probe is worth its few tokens only when a job, or the whole model, has failed a while with no answer since.
    pub fn take_probe(&mut self, answers: u64, failed_calls: u32, now: Instant) -> bool {
        let is_long_down =
            self.failing.is_some_and(|(count, since)| count >= FAILURES_TO_OPEN && now - since >= TRIAL_SPACING.1);
        let is_due = self.answers == answers
            && (failed_calls >= FAILED_CALLS_TO_PROBE || is_long_down)
            && now >= self.next_probe;
        if is_due {
            self.next_probe = now + PROBE_SPACING;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn an_outage_lets_one_trial_through_at_a_time_until_an_answer() {
        let start = Instant::now();
        let mut health = Health::new(start);
        for _ in 0..FAILURES_TO_OPEN {
            health.handle_failure(true, start);
        }
        let trials = (0..60_000).filter(|ms| health.admit(start + MS * *ms, false) == Clearance::Go).count();
        assert!((15..40).contains(&trials), "{trials}");
        assert!(health.handle_answer(start + MS * 60_000));
        assert!((0..100).all(|_| health.admit(start + MS * 60_000, false) == Clearance::Go));
    }

    #[test]
    fn a_job_is_not_blamed_while_many_others_fail() {
        let now = Instant::now();
        let mut health = Health::new(now);
        for _ in 0..50 {
            health.handle_failure(true, now);
            health.handle_answer(now);
        }
        assert!(!health.is_well_since(0));
        for _ in 0..10 {
            health.handle_answer(now);
        }
        assert!(health.is_well_since(0) && !health.is_well_since(health.answers()));
    }

    #[test]
    fn an_unstated_limit_is_learnt_from_throttling() {
        for limit in [5.0, 100.0, 2000.0] {
            let start = Instant::now();
            let mut health = Health::new(start);
            let mut allowance = limit;
            let mut accepted = 0.0;
            let mut throttled = 0.0;
            for ms in 0..300_000 {
                let now = start + MS * ms;
                allowance = f64::min(limit, allowance + limit / 1000.0);
                // Up to 16 calls go out before their outcomes are known.
                let sent = (0..16).take_while(|_| health.admit(now, false) == Clearance::Go).count();
                for _ in 0..sent {
                    if allowance >= 1.0 {
                        (allowance, accepted) = (allowance - 1.0, accepted + 1.0);
                        health.handle_answer(now);
                    } else {
                        throttled += 1.0;
                        health.handle_throttle(Some(MS * 1000), now);
                    }
                }
            }
            let used = accepted / (limit * 300.0);
            let refused = throttled / accepted;
            assert!(used > 0.9 && refused < 0.1, "{limit}/s: used {used}, refused {refused}");
        }
    }
}
