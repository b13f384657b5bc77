//! Fetching a model's files once.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{AnyError, LocalError};

const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// The folder that holds `files` of the model `name`.
pub(crate) async fn fetch(hub: &str, name: &str, files: &[&str]) -> Result<PathBuf, LocalError> {
    let folder = dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("fieldmill").join(name.replace('/', "--"));
    for file in files {
        let path = folder.join(file);
        if !path.exists() {
            let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
            tracing::info!("downloading {url} to {}", path.display());
            let saved = save(&url, &folder, &path).await;
            saved.map_err(|cause| LocalError::Download { url, path, cause: cause.to_string() })?;
        }
    }
    Ok(folder)
}

/// The file gets its name only once it is whole.
async fn save(url: &str, folder: &Path, path: &Path) -> Result<(), AnyError> {
    std::fs::create_dir_all(folder)?;
    let mut response =
        reqwest::Client::builder().read_timeout(STALL_TIMEOUT).build()?.get(url).send().await?.error_for_status()?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    while let Some(chunk) = response.chunk().await? {
        partial.write_all(&chunk)?;
    }
    partial.persist(path)?;
    Ok(())
}
