//! The Lua scripts on a real Redis, with no broker and no worker. Where core has the same policy, both get the same cases.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use fieldmill_core::policy::{self, BudgetVerdict, FailureWindow, Known, Registration};
use fieldmill_core::{
    AnswersUpdate, CacheRetention, Checkpoint, CheckpointUpdate, Digest, ErrorTag, Failure, Job, JobResult,
    StoredAnswers, Usage, Usd,
};
use fieldmill_engine::{Deferred, LimitRequest, Lookup, Reservation, Settlement, Share};
use jiff::Timestamp;

use super::*;
use crate::control::{BatchMode, Control};
use crate::message::JobKey;
use crate::{BatchOptions, RedisSettings};

const MINUTE: Duration = Duration::from_secs(60);

/// One running batch in a namespace of its own, and the live worker `a`.
struct Bed {
    store: Store,
    control: Control,
}

impl Bed {
    async fn new(options: BatchOptions) -> Self {
        let url = std::env::var("TESTBED_REDIS_URL").expect("TESTBED_REDIS_URL is not set: run scripts/test");
        let settings = FleetSettings {
            namespace: format!("test{:x}", fastrand::u64(..)).try_into().unwrap(),
            redis: RedisSettings { url, ..RedisSettings::default() },
            ..FleetSettings::default()
        };
        let store = Store::new(&settings).unwrap();
        assert_eq!(store.lock_recovery(1, MINUTE, false).await.unwrap(), RecoveryLock::Held);
        assert_eq!(store.lock_recovery(2, MINUTE, false).await.unwrap(), RecoveryLock::Busy);
        assert!(!store.mark_recovered(2).await.unwrap() && store.mark_recovered(1).await.unwrap());
        let control = Control { sequence: 1, options, ..Control::new("b".parse().unwrap(), Timestamp::now()) };
        assert_eq!(store.write_control((&control.id).into(), &control, None).await.unwrap(), Written::Yes);
        store.heartbeat("a", MINUTE, &[]).await.unwrap();
        Self { store, control }
    }

    fn lease<'a>(&'a self, job: u32, worker: &'a str) -> Lease<'a> {
        Lease { batch: &self.control.id, job: job_key(job, "text"), worker, holder: format!("{worker} {job}") }
    }

    async fn claimed<'a>(&'a self, job: u32, worker: &'a str) -> Lease<'a> {
        let lease = self.lease(job, worker);
        assert!(matches!(self.store.claim(&lease, 9).await.unwrap(), Claim::Claimed { .. }));
        lease
    }

    async fn count(&self, field: &str) -> u64 {
        let (fields, ..) = self.store.raw_status(&self.control.id.name).await.unwrap();
        fields.get(field).map_or(0, |count| count.parse().unwrap())
    }

    async fn spend(&self, lease: &Lease<'_>, reservation: Option<Reservation>, nanos: u64) -> Saved {
        let spent = Usage { cost_usd: Some(Usd { nanos }), ..Usage::default() };
        let mut checkpoint = Checkpoint::default();
        checkpoint.add_spend(spent);
        let saving = Saving { settlement: Settlement { reservation, spent, model: "m" }, uses_answer: false };
        self.store.save(lease, &StoredAnswers::default().update_to(&checkpoint), saving).await.unwrap()
    }

    /// Takes a job from its claim to its result.
    async fn finish(&self, job: u32, failure: Option<&Failure>) -> Finished {
        let lease = self.claimed(job, "a").await;
        self.spend(&lease, None, 0).await;
        let mut checkpoint = Checkpoint::default();
        checkpoint.fail(failure.cloned().unwrap_or(Failure::new(ErrorTag::CancelledError, "")), Timestamp::now());
        let result = JobResult::new(&Job::from("").subject, lease.job.digest, None, 1, &checkpoint).unwrap();
        self.store.finish(&self.control.id, &lease.job, &result).await.unwrap()
    }
}

fn job_key(job: u32, content: &str) -> JobKey {
    JobKey { key: Digest::of(&[&job.to_be_bytes()]), digest: Digest::of(&[content.as_bytes()]), revision: 1 }
}

fn reservation(id: u64, nanos: u64) -> Reservation {
    Reservation { id, bound: Usd { nanos } }
}

#[tokio::test]
async fn the_budget_is_the_same_in_lua_and_in_rust() {
    use BudgetVerdict::{Fits, Spent, Wait};
    let cases = [
        (0, 0, 100, Fits),
        (0, 0, 101, Spent),
        (40, 30, 30, Fits),
        (40, 30, 31, Wait),
        (40, 0, 61, Spent),
        (100, 0, 0, Fits),
    ];
    for (spent, reserved, bound, verdict) in cases {
        let [cap, spent_usd, reserved_usd, bound_usd] = [100, spent, reserved, bound].map(|nanos| Usd { nanos });
        assert_eq!(policy::check_budget(cap, spent_usd, reserved_usd, bound_usd), verdict);
        let total = BatchOptions { budget: Some(cap), ..BatchOptions::default() };
        let daily = BatchOptions { daily_budget: Some(cap), ..BatchOptions::default() };
        for (options, when_spent) in [(total, Reserved::BudgetSpent), (daily, Reserved::DailyBudgetSpent)] {
            let bed = Bed::new(options).await;
            let lease = bed.claimed(1, "a").await;
            bed.spend(&lease, None, spent).await;
            bed.store.reserve(&lease, reservation(1, reserved), false).await.unwrap();
            let expected = match verdict {
                Fits => Reserved::Granted,
                Wait => Reserved::Wait,
                Spent => when_spent,
            };
            assert_eq!(bed.store.reserve(&lease, reservation(2, bound), false).await.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn the_failure_rate_is_the_same_in_lua_and_in_rust() {
    let failure = Failure::new(ErrorTag::RefusalError, "no");
    let mut rng = fastrand::Rng::with_seed(1);
    for rate in [0.1, 0.5] {
        let bed = Bed::new(BatchOptions { max_failure_rate: Some(rate), ..BatchOptions::default() }).await;
        // A batch with nothing pending is never paused.
        bed.claimed(0, "a").await;
        let mut window = FailureWindow::new(rate);
        let mut verdicts = [0, 0];
        for job in 1..600 {
            let failure = (rng.f64() < rate).then_some(&failure);
            let is_failing = window.add(failure).is_some();
            assert_eq!(matches!(bed.finish(job, failure).await, Finished::Failing(_)), is_failing, "job {job}");
            verdicts[usize::from(is_failing)] += 1;
        }
        assert!(verdicts[0] > 0 && verdicts[1] > 0, "{verdicts:?}");
    }
}

#[tokio::test]
async fn deduplication_is_the_same_in_lua_and_in_rust() {
    use Registration::{Conflict, Done, New, Queued, Repeated};
    let cases = [
        (None, "text", New),
        (Some(Known::InThisInput), "text", Repeated),
        (Some(Known::Queued), "text", Queued),
        (Some(Known::Finished), "text", Done),
        (Some(Known::InThisInput), "other", Conflict),
        (Some(Known::Queued), "other", Conflict),
        (Some(Known::Finished), "other", Conflict),
    ];
    let bed = Bed::new(BatchOptions::default()).await;
    let batch = &bed.control.id;
    for (job, (known, content, expected)) in (0..).zip(cases) {
        let first = job_key(job, "text");
        let again = job_key(job, content);
        assert_eq!(policy::register(known.map(|known| (first.digest, known)), again.digest), expected);
        if let Some(known) = known {
            let submit = if known == Known::InThisInput { 2 } else { 1 };
            bed.store.register(batch, submit, false, &[first]).await.unwrap();
            bed.store.confirm(batch, &[first]).await.unwrap();
        }
        if known == Some(Known::Finished) {
            bed.finish(job, None).await;
        }
        assert_eq!(bed.store.register(batch, 2, false, &[again]).await.unwrap(), [expected]);
        assert_eq!(bed.store.digests(batch, &[first.key]).await.unwrap(), [Some(first.digest)]);
    }
}

#[tokio::test]
async fn a_dead_workers_call_is_unconfirmed_until_its_bill_arrives_and_its_lease_is_fenced() {
    let bed = Bed::new(BatchOptions::default()).await;
    let first = bed.claimed(1, "a").await;
    bed.store.reserve(&first, reservation(1, 50), false).await.unwrap();
    assert_eq!(bed.store.load().await.unwrap().1, 1);
    assert!(matches!(bed.store.claim(&bed.lease(1, "b"), 9).await.unwrap(), Claim::Held));

    bed.store.heartbeat("a", Duration::ZERO, &[]).await.unwrap();
    assert_eq!((bed.count("reserved").await, bed.count("unconfirmedCost").await), (0, 50));
    assert!(matches!(bed.store.claim(&bed.lease(1, "b"), 0).await.unwrap(), Claim::Suspect { crashes: 1 }));
    bed.claimed(1, "b").await;
    assert_eq!(bed.spend(&first, Some(reservation(1, 50)), 7).await, Saved::Fenced);
    assert_eq!((bed.count("cost").await, bed.count("unconfirmedCost").await), (7, 0));
}

#[tokio::test]
async fn a_save_that_is_repeated_counts_once() {
    let bed = Bed::new(BatchOptions::default()).await;
    let lease = bed.claimed(1, "a").await;
    for _ in 0..2 {
        assert_eq!(bed.store.reserve(&lease, reservation(1, 50), false).await.unwrap(), Reserved::Granted);
    }
    for _ in 0..2 {
        assert_eq!(bed.spend(&lease, Some(reservation(1, 50)), 7).await, Saved::Stored);
    }
    assert_eq!((bed.count("cost").await, bed.count("reserved").await), (7, 0));
    bed.store.release(&lease, false).await.unwrap();
    assert_eq!(bed.store.reserve(&lease, reservation(2, 50), false).await.unwrap(), Reserved::LeaseLost);
}

#[tokio::test]
async fn a_checkpoints_pieces_are_added_replaced_and_missed() {
    let bed = Bed::new(BatchOptions::default()).await;
    let lease = bed.claimed(1, "a").await;
    let save = async |kept, output: Option<u32>| {
        let piece = output.map(|output| format!(r#"[{{"call":"repeats","output":{output}}}]"#));
        let update =
            CheckpointUpdate { head: Checkpoint::default().to_json(), answers: Some(AnswersUpdate { kept, piece }) };
        bed.store.save(&lease, &update, Saving::default()).await.unwrap()
    };
    let outputs = async || {
        let Claim::Claimed { stored, .. } = bed.store.claim(&lease, 9).await.unwrap() else { panic!("it is claimed") };
        let whole: serde_json::Value = serde_json::from_str(&stored.checkpoint.to_json()).unwrap();
        whole["answers"].as_array().into_iter().flatten().map(|answer| answer["output"].clone()).collect::<Vec<_>>()
    };
    for (kept, output) in [(0, 10), (1, 11), (1, 11), (2, 12)] {
        assert_eq!(save(kept, Some(output)).await, Saved::Stored);
    }
    assert_eq!(outputs().await, [10, 11, 12]);
    save(0, Some(20)).await;
    assert_eq!(outputs().await, [20]);
    assert_eq!(save(2, Some(22)).await, Saved::AnswersLost);
    assert_eq!(outputs().await, [20]);
    save(0, None).await;
    assert_eq!(outputs().await, [0; 0]);
}

#[tokio::test]
async fn the_cache_has_one_job_do_the_work() {
    let bed = Bed::new(BatchOptions::default()).await;
    let key = Digest::of(&[b"work"]);
    let look_up = async |job| bed.store.look_up(&bed.claimed(job, "a").await, key, false).await.unwrap();
    assert!(matches!(look_up(1).await, CacheState::Known(Lookup::Miss)));
    assert!(matches!(look_up(2).await, CacheState::Known(Lookup::Busy)));
    bed.store.keep(key, "{}", MINUTE).await.unwrap();
    assert!(matches!(look_up(2).await, CacheState::Known(Lookup::Hit(json)) if json == "{}"));
}

#[tokio::test]
async fn a_provider_batch_takes_a_reservation_over_and_settles_it_once() {
    let bed = Bed::new(BatchOptions::default()).await;
    let batch = &bed.control.id;
    let lease = bed.claimed(1, "a").await;
    let provider_batch = ProviderBatch {
        id: "p".into(),
        model: "m".into(),
        cache: CacheRetention::None,
        sent_at: Timestamp::now(),
        provider_id: None,
        is_cancelled: false,
    };
    bed.store.reserve(&lease, reservation(1, 50), true).await.unwrap();
    assert!(!bed.store.defer(&lease, reservation(1, 50), &provider_batch).await.unwrap());
    bed.store.open_provider_batch(batch, &provider_batch, Duration::ZERO).await.unwrap();
    assert!(bed.store.defer(&lease, reservation(1, 50), &provider_batch).await.unwrap());

    assert_eq!(bed.store.take_due_provider_batch(MINUTE).await.unwrap().unwrap().2, [lease.job.key]);
    assert!(bed.store.take_due_provider_batch(MINUTE).await.unwrap().is_none());
    for _ in 0..2 {
        bed.store.answer(batch, lease.job.key, &provider_batch, &Deferred::Lost, "").await.unwrap();
    }
    assert_eq!((bed.count("reserved").await, bed.count("unconfirmedCost").await), (0, 50));
}

#[tokio::test]
async fn limits_and_cool_downs_hold_for_every_worker() {
    let bed = Bed::new(BatchOptions::default()).await;
    let slow =
        LimitRequest { requests: Some(Share { amount: 1, per_minute: NonZeroU64::MIN }), ..LimitRequest::default() };
    assert_eq!(bed.store.take("a", "m", slow).await.unwrap(), None);
    assert!(bed.store.take("b", "m", slow).await.unwrap().is_some());

    let place = |ticket| LimitRequest { place: Some((ticket, NonZeroU32::MIN)), ..LimitRequest::default() };
    assert_eq!(bed.store.take("a", "n", place(1)).await.unwrap(), None);
    assert!(bed.store.take("a", "n", place(2)).await.unwrap().is_some());
    bed.store.give_back("a", "n", 1).await.unwrap();
    assert_eq!(bed.store.take("a", "n", place(2)).await.unwrap(), None);

    bed.store.cool_down("m", MINUTE).await.unwrap();
    assert_eq!(bed.store.heartbeat("b", MINUTE, &[]).await.unwrap().cool_downs[0].0, "m");
}

#[tokio::test]
async fn a_dead_letter_is_remembered_until_it_is_purged() {
    let bed = Bed::new(BatchOptions::default()).await;
    let batch = &bed.control.id;
    let job = job_key(1, "text");
    bed.finish(1, Some(&Failure::new(ErrorTag::RefusalError, "no"))).await;
    let later = Timestamp::now() + MINUTE;
    bed.store.forget_before(batch, later).await.unwrap();
    assert_eq!(bed.store.are_dead(batch, &[job]).await.unwrap(), [true]);
    bed.store.mark_purged(batch, &[job.key]).await.unwrap();
    bed.store.forget_before(batch, later).await.unwrap();
    assert_eq!(bed.store.digests(batch, &[job.key]).await.unwrap(), [None]);
}

#[tokio::test]
async fn a_batch_shows_its_submits_and_untracked_jobs_and_leaves_nothing_when_deleted() {
    let bed = Bed::new(BatchOptions::default()).await;
    let batch = &bed.control.id;
    bed.store.hold_submit(batch, 1, Some(MINUTE)).await.unwrap();
    assert_eq!(bed.store.raw_status(&batch.name).await.unwrap().1, 1);
    let lease = bed.claimed(1, "a").await;
    bed.spend(&lease, None, 7).await;
    bed.store.set_untracked(batch.into(), Some(5)).await.unwrap();
    assert_eq!(bed.count("untracked").await, 4);

    let deleted = Control { sequence: 2, mode: BatchMode::Deleted, ..bed.control.clone() };
    assert_eq!(bed.store.write_control(batch.into(), &deleted, Some(0)).await.unwrap(), Written::Changed);
    assert_eq!(bed.store.write_control(batch.into(), &deleted, Some(1)).await.unwrap(), Written::Yes);
    let keys: Vec<String> = bed.store.query(redis::cmd("KEYS").arg(bed.store.key("batch:*"))).await.unwrap();
    assert_eq!(keys, [""; 0]);
    assert!(matches!(bed.store.claim(&lease, 9).await, Err(FleetError::UnknownBatch(_))));
}
