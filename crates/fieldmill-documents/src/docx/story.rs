//! The text of one story of a Word file: its body, a header, a footer or its notes.

use std::collections::HashMap;

use fieldmill_core::Failure;
use quick_xml::events::BytesStart;

use super::fields::Field;
use super::numbering::{ListPlace, Numbering};
use super::xml::{Relationship, broken};
use super::xml::{Tag, attribute, is_on, value, walk};
use crate::error::check_text_size;
use crate::markdown_text::table_row;
use crate::symbols::{private_symbol, symbol_font_character, symbol_of_font};

/// Word's tables have at most this many columns.
const MAX_COLUMNS: usize = 63;

/// The number of each footnote and endnote, by its kind and id. They are counted together, in the order of the text.
#[derive(Default)]
pub(super) struct Notes(HashMap<(bool, String), usize>);

impl Notes {
    fn mark(&mut self, is_endnote: bool, id: String) -> String {
        let next = self.0.len() + 1;
        format!("[^{}]", self.0.entry((is_endnote, id)).or_insert(next))
    }
}

/// How a run of text looks, where that changes what it says.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Plain,
    Struck,
    Raised,
    Hidden,
}

impl Look {
    fn marks(self) -> (&'static str, &'static str) {
        match self {
            Self::Struck => ("~~", "~~"),
            Self::Raised => ("^", " "),
            Self::Plain | Self::Hidden => ("", ""),
        }
    }
}

/// The element whose text is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Other,
    Text,
    Instruction,
}

/// A table that has been opened and not yet closed.
#[derive(Default)]
struct Table {
    row: Vec<String>,
    row_above: Vec<String>,
    /// The byte of the story's text at which the open cell starts.
    cell_start: usize,
    cell_columns: usize,
    /// The open cell is merged with the one above it.
    continues_cell: bool,
}

pub(super) struct Story<'a> {
    numbering: &'a mut Numbering,
    notes: &'a mut Notes,
    links: &'a HashMap<String, Relationship>,
    text: String,
    look: Look,
    is_in_symbol_font: bool,
    within: Within,
    list_place: ListPlace,
    tables: Vec<Table>,
    fields: Vec<Field>,
    /// How many bytes have been written to repeat merged cells.
    repeated_bytes: usize,
}

impl<'a> Story<'a> {
    pub fn new(numbering: &'a mut Numbering, notes: &'a mut Notes, links: &'a HashMap<String, Relationship>) -> Self {
        let (text, list_place, tables, fields) = Default::default();
        let look = Look::Plain;
        let within = Within::Other;
        Self {
            numbering,
            notes,
            links,
            text,
            look,
            is_in_symbol_font: false,
            within,
            list_place,
            tables,
            fields,
            repeated_bytes: 0,
        }
    }

    pub fn read(mut self, xml: &str) -> Result<String, Failure> {
        walk(xml, |tag| {
            self.list_place.note(tag);
            if let Some(field) = self.fields.last_mut() {
                field.note(tag);
            }
            match (tag, self.within, self.fields.last_mut()) {
                (Tag::Open(name, tag), ..) => self.open(name, tag),
                (Tag::Close(name), ..) => self.close(name),
                (Tag::Text(text), Within::Text, _) => {
                    for c in text.chars() {
                        match (symbol_font_character(c).filter(|_| self.is_in_symbol_font), private_symbol(c)) {
                            (Some(character), _) => self.text.push(character),
                            (None, Some(symbol)) => self.text.push_str(symbol),
                            (None, None) => self.text.push(c),
                        }
                    }
                }
                (Tag::Text(text), Within::Instruction, Some(field)) => field.instruction.push_str(text),
                (Tag::Text(_), ..) => {}
            }
        })
        .map_err(broken)?;
        check_text_size(self.repeated_bytes)?;
        Ok(self.text)
    }

    fn open(&mut self, name: &str, tag: &BytesStart<'_>) {
        match name {
            "r" => (self.look, self.is_in_symbol_font) = (Look::Plain, false),
            "rFonts" => self.is_in_symbol_font = attribute(tag, "ascii") == "Symbol",
            "strike" | "dstrike" if is_on(tag) && self.look != Look::Hidden => self.look = Look::Struck,
            "vanish" if is_on(tag) => self.look = Look::Hidden,
            "vertAlign" if value(tag) == "superscript" && self.look == Look::Plain => self.look = Look::Raised,
            "t" if self.look != Look::Hidden => {
                self.within = Within::Text;
                self.text.push_str(self.look.marks().0);
            }
            "tab" | "ptab" => self.text.push('\t'),
            "br" | "cr" => self.text.push('\n'),
            "noBreakHyphen" => self.text.push('-'),
            // This is the sign of a sum, a product or an accent in an equation.
            "chr" => self.text += &value(tag),
            "sym" => self.text += &symbol(tag),
            _ if let Some(start) = equation_part(name) => self.text.push_str(start),
            "footnoteReference" | "endnoteReference" => {
                self.text += &self.notes.mark(name.starts_with("end"), attribute(tag, "id"));
            }
            // The notes that have a type are the lines that part notes from the page.
            "footnote" | "endnote" if ["", "normal"].contains(&&*attribute(tag, "type")) => {
                self.text += &(self.notes.mark(name == "endnote", attribute(tag, "id")) + ": ");
            }
            "instrText" => self.within = Within::Instruction,
            "fldSimple" => self.begin_field(attribute(tag, "instr")),
            "hyperlink" => {
                let address = self.links.get(&attribute(tag, "id")).map_or("", |link| &link.target);
                let anchor = Some(attribute(tag, "anchor")).filter(|anchor| !anchor.is_empty() && !address.is_empty());
                self.begin_field(format!(
                    "HYPERLINK \"{address}{}\"",
                    anchor.map_or(String::new(), |name| format!("#{name}"))
                ));
            }
            "fldChar" => match &*attribute(tag, "fldCharType") {
                "begin" => self.begin_field(String::new()),
                "end" => self.end_field(),
                _ => {}
            },
            "tbl" => self.tables.push(Table::default()),
            _ => self.open_in_table(name, tag),
        }
    }

    fn open_in_table(&mut self, name: &str, tag: &BytesStart<'_>) {
        let Some(table) = self.tables.last_mut() else { return };
        let columns = || value(tag).parse().unwrap_or(0).min(MAX_COLUMNS);
        match name {
            "tc" => (table.cell_start, table.cell_columns, table.continues_cell) = (self.text.len(), 1, false),
            "gridSpan" => table.cell_columns = columns().max(1),
            "gridBefore" => table.row.resize(columns(), String::new()),
            "vMerge" => table.continues_cell = value(tag) != "restart",
            _ => {}
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "t" if self.within == Within::Text => self.text.push_str(self.look.marks().1),
            "pPr" => {
                if let Some(label) = self.numbering.next_label(&std::mem::take(&mut self.list_place)) {
                    self.text.extend([&label, " "]);
                }
            }
            "p" if !self.text.is_empty() && !self.text.ends_with('\n') => self.text.push('\n'),
            "fldSimple" | "hyperlink" => self.end_field(),
            _ if equation_part(name).is_some() => self.text.push(')'),
            "deg" if !self.text.ends_with('(') => self.text.push_str(", "),
            "tc" => self.end_cell(),
            "tr" => {
                if let Some(table) = self.tables.last_mut() {
                    table.row_above = std::mem::take(&mut table.row);
                    self.text += &table_row(&table.row_above);
                }
            }
            "tbl" => _ = self.tables.pop(),
            _ => {}
        }
        self.within = Within::Other;
    }

    /// Takes the text from `start` on. A field may have begun in a cell whose text has been taken since.
    fn take_from(&mut self, start: usize) -> String {
        self.text.split_off(self.text.floor_char_boundary(start))
    }

    fn begin_field(&mut self, instruction: String) {
        self.fields.push(Field::at(self.text.len(), instruction));
    }

    fn end_field(&mut self) {
        if let Some(field) = self.fields.pop() {
            let result = self.take_from(field.start);
            self.text += &field.shown(result);
        }
    }

    fn end_cell(&mut self) {
        let Some(mut table) = self.tables.pop() else { return };
        let mut text = self.take_from(table.cell_start);
        if let Some(above) =
            table.row_above.get(table.row.len()).filter(|_| table.continues_cell && text.trim().is_empty())
        {
            self.repeated_bytes += above.len();
            if check_text_size(self.repeated_bytes).is_ok() {
                text.clone_from(above);
            }
        }
        table.row.push(text);
        table.row.resize(table.row.len() + table.cell_columns.saturating_sub(1), String::new());
        self.tables.push(table);
    }
}

/// What opens a part of an equation. Without it, a half would read as 12.
fn equation_part(name: &str) -> Option<&'static str> {
    match name {
        "num" => Some("("),
        "den" => Some("/("),
        "sup" => Some("^("),
        "sub" => Some("_("),
        "rad" => Some("√("),
        _ => None,
    }
}

fn symbol(tag: &BytesStart<'_>) -> String {
    let code = u32::from_str_radix(&attribute(tag, "char"), 16).unwrap_or(0);
    symbol_of_font(&attribute(tag, "font"), code)
}
