//! Noticing that some of a PDF is missing. The interpreter draws what is left, as a viewer does, and says nothing.

use std::collections::HashSet;
use std::io;

use fieldmill_core::Failure;
use hayro_interpret::hayro_syntax::object::{Dict, Name, Object, ObjectIdentifier, Stream};
use hayro_interpret::hayro_syntax::{Filter, Pdf};

use crate::error::damaged;

/// The last bytes of a stream that its writer flushed and never closed.
const FLUSH_MARK: &[u8] = b"\0\0\xff\xff";

pub(super) fn check(pdf: &Pdf) -> Result<(), Failure> {
    let root = pdf.xref().get::<Dict<'_>>(pdf.xref().root_id());
    let stated = root.and_then(|root| root.get::<Dict<'_>>("Pages")?.get::<usize>("Count"));
    if pdf.pages().is_empty() || stated > Some(pdf.pages().len()) {
        return Err(damaged("the PDF is damaged: some of its pages cannot be found"));
    }
    let mut checked = HashSet::new();
    for (page, number) in pdf.pages().iter().zip(1..) {
        let has_whole_program = match page.raw().get::<Object<'_>>("Contents") {
            Some(Object::Stream(stream)) => is_whole(&stream),
            Some(Object::Array(parts)) => {
                parts.filter_iter::<Stream<'_>>().filter(is_whole).count() == parts.raw_iter().count()
            }
            _ => page.raw().get_ref("Contents").is_none(),
        };
        if !has_whole_program || !has_whole_forms(&page.resources().x_objects, &mut checked) {
            return Err(damaged(format_args!("the PDF is damaged: some of page {number} is missing")));
        }
    }
    Ok(())
}

/// Forms are programs that a page draws as pictures. They can hold text, and further forms.
fn has_whole_forms(drawn: &Dict<'_>, checked: &mut HashSet<ObjectIdentifier>) -> bool {
    let mut open = vec![drawn.clone()];
    while let Some(drawn) = open.pop() {
        for name in drawn.keys() {
            if !drawn.get_ref(&name).is_some_and(|id| checked.insert(id.into())) {
                continue;
            }
            let Some(stream) = drawn.get::<Stream<'_>>(&name) else { return false };
            if stream.dict().get::<Name<'_>>("Subtype").is_some_and(|kind| kind.as_str() == "Form") {
                if !is_whole(&stream) {
                    return false;
                }
                open.extend(stream.dict().get::<Dict<'_>>("Resources").and_then(|own| own.get::<Dict<'_>>("XObject")));
            }
        }
    }
    true
}

fn is_whole(stream: &Stream<'_>) -> bool {
    match stream.filters().first() {
        None => true,
        Some(Filter::FlateDecode) => {
            let raw = stream.raw_data();
            let packed = raw.get(2..).unwrap_or_default();
            packed.is_empty()
                || packed.ends_with(FLUSH_MARK)
                || io::copy(&mut flate2::bufread::DeflateDecoder::new(packed), &mut io::sink()).is_ok()
        }
        Some(_) => stream.decoded_data().is_ok(),
    }
}
