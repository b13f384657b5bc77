//! Numbers, dates and names as people write them.

mod date;
mod number;

pub use date::{WrittenDate, find_dates};
pub use number::{WrittenNumber, find_numbers};

/// The lower-case words of a name such as `invoiceNumber`, `product-SKU` or `Published at`.
pub fn name_words(name: &str) -> Vec<String> {
    let (mut words, mut follows_lower) = (vec![String::new()], false);
    for c in name.chars() {
        if !c.is_alphanumeric() || (c.is_uppercase() && follows_lower) {
            words.push(String::new());
        }
        words.last_mut().into_iter().filter(|_| c.is_alphanumeric()).for_each(|word| word.extend(c.to_lowercase()));
        follows_lower = c.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether a word can end at `c` with no space after it, as in Chinese, Japanese and Thai.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}
