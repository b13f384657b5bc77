//! Currencies by their ISO 4217 codes and their signs.

use std::collections::HashMap;
use std::sync::LazyLock;

use iso_currency::{Currency, IntoEnumIterator};

use super::Locale;

/// Signs that the ISO data lacks or gives to several currencies, each with the currency that it usually means.
const USUAL_SIGNS: [(&str, Currency); 6] = [
    ("£", Currency::GBP),
    ("₩", Currency::KRW),
    ("원", Currency::KRW),
    ("円", Currency::JPY),
    ("US$", Currency::USD),
    ("₹", Currency::INR),
];
/// Signs that the ISO data lacks, and that only a locale can settle.
const SHARED_SIGNS: [(&str, &[Currency]); 3] = [
    ("元", &[Currency::CNY, Currency::TWD]),
    ("Rs", &[Currency::INR, Currency::PKR, Currency::LKR, Currency::NPR, Currency::MUR]),
    ("Fr", &[Currency::CHF, Currency::XOF, Currency::XAF]),
];
const MAX_MARK_CHARS: usize = 5;

static BY_MARK: LazyLock<HashMap<String, Vec<Currency>>> = LazyLock::new(|| {
    let mut by_mark: HashMap<String, Vec<Currency>> = HashMap::new();
    for currency in Currency::iter().filter(|currency| !currency.is_special()) {
        by_mark.insert(currency.code().into(), vec![currency]);
        if !currency.is_fund() && currency.is_superseded().is_none() && currency.symbol().symbol != currency.code() {
            by_mark.entry(currency.symbol().symbol).or_default().push(currency);
            // A code starts with its country, as "CA$" does.
            if currency.symbol().symbol.contains('$') {
                by_mark.insert(format!("{}$", &currency.code()[..2]), vec![currency]);
            }
        }
    }
    let shared = SHARED_SIGNS.into_iter().flat_map(|(sign, meant)| meant.iter().map(move |currency| (sign, *currency)));
    for (sign, currency) in USUAL_SIGNS.into_iter().chain(shared) {
        let meant = by_mark.entry(sign.into()).or_default();
        if !meant.contains(&currency) {
            meant.push(currency);
        }
    }
    by_mark
});

/// A currency's code or sign, with every currency that it can stand for.
#[derive(Clone, Copy, Debug)]
pub struct CurrencyMark {
    written: &'static str,
    meant: &'static [Currency],
}

impl CurrencyMark {
    pub fn of(written: &str) -> Option<Self> {
        let (written, meant) =
            BY_MARK.get_key_value(written).or_else(|| BY_MARK.get_key_value(written.strip_suffix('.')?))?;
        Some(Self { written, meant })
    }

    /// Splits off the mark that `text` ends with. Returns the text before the mark, and the mark.
    pub fn ending(text: &str) -> Option<(&str, Self)> {
        let starts = text.char_indices().rev().take(MAX_MARK_CHARS).map(|(at, _)| at);
        let splits = starts.map(|at| text.split_at(at)).filter(|(rest, mark)| !is_one_word(rest, mark));
        splits.filter_map(|(rest, mark)| Some((rest, Self::of(mark)?))).last()
    }

    /// Splits off the mark that `text` starts with. A single letter after a number is a scale or a unit, not a mark.
    pub fn starting(text: &str) -> Option<(Self, &str)> {
        let ends = text.char_indices().take(MAX_MARK_CHARS).map(|(at, c)| at + c.len_utf8());
        let splits = ends.map(|at| text.split_at(at)).filter(|(mark, rest)| !is_one_word(mark, rest));
        let marks = splits.filter_map(|(mark, rest)| Some((Self::of(mark)?, rest)));
        marks.filter(|(mark, _)| mark.written.len() > 1 || mark.written == "$").last()
    }

    /// The ISO code, where the mark and the locale leave only one. Dollars need a locale that names its region.
    pub fn code(self, locale: Option<&Locale>) -> Option<&'static str> {
        if let [only] = self.meant {
            return Some(only.code());
        }
        let usual = USUAL_SIGNS.iter().find(|(sign, _)| *sign == self.written).map(|(_, currency)| *currency);
        let locale = locale.filter(|locale| locale.names_region() || self.written != "$");
        let mut local =
            self.meant.iter().filter(|currency| locale.is_some_and(|locale| is_used_in(**currency, locale)));
        local.next().copied().filter(|_| local.next().is_none()).or(usual).map(|currency| currency.code())
    }

    /// Whether the two marks can stand for the same currency.
    pub fn may_be(self, other: Self) -> bool {
        self.meant.iter().any(|currency| other.meant.contains(currency))
    }

    pub fn is_used_in(self, locale: &Locale) -> bool {
        self.meant.iter().any(|currency| is_used_in(*currency, locale))
    }

    /// Whether its amounts may have three decimals, as a dinar's do.
    pub fn has_thousandths(self) -> bool {
        self.meant.iter().any(|currency| currency.exponent() >= Some(3))
    }
}

/// Whether `word` is the sign of a currency's minor unit, such as `¢` or `p`.
pub fn is_minor_unit(word: &str) -> bool {
    static SIGNS: LazyLock<Vec<String>> =
        LazyLock::new(|| Currency::iter().filter_map(|currency| currency.symbol().subunit_symbol).collect());
    let word = word.to_lowercase();
    SIGNS.contains(&word)
        || ["c", "ct", "cts", "cent", "cents", "pence", "gbx"].contains(&word.as_str())
        || word.starts_with("centim")
}

fn is_one_word(left: &str, right: &str) -> bool {
    let is_letter = |c: char| c.is_alphabetic() && !super::is_unspaced(c);
    left.ends_with(is_letter) && right.starts_with(is_letter)
}

fn is_used_in(currency: Currency, locale: &Locale) -> bool {
    currency.used_by().iter().any(|country| Some(country.to_string().as_str()) == locale.region())
}
