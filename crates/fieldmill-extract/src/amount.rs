//! Numbers, currencies and durations as a page writes them.
//!
//! Where a model can be asked instead, a number is read only if all the text around it is accounted for. Without a
//! model, words around it are passed over, unless they change its value.

use std::borrow::Cow;
use std::sync::LazyLock;

use fieldmill_core::spelling::{
    AsciiDigits, CurrencyMark, MINUS_SIGNS, Sign, WrittenNumber, find_numbers, is_minor_unit, is_scale_word,
    is_unspaced, name_words,
};
use jiff::{Span, SpanTotal, Unit};
use regex::Regex;

use crate::convert::Converter;
use crate::vocabulary::{Meaning, Wanted};

/// The top scores of the usual rating scales.
const RATING_SCALES: [&str; 3] = ["5", "10", "100"];

/// An abbreviated unit of measure has at most this many letters.
const MAX_UNIT_LETTERS: usize = 3;

const MEASURES: &str = "mm cm m km in inch inches ft feet mile meter metre m2 sqm sqft mg g kg gram kilogram oz ounce lb pound \
    ml l liter litre sec second min minute hr hour day week month year kb mb gb tb w kw kwh mah hp kcal";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static FOOTNOTE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[0-9]{1,3}\]"));
static SIGN_AS_MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([0-9][0-9 \u{a0}\u{202f}]*)€([0-9]{2})$"));

/// Normalises a text: digits become ASCII, footnotes are removed, and `49€90` becomes `49,90 €`.
fn usual_form(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains('[') {
        return text.into();
    }
    SIGN_AS_MARK.replace(&FOOTNOTE.replace_all(&AsciiDigits::new(text).text, ""), "$1,$2 €").into_owned().into()
}

/// A text's first number, and what stands around it.
struct Amount<'a> {
    number: WrittenNumber,
    written: &'a str,
    currency: Option<CurrencyMark>,
    /// The text on each side, without the sign and the currency.
    before: &'a str,
    after: &'a str,
}

impl<'a> Amount<'a> {
    fn first_in(text: &'a str) -> Option<Self> {
        let number = find_numbers(text).next()?;
        let without_sign = |text: &'a str| {
            let text = text.trim_end();
            text.strip_suffix(MINUS_SIGNS)
                .filter(|_| number.sign == Sign::Negative)
                .or(text.strip_suffix('+'))
                .unwrap_or(text)
                .trim_end()
        };
        let before = without_sign(&text[..number.range.start]);
        let (before, leading) =
            CurrencyMark::ending(before).map_or((before, None), |(rest, mark)| (without_sign(rest), Some(mark)));
        let after = &text[number.range.end..];
        // A dash stands for no cents in "50,-", and for a minus in "45.50-".
        let after = [",-", ".-", ",–", ".–"].iter().find_map(|cents| after.strip_prefix(cents)).unwrap_or(after);
        let after = after.strip_prefix('-').filter(|_| number.sign == Sign::Negative).unwrap_or(after);
        let (after, trailing) =
            CurrencyMark::starting(after.trim_start()).map_or((after, None), |(mark, rest)| (rest, Some(mark)));
        Some(Self { written: &text[number.range.clone()], number, currency: trailing.or(leading), before, after })
    }

    /// Whether the field's name asks for another unit: `price_cents` or `price_usd` for euros, or `weight_kg` for grams.
    fn is_in_other_unit_than(&self, field: &Wanted<'_>) -> bool {
        match self.currency {
            Some(currency) => {
                counts_otherwise(field) || field.currency().is_some_and(|wanted| !wanted.may_be(currency))
            }
            None => {
                let own = self.after.split_whitespace().next().unwrap_or_default();
                let is_unit = own.contains(char::is_alphabetic) || own.starts_with(['"', '\'', '″', '′']);
                has_measure(field) && is_unit && !is_unit_of(own, field)
            }
        }
    }
}

/// Whether a field takes money in cents, in millions or as a share, and so not as a page gives it.
pub(crate) fn counts_otherwise(field: &Wanted<'_>) -> bool {
    let is_scale = |word: &str| word.len() > MAX_UNIT_LETTERS && is_scale_word(word, None);
    field
        .unit_words()
        .iter()
        .any(|word| is_scale(word) || is_minor_unit(word) || ["percent", "pct"].contains(&word.as_str()))
}

/// Whether a field names a unit of length, weight, volume, time or the like.
pub(crate) fn has_measure(field: &Wanted<'_>) -> bool {
    let is_measure =
        |word: &String| MEASURES.split(' ').any(|unit| unit == word || Some(unit) == word.strip_suffix('s'));
    field.unit_words().iter().any(is_measure)
}

impl Converter<'_> {
    /// The number that `text` gives for a field, as plain digits with a sign.
    pub fn number(&self, text: &str, field: &Wanted<'_>) -> Option<String> {
        let text = &*usual_form(text);
        let amount = Amount::first_in(text)?;
        if amount.is_in_other_unit_than(field) {
            return None;
        } else if self.may_guess {
            return self.likeliest_number(text, field.meaning());
        }
        let before = amount.before;
        let after = amount.after.trim().trim_end_matches('*').trim_end();
        let is_label = before.strip_suffix(':').is_some_and(|label| !label.contains('(') && field.is_labelled(label));
        let is_accounted_for = (before.is_empty() || is_label) && (after.is_empty() || is_unit_of(after, field));
        if amount.number.sign == Sign::Unclear || !is_accounted_for || self.is_scaled(&amount) {
            return None;
        }
        self.signed_digits(&amount, text, field.meaning())
    }

    /// A rating is the first number of "4.5 out of 5", and a price the lower end of a range.
    pub fn likeliest_number(&self, text: &str, meaning: Meaning) -> Option<String> {
        let text = &*usual_form(text);
        let amount = Amount::first_in(text)?;
        let others: Vec<WrittenNumber> = find_numbers(text).skip(1).take(2).collect();
        let is_range = || {
            let is_scaled =
                || Amount::first_in(&text[others[0].range.start..]).is_some_and(|upper| self.is_scaled(&upper));
            others.len() == 1
                && text[amount.number.range.end..others[0].range.start].contains(['-', '–'])
                && !is_scaled()
        };
        let is_repeated = others.iter().all(|other| &text[other.range.clone()] == amount.written);
        let is_first_meant = is_repeated || meaning == Meaning::Rating || (meaning == Meaning::Price && is_range());
        // A dash after a name only parts it from the number, and brackets around a price or a count make an aside.
        let has_fraction = amount.written.contains(['.', ',']);
        let is_aside =
            amount.before.ends_with('(') && (!has_fraction || (meaning != Meaning::Plain && amount.before != "("));
        let is_after_name = amount.before.ends_with(MINUS_SIGNS) && amount.before.contains(char::is_alphabetic);
        let has_clear_sign = amount.number.sign != Sign::Unclear || is_aside || is_after_name || !others.is_empty();
        if !is_first_meant || !has_clear_sign || self.is_scaled(&amount) {
            return None;
        }
        self.signed_digits(&amount, text, meaning)
    }

    /// Whether what follows makes the digits less or more than the number: "1.2k", "3 Mio. €", "1½" or "99p".
    fn is_scaled(&self, amount: &Amount<'_>) -> bool {
        let after = amount.after.trim_start();
        let word = match after.chars().next() {
            Some(c) if is_unspaced(c) && c >= '\u{3040}' => &after[..c.len_utf8()],
            Some(c) if c.is_numeric() && !c.is_ascii() => return true,
            _ => after
                .split(|c: char| c.is_whitespace() || (c.is_ascii() && !c.is_alphabetic()))
                .next()
                .unwrap_or_default(),
        };
        // Alone after a plain number, "m" and "t" are metres and tonnes.
        let is_unit = ["m", "t"].contains(&word)
            && amount.currency.is_none()
            && CurrencyMark::starting(after[1..].trim_start()).is_none();
        // Accounts write "TEUR", "tkr" and "MSEK", and "$5 MM".
        let is_scaled_currency = word
            .strip_prefix(['T', 't', 'K', 'k', 'M', 'm'])
            .is_some_and(|rest| rest.len() > 1 && CurrencyMark::of(rest).is_some());
        if is_scaled_currency || word == "GBp" || (word == "MM" && amount.currency.is_some()) {
            return true;
        }
        !word.is_empty() && !is_unit && (is_minor_unit(word) || is_scale_word(word, self.locale.as_deref()))
    }

    fn signed_digits(&self, amount: &Amount<'_>, text: &str, meaning: Meaning) -> Option<String> {
        let digits = match (&amount.number.with_decimal_point, &amount.number.with_decimal_comma) {
            (Some(point), Some(comma)) if point != comma => {
                let has_point = amount.written.contains('.');
                let (decimal, grouped) = if has_point { (point, comma) } else { (comma, point) };
                let is_decimal = (amount.written == text && self.is_for_machines(text, meaning))
                    || self.has_decimals(amount, meaning)?;
                if is_decimal { decimal } else { grouped }
            }
            (point, comma) => point.as_ref().or(comma.as_ref())?,
        };
        Some(format!("{}{digits}", if amount.number.sign == Sign::Negative { "-" } else { "" }))
    }

    /// Whether the one mark in a number such as `1.299` comes before its decimals, and not before its hundreds.
    /// The page's language says one thing and the currency may say another, since most have only two decimals.
    fn has_decimals(&self, amount: &Amount<'_>, meaning: Meaning) -> Option<bool> {
        let has_comma = amount.written.contains(',');
        let by_language = self.locale.as_ref().map(|locale| locale.uses_decimal_comma() == has_comma);
        let is_local = |currency: CurrencyMark| self.locale.as_ref().is_some_and(|locale| currency.is_used_in(locale));
        match (by_language, amount.currency) {
            (by_language, Some(currency)) if currency.has_thousandths() => by_language.filter(|is_decimal| *is_decimal),
            (Some(false), _) => Some(false),
            (Some(true), None) if meaning != Meaning::Price => Some(true),
            _ if !self.may_guess => None,
            // Fuel is priced to a tenth of a cent, and nobody writes a tenth that is zero.
            (Some(true), _) if amount.written.ends_with('0') => Some(false),
            (Some(true), None) => Some(true),
            (Some(true), Some(currency)) => Some(is_local(currency)),
            (_, currency) => (currency.is_some() || meaning == Meaning::Price).then_some(false),
        }
    }

    /// Markup has a decimal point in any language, but some sites fill it with the thousands that they show.
    fn is_for_machines(&self, written: &str, meaning: Meaning) -> bool {
        let is_shown = |mark: &&str| self.page.text.contains(&written.replace('.', mark));
        // Where a model can be asked, the page must show the amount with its cents, as it would for `40.000`.
        let has_cents = || {
            written
                .strip_suffix('0')
                .is_some_and(|cents| [".", ","].iter().any(|mark| self.page.text.contains(&cents.replace('.', mark))))
        };
        written.contains('.')
            && ![".", ",", "", " ", "\u{a0}", "\u{202f}"].iter().any(is_shown)
            && (self.may_guess || meaning != Meaning::Price || has_cents())
    }

    /// The ISO code for a sign, where the page's language leaves only one.
    pub fn currency(&self, text: &str, field: &Wanted<'_>) -> Option<&'static str> {
        CurrencyMark::of(text).filter(|_| field.meaning() == Meaning::Currency)?.code(self.locale.as_deref())
    }
}

/// Whether the text after a number says no more than the field does: "kg" for `weight_kg`, or "out of 5" for a rating.
fn is_unit_of(after: &str, field: &Wanted<'_>) -> bool {
    let own = name_words(&format!("{} {}", field.name, field.shape.description.as_deref().unwrap_or_default()));
    let is_own = |word: &String| own.iter().any(|own| own.trim_end_matches('s') == word.trim_end_matches('s'));
    let words = name_words(&after.replace('%', " percent "));
    if field.meaning() == Meaning::Rating {
        let mut numbers = words.iter().filter(|word| word.contains(char::is_numeric));
        let has_scale = numbers.next().is_some_and(|best| RATING_SCALES.contains(&best.as_str()));
        if has_scale && numbers.next().is_none() && words.len() <= 4 && !after.starts_with(MINUS_SIGNS) {
            return true;
        }
    }
    !words.is_empty() && !after.contains(['+', '/']) && words.iter().all(is_own)
}

/// Returns `None` unless `text` is a duration, such as `PT1H5M` or "2 hours". The inner value is its length, if the
/// field names a unit.
pub(crate) fn duration(text: &str, field: &Wanted<'_>) -> Option<Option<String>> {
    let name = name_words(field.name);
    let description = name_words(field.shape.description.as_deref().unwrap_or_default());
    // At the start of a name, "min" is short for "minimum".
    let abbreviation = name.last().filter(|_| name.len() > 1).map(|word| word.trim_end_matches('s'));
    let is_named = |(full, short, _): &(&str, &str, Unit)| {
        abbreviation == Some(short) || name.iter().chain(&description).any(|word| word.trim_end_matches('s') == *full)
    };
    let units = [("minute", "min", Unit::Minute), ("hour", "hr", Unit::Hour), ("second", "sec", Unit::Second)];
    let unit = units.into_iter().find(is_named).map(|(.., unit)| unit);
    let span = Some(text).filter(|text| unit.is_some() || text.starts_with('P'))?.parse::<Span>().ok()?;
    Some(
        unit.and_then(|unit| span.total(SpanTotal::from(unit).days_are_24_hours()).ok()).map(|total| total.to_string()),
    )
}
