//! Numbers, dates and names as people write them.

mod currency;
mod date;
mod digits;
mod find_dates;
mod locale;
mod number;
#[cfg(test)]
mod tests;

pub use currency::{CurrencyMark, is_minor_unit};
pub(crate) use date::{DateParts, spellings_of};
pub use date::{Form, WrittenDate};
pub use digits::{AsciiDigits, ascii_form};
pub use find_dates::find_dates;
pub use locale::{Locale, is_scale_word};
pub use number::{MINUS_SIGNS, Sign, WrittenNumber, exact_number, find_numbers, plain_decimal};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The words of `text` as they are compared with CLDR's: in lower case, and without their accents and full stops.
pub fn date_words(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|c: char| !c.is_alphabetic() && c != '.' && !is_combining_mark(c));
    let is_kept = |c: &char| !matches!(c, '.' | '\u{300}'..='\u{36f}');
    pieces
        .map(move |word| word.to_lowercase().replace('ı', "i").nfd().filter(is_kept).nfc().collect::<String>())
        .filter(|word| !word.is_empty())
}

/// The lower-case words of a name such as `invoiceNumber`, `product-SKU` or `Published at`.
pub fn name_words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || (c.is_uppercase() && follows_lower) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| c.is_alphanumeric()) {
            word.extend(c.to_lowercase());
        }
        follows_lower = c.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a word can end at `c` with no space after it, as in Chinese, Japanese and Thai.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}
