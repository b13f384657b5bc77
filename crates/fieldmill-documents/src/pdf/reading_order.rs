//! Putting a page's glyphs into lines. They are drawn in any order, often a value before its label.

use super::glyphs::Run;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::canvas::Canvas;
use super::geometry::Place;
use super::words::{CELL_GAP, Line, WORD_GAP, WordMaker};

/// A page with this many lines that hold two runs of prose each is set in columns.
const COLUMN_LINES: usize = 6;
const PROSE_WORDS: usize = 5;
/// On such a page, a new column starts where the drawing goes back up by more than this many times the font's size.
const COLUMN_RISE: f32 = 6.0;

/// The page's lines, in flows that are each read from the top down. Columns of prose are flows of their own, in the
/// order in which they were drawn, and so is text that runs in another direction.
pub(super) fn flows(canvas: &Canvas) -> Vec<Vec<Line>> {
    let runs = runs(canvas);
    let mut by_angle = BTreeMap::<i16, Vec<&Run>>::new();
    for run in &runs {
        by_angle.entry(run.place.angle).or_default().push(run);
    }
    let mut directions: Vec<Vec<&Run>> = by_angle.into_values().collect();
    directions.sort_by_cached_key(|runs| Reverse(runs.iter().map(|run| run.glyphs.len()).sum::<usize>()));

    let maker = WordMaker::new(canvas);
    let with_words = |lines: Vec<Vec<&Run>>| lines.iter().filter_map(|runs| maker.line(runs)).collect();
    let mut flows = Vec::new();
    for drawn in directions {
        let placed = lines(&drawn);
        if placed.iter().filter(|line| has_two_columns(line, canvas)).count() < COLUMN_LINES {
            flows.push(with_words(placed));
            continue;
        }
        let goes_on = |last: &&Run, next: &&Run| last.place.depth - next.place.depth <= COLUMN_RISE * next.place.size;
        for column in drawn.chunk_by(goes_on) {
            flows.push(with_words(lines(column)));
        }
    }
    flows
}

fn runs(canvas: &Canvas) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut last: Option<Place> = None;
    for (index, glyph) in canvas.glyphs.all().iter().enumerate().filter(|(_, glyph)| !glyph.is_space) {
        let place = glyph.place;
        let gap = last.map_or(0.0, |last| place.start - last.end);
        let goes_on = last.is_some_and(|last| {
            last.is_beside(place) && place.start >= last.middle() && gap < CELL_GAP * place.size.max(last.size)
        });
        match runs.last_mut() {
            Some(run) if goes_on && !glyph.is_typed && run.place.is_beside(place) => {
                run.glyphs.end = index + 1;
                run.place = run.place.joined(place);
                run.words += usize::from(gap > WORD_GAP * place.size);
            }
            _ => runs.push(Run { glyphs: index..index + 1, place, words: 1 }),
        }
        last = (!glyph.is_typed).then_some(place);
    }
    runs
}

/// Groups the runs into lines from the top down, each with its runs from left to right.
fn lines<'a>(runs: &[&'a Run]) -> Vec<Vec<&'a Run>> {
    let mut runs = runs.to_vec();
    runs.sort_by(|a, b| a.place.depth.total_cmp(&b.place.depth));
    let mut lines = Vec::new();
    let mut rest = &runs[..];
    while let Some(first) = rest.first() {
        let mut count = 1 + rest[1..].iter().take_while(|run| first.place.is_beside(run.place)).count();
        // Where the baselines go on in small steps, the line ends at the largest step.
        if rest.get(count).is_some_and(|next| next.place.is_beside(rest[count - 1].place)) {
            let step = |index: &usize| rest[*index].place.depth - rest[index - 1].place.depth;
            count = (1..=count).max_by(|a, b| step(a).total_cmp(&step(b))).unwrap_or(count);
        }
        let mut line = rest[..count].to_vec();
        line.sort_by(|a, b| a.place.start.total_cmp(&b.place.start));
        lines.push(line);
        rest = &rest[count..];
    }
    lines
}

/// Whether two runs of prose stand side by side, and are not the cells of a ruled table.
fn has_two_columns(line: &[&Run], canvas: &Canvas) -> bool {
    let mut prose = line.iter().filter(|run| run.words >= PROSE_WORDS);
    match (prose.next(), prose.next()) {
        (Some(left), Some(right)) => {
            left.place.end < right.place.start && !canvas.rulings.boxes_in(left.place, right.place)
        }
        _ => false,
    }
}
