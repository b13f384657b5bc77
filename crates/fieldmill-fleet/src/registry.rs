//! Stored extractors: every version by its digest, and each registered id's current one.

use fieldmill_core::{Extractor, ExtractorRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Fleet;
use crate::error::{FleetError, Result, from_json, to_json};
use crate::message::Change;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Registration")]
pub struct RegisteredExtractor {
    #[serde(flatten)]
    pub extractor: ExtractorRef,
    pub model: String,
    pub description: Option<String>,
    #[schemars(with = "fieldmill_core::TimestampSchema")]
    pub added_at: Timestamp,
}

impl Fleet {
    /// Makes `extractor` the current version of its id. Jobs already queued keep theirs.
    pub async fn register(&self, extractor: &Extractor) -> Result<()> {
        self.broker.declare_namespace().await?;
        self.keep_definition(extractor).await?;
        let definition = extractor.definition();
        self.apply_and_journal(Change::Registered(RegisteredExtractor {
            extractor: extractor.reference().clone(),
            model: definition.model.first().name.clone(),
            description: definition.description.clone(),
            added_at: Timestamp::now(),
        }))
        .await
    }

    /// Lists the registered extractors, sorted by id.
    pub async fn registrations(&self) -> Result<Vec<RegisteredExtractor>> {
        let all = redis::cmd("HVALS").arg(self.store.key("extractors")).clone();
        let stored: Vec<Vec<u8>> = self.retry(|| self.store.query(&all)).await?;
        let mut registrations = stored
            .iter()
            .map(|json| from_json("an extractor's entry", json))
            .collect::<Result<Vec<RegisteredExtractor>>>()?;
        registrations.sort_by(|a, b| a.extractor.id.cmp(&b.extractor.id));
        Ok(registrations)
    }

    /// Returns the current version of an id or, given `id@version`, any stored version.
    pub async fn extractor(&self, name: &str) -> Result<Extractor> {
        let current = self.registration(name).await?.map(|registration| registration.extractor);
        let versioned =
            || name.rsplit_once('@').map(|(id, version)| ExtractorRef { id: id.into(), version: version.into() });
        self.stored_extractor(&current.or_else(versioned).ok_or_else(|| FleetError::UnknownExtractor(name.into()))?)
            .await
    }

    pub(crate) async fn registration(&self, id: &str) -> Result<Option<RegisteredExtractor>> {
        self.read_entry("extractors", id).await?.map(|json| from_json("an extractor's entry", &json)).transpose()
    }

    pub async fn stored_extractor(&self, wanted: &ExtractorRef) -> Result<Extractor> {
        let unknown = || FleetError::UnknownExtractor(format!("{}@{}", wanted.id, wanted.version));
        let json = self.read_entry("definitions", &wanted.version).await?.ok_or_else(unknown)?;
        Ok(Extractor::from_value(from_json::<Value>("an extractor", &json)?, None)?)
    }

    pub(crate) async fn keep_definition(&self, extractor: &Extractor) -> Result<()> {
        let version = extractor.reference().version.clone();
        let definition = extractor.definition().to_value();
        // A definition reaches the journal before Redis, so one that Redis has needs no second entry.
        if self.read_entry("definitions", &version).await?.is_some() {
            return Ok(());
        }
        self.apply_and_journal(Change::Definition { version, definition }).await
    }

    /// A miss counts only once Redis is known to be up to date.
    async fn read_entry(&self, hash: &str, field: &str) -> Result<Option<Vec<u8>>> {
        let read = redis::cmd("HGET").arg(self.store.key(hash)).arg(field).clone();
        self.retry(|| async {
            if let found @ Some(_) = self.store.query(&read).await? {
                return Ok(found);
            }
            Box::pin(self.recover()).await?;
            self.store.query(&read).await
        })
        .await
    }

    async fn apply_and_journal(&self, change: Change) -> Result<()> {
        self.retry(|| self.journal(change.clone())).await?;
        self.retry(|| self.store_extractor_change(&change)).await
    }

    pub(crate) async fn store_extractor_change(&self, change: &Change) -> Result<()> {
        let (hash, field, json) = match change {
            Change::Definition { version, definition } => ("definitions", version, to_json(definition)),
            Change::Registered(registration) => ("extractors", &registration.extractor.id, to_json(registration)),
            Change::Batch(_) => return Ok(()),
        };
        self.store.query(redis::cmd("HSET").arg(self.store.key(hash)).arg(field).arg(json)).await
    }
}
