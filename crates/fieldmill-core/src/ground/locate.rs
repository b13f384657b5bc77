//! Finding where a value stands in a document, however it is spaced or spelt there.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::spelling::{WrittenNumber, find_dates, find_numbers, is_unspaced};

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

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([0-9]{1,2})(?:[:.h時]([0-9]{2})| ?(?i-u:[ap]\.?m|uhr|h|o'clock)(?-u:\b)|時)")
        .expect("the pattern is valid")
});
/// A telephone number with fewer digits may be only the start of one.
const WHOLE_PHONE_DIGITS: usize = 10;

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

/// Gives `keep` each character that stays, with where it was.
fn fold(text: &str, keeps_marks: bool, mut keep: impl FnMut(usize, char)) {
    let kept = text.char_indices().filter(move |(_, c)| {
        c.is_alphanumeric()
            || (keeps_marks && !c.is_whitespace() && !matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}'))
            || (!c.is_ascii() && is_combining_mark(*c))
    });
    for (at, c) in kept {
        match c {
            '‘' | '’' | '`' => keep(at, '\''),
            '“' | '”' | '„' => keep(at, '"'),
            '‐'..='―' | '−' => keep(at, '-'),
            c if c.is_ascii() => keep(at, c.to_ascii_lowercase()),
            // An accent may be part of its letter or follow it.
            c => c.to_lowercase().nfd().for_each(|c| keep(at, c)),
        }
    }
}

impl Folded {
    fn new(text: &str, keeps_marks: bool) -> Self {
        let mut folded = Self { text: String::with_capacity(text.len()), origins: Vec::with_capacity(text.len()) };
        fold(text, keeps_marks, |at, c| {
            folded.text.push(c);
            folded.origins.resize(folded.text.len(), at as u32);
        });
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

    /// Counts no further than `most`.
    pub fn count(&self, value: &Value, most: usize) -> usize {
        let next = |from| self.find_from(value, Spelling::Text, from);
        std::iter::successors(next(0), |last| next(last.end)).take(most).count()
    }

    pub fn find_from(&self, value: &Value, spelling: Spelling, from: usize) -> Option<Range<usize>> {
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
            let (date, time) = text.split_once('T').unwrap_or((text, ""));
            let date = date.parse().ok().filter(|_| text.contains('-'))?;
            first(self.dates().get(&date)).filter(|_| self.has_time(time))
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
        let wanted = Folded::new(wanted, keeps_marks).text;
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
                && !has_more_digits(inside, after, spelling)
            {
                return Some(range);
            }
            skipped = at + step;
        }
    }

    fn numbers(&self) -> &Places<String> {
        self.numbers.get_or_init(|| {
            let mut places = Places::new();
            let numbers: Vec<WrittenNumber> = find_numbers(self.text).collect();
            let mark = decimal_mark(self.text, &numbers);
            for WrittenNumber { range, with_decimal_point: point, with_decimal_comma: comma } in numbers {
                let readings = match mark {
                    Some('.') => [point.or(comma), None],
                    Some(_) => [comma.or(point), None],
                    None => [point, comma],
                };
                add_number(&mut places, self.text, range, readings);
            }
            places
        })
    }

    /// Whether the text has the hour and minute that `time` starts with. Midnight stands for no time of day.
    fn has_time(&self, time: &str) -> bool {
        let number = |digits: Option<&str>| digits.map_or(Some(0), |digits| digits.parse::<u8>().ok());
        let (hour, minute) = (number(time.get(..2)), number(time.get(3..5)));
        let is_it = |clock: regex::Captures<'_>| {
            let written = |group| number(clock.get(group).map(|digits| digits.as_str()));
            written(1).map(|hour| hour % 12) == hour.map(|hour| hour % 12) && written(2) == minute
        };
        (hour, minute) == (Some(0), Some(0)) || CLOCK.captures_iter(self.text).any(is_it)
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

/// The mark before the cents, if several amounts have one and none has the other.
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
