//! Adding one chunk's items to a list.
//!
//! The model has answered twice: for the chunk's context alone, and for the context with the chunk after it. What the
//! second answer has beyond the first is the chunk's own. That is new items, and the rest of an item that was open at
//! the cut. Items are paired by their order, so it does not matter whether they are alike or stand in the text.

use serde_json::Value;

use super::item::{is_blank, is_same, items, members, own_values};
use crate::ground::Locator;

/// So many of a group's new entries are looked for among its earlier ones.
const COMPARED_ENTRIES: usize = 4;

pub(super) struct Joiner<'a> {
    /// Searches the text of the context.
    context: &'a Locator<'a>,
    /// Searches the overlap and the chunk.
    unbroken: &'a Locator<'a>,
    /// Whether every answer so far has fitted the one that it was joined to.
    pub is_exact: bool,
    /// Whether a group has mostly gained entries that it had already.
    pub has_repeated_entries: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(context: &'a Locator<'a>, unbroken: &'a Locator<'a>) -> Self {
        Self { context, unbroken, is_exact: true, has_repeated_entries: false }
    }

    /// Adds to `whole` what `after` has beyond `before`, which is the answer for the context alone.
    pub fn join(&mut self, whole: &mut Vec<Value>, before: &[Value], after: &[Value]) {
        let pairs = self.pair(before, after);
        let mut is_new = vec![true; after.len()];
        for (index, (cut, pair)) in before.iter().zip(pairs).enumerate() {
            let Some(pair) = pair else { continue };
            is_new[pair] = false;
            let full = &after[pair];
            // Before the last item, other wording is only the model's noise, but a group may still gain entries.
            let is_last = index + 1 == before.len();
            self.is_exact &= is_last || !self.takes_value_from_below(cut, full);
            if cut == full || !(is_last || entries(full) > entries(cut)) {
                continue;
            }
            // A list that is itself an item has no values to be known by.
            match whole.iter_mut().rfind(|item| (is_last && cut.is_array()) || self.agrees(cut, item)) {
                Some(item) => self.complete(item, cut, full),
                None => {
                    self.is_exact = false;
                    is_new[pair] = true;
                }
            }
        }
        for (item, is_new) in after.iter().zip(is_new) {
            if is_new {
                whole.push(item.clone());
            }
        }
    }

    /// Whether an item has gained a value that stands after the cut, as the name in a closing line does.
    /// The items before the overlap may then lack it too.
    fn takes_value_from_below(&self, cut: &Value, full: &Value) -> bool {
        let is_from_below = |value: &Value| !is_blank(value) && !self.context.has(value) && self.unbroken.has(value);
        cut != full
            && paired_members(full, cut).into_iter().any(|(value, before)| is_blank(before) && is_from_below(value))
    }

    /// Whether the first new item began before the overlap, although the context alone did not give it.
    /// The model then saw its heading and its end, and perhaps not its middle.
    pub fn has_hole(&self, earlier: &[Value], before: &[Value], after: &[Value]) -> bool {
        let Some(first_new) = after.get(before.len()) else { return false };
        let inherited: Vec<&Value> = earlier.last().into_iter().chain(before).flat_map(own_values).collect();
        let is_only_in_heading = |value: &Value| self.context.has(value) && !self.unbroken.has(value);
        // The items after it show that a value is a heading's, and not its own.
        let is_shared = |value| after.get(before.len() + 1).is_some_and(|next| own_values(next).contains(&value));
        own_values(first_new)
            .into_iter()
            .any(|value| !inherited.contains(&value) && !is_shared(value) && is_only_in_heading(value))
    }

    /// For each item of `before`, its place in `after`.
    fn pair(&mut self, before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
        if self.starts(before, after) {
            return (0..before.len()).map(Some).collect();
        }
        // The model skipped an item in one answer, or changed the order. Then only an item's values can pair it.
        let mut pairs: Vec<Option<usize>> = Vec::new();
        let mut is_paired = vec![false; after.len()];
        for cut in before {
            let mut matches = (0..after.len()).filter(|at| !is_paired[*at] && self.agrees(cut, &after[*at]));
            let pair = matches.next();
            self.is_exact = self.is_exact && matches.next().is_none();
            if let Some(pair) = pair {
                is_paired[pair] = true;
            }
            pairs.push(pair);
        }
        // Unless all up to the cut is accounted for, an item that looks new may be one that an earlier chunk gave.
        self.is_exact &= pairs.last().copied().flatten().is_some_and(|last| !is_paired[..last].contains(&false));
        pairs
    }

    /// Whether `after` begins with the items of `before`.
    fn starts(&self, before: &[Value], after: &[Value]) -> bool {
        before.len() <= after.len() && before.iter().zip(after).all(|(cut, full)| self.agrees(cut, full))
    }

    /// Whether `cut` can be the item `full`, read from less of its text.
    fn agrees(&self, cut: &Value, full: &Value) -> bool {
        if let Value::Array(cells) = cut {
            return self.starts(cells, items(full));
        }
        let values = paired_members(cut, full);
        let own = || values.iter().filter(|(cut, _)| !cut.is_array() && !is_blank(cut));
        let mut changed = own().filter(|(cut, full)| !goes_on_as(cut, full)).peekable();
        if changed.peek().is_none() {
            return true;
        }
        // A label or a summary may come out otherwise, and a group's last date or balance moves on with its entries.
        let shares_a_value = own().any(|(cut, full)| is_same(cut, full));
        let shares_entries = || values.iter().any(|(cut, full)| !items(cut).is_empty() && self.agrees(cut, full));
        shares_a_value
            && (changed.all(|(cut, _)| !self.context.has(cut))
                || (shares_entries() && own().next().is_some_and(|(cut, full)| is_same(cut, full))))
    }

    /// Gives `item` what `full` has beyond `cut`.
    fn complete(&mut self, item: &mut Value, cut: &Value, full: &Value) {
        match (item, full) {
            _ if cut == full || is_blank(full) => {}
            (Value::Array(whole), Value::Array(after)) => {
                let known = whole.len();
                self.join(whole, items(cut), after);
                // A few of the new entries show enough, and comparing all would take quadratic time.
                let (old, new) = whole.split_at(known);
                let compared = &new[..new.len().min(COMPARED_ENTRIES)];
                self.has_repeated_entries |=
                    2 * compared.iter().filter(|entry| old.contains(entry)).count() > compared.len();
            }
            (Value::Object(known), Value::Object(given)) => {
                for (key, value) in given {
                    if cut[key] != *value {
                        self.complete(known.entry(key).or_insert(Value::Null), &cut[key], value);
                    }
                }
            }
            // Two chunks each state this value, and differently.
            (known, _) if is_blank(cut) && !is_blank(known) && !is_same(known, full) => self.is_exact = false,
            (known, _) => *known = full.clone(),
        }
    }
}

/// Each member of `one`, at any depth of objects, beside what `other` has in its place.
pub(super) fn paired_members<'v>(one: &'v Value, other: &'v Value) -> Vec<(&'v Value, &'v Value)> {
    match one {
        Value::Object(keys) => keys.iter().flat_map(|(key, value)| paired_members(value, &other[key])).collect(),
        _ => vec![(one, other)],
    }
}

/// Whether `full` is the value `cut`, or a text that begins with it.
fn goes_on_as(cut: &Value, full: &Value) -> bool {
    is_same(cut, full) || cut.as_str().zip(full.as_str()).is_some_and(|(cut, full)| full.starts_with(cut))
}

/// How many items an item's lists hold, at every depth.
fn entries(item: &Value) -> usize {
    members(item).into_iter().flat_map(items).map(|entry| 1 + entries(entry)).sum()
}
