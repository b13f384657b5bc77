//! Cutting a long document into parts that overlap a little, so that an item at a cut stands whole in one of them.

use std::ops::Range;

use super::seam::{self, Placed};
use crate::checkpoint::PartAnswer;
use crate::{Checkpoint, Material, Scan};

/// Below this a part is not cut again: what does not fit then is not the document's fault.
const SMALLEST_SPLIT: usize = 1024;
/// More is taken where the items are longer.
const OVERLAP_BYTES: usize = 600;
const HEADING_BYTES: usize = 400;
/// The text that takes as many tokens as a scanned page.
const SCAN_WEIGHT: usize = 6000;
/// Well inside what every provider takes in one request.
const MAX_SCANS: usize = 20;
const MAX_SCAN_BYTES: usize = 12 * 1024 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Part {
    /// With the overlap.
    pub text: Range<usize>,
    /// Where the part before it ended.
    pub fresh: usize,
    /// Its text after what else the model should know, if there is any such thing.
    introduced: Option<String>,
}

impl Part {
    /// The part that follows those that `state` has answers for, and takes about `size` bytes.
    pub fn after(material: &Material<'_>, state: &Checkpoint, size: usize) -> Self {
        let (text, fresh) = (&*material.text, state.parts.last().map_or(0, |part| part.end));
        let mut end = text.floor_char_boundary(fresh.saturating_add(size));
        if end < text.len() {
            let window = text.ceil_char_boundary(fresh + size / 2)..end;
            let page = material.page_starts.iter().rfind(|start| window.contains(start)).copied();
            let last = |mark: &str| Some(window.start + text[window.clone()].rfind(mark)? + mark.len());
            end = page.or_else(|| ["\n\n", "\n", "},", ". ", "。", " "].into_iter().find_map(last)).unwrap_or(end);
        }
        let mut bytes = 0;
        let scans = Self { text: fresh..end, fresh, introduced: None }.scans(material).iter().enumerate();
        let too_many = scans.into_iter().find(|(index, scan)| {
            bytes += scan.bytes.len();
            scan.at > fresh && *index > 0 && (*index >= (size / SCAN_WEIGHT).min(MAX_SCANS) || bytes > MAX_SCAN_BYTES)
        });
        let start = state.parts.last().map_or(0, |last| overlap_start(text, last, size));
        let range = start..too_many.map_or(end, |(_, scan)| scan.at);
        let heading = state
            .parts
            .iter()
            .find(|part| has_list(&part.output))
            .and_then(|part| heading(text, part))
            .filter(|heading| heading.end <= start);
        let notes = [
            state
                .complaint
                .as_ref()
                .map(|reason| format!("[Read with care. An earlier reading of the whole document failed: {reason}]\n")),
            heading.map(|heading| format!("[The list's heading, from an earlier part]\n{}\n", text[heading].trim())),
        ];
        let notes: String = notes.into_iter().flatten().collect();
        let introduced = (!notes.is_empty()).then(|| format!("{notes}[This part]\n{}", &text[range.clone()]));
        Self { text: range, fresh, introduced }
    }

    /// What the model reads.
    pub fn shown<'a>(&'a self, material: &'a Material<'_>) -> &'a str {
        self.introduced.as_deref().unwrap_or(&material.text[self.text.clone()])
    }

    pub fn scans<'a>(&self, material: &'a Material<'_>) -> &'a [Scan] {
        let index = |at: usize| material.scans.partition_point(|scan| scan.at < at);
        &material.scans[index(self.fresh)..index(self.text.end)]
    }

    pub fn is_whole(&self, material: &Material<'_>) -> bool {
        self.fresh == 0 && self.text.end == material.text.len()
    }

    /// The size that cuts this part in two, unless it is too small for that.
    pub fn halved(&self, material: &Material<'_>) -> Option<usize> {
        let (bytes, scans) = (self.text.end - self.fresh, self.scans(material).len());
        let size = if scans > 1 { bytes.max(scans * SCAN_WEIGHT) } else { bytes };
        (size >= SMALLEST_SPLIT).then_some(size * 11 / 20)
    }
}

/// The lists in a part's answer, other than those inside a list's items.
fn lists<'a>(text: &str, answer: &'a PartAnswer) -> Vec<Vec<Placed<'a>>> {
    let (mut open, mut lists) = (vec![&answer.output], Vec::new());
    while let Some(value) = open.pop() {
        open.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        lists.extend(value.as_array().map(|items| seam::place(items, text, answer.text())));
    }
    lists
}

fn has_list(output: &serde_json::Value) -> bool {
    output.as_array().is_some_and(|items| items.len() > 1)
        || output.as_object().is_some_and(|members| members.values().any(has_list))
}

/// Far enough back to hold an item that the end of `last` cut off.
fn overlap_start(text: &str, last: &PartAnswer, size: usize) -> usize {
    // A list whose last item is far above the cut has ended there.
    let last_item = |list: Vec<Placed<'_>>| {
        let places: Vec<usize> = list.iter().filter_map(|item| item.at).collect();
        let longest = places.windows(2).map(|pair| pair[1] - pair[0]).max()?;
        places.last().copied().filter(|at| last.end - at <= 3 * longest)
    };
    let usual = last.end.saturating_sub(OVERLAP_BYTES.min(size / 4));
    let wanted = lists(text, last).into_iter().filter_map(last_item).fold(usual, usize::min);
    let floor = text.ceil_char_boundary(wanted.max(last.end.saturating_sub(size * 3 / 4)));
    // It starts with a whole line, or failing that a whole sentence; half of one would read as another item.
    let before = text[floor..last.end].trim_end();
    let start = ["\n", "},", ". ", "。"].into_iter().find_map(|mark| Some(floor + before.find(mark)? + mark.len()));
    start.unwrap_or(last.end)
}

/// The line that names the columns, if a part's longest list is a table with one line for each item.
fn heading(text: &str, answer: &PartAnswer) -> Option<Range<usize>> {
    let list = lists(text, answer).into_iter().max_by_key(Vec::len)?;
    let first = list.first().filter(|first| first.item.is_object())?;
    let second_at = list.get(1)?.at?;
    let is_one_line = text[first.at?..second_at].trim_end_matches(|c| c != '\n').trim_end().lines().count() == 1;
    let end = text[..first.at?].rfind('\n').filter(|_| is_one_line)?;
    let start = text[..end].trim_end_matches(['\n', '|', '-', '=', ' ']).rfind('\n').map_or(0, |at| at + 1);
    (end - start <= HEADING_BYTES).then_some(start..end)
}
