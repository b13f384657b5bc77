//! Workbooks of Excel's old and binary formats, and OpenDocument's. They are read whole.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::ControlFlow;

use calamine::{Data, Reader, Sheet, SheetVisible, Sheets};
use fieldmill_core::MAX_DOCUMENT_BYTES;

use super::header::width;
use super::sheets::{SheetRow, Workbook};
use super::{Flow, READ_LIMIT, damaged};

/// Two libraries read the file, because one gives cells as they are shown and the other sees what is hidden.
pub(super) struct OtherWorkbook {
    shown: Vec<fieldmill_documents::Sheet>,
    stored: Sheets<Cursor<Vec<u8>>>,
}

impl OtherWorkbook {
    pub fn open(file: File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if file.take(READ_LIMIT).read_to_end(&mut bytes)? > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other(format!(
                "larger than the limit of {MAX_DOCUMENT_BYTES} bytes: save it as XLSX or CSV"
            )));
        }
        let shown = fieldmill_documents::read_sheets(&bytes).map_err(|failure| io::Error::other(failure.message))?;
        Ok(Self { shown, stored: calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(damaged)? })
    }

    fn shown_rows(&self, name: &str) -> impl Iterator<Item = (&Vec<String>, u64)> {
        let is_visible = self.sheets().iter().any(|sheet| sheet.name == name && sheet.visible == SheetVisible::Visible);
        let sheet =
            self.shown.iter().find(|sheet| sheet.name.as_ref().map_or(is_visible, |own| own.trim() == name.trim()));
        sheet.into_iter().flat_map(|sheet| sheet.rows.iter().zip(1..)).filter(|(row, _)| width(row) > 0)
    }
}

impl Workbook for OtherWorkbook {
    fn sheets(&self) -> &[Sheet] {
        self.stored.sheets_metadata()
    }

    fn rows(&mut self, sheet: &str, take: &mut dyn FnMut(SheetRow) -> Flow) -> Flow {
        for (cells, number) in self.shown_rows(sheet) {
            let shown = cells[..width(cells)].to_vec();
            if take(SheetRow { number, stored: shown.clone(), shown })?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn check(&mut self, sheet: &str) -> io::Result<()> {
        let stored = self.stored.worksheet_range(sheet).map_err(damaged)?;
        let is_filled =
            |cell: &Data| !matches!(cell, Data::Empty) && !matches!(cell, Data::String(text) if text.trim().is_empty());
        if stored.rows().filter(|row| row.iter().any(is_filled)).count() > self.shown_rows(sheet).count() {
            return Err(io::Error::other(format!(
                "sheet {sheet} has hidden rows, which this format does not give: show them, or save the file as XLSX"
            )));
        }
        Ok(())
    }
}
