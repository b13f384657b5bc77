//! Excel workbooks.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::ControlFlow;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::columns::is_named;
use super::table::{HEAD_ROWS, Table};
use super::{Columns, Flow, Piece, Visit, damaged, guarded};

type Workbook = Xlsx<BufReader<File>>;

/// What a reader of the sheet sees, without its rounding. `format` is the cell's number format.
fn text(cell: &DataRef<'_>, format: &str) -> String {
    match cell {
        // Ids and postcodes are often numbers that a format pads.
        DataRef::Float(number)
            if format.len() > 1 && format.bytes().all(|byte| byte == b'0') && number.fract() == 0.0 =>
        {
            format!("{number:00$}", format.len())
        }
        DataRef::DateTime(time) if time.is_duration() || (0.0..1.0).contains(&time.as_f64()) => {
            let (sign, seconds) =
                (if time.as_f64() < 0.0 { "-" } else { "" }, (time.as_f64().abs() * 86_400.0).round() as u64);
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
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
        let (cell, style) = cells.next_cell_with_style_id().map_err(damaged)?.unzip();
        let format = style.and_then(|style| cells.styles().get(style)?.number_format.as_ref());
        let is_row_over = cell.as_ref().is_none_or(|cell| cell.get_position().0 != number);
        if is_row_over && !row.is_empty() && take(u64::from(number) + 1, std::mem::take(&mut row))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let Some(cell) = cell else { return Ok(ControlFlow::Continue(())) };
        let (column, value) = (
            cell.get_position().1.min(16_384) as usize,
            text(cell.get_value(), format.map_or("", |format| &format.format_code)),
        );
        number = cell.get_position().0;
        if !value.is_empty() {
            row.resize(row.len().max(column + 1), String::new());
            row[column] = value;
        }
    }
}

/// A script that writes formulas computes none of them, so the first rows tell.
fn check_computed(workbook: &mut Workbook, sheet: &str) -> io::Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut has_formula, mut has_value) = (false, false);
    while let Some(cell) =
        cells.next_cell_with_formula().map_err(damaged)?.filter(|cell| cell.pos.0 < 10 * HEAD_ROWS as u32)
    {
        has_formula |= cell.formula.is_some();
        has_value |= cell.formula.is_some() && cell.value != DataRef::Empty;
    }
    if has_formula && !has_value {
        return Err(io::Error::other(format!(
            "the formulas of sheet {sheet} have no values: open the file in a spreadsheet and save it"
        )));
    }
    Ok(())
}

pub(super) fn split(name: &str, file: File, columns: &Columns, visit: Visit<'_>) -> Flow {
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
            sheets.extend(Table::header_among(&head, columns).map(|header| (sheet, header, head.split_off(header))));
        }
        // Of several sheets, those with the documents' column are the input; the others are notes or lists.
        let (is_sole, has) =
            (sheets.len() == 1, |top: &[Vec<String>], name: &str| top[0].iter().any(|header| is_named(header, name)));
        let (sheets, others): (Vec<_>, Vec<_>) =
            sheets.into_iter().partition(|(.., top)| is_sole || has(top, columns.content()));
        if sheets.is_empty() {
            return Err(io::Error::other(format!(
                "cannot tell which sheet has the documents: give --sheet with one of {all}"
            )));
        }
        for (sheet, _, top) in &others {
            let model = &sheets[0].2;
            let shared = top[0].iter().filter(|header| has(model, header)).count();
            let cause = format!(
                "it has the columns of the other sheets but no `{}`: rename that column, or give --sheet",
                columns.content()
            );
            let is_like_them = shared > 0 && shared + 1 >= model[0].len() && top[0].len() == model[0].len();
            if is_like_them && visit(Piece::Unreadable { name: &format!("{name}:{sheet}"), cause }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        for (sheet, header, top) in &sheets {
            check_computed(&mut workbook, sheet)?;
            let place = if sheets.len() > 1 { format!("{name}:{sheet}") } else { name.to_owned() };
            let (table, mut index) = (Table::new(&place, top, columns)?, 0);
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
