//! What workers share through Redis: their heartbeats, the models' limits, and the right to recover.

use std::time::Duration;

use fieldmill_engine::{BURST, LimitRequest, Share};
use jiff::Timestamp;

use super::{Store, script, verdicts};
use crate::error::Result;

pub(crate) struct Pulse {
    /// This changes whenever a batch's control changes, or a batch gains or runs out of work.
    pub changes: String,
    pub cool_downs: Vec<(String, Duration)>,
}

verdicts! {
    RecoveryLock {
        "held" => Held,
        "busy" => Busy,
        /// There is nothing to recover.
        "recovered" => Recovered,
    }
}

impl Store {
    pub async fn heartbeat(&self, worker: &str, lease: Duration, limited: &[String]) -> Result<Pulse> {
        let mut script = self.script(script!("sweep", "heartbeat"));
        let (changes, cooling): (String, Vec<(String, u64)>) =
            self.run(script.arg(worker).arg(lease.as_millis() as u64).arg(limited), None).await?;
        Ok(Pulse {
            changes,
            cool_downs: cooling.into_iter().map(|(model, millis)| (model, Duration::from_millis(millis))).collect(),
        })
    }

    /// How many workers are alive.
    pub async fn workers(&self) -> Result<u64> {
        self.query(redis::cmd("ZCOUNT").arg(self.key("workers")).arg(Timestamp::now().as_millisecond()).arg("+inf"))
            .await
    }

    /// Returns the four values that `lua/load.lua` describes.
    pub async fn load(&self) -> Result<(u64, u64, Vec<String>, Vec<String>)> {
        self.run(&self.script(script!("load")), None).await
    }

    /// Returns `None` if all of `request` is granted, or else how long to wait.
    pub async fn take(&self, worker: &str, model: &str, request: LimitRequest) -> Result<Option<Duration>> {
        let worth = |share: Option<Share>| {
            share.map_or(0, |share| (share.amount * 60_000_000).div_ceil(share.per_minute.get()))
        };
        let mut script = self.script(script!("take"));
        script.arg(model).arg(BURST.as_micros() as u64).arg(worth(request.requests)).arg(worth(request.tokens));
        if let Some((ticket, most)) = request.place {
            script.arg(format!("{worker} {ticket}")).arg(most.get());
        }
        let micros: u64 = self.run(&script, None).await?;
        Ok((micros > 0).then(|| Duration::from_micros(micros)))
    }

    pub async fn give_back(&self, worker: &str, model: &str, ticket: u64) -> Result<()> {
        self.query(redis::cmd("SREM").arg(self.key(&format!("limit:{model}:places"))).arg(format!("{worker} {ticket}")))
            .await
    }

    pub async fn cool_down(&self, model: &str, wait: Duration) -> Result<()> {
        self.run(self.script(script!("cool_down")).arg(model).arg(wait.as_millis() as u64), None).await
    }

    pub async fn lock_recovery(&self, holder: u64, time: Duration, is_renewal: bool) -> Result<RecoveryLock> {
        let mut script = self.script(script!("recovery_lock"));
        script.arg(holder).arg(time.as_millis() as u64).arg(u8::from(is_renewal));
        self.run(&script, None).await
    }

    /// When a worker last found Redis sound. Every write from before then has survived.
    pub async fn last_sound_at(&self) -> Result<Option<Timestamp>> {
        let millis: Option<i64> = self.query(redis::cmd("GET").arg(self.key("alive-at"))).await?;
        Ok(millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()))
    }

    /// Ends the recovery. Returns false if the lock was lost meanwhile.
    pub async fn mark_recovered(&self, holder: u64) -> Result<bool> {
        let server_id = self.connection.get().await?.server_id;
        self.run(self.script(script!("sweep", "recovered")).arg(&*server_id).arg(holder), None).await
    }
}
