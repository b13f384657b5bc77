//! The JSONL file that a local run adds its results to.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use fieldmill_core::{Digest, ExtractorRef, JobResult, Usage, Verdict};

use super::checkpoint_file::checkpoints_path;
use crate::FileError;

const ROW_START: &[u8] = br#"{"id":"#;

/// What an earlier run left in a results file.
#[derive(Debug, Default)]
pub(super) struct Earlier {
    /// For each job's key, its document's digest and how it ended.
    pub jobs: HashMap<Digest, (Digest, Verdict)>,
    pub usage: Usage,
}

/// Whether `path` is a file that a run has begun to write its results to.
pub fn holds_results(path: &Path) -> bool {
    let mut start = [0; ROW_START.len()];
    let has_start = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    (has_start && start == ROW_START) || (path.is_file() && checkpoints_path(path).exists())
}

/// Opens the file to add to the results that `extractor` has already written there, and keeps other runs out.
pub(super) fn resume(path: &Path, extractor: &ExtractorRef) -> Result<(File, Earlier), FileError> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).open(path).map_err(FileError::at(path))?;
    if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
        return Err(FileError::new(path, "another run is writing it: wait for that one, or write to another file"));
    }
    let earlier = read_earlier(&mut file, extractor).map_err(FileError::at(path))?;
    Ok((file, earlier))
}

/// Also cuts off a row that a kill left half written.
fn read_earlier(file: &mut File, extractor: &ExtractorRef) -> io::Result<Earlier> {
    const REMEDY: &str = "write to another file, or delete this one to start afresh";
    let mut earlier = Earlier::default();
    let mut reader = BufReader::new(file.try_clone()?);
    let mut row = Vec::new();
    let mut whole_bytes = 0;
    for line in 1u64.. {
        row.clear();
        if reader.read_until(b'\n', &mut row)? == 0 {
            break;
        }
        let json = row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&row).trim_ascii();
        let is_last = !row.ends_with(b"\n");
        match serde_json::from_slice::<JobResult>(json) {
            Ok(JobResult { extractor: Some(other), .. }) if other != *extractor => {
                return Err(io::Error::other(format!(
                    "holds results of {other}, and the extractor is now {extractor}: {REMEDY}"
                )));
            }
            Ok(result) => {
                earlier.usage += result.usage;
                earlier.jobs.insert(result.key(), (result.digest, result.verdict()));
                file.write_all(if is_last { b"\n" } else { b"" })?;
            }
            Err(_) if json.is_empty() => {}
            // Half a row of ours; a whole object that is not a result is somebody's data.
            Err(_) if is_last && is_torn_row(json) => file.set_len(whole_bytes)?,
            Err(_) => return Err(io::Error::other(format!("line {line} is not a Fieldmill result: {REMEDY}"))),
        }
        if is_last {
            break;
        }
        whole_bytes += row.len() as u64;
    }
    Ok(earlier)
}

fn is_torn_row(json: &[u8]) -> bool {
    (json.starts_with(ROW_START) || ROW_START.starts_with(json))
        && serde_json::from_slice::<serde::de::IgnoredAny>(json).is_err()
}
