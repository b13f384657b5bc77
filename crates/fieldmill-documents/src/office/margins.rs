//! Page headers and footers, which `anydoc` leaves out. A letter has its sender and its number there.

use std::borrow::Cow;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::sync::LazyLock;

use anydoc::Format;
use fieldmill_core::Failure;
use quick_xml::events::Event;
use regex::bytes::Regex;

use crate::archive;
use crate::error::damaged;
use crate::reader::Reader;

static RTF_MARGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\{\\(?:header|footer)[lrf]?\b ?").expect("the pattern is valid"));
/// Where a `.doc` file says how many characters its body, footnotes, margins and other stories have (MS-DOC 2.5.4).
const DOC_LENGTHS_AT: u64 = 0x4c;

/// Writes the margins' text, or gives the file with its margins made part of its body.
pub(super) fn bring_in<'a>(
    reader: &mut Reader,
    format: Option<Format>,
    bytes: &'a [u8],
) -> Result<Cow<'a, [u8]>, Failure> {
    let broken = |error: &dyn std::fmt::Display| damaged(format_args!("the file is damaged: {error}"));
    match format {
        Some(Format::Rtf) => Ok(RTF_MARGIN.replace_all(bytes, &b"{"[..])),
        Some(Format::Doc) => lengthen_doc_body(reader, bytes).map(Cow::Owned).map_err(|error| broken(&error)),
        Some(Format::Odt) => {
            let mut archive = archive::open(bytes)?;
            if archive.index_for_name("styles.xml").is_some() {
                let styles = archive::member(reader, &mut archive, "styles.xml")?;
                reader.write(&odt_margins(&String::from_utf8_lossy(&styles)).map_err(|error| broken(&error))?)?;
            }
            Ok(bytes.into())
        }
        _ => Ok(bytes.into()),
    }
}

/// The stories follow each other in one text, so the body can take in the margins unless footnotes stand between.
fn lengthen_doc_body(reader: &mut Reader, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes.to_vec()))?;
    let mut stream = file.open_stream("WordDocument")?;
    let mut stated = [[0; 4]; 7];
    stream.seek(SeekFrom::Start(DOC_LENGTHS_AT))?;
    stream.read_exact(stated.as_flattened_mut())?;
    let [body, footnotes, margins, _, _, _, text_boxes] = stated.map(u32::from_le_bytes);
    if text_boxes > 0 {
        reader.parsed.unread.push("text boxes".into());
    }
    if footnotes == 0 {
        stream.seek(SeekFrom::Start(DOC_LENGTHS_AT))?;
        stream.write_all([body.saturating_add(margins), 0, 0].map(u32::to_le_bytes).as_flattened())?;
        stream.flush()?;
    } else if margins > 0 {
        reader.parsed.unread.push("page headers and footers".into());
    }
    drop(stream);
    Ok(file.into_inner().into_inner())
}

/// All the text in a file's styles is in its margins, apart from that of number formats.
fn odt_margins(styles: &str) -> Result<String, quick_xml::Error> {
    let mut xml = quick_xml::Reader::from_str(styles);
    let mut text = String::new();
    let mut is_in_margins = false;
    loop {
        match xml.read_event()? {
            Event::Start(tag) if tag.local_name().as_ref() == "master-styles" => is_in_margins = true,
            Event::Eof => return Ok(text),
            _ if !is_in_margins => {}
            Event::Text(piece) => text.push_str(&piece),
            Event::GeneralRef(name) => text.push_str(&quick_xml::escape::unescape(&format!("&{};", &*name))?),
            Event::Empty(tag) if ["s", "tab", "line-break"].contains(&tag.local_name().as_ref()) => text.push(' '),
            Event::End(tag) if ["p", "h"].contains(&tag.local_name().as_ref()) => text.push('\n'),
            _ => {}
        }
    }
}
