//! E-mail: the headers that people see, the body, and each attachment.

use fieldmill_core::{Failure, Material};
use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};

use crate::file::{self, Format, damaged, write};
use crate::whole_page_markdown;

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
    for part in message.html_bodies() {
        match &part.body {
            PartType::Html(html) => write(material, &format!("\n{}\n", whole_page_markdown(html, false)?))?,
            PartType::Text(text) => write(material, &format!("\n{}\n", text.trim_end()))?,
            _ => {}
        }
    }
    for part in message.attachments() {
        let name = part.attachment_name().unwrap_or("unnamed");
        let is_inline = !part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
        let format = Format::of(name, None, part.contents());
        write(material, &format!("\nAttachment: {name}\n"))?;
        let read = match (&part.body, format) {
            (PartType::Message(inner), _) => append_message(material, inner),
            (PartType::Html(html), _) => write(material, &whole_page_markdown(html, false)?),
            (PartType::Text(text), _) => write(material, text),
            (_, Format::Image(_)) if is_inline && part.len() < SMALLEST_INLINE_IMAGE => leave_unread(material, name),
            (_, Format::Unreadable(_)) => leave_unread(material, name),
            (_, Format::Text) => {
                file::append(material, format, part.contents()).or_else(|_| leave_unread(material, name))
            }
            _ => file::append(material, format, part.contents()),
        };
        read.map_err(|failure| Failure::new(failure.tag, format!("the attachment {name}: {}", failure.message)))?;
    }
    Ok(())
}

fn leave_unread(material: &mut Material<'static>, name: &str) -> Result<(), Failure> {
    material.unread.push(name.to_owned());
    write(material, "[It was not read.]\n")
}
