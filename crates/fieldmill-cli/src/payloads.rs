//! Large documents travel through the object store, and their jobs only name them.

use fieldmill_core::{BatchName, Document, File, InputRow};
use fieldmill_sources::{SourceError, Stores};

use crate::error::Error;
use crate::settings::Settings;

const MAX_INLINE_BYTES: usize = 1024 * 1024;

pub struct Payloads {
    stores: Stores,
    folder: String,
}

impl Payloads {
    pub fn of(batch: &BatchName, settings: &Settings) -> Result<Self, Error> {
        Ok(Self { stores: settings.stores()?, folder: format!("{}/{batch}", settings.fleet.namespace) })
    }

    /// Moves large documents to the object store. A `source` that the workers would refuse stops the submit, before
    /// millions of jobs fail.
    pub async fn prepare(&self, rows: &mut [InputRow]) -> Result<(), SourceError> {
        for row in rows {
            let InputRow::Job { job, .. } = row else { continue };
            let is_large = self.stores.takes_payloads() && job.document.size() > MAX_INLINE_BYTES;
            let (name, bytes) = match &mut job.document {
                Document::Source(url) if url.starts_with("s3://") => {
                    self.stores.check(url)?;
                    continue;
                }
                _ if !is_large => continue,
                // The byte order mark overrides any other encoding that a page declares.
                Document::Content(text) => ("content.txt", ["\u{feff}", text].concat().into_bytes()),
                Document::File(File { name, data }) => (name.as_str(), std::mem::take(data)),
                _ => continue,
            };
            job.document = Document::Source(self.stores.put_payload(&self.folder, name, bytes).await?);
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<(), SourceError> {
        self.stores.remove_payloads(&self.folder).await
    }
}
