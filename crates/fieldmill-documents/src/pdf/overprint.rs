//! Text that is drawn over other text: to make it look bold, to fill in a dotted line, or to correct it.

use hayro_interpret::kurbo::Rect;

use super::canvas::Canvas;
use super::geometry::Place;
use super::glyphs::Glyph;
use super::glyphs::Run;

/// A glyph that is drawn again within this share of the font's size makes it look bold, or gives it a shadow.
const OVERPRINT_OFFSET: f32 = 0.15;
/// The height of the tallest patch, as a multiple of the font's size. A larger shape is a background.
const MAX_PATCH_HEIGHT: f32 = 3.0;
/// A line with more runs than this is a drawing, and is not searched for corrections.
const MAX_CORRECTED_RUNS: usize = 200;

/// `kept` has the glyphs of each of a line's `runs`. Takes out those that a reader does not see as glyphs of their own.
pub(super) fn drop_hidden(canvas: &Canvas, runs: &[&Run], kept: &mut [Vec<&Glyph>]) {
    if runs.len() <= MAX_CORRECTED_RUNS {
        drop_corrected(canvas, runs, kept);
    }
    drop_repeated(canvas, kept);
}

/// An editor corrects a text by painting a patch over it, and writing the new one on top.
fn drop_corrected(canvas: &Canvas, runs: &[&Run], kept: &mut [Vec<&Glyph>]) {
    let all = canvas.glyphs.all();
    for (old, glyphs) in runs.iter().zip(kept) {
        for new in runs.iter().filter(|new| new.glyphs.start >= old.glyphs.end) {
            let shared = Place {
                start: old.place.start.max(new.place.start),
                end: old.place.end.min(new.place.end),
                ..old.place
            };
            if shared.width() < OVERPRINT_OFFSET * shared.size {
                continue;
            }
            let is_patch = |fill: &Rect| {
                fill.contains(shared.on_page().center())
                    && fill.size().min_side() < f64::from(MAX_PATCH_HEIGHT * shared.size)
            };
            // A program that flattens a page draws parts of the same text again, over each of its backgrounds.
            let is_changed = |glyph: &Glyph| {
                !glyph.is_space
                    && (shared.start..shared.end).contains(&glyph.place.middle())
                    && !all[old.glyphs.clone()].iter().any(|other| is_drawn_alike(canvas, glyph, other))
            };
            if let Some(patch) = canvas.fills_between(old.glyphs.end, new.glyphs.start).find(is_patch)
                && all[new.glyphs.clone()].iter().any(is_changed)
            {
                glyphs.retain(|glyph| !patch.contains(glyph.place.on_page().center()));
            }
        }
    }
}

fn reach(glyph: &Glyph) -> f32 {
    (OVERPRINT_OFFSET * glyph.place.size).min(glyph.place.width() / 2.0)
}

fn is_drawn_alike(canvas: &Canvas, glyph: &Glyph, other: &Glyph) -> bool {
    (other.place.start - glyph.place.start).abs() <= reach(glyph)
        && (other.place.depth - glyph.place.depth).abs() <= OVERPRINT_OFFSET * glyph.place.size
        && canvas.glyphs.text(other) == canvas.glyphs.text(glyph)
}

/// Keeps only the first of the glyphs that have the same text and nearly the same place.
fn drop_repeated(canvas: &Canvas, runs: &mut [Vec<&Glyph>]) {
    let mut placed: Vec<&Glyph> = runs.iter().flatten().copied().filter(|glyph| !glyph.is_space).collect();
    placed.sort_by(|a, b| a.place.start.total_cmp(&b.place.start));
    let is_repeat = |glyph: &Glyph| {
        let near = &placed[placed.partition_point(|other| other.place.start < glyph.place.start - reach(glyph))..];
        let mut near = near.iter().take_while(|other| other.place.start <= glyph.place.start + reach(glyph));
        near.any(|other| std::ptr::from_ref(*other) < std::ptr::from_ref(glyph) && is_drawn_alike(canvas, glyph, other))
    };
    for glyphs in runs {
        let repeats: Vec<bool> = glyphs.iter().map(|glyph| is_repeat(glyph)).collect();
        let is_new = |index: usize| repeats.get(index) == Some(&false) && !glyphs[index].is_space;
        // The point of an amount that is written on a dotted line may fall on one of the dots.
        let is_point = |index: usize| {
            canvas.glyphs.text(glyphs[index]) == "." && is_new(index.wrapping_sub(1)) && is_new(index + 1)
        };
        let is_kept = |index: &usize| !repeats[*index] || is_point(*index);
        *glyphs = (0..glyphs.len()).filter(is_kept).map(|index| glyphs[index]).collect();
    }
}
