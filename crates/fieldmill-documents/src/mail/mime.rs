//! Mail as it travels, alone in an `.eml` file or with others in a mailbox.

use std::borrow::Cow;

use fieldmill_core::Failure;
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::mailbox::mbox::MessageIterator;
use mail_parser::{Address, HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use super::{append_attached_file, person, write_body, write_headers};
use crate::Format;
use crate::file::{Reader, damaged};
use crate::web::{stated_encoding, whole_page_markdown};

pub(crate) fn append_mailbox(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let mut has_any = false;
    for (message, number) in MessageIterator::new(bytes).flatten().zip(1..) {
        has_any |= reader
            .append_inner("Mail", &format!("message {number}"), |reader| append_eml(reader, message.contents()))?;
    }
    if has_any { Ok(()) } else { Err(damaged("the mailbox holds no message that can be read")) }
}

pub(crate) fn append_eml(reader: &mut Reader, bytes: &[u8]) -> Result<(), Failure> {
    let text = encoding_rs::Encoding::for_bom(bytes).map(|_| encoding_rs::UTF_8.decode(bytes).0);
    let bytes = text.as_ref().map_or(bytes, |text| text.as_bytes());
    let message = MessageParser::default().parse(bytes.trim_ascii_start());
    let message =
        message.filter(|message| message.headers().iter().any(|header| !matches!(header.name, HeaderName::Other(_))));
    append_message(
        reader,
        &message.ok_or_else(|| damaged("not an e-mail: it has no headers, or is UTF-16 with no byte-order mark"))?,
    )
}

fn append_message(reader: &mut Reader, message: &Message<'_>) -> Result<(), Failure> {
    let people = |people: Option<&Address<'_>>| {
        let people = people.into_iter().flat_map(Address::iter);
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

    // The parser takes a body that it cannot decode, or whose end is missing, for an attachment.
    let is_stray_body = |part: &&MessagePart<'_>| {
        part.is_encoding_problem
            && part.attachment_name().is_none()
            && part.content_type().is_none_or(|kind| ["text", "multipart"].contains(&kind.ctype()))
    };
    let (mut html, mut plain): (Vec<_>, Vec<_>) = (message.html_bodies().collect(), message.text_bodies().collect());
    for part in message.attachments().filter(is_stray_body) {
        let version = if is_html(part) { &mut html } else { &mut plain };
        if !version.iter().any(|known| std::ptr::eq(*known, part)) {
            version.push(part);
        }
    }
    // Where there is only one version, the parser lists its parts for both.
    let is_in = |parts: &[&MessagePart<'_>], part| parts.iter().any(|known| std::ptr::eq(*known, part));
    if plain.iter().all(|part| is_in(&html, *part)) {
        plain.clear();
    } else if html.iter().all(|part| is_in(&plain, *part)) {
        html.clear();
    }
    write_body(reader, body_text(message, &html), body_text(message, &plain))?;
    if message.parts.iter().any(|part| part.is_encoding_problem && contents(message, part).is_ok()) {
        reader.material.unread.push("the end of the mail, which may be cut off".into());
    }

    for part in message.attachments().filter(|part| !is_stray_body(part)) {
        let name = part.attachment_name().unwrap_or("unnamed");
        reader.append_inner("Attachment", name, |reader| append_attachment(reader, message, part, name))?;
    }
    Ok(())
}

fn append_attachment(
    reader: &mut Reader,
    message: &Message<'_>,
    part: &MessagePart<'_>,
    name: &str,
) -> Result<(), Failure> {
    if let PartType::Message(inner) = &part.body {
        return append_message(reader, inner);
    }
    let (bytes, name) = (contents(message, part)?, if is_html(part) { ".html" } else { name });
    let is_inline = !part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
    match Format::of(name, None, &bytes) {
        Format::Text | Format::Html if part.is_text() => reader.write(&text(message, part)?),
        _ => append_attached_file(reader, name, &bytes, is_inline),
    }
}

fn is_html(part: &MessagePart<'_>) -> bool {
    part.content_type().and_then(|kind| kind.subtype()) == Some("html")
}

fn body_text(message: &Message<'_>, parts: &[&MessagePart<'_>]) -> Result<String, Failure> {
    let texts = parts.iter().filter(|part| part.is_text()).map(|part| text(message, part));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
}

/// A part's own bytes. The parser has turned those of a text into characters, whether or not they decode.
fn contents<'a>(message: &'a Message<'_>, part: &'a MessagePart<'_>) -> Result<Cow<'a, [u8]>, Failure> {
    if !part.is_text() && !part.is_encoding_problem {
        return Ok(part.contents().into());
    }
    let raw = message.raw_message.get(part.offset_body as usize..part.offset_end as usize).unwrap_or_default();
    let encoding = part.content_transfer_encoding().unwrap_or_default().trim().to_lowercase();
    let decoded = match encoding.as_str() {
        "base64" => base64_decode(raw).map(Cow::Owned),
        "quoted-printable" => quoted_printable_decode(raw).map(Cow::Owned),
        other if other.contains("uue") => None,
        _ => Some(raw.into()),
    };
    decoded.ok_or_else(|| damaged(format_args!("the mail is damaged: its body is not valid {encoding}")))
}

/// A text or HTML part as the model reads it.
fn text(message: &Message<'_>, part: &MessagePart<'_>) -> Result<String, Failure> {
    let bytes = contents(message, part)?;
    let label = part.content_type().and_then(|kind| kind.attribute("charset"));
    let label = label.filter(|label| !label.to_lowercase().contains("ascii"));
    let label = label.or_else(|| Some(stated_encoding(&bytes).filter(|_| is_html(part))?.name()));
    let text = match (str::from_utf8(&bytes), label.and_then(|label| charset_decoder(label.as_bytes()))) {
        // Programs mislabel UTF-8, and no other encoding is valid UTF-8 by chance.
        (Ok(text), _) if !text.is_ascii() && !text.contains('\0') => Some(text.to_owned()),
        (_, Some(decode)) => Some(decode(&bytes)).filter(|text| !text.contains('\u{fffd}')),
        (text, None) => text.ok().map(str::to_owned),
    };
    let text = text.filter(|text| !text.trim_end_matches('\0').contains('\0')).ok_or_else(|| match label {
        Some(label) => damaged(format_args!("the mail's body is not valid {label}, which it says it is")),
        None => damaged("the mail's body is not UTF-8, and names no other character set"),
    })?;
    if is_html(part) { whole_page_markdown(&text) } else { Ok(text.trim_end_matches('\0').trim_end().to_owned()) }
}
