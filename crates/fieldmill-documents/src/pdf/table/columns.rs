//! Working out a table's columns from where its cells stand.

use std::ops::RangeInclusive;

use super::cells::{ALIGNED, CellLine, is_staggered};
use crate::pdf::geometry::Place;

/// A header has at most this many lines.
const HEADER_LINES: usize = 5;
/// A table that goes on over the page has its columns within this many points of where they were.
const PAGE_SHIFT: f32 = 2.0;

#[derive(Clone, Copy, Debug)]
struct Column {
    start: f32,
    end: f32,
}

/// A table's columns from left to right, with no overlap. There is at least one.
#[derive(Clone, Debug)]
pub(super) struct Columns(Vec<Column>);

/// What a table's lines say about the gap between a column and the next.
#[derive(Clone, Copy, Default)]
struct Votes {
    /// The lines that have a cell of its own on each side.
    apart: usize,
    /// The lines that have one cell over both of these columns and no others.
    together: usize,
}

impl Columns {
    /// Finds the columns of `lines`, at least one of which must be in a row.
    pub fn of(lines: &[CellLine]) -> Self {
        let lines: Vec<&CellLine> = lines.iter().filter(|line| line.is_in_row).collect();
        let mut places: Vec<Place> = lines.iter().flat_map(|line| &line.cells).map(|cell| cell.place).collect();
        // Narrow cells come first, so a heading over several columns finds them there and does not fuse them.
        places.sort_by(|a, b| a.width().total_cmp(&b.width()));
        let mut columns = Self(Vec::new());
        for place in places {
            let touched = columns.touched(place.start, place.end);
            match &mut columns.0[touched.clone()] {
                [] => columns.0.insert(touched.start, Column { start: place.start, end: place.end }),
                [only] => *only = Column { start: only.start.min(place.start), end: only.end.max(place.end) },
                _ => {}
            }
        }
        while let Some(left) = columns.false_gap(&lines) {
            columns.0[left].end = columns.0.remove(left + 1).end;
        }
        columns
    }

    fn touched(&self, start: f32, end: f32) -> std::ops::Range<usize> {
        let first = self.0.partition_point(|column| column.end <= start);
        first..self.0.partition_point(|column| column.start < end).max(first)
    }

    /// The left one of two columns that are really one, whose cells are not all aligned alike.
    fn false_gap(&self, lines: &[&CellLine]) -> Option<usize> {
        let mut votes = vec![Votes::default(); self.len()];
        // The cells that stand in each column alone, with their lines.
        let mut own: Vec<Vec<(usize, Place)>> = vec![Vec::new(); self.len()];
        for (number, line) in lines.iter().enumerate() {
            let mut last_end = None;
            for cell in &line.cells {
                let (first, last) = self.span(cell.place).into_inner();
                if first > 0 && last_end == Some(first - 1) {
                    votes[first - 1].apart += 1;
                }
                if last == first + 1 {
                    votes[first].together += 1;
                } else if last == first {
                    own[first].push((number, cell.place));
                }
                last_end = Some(last);
            }
        }
        for pair in lines.windows(2).filter(|pair| is_staggered(pair[0], pair[1])) {
            let mut spans: Vec<_> =
                pair.iter().flat_map(|line| &line.cells).map(|cell| self.span(cell.place)).collect();
            spans.sort_by_key(|span| *span.start());
            for neighbours in spans.windows(2).filter(|spans| spans[0].end() + 1 == *spans[1].start()) {
                votes[*neighbours[0].end()].apart += 1;
            }
        }
        let gaps = 0..self.len() - 1;
        let is_bridged = |left: &usize| votes[*left].together > 2 * votes[*left].apart;
        if let Some(left) = gaps.clone().find(is_bridged) {
            return Some(left);
        }
        // A header that is set to the left may not reach its numbers, which are set to the right.
        let is_header_of = |header: usize, values: usize| {
            let (Some((header_end, _)), Some((values_start, _))) = (own[header].last(), own[values].first()) else {
                return false;
            };
            let is_flush = |edge: fn(&Place) -> f32| {
                own[values].windows(2).all(|pair| (edge(&pair[0].1) - edge(&pair[1].1)).abs() < ALIGNED)
            };
            // Values that are set to one side stand at that edge of their column, so nothing of it is beyond them.
            let is_beyond = match (is_flush(|place| place.start), is_flush(|place| place.end)) {
                (true, false) => header < values,
                (false, true) => header > values,
                _ => false,
            };
            *header_end < HEADER_LINES.min(*values_start) && !is_beyond
        };
        let has_stray_header =
            |left: &usize| votes[*left].apart == 0 && (is_header_of(*left, left + 1) || is_header_of(left + 1, *left));
        // Where headers and values take turns, there is only one way to pair an even number of them.
        let first = gaps.clone().find(has_stray_header)?;
        let chain = first..(first..gaps.end).find(|left| !has_stray_header(left)).unwrap_or(gaps.end);
        let width = |left: &usize| self.0[left + 1].start - self.0[*left].end;
        if chain.len() % 2 == 1 { Some(first) } else { chain.min_by(|a, b| width(a).total_cmp(&width(b))) }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn width(&self, column: usize) -> f32 {
        self.0.get(column).map_or(0.0, |column| column.end - column.start)
    }

    /// The columns that text at `place` stands in. Text between two columns is in the nearer.
    pub fn span(&self, place: Place) -> RangeInclusive<usize> {
        let touched = self.touched(place.start, place.end);
        if !touched.is_empty() {
            return touched.start..=touched.end - 1;
        }
        let left = touched.start.saturating_sub(1);
        let right = touched.start.min(self.len() - 1);
        let nearer = if place.start - self.0[left].end <= self.0[right].start - place.end { left } else { right };
        nearer..=nearer
    }

    /// Whether text at `place` stands in just one column.
    pub fn holds(&self, place: Place) -> bool {
        self.touched(place.start, place.end).len() == 1
    }

    /// Whether each column of the narrower table stands under one column of the wider, and has that to itself.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let (more, fewer) = if other.len() > self.len() { (other, self) } else { (self, other) };
        let spans: Vec<_> = fewer.0.iter().map(|column| more.touched(column.start, column.end)).collect();
        spans.iter().all(|span| span.len() == 1) && spans.windows(2).all(|pair| pair[0] != pair[1])
    }

    /// Whether `next`, on the next page, is this table with some of its columns empty.
    pub fn goes_on_as(&self, next: &Self) -> bool {
        let is_aligned = |column: &Column| {
            self.0[self.touched(column.start, column.end)]
                .iter()
                .any(|own| (own.start - column.start).abs() <= PAGE_SHIFT || (own.end - column.end).abs() <= PAGE_SHIFT)
        };
        next.len() < self.len()
            && self.agrees_with(next)
            && next.0.iter().filter(|column| is_aligned(column)).count() > (next.len() / 2).max(1)
    }
}
