//! A workbook's sheets as rows of cells, for input in which each row is a document.

use anydoc::Format;
use anydoc::model::{Block, inlines_to_plain_text};
use fieldmill_core::Failure;

use super::text::Writer;

/// A sheet that has cells. Each is given as it is shown, and rows that are hidden may be left out.
pub struct Sheet {
    /// `None` if the workbook shows only this sheet.
    pub name: Option<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn read_sheets(bytes: &[u8]) -> Result<Vec<Sheet>, Failure> {
    let format = Format::from_bytes(bytes).filter(|format| matches!(format, Format::Excel | Format::Ods));
    let document = super::parse(bytes, format)?;
    let (mut sheets, mut name) = (Vec::new(), None);
    for block in &document.blocks {
        match block {
            Block::Heading { content, .. } => name = Some(inlines_to_plain_text(content)),
            Block::Table(table) => {
                sheets.push(Sheet { name: name.take(), rows: Writer { document: &document }.cells(table)? })
            }
            _ => {}
        }
    }
    Ok(sheets)
}
