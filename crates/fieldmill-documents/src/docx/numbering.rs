//! The numbers of lists and clauses. A Word file holds only the rules for them, and Word counts as it shows the text.

use std::collections::HashMap;

use anydoc::model::MarkerKind;

use super::xml::{Tag, attribute, is_on, value, walk};
use crate::symbols::private_symbol;

const LEVELS: usize = 9;
/// Styles can be based on each other in a circle.
const MAX_STYLE_DEPTH: usize = 32;
/// Real labels are a few words, and each paragraph repeats its own.
const MAX_LABEL_BYTES: usize = 100;

/// What a paragraph or a style says about its place in a list.
#[derive(Clone, Default)]
pub(super) struct ListPlace {
    /// The paragraph's style, or the style that this one is based on.
    pub style: Option<String>,
    pub list: Option<String>,
    pub level: Option<usize>,
}

impl ListPlace {
    pub fn note(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Open("pStyle" | "basedOn", tag) => self.style = Some(value(tag)),
            Tag::Open("numId", tag) => self.list = Some(value(tag)),
            Tag::Open("ilvl", tag) => self.level = value(tag).parse().ok(),
            _ => {}
        }
    }
}

#[derive(Clone, Default)]
struct Level {
    start: u64,
    format: String,
    /// The label's pattern, such as `%1.%2`, where `%1` is the count of the first level.
    pattern: String,
    /// All of the pattern's counts are in plain digits.
    is_legal: bool,
    style: Option<String>,
}

/// One use of a definition. Lists of one definition count on from each other, unless they restart.
#[derive(Default)]
struct List {
    definition: String,
    own_levels: HashMap<usize, Level>,
    /// The count at which each level restarts. An entry is removed when its level is first used.
    restarts: HashMap<usize, u64>,
}

#[derive(Default)]
struct Definition {
    levels: HashMap<usize, Level>,
    /// The style whose list has the real definition.
    same_as: Option<String>,
    counts: [Option<u64>; LEVELS],
}

#[derive(Default)]
pub(super) struct Numbering {
    lists: HashMap<String, List>,
    definitions: HashMap<String, Definition>,
    styles: HashMap<String, ListPlace>,
}

impl Numbering {
    pub fn new(numbering: &str, styles: &str) -> Result<Self, quick_xml::Error> {
        let mut read = Self::default();
        let mut id = String::new();
        let mut index = 0;
        let mut is_in_list = false;
        let (mut definition, mut list, mut level) = <(Definition, List, Level)>::default();
        walk(numbering, |tag| match tag {
            Tag::Open("abstractNum", tag) => (id, is_in_list) = (attribute(tag, "abstractNumId"), false),
            Tag::Open("num", tag) => (id, is_in_list) = (attribute(tag, "numId"), true),
            Tag::Open("abstractNumId", tag) => list.definition = value(tag),
            Tag::Open("numStyleLink", tag) => definition.same_as = Some(value(tag)),
            Tag::Open("lvl" | "lvlOverride", tag) => index = attribute(tag, "ilvl").parse().unwrap_or(index),
            Tag::Open("startOverride", tag) => _ = list.restarts.insert(index, value(tag).parse().unwrap_or(0)),
            Tag::Open("start", tag) => level.start = value(tag).parse().unwrap_or(0),
            Tag::Open("numFmt", tag) => level.format = value(tag),
            Tag::Open("lvlText", tag) if value(tag).len() <= MAX_LABEL_BYTES => level.pattern = value(tag),
            Tag::Open("isLgl", tag) => level.is_legal = is_on(tag),
            Tag::Open("pStyle", tag) => level.style = Some(value(tag)),
            Tag::Close("lvl") if is_in_list => _ = list.own_levels.insert(index, std::mem::take(&mut level)),
            Tag::Close("lvl") => _ = definition.levels.insert(index, std::mem::take(&mut level)),
            Tag::Close("abstractNum") => _ = read.definitions.insert(id.clone(), std::mem::take(&mut definition)),
            Tag::Close("num") => _ = read.lists.insert(id.clone(), std::mem::take(&mut list)),
            _ => {}
        })?;
        let mut place = ListPlace::default();
        walk(styles, |tag| match tag {
            Tag::Open("style", tag) => (id, place) = (attribute(tag, "styleId"), ListPlace::default()),
            Tag::Close("style") => _ = read.styles.insert(id.clone(), std::mem::take(&mut place)),
            other => place.note(other),
        })?;
        Ok(read)
    }

    /// Counts the paragraph, and gives the number or bullet that stands before it.
    pub fn next_label(&mut self, own: &ListPlace) -> Option<String> {
        let lineage = std::iter::successors(Some(own), |place| self.styles.get(place.style.as_ref()?));
        let lineage: Vec<&ListPlace> = lineage.take(MAX_STYLE_DEPTH).collect();
        // The list 0 takes away the number that a style would give.
        let list_id = lineage.iter().find_map(|place| place.list.as_ref()).filter(|id| *id != "0")?;
        let Some(definition_id) = self.definition_of(list_id) else { return Some("-".into()) };
        let list = self.lists.get_mut(list_id)?;
        let definition = self.definitions.get_mut(&definition_id)?;
        let by_style = || {
            let is_linked = |level: &Level| level.style.is_some() && level.style == own.style;
            definition.levels.iter().find(|(_, level)| is_linked(level)).map(|(index, _)| *index)
        };
        let stated = || lineage.iter().find_map(|place| place.level);
        let index = own.level.or_else(by_style).or_else(stated).unwrap_or(0).min(LEVELS - 1);

        let level_at = |index| list.own_levels.get(&index).or(definition.levels.get(&index));
        let start_at = |index| level_at(index).map_or(1, |level| level.start);
        let counts = &mut definition.counts;
        let next = counts[index].map_or(start_at(index), |count| count.saturating_add(1));
        counts[index] = Some(list.restarts.remove(&index).unwrap_or(next));
        counts[index + 1..].fill(None);

        let Some(level) = level_at(index).filter(|level| level.format != "bullet") else {
            let symbol = level_at(index).and_then(|level| private_symbol(level.pattern.chars().next()?));
            return Some(symbol.filter(|symbol| symbol.starts_with('[')).unwrap_or("-").into());
        };
        let mut label = level.pattern.clone();
        for (above, count) in counts[..=index].iter_mut().enumerate() {
            let format = level_at(above).filter(|_| !level.is_legal).map_or("decimal", |level| &level.format);
            label = label.replace(&format!("%{}", above + 1), &spelt(*count.get_or_insert(start_at(above)), format));
        }
        Some(label).filter(|label| !label.is_empty())
    }

    fn definition_of(&self, list: &str) -> Option<String> {
        let own = &self.lists.get(list)?.definition;
        match &self.definitions.get(own)?.same_as {
            Some(style) => Some(self.lists.get(self.styles.get(style)?.list.as_ref()?)?.definition.clone()),
            None => Some(own.clone()),
        }
    }
}

/// Writes `count` in a numbering format. An unsupported format, such as Chinese numerals, falls back to digits.
fn spelt(count: u64, format: &str) -> String {
    // After z, Word goes on with aa and bb.
    let letters = |first: u8| {
        let before = count.clamp(1, 780) - 1;
        char::from(first + (before % 26) as u8).to_string().repeat(before as usize / 26 + 1)
    };
    match format {
        "none" | "bullet" => String::new(),
        "decimalZero" => format!("{count:02}"),
        "lowerLetter" => letters(b'a'),
        "upperLetter" => letters(b'A'),
        "lowerRoman" => MarkerKind::LowerRoman.ordinal(count),
        "upperRoman" => MarkerKind::UpperRoman.ordinal(count),
        _ => count.to_string(),
    }
}
