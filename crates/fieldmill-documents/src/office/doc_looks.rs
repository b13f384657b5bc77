//! The changes that [`looks`](super::looks) describes, for Word's old binary format.

use std::io::{self, Cursor, Read, Seek, Write};

use crate::reader::Reader;

/// A `.doc` file keeps the looks of its text in pages of this size (MS-DOC 2.9.33).
const PAGE_BYTES: usize = 512;
/// Where the file says which stream has its tables, and where in that the list of those pages is (MS-DOC 2.5).
const FLAGS_AT: usize = 0x0a;
const PAGE_LIST_AT: usize = 0xfa;
/// The offset at which the file says in which pieces its text is stored.
const PIECE_LIST_AT: usize = 0x1a2;

pub(super) fn change(reader: &mut Reader, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes.to_vec()))?;
    let mut text = Vec::new();
    let mut tables = Vec::new();
    file.open_stream("WordDocument")?.read_to_end(&mut text)?;
    let number_at =
        |at: usize| text.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize);
    let flags = number_at(FLAGS_AT);
    let start = number_at(PAGE_LIST_AT);
    let length = number_at(PAGE_LIST_AT + 4);
    let pieces_start = number_at(PIECE_LIST_AT);
    let pieces_length = number_at(PIECE_LIST_AT + 4);
    // The oldest versions of the format have no such stream.
    if let Ok(mut stream) = file.open_stream(if flags & 0x200 == 0 { "0Table" } else { "1Table" }) {
        stream.read_to_end(&mut tables)?;
    }
    // The list has one more place in the text than it has pages, and then the pages' numbers.
    let (entries, _) = tables.get(start..start + length).unwrap_or_default().as_chunks::<4>();
    let mut has_symbols = false;
    for entry in entries.iter().skip(entries.len().div_ceil(2)) {
        let number = u32::from_le_bytes(*entry) as usize & 0x3f_ffff;
        if let Some(page) = text.as_chunks_mut::<PAGE_BYTES>().0.get_mut(number) {
            has_symbols |= change_page(page);
        }
    }
    if has_symbols {
        reader.parsed.unread.push("the characters of symbol fonts".into());
    }
    mark_tabs(&mut text, tables.get(pieces_start..pieces_start + pieces_length).unwrap_or_default());
    let mut stream = file.open_stream("WordDocument")?;
    stream.rewind()?;
    stream.write_all(&text)?;
    stream.flush()?;
    drop(stream);
    Ok(file.into_inner().into_inner())
}

/// Each piece of the text has one byte for a character, or two (MS-DOC 2.9.38 and 2.9.73).
fn mark_tabs(text: &mut [u8], mut list: &[u8]) {
    const IS_NARROW: usize = 1 << 30;
    while let [1, low, high, rest @ ..] = list {
        list = rest.get(u16::from_le_bytes([*low, *high]).into()..).unwrap_or_default();
    }
    let list = list.get(5..).unwrap_or_default();
    let number_at = |at: usize| list[at..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize);
    let count = list.len().saturating_sub(4) / 12;
    for piece in 0..count {
        let characters = number_at(4 * piece + 4).saturating_sub(number_at(4 * piece));
        let place = number_at(4 * (count + 1) + 8 * piece + 2);
        let (start, size) = if place & IS_NARROW == 0 { (place, 2) } else { ((place - IS_NARROW) / 2, 1) };
        for character in text.get_mut(start..start + size * characters).unwrap_or_default().chunks_mut(size) {
            if let [tab @ b'\t'] | [tab @ b'\t', 0] = character {
                *tab = TAB as u8;
            }
        }
    }
}

/// Changes the formatting in one page, and returns whether any of its characters is in a symbol font.
fn change_page(page: &mut [u8; PAGE_BYTES]) -> bool {
    let mut has_symbols = false;
    let runs = usize::from(page[PAGE_BYTES - 1]);
    let places = page.get(4 * (runs + 1)..).and_then(|rest| rest.get(..runs)).unwrap_or_default().to_vec();
    for place in places.into_iter().filter(|place| *place > 0) {
        let start = 2 * usize::from(place) + 1;
        let end = start + usize::from(page[start - 1]);
        has_symbols |= change_properties(page.get_mut(start..end).unwrap_or_default());
    }
    has_symbols
}

/// Each property is a code and a value, whose size the code's top bits give (MS-DOC 2.2.5.1 and 2.6.1).
fn change_properties(mut properties: &mut [u8]) -> bool {
    const SYMBOL: u16 = 0x6a09;
    const DELETED: u16 = 0x0800;
    const HIDDEN: u16 = 0x083c;
    const STRUCK_TWICE: u16 = 0x2a53;
    const STRUCK: u16 = 0x0837;
    const POSITION: u16 = 0x2a48;
    const ITALIC: u16 = 0x0836;
    const RAISED: u8 = 1;
    const OPPOSITE_OF_STYLE: u8 = 0x81;

    let mut is_symbol = false;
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
        is_symbol |= code == SYMBOL;
        properties = properties.get_mut(2 + size..).unwrap_or_default();
    }
    is_symbol
}

/// This character stands for a tab. It is one byte in Word's narrow text too.
pub(super) const TAB: char = '¦';
