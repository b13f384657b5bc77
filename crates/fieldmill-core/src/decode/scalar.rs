//! Reading a number, a boolean or an enum value that was written another way.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Number, Value};

use crate::spelling::{AsciiDigits, CurrencyMark, exact_number};

/// Matches an integer part, plain or in groups of digits, and then an optional fraction.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let grouped =
        [",", r"\.", "[ \u{a0}\u{202f}]", "['’]"].map(|mark| format!("[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"));
    Regex::new(&format!("^([-+−]?)([0-9]+|{})(?:([.,])([0-9]+))?$", grouped.join("|"))).expect("the pattern is valid")
});

pub(super) fn number(text: &str, is_integer: bool) -> Option<Number> {
    exact_number(&decimal(text, is_integer)?).filter(|number| !is_integer || !number.is_f64())
}

/// Rewrites the number with a decimal point and no other mark, keeping every digit that `text` has.
/// Returns `None` unless every convention gives the same number: "1,234" and "1.234" have two readings, "2,34" has one.
pub(super) fn decimal(text: &str, is_integer: bool) -> Option<String> {
    let digits = AsciiDigits::new(text);
    let mut text = digits.text.trim();
    let mut outer_sign = "";
    // An integer beside a currency may be meant in cents.
    if !is_integer {
        let (before, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        let (number, after) = rest.split_at(rest.rfind(|c: char| c.is_ascii_digit())? + 1);
        let signed_number = &text[before.trim_end_matches(['-', '−', '+']).len()..before.len() + number.len()];
        match CurrencyMark::ending(before.trim_end_matches(['-', '−', '+']).trim_end()) {
            Some((sign, _))
                if after.is_empty() && (sign.is_empty() || (["-", "−"].contains(&sign) && signed_number == number)) =>
            {
                (outer_sign, text) = (sign, signed_number);
            }
            _ if CurrencyMark::starting(after.trim_start()).is_some_and(|(_, rest)| rest.is_empty()) => {
                text = &text[..before.len() + number.len()];
            }
            _ => {}
        }
    }
    let parts = NUMBER.captures(text)?;
    let whole = &parts[2];
    let fraction = parts.get(4).map_or("", |digits| digits.as_str());
    let could_be_thousands = fraction.len() == 3 && whole.len() <= 3 && !whole.starts_with('0');
    if could_be_thousands || parts.get(3).is_some_and(|mark| whole.contains(mark.as_str())) {
        return None;
    }
    let digits: String = whole.chars().filter(char::is_ascii_digit).collect();
    let sign = if matches!(&parts[1], "-" | "−") || !outer_sign.is_empty() { "-" } else { "" };
    Some(format!("{sign}{digits}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}

pub(super) fn boolean(value: &Value) -> Option<bool> {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
    match text.as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// The one option that differs from `value` only in case, spacing or quotes.
pub(super) fn enum_option<'a>(value: &Value, options: &'a [Value]) -> Option<&'a Value> {
    let spelling = |value: &Value| match value {
        Value::String(text) => Some(words(text).join(" ")),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let wanted = spelling(value)?;
    only(options.iter().filter(|option| spelling(option).as_ref() == Some(&wanted)))
}

/// Splits `text` into lower-case words. `_` and `-` separate words only between letters, so "A-" and "-1" keep their
/// signs.
fn words(text: &str) -> Vec<String> {
    let chars: Vec<char> = text.to_lowercase().chars().collect();
    let is_letter = |index: usize| chars.get(index).is_some_and(|c| c.is_alphabetic());
    let is_joint =
        |index: usize| matches!(chars[index], '_' | '-') && index > 0 && is_letter(index - 1) && is_letter(index + 1);
    let spaced: String = (0..chars.len()).map(|index| if is_joint(index) { ' ' } else { chars[index] }).collect();
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Normalises a key, so that `invoice_date`, `invoiceDate` and `Invoice Date` are equal.
pub(super) fn key_spelling(key: &str) -> String {
    key.chars().filter(|c| !matches!(c, '_' | '-' | ' ')).flat_map(char::to_lowercase).collect()
}

pub(super) fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
