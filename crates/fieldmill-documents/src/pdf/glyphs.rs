//! A page's glyphs in the order in which they were drawn, each with the text that it stands for.

use std::ops::Range;
use unicode_bidi::{BidiClass, bidi_class};

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::annotations::TypedValue;
use super::geometry::{Place, upright};
use crate::symbols::private_symbol;

const UNKNOWN: char = '\u{fffd}';
/// How far a bullet or an icon stands from the text that it marks, as a share of the font's size.
const BULLET_GAP: Range<f32> = 0.15..4.0;
/// The size of a typed value that has no printed text beside it, in points.
const TYPED_SIZE: f32 = 10.0;

#[derive(Clone)]
pub(super) struct Glyph {
    /// The glyph's bytes in [`Glyphs::text`]. Right-to-left text is stored from left to right, as it is shown.
    bytes: Range<usize>,
    pub place: Place,
    pub is_space: bool,
    /// Whether the glyph stands for the whole of a value that was typed into a form.
    pub is_typed: bool,
}

#[derive(Default)]
pub(super) struct Glyphs {
    all: Vec<Glyph>,
    text: String,
    /// Glyphs before this one belong to another cluster, so no accent is moved onto them.
    cluster_start: usize,
}

/// Counts of the glyphs that have no known text.
#[derive(Default)]
pub(super) struct Unknown {
    /// The unknown glyphs that look like bullets: each stands alone before a word, and not beside a number.
    pub bullets: usize,
    pub in_text: usize,
}

/// The combining form of an accent that is drawn as a glyph of its own.
fn accent(text: &str) -> Option<char> {
    let mut chars = text.chars();
    match (chars.next()?, chars.next()) {
        ('`', None) => Some('\u{300}'),
        ('ˆ', None) => Some('\u{302}'),
        ('ˇ', None) => Some('\u{30c}'),
        (c @ ('¨' | '¯' | '´' | '¸' | '˘'..='˝'), None) => c.nfkd().last(),
        (c, None) if !c.is_ascii() && is_combining_mark(c) => Some(c),
        _ => None,
    }
}

/// Adds the plain form of `c`, or the mark for an unknown glyph.
fn push_plain(text: &mut String, c: char) {
    match c {
        ' '..='~' => text.push(c),
        // A soft hyphen is only drawn where it has become a real one.
        '\u{ad}' => text.push('-'),
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => {}
        // These are ligatures, the joined forms of Arabic letters, and radicals that fonts give for characters.
        '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefe}' | '\u{2f00}'..='\u{2fdf}' => text.extend(c.nfkc()),
        '\u{e000}'..='\u{f8ff}' => text.push_str(private_symbol(c).unwrap_or("\u{fffd}")),
        '\t' | '\n' | '\r' => text.push(' '),
        _ if c.is_control() || c >= '\u{f0000}' => text.push(UNKNOWN),
        _ if c.is_whitespace() => text.push(' '),
        _ => text.push(c),
    }
}

impl Glyphs {
    pub fn all(&self) -> &[Glyph] {
        &self.all
    }

    pub fn visible(&self) -> impl Iterator<Item = &Glyph> {
        self.all.iter().filter(|glyph| !glyph.is_space)
    }

    pub fn text(&self, glyph: &Glyph) -> &str {
        &self.text[glyph.bytes.clone()]
    }

    /// `is_blank` says whether the glyph draws nothing. It is only asked about one that has no known text.
    pub fn add(&mut self, text: &str, place: Place, is_blank: impl FnOnce() -> bool) {
        if let Some((composed, place)) = self.composed(text, place) {
            self.all.pop();
            return self.add_text(&composed, place);
        }
        self.add_text(text, place);
        if let Some(last) = self.all.last_mut()
            && self.text[last.bytes.clone()].contains(UNKNOWN)
            && is_blank()
        {
            last.bytes.end = last.bytes.start;
            last.is_space = true;
        }
    }

    fn add_text(&mut self, text: &str, place: Place) {
        let glyph = self.stored(text, place);
        self.all.push(glyph);
    }

    fn stored(&mut self, text: &str, place: Place) -> Glyph {
        let start = self.text.len();
        for c in text.chars() {
            push_plain(&mut self.text, c);
        }
        if !text.is_ascii() && self.text[start..].chars().any(is_right_to_left) {
            let logical = self.text.split_off(start);
            self.text.extend(super::bidi::shown_order(&logical).chars());
        }
        let is_space = self.text.len() > start && self.text[start..].trim_ascii().is_empty();
        Glyph { bytes: start..self.text.len(), place, is_space, is_typed: false }
    }

    /// The last glyph and this one as one, if one of them is an accent that stands over the other.
    fn composed(&self, text: &str, place: Place) -> Option<(String, Place)> {
        let last = self.all.get(self.cluster_start..)?.last()?;
        let (mark, mark_place, letter, letter_place) = match (accent(text), accent(self.text(last))) {
            (Some(mark), _) => (mark, place, super::bidi::shown_order(self.text(last)), last.place),
            (None, Some(mark)) => (mark, last.place, text.into(), place),
            (None, None) => return None,
        };
        let slack = if mark_place.width() == 0.0 { 0.1 * letter_place.size } else { 0.0 };
        let is_over_it = (letter_place.start - slack..letter_place.end + slack).contains(&mark_place.middle())
            && (mark_place.depth - letter_place.depth).abs() < 0.8 * letter_place.size;
        if !is_over_it || !letter.starts_with(char::is_alphabetic) {
            return None;
        }
        // A dotless i stands for an i whose dot has made room for the accent.
        Some((letter.replace('ı', "i").chars().chain([mark]).nfc().collect(), letter_place))
    }

    /// Gives the number of the next glyph, for [`end_cluster`](Self::end_cluster).
    pub fn begin_cluster(&mut self) -> usize {
        self.cluster_start = self.all.len();
        self.cluster_start
    }

    /// The file says that the glyphs from `first` on stand for `text`. That is taken where they are on one line.
    pub fn end_cluster(&mut self, first: usize, text: &str) {
        let mut places = self.all[first.min(self.all.len())..].iter().map(|glyph| glyph.place);
        let Some(opening) = places.next() else { return };
        let is_on_the_line = |place: Place| (place.depth - opening.depth).abs() < 0.8 * opening.size;
        let whole = places.try_fold(opening, |whole, place| is_on_the_line(place).then(|| whole.joined(place)));
        if let Some(whole) = whole.filter(|_| !text.is_empty() && !text.contains(['\0', UNKNOWN])) {
            self.all.truncate(first);
            // Typesetting programs name their tabs and indents by control characters.
            self.add_text(&text.replace(char::is_control, " "), whole);
        }
    }

    /// The glyphs that have no known text.
    pub fn unknown(&self) -> Unknown {
        let mut unknown = Unknown::default();
        if !self.text.contains(UNKNOWN) {
            return unknown;
        }
        let mut visible: Vec<&Glyph> = self.visible().collect();
        visible.dedup_by(|next, last| next.place.start == last.place.start && next.place.depth == last.place.depth);
        for (index, glyph) in visible.iter().enumerate().filter(|(_, glyph)| self.text(glyph).contains(UNKNOWN)) {
            let beside = |index: usize| visible.get(index).filter(|other| other.place.is_beside(glyph.place));
            let is_word = |other: &Glyph| !self.text(other).starts_with(|c: char| c.is_numeric() || c == UNKNOWN);
            let gap = |left: &Glyph, right: &Glyph| (right.place.start - left.place.end) / glyph.place.size;
            let is_free = |last: &&Glyph| {
                gap(last, glyph) >= BULLET_GAP.end || (is_word(last) && gap(last, glyph) >= BULLET_GAP.start)
            };
            let marks = |next: &&Glyph| is_word(next) && BULLET_GAP.contains(&gap(glyph, next));
            if beside(index.wrapping_sub(1)).is_none_or(is_free) && beside(index + 1).is_some_and(marks) {
                unknown.bullets += 1;
            } else {
                unknown.in_text += 1;
            }
        }
        unknown
    }

    /// Puts a value on the line of the printed text that is nearest to its box, as if it had been drawn after that.
    pub fn add_typed(&mut self, value: &TypedValue) {
        // On a page that is turned, the value is turned as the printed text is.
        let count = |angle: &i16| self.all.iter().filter(|glyph| glyph.place.angle == *angle).count();
        let angle = [270, 180, 90, 0].into_iter().max_by_key(count).unwrap_or(0);
        let field = upright(angle).transform_rect_bbox(value.place);
        let [left, top, right, bottom] = [field.x0, field.y0, field.x1, field.y1].map(|edge| edge as f32);
        let is_level_with_it =
            |place: Place| place.angle == angle && (top..bottom).contains(&(place.depth - 0.3 * place.size));
        let distance = |place: Place| {
            let middle_of_first_line = top + (bottom - top).min(2.0 * place.size) / 2.0;
            (left - place.end).max(place.start - right).max(0.0)
                + 10.0 * (place.depth - 0.3 * place.size - middle_of_first_line).abs()
        };
        let beside = self.all.iter().enumerate().filter(|(_, glyph)| !glyph.is_space && is_level_with_it(glyph.place));
        let label = beside.rev().min_by(|a, b| distance(a.1.place).total_cmp(&distance(b.1.place)));
        let (index, depth, size, text) = match label {
            Some((index, label)) => (index + 1, label.place.depth, label.place.size, value.text.clone()),
            None if value.is_named_for_people => {
                (self.all.len(), bottom.min(top + TYPED_SIZE), TYPED_SIZE, format!("{}: {}", value.name, value.text))
            }
            None => (self.all.len(), bottom.min(top + TYPED_SIZE), TYPED_SIZE, value.text.clone()),
        };
        let end = right.min(left + 0.5 * size * text.chars().count() as f32);
        let place = Place { angle, start: left, end, depth, size };
        let glyph = Glyph { is_typed: true, ..self.stored(&text, place) };
        self.all.insert(index, glyph);
    }
}

pub(super) fn is_right_to_left(c: char) -> bool {
    c >= '\u{590}' && matches!(bidi_class(c), BidiClass::R | BidiClass::AL)
}

/// Glyphs that were drawn one after another, along one line.
pub(super) struct Run {
    pub glyphs: Range<usize>,
    /// The run's position, without any spaces at its ends.
    pub place: Place,
    pub words: usize,
}
