//! Bytes to text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::FileError;

/// UTF-8 without its byte-order mark, or UTF-16 with one as UTF-8. Other bytes pass through for [`as_text`] to refuse.
pub(crate) fn decoded(bytes: impl Read) -> impl BufRead {
    BufReader::with_capacity(1 << 16, DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub(crate) fn as_text(bytes: &[u8]) -> Result<&str, &'static str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("not UTF-8 text: save it as UTF-8")
}

/// A small text file, such as an extractor or settings, with Unix line ends.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(FileError::at(path))?;
    decoded(file).take(max_bytes as u64 + 1).read_to_end(&mut bytes).map_err(FileError::at(path))?;
    if bytes.len() > max_bytes {
        return Err(FileError::new(path, format!("larger than the limit of {max_bytes} bytes")));
    }
    Ok(as_text(&bytes).map_err(FileError::at(path))?.replace("\r\n", "\n"))
}
