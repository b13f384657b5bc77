//! Checking a record's values against the document that they are said to come from.

mod clock;
mod control;
mod fold;
mod label;
mod locate;

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use control::{control_problems, has_control_characters};
use label::Label;
pub(crate) use locate::{Locator, Spelling};

use crate::json::pointer_step;
use crate::schema::fitting_branch;
use crate::schema::shape::{Kind, Shape, Shapes};
use crate::spelling::name_words;
use crate::{ParsedDocument, Problem, Schema, excerpt};

/// At most this many of a value's places are compared by their labels.
const MAX_CANDIDATES: usize = 1000;

/// Where a value stands in the text that the model read, in Unicode characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<usize>,
    /// As it is written there.
    pub text: String,
}

/// One string or number of a record.
pub(crate) struct Leaf<'a> {
    pub path: String,
    pub value: &'a Value,
    /// The value of `x-grounded`, here or on an enclosing schema.
    must_be_found: Option<bool>,
    /// This is set for a value that can only be copied, never worked out.
    copied_as: Option<Spelling>,
    is_decimal: bool,
    /// The name and description are those of the field that holds the value.
    name: &'a str,
    description: Option<&'a str>,
}

/// How a string of this name or format is copied, if it is that kind of value.
fn copied_as(name: &str, format: Option<&str>) -> Option<Spelling> {
    let words = name_words(name);
    let last = words.last().map(|word| word.strip_suffix('s').unwrap_or(word)).unwrap_or_default();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    match (format.unwrap_or_default(), last) {
        ("email" | "idn-email" | "uri" | "iri" | "url" | "hostname" | "ipv4" | "ipv6", _)
        | (_, "email" | "mail" | "url" | "uri" | "link" | "website" | "domain") => Some(Spelling::Address),
        (_, "addres") if has(&["email", "mail"]) => Some(Spelling::Address),
        (_, "phone" | "telephone" | "mobile" | "fax") => Some(Spelling::Phone),
        (_, "number") if has(&["phone", "telephone", "mobile", "fax"]) => Some(Spelling::Phone),
        ("uuid", _) | (_, "id" | "number" | "iban" | "bic" | "sku" | "gtin" | "ean" | "isbn" | "postcode" | "zip") => {
            Some(Spelling::Text)
        }
        _ => None,
    }
}

/// Whether any value of the schema is checked against the document without being asked for.
pub(crate) fn has_checked_fields(shapes: &Shapes) -> bool {
    shapes.any(|name, shape| shape.grounded == Some(true) || copied_as(name, shapes.format(shape)).is_some())
}

pub(crate) fn leaves<'a>(schema: Option<&'a Schema>, output: &'a Value) -> Vec<Leaf<'a>> {
    let root = Leaf {
        path: String::new(),
        value: output,
        must_be_found: None,
        copied_as: None,
        is_decimal: false,
        name: "",
        description: None,
    };
    let mut leaves = Vec::new();
    collect(schema.map(|schema| (schema.shapes(), &schema.shapes().root)), root, &mut leaves);
    leaves
}

/// `outline` is the schema's shapes with the one for this place. It is `None` where the schema says nothing.
fn collect<'a>(outline: Option<(&'a Shapes, &'a Shape)>, mut at: Leaf<'a>, leaves: &mut Vec<Leaf<'a>>) {
    if let Some((shapes, shape)) = outline {
        at.must_be_found = shape.grounded.or(shapes.resolved(shape).grounded).or(at.must_be_found);
        at.is_decimal |= shapes.is_decimal(shape);
        at.description = shape.description.as_deref().or(at.description);
    }
    let kind = outline.map_or(&Kind::Any, |(shapes, shape)| shapes.kind(shape));
    let within = |shape: Option<&'a Shape>| outline.map(|(shapes, _)| shapes).zip(shape);
    match (kind, at.value) {
        (Kind::Union(branches), value) => {
            let branch = outline.and_then(|(shapes, _)| fitting_branch(shapes, branches, value));
            collect(within(branch), at, leaves)
        }
        // The model chooses these; it does not copy them.
        (Kind::Enum(_), _) | (_, Value::Null | Value::Bool(_)) => {}
        (_, Value::Array(items)) => {
            let shape = if let Kind::List(shape) = kind { Some(&**shape) } else { None };
            for (index, value) in items.iter().enumerate() {
                collect(within(shape), Leaf { path: format!("{}/{index}", at.path), value, ..at }, leaves);
            }
        }
        (_, Value::Object(members)) => {
            for (name, value) in members {
                let path = format!("{}{}", at.path, pointer_step(name));
                collect(within(kind.member(name)), Leaf { path, value, name, description: None, ..at }, leaves);
            }
        }
        (_, Value::String(text)) if text.trim().is_empty() => {}
        (_, Value::String(_)) if !at.is_decimal => {
            let format = outline.and_then(|(shapes, shape)| shapes.format(shape));
            leaves.push(Leaf { copied_as: copied_as(at.name, format), ..at })
        }
        (_, Value::String(_) | Value::Number(_)) => leaves.push(at),
    }
}

impl Leaf<'_> {
    fn spelling(&self) -> Spelling {
        if self.is_decimal { Spelling::Decimal } else { self.copied_as.unwrap_or_default() }
    }

    fn is_in(&self, locator: &Locator<'_>) -> bool {
        locator.find_from(self.value, self.spelling(), 0).is_some()
    }
}

/// Returns each leaf that is found, with its place. A value outside any list takes the place beside its label. In a
/// list, the search goes on from the last place, so the rows of a table find their own values.
fn places<'a, 'l>(leaves: &'l [Leaf<'a>], text: &str) -> Vec<(&'l Leaf<'a>, Range<usize>)> {
    let locator = Locator::new(text);
    let mut places = Vec::new();
    let mut parent = "";
    let mut row_start = 0;
    let mut last_end = 0;
    for leaf in leaves {
        let own_parent = leaf.path.rsplit_once('/').map_or("", |(parent, _)| parent);
        if std::mem::replace(&mut parent, own_parent) != own_parent {
            row_start = last_end;
        }
        let is_in_list = leaf.path.split('/').any(|step| step.parse::<usize>().is_ok());
        let found = if is_in_list {
            locator.find(leaf.value, leaf.spelling(), row_start).inspect(|place| last_end = place.end)
        } else {
            let candidates = locator.all(leaf.value, leaf.spelling(), 0).take(MAX_CANDIDATES);
            Label::new(leaf.name, leaf.description, own_parent.rsplit('/').next().unwrap_or_default())
                .best(text, candidates)
        };
        if let Some(place) = found {
            places.push((leaf, place));
        }
    }
    places
}

/// The values under `x-grounded: true` that `text` does not support.
pub(crate) fn problems(leaves: &[Leaf<'_>], text: &str) -> Vec<Problem> {
    let locator = Locator::new(text);
    let problem = |leaf: &Leaf<'_>| {
        let written = leaf.value.as_str().map_or_else(|| leaf.value.to_string(), str::to_owned);
        let negated = written.strip_prefix('-').map_or_else(|| format!("-{written}"), str::to_owned);
        let advice = match locator.find_from(&negated.into(), Spelling::Decimal, 0) {
            Some(_) => "the document has it only with the other sign",
            None => "copy it as it is written there",
        };
        let reason = format!("{} is not in the document; {advice}", excerpt(&leaf.value.to_string(), 120));
        Problem { path: leaf.path.clone(), reason }
    };
    leaves.iter().filter(|leaf| leaf.must_be_found == Some(true) && !leaf.is_in(&locator)).map(problem).collect()
}

/// The paths of the copied values that `text` lacks.
pub(crate) fn ungrounded(leaves: &[Leaf<'_>], text: &str) -> Vec<String> {
    let locator = Locator::new(text);
    let is_checked = |leaf: &&Leaf<'_>| leaf.must_be_found.unwrap_or(leaf.copied_as.is_some());
    leaves.iter().filter(is_checked).filter(|leaf| !leaf.is_in(&locator)).map(|leaf| leaf.path.clone()).collect()
}

/// Finds the span of each leaf. `text` is the document's text, or a stand-in with the same byte offsets.
pub(crate) fn spans(leaves: &[Leaf<'_>], text: &str, parsed: &ParsedDocument<'_>) -> BTreeMap<String, Span> {
    let mut found = places(leaves, text);
    found.sort_by_key(|(_, range)| range.start);
    let mut byte = 0;
    let mut start = 0;
    let span = |(leaf, range): (&Leaf<'_>, Range<usize>)| {
        start += text[std::mem::replace(&mut byte, range.start)..range.start].chars().count();
        let page = Some(parsed.page_starts.partition_point(|page| *page <= range.start)).filter(|page| *page > 0);
        let text = parsed.text[range].to_owned();
        (leaf.path.clone(), Span { start, end: start + text.chars().count(), page, text })
    };
    found.into_iter().map(span).collect()
}

#[cfg(test)]
mod tests;
