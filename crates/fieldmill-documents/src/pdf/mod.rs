//! PDFs: each page as its text, or as a scan where it has none that can be read.

mod program;
mod reading_order;
mod single;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fieldmill_core::{Failure, Material};
use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Object, ObjectId, Stream, decode_text_string, dictionary};
use program::{Flaw, Program};
use reading_order::Runs;
use single::{own_copy, single_page};

use crate::file::{add_scan, damaged, too_large, write};

const MAX_PAGES: usize = 5000;
/// A page with an image of so many pixels and fewer characters than this is a scan, perhaps with a typed stamp.
const SCAN_SIGNS: [(i64, usize); 2] = [(40_000, 40), (500_000, 300)];
/// A page with no text and a longer program than this has its letters drawn as shapes, or an inline image.
const BLANK_PAGE_BYTES: usize = 1000;
/// Of a page, the share under a picture with no text on it that makes it a scan, and that is reported as unread.
const SCAN_SHARE: f64 = 0.7;
const UNREAD_SHARE: f64 = 0.2;
const LETTER_AREA: f64 = 612.0 * 792.0;

enum Page {
    Text { text: String, has_unread_picture: bool },
    Scan,
}

pub(crate) fn append(material: &mut Material<'static>, bytes: &[u8]) -> Result<(), Failure> {
    let mut document =
        Document::load_mem(bytes).map_err(|error| damaged(format_args!("the PDF is damaged: {error}")))?;
    if document.is_encrypted() && document.decrypt("").is_err() {
        return Err(damaged("the PDF needs a password: remove it"));
    }
    let pages = document.get_pages();
    let stated =
        document.catalog().and_then(|root| root.get_deref(b"Pages", &document)?.as_dict()?.get(b"Count")?.as_i64());
    if pages.is_empty() || stated.is_ok_and(|count| count > pages.len() as i64) {
        return Err(damaged("the PDF is damaged: some of its pages cannot be found"));
    } else if pages.len() > MAX_PAGES {
        return Err(too_large(format_args!("a PDF may have {MAX_PAGES} pages: split it")));
    }
    let stage = add_stage(&mut document).map_err(|error| damaged(format_args!("the PDF is damaged: {error}")))?;
    for (number, page) in pages {
        material.page_starts.push(material.text.len());
        match read_page(&mut document, page, stage) {
            Ok(Page::Text { text, has_unread_picture }) => {
                material.unread.extend(has_unread_picture.then(|| format!("a picture on page {number}")));
                write(material, &text)?;
            }
            Ok(Page::Scan) | Err(Flaw::Unparsed) => {
                add_scan(material, &format!("page {number}"), "application/pdf", single_page(&document, page)?)?
            }
            Err(Flaw::Damaged) => {
                return Err(damaged(format_args!("the PDF is damaged: some of page {number} is missing")));
            }
        }
        write(material, &(form_values(&document, page) + "\n"))?;
    }
    Ok(())
}

/// Leaves the document with one page, on which each real page's flat program is run in turn. Gives it and its stream.
fn add_stage(document: &mut Document) -> Result<(ObjectId, ObjectId), pdf_extract::Error> {
    let (stream, tree) = (document.add_object(Object::Null), document.new_object_id());
    let bounds = [0, 0, 1, 1].map(Object::from).to_vec();
    let page = document
        .add_object(dictionary! {"Type" => "Page", "Parent" => tree, "MediaBox" => bounds, "Contents" => stream});
    document.set_object(tree, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1});
    document.catalog_mut()?.set("Pages", tree);
    Ok((page, stream))
}

fn read_page(document: &mut Document, page: ObjectId, stage: (ObjectId, ObjectId)) -> Result<Page, Flaw> {
    let (keys, none) = (own_copy(document, page), Dictionary::new());
    let resources = keys.get_deref(b"Resources", document).and_then(Object::as_dict).unwrap_or(&none);
    let Program { operations, fonts, pictures, size } = Program::of(document, page, resources)?;
    document.set_object(
        stage.1,
        Stream::new(Dictionary::new(), Content { operations }.encode().map_err(|_| Flaw::Unparsed)?),
    );
    document.get_dictionary_mut(stage.0).map_err(|_| Flaw::Unparsed)?.set("Resources", dictionary! {"Font" => fonts});
    let mut runs = Runs::default();
    let ran = catch_unwind(AssertUnwindSafe(|| pdf_extract::output_doc_page(document, &mut runs, 1)));
    ran.ok().and_then(Result::ok).ok_or(Flaw::Unparsed)?;

    // A picture with text on it is a letterhead, or a scan that has been recognised.
    let bare = pictures.iter().filter(|picture| !runs.has_text_on(&picture.place));
    let bare_share = bare.map(|picture| picture.place.determinant().abs()).sum::<f64>()
        / area(document, &keys).unwrap_or(LETTER_AREA);
    let text = legible(runs.into_text()).ok_or(Flaw::Unparsed)?;
    let characters = text.chars().filter(|c| !c.is_whitespace()).count();
    let largest = pictures.iter().map(|picture| picture.pixels).max();
    let is_scan = bare_share >= SCAN_SHARE
        || SCAN_SIGNS.iter().any(|(many, few)| largest >= Some(*many) && characters < *few)
        || (characters == 0 && (largest.is_some() || size > BLANK_PAGE_BYTES));
    Ok(if is_scan { Page::Scan } else { Page::Text { text, has_unread_picture: bare_share >= UNREAD_SHARE } })
}

fn area(document: &Document, page: &Dictionary) -> Option<f64> {
    let corners = page.get_deref(b"MediaBox", document).and_then(Object::as_array).ok()?;
    let corner = |index: usize| corners.get(index)?.as_float().ok().map(f64::from);
    Some(((corner(2)? - corner(0)?) * (corner(3)? - corner(1)?)).abs())
}

/// `None` if the page's fonts do not say which letters they draw.
fn legible(text: String) -> Option<String> {
    let is_noise =
        |c: &char| (c.is_control() && !c.is_whitespace()) || matches!(c, '\u{fffd}' | '\u{e000}'..='\u{f8ff}');
    if text.chars().filter(is_noise).count() * 5 > text.chars().filter(|c| !c.is_whitespace()).count() {
        return None;
    }
    let ligatures = [('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬀ', "ff"), ('ﬃ', "ffi"), ('ﬄ', "ffl"), ('\0', "")];
    Some(ligatures.into_iter().fold(text, |text, (ligature, letters)| text.replace(ligature, letters)))
}

/// What was typed into a form, or onto the page with a viewer, is not part of the page's own text.
fn form_values(document: &Document, page: ObjectId) -> String {
    let line = |widget: &Dictionary| {
        let parent = widget.get_deref(b"Parent", document).and_then(Object::as_dict).ok();
        let key = |name: &[u8]| [widget].into_iter().chain(parent).find_map(|keys| keys.get_deref(name, document).ok());
        let text = |value: &Object| {
            decode_text_string(value).ok().or_else(|| Some(String::from_utf8_lossy(value.as_name().ok()?).into()))
        };
        if key(b"Subtype").and_then(text).is_some_and(|kind| kind == "FreeText") {
            return Some(format!("Typed on the page: {}\n", text(key(b"Contents")?)?));
        }
        let value = match key(b"V")? {
            Object::Array(choices) => choices.iter().filter_map(text).collect::<Vec<_>>().join(", "),
            value => text(value)?,
        };
        let label = text(key(b"TU").or_else(|| key(b"T"))?)?;
        (!value.trim().is_empty()).then(|| format!("{label}: {value}\n"))
    };
    document.get_page_annotations(page).unwrap_or_default().into_iter().filter_map(line).collect()
}
