//! Numbers in running text, with every reading that they have.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

use super::CurrencyMark;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let with_exponent = r"(?-u:\b)(?:[0-9]+\.[0-9]+[eE][-+]?|[0-9][eE][-+])[0-9]{1,2}(?-u:\b)";
    let grouped_by_spaces = "[0-9]{1,3}(?:[ \u{a0}\u{202f}\u{2009}][0-9]{3}(?-u:\\b))+(?:[.,][0-9]+)?";
    Regex::new(&format!("{with_exponent}|{grouped_by_spaces}|[0-9]+(?:[.,'’][0-9]+)*")).expect("the pattern is valid")
});

pub const MINUS_SIGNS: [char; 5] = ['-', '−', '–', '‐', '‑'];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Positive,
    Negative,
    /// The sign is ambiguous: a dash may be a bullet or join a range, and brackets may be an aside. A bookkeeper's `CR`
    /// is unclear too.
    Unclear,
}

/// Each reading is plain digits with no sign and no needless zero, such as `1299.5`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WrittenNumber {
    /// The number's bytes in the text, without the sign.
    pub range: Range<usize>,
    pub sign: Sign,
    pub with_decimal_point: Option<String>,
    pub with_decimal_comma: Option<String>,
}

/// `text` has [ASCII digits](super::AsciiDigits).
pub fn find_numbers(text: &str) -> impl Iterator<Item = WrittenNumber> {
    NUMBER.find_iter(text).map(|found| {
        // The stop of "No.75", of "S/.99" or of a row of dots is no decimal point.
        let is_stop = |rest: &str| rest.ends_with(|c: char| c.is_alphanumeric() || ".)]…/".contains(c));
        let lacks_zero = text[..found.start()].strip_suffix('.').is_some_and(|rest| !is_stop(rest))
            && found.as_str().bytes().all(|byte| byte.is_ascii_digit());
        let range = found.start() - usize::from(lacks_zero)..found.end();
        let written = &text[range.clone()];
        let (with_decimal_point, with_decimal_comma) = if written.contains(['e', 'E']) {
            (plain_decimal(written).map(|(_, digits)| digits), None)
        } else {
            (read(written, '.'), read(written, ',').filter(|_| !lacks_zero))
        };
        let sign = sign(&text[..range.start], written, &text[range.end..]);
        WrittenNumber { range, sign, with_decimal_point, with_decimal_comma }
    })
}

fn sign(before: &str, written: &str, after: &str) -> Sign {
    let is_space =
        |c: char| matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\u{200e}' | '\u{200f}' | '\u{61c}');
    let has_fraction = written.contains(['.', ',']);
    // The sign may stand on either side of a currency: "-kr 6,45" and "kr -6,45".
    let bare = CurrencyMark::ending(before.trim_end_matches(is_space)).map_or(before, |(rest, _)| rest);
    let trimmed = bare.trim_end_matches(is_space);
    let follows = after.trim_start_matches(is_space);
    let follows = CurrencyMark::starting(follows).map_or(follows, |(_, rest)| rest.trim_start_matches(is_space));
    if let Some(rest) = trimmed.strip_suffix(MINUS_SIGNS) {
        let is_attached = !bare.ends_with(' ') && !bare.ends_with('\u{a0}');
        return match rest.chars().next_back() {
            _ if trimmed.ends_with('−') && !rest.trim_end_matches(is_space).ends_with(char::is_numeric) => {
                Sign::Negative
            }
            // This is a code, a date or a range.
            Some(c)
                if c.is_numeric()
                    || c == '%'
                    || (c.is_alphabetic()
                        && !has_fraction
                        && CurrencyMark::ending(rest).is_none()
                        && !super::is_unspaced(c)) =>
            {
                Sign::Positive
            }
            Some(c) if super::is_unspaced(c) && is_attached && has_fraction => Sign::Negative,
            Some(c) if c.is_alphabetic() || MINUS_SIGNS.contains(&c) || c == '/' => Sign::Unclear,
            // In India, ":-" often stands for a colon.
            Some(':') if !rest.ends_with("\":") => Sign::Unclear,
            _ if !is_attached || (!has_fraction && rest.trim_end_matches(is_space).ends_with(char::is_numeric)) => {
                Sign::Unclear
            }
            _ => Sign::Negative,
        };
    }
    if trimmed.ends_with('△') {
        return Sign::Negative;
    }
    let ends_word = |rest: &str| !rest.starts_with(char::is_alphanumeric);
    let is_booked =
        ["CR", "DR", "Cr", "Dr", "S", "H"].iter().any(|mark| follows.strip_prefix(mark).is_some_and(ends_word));
    if let Some(rest) = after.strip_prefix(['-', '−']).filter(|rest| ends_word(rest)) {
        let opens_range = rest.trim_start_matches(|c| is_space(c) || "$€£".contains(c)).starts_with(char::is_numeric);
        // A dash after a whole amount, as in "¥12,800-", may only close it.
        let has_cents = written.rsplit_once(['.', ',']).is_some_and(|(_, last)| last.len() != 3);
        if has_cents && !opens_range { Sign::Negative } else { Sign::Unclear }
    } else if (trimmed.ends_with('(') && follows.trim_start_matches('%').starts_with(')'))
        || trimmed.ends_with('▲')
        || ["minus", "Minus", "negative"].iter().any(|word| trimmed.ends_with(word))
        || (has_fraction
            && (is_booked
                || follows.strip_prefix('-').is_some_and(|rest| rest.is_empty() || rest.starts_with(['\n', '\t']))))
    {
        Sign::Unclear
    } else {
        Sign::Positive
    }
}

/// Splits a number such as `-012.50` or `1.5e3` into its sign and its plain digits, without needless zeros.
pub fn plain_decimal(text: &str) -> Option<(bool, String)> {
    /// No double has a larger exponent.
    const MAX_EXPONENT: u32 = 400;
    let (is_negative, text) =
        text.strip_prefix('-').map_or((false, text.strip_prefix('+').unwrap_or(text)), |rest| (true, rest));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() <= MAX_EXPONENT)?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let zeros = "0".repeat(exponent.unsigned_abs() as usize);
    let mut digits = [&zeros, whole, fraction, &zeros].concat();
    digits.insert((zeros.len() + whole.len()).saturating_add_signed(exponent as isize), '.');
    read(&digits, '.').map(|digits| (is_negative && digits != "0", digits))
}

/// Returns `text` as a JSON number, unless that would change one of its digits.
pub fn exact_number(text: &str) -> Option<Number> {
    let plain = plain_decimal(text)?;
    let number: Number = format!("{}{}", if plain.0 { "-" } else { "" }, plain.1).parse().ok()?;
    (plain_decimal(&number.to_string())? == plain).then_some(number)
}

fn read(written: &str, decimal_mark: char) -> Option<String> {
    let (whole, fraction) = written.split_once(decimal_mark).unwrap_or((written, ""));
    let groups: Vec<&str> = whole.split(|c: char| !c.is_ascii_digit()).collect();
    let is_grouped_well = match groups[..] {
        // India groups by twos before the last three.
        [first, ref middle @ .., last] => {
            first.len() <= 3
                && !first.starts_with('0')
                && last.len() == 3
                && [2, 3].iter().any(|size| middle.iter().all(|group| group.len() == *size))
        }
        _ => true,
    };
    if !is_grouped_well || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole = groups.concat();
    let whole = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    Some(match fraction.trim_end_matches('0') {
        "" => whole.to_owned(),
        fraction => format!("{whole}.{fraction}"),
    })
}
