//! Sending the steps of many jobs in one script. Starting a script costs Redis more than most steps do.

use std::sync::Arc;

use futures_util::future::join_all;
use redis::{Cmd, FromRedisValue, Value};
use tokio::sync::{mpsc, oneshot};

use super::{Scope, Scripts, Store, script};
use crate::control::BatchId;
use crate::error::{FleetError, Result};

/// Redis serves nobody else during a script; this many steps take it about a millisecond.
const MAX_GROUP: usize = 256;

pub(super) struct StepRequest {
    batch: BatchId,
    is_recovering: bool,
    /// A function of `lua/steps.lua`, and its arguments.
    step: Cmd,
    caller: oneshot::Sender<Result<Value>>,
}

pub(super) fn spawn_sender(scripts: Arc<Scripts>) -> mpsc::UnboundedSender<StepRequest> {
    let (sender, mut requests) = mpsc::unbounded_channel::<StepRequest>();
    tokio::spawn(async move {
        let mut group = Vec::new();
        // What arrives while one group is under way makes up the next, so an idle worker never waits.
        while requests.recv_many(&mut group, MAX_GROUP).await > 0 {
            let mut sends = Vec::new();
            while let Some(first) = group.first() {
                let scope = (first.batch.clone(), first.is_recovering);
                let alike =
                    group.extract_if(.., |request| request.batch == scope.0 && request.is_recovering == scope.1);
                sends.push(send(&scripts, alike.collect()));
            }
            join_all(sends).await;
        }
    });
    sender
}

async fn send(scripts: &Scripts, requests: Vec<StepRequest>) {
    let StepRequest { batch, is_recovering, .. } = &requests[0];
    let scope = if *is_recovering { Scope::Recovering(batch) } else { Scope::Live(batch) };
    let mut script = scripts.batch_script(script!("batch", "steps"), scope);
    for StepRequest { step, .. } in &requests {
        let mut words = step.args_iter().map(|word| if let redis::Arg::Simple(bytes) = word { bytes } else { b"" });
        script.arg(words.next()).arg(words.len());
        for word in words {
            script.arg(word);
        }
    }
    match scripts.run::<Vec<Value>>(&script, Some(batch)).await {
        Ok(replies) => {
            for (request, reply) in requests.into_iter().zip(replies) {
                let _ = request.caller.send(Ok(reply));
            }
        }
        Err(error) => {
            for request in requests {
                let _ = request.caller.send(Err(error.clone()));
            }
        }
    }
}

impl Store {
    pub(super) async fn step<T: FromRedisValue>(&self, scope: Scope<'_>, step: Cmd) -> Result<T> {
        let (caller, reply) = oneshot::channel();
        let is_recovering = matches!(scope, Scope::Recovering(_));
        let _ = self.steps.send(StepRequest { batch: scope.batch().clone(), is_recovering, step, caller });
        let reply = reply.await.map_err(|_| FleetError::Redis("a step got no reply".into()))??;
        T::from_redis_value(reply).map_err(|error| FleetError::Redis(error.to_string()))
    }
}
