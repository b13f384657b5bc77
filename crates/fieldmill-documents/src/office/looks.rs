//! The looks that change what a text says, in the word processors' formats that `anydoc` reads.
//!
//! It knows only bold, italic and struck text. So before it reads a file, deleted and hidden text is made struck, and
//! raised text is made italic, which keeps a footnote's mark or a power apart from the number before it.
//! It gives a tab as a space, which would make one number of two, so a tab becomes a character that is hardly used.

use std::borrow::Cow;
use std::io::{self, Cursor, Write};
use std::sync::LazyLock;

use anydoc::Format;
use fieldmill_core::Failure;
use regex::bytes::{Captures, Regex};

use super::doc_looks::{self, TAB};
use crate::archive;
use crate::error::damaged;
use crate::reader::Reader;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("the pattern is valid")
}

/// An escaped backslash is matched too, so that the text after it is not taken for a control word.
static RTF_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\\\\|\\(?:tab\b ?|(?:deleted|v|super|nosupersub)[a-zA-Z]*)"));
/// Word writes a character of a symbol font as a field with no result.
static RTF_SYMBOL: LazyLock<Regex> = LazyLock::new(|| pattern(r"SYMBOL ([0-9]{1,3}) [^{}]*\}+\s*\{\\fldrslt"));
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
            let changed = RTF_WORD.replace_all(bytes, |word: &Captures<'_>| match word[0].trim_ascii_end() {
                br"\deleted" | br"\v" => br"\strike".to_vec(),
                br"\super" => br"\i".to_vec(),
                br"\nosupersub" => br"\i0".to_vec(),
                br"\tab" => rtf_character(TAB.into()),
                other => other.to_vec(),
            });
            let with_symbol = |field: &Captures<'_>| {
                let code = String::from_utf8_lossy(&field[1]).parse().unwrap_or(0);
                [&field[0], &rtf_character(0xf000 + code)].concat()
            };
            Ok(RTF_SYMBOL.replace_all(&changed, with_symbol).into_owned().into())
        }
        Some(Format::Doc) => {
            note_choices(reader, bytes);
            doc_looks::change(reader, bytes).map(Cow::Owned).map_err(broken)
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
            let changed = String::from_utf8_lossy(&changed).replace("<text:tab/>", TAB.encode_utf8(&mut [0; 4]));
            with_content(&mut archive, changed.as_bytes()).map(Cow::Owned).map_err(broken)
        }
        _ => Ok(bytes.into()),
    }
}

fn rtf_character(code: u32) -> Vec<u8> {
    format!("{{\\uc0\\u{code} }}").into_bytes()
}

/// What was chosen in a checkbox or a dropdown is in no text that `anydoc` gives.
fn note_choices(reader: &mut Reader, bytes: &[u8]) {
    if CHOICE_FIELD.is_match(bytes) {
        reader.parsed.unread.push("checkboxes and dropdowns, which are read only from DOCX and PDF".into());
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
