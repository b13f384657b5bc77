//! Sending one request: waiting for the model's limits and for the budget, and measuring what it cost.

use std::sync::Arc;
use std::time::Duration;

use fieldmill_core::{EventKind, Usage, Usd, lock};
use fieldmill_models::{Answer, Bill, CallError, Encoded, Fault};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use crate::drive::{Driver, Exit, Step, Unsettled};
use crate::route::Route;
use crate::{Admission, Host, Reservation, Settlement};

pub(crate) const BUDGET_POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Turn {
        turn: u32,
        /// What `quota.maxDurationMs` has left.
        time_left: Option<Duration>,
        /// Whether the model has a fallback, so that nothing need be sent while it is down.
        may_divert: bool,
        is_first_try: bool,
    },
    /// It only shows whether the model answers at all.
    Probe,
}

/// A request that went out. The next save must have its settlement.
pub(crate) struct Sent<'r, I> {
    pub ending: Ending<I>,
    pub settlement: Settlement<'r>,
    pub elapsed: Duration,
}

pub(crate) enum Ending<I> {
    Answered(Answer),
    Failed(Fault),
    OutOfTime,
    Aborted(I),
}

/// A call's place at the head of those that wait for room in a budget.
type HeadOfQueue = Option<OwnedMutexGuard<()>>;

impl<H: Host> Driver<'_, H> {
    /// `None` if the model is down and the request may go to its fallback.
    pub(crate) async fn send<'r>(
        &self,
        route: &'r Route,
        request: Encoded,
        purpose: Purpose,
        is_retry: bool,
    ) -> Step<Option<Sent<'r, H::Interrupt>>, H> {
        let endpoint = &route.endpoint;
        let arrived = Instant::now();
        let is_probe = matches!(purpose, Purpose::Probe);
        let may_divert = matches!(purpose, Purpose::Turn { may_divert: true, .. });
        let mut head_of_queue = None;
        let (permit, reservation) = loop {
            let admitted = self.wait(endpoint.pacer.admit(&request, is_probe, may_divert)).await;
            if endpoint.pacer.was_limited_since(arrived) {
                self.host.note_limited();
                route.labels.record_wait(arrived.elapsed());
            }
            let Some(permit) = admitted? else { return Ok(None) };
            match self.reserve(request.cost_bound).await? {
                Admission::Granted(reservation) => break (permit, reservation),
                Admission::Wait(queue) => {
                    permit.unused();
                    self.wait_for_budget(queue, &mut head_of_queue).await?;
                }
            }
        };
        drop(head_of_queue);
        // Another of the job's calls may have ended it while this one waited.
        if self.halted.is_cancelled() {
            permit.unused();
            let settlement = Settlement { reservation: Some(reservation), ..Settlement::default() };
            Box::pin(self.save(&mut *self.run.lock().await, settlement)).await?;
            return Err(Exit::Halted);
        }

        let mut deadline = None;
        if let Purpose::Turn { turn, time_left, .. } = purpose {
            self.host.emit(EventKind::TurnStart { turn });
            self.host.emit(EventKind::LlmCall { turn, model: endpoint.model.name.clone() });
            deadline = time_left;
        }
        let started = Instant::now();
        let (ending, bill) = self.exchange(route, request, deadline).await;
        let elapsed = started.elapsed();

        let spent = match (bill, &ending) {
            (Bill::Known(usage), _) => usage,
            (Bill::Free, _) => Usage::default(),
            // A reply that came without its usage was certainly billed, so its cost is unknown and not zero.
            (Bill::Unknown, Ending::Answered(_)) => Usage { cost_usd: None, ..Usage::unconfirmed(reservation.bound) },
            (Bill::Unknown, _) => Usage::unconfirmed(reservation.bound),
        };
        let error_type = match &ending {
            Ending::Answered(answer) => {
                permit.answered(answer);
                None
            }
            Ending::Failed(fault) => {
                permit.failed(fault, !matches!(purpose, Purpose::Turn { is_first_try: false, .. }));
                Some(fault.name())
            }
            Ending::OutOfTime | Ending::Aborted(_) => Some("abandoned"),
        };
        route.labels.record_duration(elapsed, error_type);
        route.labels.record_spend(&spent, is_retry);
        self.trace.add_call(&endpoint.model.name, &route.labels.call, &spent, elapsed, error_type);
        let settlement = Settlement { reservation: Some(reservation), spent, model: &endpoint.model.name };
        Ok(Some(Sent { ending, settlement, elapsed }))
    }

    async fn exchange(
        &self,
        route: &Route,
        request: Encoded,
        time_left: Option<Duration>,
    ) -> (Ending<H::Interrupt>, Bill) {
        let out_of_time = async {
            match time_left {
                Some(time_left) => Box::pin(tokio::time::sleep(time_left)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            called = route.endpoint.client.call(request) => match called {
                Ok(answer) => {
                    let bill = answer.bill;
                    (Ending::Answered(answer), bill)
                }
                Err(CallError { fault, bill }) => (Ending::Failed(fault), bill),
            },
            () = out_of_time => (Ending::OutOfTime, Bill::Unknown),
            interrupt = self.host.aborted() => (Ending::Aborted(interrupt), Bill::Unknown),
        }
    }

    pub(crate) async fn reserve_when_possible(&self, bound: Usd) -> Step<Reservation, H> {
        let mut head_of_queue = None;
        loop {
            match self.reserve(bound).await? {
                Admission::Granted(reservation) => return Ok(reservation),
                Admission::Wait(queue) => self.wait_for_budget(queue, &mut head_of_queue).await?,
            }
        }
    }

    async fn reserve(&self, bound: Usd) -> Step<Admission, H> {
        let admission = self.host.reserve(bound).await.map_err(Exit::interrupted)?;
        if let Admission::Granted(reservation) = admission {
            lock(&self.unsettled).push(Unsettled { reservation, counted: None });
        }
        Ok(admission)
    }

    async fn wait_for_budget(&self, queue: Arc<Mutex<()>>, head_of_queue: &mut HeadOfQueue) -> Step<(), H> {
        match head_of_queue {
            Some(_) => self.wait(tokio::time::sleep(BUDGET_POLL)).await?,
            None => *head_of_queue = Some(self.wait(queue.lock_owned()).await?),
        }
        Ok(())
    }
}
