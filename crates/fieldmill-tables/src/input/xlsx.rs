//! Excel's present format, read one row at a time.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::ops::ControlFlow;

use calamine::{DataRef, Dimensions, Reader, Sheet, SheetType, SheetVisible, Xlsx};
use fieldmill_documents::{SheetRow, with_sign};
use ssfmt::{FormatOptions, NumberFormat};

use super::flow::{Flow, damaged};
use super::header::HEAD_ROWS;
use super::sheets::{SheetName, Workbook};

const MAX_COLUMNS: u32 = 16_384;

pub(super) struct XlsxWorkbook {
    file: Xlsx<BufReader<File>>,
    /// Each sheet's cells that span several rows, from the top down. The file lists them after all its rows.
    merged: HashMap<String, Vec<Dimensions>>,
    /// The parsed number formats by code. An entry is `None` if the code changes nothing, or would hide digits behind
    /// an exponent.
    formats: HashMap<String, Option<NumberFormat>>,
}

impl XlsxWorkbook {
    pub fn open(file: File) -> io::Result<Self> {
        Ok(Self {
            file: Xlsx::new(BufReader::new(file)).map_err(damaged)?,
            merged: HashMap::new(),
            formats: HashMap::new(),
        })
    }
}

/// A cell's value without its number format. Dates are in ISO form, which a model cannot misread.
fn stored(cell: &DataRef<'_>, format: &str) -> String {
    match cell {
        // Ids and postcodes are often numbers that a format pads.
        DataRef::Float(number)
            if format.len() > 1 && format.bytes().all(|byte| byte == b'0') && number.fract() == 0.0 =>
        {
            format!("{number:00$}", format.len())
        }
        DataRef::DateTime(time) if time.is_duration() || (0.0..1.0).contains(&time.as_f64()) => {
            let sign = if time.as_f64() < 0.0 { "-" } else { "" };
            let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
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

/// A number or a text as a spreadsheet shows it. `None` if that is how it is stored.
fn shown(cell: &DataRef<'_>, code: &str, formats: &mut HashMap<String, Option<NumberFormat>>) -> Option<String> {
    if !formats.contains_key(code) {
        let is_plain = ["", "General", "@"].contains(&code) || code.contains("E+") || code.contains("E-");
        formats.insert(code.to_owned(), NumberFormat::parse(code).ok().filter(|_| !is_plain));
    }
    let format = formats[code].as_ref();
    let options = FormatOptions::default();
    let text = match (cell, format) {
        (DataRef::Float(number), Some(format)) => {
            let text = format.try_format(rounding_up(*number), &options).ok()?;
            with_sign(text.trim().to_owned(), *number)
        }
        // A spreadsheet shows 15 digits, which hides the error of a sum such as 0.1 + 0.2.
        (DataRef::Float(number), None) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse::<f64>().ok()?.to_string()
        }
        (DataRef::SharedString(text), Some(format)) => format.format_text(text, &options),
        (DataRef::String(text), Some(format)) => format.format_text(text, &options),
        _ => return None,
    };
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A spreadsheet rounds halves away from zero, and shows 1.005 as 1.01 although the nearest double is a little less.
fn rounding_up(number: f64) -> f64 {
    // In a longer number, the step would reach the digits that are shown.
    if number.abs() < 1e12 { number * (1.0 + 2.0 * f64::EPSILON) } else { number }
}

/// Repeats each merged cell in the first of its columns, in every row that it spans.
struct MergedCells<'a> {
    coming: &'a [Dimensions],
    /// The merged cells that are still open, each with its last row, its column and its text.
    open: Vec<(u32, usize, String)>,
}

impl MergedCells<'_> {
    fn fill(&mut self, index: u32, row: &mut SheetRow) {
        self.open.retain(|(last, ..)| *last >= index);
        for (_, column, text) in &self.open {
            row.set(*column, None, Some(text.clone()));
        }
        let (begun, coming) = self.coming.split_at(self.coming.partition_point(|merged| merged.start.0 <= index));
        self.coming = coming;
        for merged in begun.iter().filter(|merged| merged.start.0 == index) {
            if let Some(text) = row.shown.get(merged.start.1 as usize).filter(|text| !text.is_empty()) {
                self.open.push((merged.end.0, merged.start.1 as usize, text.clone()));
            }
        }
    }
}

impl Workbook for XlsxWorkbook {
    fn sheets(&self) -> Vec<SheetName> {
        let named =
            |sheet: &Sheet| SheetName { name: sheet.name.clone(), is_visible: sheet.visible == SheetVisible::Visible };
        self.file.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).map(named).collect()
    }

    fn rows(&mut self, sheet: &str, take: &mut dyn FnMut(SheetRow) -> Flow) -> Flow {
        if !self.merged.contains_key(sheet) {
            let mut merged = self.file.merge_cells_by_sheet_name(sheet).map_err(damaged)?;
            merged.retain(|merged| merged.end.0 > merged.start.0);
            merged.sort_by_key(|merged| merged.start);
            self.merged.insert(sheet.to_owned(), merged);
        }
        let mut merged = MergedCells { coming: &self.merged[sheet], open: Vec::new() };
        let mut cells = self.file.worksheet_cells_reader(sheet).map_err(damaged)?;
        let mut row = SheetRow::default();
        let mut index = 0;
        loop {
            let (cell, style) = cells.next_cell_with_style_id().map_err(damaged)?.unzip();
            let is_row_over = cell.as_ref().is_none_or(|cell| cell.get_position().0 != index);
            if is_row_over && !row.shown.is_empty() {
                row.number = u64::from(index) + 1;
                merged.fill(index, &mut row);
                if take(std::mem::take(&mut row))?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            let Some(cell) = cell else { return Ok(ControlFlow::Continue(())) };
            let format = style.and_then(|style| cells.styles().get(style)?.number_format.as_ref());
            let code = format.map_or("", |format| &format.format_code);
            let value = stored(cell.get_value(), code);
            index = cell.get_position().0;
            if !value.is_empty() {
                let column = cell.get_position().1.min(MAX_COLUMNS) as usize;
                row.set(column, Some(value), shown(cell.get_value(), code, &mut self.formats));
            }
        }
    }

    /// Checks for formulas that were never computed. A script that writes formulas computes none, so the first rows
    /// tell.
    fn check(&mut self, sheet: &str) -> io::Result<()> {
        let mut cells = self.file.worksheet_cells_reader(sheet).map_err(damaged)?;
        let mut has_formula = false;
        let mut has_value = false;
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
}
