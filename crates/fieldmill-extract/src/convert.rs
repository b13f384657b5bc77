//! Turning what a page says into the type that a field has. What cannot be read one way only is not read.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use fieldmill_core::shape::{Kind, Shape, Shapes};
use fieldmill_core::spelling::{Locale, exact_number};
use regex::Regex;
use serde_json::Value;

use crate::amount::{duration, has_measure};
use crate::markup::{Markup, local_name};
use crate::vocabulary::{Meaning, Wanted, squash};
use fieldmill_documents::html::Page;

const IN_STOCK: &str = "instock available limitedavailability onlineonly instoreonly auflager lieferbar verfügbar enstock disponible disponibile";
const OUT_OF_STOCK: &str = "outofstock soldout unavailable notavailable discontinued oos ausverkauft nichtverfügbar nichtlieferbar épuisé agotado esaurito";

static HTML_IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"&#?[A-Za-z0-9]+;|</[a-z]+>|<br ?/?>").expect("the pattern is valid"));

/// The text that a piece of HTML shows.
pub(crate) fn unescape(html: &str) -> String {
    Page::parse(html, None).map_or_else(|_| html.to_owned(), |page| page.text)
}

/// Puts a text on one line, and removes the tags and entities that sites leave in their markup.
pub(crate) fn plain(text: &str) -> String {
    let text = if HTML_IN_TEXT.is_match(text) { Cow::Owned(unescape(text)) } else { text.into() };
    text.replace(['\u{ad}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{feff}'], "")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

pub(crate) struct Converter<'a> {
    pub page: &'a Page,
    pub shapes: &'a Shapes,
    /// The page's locale, if it states one.
    pub locale: Option<Arc<Locale>>,
    /// This is false when a model will read the values that are left open.
    pub may_guess: bool,
}

impl<'a> Converter<'a> {
    pub fn new(page: &'a Page, shapes: &'a Shapes, markup: &Markup<'_>, may_guess: bool) -> Self {
        let stated = ["lang", "content-language", "og:locale"]
            .into_iter()
            .find_map(|name| markup.meta(name).find(|tag| !tag.is_empty()));
        Self { page, shapes, locale: stated.and_then(Locale::of), may_guess }
    }

    /// Converts one value to `shape`, which is the field's shape or that of its items.
    pub fn scalar(&self, raw: &Value, field: &Wanted<'_>, shape: &Shape) -> Option<Value> {
        let is_address = self.is_address(field, shape);
        let unit = ["unitText", "unitCode"].into_iter().find_map(|key| raw.get(key)?.as_str());
        let raw = unwrapped(raw, is_address)?;
        if self.shapes.is_decimal(shape) {
            let digits = self.number(&raw.as_str().map_or_else(|| raw.to_string(), plain), field)?;
            return Some(exact_number(&digits).map_or(Value::String(digits), Value::Number));
        }
        self.shapes.variants(shape).into_iter().find_map(|shape| match (&shape.kind, &*raw) {
            (Kind::Boolean | Kind::Any, Value::Bool(_)) | (Kind::Any, Value::Number(_)) => Some((*raw).clone()),
            (Kind::Number | Kind::Integer, amount)
                if let Some(unit) = unit
                    && has_measure(field) =>
            {
                self.text(
                    &format!("{} {unit}", amount.as_str().map_or_else(|| amount.to_string(), plain)),
                    field,
                    shape,
                )
            }
            (Kind::Number | Kind::Integer, Value::Number(number)) => typed(&number.to_string(), &shape.kind),
            (Kind::String, amount) if unit.is_some() => {
                Some(format!("{} {}", amount.as_str().map_or_else(|| amount.to_string(), plain), unit?).into())
            }
            (Kind::Enum(options), raw) if options.contains(raw) => Some(raw.clone()),
            (_, Value::String(text)) if is_address && matches!(shape.kind, Kind::String | Kind::Any) => {
                self.page.resolve(&text.replace("&amp;", "&")).map(Value::from)
            }
            (_, Value::String(text)) => self.text(&plain(text), field, shape),
            (_, other) => self.text(&other.to_string(), field, shape),
        })
    }

    pub fn is_address(&self, field: &Wanted<'_>, shape: &Shape) -> bool {
        matches!(self.shapes.format(shape), Some("uri" | "url" | "iri" | "uri-reference"))
            || matches!(field.meaning(), Meaning::Url | Meaning::Image)
            || field
                .labels
                .first()
                .is_some_and(|name| ["url", "link", "logo", "href"].iter().any(|end| name.ends_with(end)))
    }

    fn text(&self, text: &str, field: &Wanted<'_>, shape: &Shape) -> Option<Value> {
        // These are leftovers of a template that was never rendered.
        if text.is_empty() || text.contains("{{") || ["null", "undefined"].contains(&text) {
            return None;
        }
        let text = if text.contains("schema.org/") && !text.contains(' ') { local_name(text) } else { text };
        let format = self.shapes.format(shape);
        let is_date = matches!(format, Some("date" | "date-time"))
            || matches!(field.meaning(), Meaning::Published | Meaning::Modified);
        match &shape.kind {
            Kind::Number | Kind::Integer => {
                typed(&duration(text, field).unwrap_or_else(|| self.number(text, field))?, &shape.kind)
            }
            Kind::Boolean => truth(text).map(Value::from),
            Kind::Enum(options) => enum_option(self.currency(text, field).unwrap_or(text), options).cloned(),
            Kind::String | Kind::Any if is_date => self.date(text, format, field).map(Value::from),
            Kind::String | Kind::Any if format == Some("email") => Some(text.trim_start_matches("mailto:").into()),
            Kind::String | Kind::Any if field.meaning() == Meaning::Price => {
                self.likeliest_number(text, Meaning::Price).map(|_| text.into())
            }
            Kind::String | Kind::Any => {
                Some(self.currency(text, field).unwrap_or(text).trim_start_matches("tel:").into())
            }
            _ => None,
        }
    }
}

/// The scalar that an item such as a brand, an image or a quantity stands for.
fn unwrapped(raw: &Value, is_address: bool) -> Option<Cow<'_, Value>> {
    let keys: &[&str] = if is_address {
        &["url", "contentUrl", "@id"]
    } else if raw["@type"].as_str().is_some_and(|kind| local_name(kind).starts_with("HowTo")) {
        // A step's name is only its heading.
        &["text", "name"]
    } else {
        &["@value", "value", "ratingValue", "price", "name", "text", "address"]
    };
    match raw {
        Value::Null => None,
        Value::Array(values) => values.iter().find_map(|value| unwrapped(value, is_address)),
        Value::Object(item) => keys.iter().find_map(|key| unwrapped(item.get(*key)?, is_address)).or_else(|| {
            let parts = [
                "givenName",
                "familyName",
                "streetAddress",
                "addressLocality",
                "addressRegion",
                "postalCode",
                "addressCountry",
            ];
            let parts: Vec<&str> = parts.iter().filter_map(|key| item.get(*key)?.as_str()).collect();
            (!is_address && !parts.is_empty())
                .then(|| Cow::Owned(parts.join(if item.contains_key("familyName") { " " } else { ", " }).into()))
        }),
        scalar => Some(Cow::Borrowed(scalar)),
    }
}

/// Nothing is rounded: 4.5 is no integer.
fn typed(digits: &str, kind: &Kind) -> Option<Value> {
    exact_number(digits).filter(|number| !number.is_f64() || matches!(kind, Kind::Number)).map(Value::Number)
}

pub(crate) fn truth(text: &str) -> Option<bool> {
    let word = squash(text);
    let is_among = |words: &str| words.split(' ').any(|known| known == word);
    match () {
        () if is_among("true yes ja oui sí telecommute") || is_among(IN_STOCK) => Some(true),
        () if is_among("false no nein non") || is_among(OUT_OF_STOCK) => Some(false),
        () => None,
    }
}

fn enum_option<'a>(text: &str, options: &'a [Value]) -> Option<&'a Value> {
    let spelling =
        |option: &Value| option.as_str().map_or_else(|| option.to_string(), |option| local_name(option).to_owned());
    let word = squash(text);
    let tests: [&dyn Fn(&str) -> bool; 4] = [
        &|option| option.eq_ignore_ascii_case(text),
        // Signs matter in "A+" and "-1".
        &|option| {
            !word.is_empty()
                && !text.contains(['+', '#'])
                && !text.starts_with('-')
                && !option.contains(['+', '#'])
                && squash(option) == word
        },
        &|option| word.strip_suffix("condition").or(word.strip_prefix("event")) == Some(&squash(option)),
        &|option| truth(option).is_some() && truth(option) == truth(text),
    ];
    tests.into_iter().find_map(|test| {
        let mut fitting = options.iter().filter(|option| test(&spelling(option)));
        fitting.next().filter(|_| fitting.next().is_none())
    })
}
