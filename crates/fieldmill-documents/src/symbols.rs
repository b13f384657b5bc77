//! The boxes, ticks and bullets of the Symbol and Wingdings fonts, which files give as private-use characters.

pub(crate) const TICKED: &str = "[x]";
pub(crate) const UNTICKED: &str = "[ ]";

pub(crate) fn checkbox(is_ticked: bool) -> &'static str {
    if is_ticked { TICKED } else { UNTICKED }
}

/// Only codes that mean the same, or nothing else of use, in each of those fonts are known without the font's name.
pub(crate) fn private_symbol(c: char) -> Option<&'static str> {
    match c {
        '\u{f020}' => Some(" "),
        '\u{f0b7}' | '\u{f0a7}' | '\u{f0d8}' | '\u{f09f}' | '\u{f06e}' => Some("•"),
        '\u{f0fc}' => Some("✓"),
        '\u{f0fb}' => Some("✗"),
        '\u{f0fd}' | '\u{f0fe}' => Some(TICKED),
        '\u{f0a8}' | '\u{f06f}' => Some(UNTICKED),
        _ => None,
    }
}
