//! Word files: the body with its tables, and the headers, footers and notes.

use std::io::{Cursor, Read};

use fieldmill_core::{Failure, Material};
use quick_xml::events::{BytesStart, Event};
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
    // Converters put the whole body in a file of another format, which Word takes in when it opens the document.
    for name in names
        .iter()
        .filter(|name| name.to_lowercase().contains("chunk") && !name.contains("_rels") && !name.ends_with('/'))
    {
        let chunk = expand(name)?;
        match Format::of(&name.replace(".mht", ".eml"), None, &chunk) {
            Format::Docx | Format::Unreadable(_) => material.unread.push(name.clone()),
            format => file::append(material, format, &chunk)?,
        }
    }
    let others = ["word/comments.xml", "word/charts/chart", "word/diagrams/data", "word/embeddings/"];
    material.unread.extend(others.into_iter().flat_map(starting).filter(|name| !name.ends_with('/')).cloned());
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

/// How a run of text looks, where that changes what it says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Plain,
    Struck,
    Raised,
    Hidden,
}

impl Look {
    fn marks(self) -> (&'static str, &'static str) {
        match self {
            Self::Struck => ("~~", "~~"),
            Self::Raised => ("^", " "),
            Self::Plain | Self::Hidden => ("", ""),
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let found = tag.attributes().flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found.map(|attribute| attribute.value.into_owned()).unwrap_or_default()
}

fn is_on(tag: &BytesStart<'_>) -> bool {
    !["0", "false", "off"].contains(&&*attribute(tag, "val"))
}

/// Word's tables have at most 63 columns.
fn cell_count(tag: &BytesStart<'_>) -> usize {
    attribute(tag, "val").parse().unwrap_or(0).min(63)
}

fn text_of(xml: &str) -> Result<String, quick_xml::Error> {
    let (mut reader, mut text) = (quick_xml::Reader::from_str(xml), String::new());
    let (mut is_in_text, mut cell_depth, mut look, mut extra_cells) = (false, 0u32, Look::Plain, 0);
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match tag.local_name().as_ref() {
                "r" => look = Look::Plain,
                "t" if look == Look::Hidden => _ = reader.read_to_end(tag.name())?,
                "t" => {
                    is_in_text = true;
                    text.push_str(look.marks().0);
                }
                "numPr" => text.push_str("- "),
                "tc" => cell_depth += 1,
                "tr" => text.push_str("| "),
                // An older form of what has just been given, text that has moved elsewhere, tab stops, and earlier looks.
                "Fallback" | "moveFrom" | "tabs" | "rPrChange" | "pPrChange" => _ = reader.read_to_end(tag.name())?,
                _ => {}
            },
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "tab" | "ptab" => text.push('\t'),
                "strike" | "dstrike" if is_on(&tag) && look != Look::Hidden => look = Look::Struck,
                "vanish" if is_on(&tag) => look = Look::Hidden,
                "vertAlign" if attribute(&tag, "val") == "superscript" && look == Look::Plain => look = Look::Raised,
                "gridSpan" => extra_cells = cell_count(&tag).saturating_sub(1),
                "gridBefore" => text.push_str(&"| ".repeat(cell_count(&tag))),
                // The boxes and ticks of Wingdings and Wingdings 2.
                "sym" => text.push_str(match attribute(&tag, "char").to_uppercase().get(2..).unwrap_or_default() {
                    "FE" | "FD" | "FC" | "52" | "53" | "54" | "78" => "[x] ",
                    "A8" | "A3" | "6F" | "71" | "72" => "[ ] ",
                    _ => " ",
                }),
                "br" | "cr" => text.push(if cell_depth > 0 { ' ' } else { '\n' }),
                "noBreakHyphen" => text.push('-'),
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => {
                    is_in_text = false;
                    text.push_str(look.marks().1);
                }
                "p" if cell_depth > 0 => text.push(' '),
                "p" | "tr" if !text.is_empty() && !text.ends_with('\n') => text.push('\n'),
                "tc" => {
                    cell_depth -= 1;
                    text.push_str(&"| ".repeat(1 + std::mem::take(&mut extra_cells)));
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
