//! Word's fields: links, and the checkboxes and dropdowns of forms, whose state is in no run of text.

use super::xml::{Tag, is_on, value};
use crate::markdown_text::link;
use crate::symbols::checkbox;

/// A field that has begun and not yet ended.
#[derive(Default)]
pub(super) struct Field {
    /// The byte of the story's text at which the field's result starts.
    pub start: usize,
    /// The field's code, such as `HYPERLINK "https://example.com"`.
    pub instruction: String,
    is_checkbox: bool,
    is_ticked: Option<bool>,
    entries: Vec<String>,
    chosen: Option<usize>,
    /// The state of a checkbox or a dropdown that nobody has touched.
    default: usize,
}

impl Field {
    pub fn at(start: usize, instruction: String) -> Self {
        Self { start, instruction, ..Self::default() }
    }

    pub fn note(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Open("checkBox", _) => self.is_checkbox = true,
            Tag::Open("checked", tag) => self.is_ticked = Some(is_on(tag)),
            Tag::Open("default", tag) => self.default = value(tag).parse().unwrap_or(is_on(tag).into()),
            Tag::Open("result", tag) => self.chosen = value(tag).parse().ok(),
            Tag::Open("listEntry", tag) => self.entries.push(value(tag)),
            _ => {}
        }
    }

    /// What stands in the text for the field, given the result that the file holds for it.
    pub fn shown(self, result: String) -> String {
        if self.is_checkbox {
            return format!("{} ", checkbox(self.is_ticked.unwrap_or(self.default == 1)));
        } else if let Some(entry) = self.entries.get(self.chosen.unwrap_or(self.default)) {
            return entry.clone();
        }
        let arguments = self.instruction.trim().strip_prefix("HYPERLINK").map(str::trim_start);
        // A link whose arguments start with a switch leads to a place in the document itself.
        let address = arguments.filter(|arguments| !arguments.starts_with('\\')).and_then(|arguments| {
            arguments.strip_prefix('"').map_or(arguments.split(' ').next(), |quoted| quoted.split('"').next())
        });
        match address.filter(|address| !address.is_empty()) {
            Some(address) => link(&result, address),
            None => result,
        }
    }
}
