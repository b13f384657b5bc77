//! What was typed into a form, or onto the page with a viewer. It is not part of the page's own program.

use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{self, Array, Dict, Name, Object};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::Rect;
use hayro_interpret::{RectExt, TransformExt};

use crate::symbols::checkbox;

/// The annotation flags `Hidden` and `NoView`.
const NOT_SHOWN: u32 = 1 << 1 | 1 << 5;
/// The field flags `Password` and `Pushbutton`.
const HAS_NO_VALUE: u32 = 1 << 13 | 1 << 16;
/// Fields can name each other as parents in a circle.
const MAX_FIELD_DEPTH: usize = 32;

pub(super) struct TypedValue {
    pub place: Rect,
    pub text: String,
    pub name: String,
    /// Whether `name` is a tooltip, and not an internal name such as `Text1`.
    pub is_named_for_people: bool,
}

fn text_of(value: &Object<'_>) -> Option<String> {
    let bytes = match value {
        Object::String(text) => text.as_bytes().to_vec(),
        Object::Name(name) => return Some(name.as_str().to_owned()),
        Object::Stream(stream) => stream.decoded_data().ok()?.into_owned(),
        _ => return None,
    };
    // The decoder's table has no line breaks, so it would join the words around one.
    let is_unicode = bytes.starts_with(b"\xfe\xff");
    let spaced = bytes.into_iter().map(|byte| if byte.is_ascii_whitespace() && !is_unicode { b' ' } else { byte });
    lopdf::decode_text_string(&lopdf::Object::string_literal(spaced.collect::<Vec<u8>>())).ok()
}

pub(super) fn text_at(keys: &Dict<'_>, key: &str) -> Option<String> {
    text_of(&keys.get(key)?)
}

/// The annotations of one of these kinds that a viewer shows, each with its box.
fn shown<'a>(page: &Page<'a>, kinds: &[&str]) -> Vec<(Dict<'a>, Rect)> {
    let mut shown = Vec::new();
    for annotation in page.raw().get::<Array<'a>>("Annots").iter().flat_map(Array::filter_iter::<Dict<'a>>) {
        let is_wanted = annotation.get::<Name<'_>>("Subtype").is_some_and(|kind| kinds.contains(&kind.as_str()));
        if is_wanted
            && annotation.get::<u32>("F").unwrap_or(0) & NOT_SHOWN == 0
            && let Some(place) = annotation.get::<object::Rect>("Rect")
        {
            shown.push((annotation, page.initial_transform(true).to_kurbo().transform_rect_bbox(place.to_kurbo())));
        }
    }
    shown
}

/// The boxes of stamps, whose text is only in what they draw.
pub(super) fn stamps(page: &Page<'_>) -> Vec<Rect> {
    shown(page, &["Stamp", "Watermark"]).into_iter().map(|(_, place)| place).collect()
}

/// Whether the page has remarks of a kind that is not read.
pub(super) fn has_notes(page: &Page<'_>) -> bool {
    !shown(page, &["Text", "Ink", "Caret", "FileAttachment"]).is_empty()
}

pub(super) fn has_attached_files(pdf: &Pdf) -> bool {
    let files =
        || pdf.xref().get::<Dict<'_>>(pdf.xref().root_id())?.get::<Dict<'_>>("Names")?.get::<Dict<'_>>("EmbeddedFiles");
    let is_filled =
        |files: &Dict<'_>, key| files.get::<Array<'_>>(key).is_some_and(|list| list.raw_iter().next().is_some());
    files().is_some_and(|files| is_filled(&files, "Names") || is_filled(&files, "Kids"))
}

/// The boxes of the pieces of text that were struck out with a viewer.
pub(super) fn struck(page: &Page<'_>) -> Vec<Rect> {
    let mut boxes = Vec::new();
    let transform = page.initial_transform(true).to_kurbo();
    for (annotation, _) in shown(page, &["StrikeOut"]) {
        let corners: Vec<f64> = annotation.get::<Array<'_>>("QuadPoints").iter().flat_map(Array::filter_iter).collect();
        for [x0, y0, x1, y1, x2, y2, ..] in corners.as_chunks::<8>().0 {
            boxes.push(transform.transform_rect_bbox(Rect::new(*x0, *y0, *x1, *y1).abs().union_pt((*x2, *y2))));
        }
    }
    boxes
}

pub(super) fn typed_values(page: &Page<'_>) -> Vec<TypedValue> {
    let mut values = Vec::new();
    for (annotation, place) in shown(page, &["Widget", "FreeText"]) {
        let name_at = |key| inherited(&annotation, key).and_then(|name| text_of(&name));
        let (text, tooltip, name) = match inherited::<Name<'_>>(&annotation, "FT") {
            Some(kind) => (field_value(&annotation, kind.as_str()), name_at("TU"), name_at("T")),
            None => (text_at(&annotation, "Contents"), None, None),
        };
        let text = text.unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        if !text.is_empty() {
            let is_named_for_people = tooltip.is_some();
            let name = tooltip.or(name).unwrap_or_else(|| "Typed on the page".into());
            values.push(TypedValue { place, text, name, is_named_for_people });
        }
    }
    values
}

fn inherited<'a, T: TryFrom<Object<'a>>>(widget: &Dict<'a>, key: &str) -> Option<T> {
    let lineage = std::iter::successors(Some(widget.clone()), |field| field.get::<Dict<'a>>("Parent"));
    lineage.take(MAX_FIELD_DEPTH).find_map(|field| field.get::<Object<'a>>(key)?.try_into().ok())
}

fn field_value(widget: &Dict<'_>, kind: &str) -> Option<String> {
    if inherited::<u32>(widget, "Ff").unwrap_or(0) & HAS_NO_VALUE != 0 {
        return None;
    }
    let value = inherited::<Object<'_>>(widget, "V");
    match (kind, value) {
        ("Btn", value) => Some(checkbox(is_ticked(widget, value)).into()),
        ("Sig", value) => value.map(|_| "[signed]".into()),
        (_, Some(Object::Array(choices))) => {
            let labels = choices.filter_iter::<Object<'_>>().filter_map(|choice| choice_label(widget, &choice));
            Some(labels.collect::<Vec<_>>().join(", "))
        }
        (_, value) => choice_label(widget, &value?),
    }
}

/// Radio buttons share one value, which names the look of the button that is chosen.
fn is_ticked(widget: &Dict<'_>, value: Option<Object<'_>>) -> bool {
    let looks = widget.get::<Dict<'_>>("AP").and_then(|looks| looks.get::<Dict<'_>>("N"));
    let state = value.as_ref().and_then(text_of).or_else(|| text_at(widget, "AS")).unwrap_or_default();
    let is_own_look = looks.is_none_or(|looks| looks.contains_key(&state));
    let is_shown_ticked = text_at(widget, "AS").is_some_and(|shown| shown != "Off");
    is_shown_ticked || (is_own_look && !state.is_empty() && state != "Off")
}

/// A list may store a code, and show a label for it.
fn choice_label(widget: &Dict<'_>, value: &Object<'_>) -> Option<String> {
    let value = text_of(value)?;
    for option in inherited::<Array<'_>>(widget, "Opt").iter().flat_map(Array::filter_iter::<Array<'_>>) {
        let mut texts = option.filter_iter::<Object<'_>>().filter_map(|text| text_of(&text));
        if texts.next().as_ref() == Some(&value) {
            return texts.next();
        }
    }
    Some(value)
}
