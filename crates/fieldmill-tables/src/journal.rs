//! `run`'s checkpoints, in a file beside its results.
//!
//! It notes each call before it goes out and each reply that does not end its job. So after a kill no reply is paid
//! for twice, and a call that was in flight is counted as unconfirmed spend.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use fieldmill_core::{Checkpoint, Digest, ExtractorRef, Usage, Usd};
use serde::{Deserialize, Serialize};

use crate::{Earlier, FileError};

const FORMAT: u32 = 1;

pub struct Journal {
    file: File,
    path: PathBuf,
}

/// A job that was started and has no result.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenJob {
    pub digest: Digest,
    pub checkpoint: Checkpoint,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line<C> {
    Start { format: u32, extractor: ExtractorRef },
    Calling { key: Digest, digest: Digest, bound: Usd },
    Saved { key: Digest, digest: Digest, checkpoint: C },
}

impl Journal {
    pub fn path_for(results: &Path) -> PathBuf {
        results.with_added_extension("checkpoints")
    }

    /// Gives the open jobs by key, and starts the file again with only those.
    pub fn resume(
        results: &Path,
        extractor: &ExtractorRef,
        earlier: &Earlier,
    ) -> Result<(Self, HashMap<Digest, OpenJob>), FileError> {
        let path = Self::path_for(results);
        let resume = || {
            let open = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => HashMap::new(),
                file => read_open_jobs(file?, extractor, earlier)?,
            };
            let staging = path.with_added_extension("new");
            File::create(&staging)?;
            let journal = Self { file: OpenOptions::new().append(true).open(&staging)?, path: path.clone() };
            journal.append(&Line::Start { format: FORMAT, extractor: extractor.clone() })?;
            open.iter().try_for_each(|(key, job)| journal.note_checkpoint(*key, job.digest, &job.checkpoint))?;
            std::fs::rename(staging, &path).map(|()| (journal, open))
        };
        resume().map_err(FileError::at(&path))
    }

    pub fn note_call(&self, key: Digest, digest: Digest, bound: Usd) -> io::Result<()> {
        self.append(&Line::Calling { key, digest, bound })
    }

    pub fn note_checkpoint(&self, key: Digest, digest: Digest, checkpoint: &Checkpoint) -> io::Result<()> {
        self.append(&Line::Saved { key, digest, checkpoint })
    }

    /// For when no job is open.
    pub fn remove(&self) -> io::Result<()> {
        std::fs::remove_file(&self.path)
    }

    /// One write to a file in append mode, so lines from different threads never mix.
    fn append(&self, line: &Line<&Checkpoint>) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        (&self.file).write_all(&bytes)
    }
}

fn read_open_jobs(file: File, extractor: &ExtractorRef, earlier: &Earlier) -> io::Result<HashMap<Digest, OpenJob>> {
    let mut open: HashMap<Digest, OpenJob> = HashMap::new();
    for line in BufReader::new(file).split(b'\n') {
        // A kill can tear the last line.
        match serde_json::from_slice::<Line<Checkpoint>>(&line?).ok() {
            Some(Line::Start { format, .. }) if format > FORMAT => {
                return Err(io::Error::other("a newer Fieldmill wrote it: upgrade this one"));
            }
            Some(Line::Start { extractor: other, .. }) if other != *extractor => break,
            Some(Line::Calling { key, digest, bound }) if !earlier.jobs.contains_key(&key) => {
                // Unconfirmed until a later checkpoint replaces it.
                let job = open.entry(key).or_insert(OpenJob { digest, checkpoint: Checkpoint::default() });
                job.checkpoint.add_spend(Usage::unconfirmed(bound));
            }
            Some(Line::Saved { key, digest, checkpoint }) if !earlier.jobs.contains_key(&key) => {
                open.insert(key, OpenJob { digest, checkpoint });
            }
            _ => {}
        }
    }
    Ok(open)
}
