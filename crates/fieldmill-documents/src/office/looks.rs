//! The looks that change what a text says, in the word processors' formats that `anydoc` reads.
//!
//! It knows only bold, italic and struck text. So before it reads a file, deleted and hidden text is made struck, and
//! raised text is made italic, which keeps a footnote's mark or a power apart from the number before it.

use std::borrow::Cow;
use std::io::{self, Cursor, Read, Seek, Write};
use std::sync::LazyLock;

use anydoc::Format;
use fieldmill_core::Failure;
use regex::bytes::{Captures, Regex};

use crate::archive;
use crate::file::{Reader, damaged};

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

/// An escaped backslash is matched too, so that the text after it is not taken for a control word.
static RTF_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\\\|\\(?:deleted|v|super|nosupersub)[a-zA-Z]*"));
static ODT_LOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"<style:text-properties [^>]*(?:(text:display="none")|style:text-position="(?:super|[1-9]))[^>]*?(/?>)"#)
});
/// A `.doc` file may hold its text in UTF-16.
static CHOICE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"F\x00?O\x00?R\x00?M\x00?(?:C\x00?H\x00?E\x00?C\x00?K\x00?B|D\x00?R\x00?O\x00?P\x00?D)|<form:(?:checkbox|radio|listbox)",
    )
});

pub(super) fn bring_out<'a>(
    reader: &mut Reader,
    format: Option<Format>,
    bytes: &'a [u8],
) -> Result<Cow<'a, [u8]>, Failure> {
    let broken = |error: io::Error| damaged(format_args!("the file is damaged: {error}"));
    match format {
        Some(Format::Rtf) => {
            note_choices(reader, bytes);
            Ok(RTF_WORD.replace_all(bytes, |word: &Captures<'_>| match &word[0] {
                br"\deleted" | br"\v" => br"\strike".to_vec(),
                br"\super" => br"\i".to_vec(),
                br"\nosupersub" => br"\i0".to_vec(),
                other => other.to_vec(),
            }))
        }
        Some(Format::Doc) => {
            note_choices(reader, bytes);
            change_doc(bytes).map(Cow::Owned).map_err(broken)
        }
        Some(Format::Odt) => {
            let mut archive = archive::open(bytes)?;
            let content = archive::member(reader, &mut archive, "content.xml")?;
            note_choices(reader, &content);
            let changed = ODT_LOOK.replace_all(&content, |tag: &Captures<'_>| {
                let is_hidden = tag.get(1).is_some();
                let look =
                    if is_hidden { r#"style:text-line-through-style="solid""# } else { r#"fo:font-style="italic""# };
                [b"<style:text-properties ", look.as_bytes(), &tag[2]].concat()
            });
            match changed {
                Cow::Borrowed(_) => Ok(bytes.into()),
                Cow::Owned(content) => with_content(&mut archive, &content).map(Cow::Owned).map_err(broken),
            }
        }
        _ => Ok(bytes.into()),
    }
}

/// What was chosen in a checkbox or a dropdown is in no text that `anydoc` gives.
fn note_choices(reader: &mut Reader, bytes: &[u8]) {
    if CHOICE_FIELD.is_match(bytes) {
        reader.material.unread.push("checkboxes and dropdowns, which are read only from DOCX and PDF".into());
    }
}

fn with_content(archive: &mut archive::Archive<'_>, content: &[u8]) -> io::Result<Vec<u8>> {
    let mut changed = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let own = archive.index_for_name("content.xml");
    for index in (0..archive.len()).filter(|index| Some(*index) != own) {
        changed.raw_copy_file(archive.by_index_raw(index)?)?;
    }
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    changed.start_file("content.xml", stored)?;
    changed.write_all(content)?;
    Ok(changed.finish()?.into_inner())
}

/// A `.doc` file keeps the looks of its text in pages of this size (MS-DOC 2.9.33).
const PAGE_BYTES: usize = 512;
/// Where the file says which stream has its tables, and where in that the list of those pages is (MS-DOC 2.5).
const FLAGS_AT: usize = 0x0a;
const PAGE_LIST_AT: usize = 0xfa;

fn change_doc(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes.to_vec()))?;
    let (mut text, mut tables) = (Vec::new(), Vec::new());
    file.open_stream("WordDocument")?.read_to_end(&mut text)?;
    let number_at =
        |at: usize| text.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize);
    let (flags, start, length) = (number_at(FLAGS_AT), number_at(PAGE_LIST_AT), number_at(PAGE_LIST_AT + 4));
    // The oldest versions of the format have no such stream.
    if let Ok(mut stream) = file.open_stream(if flags & 0x200 == 0 { "0Table" } else { "1Table" }) {
        stream.read_to_end(&mut tables)?;
    }
    // The list has one more place in the text than it has pages, and then the pages' numbers.
    let (entries, _) = tables.get(start..start + length).unwrap_or_default().as_chunks::<4>();
    for entry in entries.iter().skip(entries.len().div_ceil(2)) {
        let number = u32::from_le_bytes(*entry) as usize & 0x3f_ffff;
        if let Some(page) = text.as_chunks_mut::<PAGE_BYTES>().0.get_mut(number) {
            change_page(page);
        }
    }
    let mut stream = file.open_stream("WordDocument")?;
    stream.rewind()?;
    stream.write_all(&text)?;
    stream.flush()?;
    drop(stream);
    Ok(file.into_inner().into_inner())
}

fn change_page(page: &mut [u8; PAGE_BYTES]) {
    let runs = usize::from(page[PAGE_BYTES - 1]);
    let places = page.get(4 * (runs + 1)..).and_then(|rest| rest.get(..runs)).unwrap_or_default().to_vec();
    for place in places.into_iter().filter(|place| *place > 0) {
        let start = 2 * usize::from(place) + 1;
        let end = start + usize::from(page[start - 1]);
        change_properties(page.get_mut(start..end).unwrap_or_default());
    }
}

/// Each property is a code and a value, whose size the code's top bits give (MS-DOC 2.2.5.1 and 2.6.1).
fn change_properties(mut properties: &mut [u8]) {
    const DELETED: u16 = 0x0800;
    const HIDDEN: u16 = 0x083c;
    const STRUCK_TWICE: u16 = 0x2a53;
    const STRUCK: u16 = 0x0837;
    const POSITION: u16 = 0x2a48;
    const ITALIC: u16 = 0x0836;
    const RAISED: u8 = 1;
    const OPPOSITE_OF_STYLE: u8 = 0x81;

    while let [low, high, value, ..] = properties {
        let code = u16::from_le_bytes([*low, *high]);
        let size = match code >> 13 {
            0 | 1 => 1,
            3 => 4,
            6 => 1 + usize::from(*value),
            7 => 3,
            _ => 2,
        };
        if [DELETED, HIDDEN, STRUCK_TWICE].contains(&code) && [1, OPPOSITE_OF_STYLE].contains(value) {
            ([*low, *high], *value) = (STRUCK.to_le_bytes(), 1);
        } else if code == POSITION && *value == RAISED {
            ([*low, *high], *value) = (ITALIC.to_le_bytes(), OPPOSITE_OF_STYLE);
        }
        properties = properties.get_mut(2 + size..).unwrap_or_default();
    }
}
