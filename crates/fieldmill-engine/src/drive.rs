//! Driving one job's state machine: waiting for room, calling, and saving what came of it.

use std::time::{Duration, Instant};

use fieldmill_core::{Checkpoint, EventKind, Framing, Job, Prompt, Reply, Run, Step, Usage};
use fieldmill_models::{Answer, Bill, CallError, Encoded, Fault};
use jiff::Timestamp;

use crate::engine::Plan;
use crate::route::{Route, request_for};
use crate::{Host, Prepared, Reservation, Stop};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
/// During an outage the breaker spaces calls further; this is for a job that fails alone.
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
const BUDGET_POLL: Duration = Duration::from_millis(25);

impl Prepared {
    /// Takes a job from `checkpoint` to its outcome, or to where it had to stop. A final checkpoint has been saved.
    pub async fn drive<H: Host>(
        &self,
        job: &Job,
        checkpoint: Checkpoint,
        host: &mut H,
    ) -> (Checkpoint, Option<Stop<H::Interrupt>>) {
        let was_final = checkpoint.is_final();
        let run = Run::new(&self.0.extractor, job, checkpoint, Timestamp::now());
        let mut driver = Driver { plan: &self.0, run, host, answers_at_last_failure: None };
        let stop = if was_final { None } else { driver.finish().await.err() };
        (driver.run.into_checkpoint(), stop)
    }
}

struct Driver<'a, H> {
    plan: &'a Plan,
    run: Run<'a>,
    host: &'a mut H,
    /// How many answers the model had given anyone when this job's last call failed.
    answers_at_last_failure: Option<u64>,
}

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

type Outcome<T, H> = Result<T, Stop<<H as Host>::Interrupt>>;

/// Waits for `future`, unless the host says to stop waiting.
async fn wait<T, H: Host>(host: &mut H, future: impl Future<Output = T>) -> Outcome<T, H> {
    tokio::select! {
        biased;
        interrupt = host.interrupted() => Err(Stop::Interrupted(interrupt)),
        value = future => Ok(value),
    }
}

impl<H: Host> Driver<'_, H> {
    async fn finish(&mut self) -> Outcome<(), H> {
        if self.run.checkpoint().is_final() {
            return self.save(Usage::default()).await;
        }
        self.emit_events();
        let plan = self.plan;
        while !self.run.checkpoint().is_final() {
            if !self.attempt(&plan.primary, plan.fallback.is_some()).await?
                && let Some(fallback) = &plan.fallback
            {
                self.attempt(fallback, false).await?;
            }
        }
        Ok(())
    }

    /// One call and its consequences. False, with no call, if the model is down and `may_divert`.
    async fn attempt(&mut self, route: &Route, may_divert: bool) -> Outcome<bool, H> {
        let scout = wait(self.host, route.scout()).await?;
        let (endpoint, framing) = (&route.endpoint, route.framing());
        let Step::Call(call) = self.run.poll(framing, route.cap) else { return Ok(true) };
        let (turn, time_left) = (call.turn, call.time_left);
        let request = request_for(&self.plan.extractor, &endpoint.model, framing, &call.prompt, call.max_output_tokens);
        let request = endpoint.client.encode(&request);
        drop(call);
        if let Err(failure) = endpoint.pacer.check_fits(&request) {
            self.run.fail(failure, Timestamp::now());
            return self.save(Usage::default()).await.map(|()| true);
        }

        let Some(Sent { ending, spent, elapsed }) =
            self.send(route, request, Some(turn), time_left, may_divert).await?
        else {
            return Ok(false);
        };
        if let Ending::Failed(Fault::SchemaRefused(reason)) = &ending {
            route.give_up_native_output(reason);
        } else if !matches!(ending, Ending::Failed(Fault::Adapted)) {
            route.mark_scouted();
        }
        drop(scout);

        match ending {
            Ending::Answered(Answer { text, thinking, finish, .. }) => {
                let reply = Reply { text, thinking, finish, usage: spent, model: endpoint.model.name.clone(), elapsed };
                self.run.handle_reply(reply, framing, route.cap, Timestamp::now());
                self.answers_at_last_failure = None;
                self.save(spent).await?;
            }
            unanswered => self.handle_unanswered(route, unanswered, spent).await?,
        }
        Ok(true)
    }

    async fn handle_unanswered(&mut self, route: &Route, ending: Ending<H::Interrupt>, spent: Usage) -> Outcome<(), H> {
        let (pacer, now) = (&route.endpoint.pacer, Timestamp::now());
        self.run.handle_spend(spent);
        let (mut stop, mut backoff) = (None, None);
        match ending {
            Ending::Failed(Fault::Rejected(failure)) => self.run.fail(failure, now),
            Ending::Failed(Fault::Blocked(reason)) => {
                stop = Some(Stop::Blocked(format!("{}: {reason}", route.endpoint.model.key())))
            }
            Ending::Failed(Fault::Unavailable { cause, retry_after }) => {
                let answered_others = self.answers_at_last_failure.is_some_and(|answers| pacer.is_well_since(answers));
                self.answers_at_last_failure = Some(pacer.answers());
                self.run.handle_failed_call(&cause, answered_others, now);
                let is_hopeless = |patience| self.plan.fallback.is_none() && pacer.has_only_failed_for(patience);
                if self.plan.first_answer_patience.is_some_and(is_hopeless) {
                    let model = route.endpoint.model.key();
                    stop =
                        Some(Stop::Blocked(format!("{model} has not answered once: check its `base_url` ({cause})")));
                }
                backoff = Some(retry_after.unwrap_or_default().max(jittered_backoff(self.run.failed_calls())));
            }
            Ending::OutOfTime => self.run.handle_out_of_time(now),
            Ending::Aborted(interrupt) => stop = Some(Stop::Interrupted(interrupt)),
            Ending::Answered(_)
            | Ending::Failed(Fault::Throttled { .. } | Fault::SchemaRefused(_) | Fault::Adapted) => {}
        }
        self.save(spent).await?;
        match (stop, backoff) {
            _ if self.run.checkpoint().is_final() => Ok(()),
            (Some(stop), _) => Err(stop),
            (None, Some(backoff)) => {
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
        let (prompt, framing) = (Prompt::probe(), Framing::prompted(None));
        let request = endpoint.client.encode(&request_for(
            &self.plan.extractor,
            &endpoint.model,
            &framing,
            &prompt,
            Prompt::PROBE_OUTPUT_TOKENS,
        ));
        let Some(Sent { ending, spent, .. }) = self.send(route, request, None, None, false).await? else {
            return Ok(());
        };
        self.run.handle_spend(spent);
        self.save(spent).await?;
        if let Ending::Aborted(interrupt) = ending { Err(Stop::Interrupted(interrupt)) } else { Ok(()) }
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
        let endpoint = &route.endpoint;
        let (bound, mut place_in_line) = (request.cost_bound, None);
        let permit = loop {
            let admission = endpoint.pacer.admit(&request, turn.is_none(), may_divert);
            let Some(permit) = wait(self.host, admission).await? else { return Ok(None) };
            match self.host.reserve(bound).await.map_err(Stop::Interrupted)? {
                Reservation::Granted => break permit,
                Reservation::Wait(line) => {
                    permit.unused();
                    match place_in_line {
                        Some(_) => wait(self.host, tokio::time::sleep(BUDGET_POLL)).await?,
                        None => place_in_line = Some(wait(self.host, line.lock_owned()).await?),
                    }
                }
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
                Some(time_left) => tokio::time::sleep(time_left).await,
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
        route.labels.record(&spent, elapsed, error_type);
        Ok(Some(Sent { ending, spent, elapsed }))
    }

    async fn save(&mut self, spent: Usage) -> Outcome<(), H> {
        self.host.save(self.run.checkpoint(), spent).await.map_err(Stop::Interrupted)?;
        self.emit_events();
        Ok(())
    }

    fn emit_events(&mut self) {
        self.run.take_events().into_iter().for_each(|event| self.host.emit(event));
    }
}

fn jittered_backoff(failed_calls: u32) -> Duration {
    let ceiling = FIRST_BACKOFF.saturating_mul(1 << failed_calls.saturating_sub(1).min(16)).min(LONGEST_BACKOFF);
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}
