//! Redis. Every write is one Lua script that can be repeated safely, since a reply can be lost with its connection.

mod batches;
mod cache;
mod connection;
mod finished;
mod jobs;
mod ledger;
mod provider_batches;
mod steps;
#[cfg(test)]
mod tests;
mod workers;

use std::sync::{Arc, LazyLock};

pub(crate) use batches::{RawStatus, Written};
pub(crate) use cache::CacheState;
use connection::Connection;
pub(crate) use jobs::{Claim, Deferral, Finished, Lease, Reserved, Saved, Saving, StoredJob};
pub(crate) use ledger::{MODEL_COST, MODEL_RECORDS, read_ledger, read_spent_today};
pub(crate) use provider_batches::ProviderBatch;
use redis::{Cmd, FromRedisValue, Script, ScriptInvocation};
pub(crate) use workers::RecoveryLock;

use crate::FleetSettings;
use crate::control::BatchId;
use crate::error::{FleetError, Result};

/// Builds a script from files in `lua/`, preceded by the helpers that all scripts share.
macro_rules! script {
    ($($file:literal),+) => {{
        static SCRIPT: std::sync::LazyLock<redis::Script> = std::sync::LazyLock::new(|| {
            redis::Script::new(concat!(include_str!("lua/common.lua"), $(include_str!(concat!("lua/", $file, ".lua"))),+))
        });
        &SCRIPT
    }};
}
use script;

/// Defines an enum of the words that a script can return. Any other word is an error.
macro_rules! verdicts {
    ($name:ident { $($(#[$doc:meta])* $word:literal => $variant:ident,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name {
            $($(#[$doc])* $variant,)+
        }

        impl redis::FromRedisValue for $name {
            fn from_redis_value(value: redis::Value) -> std::result::Result<Self, redis::ParsingError> {
                match String::from_redis_value(value)?.as_str() {
                    $($word => Ok(Self::$variant),)+
                    other => Err(format!("a script answered {other:?}, which is no {}", stringify!($name)).into()),
                }
            }
        }
    };
}
use verdicts;

/// A batch as scripts address it.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The script fails if the batch was deleted, or Redis awaits recovery.
    Live(&'a BatchId),
    Recovering(&'a BatchId),
}

impl<'a> From<&'a BatchId> for Scope<'a> {
    fn from(batch: &'a BatchId) -> Self {
        Self::Live(batch)
    }
}

impl Scope<'_> {
    fn batch(&self) -> &BatchId {
        let (Self::Live(batch) | Self::Recovering(batch)) = self;
        batch
    }
}

pub(crate) struct Store {
    scripts: Arc<Scripts>,
    steps: tokio::sync::mpsc::UnboundedSender<steps::StepRequest>,
}

/// One namespace on one connection.
pub(crate) struct Scripts {
    namespace: String,
    connection: Connection,
}

impl std::ops::Deref for Store {
    type Target = Scripts;

    fn deref(&self) -> &Scripts {
        &self.scripts
    }
}

impl Store {
    pub fn new(settings: &FleetSettings) -> Result<Self> {
        let namespace = settings.namespace.to_string();
        let scripts = Arc::new(Scripts { connection: Connection::new(&settings.redis, &namespace)?, namespace });
        Ok(Self { steps: steps::spawn_sender(scripts.clone()), scripts })
    }
}

impl Scripts {
    pub fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.namespace)
    }

    fn batch_key(&self, batch: &BatchId, part: &str) -> String {
        format!("{}:batch:{}{part}", self.namespace, batch.name)
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let mut open = self.connection.get().await?;
        command.query_async(&mut open.redis).await.map_err(|error| self.connection.explain(&open, error))
    }

    fn script(&self, script: &'static LazyLock<Script>) -> ScriptInvocation<'static> {
        script.arg(&self.namespace)
    }

    fn batch_script(&self, script: &'static LazyLock<Script>, scope: Scope<'_>) -> ScriptInvocation<'static> {
        let mut invocation = self.script(script);
        invocation.arg(scope.batch().name.as_str());
        match scope {
            Scope::Live(batch) => invocation.arg(batch.generation),
            Scope::Recovering(_) => invocation.arg("*"),
        };
        invocation
    }

    async fn run<T: FromRedisValue>(&self, invocation: &ScriptInvocation<'_>, batch: Option<&BatchId>) -> Result<T> {
        let mut open = self.connection.get().await?;
        invocation.invoke_async(&mut open.redis).await.map_err(|error| match (error.code(), batch) {
            (Some("RECOVERING"), _) => FleetError::Recovering,
            (Some("GONE"), Some(batch)) => FleetError::UnknownBatch(batch.name.clone()),
            _ => self.connection.explain(&open, error),
        })
    }
}
