//! Joining a line's glyphs into words, and judging the gaps between them.

use fieldmill_core::spelling::MINUS_SIGNS;

use super::canvas::Canvas;
use super::geometry::Place;
use super::glyphs::Glyph;
use super::glyphs::Run;
use super::overprint;

/// These gaps are shares of the font's size. The first separates words, and the second always separates cells.
pub(super) const WORD_GAP: f32 = 0.12;
pub(super) const CELL_GAP: f32 = 1.5;
/// A gap is wider than a space if it takes this share of the font's size, and this many of the letters beside it.
const WIDE_GAP: f32 = 0.5;
const WIDE_GAP_LETTERS: f32 = 1.25;
/// Letters that are spread further apart than this share of the font's size are words of their own.
const MAX_LETTER_SPACING: f32 = 0.5;

/// What stands between a word and the one to its left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    Space,
    /// The gap is wider than a space. It separates cells if the lines around have a gap there too.
    Wide,
    /// The gap is as wide as `Wide`, and lacks the glyph that the page draws for each of its spaces.
    Bare,
    Cell,
}

#[derive(Clone, Debug)]
pub(super) struct Word {
    pub text: String,
    pub place: Place,
    pub gap: Gap,
    /// The number of its first glyph, in the order of drawing.
    pub drawn: usize,
}

/// A line has at least one word, and its words are ordered from left to right.
pub(super) struct Line {
    pub words: Vec<Word>,
    pub place: Place,
}

/// Glyphs of one run with no gap between them. A word that changes its font may be drawn in several pieces.
struct Piece<'a> {
    glyphs: &'a [&'a Glyph],
    place: Place,
    /// The middles of the spaces that are drawn just before it and just after it.
    spaces: [Option<f32>; 2],
}

pub(super) struct WordMaker<'a> {
    canvas: &'a Canvas,
    /// Whether the page draws a glyph for each space, so that a gap without one means more than a space.
    draws_spaces: bool,
}

impl<'a> WordMaker<'a> {
    pub fn new(canvas: &'a Canvas) -> Self {
        let is_bare_gap = |pair: &&[Glyph]| {
            let gap = (pair[1].place.start - pair[0].place.end) / pair[1].place.size;
            !pair[0].is_space && !pair[1].is_space && (WORD_GAP..WIDE_GAP).contains(&gap)
        };
        let glyphs = canvas.glyphs.all();
        let spaces = glyphs.iter().filter(|glyph| glyph.is_space).count();
        let bare_gaps = glyphs.windows(2).filter(is_bare_gap).count();
        Self { canvas, draws_spaces: spaces > bare_gaps / 2 }
    }

    /// Builds a line from `runs`, which are ordered from left to right.
    pub fn line(&self, runs: &[&Run]) -> Option<Line> {
        let all = self.canvas.glyphs.all();
        let mut kept: Vec<Vec<&Glyph>> = runs.iter().map(|run| all[run.glyphs.clone()].iter().collect()).collect();
        if runs.windows(2).any(|pair| pair[1].place.start < pair[0].place.end - WORD_GAP * pair[0].place.size) {
            overprint::drop_hidden(self.canvas, runs, &mut kept);
        }
        let mut pieces = Vec::new();
        for (run, glyphs) in runs.iter().zip(&kept) {
            let around = [run.glyphs.start.wrapping_sub(1), run.glyphs.end];
            let around = around.map(|index| all.get(index).filter(|glyph| glyph.place.is_beside(run.place)));
            self.add_pieces(glyphs, around, &mut pieces);
        }
        pieces.sort_by(|a, b| a.place.start.total_cmp(&b.place.start));

        let strikes = self.strikes(&pieces);
        let is_struck = |glyph: &Glyph| strikes.iter().any(|(from, to)| (*from..*to).contains(&glyph.place.middle()));
        let mut words: Vec<Word> = Vec::new();
        let mut last: Option<&Piece<'_>> = None;
        for piece in &pieces {
            let gap = last.map_or(Some(Gap::Cell), |last| self.gap(last, piece));
            if let Some(gap) = gap {
                let drawn = all.element_offset(piece.glyphs[0]).unwrap_or(0);
                words.push(Word { text: String::new(), place: piece.place, gap, drawn });
            }
            let word = words.last_mut()?;
            word.place = word.place.joined(piece.place);
            let mut before = last.filter(|_| gap.is_none()).and_then(|last| last.glyphs.last().copied());
            for glyphs in piece.glyphs.chunk_by(|left, right| is_struck(left) == is_struck(right)) {
                let has_text =
                    || glyphs.iter().any(|glyph| self.canvas.glyphs.text(glyph).contains(char::is_alphanumeric));
                let mark = if is_struck(glyphs[0]) && has_text() { "~~" } else { "" };
                word.text.push_str(mark);
                for glyph in glyphs {
                    self.push_glyph(&mut word.text, before, glyph);
                    before = Some(glyph);
                }
                word.text.push_str(mark);
            }
            last = Some(piece);
        }
        words.retain(|word| !word.text.is_empty());
        let place = words.iter().map(|word| word.place).reduce(Place::joined)?;
        Some(Line { words, place })
    }

    /// A line that strikes text out ends where its glyphs do. One that is longer only happens to cross them.
    fn strikes(&self, pieces: &[Piece<'_>]) -> Vec<(f32, f32)> {
        let Some(line) = pieces.iter().map(|piece| piece.place).reduce(Place::joined) else { return Vec::new() };
        let is_at_glyph = |end: f32| {
            let slack = WIDE_GAP * line.size;
            pieces.iter().any(|piece| (piece.place.start - slack..piece.place.end + slack).contains(&end))
        };
        let mut strikes = self.canvas.rulings.through(line);
        strikes.retain(|(from, to)| is_at_glyph(*from) && is_at_glyph(*to));
        strikes
    }

    /// `around` are the glyphs that are drawn before and after this run.
    fn add_pieces<'g>(&self, glyphs: &'g [&'g Glyph], around: [Option<&Glyph>; 2], pieces: &mut Vec<Piece<'g>>) {
        let letter_spacing = self.letter_spacing(glyphs);
        let mut first = 0;
        while first < glyphs.len() {
            if glyphs[first].is_space {
                first += 1;
                continue;
            }
            let is_attached = |pair: &&[&Glyph]| {
                let left = pair[0].place;
                let right = pair[1].place;
                let gap = (right.start - left.end) / left.size.max(right.size) - letter_spacing;
                !pair[1].is_space
                    && gap <= WORD_GAP
                    && (gap <= WORD_GAP / 3.0 || !self.canvas.rulings.parts_neighbours(left, right))
            };
            let end = first + 1 + glyphs[first..].windows(2).take_while(is_attached).count();
            let place = glyphs[first..end].iter().fold(glyphs[first].place, |place, glyph| place.joined(glyph.place));
            let neighbours =
                [glyphs.get(first.wrapping_sub(1)).copied().or(around[0]), glyphs.get(end).copied().or(around[1])];
            let spaces = neighbours.map(|glyph| glyph.filter(|glyph| glyph.is_space).map(|space| space.place.middle()));
            pieces.push(Piece { glyphs: &glyphs[first..end], place, spaces });
            first = end;
        }
    }

    /// The gap that a spread-out heading leaves between all its letters, as a share of the font's size.
    fn letter_spacing(&self, glyphs: &[&Glyph]) -> f32 {
        let pairs = glyphs.windows(2).filter(|pair| !pair[0].is_space && !pair[1].is_space);
        let gaps = pairs.map(|pair| (pair[1].place.start - pair[0].place.end) / pair[1].place.size);
        let count = gaps.clone().count();
        let spread = gaps.clone().filter(|gap| *gap > WORD_GAP / 2.0);
        let has_letters = || glyphs.iter().any(|glyph| self.canvas.glyphs.text(glyph).contains(char::is_alphabetic));
        if count < 3 || spread.clone().count() * 4 < count * 3 || !has_letters() {
            return 0.0;
        }
        let mut spread: Vec<f32> = spread.collect();
        spread.sort_by(f32::total_cmp);
        Some(spread[spread.len() / 2]).filter(|usual| *usual <= MAX_LETTER_SPACING).unwrap_or(0.0)
    }

    /// Classifies the gap between two pieces, or returns `None` if they are one word.
    fn gap(&self, left: &Piece<'_>, right: &Piece<'_>) -> Option<Gap> {
        let width = right.place.start - left.place.end;
        let size = left.place.size.max(right.place.size);
        // Some programs draw a space, and then letters over it.
        let slack = WORD_GAP / 2.0 * size;
        let is_in_gap = |space: f32| left.place.end - slack <= space && space <= right.place.start + slack;
        let is_spaced = [left.spaces[1], right.spaces[0]].into_iter().flatten().any(is_in_gap)
            || left.glyphs[0].is_typed
            || right.glyphs[0].is_typed;
        let letter = (left.place.width() + right.place.width()) / (left.glyphs.len() + right.glyphs.len()) as f32;
        if width >= CELL_GAP * size || (width > 0.0 && self.canvas.rulings.parts_neighbours(left.place, right.place)) {
            Some(Gap::Cell)
        } else if width < -WIDE_GAP * size {
            Some(Gap::Space)
        } else if width <= WORD_GAP * size && !is_spaced {
            None
        } else if self.draws_spaces && !is_spaced && width >= WIDE_GAP * size {
            Some(Gap::Bare)
        } else if width >= (WIDE_GAP * size).max(WIDE_GAP_LETTERS * letter) || (self.draws_spaces && !is_spaced) {
            Some(Gap::Wide)
        } else {
            Some(Gap::Space)
        }
    }

    /// Keeps a footnote's mark or small cents apart from the number before them, since together they would read as
    /// another number.
    fn push_glyph(&self, word: &mut String, before: Option<&Glyph>, glyph: &Glyph) {
        let text = self.canvas.glyphs.text(glyph);
        let is_digit = |c: char| c.is_ascii_digit();
        if let Some(before) =
            before.filter(|_| word.ends_with(is_digit) && text.starts_with(|c| is_digit(c) || MINUS_SIGNS.contains(&c)))
        {
            let is_raised = |small: Place, large: Place| {
                small.size < 0.85 * large.size && large.depth - small.depth > 0.15 * large.size
            };
            if is_raised(glyph.place, before.place) {
                word.push('^');
            } else if is_raised(before.place, glyph.place) {
                word.push(' ');
            }
        }
        word.push_str(text);
    }
}
