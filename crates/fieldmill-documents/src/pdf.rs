//! PDFs: each page as its text, or as a scan where it has none that can be read.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fieldmill_core::{Failure, Material};
use pdf_extract::{Dictionary, Document, Object, ObjectId, decode_text_string, dictionary};

use crate::file::{add_scan, damaged, too_large, write};
use crate::reading_order::Runs;

const MAX_PAGES: usize = 5000;
/// A page with an image of so many pixels and fewer characters than this is a scan, perhaps with a typed stamp.
const SCAN_SIGNS: [(i64, usize); 2] = [(40_000, 40), (500_000, 300)];
/// A page with no text and a longer program than this has its letters drawn as shapes, or an inline image.
const BLANK_PAGE_BYTES: usize = 1000;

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
    let images = take_images(&mut document);
    for (number, page) in pages {
        material.page_starts.push(material.text.len());
        match page_text(&document, number).filter(|text| !is_scan(&document, page, text)) {
            Some(text) => write(material, &text)?,
            None => add_scan(
                material,
                &format!("page {number}"),
                "application/pdf",
                single_page(&document, page, &images)?,
            )?,
        }
        write(material, &(form_values(&document, page) + "\n"))?;
    }
    Ok(())
}

/// The text reader would run an image's bytes as a page's program.
fn take_images(document: &mut Document) -> BTreeMap<ObjectId, Object> {
    let images = document.objects.iter_mut().filter(|(_, object)| pixels(object).is_some());
    let take = |(id, object): (&ObjectId, &mut Object)| {
        let whole = object.clone();
        let stream = object.as_stream_mut().ok()?;
        stream.set_plain_content(Vec::new());
        Some((*id, whole))
    };
    images.filter_map(take).collect()
}

fn pixels(object: &Object) -> Option<i64> {
    let keys = &object.as_stream().ok()?.dict;
    let side = |key: &[u8]| keys.get(key).and_then(Object::as_i64).unwrap_or(1000);
    (keys.get(b"Subtype").and_then(Object::as_name).ok()? == b"Image")
        .then(|| side(b"Width").saturating_mul(side(b"Height")))
}

/// `None` if the reader gives up on the page, or its fonts do not say which letters they draw.
fn page_text(document: &Document, number: u32) -> Option<String> {
    let mut runs = Runs::default();
    catch_unwind(AssertUnwindSafe(|| pdf_extract::output_doc_page(document, &mut runs, number))).ok()?.ok()?;
    let text = runs.into_text();
    let is_noise =
        |c: &char| (c.is_control() && !c.is_whitespace()) || matches!(c, '\u{fffd}' | '\u{e000}'..='\u{f8ff}');
    if text.chars().filter(is_noise).count() * 5 > text.chars().filter(|c| !c.is_whitespace()).count() {
        return None;
    }
    let ligatures = [('ﬁ', "fi"), ('ﬂ', "fl"), ('ﬀ', "ff"), ('ﬃ', "ffi"), ('ﬄ', "ffl"), ('\0', "")];
    Some(ligatures.into_iter().fold(text, |text, (ligature, letters)| text.replace(ligature, letters)))
}

fn is_scan(document: &Document, page: ObjectId, text: &str) -> bool {
    let characters = text.chars().filter(|c| !c.is_whitespace()).count();
    if SCAN_SIGNS.iter().all(|(_, few)| characters >= *few) {
        return false;
    }
    let used = reachable(document, &Object::Dictionary(own_copy(document, page)));
    let largest = used.iter().filter_map(|id| pixels(document.objects.get(id)?)).max().unwrap_or(0);
    let program = document.get_page_content(page).unwrap_or_default();
    // Pages may share one list of images, so it counts only if the page draws something from it.
    let draws = program.windows(3).any(|word| word[0].is_ascii_whitespace() && &word[1..] == b"Do");
    (draws && SCAN_SIGNS.iter().any(|(many, few)| largest >= *many && characters < *few))
        || (characters == 0 && (draws || program.len() > BLANK_PAGE_BYTES))
}

/// The page's dictionary with what it inherits, and with no way back to the other pages.
fn own_copy(document: &Document, page: ObjectId) -> Dictionary {
    let mut copy = dictionary! {"Type" => "Page"};
    for key in ["Contents", "Resources", "MediaBox", "CropBox", "Rotate"] {
        let mut lineage = std::iter::successors(document.get_dictionary(page).ok(), |node| {
            node.get_deref(b"Parent", document).and_then(Object::as_dict).ok()
        })
        .take(64);
        lineage
            .find_map(|node| node.get(key.as_bytes()).ok())
            .into_iter()
            .for_each(|value| copy.set(key, value.clone()));
    }
    copy
}

fn reachable(document: &Document, start: &Object) -> HashSet<ObjectId> {
    let (mut found, mut open) = (HashSet::new(), vec![start]);
    while let Some(object) = open.pop() {
        match object {
            Object::Reference(id) if found.insert(*id) => open.extend(document.objects.get(id)),
            Object::Array(items) => open.extend(items),
            Object::Dictionary(keys) | Object::Stream(pdf_extract::Stream { dict: keys, .. }) => {
                open.extend(keys.iter().filter(|(key, _)| *key != b"Parent").map(|(_, value)| value));
            }
            _ => {}
        }
    }
    found
}

fn single_page(document: &Document, page: ObjectId, images: &BTreeMap<ObjectId, Object>) -> Result<Vec<u8>, Failure> {
    let (mut single, mut keys) = (Document::with_version("1.7"), own_copy(document, page));
    // Pages may share one list of all the document's images.
    let program = document.get_page_content(page).unwrap_or_default();
    if let Ok(mut resources) = keys.get_deref(b"Resources", document).and_then(Object::as_dict).cloned()
        && let Ok(listed) = resources.get_deref(b"XObject", document).and_then(Object::as_dict)
    {
        let is_drawn = |name: &[u8]| program.windows(name.len().max(1)).any(|word| word == name);
        let drawn = listed.iter().filter(|(name, _)| is_drawn(name)).map(|(name, value)| (name.clone(), value.clone()));
        resources.set("XObject", drawn.collect::<Dictionary>());
        keys.set("Resources", resources);
    }
    for id in reachable(document, &Object::Dictionary(keys.clone())) {
        single.objects.extend(images.get(&id).or(document.objects.get(&id)).map(|object| (id, object.clone())));
    }
    single.max_id = document.max_id;
    let tree = single.new_object_id();
    keys.set("Parent", tree);
    let page = single.add_object(keys);
    single.objects.insert(tree, dictionary! {"Type" => "Pages", "Kids" => vec![page.into()], "Count" => 1}.into());
    let root = single.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    single.trailer.set("Root", root);
    single.renumber_objects();
    let mut bytes = Vec::new();
    single.save_to(&mut bytes).map(|_| bytes).map_err(damaged)
}

/// What was typed into a form is not part of the page's own text.
fn form_values(document: &Document, page: ObjectId) -> String {
    let line = |widget: &Dictionary| {
        let parent = widget.get_deref(b"Parent", document).and_then(Object::as_dict).ok();
        let key = |name: &[u8]| [widget].into_iter().chain(parent).find_map(|keys| keys.get_deref(name, document).ok());
        let value = key(b"V")?;
        let value =
            decode_text_string(value).ok().or_else(|| Some(String::from_utf8_lossy(value.as_name().ok()?).into()))?;
        let label = decode_text_string(key(b"TU").or_else(|| key(b"T"))?).ok()?;
        (!value.trim().is_empty()).then(|| format!("{label}: {value}\n"))
    };
    document.get_page_annotations(page).unwrap_or_default().into_iter().filter_map(line).collect()
}
