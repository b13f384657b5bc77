//! The digits of every script, as ASCII.

use std::borrow::Cow;
use std::ops::Range;

use icu_properties::CodePointMapData;
use icu_properties::props::GeneralCategory;

/// The ASCII form of a digit, or of a mark that other scripts write in numbers and dates.
pub fn ascii_form(c: char) -> Option<char> {
    let is_digit =
        |code: &u32| CodePointMapData::<GeneralCategory>::new().get32(*code) == GeneralCategory::DecimalNumber;
    match c {
        // Arabic has the first digits after ASCII's.
        '\0'..'\u{660}' => None,
        '٫' | '．' => Some('.'),
        '٬' | '，' => Some(','),
        '／' => Some('/'),
        '－' => Some('-'),
        // Unicode keeps each script's digits together and in order, from zero up.
        _ => match (0..=u32::from(c)).rev().take_while(is_digit).count() {
            0 => None,
            count => char::from_digit((count as u32 - 1) % 10, 10),
        },
    }
}

/// A text with ASCII digits, which knows where each of its characters was.
pub struct AsciiDigits<'a> {
    pub text: Cow<'a, str>,
    /// Each entry is the offset just after a replaced character, in this text and in the original.
    shifts: Vec<(usize, usize)>,
}

impl<'a> AsciiDigits<'a> {
    pub fn new(original: &'a str) -> Self {
        if original.is_ascii() || !original.chars().any(|c| ascii_form(c).is_some()) {
            return Self { text: original.into(), shifts: Vec::new() };
        }
        let mut text = String::with_capacity(original.len());
        let mut shifts = Vec::new();
        for (at, c) in original.char_indices() {
            let ascii = ascii_form(c);
            text.push(ascii.unwrap_or(c));
            if ascii.is_some() {
                shifts.push((text.len(), at + c.len_utf8()));
            }
        }
        Self { text: text.into(), shifts }
    }

    pub fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let original = |at: usize| {
            let earlier = &self.shifts[..self.shifts.partition_point(|(own, _)| *own <= at)];
            earlier.last().map_or(at, |(own, original)| original + at - own)
        };
        original(range.start)..original(range.end)
    }
}
