//! Cutting a long document into parts that overlap a little, so that an item at a cut stands whole in one of them.

use std::ops::Range;

use crate::{Material, Scan};

/// Below this a part is not cut again: what does not fit then is not the document's fault.
const SMALLEST_SPLIT: usize = 1024;
const OVERLAP_LINES: usize = 4;
const MAX_OVERLAP_BYTES: usize = 600;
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
}

impl Part {
    /// The part that follows `fresh` and takes about `size` bytes.
    pub fn after(material: &Material<'_>, fresh: usize, size: usize) -> Self {
        let text = &*material.text;
        let mut end = text.floor_char_boundary(fresh.saturating_add(size));
        if end < text.len() {
            let window = text.ceil_char_boundary(fresh + size / 2)..end;
            let page = material.page_starts.iter().rfind(|start| window.contains(start)).copied();
            let last = |mark: &str| Some(window.start + text[window.clone()].rfind(mark)? + mark.len());
            end = page.or_else(|| ["\n\n", "\n", "},", ". ", "。", " "].into_iter().find_map(last)).unwrap_or(end);
        }
        let mut bytes = 0;
        let scans = Self { text: fresh..end, fresh }.scans(material).iter().enumerate();
        let too_many = scans.into_iter().find(|(index, scan)| {
            bytes += scan.bytes.len();
            scan.at > fresh && *index > 0 && (*index >= (size / SCAN_WEIGHT).min(MAX_SCANS) || bytes > MAX_SCAN_BYTES)
        });
        Self::between(text, fresh, too_many.map_or(end, |(_, scan)| scan.at), size)
    }

    fn between(text: &str, fresh: usize, end: usize, size: usize) -> Self {
        let floor = text.ceil_char_boundary(fresh.saturating_sub(MAX_OVERLAP_BYTES.min(size / 3)));
        let before = text[floor..fresh].trim_end();
        // It starts with a whole line, or failing that a whole sentence; half of one would read as another item.
        let start = ["\n", "},", ". ", "。"].into_iter().find_map(|mark| {
            before.rmatch_indices(mark).take(OVERLAP_LINES).last().map(|(at, _)| floor + at + mark.len())
        });
        Self { text: start.unwrap_or(fresh)..end, fresh }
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
