//! PDFs: each page as its text, or as a scan where it has none that can be read.
//!
//! A page goes from drawn glyphs (`canvas`) to lines (`reading_order`), words (`words`), rows (`table`) and text.

mod annotations;
mod bidi;
mod canvas;
mod damage;
mod geometry;
mod glyphs;
mod overprint;
mod reading_order;
mod single;
mod table;
#[cfg(test)]
mod tests;
mod words;

use std::panic::{AssertUnwindSafe, catch_unwind};

use canvas::Canvas;
use fieldmill_core::{Failure, WordBox};
use glyphs::Unknown;
use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::Rect;
use single::PageCutter;
use table::{Row, Tables};

use crate::error::{damaged, too_large};
use crate::reader::Reader;

const MAX_PAGES: usize = 5000;
/// A page with an image of so many pixels and fewer characters than this is a scan, perhaps with a typed stamp.
const SCAN_SIGNS: [(u64, usize); 2] = [(40_000, 40), (500_000, 300)];
/// A page that draws more curves than this for each character has its letters drawn as shapes.
const CURVES_FOR_EACH_CHARACTER: usize = 100;
/// A page is a scan if pictures with no text on them cover this share of it. The next constant is the share at which
/// they are reported as unread.
const SCAN_SHARE: f64 = 0.7;
const UNREAD_SHARE: f64 = 0.2;
/// A page with any unknown glyph in its text is attached. With more than this share of them, its text is left out.
const MAX_UNKNOWN_SHARE: f64 = 0.02;

pub(crate) fn append(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(_) => damaged("the PDF needs a password: remove it"),
        LoadPdfError::Invalid => damaged("the PDF is damaged: its structure cannot be read"),
    })?;
    if pdf.pages().len() > MAX_PAGES {
        return Err(too_large(format_args!("a PDF may have {MAX_PAGES} pages: split it")));
    }
    damage::check(&pdf)?;

    if annotations::has_attached_files(&pdf) {
        reader.parsed.unread.push("the files that are attached to the PDF".into());
    }
    let cache = InterpreterCache::new();
    let mut cutter = PageCutter::new(bytes);
    let mut tables = Tables::default();
    for (page, number) in pdf.pages().iter().zip(1..) {
        reader.parsed.page_starts.push(reader.parsed.text.len());
        if annotations::has_notes(page) {
            reader.parsed.unread.push(format!("a note, a pen stroke or a file on page {number}"));
        }
        let typed = annotations::typed_values(page);
        let drawn = legible_canvas(page, &cache);
        if drawn.as_ref().is_none_or(|(_, unknown)| unknown.in_text > 0) {
            reader.add_scan(&format!("page {number}"), "application/pdf", cutter.cut(number)?)?;
        }
        let Some((mut canvas, unknown)) = drawn else {
            for value in typed {
                reader.write(&format!("{}: {}\n", value.name, value.text))?;
            }
            reader.write("\n")?;
            continue;
        };
        if unknown.in_text > 0 {
            reader.write("[The same page follows as text, which lacks a few of its characters.]\n")?;
        } else {
            if canvas.share_under_bare_pictures() >= UNREAD_SHARE {
                reader.parsed.unread.push(format!("a picture on page {number}"));
            }
            if typed.is_empty() && canvas.has_drawn_checkboxes() {
                reader.parsed.unread.push(format!("any ticks in the boxes on page {number}"));
            }
            if unknown.bullets > 0 {
                reader.parsed.unread.push(format!("a bullet or an icon on page {number}"));
            }
        }
        for value in typed {
            canvas.glyphs.add_typed(&value);
        }
        for flow in reading_order::flows(&canvas) {
            for row in tables.rows(flow, &canvas.rulings) {
                write_row(reader, row, canvas.bounds)?;
            }
        }
        tables.turn_page();
        reader.write("\n")?;
    }
    Ok(())
}

/// What the page draws, or `None` if only a model that sees the page can read it.
fn legible_canvas<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Option<(Canvas, Unknown)> {
    let canvas = catch_unwind(AssertUnwindSafe(|| Canvas::of(page, cache))).ok()??;
    let characters = canvas.glyphs.visible().count();
    let largest = canvas.pictures.iter().map(|picture| picture.pixels).max();
    let is_scan = canvas.share_under_bare_pictures() >= SCAN_SHARE
        || SCAN_SIGNS.iter().any(|(many, few)| largest >= Some(*many) && characters < *few)
        || (characters == 0 && largest.is_some())
        || canvas.curves > CURVES_FOR_EACH_CHARACTER * characters.max(1);
    let unknown = canvas.glyphs.unknown();
    let is_garbled = unknown.in_text as f64 > MAX_UNKNOWN_SHARE * characters as f64;
    if is_scan || is_garbled { None } else { Some((canvas, unknown)) }
}

/// Writes a tab between cells, also around one that is empty, and notes each word's box.
fn write_row(reader: &mut Reader, row: Row, page: Rect) -> Result<(), Failure> {
    let mut line = String::new();
    for (column, cell) in row.iter().enumerate() {
        if column > 0 {
            line.push('\t');
        }
        for (index, word) in cell.iter().enumerate() {
            if index > 0 {
                line.push(' ');
            }
            let start = reader.parsed.text.len() + line.len();
            line.push_str(&word.text);
            let place = word.place.on_page();
            reader.parsed.words.push(WordBox {
                bytes: start as u32..(start + word.text.len()) as u32,
                left: (place.x0 / page.width()) as f32,
                top: (place.y0 / page.height()) as f32,
                right: (place.x1 / page.width()) as f32,
                bottom: (place.y1 / page.height()) as f32,
            });
        }
    }
    line.truncate(line.trim_end().len());
    line.push('\n');
    reader.write(&line)
}
