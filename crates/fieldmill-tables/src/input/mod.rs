//! Streaming jobs out of files, directories, globs, S3 prefixes and standard input.

mod columns;
mod delimited;
mod flow;
mod header;
mod json;
mod layout;
mod options;
mod other_workbooks;
mod parquet;
mod piece;
mod quotes;
mod sheets;
mod split;
mod table;
mod xlsx;

use flow::{FOREIGN, Flow};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use columns::Columns;
use fieldmill_core::{Digest, InputRow};
use fieldmill_documents::is_hidden;
use layout::Layout;
pub use options::InputOptions;
use piece::{Parser, Piece, RowKind, Visit};
use split::Splitter;
use walkdir::WalkDir;

use crate::FileError;
use crate::compression::without_compression;
use crate::text::decoded;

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
    options: InputOptions,
    remote: Option<Arc<dyn Remote>>,
    /// The command's own outputs, which may lie in an input directory.
    excluded: Vec<PathBuf>,
}

/// Where a file of a folder or a prefix is.
enum Location<'a> {
    Local(&'a Path),
    Stored(&'a dyn Remote, &'a str),
    /// The folder cannot be read at this place.
    Unreadable(io::Error),
}

/// A visitor that also gets the id that another command line would give to a piece that is a whole file.
type VisitNamed<'v> = &'v mut dyn FnMut(Piece<'_>, Option<&str>) -> ControlFlow<()>;

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn remote_url(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with("s3://"))
}

fn is_folder(path: &Path) -> bool {
    remote_url(path).is_some() || path.is_dir()
}

/// The path as it was given, with `/` between its parts.
fn name_of(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

impl Input {
    /// Checks every path before any is read. `-` is standard input. A row that names another extractor is a bad row.
    pub fn new(
        paths: &[PathBuf],
        extractor_id: &str,
        options: InputOptions,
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
                    && Layout::of(&path.to_string_lossy(), false) == Layout::Foreign =>
                {
                    return Err(FileError::new(path, FOREIGN));
                }
                None => found.push(path.clone()),
            }
        }
        // A folder that is named twice is read once, however it is spelt.
        let mut folders = HashSet::new();
        found.retain(|path| !path.is_dir() || folders.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        Ok(Self { paths: found, extractor_id: extractor_id.to_owned(), options, remote, excluded: Vec::new() })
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
        let parser = Parser { options: &self.options, extractor_id: &self.extractor_id };
        self.visit(&self.shared_names(), &mut |piece, other_name| take(parser.parse(piece, other_name)))
    }

    /// How many rows there are, up to `most`; `None` if some input can be read only once, or only at a cost.
    pub fn count(&self, most: u64) -> Option<u64> {
        let is_cheap = |path: &PathBuf| {
            path.is_dir()
                || (path.is_file() && !Layout::of(&path.to_string_lossy(), self.options.whole_files).needs_seeking())
        };
        if !self.paths.iter().all(|path| !is_stdin(path) && is_cheap(path)) {
            return None;
        }
        let mut count = 0;
        let mut add = |_: Piece<'_>, _: Option<&str>| {
            count += 1;
            if count < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.visit(&HashSet::new(), &mut add).ok().map(|()| count)
    }

    /// A file in a folder is named by its path from there. These are the digests of the names that several files
    /// would get so, such as `invoice.pdf` in the folders `jan` and `feb`. Such files keep their folders in their names.
    fn shared_names(&self) -> HashSet<Digest> {
        let mut seen = HashSet::new();
        let mut shared = HashSet::new();
        if self.paths.len() == 1 {
            return shared;
        }
        let mut note = |name: &str| {
            if let Some(digest) = seen.replace(Digest::of(&[name.as_bytes()])) {
                shared.insert(digest);
            }
            ControlFlow::Continue(())
        };
        for path in &self.paths {
            // A folder that cannot be listed is reported when it is read.
            let _ = if is_folder(path) { self.list(path, &mut |name, _| note(name)) } else { Ok(note(&name_of(path))) };
        }
        shared
    }

    fn visit(&self, shared_names: &HashSet<Digest>, visit: VisitNamed<'_>) -> Result<(), FileError> {
        for path in &self.paths {
            let flow = if is_stdin(path) {
                let text = decoded(io::stdin().lock(), self.options.encoding);
                json::split("stdin", text, Layout::Unnamed, &mut |piece| visit(piece, None))
            } else if is_folder(path) {
                self.visit_folder(path, shared_names, visit)
            } else {
                let splitter = Splitter::new(&self.options);
                File::open(path).and_then(|file| splitter.file(&name_of(path), file, &mut |piece| visit(piece, None)))
            };
            if flow.map_err(FileError::at(path))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A file that cannot be read is one bad row. A store that fails ends the input.
    fn visit_folder(&self, folder: &Path, shared_names: &HashSet<Digest>, visit: VisitNamed<'_>) -> Flow {
        let mut failure = None;
        let flow = self.list(folder, &mut |short, location| {
            let long = match location {
                Location::Stored(_, url) => url.to_owned(),
                _ => name_of(&folder.join(short)),
            };
            let is_shared = !shared_names.is_empty() && shared_names.contains(&Digest::of(&[short.as_bytes()]));
            let (name, other) = if is_shared { (&*long, short) } else { (short, &*long) };
            let visit: Visit<'_> = &mut |piece| {
                let other = piece.whole_file().filter(|own| *own == name && name != other).map(|_| other);
                visit(piece, other)
            };
            let file = match location {
                Location::Local(path) => File::open(path),
                Location::Stored(_, url) if self.is_left_to_workers(name) => return visit(Piece::Stored { name, url }),
                Location::Stored(remote, url) => match download(remote, url) {
                    Ok(file) => Ok(file),
                    Err(error) => {
                        failure = Some(error);
                        return ControlFlow::Break(());
                    }
                },
                Location::Unreadable(error) => Err(error),
            };
            let read = file.and_then(|file| Splitter::new(&self.options).file(name, file, visit));
            read.unwrap_or_else(|error| visit(Piece::Unreadable { name, cause: error.to_string() }))
        });
        failure.map_or(flow, Err)
    }

    /// A document in a store is only named, for a worker to fetch. Files of many documents are read here.
    fn is_left_to_workers(&self, name: &str) -> bool {
        match Layout::of(name, self.options.whole_files) {
            _ if without_compression(name).1.is_some() => false,
            Layout::Text | Layout::Unnamed => self.options.encoding.is_none(),
            layout => matches!(layout, Layout::Document | Layout::Foreign),
        }
    }

    /// Gives `take` each file of a folder or a prefix, with its path from there. Hidden files are passed over.
    fn list(&self, folder: &Path, take: &mut dyn FnMut(&str, Location<'_>) -> ControlFlow<()>) -> Flow {
        if let Some((prefix, remote)) = remote_url(folder).zip(self.remote.as_deref()) {
            return remote.list(prefix, &mut |url, name| {
                if name.split('/').any(is_hidden) {
                    ControlFlow::Continue(())
                } else {
                    take(name, Location::Stored(remote, url))
                }
            });
        }
        let is_shown =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy());
        let short = |path: &Path| name_of(path.strip_prefix(folder).unwrap_or(path));
        let is_excluded = |path: &Path| {
            self.excluded.iter().any(|output| {
                output.file_name() == path.file_name() && path.canonicalize().is_ok_and(|real| real == *output)
            })
        };
        for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let flow = match entry {
                Ok(entry) if !entry.file_type().is_file() || is_excluded(entry.path()) => continue,
                Ok(entry) => take(&short(entry.path()), Location::Local(entry.path())),
                Err(error) => take(&short(error.path().unwrap_or(folder)), Location::Unreadable(error.into())),
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn download(remote: &dyn Remote, url: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    remote.download(url, &mut file)?;
    file.rewind().map(|()| file)
}

#[cfg(test)]
mod tests;
