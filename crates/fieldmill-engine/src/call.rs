//! One call of a job: waiting for room, sending it, and saving what came of it.

use std::time::{Duration, Instant};

use fieldmill_core::{Asking, ErrorTag, EventKind, Failure, Framing, Prompt, Reply, Tier, Usage};
use fieldmill_models::{Answer, Bill, CallError, Encoded, Fault};
use jiff::Timestamp;

use crate::drive::{Driver, Outcome, jittered_backoff, wait};
use crate::pacing::{LONGEST_COOL_DOWN, Misfit};
use crate::route::Route;
use crate::{Deferred, Host, Reservation, Stop};

const BUDGET_POLL: Duration = Duration::from_millis(25);

/// A call that went out. Its reservation is open until the next save.
struct Sent<I> {
    ending: Ending<I>,
    spent: Usage,
    elapsed: Duration,
}

enum Ending<I> {
    Answered(Answer),
    Failed(Fault),
    OutOfTime,
    Aborted(I),
}

/// A job's place among those that wait for room in a budget.
type PlaceInLine = Option<tokio::sync::OwnedMutexGuard<()>>;

/// How long to wait before the next try, and why.
type Backoff = (Duration, String);

impl<H: Host> Driver<'_, H> {
    /// One call and its consequences. False, with no call, if the model is down and `may_divert`.
    pub(crate) async fn attempt(&mut self, route: &Route, may_divert: bool) -> Outcome<bool, H> {
        let is_deferred = self.plan.extractor.definition().tier == Tier::Batch;
        let scout = if is_deferred { None } else { wait(self.host, route.scout()).await? };
        let (endpoint, asking) = (&route.endpoint, route.asking());
        let call = self.run.call(asking);
        let (turn, time_left) = (call.turn, call.time_left);
        if !endpoint.model.has_vision && !call.prompt.messages[0].scans.is_empty() {
            let message = format!(
                "the document has scans or images, and {} cannot see them: choose a model that can",
                endpoint.model.key()
            );
            return self.fail(Failure::new(ErrorTag::ModelError, message)).await.map(|()| true);
        }
        let request = route.encode(asking.framing, &call.prompt, call.max_output_tokens);
        drop(call);
        if let Err(misfit) = endpoint.pacer.check_fits(&request) {
            match misfit {
                Misfit::Context(failure) => self.run.handle_overflow(failure, Timestamp::now()),
                Misfit::Quota(failure) => self.run.fail(failure, Timestamp::now()),
            }
            return self.save_unbilled().await.map(|()| true);
        }
        if is_deferred {
            return Box::pin(self.attempt_in_batch(route, asking, request)).await.map(|()| true);
        }

        let Some(Sent { ending, spent, elapsed }) =
            self.send(route, request, Some(turn), time_left, may_divert).await?
        else {
            return Ok(false);
        };
        if !matches!(ending, Ending::Failed(Fault::Adapted | Fault::SchemaRefused(_))) {
            route.mark_scouted();
        }
        match ending {
            Ending::Answered(answer) => {
                drop(scout);
                self.handle_answer(route, asking, answer, spent, elapsed);
                self.save(spent, &endpoint.model.name).await?;
            }
            unanswered => {
                let answered_others =
                    self.answers_at_last_failure.is_some_and(|answers| endpoint.pacer.is_well_since(answers));
                let (stop, backoff) = self.handle_unanswered(route, unanswered, spent, answered_others);
                drop(scout);
                Box::pin(self.recover(route, spent, stop, backoff, may_divert)).await?;
            }
        }
        Ok(true)
    }

    fn handle_answer(&mut self, route: &Route, asking: Asking<'_>, answer: Answer, usage: Usage, elapsed: Duration) {
        let Answer { text, thinking, finish, .. } = answer;
        let reply = Reply { text, thinking, finish, usage, model: route.endpoint.model.name.clone(), elapsed };
        self.run.handle_reply(reply, asking, Timestamp::now());
        self.answers_at_last_failure = None;
    }

    /// Why the job must stop, and how long it should wait before it tries again.
    fn handle_unanswered(
        &mut self,
        route: &Route,
        ending: Ending<H::Interrupt>,
        spent: Usage,
        answered_others: bool,
    ) -> (Option<Stop<H::Interrupt>>, Option<Backoff>) {
        let now = Timestamp::now();
        self.run.handle_spend(spent);
        match ending {
            Ending::Failed(Fault::Rejected(failure)) if failure.tag == ErrorTag::DocumentTooLargeError => {
                self.run.handle_overflow(failure, now)
            }
            Ending::Failed(Fault::Rejected(failure)) => self.run.fail(failure, now),
            Ending::Failed(Fault::Blocked(reason)) => {
                return (Some(Stop::Blocked(format!("{}: {reason}", route.endpoint.model.key()))), None);
            }
            Ending::Failed(Fault::Unavailable { cause, retry_after }) => {
                self.answers_at_last_failure = Some(route.endpoint.pacer.answers());
                self.run.handle_failed_call(&cause, answered_others, now);
                return (
                    None,
                    Some((
                        retry_after
                            .unwrap_or_default()
                            .min(LONGEST_COOL_DOWN)
                            .max(jittered_backoff(self.run.failed_calls())),
                        cause,
                    )),
                );
            }
            Ending::Failed(Fault::SchemaRefused(reason)) => route.give_up_native_output(&reason),
            Ending::OutOfTime => self.run.handle_out_of_time(now),
            Ending::Aborted(interrupt) => return (Some(Stop::Interrupted(interrupt)), None),
            Ending::Answered(_) | Ending::Failed(Fault::Throttled { .. } | Fault::Adapted) => {}
        }
        (None, None)
    }

    async fn recover(
        &mut self,
        route: &Route,
        spent: Usage,
        stop: Option<Stop<H::Interrupt>>,
        backoff: Option<(Duration, String)>,
        has_fallback: bool,
    ) -> Outcome<(), H> {
        let endpoint = &route.endpoint;
        self.save(spent, &endpoint.model.name).await?;
        let is_hopeless = |patience| !has_fallback && endpoint.pacer.has_only_failed_for(patience);
        match (stop, backoff) {
            _ if self.run.checkpoint().is_final() => Ok(()),
            (Some(stop), _) => Err(stop),
            (None, Some((_, cause))) if self.plan.engine.0.options.first_answer_patience.is_some_and(is_hopeless) => {
                Err(Stop::Blocked(format!(
                    "{} has not answered once: check its `base_url` ({cause})",
                    endpoint.model.key()
                )))
            }
            (None, Some((backoff, _))) => {
                wait(self.host, tokio::time::sleep(backoff)).await?;
                self.probe(route).await
            }
            (None, None) => Ok(()),
        }
    }

    /// With no other calls to compare, only a trivial request tells a job that always fails from an outage.
    async fn probe(&mut self, route: &Route) -> Outcome<(), H> {
        let endpoint = &route.endpoint;
        if !self
            .answers_at_last_failure
            .is_some_and(|answers| endpoint.pacer.take_probe(answers, self.run.failed_calls()))
        {
            return Ok(());
        }
        let request = route.encode(&Framing::prompted(None), &Prompt::probe(), Prompt::PROBE_OUTPUT_TOKENS);
        let Some(Sent { ending, spent, .. }) = self.send(route, request, None, None, false).await? else {
            return Ok(());
        };
        self.run.handle_spend(spent);
        self.save(spent, &endpoint.model.name).await?;
        if let Ending::Aborted(interrupt) = ending { Err(Stop::Interrupted(interrupt)) } else { Ok(()) }
    }

    /// Takes in what a provider's batch gave for `request`, or else puts `request` into the next one.
    async fn attempt_in_batch(&mut self, route: &Route, asking: Asking<'_>, request: Encoded) -> Outcome<(), H> {
        let stop = match self.host.take_deferred() {
            None => {
                if self.run.note_deferral() {
                    self.save_unbilled().await?;
                }
                let mut place_in_line = None;
                while !self.reserve(&request, &mut place_in_line, || {}).await? {}
                drop(place_in_line);
                if let Some(interrupt) = self.host.defer(&route.endpoint.name, request).await {
                    return Err(Stop::Interrupted(interrupt));
                }
                self.save_unbilled().await?;
                return wait(self.host, tokio::time::sleep(BUDGET_POLL)).await;
            }
            Some(Deferred::NotRun | Deferred::Lost) => None,
            Some(Deferred::Replied { reply, usage, were_others_answered }) => {
                route.labels.record_spend(&usage, self.run.is_retrying());
                match route.endpoint.client.read_from_batch(&reply, &request) {
                    Ok(_) if self.run.has_started_over() => {
                        self.run.handle_spend(usage);
                        None
                    }
                    Ok(answer) => {
                        self.handle_answer(route, asking, answer, usage, Duration::ZERO);
                        None
                    }
                    Err(error) => {
                        // After the first round, a job that always fails is alone in its order.
                        let is_its_own_fault = were_others_answered || self.run.has_failed_alone();
                        self.handle_unanswered(route, Ending::Failed(error.fault), usage, is_its_own_fault).0
                    }
                }
            }
        };
        self.save_unbilled().await?;
        stop.map_or(Ok(()), Err)
    }

    /// False after a wait for room in the budget, before which it calls `refused`.
    async fn reserve(
        &mut self,
        request: &Encoded,
        place_in_line: &mut PlaceInLine,
        refused: impl FnOnce(),
    ) -> Outcome<bool, H> {
        let Reservation::Wait(line) = self.host.reserve(request.cost_bound).await.map_err(Stop::Interrupted)? else {
            return Ok(true);
        };
        refused();
        match place_in_line {
            Some(_) => wait(self.host, tokio::time::sleep(BUDGET_POLL)).await?,
            None => *place_in_line = Some(wait(self.host, line.lock_owned()).await?),
        }
        Ok(false)
    }

    /// Waits for the limits and the budget, then calls. A probe has no `turn`.
    async fn send(
        &mut self,
        route: &Route,
        request: Encoded,
        turn: Option<u32>,
        time_left: Option<Duration>,
        may_divert: bool,
    ) -> Outcome<Option<Sent<H::Interrupt>>, H> {
        let (endpoint, arrived) = (&route.endpoint, Instant::now());
        let (bound, mut place_in_line) = (request.cost_bound, None);
        let permit = loop {
            let admission = endpoint.pacer.admit(&request, turn.is_none(), may_divert);
            let admitted = wait(self.host, admission).await;
            if endpoint.pacer.was_limited_since(arrived) {
                self.host.note_limited();
                route.labels.record_wait(arrived.elapsed());
            }
            let mut permit = admitted?;
            if permit.is_none() {
                return Ok(None);
            }
            self.reserve(&request, &mut place_in_line, || permit.take().into_iter().for_each(|permit| permit.unused()))
                .await?;
            if let Some(permit) = permit {
                break permit;
            }
        };
        drop(place_in_line);
        if let Some(turn) = turn {
            self.host.emit(EventKind::TurnStart { turn });
            self.host.emit(EventKind::LlmCall { turn, model: endpoint.model.name.clone() });
        }

        let started = Instant::now();
        let out_of_time = async {
            match time_left {
                Some(time_left) => Box::pin(tokio::time::sleep(time_left)).await,
                None => std::future::pending().await,
            }
        };
        let (ending, bill) = tokio::select! {
            biased;
            called = endpoint.client.call(request) => match called {
                Ok(answer) => { let bill = answer.bill; (Ending::Answered(answer), bill) }
                Err(CallError { fault, bill }) => (Ending::Failed(fault), bill),
            },
            () = out_of_time => (Ending::OutOfTime, Bill::Unknown),
            interrupt = self.host.aborted() => (Ending::Aborted(interrupt), Bill::Unknown),
        };
        let elapsed = started.elapsed();

        let spent = match (bill, &ending) {
            (Bill::Known(usage), _) => usage,
            (Bill::Free, _) => Usage::default(),
            // A reply that came without its usage was certainly billed, so its cost is unknown and not zero.
            (Bill::Unknown, Ending::Answered(_)) => Usage { cost_usd: None, ..Usage::unconfirmed(bound) },
            (Bill::Unknown, _) => Usage::unconfirmed(bound),
        };
        let error_type = match &ending {
            Ending::Answered(answer) => {
                permit.answered(answer);
                None
            }
            Ending::Failed(fault) => {
                permit.failed(fault, self.run.failed_calls() == 0 || turn.is_none());
                Some(fault.name())
            }
            Ending::OutOfTime | Ending::Aborted(_) => Some("abandoned"),
        };
        route.labels.record_duration(elapsed, error_type);
        route.labels.record_spend(&spent, self.run.is_retrying());
        self.trace.add_call(&endpoint.model.name, &route.labels.call, &spent, elapsed, error_type);
        Ok(Some(Sent { ending, spent, elapsed }))
    }
}
