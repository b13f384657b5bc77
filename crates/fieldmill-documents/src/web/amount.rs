//! Numbers, currencies and durations as a page writes them.

use std::borrow::Cow;
use std::sync::LazyLock;

use fieldmill_core::spelling::{WrittenNumber, find_numbers};
use regex::Regex;

use super::convert::Converter;
use super::vocabulary::{Meaning, Wanted};

const DECIMAL_POINT_LANGUAGES: &str =
    "en ja zh ko th he hi ms tl ar bn ta ur de-ch fr-ch it-ch es-mx es-us es-pe es-419";
/// A sign, the part of a language tag that it needs if several currencies share it, and its code.
#[rustfmt::skip]
const CURRENCY_SIGNS: [(&str, &str, &str); 25] = [
    ("€", "", "EUR"), ("£", "", "GBP"), ("₹", "", "INR"), ("zł", "", "PLN"), ("₽", "", "RUB"), ("₩", "", "KRW"),
    ("원", "", "KRW"), ("円", "", "JPY"), ("Kč", "", "CZK"), ("₺", "", "TRY"), ("₪", "", "ILS"), ("R$", "", "BRL"),
    ("US$", "", "USD"), ("NT$", "", "TWD"), ("$", "us", "USD"), ("$", "ca", "CAD"), ("$", "au", "AUD"),
    ("$", "nz", "NZD"), ("$", "mx", "MXN"), ("¥", "ja", "JPY"), ("¥", "cn", "CNY"), ("元", "cn", "CNY"),
    ("kr", "sv", "SEK"), ("kr", "da", "DKK"), ("kr", "nb", "NOK"),
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What makes the digits before it less than the whole number: "1.2k", "3 million", "1½".
static SCALE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:[kKMB]|bn)(?-u:\b)|[ \u{a0}]?(?:[½¼¾⅓⅔万萬千億亿만]|(?i-u:[mb]illi[oa]|trillion|thousand|mio\b|mrd\b|lakh|crore)))",
    )
});
static FOOTNOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[0-9]{1,3}\]"));
static SIGN_AS_MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9][0-9 \u{a0}\u{202f}]*)€([0-9]{2})$"));

/// With ASCII digits, without footnotes, and with `49€90` as `49,90 €`.
fn usual_form(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains('[') {
        return text.into();
    }
    let ascii = |c: char| match c {
        '０'..='９' | '，' | '．' => char::from_u32(c as u32 - 0xfee0),
        '٠'..='٩' | '۰'..='۹' => char::from_digit(c as u32 % 16, 10),
        '٬' => Some(','),
        '٫' => Some('.'),
        _ => None,
    };
    let text: String = text.chars().map(|c| ascii(c).unwrap_or(c)).collect();
    SIGN_AS_MARK.replace(&FOOTNOTE.replace_all(&text, ""), "$1,$2 €").into_owned().into()
}

impl Converter<'_> {
    /// The text's one number. A rating is the first of "4.5 out of 5", and a price the lower end of a range.
    pub fn number(&self, text: &str, meaning: Meaning) -> Option<String> {
        let text = &*usual_form(text);
        let numbers: Vec<WrittenNumber> = find_numbers(text).take(3).collect();
        let first = numbers.first()?;
        let (before, written, after) =
            (&text[..first.range.start], &text[first.range.clone()], &text[first.range.end..]);
        let is_range = || numbers.len() == 2 && text[first.range.end..numbers[1].range.start].contains(['-', '–']);
        let is_repeated = numbers.iter().all(|other| &text[other.range.clone()] == written);
        let is_first_meant = is_repeated || meaning == Meaning::Rating || (meaning == Meaning::Price && is_range());
        let follows_sign = before.ends_with(['$', '€', '£']);
        let is_scaled = SCALE.is_match(after) || (follows_sign && after.split(' ').next() == Some("m"));
        let has_fraction = written.contains(['.', ',']);
        // Accountants write a loss in brackets, and others an aside.
        let is_bracketed = has_fraction && meaning == Meaning::Plain && text.starts_with('(') && after.starts_with(')');
        let lacks_zero = before.strip_suffix('.').is_some_and(|rest| !rest.ends_with(char::is_alphabetic));
        if !is_first_meant || is_scaled || is_bracketed || lacks_zero {
            return None;
        }
        let digits = match (&first.with_decimal_point, &first.with_decimal_comma) {
            (Some(point), Some(comma)) if point != comma => match self.uses_decimal_point() {
                _ if written == text && self.is_for_machines(written) => point,
                Some(true) if !(meaning == Meaning::Price && point.contains('.') && text.contains('€')) => point,
                Some(_) => comma,
                // Prices do not have three decimals.
                None if meaning == Meaning::Price => {
                    [point, comma].into_iter().find(|reading| reading.len() > 3 && !reading.contains('.'))?
                }
                None => return None,
            },
            (point, comma) => point.as_ref().or(comma.as_ref())?,
        };
        let minus_before = before.trim_end_matches(['$', '€', '£']).strip_suffix(['-', '−']);
        let is_negative = minus_before.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
            || (has_fraction && numbers.len() == 1 && after.starts_with('-'));
        Some(format!("{}{digits}", if is_negative { "-" } else { "" }))
    }

    /// Markup has a decimal point in any language, but some sites fill it with the thousands that they show.
    fn is_for_machines(&self, written: &str) -> bool {
        let is_shown = |mark: &&str| self.page.text.contains(&written.replace('.', mark));
        written.contains('.') && ![".", "", " ", "\u{a0}", "\u{202f}"].iter().any(is_shown)
    }

    fn uses_decimal_point(&self) -> Option<bool> {
        let tag = self.language.as_deref()?;
        Some(DECIMAL_POINT_LANGUAGES.split(' ').any(|known| known == tag || tag.split('-').next() == Some(known)))
    }

    /// The ISO code for a sign, where the page's language leaves only one.
    pub fn currency(&self, text: &str, field: &Wanted<'_>) -> Option<&'static str> {
        let tag = self.language.as_deref().unwrap_or_default();
        let is_it = |(sign, part, _): &(&str, &str, &str)| {
            *sign == text && (part.is_empty() || tag.split('-').any(|own| own == *part))
        };
        CURRENCY_SIGNS.into_iter().find(is_it).filter(|_| field.meaning() == Meaning::Currency).map(|(.., code)| code)
    }
}

/// `None` unless `text` is an ISO duration such as `PT1H5M`. Then its length, if the field names a unit.
pub(super) fn duration(text: &str, field: &Wanted<'_>) -> Option<Option<String>> {
    let span = text.starts_with('P').then(|| text.parse::<jiff::Span>().ok())??;
    let name = format!("{} {}", field.name, field.shape.description.as_deref().unwrap_or_default()).to_lowercase();
    let units = [("min", jiff::Unit::Minute), ("hour", jiff::Unit::Hour), ("sec", jiff::Unit::Second)];
    let unit = units.into_iter().find(|(word, _)| name.contains(word));
    Some(
        unit.and_then(|(_, unit)| span.total(jiff::SpanTotal::from(unit).days_are_24_hours()).ok())
            .map(|total| total.to_string()),
    )
}
