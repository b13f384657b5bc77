//! Word files: the body with its tables, and the headers, footers and notes.

use std::io::{Cursor, Read};

use fieldmill_core::{Failure, Material};
use quick_xml::events::Event;
use zip::ZipArchive;

use crate::file::{self, Format, MAX_TEXT_BYTES, damaged, too_large, write};

/// A file with less text than this is there for its pictures.
const FEW_CHARACTERS: usize = 100;
const MAX_EXPANDED_BYTES: u64 = 4 * MAX_TEXT_BYTES as u64;

pub(crate) fn append(material: &mut Material<'static>, bytes: &[u8]) -> Result<(), Failure> {
    let broken = |error: &dyn std::fmt::Display| damaged(format_args!("the Word file is damaged: {error}"));
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| broken(&error))?;
    let mut names: Vec<String> = archive.file_names().filter_map(|name| Some(name.ok()?.to_string())).collect();
    names.sort();
    let starting = |start: &'static str| names.iter().filter(move |name| name.starts_with(start));
    starting("word/document").next().ok_or_else(|| broken(&"it has no body"))?;

    let mut room = MAX_EXPANDED_BYTES;
    let mut expand = |name: &str| {
        let mut bytes = Vec::new();
        let member = archive.by_name(name).map_err(|error| broken(&error))?;
        room -= member.take(room).read_to_end(&mut bytes).map_err(|error| broken(&error))? as u64;
        if room == 0 {
            Err(too_large(format_args!("a Word file may expand to {MAX_EXPANDED_BYTES} bytes")))
        } else {
            Ok(bytes)
        }
    };
    let start = material.text.len();
    let parts = ["word/header", "word/document", "word/footnotes", "word/endnotes", "word/footer"];
    for name in parts.into_iter().flat_map(starting).filter(|name| name.ends_with(".xml")) {
        let xml = expand(name)?;
        write(material, &text_of(&encoding_rs::UTF_8.decode(&xml).0).map_err(|error| broken(&error))?)?;
    }
    let is_for_pictures = material.text[start..].trim().chars().count() < FEW_CHARACTERS;
    for name in starting("word/media/").filter(|name| !name.ends_with('/')) {
        let picture = if is_for_pictures { expand(name)? } else { Vec::new() };
        match Format::of("", None, &picture) {
            image @ Format::Image(_) => file::append(material, image, &picture)?,
            _ => material.unread.push(name.clone()),
        }
    }
    Ok(())
}

fn text_of(xml: &str) -> Result<String, quick_xml::Error> {
    let (mut reader, mut text) = (quick_xml::Reader::from_str(xml), String::new());
    let (mut is_in_text, mut cell_depth) = (false, 0u32);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "t" => is_in_text = true,
                "tc" => cell_depth += 1,
                "tr" => text.push_str("| "),
                // An older form of what has just been given, text that has moved elsewhere, and tab stops.
                "Fallback" | "moveFrom" | "tabs" => _ = reader.read_to_end(tag.name())?,
                _ => {}
            },
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "tab" => text.push('\t'),
                "br" | "cr" => text.push(if cell_depth > 0 { ' ' } else { '\n' }),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => is_in_text = false,
                "p" if cell_depth > 0 => text.push(' '),
                "p" | "tr" if !text.is_empty() && !text.ends_with('\n') => text.push('\n'),
                "tc" => {
                    cell_depth -= 1;
                    text.push_str("| ");
                }
                _ => {}
            },
            Event::Text(piece) if is_in_text => text.push_str(&piece),
            Event::GeneralRef(name) if is_in_text => {
                text.push_str(&quick_xml::escape::unescape(&format!("&{};", &*name))?)
            }
            Event::Eof => return Ok(text),
            _ => {}
        }
    }
}
