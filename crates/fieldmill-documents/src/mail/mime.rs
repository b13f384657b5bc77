//! Mail as it travels, and as an `.eml` file holds it.

use std::borrow::Cow;
use std::sync::LazyLock;

use fieldmill_core::Failure;
use mail_parser::{
    AddressList, Charset, DecodeProblems, Encoding, MessageParser, MessagePart, MessageRef, PartFlags, PartKind,
};
use regex::Regex;

use super::parts::{append_attached_file, person, write_body, write_headers};
use crate::Format;
use crate::encoding::stated_encoding;
use crate::encoding::{encoding_named, xml_encoding};
use crate::error::damaged;
use crate::html::whole_page_markdown;
use crate::reader::Reader;

static FLOWED_BREAK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" \r?\n(?:>+ ?)?").expect("the pattern is valid"));

pub(crate) fn append_eml(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let text = encoding_rs::Encoding::for_bom(bytes).map(|_| encoding_rs::UTF_8.decode(bytes).0);
    let bytes = text.as_ref().map_or(bytes, |text| text.as_bytes());
    let message = MessageParser::default().parse(bytes.trim_ascii_start());
    match message.filter(|message| message.headers().has_known()) {
        Some(message) => append_message(reader, message.root()),
        None => Err(damaged("not an e-mail: it has no headers, or is UTF-16 with no byte-order mark")),
    }
}

fn append_message(reader: &mut Reader, message: MessageRef<'_>) -> Result<(), Failure> {
    let people = |people: Option<AddressList<'_>>| {
        let people = people.into_iter().flat_map(|list| list.mailboxes());
        let people = people.map(|one| person(one.name().unwrap_or_default(), one.address().unwrap_or_default()));
        people.collect::<Vec<_>>().join(", ")
    };
    let headers = [
        ("From", people(message.from())),
        ("Reply-To", people(message.reply_to())),
        ("To", people(message.to())),
        ("Cc", people(message.cc())),
        ("Date", message.date().map(|date| date.to_rfc3339()).unwrap_or_default()),
        ("Subject", message.subject().unwrap_or_default().to_owned()),
    ];
    write_headers(reader, &headers)?;

    let is_unopened = |part: &MessagePart<'_>| part.is_multipart() && part.children().next().is_none();
    if message.parts().any(|part| is_unopened(&part) && !part.raw_body().trim_ascii().is_empty()) {
        return Err(damaged("the mail is damaged: its parts are not marked as its header says"));
    }
    // Where there is only one version, the parser lists its parts for both.
    let has_own_html = message.html_body().any(|part| !part.in_text_body());
    let has_own_plain = message.text_body().any(|part| !part.in_html_body());
    let (html, plain) = match (has_own_html, has_own_plain) {
        (true, true) => (body_text(message.html_body()), body_text(message.text_body())),
        (false, true) => (Ok(String::new()), body_text(message.text_body())),
        (_, false) => (body_text(message.html_body()), Ok(String::new())),
    };
    write_body(reader, html, plain)?;
    let is_cut_off = PartFlags::UNTERMINATED | PartFlags::LIMIT_REACHED;
    if message.parts().any(|part| part.flags().intersects(is_cut_off)) {
        reader.parsed.unread.push("the end of the mail, which may be cut off".into());
    }

    for part in message.attachments().chain(message.other_parts().filter(|part| !part.is_multipart())) {
        let name = part.attachment_name().unwrap_or("unnamed");
        reader.append_inner("Attachment", name, |reader| append_attachment(reader, part, name))?;
    }
    Ok(())
}

fn append_attachment(reader: &mut Reader, part: MessagePart<'_>, name: &str) -> Result<(), Failure> {
    if let Some(inner) = part.nested() {
        return append_message(reader, inner);
    }
    let bytes = contents(part)?;
    let name = if is_html(part) { ".html" } else { name };
    let is_inline = !part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
    match Format::of(name, None, &bytes) {
        Format::Text | Format::Html if part.is_text() => reader.write(&text(part)?),
        _ => append_attached_file(reader, name, &bytes, is_inline),
    }
}

fn is_html(part: MessagePart<'_>) -> bool {
    matches!(part.kind(), PartKind::Html)
}

fn body_text<'a>(parts: impl Iterator<Item = MessagePart<'a>>) -> Result<String, Failure> {
    let texts = parts.filter(MessagePart::is_text).map(text);
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
}

/// A part's own bytes. In quoted-printable text, a `=` that is no escape stands for itself, so nothing is lost.
fn contents(part: MessagePart<'_>) -> Result<Cow<'_, [u8]>, Failure> {
    let (bytes, problems) = part.decoded_checked();
    let encoding = part.content_transfer_encoding().unwrap_or_default().to_lowercase();
    let is_broken =
        part.encoding() == Encoding::Base64 && problems.contains(DecodeProblems::MALFORMED_TRANSFER_ENCODING);
    if is_broken || encoding.contains("uue") {
        return Err(damaged(format_args!("the mail is damaged: its body is not valid {encoding}")));
    }
    Ok(bytes)
}

fn charset(label: &str) -> Option<Charset> {
    Charset::from_label(label.as_bytes()).or_else(|| Charset::from_label(encoding_named(label)?.name().as_bytes()))
}

/// A text or HTML part as the model reads it.
fn text(part: MessagePart<'_>) -> Result<String, Failure> {
    let bytes = contents(part)?;
    let label = part.content_type().and_then(|kind| kind.attribute("charset"));
    let label = label.filter(|label| !label.to_lowercase().contains("ascii"));
    let stated = || if is_html(part) { stated_encoding(&bytes) } else { xml_encoding(&bytes) };
    let label = label.or_else(|| Some(stated()?.name()));
    let text = match (str::from_utf8(&bytes), label.and_then(charset)) {
        // Programs mislabel UTF-8, and no other encoding is valid UTF-8 by chance.
        (Ok(text), _) if !text.is_ascii() && !text.contains('\0') => Some(text.into()),
        (_, Some(charset)) => Some(charset.decode(&bytes)).filter(|text| !text.contains('\u{fffd}')),
        (text, None) => text.ok().map(Cow::Borrowed),
    };
    let text = text.filter(|text| !text.trim_end_matches('\0').contains('\0')).ok_or_else(|| match label {
        Some(label) => damaged(format_args!("the mail's body is not valid {label}, which it says it is")),
        None => damaged("the mail's body is not UTF-8, and names no other character set"),
    })?;
    let is_set = |name, value: &str| {
        part.content_type().and_then(|kind| kind.attribute(name)).is_some_and(|own| own.eq_ignore_ascii_case(value))
    };
    // Such text is broken anywhere, even inside a number, and a space marks each of those breaks (RFC 3676).
    let text = if is_set("format", "flowed") && is_set("delsp", "yes") {
        FLOWED_BREAK.replace_all(&text, "").into_owned().into()
    } else {
        text
    };
    if is_html(part) { whole_page_markdown(&text) } else { Ok(text.trim_end_matches('\0').trim_end().to_owned()) }
}
