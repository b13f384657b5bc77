//! Opening a command's inputs, those in S3 included.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use fieldmill_core::Extractor;
use fieldmill_sources::Stores;
use fieldmill_tables::{Input, InputOptions, Remote};
use futures_util::TryStreamExt;
use tokio::runtime::Handle;

use crate::args::Columns;
use crate::error::Error;
use crate::settings::Settings;

/// Opens the inputs. Reading them blocks, so it must be done off the runtime's threads.
pub fn open(paths: &[PathBuf], columns: &Columns, extractor: &Extractor, settings: &Settings) -> Result<Input, Error> {
    let Columns { id_column, content_column, version_column, version, keep, sheet, header_rows, encoding, whole_files } =
        columns.clone();
    let columns = fieldmill_tables::Columns {
        id: id_column,
        content: content_column,
        version: version_column,
        keep,
        are_meant_whole: extractor.reads_input_fields(),
    };
    let options = InputOptions { columns, sheet, header_rows, encoding, whole_files, version };
    let remote = Arc::new(BlockingStores { stores: settings.stores()?, runtime: Handle::current() });
    Ok(Input::new(paths, &extractor.reference().id, options, Some(remote))?)
}

struct BlockingStores {
    stores: Stores,
    runtime: Handle,
}

impl Remote for BlockingStores {
    fn list(&self, url: &str, visit: &mut dyn FnMut(&str, &str) -> ControlFlow<()>) -> io::Result<ControlFlow<()>> {
        let mut objects = self.runtime.block_on(self.stores.list(url)).map_err(io::Error::other)?;
        while let Some((address, name)) = self.runtime.block_on(objects.try_next()).map_err(io::Error::other)? {
            if visit(&address, &name).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn download(&self, url: &str, file: &mut File) -> io::Result<()> {
        self.runtime.block_on(self.stores.download(url, file)).map_err(io::Error::other)
    }
}
