//! Excel workbooks and Parquet files.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::columns::{HEAD_ROWS, Table, is_named};
use super::{Columns, Flow, Piece, Visit};

type Workbook = Xlsx<BufReader<File>>;

fn damaged(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the file is damaged, or not what its name says: {error}"))
}

fn guarded(read: impl FnOnce() -> Flow) -> Flow {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its reader gave up")))
}

fn text(cell: &DataRef<'_>) -> String {
    match cell {
        DataRef::DateTime(time) if time.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let clock = if (hour, minute, second) == (0, 0, 0) {
                String::new()
            } else {
                format!("T{hour:02}:{minute:02}:{second:02}")
            };
            format!("{year}-{month:02}-{day:02}{clock}")
        }
        other => calamine::Data::from(other.clone()).to_string(),
    }
}

/// Gives `take` each row that has a value, with its number, one at a time.
fn rows(workbook: &mut Workbook, sheet: &str, mut take: impl FnMut(u64, Vec<String>) -> Flow) -> Flow {
    let (mut cells, mut row, mut number) = (workbook.worksheet_cells_reader(sheet).map_err(damaged)?, Vec::new(), 0);
    loop {
        let cell = cells.next_cell().map_err(damaged)?;
        let is_row_over = cell.as_ref().is_none_or(|cell| cell.get_position().0 != number);
        if is_row_over && !row.is_empty() && take(u64::from(number) + 1, std::mem::take(&mut row))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let Some(cell) = cell else { return Ok(ControlFlow::Continue(())) };
        let (column, value) = (cell.get_position().1.min(16_384) as usize, text(cell.get_value()));
        number = cell.get_position().0;
        if !value.is_empty() {
            row.resize(row.len().max(column + 1), String::new());
            row[column] = value;
        }
    }
}

pub(super) fn split_workbook(name: &str, file: File, columns: &Columns, visit: Visit<'_>) -> Flow {
    guarded(|| {
        let mut workbook = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
        let listed = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let is_meant = |sheet: &&calamine::Sheet| {
            columns.sheet.as_ref().map_or(sheet.visible == SheetVisible::Visible, |name| is_named(&sheet.name, name))
        };
        let (all, mut sheets) = (workbook.sheet_names().join(", "), Vec::new());
        for sheet in listed.filter(is_meant).map(|sheet| sheet.name.clone()).collect::<Vec<_>>() {
            let mut head = Vec::new();
            let _ = rows(&mut workbook, &sheet, |_, row| {
                head.push(row);
                Ok(if head.len() < HEAD_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            sheets.extend(Table::header_among(&head, columns).map(|header| (sheet, header, head.swap_remove(header))));
        }
        // Of several sheets, those with the documents' column are the input; the others are notes or lists.
        if sheets.len() > 1 {
            sheets.retain(|(.., headers)| headers.iter().any(|header| is_named(header, columns.content())));
        }
        if sheets.is_empty() {
            return Err(io::Error::other(format!(
                "cannot tell which sheet has the documents: give --sheet with one of {all}"
            )));
        }
        for (sheet, header, headers) in &sheets {
            let place = if sheets.len() > 1 { format!("{name}:{sheet}") } else { name.to_owned() };
            let (table, mut index) = (Table::new(&place, headers, columns)?, 0);
            let take = |number, row: Vec<String>| {
                index += 1;
                if index > header + 1 { table.visit(number, &row, true, visit) } else { Ok(ControlFlow::Continue(())) }
            };
            if rows(&mut workbook, sheet, take)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}

pub(super) fn split_parquet(name: &str, file: File, columns: &Columns, visit: Visit<'_>) -> Flow {
    guarded(|| {
        let reader = SerializedFileReader::new(file).map_err(damaged)?;
        let headers: Vec<&str> =
            reader.metadata().file_metadata().schema().get_fields().iter().map(|field| field.name()).collect();
        columns.check(&headers).map_err(io::Error::other)?;
        for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(1..) {
            let bytes = serde_json::to_vec(&row.map_err(damaged)?.to_json_value())?;
            if visit(Piece::Row { file: name, line, bytes: &bytes, is_from_table: true }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}
