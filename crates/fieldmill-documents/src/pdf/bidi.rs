//! Arabic and Hebrew. A page holds them from left to right, as they are shown, and they are read the other way.

use super::glyphs::is_right_to_left;
use std::borrow::Cow;

use icu_properties::CodePointMapData;
use icu_properties::props::BidiMirroringGlyph;
use unicode_bidi::{Level, ParagraphBidiInfo};

use super::words::Word;

/// Whether most of the letters are of a script that is written from right to left. `None` if there are no letters.
pub(super) fn is_mostly_right_to_left<'a>(words: impl Iterator<Item = &'a Word>) -> Option<bool> {
    let mut letters = 0;
    let mut backward = 0;
    for letter in words.flat_map(|word| word.text.chars()).filter(|c| c.is_alphabetic()) {
        letters += 1;
        backward += usize::from(is_right_to_left(letter));
    }
    (letters > 0).then_some(2 * backward > letters)
}

/// Whether a line or a table is read from the right. Beside text that is, a few such words are enough.
pub(super) fn starts_at_right<'a>(
    words: impl Iterator<Item = &'a Word> + Clone,
    is_in_right_to_left_text: bool,
) -> bool {
    let has_any = words.clone().any(|word| !word.text.is_ascii() && word.text.chars().any(is_right_to_left));
    if is_in_right_to_left_text {
        has_any || is_mostly_right_to_left(words).is_none()
    } else {
        has_any && is_mostly_right_to_left(words) == Some(true)
    }
}

/// The place in `text` of each character in its other order, and whether it runs from right to left.
/// The Unicode algorithm turns reading order into shown order, and for all but contrived text also back.
fn reordered(text: &str, is_right_to_left: bool) -> Vec<(usize, bool)> {
    let info = ParagraphBidiInfo::new(text, Some(if is_right_to_left { Level::rtl() } else { Level::ltr() }));
    let levels = info.reordered_levels_per_char(0..text.len());
    ParagraphBidiInfo::reorder_visual(&levels).into_iter().map(|index| (index, levels[index].is_rtl())).collect()
}

/// The text of one glyph or one typed value, from left to right.
pub(super) fn shown_order(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_right_to_left) {
        return text.into();
    }
    let chars: Vec<char> = text.chars().collect();
    reordered(text, true).into_iter().map(|(index, _)| chars[index]).collect()
}

/// Takes one line of one cell, ordered from left to right, and returns it in reading order.
pub(super) fn reading_order(words: Vec<Word>, is_in_right_to_left_text: bool) -> Vec<Word> {
    if !words.iter().any(|word| !word.text.is_ascii() && word.text.chars().any(is_right_to_left)) {
        return words;
    }
    // Each character has the number of its word, and a space between words has none.
    let mut shown: Vec<(char, Option<usize>)> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        shown.extend(word.text.chars().map(|c| (c, Some(index))));
        shown.push((' ', None));
    }
    shown.pop();
    // A telephone number is shown from left to right as a whole, so it is ordered as one number.
    let mut text = String::new();
    let mut is_in_number = false;
    for (index, (c, _)) in shown.iter().enumerate() {
        let is_before_digit = shown.get(index + 1).is_some_and(|(next, _)| next.is_ascii_digit());
        is_in_number = if is_in_number {
            c.is_ascii_digit() || (" -".contains(*c) && is_before_digit)
        } else {
            *c == '+' && is_before_digit
        };
        text.push(if is_in_number { '0' } else { *c });
    }
    let order = reordered(&text, starts_at_right(words.iter(), is_in_right_to_left_text));

    // Some files name a bracket by its shape and others by its meaning. Only a shape can close before it opens.
    let mut brackets = order.iter().filter(|(_, is_backward)| *is_backward).map(|(index, _)| shown[*index].0);
    let names_shapes = brackets.find(|c| "()[]{}".contains(*c)).is_some_and(|c| ")]}".contains(c));
    let mirrored = |c| CodePointMapData::<BidiMirroringGlyph>::new().get(c).mirroring_glyph.unwrap_or(c);

    let mut read: Vec<Word> = Vec::new();
    let mut starts_word = true;
    for (index, is_backward) in order {
        let (c, Some(owner)) = shown[index] else {
            starts_word = true;
            continue;
        };
        if std::mem::take(&mut starts_word) {
            read.push(Word { text: String::new(), ..words[owner] });
        }
        if let Some(word) = read.last_mut() {
            word.text.push(if is_backward && names_shapes { mirrored(c) } else { c });
            word.place = word.place.joined(words[owner].place);
        }
    }
    // Arabic shows the percent sign to the left of its number, and the algorithm does not bring it back.
    for word in &mut read {
        if let Some(number) = word.text.strip_prefix(['%', '٪']).filter(|rest| rest.ends_with(char::is_numeric)) {
            word.text = format!("{number}{}", &word.text[..word.text.len() - number.len()]);
        }
    }
    read
}
