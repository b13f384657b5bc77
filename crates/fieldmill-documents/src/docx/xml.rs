//! Walking the XML of a Word file.

use crate::error::damaged;
use fieldmill_core::Failure;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

/// These elements are skipped. They hold an older form of the preceding content, text that has moved elsewhere, tab
/// stops, and earlier formatting.
const PASSED_OVER: [&str; 7] = ["Fallback", "moveFrom", "tabs", "rPrChange", "pPrChange", "tcPrChange", "trPrChange"];

/// Names are without their prefixes. An empty element is opened and closed like any other.
#[derive(Clone, Copy)]
pub(super) enum Tag<'a> {
    Open(&'a str, &'a BytesStart<'a>),
    Close(&'a str),
    Text(&'a str),
}

pub(super) fn walk(xml: &str, mut visit: impl FnMut(Tag<'_>)) -> Result<(), quick_xml::Error> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event()? {
            Event::Start(tag) if PASSED_OVER.contains(&tag.local_name().as_ref()) => {
                _ = reader.read_to_end(tag.name())?
            }
            Event::Start(tag) => visit(Tag::Open(tag.local_name().as_ref(), &tag)),
            Event::End(tag) => visit(Tag::Close(tag.local_name().as_ref())),
            Event::Text(text) => visit(Tag::Text(&text)),
            Event::CData(text) => visit(Tag::Text(&text)),
            Event::GeneralRef(name) => visit(Tag::Text(&unescape(&format!("&{};", &*name))?)),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Returns the attribute's value, or an empty string if the tag lacks it.
pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let found = tag.attributes().flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found.and_then(|attribute| Some(unescape(&attribute.value).ok()?.into_owned())).unwrap_or_default()
}

pub(super) fn value(tag: &BytesStart<'_>) -> String {
    attribute(tag, "val")
}

pub(super) fn is_on(tag: &BytesStart<'_>) -> bool {
    !["0", "false", "off"].contains(&&*value(tag))
}

pub(super) fn broken(error: impl std::fmt::Display) -> Failure {
    damaged(format_args!("the Word file is damaged: {error}"))
}

/// A link from one part of the file to another part, or to a web address.
pub(super) struct Relationship {
    pub kind: String,
    pub target: String,
}
