//! A workbook's sheets as rows of cells.
//!
//! Two libraries read the file. One gives the cells as they are shown. The other gives them as they are stored, and so
//! sees hidden rows, the signs that a format shows only by colour, and formulas that were never computed.

use std::io::Cursor;

use anydoc::Format;
use anydoc::model::{Block, CellSlot, Document, Table, inlines_to_plain_text};
use calamine::{Data, DataRef, Reader, SheetType, SheetVisible, Sheets};
use fieldmill_core::Failure;
use fieldmill_core::spelling::CurrencyMark;

use super::extras;
use super::text::Writer;
use crate::error::damaged;
use crate::markdown_text::table_row;

pub struct Sheet {
    pub name: String,
    pub is_visible: bool,
    /// The rows that are visible and have a cell.
    pub rows: Vec<SheetRow>,
    pub has_hidden_rows: bool,
    has_formula_without_value: bool,
}

#[derive(Clone, Default)]
pub struct SheetRow {
    pub number: u64,
    /// The cells as a reader of the sheet sees them.
    pub shown: Vec<String>,
    /// The cells without their formats. A merged cell appears only in its first row.
    pub stored: Vec<String>,
}

impl SheetRow {
    /// Sets a cell. If `shown` is `None`, the cell is shown as it is stored.
    pub fn set(&mut self, column: usize, stored: Option<String>, shown: Option<String>) {
        let shown = shown.or_else(|| stored.clone());
        for (cells, text) in [(&mut self.shown, shown), (&mut self.stored, stored)] {
            if let Some(text) = text {
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = text;
            }
        }
    }
}

/// A number as it is shown, with a minus sign where its format marks it as negative only by a colour.
pub fn with_sign(shown: String, number: f64) -> String {
    let is_zero = !shown.contains(|c| ('1'..='9').contains(&c));
    let rest = shown.replace(|c: char| c.is_numeric() || c.is_whitespace() || ".,'%".contains(c), "");
    let is_bare = rest.is_empty() || CurrencyMark::of(&rest).is_some();
    if number < 0.0 && !is_zero && is_bare { format!("-{shown}") } else { shown }
}

pub(super) fn is_workbook(format: Format) -> bool {
    matches!(format, Format::Excel | Format::Ods)
}

pub fn read_sheets(bytes: &[u8]) -> Result<Vec<Sheet>, Failure> {
    sheets_of(&super::parse(bytes, Format::from_bytes(bytes).filter(|format| is_workbook(*format)))?, bytes)
}

/// Writes a workbook that is one document.
pub(super) fn append(reader: &mut crate::reader::Reader, document: &Document, bytes: &[u8]) -> Result<(), Failure> {
    let mut sheets = sheets_of(document, bytes)?;
    sheets.retain(|sheet| sheet.is_visible && !sheet.rows.is_empty());
    extras::note(reader, bytes)?;
    let are_named = document.blocks.iter().any(|block| matches!(block, Block::Heading { .. }));
    for sheet in sheets {
        if are_named {
            reader.write(&format!("## {}\n", sheet.name))?;
        }
        let columns = sheet.rows.iter().map(|row| row.shown.len()).max().unwrap_or(0);
        for mut row in sheet.rows {
            row.shown.resize(columns, String::new());
            reader.write(&table_row(&row.shown))?;
        }
        if sheet.has_formula_without_value {
            reader.parsed.unread.push(format!("the formulas of sheet {}, which have no values", sheet.name));
        }
    }
    Ok(())
}

fn sheets_of(document: &Document, bytes: &[u8]) -> Result<Vec<Sheet>, Failure> {
    let broken = |error| damaged(format_args!("the file is damaged: {error}"));
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(broken)?;
    let mut tables = Vec::new();
    let mut heading = None;
    for block in &document.blocks {
        match block {
            Block::Heading { content, .. } => heading = Some(inlines_to_plain_text(content)),
            Block::Table(table) => tables.push((heading.take(), table)),
            _ => {}
        }
    }
    let mut sheets = Vec::new();
    for calamine::Sheet { name, typ, visible } in workbook.sheets_metadata().to_owned() {
        if typ != SheetType::WorkSheet {
            continue;
        }
        let is_visible = visible == SheetVisible::Visible;
        let stored = stored_cells(&mut workbook, &name).map_err(broken)?;
        // A sheet has no heading if it is the only one that is shown.
        let own = tables.iter().position(|(heading, _)| match heading {
            Some(heading) => heading.trim() == name.trim(),
            None => is_visible && !stored.rows.is_empty(),
        });
        let rows = match own {
            Some(index) => rows_of(document, tables.remove(index).1, &stored.rows)?,
            None => Vec::new(),
        };
        let has_hidden_rows = stored.rows.len() > rows.len();
        let has_formula_without_value = stored.has_formula_without_value;
        sheets.push(Sheet { name, is_visible, rows, has_hidden_rows, has_formula_without_value });
    }
    match tables.first() {
        Some(_) => Err(damaged("the file is damaged: it has cells that belong to none of its sheets")),
        None => Ok(sheets),
    }
}

#[derive(Default)]
struct StoredCells {
    /// The rows and cells that are filled. Empty ones are left out.
    rows: Vec<Vec<Data>>,
    last_row: Option<usize>,
    has_formula_without_value: bool,
}

impl StoredCells {
    fn add(&mut self, row: usize, cell: Data) {
        if cell == Data::Empty || matches!(&cell, Data::String(text) if text.trim().is_empty()) {
            return;
        }
        match self.rows.last_mut().filter(|_| self.last_row == Some(row)) {
            Some(cells) => cells.push(cell),
            None => self.rows.push(vec![cell]),
        }
        self.last_row = Some(row);
    }
}

fn stored_cells(workbook: &mut Sheets<Cursor<&[u8]>>, sheet: &str) -> Result<StoredCells, calamine::Error> {
    let mut stored = StoredCells::default();
    if let Sheets::Xlsx(workbook) = workbook {
        let mut cells = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula()? {
            stored.has_formula_without_value |= cell.formula.is_some() && cell.value == DataRef::Empty;
            stored.add(cell.pos.0 as usize, cell.value.into());
        }
    } else {
        for (row, _, cell) in workbook.worksheet_range(sheet)?.used_cells() {
            stored.add(row, cell.clone());
        }
    }
    Ok(stored)
}

/// The libraries count rows and columns differently, so their filled cells are paired in order where they find as many.
fn rows_of(document: &Document, table: &Table, stored: &[Vec<Data>]) -> Result<Vec<SheetRow>, Failure> {
    let mut shown: Vec<_> = Writer { document }.cells(table)?.into_iter().zip(&table.grid).zip(1..).collect();
    shown.retain(|((cells, _), _)| cells.iter().any(|cell| !cell.trim().is_empty()));
    let mut stored = if stored.len() == shown.len() { stored.iter() } else { [].iter() };
    let mut rows = Vec::new();
    for ((cells, slots), number) in shown {
        let mut filled: Vec<_> = cells.into_iter().zip(slots).enumerate().collect();
        filled.retain(|(_, (text, _))| !text.trim().is_empty());
        let own = filled.iter().filter(|(_, (_, slot))| matches!(slot, CellSlot::Origin(_))).count();
        let mut values = stored.next().filter(|values| values.len() == own).into_iter().flatten();
        let mut row = SheetRow { number, ..SheetRow::default() };
        for (column, (text, slot)) in filled {
            if !matches!(slot, CellSlot::Origin(_)) {
                row.set(column, None, Some(text));
            } else if let Some(number) = values.next().and_then(number_in) {
                row.set(column, Some(number.to_string()), Some(with_sign(text, number)));
            } else {
                row.set(column, Some(text), None);
            }
        }
        rows.push(row);
    }
    Ok(rows)
}

fn number_in(cell: &Data) -> Option<f64> {
    match cell {
        Data::Float(number) => Some(*number),
        Data::Int(number) => Some(*number as f64),
        _ => None,
    }
}
