//! A parsed Office file as text. It has the marks that a Word file's text has, and nothing in it is escaped.

use anydoc::model::{Block, CellSlot, Document, Inline, LinkTarget, List, Table};
use fieldmill_core::Failure;
use fieldmill_core::spelling::MINUS_SIGNS;

use super::doc_looks::TAB;
use crate::error::check_text_size;
use crate::markdown_text::{link, table_row};
use crate::symbols::{checkbox, private_symbol, symbol_font_character};

pub(super) fn of(document: &Document) -> Result<String, Failure> {
    let writer = Writer { document };
    let mut text = writer.blocks(&document.blocks)?;
    for (note, number) in document.notes.iter().zip(1..) {
        text += &format!("[^{number}]: {}", writer.blocks(&note.blocks)?);
    }
    Ok(text)
}

pub(super) struct Writer<'a> {
    pub document: &'a Document,
}

impl Writer<'_> {
    fn blocks(&self, blocks: &[Block]) -> Result<String, Failure> {
        let mut text = String::new();
        for block in blocks {
            let own = match block {
                Block::Heading { level, content, .. } => {
                    format!("{} {}", "#".repeat(usize::from(*level).clamp(1, 6)), self.inlines(content))
                }
                Block::Paragraph(content) => self.inlines(content),
                Block::List(list) => self.list(list)?,
                Block::Table(table) => {
                    let rows = self.cells(table)?.into_iter().filter(|row| row.iter().any(|cell| !cell.is_empty()));
                    rows.map(|row| table_row(&row)).collect()
                }
                Block::BlockQuote(quoted) => self.blocks(quoted)?.lines().map(|line| format!("> {line}\n")).collect(),
                Block::CodeBlock { text, .. } | Block::Math(text) => text.clone(),
                Block::Rule => String::new(),
            };
            if !own.trim().is_empty() {
                text.extend([own.trim_end(), "\n"]);
            }
        }
        Ok(text)
    }

    fn list(&self, list: &List) -> Result<String, Failure> {
        let mut text = String::new();
        for (item, number) in list.items.iter().zip(list.start..) {
            let marker = item.marker_label.clone().unwrap_or_else(|| list.marker.label(number));
            let marker = marker.trim_end_matches(TAB);
            text += &format!("{marker} {}\n", self.blocks(&item.blocks)?.trim_end().replace('\n', "\n  "));
        }
        Ok(text)
    }

    /// A merged cell stands in its first column, in every row that it spans and that has a cell of its own.
    pub fn cells(&self, table: &Table) -> Result<Vec<Vec<String>>, Failure> {
        let mut rows = Vec::<Vec<String>>::new();
        let mut bytes = 0;
        for slots in &table.grid {
            let has_own = slots.iter().any(|slot| matches!(slot, CellSlot::Origin(cell) if !cell.is_empty()));
            let mut row = Vec::new();
            for (column, slot) in slots.iter().enumerate() {
                let text = match slot {
                    CellSlot::Origin(cell) => self.blocks(&cell.blocks)?.trim_end().to_owned(),
                    CellSlot::Covered { origin_row, origin_col } if has_own && *origin_col == column => {
                        rows.get(*origin_row).and_then(|origin| origin.get(column)).cloned().unwrap_or_default()
                    }
                    CellSlot::Covered { .. } => String::new(),
                };
                bytes += text.len();
                check_text_size(bytes)?;
                row.push(text);
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn inlines(&self, inlines: &[Inline]) -> String {
        let mut line = String::new();
        let mut is_italic = false;
        for inline in inlines {
            // Raised text has been made italic, and its digits are no part of the number beside it.
            if let Inline::Text { text, style } = inline {
                if style.italic != is_italic
                    && line.ends_with(char::is_numeric)
                    && text.trim_start_matches(MINUS_SIGNS).starts_with(char::is_numeric)
                {
                    line.push(if style.italic { '^' } else { ' ' });
                }
                is_italic = style.italic;
            }
            match inline {
                Inline::Text { text, style } if style.strike => line.extend(["~~", text, "~~"]),
                Inline::Text { text, .. } | Inline::Math(text) => line.push_str(text),
                Inline::Link { content, target: LinkTarget::External(address) } => {
                    line += &link(&self.inlines(content), address)
                }
                Inline::Link { content, .. } => line += &self.inlines(content),
                Inline::NoteRef(id) => {
                    if let Some(index) = self.document.notes.iter().position(|note| note.id == *id) {
                        line += &format!("[^{}]", index + 1);
                    }
                }
                Inline::LineBreak => line.push('\n'),
                Inline::Checkbox(is_ticked) => line.extend([checkbox(*is_ticked), " "]),
                Inline::Image { .. } | Inline::Anchor(_) => {}
            }
        }
        let mut plain = String::new();
        for c in line.chars() {
            match (private_symbol(c), symbol_font_character(c)) {
                _ if c == TAB => plain.push('\t'),
                (Some(symbol), _) => plain.push_str(symbol),
                (None, Some(character)) if c >= '\u{f000}' => plain.push(character),
                _ => plain.push(c),
            }
        }
        plain
    }
}
