//! Checking a record's values against the document that they are said to come from.

mod locate;

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use locate::{Locator, Spelling};

use crate::json::pointer_step;
use crate::schema::fitting_branch;
use crate::schema::shape::{Kind, Shape, Shapes};
use crate::spelling::name_words;
use crate::{Material, Problem, Schema, excerpt};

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
    value: &'a Value,
    /// What `x-grounded` says, here or further up.
    must_be_found: Option<bool>,
    /// For a value that can only be copied, never worked out.
    copied_as: Option<Spelling>,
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

pub(crate) fn leaves<'a>(schema: Option<&Schema>, output: &'a Value) -> Vec<Leaf<'a>> {
    let untyped = Shapes::new(&Value::Bool(true));
    let shapes = schema.map_or(&untyped, Schema::shapes);
    let mut leaves = Vec::new();
    collect(
        shapes,
        &shapes.root,
        "",
        Leaf { path: String::new(), value: output, must_be_found: None, copied_as: None },
        &mut leaves,
    );
    leaves
}

fn collect<'a>(shapes: &Shapes, shape: &Shape, name: &str, mut at: Leaf<'a>, leaves: &mut Vec<Leaf<'a>>) {
    at.must_be_found = shape.grounded.or(shapes.resolved(shape).grounded).or(at.must_be_found);
    let (any, kind) = (Shape::default(), shapes.kind(shape));
    let inner = |step: String, value| Leaf { path: format!("{}{step}", at.path), value, ..at };
    match (kind, at.value) {
        (Kind::Union(branches), value) => {
            collect(shapes, fitting_branch(shapes, branches, value).unwrap_or(&any), name, at, leaves)
        }
        // The model chooses these; it does not copy them.
        (Kind::Enum(_), _) | (_, Value::Null | Value::Bool(_)) => {}
        (_, Value::Array(items)) => items.iter().enumerate().for_each(|(index, item)| {
            let shape = if let Kind::List(shape) = kind { shape } else { &any };
            collect(shapes, shape, name, inner(format!("/{index}"), item), leaves);
        }),
        (_, Value::Object(members)) => members.iter().for_each(|(key, member)| {
            collect(shapes, kind.member(key).unwrap_or(&any), key, inner(pointer_step(key), member), leaves);
        }),
        (_, Value::String(text)) if text.trim().is_empty() => {}
        (_, Value::String(_)) => leaves.push(Leaf { copied_as: copied_as(name, shapes.format(shape)), ..at }),
        (_, Value::Number(_)) => leaves.push(at),
    }
}

impl Leaf<'_> {
    fn find(&self, locator: &Locator<'_>, from: usize) -> Option<Range<usize>> {
        locator.find(self.value, self.copied_as.unwrap_or_default(), from)
    }
}

/// Each leaf with its place. A search goes on from the last place, so the rows of a table find their own values.
fn places<'a, 'l>(leaves: impl Iterator<Item = &'l Leaf<'a>>, text: &str) -> Vec<(&'l Leaf<'a>, Option<Range<usize>>)> {
    let (locator, mut last) = (Locator::new(text), 0..0);
    let (mut parent, mut row_start) = ("", 0);
    let place = |leaf: &'l Leaf<'a>| {
        let own_parent = leaf.path.rsplit_once('/').map_or("", |(parent, _)| parent);
        if std::mem::replace(&mut parent, own_parent) != own_parent {
            row_start = last.end;
        }
        let is_in_list = leaf.path.split('/').any(|step| step.parse::<usize>().is_ok());
        let found = leaf.find(&locator, if is_in_list { row_start } else { 0 });
        last = found.clone().filter(|_| is_in_list).unwrap_or(last.clone());
        (leaf, found)
    };
    leaves.map(place).collect()
}

/// The values under `x-grounded: true` that `text` does not support.
pub(crate) fn problems(leaves: &[Leaf<'_>], text: &str) -> Vec<Problem> {
    let unsupported = places(leaves.iter().filter(|leaf| leaf.must_be_found == Some(true)), text);
    let problem = |leaf: &Leaf<'_>| Problem {
        path: leaf.path.clone(),
        reason: format!(
            "{} is not in the document; copy it as it is written there",
            excerpt(&leaf.value.to_string(), 120)
        ),
    };
    unsupported.into_iter().filter(|(_, place)| place.is_none()).map(|(leaf, _)| problem(leaf)).collect()
}

/// The paths of the copied values that `text` lacks.
pub(crate) fn ungrounded(leaves: &[Leaf<'_>], text: &str) -> Vec<String> {
    let is_checked = |leaf: &&Leaf<'_>| leaf.must_be_found.unwrap_or(leaf.copied_as.is_some());
    let missing = places(leaves.iter().filter(is_checked), text).into_iter().filter(|(_, place)| place.is_none());
    missing.map(|(leaf, _)| leaf.path.clone()).collect()
}

/// `text` is the material's, or stands for it byte for byte.
pub(crate) fn spans(leaves: &[Leaf<'_>], text: &str, material: &Material<'_>) -> BTreeMap<String, Span> {
    let mut found: Vec<_> =
        places(leaves.iter(), text).into_iter().filter_map(|(leaf, at)| Some((leaf, at?))).collect();
    found.sort_by_key(|(_, range)| range.start);
    let (mut byte, mut start) = (0, 0);
    let span = |(leaf, range): (&Leaf<'_>, Range<usize>)| {
        start += text[std::mem::replace(&mut byte, range.start)..range.start].chars().count();
        let page = Some(material.page_starts.partition_point(|page| *page <= range.start)).filter(|page| *page > 0);
        let text = material.text[range].to_owned();
        (leaf.path.clone(), Span { start, end: start + text.chars().count(), page, text })
    };
    found.into_iter().map(span).collect()
}

#[cfg(test)]
mod tests;
