//! Decimals in exports. A result holds one as a number or as text, and a table holds it as a number with every digit.

use fieldmill_core::spelling::plain_decimal;
use serde_json::Value;

/// The most digits that 128 bits hold, and that most programs that read Parquet accept.
pub(super) const MAX_DIGITS: usize = 38;

/// The digits that a column needs before the point, and after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digits {
    whole: usize,
    pub fraction: usize,
}

/// Whether it is negative, and its digits before the point and after it.
fn parts(value: &Value) -> Option<(bool, String, String)> {
    let (is_negative, digits) = plain_decimal(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    Some((is_negative, whole.to_owned(), fraction.to_owned()))
}

impl Digits {
    /// Widens the column to hold `value` too. Returns `None` if it is no number, or the column would need too many
    /// digits.
    pub fn widened(self, value: &Value) -> Option<Self> {
        let (_, whole, fraction) = parts(value)?;
        let widened = Self { whole: self.whole.max(whole.len()), fraction: self.fraction.max(fraction.len()) };
        (widened.whole + widened.fraction <= MAX_DIGITS).then_some(widened)
    }

    /// Returns `value` in units of the column's last digit.
    pub fn unscaled(self, value: &Value) -> Option<i128> {
        let (is_negative, whole, fraction) = parts(value)?;
        let units: i128 = format!("{whole}{fraction:0<0$}", self.fraction).parse().ok()?;
        Some(if is_negative { -units } else { units })
    }
}

/// Converts a decimal to a float. Returns `None` if a spreadsheet, which keeps 15 digits, would round it.
pub(super) fn for_spreadsheet(value: &Value) -> Option<f64> {
    let (is_negative, whole, fraction) = parts(value)?;
    if format!("{whole}{fraction}").trim_start_matches('0').len() > f64::DIGITS as usize {
        return None;
    }
    format!("{}{whole}.{fraction}0", if is_negative { "-" } else { "" }).parse().ok()
}
