//! A local run's checkpoints, in a file beside its results.
//!
//! It notes each call before it goes out and each reply that does not end its job. So after a kill no reply is paid
//! for twice, and a call that was in flight is counted as unconfirmed spend.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use fieldmill_core::{AnswersUpdate, Checkpoint, CheckpointUpdate, Digest, ExtractorRef, StoredAnswers, Usage, Usd};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::FileError;

/// A file of format 1 has neither `answers` nor `inFlight`, and reads as one of format 2.
const FORMAT: u32 = 2;

pub(super) struct CheckpointFile {
    file: File,
    path: PathBuf,
}

/// A job that was started and has no result.
pub(super) struct OpenJob {
    pub digest: Digest,
    pub checkpoint: Checkpoint,
    /// What the file has of the checkpoint's answers.
    pub stored: StoredAnswers,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line {
    Start {
        format: u32,
        extractor: ExtractorRef,
    },
    Calling {
        key: Digest,
        digest: Digest,
        bound: Usd,
    },
    Saved {
        key: Digest,
        digest: Digest,
        checkpoint: Box<RawValue>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answers: Option<AnswersUpdate>,
        /// The bounds of the job's other calls, which have not ended.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        in_flight: Vec<Usd>,
    },
}

/// One job's lines, put together.
#[derive(Default)]
struct Replayed {
    head: Option<Box<RawValue>>,
    pieces: Vec<String>,
    in_flight: Vec<Usd>,
}

/// Where a run that writes its results to `results` keeps its checkpoints.
pub fn checkpoints_path(results: &Path) -> PathBuf {
    results.with_added_extension("checkpoints")
}

impl CheckpointFile {
    /// Gives the open jobs by key, and starts the file again with only those.
    pub fn resume(
        results: &Path,
        extractor: &ExtractorRef,
        is_finished: impl Fn(&Digest) -> bool,
    ) -> Result<(Self, HashMap<Digest, OpenJob>), FileError> {
        let path = checkpoints_path(results);
        let resume = || {
            let mut open = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => HashMap::new(),
                file => read_open_jobs(file?, extractor, &is_finished)?,
            };
            let staging = path.with_added_extension("new");
            File::create(&staging)?;
            let file = Self { file: OpenOptions::new().append(true).open(&staging)?, path: path.clone() };
            file.append(&Line::Start { format: FORMAT, extractor: extractor.clone() })?;
            for (key, job) in &mut open {
                file.note_checkpoint(*key, job.digest, job.stored.update_to(&job.checkpoint), Vec::new())?;
            }
            std::fs::rename(staging, &path).map(|()| (file, open))
        };
        resume().map_err(FileError::at(&path))
    }

    pub fn note_call(&self, key: Digest, digest: Digest, bound: Usd) -> io::Result<()> {
        self.append(&Line::Calling { key, digest, bound })
    }

    pub fn note_checkpoint(
        &self,
        key: Digest,
        digest: Digest,
        update: CheckpointUpdate,
        in_flight: Vec<Usd>,
    ) -> io::Result<()> {
        let checkpoint = RawValue::from_string(update.head)?;
        self.append(&Line::Saved { key, digest, checkpoint, answers: update.answers, in_flight })
    }

    /// The file is of no more use once no job is open.
    pub fn remove(&self) -> io::Result<()> {
        std::fs::remove_file(&self.path)
    }

    /// It is one write to a file in append mode, so lines from different threads never mix.
    fn append(&self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        (&self.file).write_all(&bytes)
    }
}

fn read_open_jobs(
    file: File,
    extractor: &ExtractorRef,
    is_finished: impl Fn(&Digest) -> bool,
) -> io::Result<HashMap<Digest, OpenJob>> {
    let mut jobs: HashMap<Digest, (Digest, Replayed)> = HashMap::new();
    for line in BufReader::new(file).split(b'\n') {
        // A kill can tear the last line.
        let Ok(line) = serde_json::from_slice::<Line>(&line?) else { continue };
        match line {
            Line::Start { format, .. } if format > FORMAT => {
                return Err(io::Error::other("a newer Fieldmill wrote it: upgrade this one"));
            }
            Line::Start { extractor: other, .. } if other != *extractor => break,
            Line::Start { .. } => {}
            Line::Calling { key, .. } | Line::Saved { key, .. } if is_finished(&key) => {}
            Line::Calling { key, digest, bound } => {
                jobs.entry(key).or_insert((digest, Replayed::default())).1.in_flight.push(bound);
            }
            Line::Saved { key, digest, checkpoint, answers, in_flight } => {
                let (known, job) = jobs.entry(key).or_insert((digest, Replayed::default()));
                if std::mem::replace(known, digest) != digest {
                    job.pieces.clear();
                }
                job.head = Some(checkpoint);
                job.in_flight = in_flight;
                if let Some(AnswersUpdate { kept, piece }) = answers {
                    job.pieces.truncate(kept);
                    job.pieces.extend(piece);
                }
            }
        }
    }
    let mut open = HashMap::new();
    for (key, (digest, job)) in jobs {
        let mut checkpoint = match job.head {
            Some(head) => Checkpoint::from_stored(head.get(), &job.pieces).map_err(io::Error::other)?.0,
            None => Checkpoint::default(),
        };
        for bound in job.in_flight {
            checkpoint.add_spend(Usage::unconfirmed(bound));
        }
        open.insert(key, OpenJob { digest, checkpoint, stored: StoredAnswers::default() });
    }
    Ok(open)
}
