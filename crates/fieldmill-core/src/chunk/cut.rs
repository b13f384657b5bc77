//! Where a long document is cut, and how far each chunk's overlap reaches back. Only the text decides.

use std::ops::Range;

use crate::ParsedDocument;

/// Below this a chunk is not cut again: what does not fit then is not the document's fault.
const SMALLEST_SPLIT: usize = 1024;
/// An overlap is paid for three times, so it holds only a few items. One that proves too short is widened.
const OVERLAP_BYTES: (usize, usize) = (600, 2000);
/// The text that takes as many tokens as a scanned page.
const SCAN_WEIGHT: usize = 6000;
/// Well inside what every provider takes in one request.
const MAX_SCANS: usize = 20;
const MAX_SCAN_BYTES: usize = 12 * 1024 * 1024;
/// What a cut should follow, the best first. Half a line or half a sentence would read as another item.
const BREAKS: [&str; 4] = ["\n", "},", ". ", "。"];

/// The end of a chunk that takes about `size` bytes from the start of `unread`.
pub(crate) fn chunk_end(document: &ParsedDocument<'_>, unread: Range<usize>, size: usize) -> usize {
    let text = &*document.text;
    let mut end = text.floor_char_boundary(unread.start.saturating_add(size)).min(unread.end);
    if end < unread.end {
        let window = text.ceil_char_boundary(unread.start + size / 2)..end;
        let page_start = document.page_starts.iter().rfind(|start| window.contains(start)).copied();
        let after_last = |mark: &str| Some(window.start + text[window.clone()].rfind(mark)? + mark.len());
        let mut marks = ["\n\n"].into_iter().chain(BREAKS).chain([" "]);
        end = page_start.or_else(|| marks.find_map(after_last)).unwrap_or(end);
    }
    let most_scans = (size / SCAN_WEIGHT).min(MAX_SCANS);
    let mut bytes = 0;
    for (index, scan) in document.scans_in(unread.start..end).iter().enumerate() {
        bytes += scan.bytes.len();
        if scan.at > unread.start && index > 0 && (index >= most_scans || bytes > MAX_SCAN_BYTES) {
            return scan.at;
        }
    }
    end
}

/// The size that cuts `chunk` in two, unless it is too small for that.
pub(crate) fn halved(document: &ParsedDocument<'_>, chunk: Range<usize>) -> Option<usize> {
    let scans = document.scans_in(chunk.clone()).len();
    let size = if scans > 1 { chunk.len().max(scans * SCAN_WEIGHT) } else { chunk.len() };
    // A little over half, since a cut falls before the size is reached.
    (size >= SMALLEST_SPLIT).then_some(size * 11 / 20)
}

pub(crate) fn usual_overlap(chunk_bytes: usize) -> usize {
    (chunk_bytes / 32).clamp(OVERLAP_BYTES.0, OVERLAP_BYTES.1).min(chunk_bytes / 4)
}

/// Where the overlap begins for a chunk of `size` bytes that starts at `cut`.
pub(super) fn overlap_start(document: &ParsedDocument<'_>, cut: usize, size: usize) -> usize {
    let text = &*document.text;
    let usual = usual_overlap(size);
    let start =
        break_before(text, cut.saturating_sub(usual), size / 4).unwrap_or_else(|| break_after(text, usual, cut));
    // The line that stands for a scan would mislead without it.
    match document.scans_in(start..cut).last() {
        Some(scan) => text[scan.at..cut].find('\n').map_or(cut, |end| scan.at + end + 1),
        None => start,
    }
}

/// The overlap that checkpoints of format 1 usually had.
pub(crate) fn first_format_overlap_start(text: &str, cut: usize, size: usize) -> usize {
    break_after(text, OVERLAP_BYTES.0.min(size / 4), cut)
}

/// The start of the line or sentence that `at` is in, if that is at most `reach` bytes back.
pub(super) fn break_before(text: &str, at: usize, reach: usize) -> Option<usize> {
    let window = text.ceil_char_boundary(at.saturating_sub(reach))..text.ceil_char_boundary(at);
    let after_last = |mark: &str| Some(window.start + text[window.clone()].rfind(mark)? + mark.len());
    let text_start = || (window.start == 0).then_some(0);
    after_last("\n").or_else(text_start).or_else(|| BREAKS.into_iter().find_map(after_last))
}

/// The first break in the `bytes` before `cut`, or else the cut itself.
fn break_after(text: &str, bytes: usize, cut: usize) -> usize {
    let from = text.ceil_char_boundary(cut.saturating_sub(bytes));
    let before = text[from..cut].trim_end();
    BREAKS.into_iter().find_map(|mark| Some(from + before.find(mark)? + mark.len())).unwrap_or(cut)
}

/// The line that holds `place`, or the sentences near it where that line is very long.
pub(super) fn line_around(text: &str, place: Range<usize>) -> Range<usize> {
    const REACH: usize = 300;
    let start = break_before(text, place.start, REACH).unwrap_or(place.start);
    let after = &text[place.end..text.floor_char_boundary(place.end + REACH)];
    let rest = BREAKS.into_iter().find_map(|mark| Some(after.find(mark)? + mark.len()));
    start..place.end + rest.unwrap_or(after.len())
}
