//! One call of a job: trying it until it has a reply, and saving what came of each try.

use std::time::Duration;

use fieldmill_core::{ActionOutcome, Call, CallSpec, ErrorTag, Failure, Framing, Prompt, Reply, Run, Tier, Usage};
use fieldmill_models::{Answer, Encoded, Fault};
use jiff::Timestamp;

use crate::drive::{Driver, Exit, Step, jittered_backoff};
use crate::pacing::{LONGEST_COOL_DOWN, Misfit};
use crate::route::Route;
use crate::send::{BUDGET_POLL, Ending, Purpose, Sent};
use crate::{Deferred, Host, Settlement, Stop};

pub(crate) struct Caller<'d, 'a, H> {
    driver: &'d Driver<'a, H>,
    call: Call,
    /// How many answers the model had given anyone when this call's last try failed.
    answers_at_last_failure: Option<u64>,
}

/// How one try ended.
#[derive(PartialEq)]
enum Try {
    /// The state machine has the call's outcome, or no longer wants one.
    Finished,
    Again,
    /// The model is down, so nothing was sent and its fallback is next.
    Diverted,
}

/// What follows a try that brought no reply.
enum Sequel<I> {
    Go(Try),
    Stop(Stop<I>),
    BackOff { pause: Duration, cause: String },
}

impl<'d, 'a, H: Host> Caller<'d, 'a, H> {
    pub fn new(driver: &'d Driver<'a, H>, call: Call) -> Self {
        Self { driver, call, answers_at_last_failure: None }
    }

    pub async fn make(mut self) -> Step<(), H> {
        let routes = match self.driver.plan.routes(self.call.stage, &self.call.question) {
            Ok(routes) => routes,
            Err(failure) => return Box::pin(self.driver.report(ActionOutcome::Failed(failure))).await,
        };
        let mut route = &routes.primary;
        loop {
            let may_divert = routes.fallback.is_some() && std::ptr::eq(route, &routes.primary);
            route = match self.try_once(route, may_divert).await? {
                Try::Finished => return Ok(()),
                Try::Again => &routes.primary,
                Try::Diverted => routes.fallback.as_ref().unwrap_or(&routes.primary),
            };
        }
    }

    async fn try_once(&mut self, route: &Route, may_divert: bool) -> Step<Try, H> {
        let driver = self.driver;
        let endpoint = &route.endpoint;
        let is_deferred = driver.plan.extractor.definition().tier == Tier::Batch;
        let canary = if is_deferred { None } else { driver.wait(route.canary()).await? };
        let spec = route.spec();

        let run = driver.run.lock().await;
        let Some(content) = run.content(&self.call, spec) else { return Ok(Try::Finished) };
        let purpose = Purpose::Turn {
            turn: self.call.turn,
            time_left: content.time_left,
            may_divert,
            is_first_try: run.failed_tries(&self.call) == 0,
        };
        let is_retry = run.is_retry(&self.call);
        let has_scans = !content.prompt.messages[0].scans.is_empty();
        let request = route.encode(spec.framing, &content.prompt, content.max_output_tokens);
        drop(content);
        drop(run);

        if let Some(obstacle) = self.obstacle(route, &request, has_scans) {
            Box::pin(driver.report(obstacle)).await?;
            return Ok(Try::Finished);
        }
        if is_deferred {
            return Box::pin(self.try_in_batch(route, spec, request)).await;
        }
        let Some(Sent { ending, settlement, elapsed }) = driver.send(route, request, purpose, is_retry).await? else {
            return Ok(Try::Diverted);
        };
        if !matches!(ending, Ending::Failed(Fault::Adapted | Fault::SchemaRefused(_))) {
            route.mark_proven();
        }
        let mut run = driver.run.lock().await;
        driver.note_counted(settlement);
        if let Ending::Answered(answer) = ending {
            drop(canary);
            self.handle_answer(&mut run, route, spec, answer, settlement.spent, elapsed);
            driver.save(&mut run, settlement).await?;
            return Ok(Try::Finished);
        }
        let were_others_answered =
            self.answers_at_last_failure.is_some_and(|answers| endpoint.pacer.is_well_since(answers));
        let sequel = self.handle_unanswered(&mut run, route, ending, settlement.spent, were_others_answered);
        drop(canary);
        Box::pin(driver.save(&mut run, settlement)).await?;
        let failed_tries = run.failed_tries(&self.call);
        drop(run);
        Box::pin(self.follow(route, sequel, failed_tries, may_divert)).await
    }

    /// Why `request` cannot be sent at all.
    fn obstacle(&self, route: &Route, request: &Encoded, has_scans: bool) -> Option<ActionOutcome<'_>> {
        let model = &route.endpoint.model;
        if has_scans && !model.has_vision {
            let message = format!(
                "the document has scans or images, and {} cannot see them: choose a model that can",
                model.key()
            );
            return Some(ActionOutcome::Failed(Failure::new(ErrorTag::ModelError, message)));
        }
        match route.endpoint.pacer.check_fits(request) {
            Ok(()) => None,
            Err(Misfit::Context(failure)) => Some(ActionOutcome::Overflowed { call: &self.call, failure }),
            Err(Misfit::Quota(failure)) => Some(ActionOutcome::Rejected { call: &self.call, failure }),
        }
    }

    fn handle_answer(
        &self,
        run: &mut Run<'_>,
        route: &Route,
        spec: CallSpec<'_>,
        answer: Answer,
        usage: Usage,
        elapsed: Duration,
    ) {
        let Answer { text, thinking, finish, .. } = answer;
        let reply = Reply { text, thinking, finish, usage, model: route.endpoint.model.name.clone(), elapsed };
        run.handle(ActionOutcome::Replied { call: &self.call, reply, spec }, Timestamp::now());
    }

    fn handle_unanswered(
        &mut self,
        run: &mut Run<'_>,
        route: &Route,
        ending: Ending<H::Interrupt>,
        spent: Usage,
        were_others_answered: bool,
    ) -> Sequel<H::Interrupt> {
        let call = &self.call;
        let now = Timestamp::now();
        run.handle(ActionOutcome::Spent(spent), now);
        let sequel = match ending {
            Ending::Failed(Fault::Rejected(failure)) if failure.tag == ErrorTag::DocumentTooLargeError => {
                run.handle(ActionOutcome::Overflowed { call, failure }, now);
                Sequel::Go(Try::Finished)
            }
            Ending::Failed(Fault::Rejected(failure)) => {
                run.handle(ActionOutcome::Rejected { call, failure }, now);
                Sequel::Go(Try::Finished)
            }
            Ending::OutOfTime => {
                run.handle(ActionOutcome::OutOfTime, now);
                Sequel::Go(Try::Finished)
            }
            Ending::Failed(Fault::Unavailable { cause, retry_after }) => {
                self.answers_at_last_failure = Some(route.endpoint.pacer.answers());
                run.handle(ActionOutcome::Unanswered { call, cause: &cause, were_others_answered }, now);
                let asked_for = retry_after.unwrap_or_default().min(LONGEST_COOL_DOWN);
                Sequel::BackOff { pause: asked_for.max(jittered_backoff(run.failed_tries(call))), cause }
            }
            Ending::Failed(Fault::SchemaRefused(reason)) => {
                route.give_up_native_output(&reason);
                Sequel::Go(Try::Again)
            }
            Ending::Failed(Fault::Blocked(reason)) => {
                Sequel::Stop(Stop::Blocked(format!("{}: {reason}", route.endpoint.model.key())))
            }
            Ending::Aborted(interrupt) => Sequel::Stop(Stop::Interrupted(interrupt)),
            Ending::Answered(_) | Ending::Failed(Fault::Throttled { .. } | Fault::Adapted) => Sequel::Go(Try::Again),
        };
        if run.is_in_flight(call) { sequel } else { Sequel::Go(Try::Finished) }
    }

    async fn follow(
        &self,
        route: &Route,
        sequel: Sequel<H::Interrupt>,
        failed_tries: u32,
        has_fallback: bool,
    ) -> Step<Try, H> {
        let (pause, cause) = match sequel {
            Sequel::Go(next) => return Ok(next),
            Sequel::Stop(stop) => return Err(Exit::Stop(stop)),
            Sequel::BackOff { pause, cause } => (pause, cause),
        };
        let endpoint = &route.endpoint;
        let timeout = self.driver.plan.engine.0.options.first_answer_timeout;
        if !has_fallback && timeout.is_some_and(|timeout| endpoint.pacer.has_only_failed_for(timeout)) {
            let reason = format!("{} has not answered once: check its `base_url` ({cause})", endpoint.model.key());
            return Err(Exit::Stop(Stop::Blocked(reason)));
        }
        self.driver.wait(tokio::time::sleep(pause)).await?;
        if self.answers_at_last_failure.is_some_and(|answers| endpoint.pacer.take_probe(answers, failed_tries)) {
            self.probe(route).await?;
        }
        Ok(Try::Again)
    }

    /// With no other calls to compare, only a trivial request tells a job that always fails from an outage.
    async fn probe(&self, route: &Route) -> Step<(), H> {
        let driver = self.driver;
        let request = route.encode(&Framing::prompted(None), &Prompt::probe(), Prompt::PROBE_OUTPUT_TOKENS);
        let Some(Sent { ending, settlement, .. }) = driver.send(route, request, Purpose::Probe, false).await? else {
            return Ok(());
        };
        let mut run = driver.run.lock().await;
        run.handle(ActionOutcome::Spent(settlement.spent), Timestamp::now());
        driver.save(&mut run, settlement).await?;
        if let Ending::Aborted(interrupt) = ending { Err(Exit::interrupted(interrupt)) } else { Ok(()) }
    }

    /// Takes in what a provider's batch gave for `request`, or else puts `request` into the next one.
    async fn try_in_batch(&mut self, route: &Route, spec: CallSpec<'_>, request: Encoded) -> Step<Try, H> {
        let driver = self.driver;
        let Some(deferred) = driver.host.take_deferred() else { return self.defer(route, request).await };
        let mut run = driver.run.lock().await;
        let mut sequel = Sequel::Go(Try::Again);
        if let Deferred::Replied { reply, usage, were_others_answered } = deferred {
            route.labels.record_spend(&usage, run.is_retry(&self.call));
            match route.endpoint.client.read_from_batch(&reply, &request) {
                Ok(_) if run.has_started_over() => run.handle(ActionOutcome::Spent(usage), Timestamp::now()),
                Ok(answer) => {
                    self.handle_answer(&mut run, route, spec, answer, usage, Duration::ZERO);
                    sequel = Sequel::Go(Try::Finished);
                }
                Err(error) => {
                    // After the first round, a job that always fails is alone in its provider's batch.
                    let is_its_own_fault = were_others_answered || run.has_failed_alone(&self.call);
                    sequel =
                        self.handle_unanswered(&mut run, route, Ending::Failed(error.fault), usage, is_its_own_fault);
                }
            }
        }
        driver.save_unbilled(&mut run).await?;
        match sequel {
            Sequel::Go(next) => Ok(next),
            Sequel::Stop(stop) => Err(Exit::Stop(stop)),
            Sequel::BackOff { .. } => Ok(Try::Again),
        }
    }

    async fn defer(&self, route: &Route, request: Encoded) -> Step<Try, H> {
        let driver = self.driver;
        let mut run = driver.run.lock().await;
        if run.note_deferral() {
            driver.save_unbilled(&mut run).await?;
        }
        let reservation = driver.reserve_when_possible(request.cost_bound).await?;
        if let Some(interrupt) = driver.host.defer(reservation, &route.endpoint.name, request).await {
            driver.forget_reservation(Some(reservation));
            return Err(Exit::interrupted(interrupt));
        }
        driver.save(&mut run, Settlement { reservation: Some(reservation), ..Settlement::default() }).await?;
        driver.wait(tokio::time::sleep(BUDGET_POLL)).await?;
        Ok(Try::Again)
    }
}
