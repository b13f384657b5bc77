//! The settings file, with the environment laid over it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config::{Config, Environment, File, FileFormat};
use fieldmill_engine::{Engine, EngineOptions};
use fieldmill_fleet::{BrokerSettings, FleetSettings, Namespace, RedisSettings, WorkerSettings};
use fieldmill_models::{Catalog, ModelEntry, ModelSettings, ProviderEntry};
use fieldmill_server::ServerSettings;
use fieldmill_sources::{BrowserSettings, DocumentSettings, FetchSettings, SourceSettings, StoreSettings, Stores};
use fieldmill_tables::{read_text, remote_url};
use serde::Deserialize;

use crate::error::Error;
use crate::telemetry::LogSettings;

const MAX_FILE_BYTES: usize = 1024 * 1024;

pub struct Settings {
    pub fleet: FleetSettings,
    pub worker: WorkerSettings,
    pub models: ModelSettings,
    pub server: ServerSettings,
    pub log: LogSettings,
    pub sources: SourceSettings,
    data: DataSettings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DataSettings {
    /// The folder that holds this machine's cache and handles.
    dir: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tables {
    namespace: Namespace,
    broker: BrokerSettings,
    redis: RedisSettings,
    worker: WorkerSettings,
    providers: BTreeMap<String, ProviderEntry>,
    models: Vec<ModelEntry>,
    server: ServerSettings,
    log: LogSettings,
    data: DataSettings,
    fetch: FetchSettings,
    browser: BrowserSettings,
    store: StoreSettings,
    documents: DocumentSettings,
}

impl Settings {
    pub fn load(path: Option<&Path>) -> Result<Self, Error> {
        let text = path.map(|path| read_text(path, MAX_FILE_BYTES)).transpose()?.unwrap_or_default();
        // Kubernetes sets FIELDMILL_PORT and the like for any service of that name; those are not settings.
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables = variables.filter(|(name, _)| name.contains("__") || name == "FIELDMILL_NAMESPACE");
        let environment = Environment::with_prefix("FIELDMILL")
            .prefix_separator("_")
            .separator("__")
            .source(Some(variables.collect()));
        let merged =
            Config::builder().add_source(File::from_str(&text, FileFormat::Toml)).add_source(environment).build();
        let Tables {
            namespace,
            broker,
            redis,
            worker,
            providers,
            models,
            server,
            log,
            data,
            fetch,
            browser,
            store,
            mut documents,
        } = merged.and_then(Config::try_deserialize).map_err(|error| {
            // A syntax error quotes its line, which may hold a password.
            let message = error.to_string();
            let lines: Vec<&str> = message
                .lines()
                .filter(|line| !line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|'))
                .collect();
            Error::Settings(format!(
                "{}{}",
                path.map(|path| format!("{}: ", path.display())).unwrap_or_default(),
                lines.join(": ")
            ))
        })?;
        documents.parser = documents.parser.or_else(|| std::env::current_exe().ok());
        Ok(Self {
            server,
            log,
            data,
            sources: SourceSettings { fetch, browser, store, documents },
            fleet: FleetSettings { namespace, broker, redis },
            worker,
            models: ModelSettings { providers, models },
        })
    }

    pub fn catalog(&self) -> Result<Catalog, Error> {
        Ok(Catalog::new(&self.models)?)
    }

    pub fn engine_options(&self) -> EngineOptions {
        let concurrency = self.worker.concurrency.get().into();
        let sources = self.sources.clone();
        EngineOptions { concurrency, sources, data_dir: self.data.dir.clone(), ..EngineOptions::default() }
    }

    /// Builds an engine that may also read the `s3://` prefixes among `inputs`, since whoever runs the command named
    /// them.
    pub fn engine(&self, inputs: &[PathBuf]) -> Result<Engine, Error> {
        let mut options = self.engine_options();
        options
            .sources
            .store
            .locations
            .extend(inputs.iter().filter_map(|input| remote_url(input)).flat_map(|url| [",", url]));
        Ok(Engine::with_options(self.catalog()?, options)?)
    }

    pub fn stores(&self) -> Result<Stores, Error> {
        Stores::new(&self.sources.store).map_err(Error::Settings)
    }
}
