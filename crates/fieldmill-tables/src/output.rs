//! A file or a stream of results.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use fieldmill_core::{Digest, ExtractorRef, JobResult, Usage, Verdict};

use crate::{FileError, Journal};

const ROW_START: &[u8] = br#"{"id":"#;

pub struct Output {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, and the name that it gets when it is whole.
    staged: Option<(tempfile::TempPath, PathBuf)>,
}

/// What an earlier run left in a results file.
#[derive(Debug, Default)]
pub struct Earlier {
    /// By job key: the document's digest, and how it ended.
    pub jobs: HashMap<Digest, (Digest, Verdict)>,
    pub usage: Usage,
}

impl Output {
    fn of(writer: impl Write + Send + 'static) -> Self {
        Self { writer: BufWriter::with_capacity(1 << 16, Box::new(writer)), staged: None }
    }

    pub fn stdout() -> Self {
        Self::of(io::stdout())
    }

    /// Whether `path` is, or will be, an ordinary file: not `-`, a pipe or a device.
    pub fn is_file(path: &Path) -> bool {
        path != Path::new("-") && path.metadata().ok().is_none_or(|found| found.is_file())
    }

    /// Whether `path` is a file that a run has begun to write its results to, as they come.
    pub fn holds_results(path: &Path) -> bool {
        let mut start = [0; ROW_START.len()];
        let has_start = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        (has_start && start == ROW_START) || (path.is_file() && Journal::path_for(path).exists())
    }

    /// Rows are visible in the file as they are flushed.
    pub fn create(path: &Path) -> Result<Self, FileError> {
        if path == Path::new("-") {
            Ok(Self::stdout())
        } else {
            File::create(path).map(Self::of).map_err(FileError::at(path))
        }
    }

    /// `path` changes only at [`finish`](Self::finish), so an export that breaks off never looks whole.
    pub fn replace(path: &Path) -> Result<Self, FileError> {
        if !Self::is_file(path) || path.is_symlink() {
            return Self::create(path);
        }
        let create = |staging: &Path| OpenOptions::new().write(true).create_new(true).open(staging);
        let staging = tempfile::Builder::new().make_in(path.parent().unwrap_or(Path::new(".")), create);
        let (file, staging) = staging.map_err(FileError::at(path))?.into_parts();
        if let Ok(replaced) = path.metadata() {
            file.set_permissions(replaced.permissions()).map_err(FileError::at(path))?;
        }
        Ok(Self { staged: Some((staging, path.to_owned())), ..Self::of(file) })
    }

    /// Adds to the results that `extractor` has already written there, and keeps other runs out meanwhile.
    pub fn resume(path: &Path, extractor: &ExtractorRef) -> Result<(Self, Earlier), FileError> {
        let mut file =
            OpenOptions::new().read(true).append(true).create(true).open(path).map_err(FileError::at(path))?;
        if let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(FileError::new(path, "another run is writing it: wait for that one, or write to another file"));
        }
        let earlier = read_earlier(&mut file, extractor).map_err(FileError::at(path))?;
        Ok((Self::of(file), earlier))
    }

    pub fn write_line(&mut self, json: &[u8]) -> io::Result<()> {
        self.writer.write_all(json)?;
        self.writer.write_all(b"\n")
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.staged.map_or(Ok(()), |(staging, path)| staging.persist(path).map_err(io::Error::from))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Also cuts off a row that a kill left half written.
fn read_earlier(file: &mut File, extractor: &ExtractorRef) -> io::Result<Earlier> {
    const REMEDY: &str = "write to another file, or delete this one to start afresh";
    let (mut earlier, mut reader, mut row, mut whole_bytes) =
        (Earlier::default(), BufReader::new(file.try_clone()?), Vec::new(), 0);
    for line in 1u64.. {
        row.clear();
        if reader.read_until(b'\n', &mut row)? == 0 {
            break;
        }
        let (json, is_last) =
            (row.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&row).trim_ascii(), !row.ends_with(b"\n"));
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
