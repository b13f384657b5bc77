//! The characters of the Symbol and Wingdings fonts, which files give by their codes in those fonts.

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

/// What the Symbol font shows for a character. It has Greek letters where others have Latin ones, so "mg" reads "μγ".
pub(crate) fn symbol_font_character(c: char) -> Option<char> {
    let code = u32::from(c).checked_sub(0xf000).unwrap_or(c.into());
    match u8::try_from(code).ok()? {
        code @ b'A'..=b'Z' => "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ".chars().nth((code - b'A').into()),
        code @ b'a'..=b'z' => "αβχδεφγηιϕκλμνοπθρστυϖωξψζ".chars().nth((code - b'a').into()),
        code @ (b'+'..=b'?' | b'%' | b'(' | b')' | 0xb0 | 0xb1) => Some(code.into()),
        0xa3 => Some('≤'),
        0xb3 => Some('≥'),
        0xb4 => Some('×'),
        0xb9 => Some('≠'),
        0xbb => Some('≈'),
        _ => None,
    }
}

/// The text for a code of a named font. Wingdings 2 has its boxes at other codes than Wingdings.
pub(crate) fn symbol_of_font(font: &str, code: u32) -> String {
    let private = char::from_u32(0xf000 | (code & 0xff)).unwrap_or_default();
    let mark = match (font, code, code & 0xff) {
        (_, 0x2611 | 0x2612, _) | ("Wingdings 2", _, 0x52..=0x54) => TICKED,
        (_, 0x2610, _) | ("Wingdings 2", _, 0xa3 | 0x2a | 0x30 | 0x35) => UNTICKED,
        ("Wingdings 2", _, 0x50) => "✓",
        ("Wingdings 2", _, 0x4f) => "✗",
        ("Symbol", ..) if let Some(character) = symbol_font_character(private) => return character.into(),
        (_, _, 0x78) => TICKED,
        (_, _, 0x70..=0x72) => UNTICKED,
        _ => private_symbol(private).unwrap_or("\u{fffd}"),
    };
    format!("{mark} ")
}
