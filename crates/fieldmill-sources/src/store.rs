//! Objects in folders and S3 buckets. A job may name only those in the locations that the settings list.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Digest, ErrorTag, Failure, MAX_DOCUMENT_BYTES, excerpt, lock};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetResult, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use crate::{SourceError, StoreSettings};

#[derive(Clone, PartialEq)]
struct Address {
    /// The S3 bucket, or `None` for this machine's files.
    bucket: Option<String>,
    path: Path,
}

pub struct Stores {
    /// Folders are resolved when they are used, so one that is mounted later still counts.
    locations: Vec<String>,
    payloads: Option<String>,
    buckets: Mutex<HashMap<Option<String>, Arc<dyn ObjectStore>>>,
}

impl Address {
    /// Parses an address. A file's symbolic links are resolved, so that none leads out of a location.
    fn parse(text: &str) -> Result<Self, SourceError> {
        let invalid =
            |cause: &dyn std::fmt::Display| SourceError::refused(format_args!("{}: {cause}", excerpt(text, 300)));
        if let Some(rest) = text.strip_prefix("s3://") {
            let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
            return Ok(Self {
                bucket: Some(bucket.to_owned()),
                path: Path::parse(key).map_err(|error| invalid(&error))?,
            });
        }
        let file = PathBuf::from(text.strip_prefix("file://").unwrap_or(text));
        let existing =
            file.ancestors().find_map(|above| Some((above.canonicalize().ok()?, file.strip_prefix(above).ok()?)));
        let real = existing
            .map(|(real, rest)| real.join(rest))
            .ok_or_else(|| invalid(&"give a whole path, or s3://bucket/key"))?;
        Ok(Self { bucket: None, path: Path::parse(real.to_string_lossy()).map_err(|error| invalid(&error))? })
    }

    fn holds(&self, other: &Self) -> bool {
        self.bucket == other.bucket && other.path.prefix_matches(&self.path)
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.bucket {
            Some(bucket) => write!(f, "s3://{bucket}/{}", self.path),
            None => write!(f, "file:///{}", self.path),
        }
    }
}

fn explain(address: &Address, error: object_store::Error) -> SourceError {
    match error {
        object_store::Error::NotFound { .. } => SourceError::refused(format_args!("there is no {address}")),
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            SourceError::refused(format_args!(
                "the store refused {address}: check the AWS_ variables and the bucket's policy"
            ))
        }
        error if address.bucket.is_none() => SourceError::refused(format_args!("{address}: {error}")),
        error => SourceError::outage(format_args!("{address}: {}", excerpt(&error.to_string(), 400))),
    }
}

impl Stores {
    pub fn new(settings: &StoreSettings) -> Result<Self, String> {
        let listed = settings.locations.split(',').map(str::trim).filter(|location| !location.is_empty());
        let locations: Vec<String> = listed.chain(settings.payloads.as_deref()).map(str::to_owned).collect();
        locations
            .iter()
            .try_for_each(|location| Address::parse(location).map(drop))
            .map_err(|error| format!("[store] {error}"))?;
        Ok(Self { locations, payloads: settings.payloads.clone(), buckets: Mutex::default() })
    }

    fn store(&self, address: &Address) -> Result<Arc<dyn ObjectStore>, SourceError> {
        let mut buckets = lock(&self.buckets);
        if let Some(store) = buckets.get(&address.bucket) {
            return Ok(store.clone());
        }
        let store: Arc<dyn ObjectStore> = match &address.bucket {
            None => Arc::new(LocalFileSystem::new().with_automatic_cleanup(false)),
            Some(bucket) => {
                // Longer outages are waited out by the job, which can be paused meanwhile.
                let retry =
                    RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
                let built = AmazonS3Builder::from_env()
                    .with_bucket_name(bucket)
                    .with_allow_http(true)
                    .with_retry(retry)
                    .build();
                Arc::new(built.map_err(|error| SourceError::refused(format_args!("cannot use S3: {error}")))?)
            }
        };
        Ok(buckets.entry(address.bucket.clone()).or_insert(store).clone())
    }

    /// Refuses an address outside the locations that the settings list.
    pub fn check(&self, url: &str) -> Result<(), SourceError> {
        self.permitted(url).map(drop)
    }

    fn permitted(&self, url: &str) -> Result<Address, SourceError> {
        let locations = || self.locations.iter().filter_map(|location| Address::parse(location).ok());
        // Every address outside gets the same error, so that it reveals nothing about what exists there.
        let address = Address::parse(url).ok().filter(|address| locations().any(|location| location.holds(address)));
        address
            .ok_or_else(|| SourceError::refused(format_args!("{} is not inside `store.locations`", excerpt(url, 300))))
    }

    async fn open(&self, address: &Address) -> Result<GetResult, SourceError> {
        self.store(address)?.get(&address.path).await.map_err(|error| explain(address, error))
    }

    pub(crate) async fn get(&self, url: &str) -> Result<Vec<u8>, SourceError> {
        let address = self.permitted(url)?;
        let is_unmounted = |location: &String| {
            !location.starts_with("s3://")
                && url.contains(location.as_str())
                && !std::path::Path::new(location.trim_start_matches("file://")).exists()
        };
        if let Some(location) = self.locations.iter().find(|location| is_unmounted(location)) {
            return Err(SourceError::outage(format_args!("the folder {location} is not there")));
        }
        let object = self.open(&address).await?;
        if object.meta.size > MAX_DOCUMENT_BYTES as u64 {
            return Err(Failure::new(
                ErrorTag::DocumentTooLargeError,
                format!("a document may take {MAX_DOCUMENT_BYTES} bytes"),
            )
            .into());
        }
        Ok(object.bytes().await.map_err(|error| explain(&address, error))?.into())
    }

    /// The object at `url`, or those under it: each one's address, and its name below `url`.
    pub async fn list(
        &self,
        url: &str,
    ) -> Result<BoxStream<'static, Result<(String, String), SourceError>>, SourceError> {
        let address = Address::parse(url)?;
        let store = self.store(&address)?;
        if !url.ends_with('/') && address.path.filename().is_some() && store.head(&address.path).await.is_ok() {
            let only = (address.to_string(), address.path.filename().unwrap_or_default().to_owned());
            return Ok(futures_util::stream::iter([Ok(only)]).boxed());
        }
        // Consoles make an empty object for each folder.
        let objects = store
            .list(Some(&address.path))
            .try_filter(|object| std::future::ready(object.size > 0 || object.location.extension().is_some()));
        let describe = move |object: object_store::Result<object_store::ObjectMeta>| {
            let path = object.map_err(|error| explain(&address, error))?.location;
            let name = path.as_ref()[address.path.as_ref().len()..].trim_start_matches('/').to_owned();
            Ok((Address { path, bucket: address.bucket.clone() }.to_string(), name))
        };
        Ok(objects.map(describe).boxed())
    }

    pub async fn download(&self, url: &str, file: &mut impl std::io::Write) -> Result<(), SourceError> {
        let address = Address::parse(url)?;
        let mut pieces = self.open(&address).await?.into_stream();
        while let Some(piece) = pieces.try_next().await.map_err(|error| explain(&address, error))? {
            file.write_all(&piece).map_err(SourceError::refused)?;
        }
        Ok(())
    }

    /// The object appears only once it is whole.
    pub async fn upload(&self, file: &std::path::Path, url: &str) -> Result<(), SourceError> {
        let address = Address::parse(url)?;
        let mut object = BufWriter::new(self.store(&address)?, address.path.clone()).with_max_concurrency(2);
        let copy = async {
            tokio::io::copy(&mut tokio::fs::File::open(file).await?, &mut object).await?;
            object.shutdown().await
        };
        copy.await.map_err(|error| SourceError::outage(format_args!("{address}: {error}")))
    }

    pub fn takes_payloads(&self) -> bool {
        self.payloads.is_some()
    }

    fn payload_folder(&self, folder: &str) -> Result<Option<Address>, SourceError> {
        self.payloads
            .as_ref()
            .map(|root| Address::parse(&format!("{}/{folder}", root.trim_end_matches('/'))))
            .transpose()
    }

    /// Stores a document under `folder` by its content, and gives the `source` for it.
    pub async fn put_payload(&self, folder: &str, name: &str, bytes: Vec<u8>) -> Result<String, SourceError> {
        let mut address =
            self.payload_folder(folder)?.ok_or_else(|| SourceError::refused("`store.payloads` is not set"))?;
        let ending = name
            .rsplit_once('.')
            .map(|(_, ending)| ending)
            .filter(|ending| ending.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        address.path = address.path.join(format!("{}.{}", Digest::of(&[&bytes]), ending.unwrap_or("txt")));
        let store = self.store(&address)?;
        if store.head(&address.path).await.is_err() {
            store.put(&address.path, bytes.into()).await.map_err(|error| explain(&address, error))?;
        }
        Ok(address.to_string())
    }

    pub async fn remove_payloads(&self, folder: &str) -> Result<(), SourceError> {
        let Some(address) = self.payload_folder(folder)? else { return Ok(()) };
        let store = self.store(&address)?;
        let paths = store.list(Some(&address.path)).map_ok(|object| object.location).boxed();
        store
            .delete_stream(paths)
            .try_for_each(|_| std::future::ready(Ok(())))
            .await
            .map_err(|error| explain(&address, error))
    }
}
