//! Checking that a chunk's context shows the item that is open at its cut, and widening a context that does not.
//!
//! The answer for the context alone must end as the answer for the chunk before it does. If it ends otherwise, the
//! context lacks something: the heading that the items stand under, or the beginning of a long item.

use std::ops::Range;

use serde_json::Value;

use super::Excerpt;
use super::cut::{break_before, line_around, usual_overlap};
use super::item::{is_blank, is_group, is_same, items, marks, members, own_values};
use super::join::paired_members;
use crate::ground::{Locator, Spelling};

/// Only a list's last few items are measured, to tell whether its items are short.
const MEASURED_ITEMS: usize = 8;
/// The values of a short item all stand within this many bytes of its longest one.
const SHORT_ITEM_BYTES: usize = 300;
/// A text of so many words that the document lacks is the model's own, and comes out differently each time.
const OWN_WORDING_WORDS: usize = 4;

/// How much a context is widened.
#[derive(Clone, Copy)]
pub(super) enum Width {
    /// Back to the last item, with the lines that state the values of the groups around it.
    LastItem,
    /// All of the chunk before.
    WholeChunk,
}

/// The chunk before a cut, and the means to find its items in the text.
pub(super) struct Previous<'a> {
    text: &'a str,
    excerpt: &'a Excerpt,
    /// One for each of the excerpt's pieces, with the piece's start.
    locators: Vec<(usize, Locator<'a>)>,
}

impl<'a> Previous<'a> {
    pub fn new(text: &'a str, excerpt: &'a Excerpt) -> Self {
        let locators = excerpt.pieces().map(|piece| (piece.start, Locator::new(&text[piece]))).collect();
        Self { text, excerpt, locators }
    }

    /// Whether `seen`, the answer for the context of `next`, has whatever of `list` may be open at the cut.
    pub fn is_seen(&self, list: &[Value], seen: &[Value], next: &Excerpt) -> bool {
        let Some(last) = list.last() else { return true };
        if !seen.last().is_some_and(|seen| self.is_end_of(last, seen, next)) {
            return self.has_ended(list, next);
        }
        let is_in_overlap = |item: &Value| {
            marks(item).into_iter().filter_map(|mark| self.places(mark).last()).any(|place| place.start >= next.overlap)
        };
        // If a dense list's last item is only among the headings, what is left out after it may change the next ones.
        let is_quoted_row = !is_group(last) && self.last_place(last).is_some();
        if is_quoted_row && is_dense(list.len(), self.excerpt) && !is_in_overlap(last) {
            return false;
        }
        // The last item may need no heading, although the other kinds of item in its list do.
        let is_shown = |item: &Value| seen.iter().any(|seen| self.is_end_of(item, seen, next));
        let needs_heading = |item: &&Value| !is_group(item) && !self.is_short(item);
        last_of_each_kind(list)
            .into_iter()
            .skip(1)
            .filter(needs_heading)
            .all(|item| is_shown(item) || !is_in_overlap(item))
    }

    fn is_end_of(&self, item: &Value, seen: &Value, next: &Excerpt) -> bool {
        let pairs = paired_members(item, seen);
        // A group is known by its last entry or by any of its values, so the context need not have all of its head.
        let is_known_group = is_group(item)
            && pairs.iter().any(|(value, seen)| {
                !items(seen).is_empty() || (!is_blank(value) && !value.is_array() && is_same(value, seen))
            });
        let has_no_more = paired_members(seen, item)
            .into_iter()
            .all(|(seen, value)| !is_blank(value) || is_blank(seen) || seen.is_array() || self.is_own_wording(seen));
        has_no_more
            && pairs.into_iter().all(|(value, seen)| match value {
                Value::Array(list) => self.is_seen(list, items(seen), next),
                _ if is_blank(value) || is_same(value, seen) => true,
                _ if is_blank(seen) => is_known_group,
                _ => self.is_own_wording(value) && self.is_own_wording(seen),
            })
    }

    fn is_own_wording(&self, value: &Value) -> bool {
        let is_long = value.as_str().is_some_and(|text| text.split_whitespace().count() >= OWN_WORDING_WORDS);
        is_long && self.places(value).next().is_none()
    }

    /// Whether the list is a few short items, of which the last stands before the overlap. Nothing says then that one
    /// is open at the cut. In a dense list such a gap is unusual, and may be a long item or a new heading.
    fn has_ended(&self, list: &[Value], next: &Excerpt) -> bool {
        let is_before_overlap = |item: &Value| {
            let place = self.last_place(item);
            place.is_some_and(|place| place.end <= next.overlap)
        };
        !is_dense(list.len(), self.excerpt)
            && list.last().is_some_and(is_before_overlap)
            && list.iter().rev().take(MEASURED_ITEMS).all(|item| self.is_short(item))
    }

    fn is_short(&self, item: &Value) -> bool {
        let Some(middle) = self.last_place(item).filter(|_| !is_group(item)) else { return false };
        let is_near = |place: &Range<usize>| place.start.abs_diff(middle.start) <= SHORT_ITEM_BYTES;
        // A value that the text does not state, such as a label, says nothing of the item's length.
        let stands_near =
            |value| self.places(value).next().is_none() || self.places(value).any(|place| is_near(&place));
        middle.len() <= SHORT_ITEM_BYTES && own_values(item).into_iter().all(stands_near)
    }

    /// Where the text last states the item's most telling value.
    fn last_place(&self, item: &Value) -> Option<Range<usize>> {
        marks(item).into_iter().find_map(|mark| self.places(mark).last())
    }

    fn places(&self, value: &Value) -> impl Iterator<Item = Range<usize>> {
        self.locators.iter().flat_map(move |(start, locator)| {
            locator.all(value, Spelling::Text, 0).map(move |place| start + place.start..start + place.end)
        })
    }

    /// Where headings state what the last items of `list` stand under: the `keys` of maps, the values
    /// of groups, and the values that several items share although the text has them less often.
    pub fn heading_places(&self, keys: &[&String], mut list: &[Value]) -> Vec<usize> {
        let keys: Vec<Value> = keys.iter().map(|key| key.as_str().into()).collect();
        let mut values: Vec<&Value> = keys.iter().collect();
        while let Some(group) = list.last().filter(|last| is_group(last)) {
            values.extend(own_values(group));
            list = members(group).into_iter().map(items).rfind(|entries| !entries.is_empty()).unwrap_or_default();
        }
        let shared: Vec<&Value> = list.iter().rev().take(MEASURED_ITEMS).flat_map(own_values).collect();
        for value in &shared {
            let uses = shared.iter().filter(|other| *other == value).count();
            if !values.contains(value) && self.places(value).take(uses).count() < uses {
                values.push(value);
            }
        }
        values.into_iter().filter_map(|value| self.places(value).next()).map(|place| place.start).collect()
    }

    /// Whether `value` is a text that runs up to the cut, from further back than the overlap of `next`.
    pub fn is_cut_off(&self, value: &Value, next: &Excerpt) -> bool {
        let is_at_cut = |place: Range<usize>| self.text[place.end..next.start].trim().is_empty();
        value.as_str().is_some_and(|text| text.len() > next.start - next.overlap) && self.places(value).any(is_at_cut)
    }

    /// The chunk of `next` with a context that should show the last items of `lists` and their maps' `keys`.
    pub fn widen(&self, next: &Excerpt, keys: &[&String], lists: &[&[Value]], width: Width) -> Excerpt {
        let mut headings = next.headings.clone();
        // Four times the overlap gives an item that the text does not quote a chance too.
        let mut overlap = next.start.saturating_sub(4 * (next.start - next.overlap));
        headings.extend(self.heading_places(keys, &[]).into_iter().map(|at| line_around(self.text, at..at)));
        let mut open: Vec<&Value> = lists.iter().flat_map(|list| last_of_each_kind(list)).collect();
        while let Some(item) = open.pop() {
            for value in own_values(item) {
                let first_and_last = self.places(value).next().into_iter().chain(self.places(value).last());
                headings.extend(first_and_last.map(|place| line_around(self.text, place)));
            }
            let inner: Vec<&Value> = members(item).into_iter().filter_map(|member| items(member).last()).collect();
            if inner.is_empty() {
                // The value that stands first is where the item begins, unless it comes from a heading.
                let places = marks(item).into_iter().filter_map(|mark| self.places(mark).last());
                overlap =
                    places.map(|place| place.start).filter(|at| *at >= self.excerpt.start).fold(overlap, usize::min);
            }
            open.extend(inner);
        }
        let length = self.excerpt.end - self.excerpt.start;
        let earliest = self.excerpt.overlap.max(self.excerpt.start.saturating_sub(length));
        if matches!(width, Width::WholeChunk) {
            headings.extend(self.excerpt.headings.iter().cloned());
            overlap = earliest;
        }
        let overlap = self.text.floor_char_boundary(overlap.max(earliest).min(next.overlap));
        let overlap = break_before(self.text, overlap, length / 4).unwrap_or(overlap);
        Excerpt::new(self.text, headings, overlap, next.start..next.end)
    }
}

/// Whether a chunk has so many `items` that twice its overlap would usually hold one.
pub(super) fn is_dense(items: usize, chunk: &Excerpt) -> bool {
    let bytes = chunk.end - chunk.start;
    2 * items * usual_overlap(bytes) >= bytes.max(1) && items > 2
}

/// The list's last item, and then the last with each other set of fields among the few before it.
fn last_of_each_kind(list: &[Value]) -> Vec<&Value> {
    let fields = |item: &Value| {
        let given = item.as_object().into_iter().flatten().filter(|(_, value)| !is_blank(value));
        given.map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let mut found: Vec<&Value> = Vec::new();
    for item in list.iter().rev().take(MEASURED_ITEMS) {
        if found.is_empty() || (!is_group(item) && found.iter().all(|known| fields(known) != fields(item))) {
            found.push(item);
        }
    }
    found
}
