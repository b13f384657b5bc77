//! E-mail: the headers that people see, the body, and each attachment.

use fieldmill_core::{Failure, Material};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};

use crate::file::{self, Format, damaged, write};
use crate::web::whole_page_markdown;

/// A smaller picture inside a body is a logo or a signature.
const SMALLEST_INLINE_IMAGE: usize = 30_000;

pub(crate) fn append(material: &mut Material<'static>, bytes: &[u8]) -> Result<(), Failure> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let bytes = if encoding_rs::Encoding::for_bom(bytes).is_some() { text.as_bytes() } else { bytes };
    let message =
        MessageParser::default().parse(bytes.trim_ascii_start()).filter(|message| !message.headers().is_empty());
    append_message(material, &message.ok_or_else(|| damaged("not an e-mail: it has no headers"))?)
}

fn append_message(material: &mut Material<'static>, message: &Message<'_>) -> Result<(), Failure> {
    let people = |people: Option<&Address<'_>>| {
        let person = |person: &mail_parser::Addr<'_>| {
            format!("{} <{}>", person.name().unwrap_or_default(), person.address().unwrap_or_default())
                .trim()
                .to_owned()
        };
        people.map(|people| people.iter().map(person).collect::<Vec<_>>().join(", "))
    };
    let headers = [
        ("From", people(message.from())),
        ("Reply-To", people(message.reply_to())),
        ("To", people(message.to())),
        ("Cc", people(message.cc())),
        ("Date", message.date().map(|date| date.to_rfc3339())),
        ("Subject", message.subject().map(str::to_owned)),
    ];
    write(
        material,
        &headers.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", value?))).collect::<String>(),
    )?;
    // The HTML body keeps tables, and its plain twin is often only "view this in a browser".
    let body = Some(body_text(message.html_bodies())?).filter(|body| !body.trim().is_empty());
    write(material, &body.map_or_else(|| body_text(message.text_bodies()), Ok)?)?;
    for part in message.attachments() {
        let name = part.attachment_name().unwrap_or("unnamed");
        let is_inline = !part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
        let own_bytes = as_attached(message, part);
        let bytes = own_bytes.as_deref().unwrap_or(part.contents());
        let format = Format::of(if part.is_text_html() { ".html" } else { name }, None, bytes);
        let has_charset = part.content_type().is_some_and(|kind| kind.has_attribute("charset"));
        write(material, &format!("\nAttachment: {name}\n"))?;
        let read = match (&part.body, format) {
            (PartType::Message(inner), _) => append_message(material, inner),
            (PartType::Html(html), Format::Html) if has_charset => write(material, &whole_page_markdown(html)?),
            (PartType::Text(text), Format::Text) if has_charset => write(material, text),
            (_, Format::Image(_)) if is_inline && part.len() < SMALLEST_INLINE_IMAGE => leave_unread(material, name),
            (_, Format::Unreadable(_)) => leave_unread(material, name),
            (_, Format::Text) => file::append(material, format, bytes).or_else(|_| leave_unread(material, name)),
            _ => file::append(material, format, bytes),
        };
        read.map_err(|failure| Failure::new(failure.tag, format!("the attachment {name}: {}", failure.message)))?;
    }
    Ok(())
}

fn body_text<'a>(parts: impl Iterator<Item = &'a MessagePart<'a>>) -> Result<String, Failure> {
    let text = |part: &MessagePart<'_>| match &part.body {
        PartType::Html(html) => Ok(format!("\n{}\n", whole_page_markdown(html)?)),
        PartType::Text(text) => Ok(format!("\n{}\n", text.trim_end())),
        _ => Ok(String::new()),
    };
    parts.map(text).collect()
}

/// The bytes of a part that is labelled as text. The parser has read them as UTF-8, whatever they are.
fn as_attached(message: &Message<'_>, part: &MessagePart<'_>) -> Option<Vec<u8>> {
    let encoded =
        message.raw_message.get(part.offset_body as usize..part.offset_end as usize).filter(|_| part.is_text())?;
    match part.encoding {
        Encoding::None => Some(encoded.to_vec()),
        Encoding::QuotedPrintable => quoted_printable_decode(encoded),
        Encoding::Base64 => base64_decode(encoded),
    }
}

fn leave_unread(material: &mut Material<'static>, name: &str) -> Result<(), Failure> {
    material.unread.push(name.to_owned());
    write(material, "[It was not read.]\n")
}
