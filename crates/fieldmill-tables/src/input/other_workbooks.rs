//! Workbooks of Excel's old and binary formats, and OpenDocument's. They are read whole.

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;

use fieldmill_core::MAX_DOCUMENT_BYTES;
use fieldmill_documents::{Sheet, SheetRow, read_sheets};

use super::flow::{Flow, READ_LIMIT};
use super::sheets::{SheetName, Workbook};

pub(super) struct OtherWorkbook(Vec<Sheet>);

impl OtherWorkbook {
    pub fn open(file: File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if file.take(READ_LIMIT).read_to_end(&mut bytes)? > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other(format!(
                "larger than the limit of {MAX_DOCUMENT_BYTES} bytes: save it as XLSX or CSV"
            )));
        }
        read_sheets(&bytes).map(Self).map_err(|failure| io::Error::other(failure.message))
    }

    fn sheet(&self, name: &str) -> Option<&Sheet> {
        self.0.iter().find(|sheet| sheet.name == name)
    }
}

impl Workbook for OtherWorkbook {
    fn sheets(&self) -> Vec<SheetName> {
        self.0.iter().map(|sheet| SheetName { name: sheet.name.clone(), is_visible: sheet.is_visible }).collect()
    }

    fn rows(&mut self, sheet: &str, take: &mut dyn FnMut(SheetRow) -> Flow) -> Flow {
        for row in self.sheet(sheet).into_iter().flat_map(|sheet| &sheet.rows) {
            if take(row.clone())?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn check(&mut self, sheet: &str) -> io::Result<()> {
        if self.sheet(sheet).is_some_and(|sheet| sheet.has_hidden_rows) {
            return Err(io::Error::other(format!(
                "sheet {sheet} has hidden rows, which this format does not give: show them, or save the file as XLSX"
            )));
        }
        Ok(())
    }
}
