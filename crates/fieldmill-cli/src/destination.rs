//! Where results end up. A table, or anything in S3, is made at the end from a JSONL file of them.

use std::io;
use std::path::{Path, PathBuf};

use fieldmill_core::Schema;
use fieldmill_tables::{Conversion, FileError, Output, remote_url};

use crate::error::Error;
use crate::settings::Settings;

pub struct Destination<'a> {
    /// The output path, or `None` for standard output.
    path: Option<&'a Path>,
    conversion: Conversion,
    schema: Option<&'a Schema>,
}

impl<'a> Destination<'a> {
    /// Returns `None` if results can be written straight to `path` as they arrive.
    pub fn converted(
        path: Option<&'a Path>,
        explode: Option<&str>,
        schema: Option<&'a Schema>,
    ) -> Result<Option<Self>, Error> {
        let conversion = Conversion::new(path.filter(|path| Output::is_file(path)).unwrap_or(Path::new("")), explode)?;
        conversion.check(schema).map_err(Error::Refused)?;
        Ok((!conversion.is_plain() || path.and_then(remote_url).is_some()).then_some(Self { path, conversion, schema }))
    }

    /// Returns the JSONL file from which a `run` can resume. It is beside the table, or for S3 in the current folder.
    pub fn lasting_spool(&self) -> Result<Option<PathBuf>, FileError> {
        let Some(path) = self.path else { return Ok(None) };
        let local = if remote_url(path).is_some() { path.file_name().map_or(path, Path::new) } else { path };
        let spool = local.with_added_extension("jsonl");
        if path.is_file() && !spool.exists() {
            return Err(FileError::new(
                path,
                format_args!(
                    "exists without {}, so a run cannot go on from it: delete it or give another -o",
                    spool.display()
                ),
            ));
        }
        Ok(Some(spool))
    }

    /// Converts `spool` and replaces the destination's contents, either completely or not at all.
    pub async fn deliver(&self, spool: &Path, settings: &Settings) -> Result<(), Error> {
        let write = |out: &mut (dyn io::Write + Send)| {
            tokio::task::block_in_place(|| self.conversion.write(spool, self.schema, out))
        };
        if let Some(url) = self.path.and_then(remote_url) {
            let mut staged = tempfile::NamedTempFile::new()?;
            write(&mut staged)?;
            return Ok(settings.stores()?.upload(staged.path(), url).await?);
        }
        let mut output = self.path.map_or_else(|| Ok(Output::stdout()), Output::replace)?;
        write(&mut output)?;
        Ok(output.finish()?)
    }
}
