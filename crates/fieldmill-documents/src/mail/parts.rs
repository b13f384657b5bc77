//! Writing a message's headers, body and attachments, whichever format it was saved in.

use std::collections::HashSet;

use fieldmill_core::Failure;

use crate::Format;
use crate::error::damaged;
use crate::reader::Reader;

/// A smaller picture inside a body is a logo or a signature.
const SMALLEST_INLINE_IMAGE: usize = 30_000;

pub(super) fn person(name: &str, address: &str) -> String {
    if address.is_empty() { name.to_owned() } else { format!("{name} <{address}>").trim().to_owned() }
}

/// A header that is empty is left out, and one that is garbled is listed as unread.
pub(super) fn write_headers(reader: &mut Reader, headers: &[(&str, String)]) -> Result<(), Failure> {
    for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
        if value.contains('\u{fffd}') {
            reader.parsed.unread.push(format!("some letters of the {name} header"));
        }
        reader.write(&format!("{name}: {value}\n"))?;
    }
    Ok(())
}

/// Writes a body that may come as HTML, here already turned into Markdown, and as plain text.
///
/// The HTML keeps tables, so it is preferred. It does not always say the same, so what it lacks is added.
pub(super) fn write_body(
    reader: &mut Reader,
    html: Result<String, Failure>,
    plain: Result<String, Failure>,
) -> Result<(), Failure> {
    let (html, plain) = match (html, plain) {
        (Ok(html), Ok(plain)) => (html, plain),
        (Ok(other), Err(failure)) | (Err(failure), Ok(other)) if other.trim().is_empty() => return Err(failure),
        (Err(failure), Err(_)) => return Err(failure),
        (Ok(other), Err(_)) | (Err(_), Ok(other)) => {
            reader.parsed.unread.push("one of the body's two versions".into());
            (other, String::new())
        }
    };
    let (in_html, in_plain): (HashSet<String>, HashSet<String>) = (words(&html).collect(), words(&plain).collect());
    let lacking: Vec<&str> = plain.lines().filter(|line| words(line).any(|word| !in_html.contains(&word))).collect();
    if lacking.is_empty() && !html.trim().is_empty() {
        reader.write(&format!("\n{}\n", html.trim()))
    } else if in_html.is_subset(&in_plain) {
        reader.write(&format!("\n{}\n", plain.trim_end()))
    } else {
        reader.write(&format!(
            "\n{}\n\n[Only the plain-text version has these lines.]\n{}\n",
            html.trim(),
            lacking.join("\n")
        ))
    }
}

/// Yields a text's words without web addresses, which plain text spells out and HTML hides.
fn words(text: &str) -> impl Iterator<Item = String> {
    let pieces = text.split(|c: char| c.is_whitespace() || "()<>[]".contains(c));
    let pieces =
        pieces.filter(|piece| !piece.contains("://") && !piece.starts_with("mailto:") && !piece.starts_with("cid:"));
    pieces
        .flat_map(|piece| piece.split(|c: char| !c.is_alphanumeric()))
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

pub(super) fn append_attached_file(
    reader: &mut Reader,
    name: &str,
    bytes: &[u8],
    is_inline: bool,
) -> Result<(), Failure> {
    match Format::of(name, None, bytes) {
        Format::Image(_) if is_inline && bytes.len() < SMALLEST_INLINE_IMAGE => Err(damaged("it is only a logo")),
        format => reader.append(format, bytes),
    }
}
