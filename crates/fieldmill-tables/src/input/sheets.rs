//! Workbooks of any format: which of their sheets hold the documents.

use std::io;
use std::ops::ControlFlow;

use fieldmill_documents::SheetRow;

use super::columns::is_named;
use super::flow::Flow;
use super::header::{HEAD_ROWS, likeliest_row};
use super::piece::Visit;
use super::table::Table;
use super::{InputOptions, Piece};

const ONE_DOCUMENT: &str = "to read the workbook as one document, give --whole-files";

pub(super) struct SheetName {
    pub name: String,
    pub is_visible: bool,
}

pub(super) trait Workbook {
    /// Lists the sheets that hold cells, and not a chart or a macro.
    fn sheets(&self) -> Vec<SheetName>;

    /// Gives `take` each row that has a value, one at a time.
    fn rows(&mut self, sheet: &str, take: &mut dyn FnMut(SheetRow) -> Flow) -> Flow;

    /// Refuses a sheet whose rows would not all be given, or not with their values.
    fn check(&mut self, sheet: &str) -> io::Result<()>;
}

/// The first rows of a sheet that has any.
struct Head {
    sheet: String,
    rows: Vec<Vec<String>>,
    /// The index of the likeliest header, and its cells as they are stored.
    at: usize,
    header: Vec<String>,
}

impl Head {
    fn has(&self, name: &str) -> bool {
        self.header.iter().any(|header| is_named(header, name))
    }
}

fn heads(workbook: &mut dyn Workbook, options: &InputOptions) -> io::Result<Vec<Head>> {
    let is_meant =
        |sheet: &SheetName| options.sheet.as_ref().map_or(sheet.is_visible, |name| is_named(&sheet.name, name));
    let names: Vec<String> = workbook.sheets().into_iter().filter(is_meant).map(|sheet| sheet.name).collect();
    let mut heads = Vec::new();
    for sheet in names {
        let mut rows = Vec::new();
        let mut stored = Vec::new();
        let _ = workbook.rows(&sheet, &mut |row| {
            rows.push(row.shown);
            stored.push(row.stored);
            Ok(if rows.len() < HEAD_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if let Some(at) = likeliest_row(&stored, &options.columns) {
            heads.push(Head { sheet, rows, at, header: stored.swap_remove(at) });
        }
    }
    Ok(heads)
}

pub(super) fn split(name: &str, workbook: &mut dyn Workbook, options: &InputOptions, visit: Visit<'_>) -> Flow {
    // Of several sheets, those with the documents' column are the input; the others are notes or lists.
    let heads = heads(workbook, options)?;
    let is_sole = heads.len() == 1;
    let (sheets, others): (Vec<Head>, Vec<Head>) =
        heads.into_iter().partition(|head| is_sole || head.has(options.columns.content(&head.header)));
    let Some(model) = sheets.first() else {
        let all: Vec<String> = workbook.sheets().into_iter().map(|sheet| sheet.name).collect();
        return Err(io::Error::other(format!(
            "cannot tell which sheet has the documents: give --sheet with one of {}; {ONE_DOCUMENT}",
            all.join(", ")
        )));
    };
    for Head { sheet, header, .. } in &others {
        let shared = header.iter().filter(|name| model.has(name)).count();
        let cause = format!(
            "it has the columns of the other sheets but no `{}`: rename that column, or give --sheet",
            options.columns.content(&model.header)
        );
        let is_like_them = shared > 0 && shared + 1 >= model.header.len() && header.len() == model.header.len();
        if is_like_them && visit(Piece::Unreadable { name: &format!("{name}:{sheet}"), cause }).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    for head in &sheets {
        workbook.check(&head.sheet)?;
        let place = if sheets.len() > 1 { format!("{name}:{}", head.sheet) } else { name.to_owned() };
        let table = Table::new(&place, &head.rows, head.at, &head.header, options);
        let table = table.map_err(|error| io::Error::other(format!("{error}; {ONE_DOCUMENT}")))?;
        let mut index = 0;
        let mut take = |row: SheetRow| {
            index += 1;
            if index <= table.first_row {
                return Ok(ControlFlow::Continue(()));
            }
            table.visit(row.number, &row.shown, Some(&row.stored[..]).filter(|stored| *stored != row.shown), visit)
        };
        if workbook.rows(&head.sheet, &mut take)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
