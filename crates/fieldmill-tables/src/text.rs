//! Decoding bytes as text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::FileError;

/// Decodes text in `encoding`, or with a byte-order mark, to UTF-8 without one. Other bytes pass through for
/// [`as_text`] to refuse.
pub(crate) fn decoded(bytes: impl Read, encoding: Option<&'static Encoding>) -> impl BufRead {
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding.filter(|encoding| *encoding != encoding_rs::UTF_8)).bom_override(true);
    BufReader::with_capacity(
        1 << 16,
        builder
            .utf8_passthru(encoding.is_none_or(|encoding| encoding == encoding_rs::UTF_8))
            .strip_bom(true)
            .build(bytes),
    )
}

/// `encoding` is the one that the bytes were [`decoded`] from. The decoder marks each that it could not read.
pub(crate) fn as_text<'a>(bytes: &'a [u8], encoding: Option<&'static Encoding>) -> Result<&'a str, String> {
    let is_whole = |text: &&str| !text.contains('\0') && (encoding.is_none() || !text.contains('\u{fffd}'));
    str::from_utf8(bytes).ok().filter(is_whole).ok_or_else(|| not_text(encoding))
}

pub(crate) fn not_text(encoding: Option<&'static Encoding>) -> String {
    match encoding {
        Some(encoding) => format!("not {} text: give another --encoding", encoding.name()),
        None => "not UTF-8 text: save it as UTF-8, or give its --encoding, such as windows-1252".into(),
    }
}

/// A small text file, such as an extractor or settings, with Unix line ends.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(FileError::at(path))?;
    decoded(file, None).take(max_bytes as u64 + 1).read_to_end(&mut bytes).map_err(FileError::at(path))?;
    if bytes.len() > max_bytes {
        return Err(FileError::new(path, format!("larger than the limit of {max_bytes} bytes")));
    }
    Ok(as_text(&bytes, None)
        .map_err(|_| FileError::new(path, "not UTF-8 text: save it as UTF-8"))?
        .replace("\r\n", "\n"))
}
