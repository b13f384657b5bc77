//! CSV and TSV, with whichever separator the file has.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::ControlFlow;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::flow::{Flow, READ_LIMIT};
use super::header::{HEAD_ROWS, likeliest_row};
use super::piece::Visit;
use super::quotes::QuoteWatch;
use super::table::Table;
use super::{InputOptions, Piece};
use crate::text::{as_text, not_text};

const HEAD_BYTES: u64 = 256 * 1024;

fn reader<R: Read>(bytes: R, separator: u8, has_quoting: bool) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).quoting(has_quoting).from_reader(bytes)
}

/// Many programs write TSV with no quoting, so there a stray quote shows that quotes are only text.
fn has_quoting(head: &[u8], separator: u8) -> bool {
    let mut watch = QuoteWatch::new(head, separator);
    separator != b'\t' || io::copy(&mut watch, &mut io::sink()).is_err() || !watch.has_stray
}

fn head_rows(head: &[u8], separator: u8) -> Vec<Vec<String>> {
    let records = reader(head, separator, has_quoting(head, separator)).into_byte_records().take(HEAD_ROWS).flatten();
    records.map(|record| record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()).collect()
}

pub(super) fn split(file: &str, mut bytes: impl BufRead, options: &InputOptions, visit: Visit<'_>) -> Flow {
    let columns = &options.columns;
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    // A first line of `sep=` is Excel's way to state the separator.
    let stated = head.strip_prefix(b"sep=").and_then(|rest| rest.first().copied());
    let own = if file.to_lowercase().contains(".csv") { b',' } else { b'\t' };
    let judge = |separator: u8| {
        let rows = head_rows(&head, separator);
        let skipped = usize::from(stated.is_some()).min(rows.len());
        let header = skipped + likeliest_row(&rows[skipped..], columns)?;
        let width = rows[header].len();
        let below = &rows[header..];
        let is_even = below.iter().filter(|row| row.len() == width).count() * 2 > below.len();
        // Below a single column's name, sentences with this mark in them would pass for a table under a title.
        let is_prose = header > skipped && rows[header].get(1).is_some_and(|cell| cell.starts_with(' '));
        // A first line with the file's own separator is never one name, however ragged the rows below it are.
        let is_table = width > 1 && (is_even || (separator == own && header == skipped));
        let merit = (columns.is_header(&rows[header]), !is_prose, is_table, is_even, width, separator == own);
        Some((merit, separator, header, rows))
    };
    let separators = b",;\t|".iter().copied().filter(|separator| stated.is_none_or(|stated| stated == *separator));
    let Some((_, separator, header, top)) = separators.filter_map(judge).max_by_key(|(merit, ..)| *merit) else {
        return Ok(ControlFlow::Continue(()));
    };
    if top[header].iter().any(|header| header.contains(['\u{fffd}', '\0'])) {
        return Err(io::Error::other(not_text(options.encoding)));
    }
    let table = Table::new(file, &top, header, &top[header], options)?;
    let has_quoting = has_quoting(&head, separator);
    let watched = QuoteWatch::new(Cursor::new(head).chain(bytes), separator).take(READ_LIMIT);
    let mut rows = reader(watched, separator, has_quoting);
    let mut record = ByteRecord::new();
    for index in 0.. {
        rows.get_mut().set_limit(READ_LIMIT);
        if !rows.read_byte_record(&mut record)? {
            break;
        }
        let line = record.position().map_or(0, csv::Position::line);
        let stray = rows
            .get_ref()
            .get_ref()
            .swallows_from
            .filter(|from| has_quoting && *from < rows.position().line().max(line + 1));
        if let Some(line) = stray.or((rows.get_ref().limit() == 0).then_some(line)) {
            return Err(io::Error::other(format!(
                "a quote on line {line} is never closed: write a quote inside a cell twice"
            )));
        }
        let flow = match record.iter().map(|cell| as_text(cell, options.encoding)).collect::<Result<Vec<_>, _>>() {
            _ if index < table.first_row => continue,
            Ok(cells) => table.visit_text(line, &cells, visit)?,
            Err(cause) => visit(Piece::Unreadable { name: &format!("{file}:{line}"), cause }),
        };
        if flow.is_break() {
            return Ok(flow);
        }
    }
    Ok(ControlFlow::Continue(()))
}
