//! CSV, TSV and Excel workbooks. Text stays text: no cell runs as a formula.

use std::io::{self, Write};

use rust_xlsxwriter::{ExcelDateTime, Format, XlsxError};
use serde_json::Value;

use super::layout::{Column, Type, text};
use super::{Sink, decimal};

/// Excel's limit on the rows of a sheet, including the header.
const SHEET_ROWS: u32 = 1_048_576;

pub(super) struct Delimited<W: Write>(csv::Writer<W>);

/// Keeps a text from running as a formula. A spreadsheet runs a cell that starts with one of the signs below, quoted or
/// not.
fn defused(text: String) -> String {
    let is_negative_number =
        text.strip_prefix('-').is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'));
    let could_run = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_negative_number;
    if could_run { format!("'{text}") } else { text }
}

impl<W: Write> Delimited<W> {
    pub fn new(out: W, separator: u8, columns: &[Column]) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        writer.write_record(columns.iter().map(|column| defused(column.name.clone())))?;
        Ok(Self(writer))
    }
}

impl<W: Write> Sink for Delimited<W> {
    fn write(&mut self, cells: Vec<Value>) -> io::Result<()> {
        let cell = |value| match value {
            Value::Null => String::new(),
            Value::String(text) => defused(text),
            other => other.to_string(),
        };
        Ok(self.0.write_record(cells.into_iter().map(cell))?)
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) struct Workbook<'a, W> {
    out: W,
    columns: &'a [Column],
    workbook: rust_xlsxwriter::Workbook,
    next_row: u32,
    date: Format,
}

impl<'a, W> Workbook<'a, W> {
    pub fn new(out: W, columns: &'a [Column]) -> Self {
        Self {
            out,
            columns,
            workbook: Default::default(),
            next_row: SHEET_ROWS,
            date: Format::new().set_num_format("yyyy-mm-dd"),
        }
    }

    fn add_sheet(&mut self) -> Result<(), XlsxError> {
        let sheet = self.workbook.add_worksheet_with_constant_memory()?.set_freeze_panes(1, 0)?;
        sheet.write_row_with_format(0, 0, self.columns.iter().map(|column| &column.name), &Format::new().set_bold())?;
        self.next_row = 1;
        Ok(())
    }

    fn add_row(&mut self, cells: Vec<Value>) -> Result<(), XlsxError> {
        if self.next_row == SHEET_ROWS {
            self.add_sheet()?;
        }
        let row = self.next_row;
        let sheet = self.workbook.worksheets_mut().last_mut().expect("one has just been added");
        for ((value, Column { kind, .. }), column) in cells.into_iter().zip(self.columns).zip(0..) {
            let date = value
                .as_str()
                // Excel's calendar is wrong before March 1900.
                .filter(|text| *kind == Type::Date && *text >= "1900-03")
                .and_then(|text| ExcelDateTime::parse_from_str(text).ok());
            let number = match kind {
                Type::Decimal(_) => decimal::for_spreadsheet(&value),
                // Excel keeps 15 digits.
                Type::Integer | Type::Number => value.as_f64().filter(|number| number.abs() < 1e15),
                _ => None,
            };
            match (value, date, number) {
                (Value::Null, ..) => continue,
                (_, Some(date), _) => sheet.write_datetime_with_format(row, column, date, &self.date),
                (_, _, Some(number)) => sheet.write_number(row, column, number),
                (Value::Bool(truth), ..) => sheet.write_boolean(row, column, truth),
                (other, ..) => sheet.write_string(row, column, text(other)),
            }?;
        }
        self.next_row += 1;
        Ok(())
    }
}

impl<W: Write + Send> Sink for Workbook<'_, W> {
    fn write(&mut self, cells: Vec<Value>) -> io::Result<()> {
        let id = cells[0].clone();
        self.add_row(cells).map_err(|error| {
            io::Error::other(format!("the result {id} does not fit a workbook: {error} Export CSV or Parquet."))
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.workbook.worksheets().is_empty() {
            self.add_sheet().map_err(io::Error::other)?;
        }
        self.workbook.save_to_writer(&mut self.out).map_err(io::Error::other)
    }
}
