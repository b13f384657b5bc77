//! Finding where a value stands in a document, however it is spaced or spelt there.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use unicode_normalization::char::is_combining_mark;

use super::clock::has_time;
use super::fold::Folded;
use crate::spelling::{
    AsciiDigits, DateParts, Sign, WrittenNumber, find_dates, find_numbers, is_unspaced, plain_decimal, spellings_of,
};

/// How much a string may differ from the document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Spacing and case may differ.
    #[default]
    Text,
    /// Spacing and case may differ, but it must match a whole address, not a piece of a longer one.
    Address,
    /// Spacing, case and punctuation may differ.
    Phone,
    /// The string is a number, and may be written in any way that a number can be.
    Decimal,
}

/// A telephone number with fewer digits may be only the start of one.
const WHOLE_PHONE_DIGITS: usize = 10;
/// Hebrew and Arabic write "and", "in", "to" and "the" as letters before a word, up to three at once.
const PREFIX_LETTERS: &str = "ובכלמשה وفبكلا";
const MAX_PREFIX_LETTERS: usize = 3;

type Places<K> = HashMap<K, Vec<Range<usize>>>;

/// Each index is built when it is first needed.
pub(crate) struct Locator<'a> {
    text: &'a str,
    folded: OnceCell<Folded>,
    alphanumeric: OnceCell<Folded>,
    digits: OnceCell<AsciiDigits<'a>>,
    /// The key is whether the number is negative, and its plain digits.
    numbers: OnceCell<Places<(bool, String)>>,
    dates: OnceCell<Places<DateParts>>,
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            folded: OnceCell::new(),
            alphanumeric: OnceCell::new(),
            digits: OnceCell::new(),
            numbers: OnceCell::new(),
            dates: OnceCell::new(),
        }
    }

    /// Finds the value's first place at or after `from`, or else its first place anywhere.
    pub fn find(&self, value: &Value, spelling: Spelling, from: usize) -> Option<Range<usize>> {
        let first_from = |from| self.find_from(value, spelling, from);
        first_from(from).or_else(|| if from > 0 { first_from(0) } else { None })
    }

    /// Every place at or after `from`.
    pub fn all(&self, value: &Value, spelling: Spelling, from: usize) -> impl Iterator<Item = Range<usize>> {
        let next = move |from| self.find_from(value, spelling, from);
        std::iter::successors(next(from), move |last| next(last.end))
    }

    pub fn has(&self, value: &Value) -> bool {
        self.find_from(value, Spelling::Text, 0).is_some()
    }

    pub fn find_from(&self, value: &Value, spelling: Spelling, from: usize) -> Option<Range<usize>> {
        let first = |places: Option<&Vec<Range<usize>>>| {
            let places = places?;
            places.get(places.partition_point(|place| place.start < from)).cloned()
        };
        let number = |written: &str| plain_decimal(written).and_then(|plain| first(self.numbers().get(&plain)));
        let text = match value {
            Value::Number(written) => return number(&written.to_string()),
            Value::String(text) => text.trim(),
            _ => return None,
        };
        if spelling == Spelling::Decimal {
            return number(text);
        }
        let as_date = || {
            let (date, time) = text.split_once('T').unwrap_or((text, ""));
            let date = date.parse().ok().filter(|_| text.contains('-'))?;
            let places = spellings_of(date).filter_map(|parts| first(self.dates().get(&parts)));
            places.min_by_key(|place| place.start).filter(|_| has_time(&self.digits().text, time))
        };
        let as_amount = || number(Some(text).filter(|text| text.contains('.'))?);
        // Models complete `example.org` to a URL.
        let as_host = || {
            let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"))?;
            self.find_text(rest.trim_end_matches('/'), spelling, from)
        };
        self.find_text(text, spelling, from).or_else(as_date).or_else(as_amount).or_else(as_host)
    }

    fn find_text(&self, wanted: &str, spelling: Spelling, from: usize) -> Option<Range<usize>> {
        let keeps_marks = spelling != Spelling::Phone;
        let index = if keeps_marks { &self.folded } else { &self.alphanumeric };
        let folded = index.get_or_init(|| Folded::new(self.text, keeps_marks));
        let sought = Folded::new(wanted, keeps_marks);
        let Some(opening) = sought.text.chars().next() else {
            let at = from + self.text.get(from..)?.find(wanted).filter(|_| !wanted.is_empty())?;
            return Some(at..at + wanted.len());
        };
        let finder = memchr::memmem::Finder::new(&sought.text);
        let mut skipped = folded.origins.partition_point(|origin| (*origin as usize) < from);
        loop {
            let at = skipped + finder.find(&folded.text.as_bytes()[skipped..])?;
            skipped = at + opening.len_utf8();
            let Some((first, last)) = folded.with_hyphens_of(&sought, at) else { continue };
            let range = first..self.text.ceil_char_boundary(last + 1);
            let before = &self.text[..range.start];
            let inside = &self.text[range.clone()];
            let after = &self.text[range.end..];
            if !folded.text[at + sought.text.len()..].starts_with(is_combining_mark)
                && !goes_on(inside.chars().next(), without_prefixes(before).chars().rev(), spelling)
                && !goes_on(inside.chars().next_back(), after.chars(), spelling)
                && !has_more_digits(inside, after, spelling)
                && !lacks_minus(before, inside)
            {
                return Some(range);
            }
        }
    }

    fn digits(&self) -> &AsciiDigits<'a> {
        self.digits.get_or_init(|| AsciiDigits::new(self.text))
    }

    fn numbers(&self) -> &Places<(bool, String)> {
        self.numbers.get_or_init(|| {
            let digits = self.digits();
            let mut places = Places::new();
            let mut numbers: Vec<WrittenNumber> = find_numbers(&digits.text).collect();
            let mark = decimal_mark(&digits.text, &numbers);
            for number in &mut numbers {
                match mark {
                    Some('.') if number.with_decimal_point.is_some() => number.with_decimal_comma = None,
                    Some(',') if number.with_decimal_comma.is_some() => number.with_decimal_point = None,
                    _ => {}
                }
                add_number(&mut places, digits, number);
            }
            places
        })
    }

    fn dates(&self) -> &Places<DateParts> {
        self.dates.get_or_init(|| {
            let digits = self.digits();
            let mut places = Places::new();
            for found in find_dates(&digits.text) {
                for parts in found.readings() {
                    places.entry(parts).or_default().push(digits.in_original(found.range.clone()));
                }
            }
            places
        })
    }
}

/// Returns the decimal mark, if several amounts have the same mark before their cents and none has the other.
fn decimal_mark(text: &str, numbers: &[WrittenNumber]) -> Option<char> {
    let marks = numbers.iter().filter_map(|number| text[number.range.clone()].chars().nth_back(2));
    let marks: Vec<char> = marks.filter(|mark| matches!(mark, '.' | ',')).collect();
    marks.get(2).copied().filter(|first| marks.iter().all(|mark| mark == first))
}

/// Whether a code or telephone number is cut short: `INV-2027` of `INV-2027-0042`.
fn has_more_digits(inside: &str, after: &str, spelling: Spelling) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let joints: &[char] = match spelling {
        Spelling::Phone if inside.matches(is_digit).count() < WHOLE_PHONE_DIGITS => &[' ', '-', '/', '.'],
        Spelling::Text if inside.contains(char::is_alphabetic) && !inside.contains(' ') => &['-', '/'],
        _ => &[],
    };
    inside.ends_with(is_digit) && after.strip_prefix(joints).is_some_and(|rest| rest.starts_with(is_digit))
}

/// Whether `inside` is an amount, and only the part of it that follows its minus sign.
fn lacks_minus(before: &str, inside: &str) -> bool {
    let is_amount = inside.contains(['.', ',']) && inside.chars().all(|c| c.is_ascii_digit() || ".,'".contains(c));
    let near = || format!("{}{inside}", &before[before.ceil_char_boundary(before.len().saturating_sub(20))..]);
    is_amount && find_numbers(&near()).last().is_some_and(|number| number.sign == Sign::Negative)
}

/// Returns `before` without the letters that only prefix the word after it.
fn without_prefixes(before: &str) -> &str {
    let rest = before.trim_end_matches(|c: char| !c.is_ascii() && PREFIX_LETTERS.contains(c));
    if before[rest.len()..].chars().count() <= MAX_PREFIX_LETTERS { rest } else { before }
}

/// "2 100.00" may be two columns of a table, and "1,20,3" three fields of a row.
fn add_number(places: &mut Places<(bool, String)>, digits: &AsciiDigits<'_>, number: &WrittenNumber) {
    let written = &digits.text[number.range.clone()];
    let range = digits.in_original(number.range.clone());
    let readings = [&number.with_decimal_point, &number.with_decimal_comma];
    for reading in readings.into_iter().flatten() {
        let signs: &[bool] = match number.sign {
            _ if reading == "0" => &[false],
            Sign::Positive => &[false],
            Sign::Negative => &[true],
            Sign::Unclear => &[false, true],
        };
        for is_negative in signs {
            let known = places.entry((*is_negative, reading.clone())).or_default();
            if known.last() != Some(&range) {
                known.push(range.clone());
            }
        }
    }
    let is_unreadable = readings.iter().all(|reading| reading.is_none());
    let Some(mark) =
        [' ', ',', '.'].into_iter().find(|mark| written.contains(*mark) && (*mark == ' ' || is_unreadable))
    else {
        return;
    };
    let mut start = number.range.start;
    for piece in written.split(mark) {
        for mut inner in find_numbers(piece) {
            inner.range = start + inner.range.start..start + inner.range.end;
            // A minus before the whole belongs to its first piece, and one after it to its last.
            let is_signed = inner.range.start == number.range.start || digits.text[inner.range.end..].starts_with('-');
            inner.sign = if is_signed { number.sign } else { Sign::Positive };
            add_number(places, digits, &inner);
        }
        start += piece.len() + 1;
    }
}

/// Whether the word or address that has `edge` at one end goes on into `beyond`.
fn goes_on(edge: Option<char>, mut beyond: impl Iterator<Item = char>, spelling: Spelling) -> bool {
    // A footnote's mark, or the end of "Nº", is no part of the word beside it.
    let is_raised = |c: char| matches!(c, 'ª' | 'º' | '¹' | '²' | '³' | '⁰'..='⁹');
    let is_letter = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() && !is_unspaced(c) && !is_raised(c));
    match beyond.next() {
        Some('.' | '_' | '-' | '+' | '@') if spelling == Spelling::Address => is_letter(beyond.next()),
        next => is_letter(edge) && is_letter(next),
    }
}
