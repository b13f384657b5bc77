//! One shared Redis connection, which reconnects whenever it breaks.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, InfoDict, RedisError, RedisResult, TlsCertificates,
    TlsMode,
};

use super::script;
use crate::RedisSettings;
use crate::error::{FleetError, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The library's default of half a second would mistake a busy server for a dead one.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    target: ConnectionInfo,
    sentinels: Option<(Vec<ConnectionInfo>, String)>,
    trusted_pem: Option<Vec<u8>>,
    namespace: String,
    current: RwLock<Option<Open>>,
    connecting: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(super) struct Open {
    pub redis: MultiplexedConnection,
    /// This differs for each server process, so it reveals a restart or a failover.
    pub server_id: Arc<str>,
}

impl Connection {
    pub fn new(settings: &RedisSettings, namespace: &str) -> Result<Self> {
        let parse = |url: &str| {
            url.trim()
                .parse()
                .map_err(|_| FleetError::Settings("a Redis URL must look like redis://:password@host:6379/0".into()))
        };
        let sentinels = settings
            .sentinels
            .as_ref()
            .map(|urls| urls.split(',').map(parse).collect::<Result<Vec<_>>>())
            .transpose()?;
        let read =
            |path| std::fs::read(path).map_err(|error| FleetError::Settings(format!("`redis.ca_file`: {error}")));
        Ok(Self {
            target: parse(&settings.url)?,
            sentinels: sentinels.map(|sentinels| (sentinels, settings.sentinel_master.clone())),
            trusted_pem: settings.ca_file.as_ref().map(read).transpose()?,
            namespace: namespace.to_owned(),
            current: RwLock::new(None),
            connecting: tokio::sync::Mutex::new(()),
        })
    }

    pub async fn get(&self) -> Result<Open> {
        let current = || self.current.read().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(open) = current() {
            return Ok(open);
        }
        let _only_one = self.connecting.lock().await;
        if let Some(open) = current() {
            return Ok(open);
        }
        let open = Box::pin(self.connect()).await.map_err(|error| {
            let sentinels = self.sentinels.as_ref().map(|(_, master)| format!("the Sentinels' master {master}"));
            FleetError::RedisUnreachable {
                address: sentinels.unwrap_or_else(|| self.target.addr().to_string()),
                cause: error.to_string(),
            }
        })?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Some(open.clone());
        Ok(open)
    }

    /// Drops the connection `failed` unless the error shows that it is sound. A demoted master says `READONLY`.
    pub fn explain(&self, failed: &Open, error: RedisError) -> FleetError {
        if error.code().is_none_or(|code| code == "READONLY") {
            let mut current = self.current.write().unwrap_or_else(PoisonError::into_inner);
            current.take_if(|open| Arc::ptr_eq(&open.server_id, &failed.server_id));
        }
        FleetError::Redis(error.to_string())
    }

    async fn connect(&self) -> RedisResult<Open> {
        let mut target = self.target.clone();
        if let Some((sentinels, master)) = &self.sentinels {
            let mut node =
                SentinelNodeConnectionInfo::default().set_redis_connection_info(target.redis_settings().clone());
            if matches!(target.addr(), ConnectionAddr::TcpTls { .. }) {
                node = node.set_tls_mode(TlsMode::Secure);
            }
            target = Sentinel::build(sentinels.clone())?
                .async_master_for(master, Some(&node))
                .await?
                .get_connection_info()
                .clone();
        }
        let target = target.set_tcp_settings(redis::io::tcp::TcpSettings::default().set_nodelay(true));
        let client = match &self.trusted_pem {
            Some(pem) => {
                Client::build_with_tls(target, TlsCertificates { client_tls: None, root_cert: Some(pem.clone()) })?
            }
            None => Client::open(target)?,
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(RESPONSE_TIMEOUT))
            .set_pipeline_buffer_size(1024);
        let mut redis = client.get_multiplexed_async_connection_with_config(&config).await?;
        let info: InfoDict = redis::cmd("INFO").arg("server").query_async(&mut redis).await?;
        let server_id: String = info.get("run_id").unwrap_or_default();
        script!("hello").arg(&self.namespace).arg(&server_id).invoke_async::<()>(&mut redis).await?;
        Ok(Open { redis, server_id: server_id.into() })
    }
}
