//! Finding where a value stands in a document, however it is spaced or spelt there.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use jiff::civil::Date;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::spelling::{find_dates, find_numbers, is_unspaced};

/// How much a string may differ from the document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Spacing and case.
    #[default]
    Text,
    /// The same, and it must be all of an address there, not a piece of a longer one.
    Address,
    /// Punctuation too.
    Phone,
}

type Places<K> = HashMap<K, Vec<Range<usize>>>;

/// Each index is built when it is first needed.
pub(crate) struct Locator<'a> {
    text: &'a str,
    folded: OnceCell<Folded>,
    alphanumeric: OnceCell<Folded>,
    numbers: OnceCell<Places<String>>,
    dates: OnceCell<Places<Date>>,
}

/// A text in lower case without some of its characters, and where each of its bytes was.
struct Folded {
    text: String,
    origins: Vec<u32>,
}

fn fold(text: &str, keeps_marks: bool) -> impl Iterator<Item = (usize, char)> {
    let kept = text.char_indices().filter(move |(_, c)| {
        c.is_alphanumeric()
            || is_combining_mark(*c)
            || (keeps_marks && !c.is_whitespace() && !matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}'))
    });
    kept.flat_map(|(at, c)| {
        let plain = match c {
            '‘' | '’' | '`' => '\'',
            '“' | '”' | '„' => '"',
            '‐'..='―' | '−' => '-',
            c => c,
        };
        // An accent may be part of its letter or follow it.
        plain.to_lowercase().nfd().map(move |c| (at, c))
    })
}

impl Folded {
    fn new(text: &str, keeps_marks: bool) -> Self {
        let mut folded = Self { text: String::with_capacity(text.len()), origins: Vec::with_capacity(text.len()) };
        for (at, c) in fold(text, keeps_marks) {
            folded.text.push(c);
            folded.origins.resize(folded.text.len(), at as u32);
        }
        folded
    }
}

impl<'a> Locator<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            folded: OnceCell::new(),
            alphanumeric: OnceCell::new(),
            numbers: OnceCell::new(),
            dates: OnceCell::new(),
        }
    }

    /// The first place at or after `from`; else the first anywhere.
    pub fn find(&self, value: &Value, spelling: Spelling, from: usize) -> Option<Range<usize>> {
        let first_from = |from| self.find_from(value, spelling, from);
        first_from(from).or_else(|| if from > 0 { first_from(0) } else { None })
    }

    pub fn count(&self, value: &Value) -> usize {
        let next = |from| self.find_from(value, Spelling::Text, from);
        std::iter::successors(next(0), |last| next(last.end)).count()
    }

    fn find_from(&self, value: &Value, spelling: Spelling, from: usize) -> Option<Range<usize>> {
        let first = |places: Option<&Vec<Range<usize>>>| {
            let places = places?;
            places.get(places.partition_point(|place| place.start < from)).cloned()
        };
        // A sign is written in too many ways to check: "(5.00)", "5.00-", "credit".
        let number = |digits: &str| first(self.numbers().get(digits.trim_start_matches('-')));
        let text = match value {
            Value::Number(real) if real.is_f64() => return number(&real.as_f64()?.to_string()),
            Value::Number(whole) => return number(&whole.to_string()),
            Value::String(text) => text.trim(),
            _ => return None,
        };
        let as_date = || {
            let date =
                text.split_once('T').map_or(text, |(date, _)| date).parse().ok().filter(|_| text.contains('-'))?;
            first(self.dates().get(&date))
        };
        let as_amount = || number(&text.parse::<f64>().ok().filter(|_| text.contains('.'))?.to_string());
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
        let Folded { text, origins } = index.get_or_init(|| Folded::new(self.text, keeps_marks));
        let wanted: String = fold(wanted, keeps_marks).map(|(_, c)| c).collect();
        let (step, finder) = (wanted.chars().next()?.len_utf8(), memchr::memmem::Finder::new(&wanted));
        let mut skipped = origins.partition_point(|origin| (*origin as usize) < from);
        loop {
            let at = skipped + finder.find(&text.as_bytes()[skipped..])?;
            let last = origins[at + wanted.len() - 1] as usize;
            let range = origins[at] as usize..self.text.ceil_char_boundary(last + 1);
            let (before, inside, after) =
                (&self.text[..range.start], &self.text[range.clone()], &self.text[range.end..]);
            if !text[at + wanted.len()..].starts_with(is_combining_mark)
                && !goes_on(inside.chars().next(), before.chars().rev(), spelling)
                && !goes_on(inside.chars().next_back(), after.chars(), spelling)
            {
                return Some(range);
            }
            skipped = at + step;
        }
    }

    fn numbers(&self) -> &Places<String> {
        self.numbers.get_or_init(|| {
            let mut places = Places::new();
            for number in find_numbers(self.text) {
                add_number(
                    &mut places,
                    self.text,
                    number.range,
                    [number.with_decimal_point, number.with_decimal_comma],
                );
            }
            places
        })
    }

    fn dates(&self) -> &Places<Date> {
        self.dates.get_or_init(|| {
            let mut places: Places<Date> = Places::new();
            for found in find_dates(self.text) {
                for date in [found.date].into_iter().chain(found.other) {
                    places.entry(date).or_default().push(found.range.clone());
                }
            }
            places
        })
    }
}

/// "2 100.00" may be two columns of a table, and "1,20,3" three fields of a row.
fn add_number(places: &mut Places<String>, text: &str, range: Range<usize>, readings: [Option<String>; 2]) {
    let written = &text[range.clone()];
    let is_unreadable = readings.iter().all(Option::is_none);
    for reading in readings.into_iter().flatten() {
        let known = places.entry(reading).or_default();
        known.extend((known.last() != Some(&range)).then(|| range.clone()));
    }
    let Some(mark) =
        [' ', ',', '.'].into_iter().find(|mark| written.contains(*mark) && (*mark == ' ' || is_unreadable))
    else {
        return;
    };
    let mut start = range.start;
    for piece in written.split(mark) {
        for number in find_numbers(piece) {
            let within = start + number.range.start..start + number.range.end;
            add_number(places, text, within, [number.with_decimal_point, number.with_decimal_comma]);
        }
        start += piece.len() + 1;
    }
}

/// Whether the word or address that has `edge` at one end goes on into `beyond`.
fn goes_on(edge: Option<char>, mut beyond: impl Iterator<Item = char>, spelling: Spelling) -> bool {
    let is_letter = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() && !is_unspaced(c));
    match beyond.next() {
        Some('.' | '_' | '-' | '+' | '@') if spelling == Spelling::Address => is_letter(beyond.next()),
        next => is_letter(edge) && is_letter(next),
    }
}
