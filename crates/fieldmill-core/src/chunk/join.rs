//! Adding one chunk's items to a list.
//!
//! The model has answered twice: for the chunk's context alone, and for the context with the chunk after it. What the
//! second answer has beyond the first is the chunk's own. That is new items, and the rest of an item that was open at
//! the cut. Items are paired by their order, so it does not matter whether they are alike or stand in the text.

use serde_json::Value;

use super::item::{is_blank, is_group, is_same, items, members, own_values};
use crate::ground::Locator;

pub(super) struct Joiner<'a> {
    /// Searches the text of the context.
    context: &'a Locator<'a>,
    /// Whether every answer so far has fitted the one that it was joined to.
    pub is_exact: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(context: &'a Locator<'a>) -> Self {
        Self { context, is_exact: true }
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
            if cut == full || !(is_last || entries(full) > entries(cut)) {
                continue;
            }
            match whole.iter_mut().rfind(|item| self.agrees(cut, item)) {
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

    /// For each item of `before`, its place in `after`.
    fn pair(&mut self, before: &[Value], after: &[Value]) -> Vec<Option<usize>> {
        if self.starts(before, after) {
            return (0..before.len()).map(Some).collect();
        }
        // The model skipped an item in one answer, or changed the order. Then only an item's values can pair it.
        let mut pairs: Vec<Option<usize>> = Vec::new();
        for cut in before {
            let mut matches =
                (0..after.len()).filter(|at| !pairs.contains(&Some(*at)) && self.agrees(cut, &after[*at]));
            let pair = matches.next();
            self.is_exact &= matches.next().is_none();
            pairs.push(pair);
        }
        // Unless all up to the cut is accounted for, an item that looks new may be one that an earlier chunk gave.
        let is_paired_up_to = |last: usize| (0..last).all(|at| pairs.contains(&Some(at)));
        self.is_exact &= pairs.last().copied().flatten().is_some_and(is_paired_up_to);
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
            (Value::Array(whole), Value::Array(after)) => self.join(whole, items(cut), after),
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

/// Whether the first new item is a group that began before the overlap, although the context alone did not give it.
/// The model then saw its heading and its end, and perhaps not its middle.
pub(super) fn has_hole(before: &[Value], after: &[Value], context: &Locator<'_>, unbroken: &Locator<'_>) -> bool {
    let Some(first_new) = after.get(before.len()).filter(|item| is_group(item)) else { return false };
    let inherited = before.last().map(own_values).unwrap_or_default();
    own_values(first_new)
        .into_iter()
        .any(|value| !inherited.contains(&value) && context.has(value) && !unbroken.has(value))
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
