//! Reading a file with the reader for its format.

use fieldmill_core::{Failure, ParsedDocument};

use crate::encoding::{decode_html, text_of};
use crate::error::{damaged, too_large};
use crate::format::Format;
use crate::html::whole_page_markdown;
use crate::reader::Reader;
use crate::{archive, bitmap, mail, office, pdf};

/// The largest image that Anthropic accepts.
const MAX_IMAGE_BYTES: usize = 10 * 1024 * 1024;

/// Gives the file's text and scans, with those of all the files that it holds.
pub fn read_file(format: Format, bytes: &[u8]) -> Result<ParsedDocument<'static>, Failure> {
    let mut reader = Reader::new(append);
    reader.append(format, bytes)?;
    Ok(reader.parsed)
}

fn append(reader: &mut Reader, format: Format, bytes: &[u8]) -> Result<(), Failure> {
    match format {
        Format::Text => reader.write(text_of(bytes)?.trim_end()),
        Format::Html => reader.write(&whole_page_markdown(&decode_html(bytes, None))?),
        Format::Pdf => pdf::append(reader, bytes),
        Format::Office => office::append(reader, bytes),
        Format::Mail => mail::append_eml(reader, bytes),
        Format::Mailbox => mail::append_mailbox(reader, bytes),
        Format::Zip => archive::append(reader, bytes),
        Format::Bitmap => bitmap::append(reader, bytes),
        Format::Image(_) if bytes.len() > MAX_IMAGE_BYTES => {
            Err(too_large(format_args!("an image may take {MAX_IMAGE_BYTES} bytes: make it smaller")))
        }
        Format::Image(media_type) => reader.add_scan("an image", media_type, bytes.to_vec()),
        Format::Unreadable(kind) => Err(damaged(format_args!(
            "this file ({kind}) cannot be read: save it as a PDF, an Office file, mail, HTML, text or a PNG or JPEG image"
        ))),
    }
}
