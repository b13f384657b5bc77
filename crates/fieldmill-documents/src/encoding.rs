//! From bytes to text: which encoding a file, a page or an XML document is in.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use fieldmill_core::Failure;
use quick_xml::events::Event;

use crate::error::damaged;

static CHARSET: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    regex::bytes::Regex::new(r#"(?i-u)(?:^|<meta[^>]*?|;\s*)charset\s*=\s*["']?([\w-]+)"#)
        .expect("the pattern is valid")
});

/// The encoding that a `Content-Type` header names, or a `<meta>` near the top of a page.
pub(crate) fn stated_encoding(text: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label(&CHARSET.captures(&text[..text.len().min(16_384)])?[1]).map(Encoding::output_encoding)
}

/// Decodes a page by its byte-order mark, the server's `content_type` or its own `<meta>`, as a browser does.
pub fn decode_html<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Cow<'a, str> {
    let stated = content_type.and_then(|header| stated_encoding(header.as_bytes())).or_else(|| stated_encoding(bytes));
    // A page that was saved as UTF-8 keeps the label that it had; no other encoding is valid UTF-8 by chance.
    let is_utf8 = str::from_utf8(bytes).is_ok() && stated != Some(encoding_rs::ISO_2022_JP);
    let encoding = if is_utf8 { encoding_rs::UTF_8 } else { stated.unwrap_or(encoding_rs::WINDOWS_1252) };
    encoding.decode(bytes).0
}

/// Looks an encoding up by its label, or by the number of its Windows code page, as in `cp932`.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .or_else(|| codepage::to_encoding_no_replacement(label.to_lowercase().strip_prefix("cp")?.parse().ok()?))
}

/// The encoding that an XML file declares, as an electronic invoice may.
pub(crate) fn xml_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut xml = quick_xml::Reader::from_reader(Some(bytes).filter(|bytes| bytes.starts_with(b"<?xml"))?);
    let Ok(Event::Decl(declaration)) = xml.read_event() else { return None };
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Some(Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?.output_encoding())
}

pub(crate) fn text_of(bytes: &[u8]) -> Result<Cow<'_, str>, Failure> {
    let declared = xml_encoding(bytes).filter(|_| str::from_utf8(bytes).is_err());
    let (text, _, has_errors) = declared.unwrap_or(encoding_rs::UTF_8).decode(bytes);
    if has_errors || text.contains('\0') { Err(damaged("not UTF-8 text: save it as UTF-8")) } else { Ok(text) }
}
