//! A file or a stream of results.

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::FileError;

pub struct Output {
    writer: BufWriter<Box<dyn Write + Send>>,
    /// The file being written, and the name that it gets when it is whole.
    staged: Option<(tempfile::TempPath, PathBuf)>,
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
