//! Joining two parts' lists where the parts overlap, by where each item stands in the text.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use crate::ground::{Locator, Spelling};

/// How far from a list's end an item that the text does not quote can still be a repeat.
const UNPLACED_ITEMS: usize = 40;

/// One item of a part's list.
#[derive(Clone)]
pub(super) struct Placed<'a> {
    pub item: &'a Value,
    /// Where the document quotes its longest value, if it quotes any.
    pub at: Option<usize>,
}

/// Finds each item after the one before it, so that like items each get a place of their own.
pub(super) fn place<'a>(items: &'a [Value], document: &str, part: Range<usize>) -> Vec<Placed<'a>> {
    let locator = Locator::new(&document[part.clone()]);
    let marks: Vec<Vec<&Value>> = items.iter().map(marks).collect();
    let mut uses: HashMap<&Value, usize> = HashMap::new();
    marks.iter().flatten().for_each(|mark| *uses.entry(mark).or_default() += 1);
    // A value that many items take from one heading says nothing of where each is.
    uses.retain(|mark, uses| *uses == 1 || locator.count(mark, *uses) * 2 > *uses);
    let mut from = 0;
    let place = |(item, marks): (&'a Value, Vec<&Value>)| {
        let mut own = marks.into_iter().filter(|mark| uses.contains_key(mark));
        let found = own.find_map(|mark| locator.find_from(mark, Spelling::Text, from));
        from = found.as_ref().map_or(from, |found| found.end);
        Placed { item, at: found.map(|found| part.start + found.start) }
    };
    items.iter().zip(marks).map(place).collect()
}

/// An item's strings and numbers, each once, the longest first.
pub(super) fn marks(item: &Value) -> Vec<&Value> {
    let (mut open, mut marks) = (vec![item], Vec::new());
    while let Some(value) = open.pop() {
        match value {
            Value::Array(items) => open.extend(items),
            Value::Object(members) => open.extend(members.values()),
            Value::String(_) | Value::Number(_) => marks.push(value),
            _ => {}
        }
    }
    marks.sort_by_cached_key(|mark| {
        let text = mark.as_str().map_or_else(|| mark.to_string(), str::to_owned);
        (std::cmp::Reverse(text.len()), text)
    });
    marks.dedup();
    marks
}

/// Adds `next` to `merged`, whose last part shares the text in `overlap` with it.
pub(super) fn join<'a>(merged: &mut Vec<Placed<'a>>, next: Vec<Placed<'a>>, overlap: Range<usize>) {
    let last_before = merged.iter().rposition(|old| old.at.is_some_and(|at| at < overlap.start));
    let is_near = |index: &usize| merged[*index].at.is_some() || index + UNPLACED_ITEMS >= merged.len();
    let mut open: Vec<usize> = (last_before.map_or(0, |last| last + 1)..merged.len()).filter(is_near).collect();
    let shared = next.iter().position(|new| new.at.is_some_and(|at| at >= overlap.end)).unwrap_or(next.len());

    // Equal items pair up first, so that a looser likeness never takes another item's twin.
    let mut twins: Vec<Option<usize>> = vec![None; next.len()];
    let likenesses: [fn(&Placed<'_>, &Placed<'_>) -> bool; 3] = [
        |old, new| is_within(old.item, new.item) && is_within(new.item, old.item),
        |old, new| old.at.is_some() && old.at == new.at,
        |old, new| {
            old.at.is_some() && new.at.is_some() && (is_within(old.item, new.item) || is_within(new.item, old.item))
        },
    ];
    for is_alike in likenesses {
        for (new, twin) in next[..shared].iter().zip(&mut twins).filter(|(_, twin)| twin.is_none()) {
            *twin = open.iter().position(|old| is_alike(&merged[*old], new)).map(|found| open.remove(found));
        }
    }
    // The overlap may end inside the earlier part's last item, and begin inside an item before it.
    let is_cut_from =
        |cut: &Placed<'_>, whole: &Placed<'_>| is_within(cut.item, whole.item) && !is_within(whole.item, cut.item);
    if let (Some(&last), Some(new)) = (open.last().filter(|last| **last + 1 == merged.len()), next.get(shared)) {
        twins[shared] = (merged[last].at.is_some() && is_cut_from(&merged[last], new)).then_some(last);
    }
    if let (Some(before), Some(None)) = (last_before, twins[..shared].first()) {
        twins[0] = is_cut_from(&next[0], &merged[before]).then_some(before);
    }

    let last = merged.len().checked_sub(1);
    for (new, twin) in next.into_iter().zip(twins) {
        match twin {
            None => merged.push(new),
            // Of two readings, the later part's had more text after it, which only the last item can have lacked.
            Some(old) if is_within(new.item, merged[old].item) => {}
            Some(old) if Some(old) == last || is_within(merged[old].item, new.item) => merged[old] = new,
            Some(_) => {}
        }
    }
}

pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() != other.is_f64()) && one.as_f64().is_some_and(|one| Some(one) == other.as_f64()))
}

/// Whether `whole` says all that `cut` does, as an item does beside the same one with an end cut off.
fn is_within(cut: &Value, whole: &Value) -> bool {
    match (cut, whole) {
        (Value::Null, _) => true,
        (Value::Object(cut), Value::Object(whole)) => {
            cut.iter().all(|(key, value)| is_within(value, whole.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(cut), Value::Array(whole)) => {
            cut.len() <= whole.len() && cut.iter().zip(whole).all(|(cut, whole)| is_within(cut, whole))
        }
        _ => is_same(cut, whole),
    }
}
