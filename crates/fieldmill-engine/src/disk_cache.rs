//! What one machine keeps between runs: cached records, and the outputs behind handles.

use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use fieldmill_core::lock;

const SWEEP_SPACING: Duration = Duration::from_secs(3600);
const FOR_EVER: Duration = Duration::from_secs(200 * 365 * 86_400);

/// Each entry is one file, whose modification time is set to its expiry time.
pub(crate) struct DiskCache {
    folder: Option<PathBuf>,
    last_sweep: Mutex<Option<Instant>>,
}

impl DiskCache {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, last_sweep: Mutex::default() }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(&name[name.len() - 2..]).join(name))
    }

    pub async fn get(&self, name: &str) -> Option<String> {
        let path = self.path(name)?;
        let read = move || {
            let mut file = File::open(path).ok()?;
            let mut text = String::new();
            (file.metadata().ok()?.modified().ok()? > SystemTime::now())
                .then(|| file.read_to_string(&mut text).ok())??;
            Some(text)
        };
        tokio::task::spawn_blocking(read).await.ok()?
    }

    /// Stores an entry. Logs a warning and returns false if that fails.
    pub async fn put(&self, name: &str, text: String, ttl: Option<Duration>) -> bool {
        self.sweep_when_due();
        let path = self.path(name);
        let write = move || {
            let path = path.ok_or_else(|| io::Error::other("there is no home folder"))?;
            let folder = path.parent().unwrap_or(&path);
            // Records are as private as their documents.
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(text.as_bytes())?;
            file.as_file().set_modified(SystemTime::now() + ttl.unwrap_or(FOR_EVER))?;
            file.persist(path).map(drop).map_err(io::Error::from)
        };
        let written = tokio::task::spawn_blocking(write).await.unwrap_or_else(|error| Err(error.into()));
        written.inspect_err(|error| tracing::warn!("cannot write to `data.dir`: {error}")).is_ok()
    }

    fn sweep_when_due(&self) {
        let mut last = lock(&self.last_sweep);
        if let Some(folder) = self.folder.clone().filter(|_| last.is_none_or(|last| last.elapsed() > SWEEP_SPACING)) {
            *last = Some(Instant::now());
            std::thread::spawn(move || sweep(&folder));
        }
    }
}

fn sweep(folder: &Path) {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    // A file that is being written has no expiry yet.
    let cutoff = SystemTime::now() - Duration::from_secs(60);
    for entry in entries(folder).flat_map(|inner| entries(&inner.path())) {
        if entry.metadata().and_then(|file| file.modified()).is_ok_and(|expiry| expiry < cutoff) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
