//! Cutting one file into its documents, by its layout.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fieldmill_documents::Mailbox;
use fieldmill_documents::is_hidden;

use super::flow::{FOREIGN, Flow, damaged};
use super::layout::Layout;
use super::other_workbooks::OtherWorkbook;
use super::piece::Visit;
use super::xlsx::XlsxWorkbook;
use super::{InputOptions, Piece, delimited, json, parquet, sheets};
use crate::compression::{Compression, without_compression};
use crate::text::decoded;

/// The depth is limited because an archive can hold itself.
const MAX_ARCHIVE_DEPTH: usize = 4;
/// The size limit for a file that has to be unpacked to disk before it can be read.
const MAX_UNPACKED_BYTES: u64 = 16 << 30;

#[derive(Clone, Copy)]
pub(super) struct Splitter<'a> {
    options: &'a InputOptions,
    /// How many archives the file lies in.
    depth: usize,
}

impl<'a> Splitter<'a> {
    pub fn new(options: &'a InputOptions) -> Self {
        Self { options, depth: 0 }
    }

    pub fn file(self, name: &str, file: File, visit: Visit<'_>) -> Flow {
        let layout = Layout::of(name, self.options.whole_files);
        if !layout.needs_seeking() || without_compression(name).1.is_some() {
            return self.stream(name, &mut &file, visit);
        }
        let read = || match layout {
            Layout::Xlsx => sheets::split(name, &mut XlsxWorkbook::open(file)?, self.options, visit),
            Layout::OtherWorkbook => sheets::split(name, &mut OtherWorkbook::open(file)?, self.options, visit),
            Layout::Parquet => parquet::split(name, file, &self.options.columns, visit),
            _ => self.archive(name, file, visit),
        };
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its reader gave up")))
    }

    fn stream(self, name: &str, packed: &mut dyn Read, visit: Visit<'_>) -> Flow {
        let (plain_name, compression) = without_compression(name);
        let mut bytes: Box<dyn Read> = match compression {
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::new(packed)?),
            None => Box::new(packed),
        };
        match Layout::of(name, self.options.whole_files) {
            Layout::Foreign => Ok(visit(Piece::Unreadable { name, cause: FOREIGN.into() })),
            Layout::Document => Ok(visit(Piece::File { name, file_name: plain_name, bytes: &mut bytes })),
            Layout::Delimited => delimited::split(name, decoded(bytes, self.options.encoding), self.options, visit),
            Layout::Mailbox => mailbox(name, BufReader::new(bytes), visit),
            layout if layout.needs_seeking() => {
                let mut plain = tempfile::tempfile()?;
                if io::copy(&mut bytes.take(MAX_UNPACKED_BYTES), &mut plain)? == MAX_UNPACKED_BYTES {
                    return Err(io::Error::other(format!(
                        "it unpacks to more than {MAX_UNPACKED_BYTES} bytes: unpack it first"
                    )));
                }
                plain.rewind()?;
                self.file(plain_name, plain, visit)
            }
            layout => json::split(name, decoded(bytes, self.options.encoding), layout, visit),
        }
    }

    /// Each file is named by the archive and its path in that. One that cannot be read is one bad row.
    fn archive(self, name: &str, file: File, visit: Visit<'_>) -> Flow {
        if self.depth == MAX_ARCHIVE_DEPTH {
            return Err(io::Error::other(format!("archives may lie {MAX_ARCHIVE_DEPTH} levels deep in each other")));
        }
        let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
        let paths = archive.file_names().map(|path| Ok(path.map_err(damaged)?.to_string()));
        let mut paths: Vec<(String, usize)> = paths.collect::<io::Result<Vec<_>>>()?.into_iter().zip(0..).collect();
        paths.retain(|(path, _)| !path.ends_with('/') && !path.split('/').any(is_hidden));
        paths.sort();
        if paths.is_empty() {
            return Err(io::Error::other("the archive is empty"));
        }
        for (path, index) in paths {
            let name = format!("{name}/{path}");
            let inner = Self { depth: self.depth + 1, ..self };
            let read = archive
                .by_index(index)
                .map_err(io::Error::other)
                .and_then(|mut member| inner.stream(&name, &mut member, visit));
            if read
                .unwrap_or_else(|error| visit(Piece::Unreadable { name: &name, cause: error.to_string() }))
                .is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// Each message is named by the mailbox and its number in that.
fn mailbox(name: &str, mut bytes: impl BufRead, visit: Visit<'_>) -> Flow {
    if !bytes.fill_buf()?.trim_ascii_start().starts_with(b"From ") {
        return Err(damaged("a mailbox starts with a line `From …`"));
    }
    for (message, number) in Mailbox::new(bytes).zip(1..) {
        let name = format!("{name}:{number}");
        let message = message?;
        if visit(Piece::File { name: &name, file_name: &format!("{name}.eml"), bytes: &mut &message[..] }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
