//! CSV and TSV, with whichever separator the file has.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::ControlFlow;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::{HEAD_ROWS, Table};
use super::{Columns, Flow, Piece, READ_LIMIT, Visit};
use crate::text::as_text;

const HEAD_BYTES: u64 = 256 * 1024;
/// Added after the file's end. The parser ends an open quote there in silence, and this then shows inside the cell.
const END_MARK: &[u8] = b"\n\x00end";

fn reader<R: Read>(bytes: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(bytes)
}

fn head_rows(head: &[u8], separator: u8) -> Vec<Vec<String>> {
    let records = reader(head, separator).into_byte_records().take(HEAD_ROWS).flatten();
    records.map(|record| record.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()).collect()
}

pub(super) fn split(file: &str, mut bytes: impl BufRead, columns: &Columns, visit: Visit<'_>) -> Flow {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    // Excel's own way to say which it is.
    let stated = head.strip_prefix(b"sep=").and_then(|rest| rest.first().copied());
    let own = if file.to_lowercase().contains(".csv") { b',' } else { b'\t' };
    let judge = |separator: u8| {
        let rows = head_rows(&head, separator);
        let skipped = usize::from(stated.is_some()).min(rows.len());
        let header = skipped + Table::header_among(&rows[skipped..], columns)?;
        let (width, below) = (rows[header].len(), &rows[header..]);
        let is_even = below.iter().filter(|row| row.len() == width).count() * 2 > below.len();
        Some((
            (columns.is_header(&rows[header]), is_even, width, separator == own),
            separator,
            header,
            rows[header].clone(),
        ))
    };
    let separators =
        [b',', b';', b'\t', b'|'].into_iter().filter(|separator| stated.is_none_or(|stated| stated == *separator));
    let Some((_, separator, header, headers)) = separators.filter_map(judge).max_by_key(|(merit, ..)| *merit) else {
        return Ok(ControlFlow::Continue(()));
    };
    if headers.iter().any(|header| header.contains(['\u{fffd}', '\0'])) {
        return Err(io::Error::other("not UTF-8 text: save it as UTF-8"));
    }
    let table = Table::new(file, &headers, columns)?;
    let (mut rows, mut record) =
        (reader(Cursor::new(head).chain(bytes).chain(END_MARK).take(READ_LIMIT), separator), ByteRecord::new());
    for index in 0.. {
        rows.get_mut().set_limit(READ_LIMIT);
        let has_row = rows.read_byte_record(&mut record)?;
        let line = record.position().map_or(0, csv::Position::line);
        if !has_row || record.as_slice() == &END_MARK[1..] {
            break;
        } else if record.as_slice().ends_with(END_MARK) || rows.get_ref().limit() == 0 {
            return Err(io::Error::other(format!("a quote on line {line} is never closed")));
        }
        let flow = match record.iter().map(as_text).collect::<Result<Vec<_>, _>>() {
            _ if index <= header => continue,
            Ok(cells) => table.visit(line, &cells, false, visit)?,
            Err(cause) => visit(Piece::Unreadable { name: &format!("{file}:{line}"), cause: cause.into() }),
        };
        if flow.is_break() {
            return Ok(flow);
        }
    }
    Ok(ControlFlow::Continue(()))
}
