//! Streaming jobs out of files, directories, globs, S3 prefixes and standard input.

mod columns;
mod delimited;
mod json;
mod layout;
mod parquet;
mod quotes;
mod sheets;
mod table;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use columns::Columns;
use fieldmill_core::{
    Document, ErrorTag, ExtractorChoice, Failure, InputRow, Job, MAX_DOCUMENT_BYTES, Refusal, Submission,
};
use layout::Layout;
use walkdir::WalkDir;

use crate::FileError;
use crate::compression::{Compression, without_compression};
use crate::text::{as_text, decoded};

const READ_LIMIT: u64 = MAX_DOCUMENT_BYTES as u64 + 1;

/// A store that inputs may be in. Its calls block.
pub trait Remote: Send + Sync {
    /// Gives `visit` the address and the name of each object at or under `url`.
    fn list(&self, url: &str, visit: &mut dyn FnMut(&str, &str) -> ControlFlow<()>) -> io::Result<ControlFlow<()>>;

    fn download(&self, url: &str, file: &mut File) -> io::Result<()>;
}

#[derive(Clone)]
pub struct Input {
    paths: Vec<PathBuf>,
    extractor_id: String,
    columns: Columns,
    remote: Option<Arc<dyn Remote>>,
    /// The command's own outputs, which may lie in an input directory.
    excluded: Vec<PathBuf>,
}

/// One document, not yet parsed.
enum Piece<'a> {
    /// JSON; for a table's row, an object by its headers.
    Row {
        file: &'a str,
        line: u64,
        bytes: &'a [u8],
        is_from_table: bool,
    },
    Text {
        name: &'a str,
        bytes: &'a [u8],
    },
    /// To be read only if it is wanted.
    File {
        name: &'a str,
        bytes: &'a mut dyn Read,
    },
    Stored {
        name: &'a str,
        url: &'a str,
    },
    Unreadable {
        name: &'a str,
        cause: String,
    },
}

type Visit<'v> = &'v mut dyn FnMut(Piece<'_>) -> ControlFlow<()>;
type Flow = io::Result<ControlFlow<()>>;

const FOREIGN: &str = "this kind of file cannot be read: save it as CSV, XLSX, PDF, DOCX, EML, PNG or text";

fn damaged(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the file is damaged, or not what its name says: {error}"))
}

fn guarded(read: impl FnOnce() -> Flow) -> Flow {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its reader gave up")))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn remote_url(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with("s3://"))
}

/// Other names that are marked so are a system's own, or the lock of a file that is open in Office.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
        || name.starts_with("~$")
        || ["_SUCCESS", "Thumbs.db", "desktop.ini", "__MACOSX"].contains(&name)
}

impl Input {
    /// Checks every path before any is read. `-` is standard input. A row that names another extractor is a bad row.
    pub fn new(
        paths: &[PathBuf],
        extractor_id: &str,
        columns: Columns,
        remote: Option<Arc<dyn Remote>>,
    ) -> Result<Self, FileError> {
        let mut found = Vec::new();
        for path in paths {
            let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
            match pattern {
                _ if is_stdin(path) || remote_url(path).is_some() => found.push(path.clone()),
                _ if ["http:", "https:"].iter().any(|scheme| path.starts_with(scheme)) => {
                    return Err(FileError::new(
                        path,
                        "a page to fetch goes in a file of jobs, as {\"url\": …} or in a `url` column",
                    ));
                }
                Some(pattern) => {
                    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
                    let matches: Vec<PathBuf> = glob::glob_with(pattern, options)
                        .map_err(FileError::at(path))?
                        .collect::<Result<_, _>>()
                        .map_err(FileError::at(path))?;
                    matches.first().ok_or_else(|| FileError::new(path, "no file matches"))?;
                    found.extend(matches.into_iter().filter(|path| !path.is_dir() || !pattern.contains("**")));
                }
                None if !path.metadata().map_err(FileError::at(path))?.is_dir()
                    && Layout::of(&path.to_string_lossy()) == Layout::Foreign =>
                {
                    return Err(FileError::new(path, FOREIGN));
                }
                None => found.push(path.clone()),
            }
        }
        Ok(Self { paths: found, extractor_id: extractor_id.to_owned(), columns, remote, excluded: Vec::new() })
    }

    /// Keeps `output`, which need not exist yet, from being read as input.
    pub fn exclude(&mut self, output: &Path) -> Result<(), FileError> {
        let parent = output.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let real = output.canonicalize().ok().or_else(|| Some(parent.canonicalize().ok()?.join(output.file_name()?)));
        if self.paths.iter().any(|path| path.is_file() && path.canonicalize().ok() == real) {
            return Err(FileError::new(output, "is also an input: write to another file"));
        }
        self.excluded.extend(real);
        Ok(())
    }

    /// Gives `take` each row in order, until it breaks. It blocks on the files.
    pub fn read(&self, mut take: impl FnMut(InputRow) -> ControlFlow<()>) -> Result<(), FileError> {
        self.visit(&mut |piece| take(self.parse(piece)))
    }

    /// How many rows there are, up to `most`; `None` if some input can be read only once, or only at a cost.
    pub fn count(&self, most: u64) -> Option<u64> {
        let is_cheap = |path: &PathBuf| {
            path.is_dir()
                || (path.is_file()
                    && !matches!(Layout::of(&path.to_string_lossy()), Layout::Workbook | Layout::Parquet))
        };
        self.paths.iter().all(|path| !is_stdin(path) && is_cheap(path)).then_some(())?;
        let mut count = 0;
        let mut add = |_: Piece<'_>| {
            count += 1;
            if count < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.visit(&mut add).ok().map(|()| count)
    }

    fn visit(&self, visit: Visit<'_>) -> Result<(), FileError> {
        for path in &self.paths {
            let flow = match (remote_url(path), &self.remote) {
                (Some(url), Some(remote)) => self.list(&**remote, url, visit),
                _ if is_stdin(path) => json::split("stdin", decoded(io::stdin().lock()), Layout::Unnamed, visit),
                _ if path.is_dir() => Ok(self.walk(path, visit)),
                _ => File::open(path).and_then(|file| {
                    self.split(&path.strip_prefix(".").unwrap_or(path).to_string_lossy(), file, visit)
                }),
            };
            if flow.map_err(FileError::at(path))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Documents are only named, for the workers to fetch. Files of rows are read here.
    fn list(&self, remote: &dyn Remote, prefix: &str, visit: Visit<'_>) -> Flow {
        let mut failure = None;
        let flow = remote.list(prefix, &mut |url, name| match (Layout::of(name), without_compression(name).1) {
            _ if name.split('/').any(is_hidden) => ControlFlow::Continue(()),
            (Layout::Document | Layout::Text | Layout::Unnamed | Layout::Foreign, None) => {
                visit(Piece::Stored { name, url })
            }
            _ => match tempfile::tempfile()
                .and_then(|mut file| remote.download(url, &mut file).and_then(|()| file.rewind()).map(|()| file))
            {
                Ok(file) => self
                    .split(name, file, visit)
                    .unwrap_or_else(|error| visit(Piece::Unreadable { name, cause: error.to_string() })),
                Err(error) => {
                    failure = Some(error);
                    ControlFlow::Break(())
                }
            },
        });
        failure.map_or(flow, Err)
    }

    /// In a directory, a file that cannot be read is one bad row. Hidden files are passed over.
    fn walk(&self, root: &Path, visit: Visit<'_>) -> ControlFlow<()> {
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy());
        let name_of = |path: &Path| {
            path.strip_prefix(root).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
        };
        let is_excluded = |path: &Path| {
            self.excluded.iter().any(|output| {
                output.file_name() == path.file_name() && path.canonicalize().is_ok_and(|real| real == *output)
            })
        };
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let (name, read) = match entry {
                Ok(entry) if !entry.file_type().is_file() || is_excluded(entry.path()) => continue,
                Ok(entry) => {
                    let name = name_of(entry.path());
                    let read = File::open(entry.path()).and_then(|file| self.split(&name, file, visit));
                    (name, read)
                }
                Err(error) => (name_of(error.path().unwrap_or(root)), Err(error.into())),
            };
            read.unwrap_or_else(|error| visit(Piece::Unreadable { name: &name, cause: error.to_string() }))?;
        }
        ControlFlow::Continue(())
    }

    fn split(&self, name: &str, file: File, visit: Visit<'_>) -> Flow {
        let (layout, compression) = (Layout::of(name), without_compression(name).1);
        let expand = |file| -> io::Result<Box<dyn Read>> {
            Ok(match compression {
                Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(file)),
                Some(Compression::Zstd) => Box::new(zstd::Decoder::new(file)?),
                None => Box::new(file),
            })
        };
        match layout {
            Layout::Foreign => Ok(visit(Piece::Unreadable { name, cause: FOREIGN.into() })),
            Layout::Document => Ok(visit(Piece::File { name, bytes: &mut expand(file)? })),
            Layout::Delimited => delimited::split(name, decoded(expand(file)?), &self.columns, visit),
            // These are read from their ends.
            Layout::Workbook | Layout::Parquet if compression.is_some() => {
                let mut plain = tempfile::tempfile()?;
                io::copy(&mut expand(file)?, &mut plain)?;
                self.split(without_compression(name).0, plain, visit)
            }
            Layout::Workbook => sheets::split(name, file, &self.columns, visit),
            Layout::Parquet => parquet::split(name, file, &self.columns, visit),
            _ => json::split(name, decoded(expand(file)?), layout, visit),
        }
    }

    fn parse(&self, piece: Piece<'_>) -> InputRow {
        let bad = |refusal| InputRow::Bad { refusal, bytes: Vec::new() };
        let named = |name: &str, document| InputRow::Job {
            job: Job::new(Some(name.to_owned()), document, None),
            place: name.to_owned(),
        };
        let (place, bytes, row_kind) = match piece {
            Piece::Row { file, line, bytes, is_from_table } => (format!("{file}:{line}"), bytes, Some(is_from_table)),
            Piece::Text { name, bytes } => (name.to_owned(), bytes, None),
            Piece::Stored { name, url } => return named(name, Document::Source(url.to_owned())),
            Piece::Unreadable { name, cause } => return bad(Refusal::unreadable(name, &[], cause)),
            Piece::File { name, bytes } => {
                let mut data = Vec::new();
                return match bytes.take(READ_LIMIT).read_to_end(&mut data) {
                    Err(error) => bad(Refusal::unreadable(name, &[], error)),
                    Ok(size) if size > MAX_DOCUMENT_BYTES => bad(Refusal::too_large(name, &[])),
                    Ok(_) => named(
                        name,
                        Document::File(fieldmill_core::File { name: without_compression(name).0.to_owned(), data }),
                    ),
                };
            }
        };
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return bad(Refusal::too_large(&place, bytes));
        }
        let job = as_text(bytes).map_err(|cause| Refusal::unreadable(&place, bytes, cause)).and_then(|text| {
            let Some(is_from_table) = row_kind else {
                return Ok(Job::new(
                    Some(place.clone()),
                    Document::Content(text.trim_end().replace("\r\n", "\n")),
                    None,
                ));
            };
            let row =
                self.columns.apply(text, is_from_table).map_err(|cause| Refusal::unreadable(&place, bytes, cause))?;
            self.job_of(Submission::from_row(&row, &place)?, &place)
        });
        match job {
            Ok(job) => InputRow::Job { job, place },
            Err(refusal) => InputRow::Bad {
                refusal,
                bytes: if bytes.len() > fieldmill_core::MAX_JOB_BYTES { Vec::new() } else { bytes.to_vec() },
            },
        }
    }

    fn job_of(&self, Submission { job, extractor }: Submission, place: &str) -> Result<Job, Box<Refusal>> {
        match extractor {
            None => Ok(job),
            Some(ExtractorChoice::Registered(id)) if id == self.extractor_id => Ok(job),
            Some(_) => {
                let message = format!(
                    "{place}: the row names another extractor than `{}`: remove its `extractor`",
                    self.extractor_id
                );
                Err(Refusal::of(&job, Failure::new(ErrorTag::InputValidationError, message)))
            }
        }
    }
}

#[cfg(test)]
mod tests;
