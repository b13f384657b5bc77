//! Web pages: as Markdown for a model, or as a record from their markup and layout.

mod amount;
mod convert;
mod date;
mod declared;
mod entity;
mod fill;
mod guess;
mod html;
mod listing;
mod markdown;
mod markup;
mod offer;
mod page;
mod selector;
mod table;
mod vocabulary;

use std::borrow::Cow;
use std::sync::LazyLock;

use convert::{Converter, plain};
use encoding_rs::Encoding;
use entity::{Entity, Graph, Signs};
use fieldmill_core::shape::{Kind, Shapes};
use fieldmill_core::spelling::name_words;
use fieldmill_core::{
    ErrorTag, Extractor, ExtractorError, Failure, Findings, Material, Mode, PageOptions, Reading, Schema,
};
use fill::{Filler, Places};
use guess::Region;
use markdown::{Style, markdown};
use markup::Markup;
use page::{Node, Page};
use regex::Regex;
use serde_json::Value;
use vocabulary::{Meaning, concept_of, squash};

use crate::apply_query;

/// The titles of pages that stand in for the one that was asked for.
const BLOCK_TITLES: &str = "accessdenied justamoment attentionrequired attentionrequiredcloudflare robotcheck areyouarobot areyouhuman \
    403forbidden forbidden 404notfound pagenotfound pardonourinterruption securitycheck captcha verifyyouarehuman requestblocked";
/// One declared item takes no more than this of a prompt. The page's text has what a longer one repeats.
const MAX_ITEM_PROMPT_BYTES: usize = 20_000;

static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let tags = "!doctype html|html|head|body|div|p|table|ul|ol|dl|h[1-6]|section|article|main|header|nav|span|script|meta|title|a href";
    Regex::new(&format!(r"(?s)^(?:[ \t\r\n]|<\?xml[^>]*>|<!--.*?-->)*<(?i-u:{tags})[ \t\r\n>=]"))
        .expect("the pattern is valid")
});
static CHARSET: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    regex::bytes::Regex::new(r#"(?i-u)(?:^|<meta[^>]*?|;\s*)charset\s*=\s*["']?([\w-]+)"#)
        .expect("the pattern is valid")
});

pub fn looks_like_html(text: &str) -> bool {
    let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    text.starts_with('<') && OPENING.is_match(text)
}

/// The encoding that a `Content-Type` header names, or a `<meta>` near the top of a page.
pub(crate) fn stated_encoding(text: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_label(&CHARSET.captures(&text[..text.len().min(16_384)])?[1]).map(Encoding::output_encoding)
}

/// By its byte-order mark, the server's `content_type` or its own `<meta>`, as a browser does.
pub fn decode_html<'a>(bytes: &'a [u8], content_type: Option<&str>) -> Cow<'a, str> {
    let stated = content_type.and_then(|header| stated_encoding(header.as_bytes())).or_else(|| stated_encoding(bytes));
    // A page that was saved as UTF-8 keeps the label that it had; no other encoding is valid UTF-8 by chance.
    let is_utf8 = str::from_utf8(bytes).is_ok() && stated != Some(encoding_rs::ISO_2022_JP);
    let encoding = if is_utf8 { encoding_rs::UTF_8 } else { stated.unwrap_or(encoding_rs::WINDOWS_1252) };
    encoding.decode(bytes).0
}

fn selectors<'a>(extractor: &'a Extractor, options: &'a PageOptions) -> Vec<String> {
    let mut selectors = Vec::from_iter(options.selector.clone());
    if let Some(schema) = extractor.output_schema() {
        schema.shapes().any(|_, shape| {
            selectors.extend(shape.selector.clone().filter(|selector| !selectors.contains(selector)));
            false
        });
    }
    selectors
}

/// Refuses an extractor whose `selector` or any `x-selector` is not CSS.
pub fn check_selectors(extractor: &Extractor) -> Result<(), ExtractorError> {
    let options = &extractor.definition().page;
    selectors(extractor, options).iter().try_for_each(|selector| {
        let key = if options.selector.as_ref() == Some(selector) { "selector" } else { "x-selector" };
        selector::compile(selector).map(drop).map_err(|problem| ExtractorError::new(key, problem))
    })
}

/// For mail, where a longer link only tracks the reader.
pub(crate) fn whole_page_markdown(html: &str) -> Result<String, Failure> {
    let page = Page::parse(html, None, &[])?;
    Ok(markdown(&[page.root()], Style { longest_link: 200, has_images: false }))
}

pub fn read_page(
    html: &str,
    url: Option<&str>,
    extractor: &Extractor,
    options: &PageOptions,
) -> Result<Reading<'static>, Failure> {
    let refuse = |problem: String| Failure::new(ErrorTag::InputValidationError, problem);
    options.selector.iter().try_for_each(|selector| selector::compile(selector).map(drop)).map_err(refuse)?;
    let selectors = selectors(extractor, options);
    let page = Page::parse(html, url, &selectors.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut scopes = vec![page.root()];
    if let Some(selector) = &options.selector {
        scopes = page.root().select(selector).collect();
        scopes.dedup_by(|inner, outer| outer.contains(*inner));
        scopes.first().ok_or_else(|| refuse(format!("the selector {selector:?} matches nothing on the page")))?;
    }
    if options.mode() == Mode::Semantic {
        let (has_links, has_images) = (options.include_links.unwrap_or(true), options.include_images.unwrap_or(false));
        return Ok(apply_query(Material::of(markdown(&scopes, Style::new(has_links, has_images))), options));
    }

    let whole = Markup::of(page.root());
    let scoped = options.selector.is_some().then(|| {
        let within = scopes.iter().take(if options.is_multiple() { usize::MAX } else { 1 });
        Markup { items: within.flat_map(|scope| Markup::of(*scope).items).collect(), meta: Vec::new() }
    });
    let markup = scoped.as_ref().unwrap_or(&whole);
    let graph = Graph::new(markup);
    let region = if scoped.is_some() { Region::card(scopes[0]) } else { Region::page(page.root(), markup) };
    let reader = Reader { extractor, options, scopes: &scopes, markup, graph: &graph, region: &region };
    let found =
        extractor.output_schema().filter(|_| options.mode() != Mode::Model).map(|schema| reader.find(schema, &whole));
    Ok(match (options.mode(), found) {
        (Mode::Fast | Mode::Standard, found) => {
            Reading::Found(found.filter(|_| !reader.is_block_page()).unwrap_or_default())
        }
        (_, found) => reader.for_model(found.filter(|found| !found.sources.is_empty())),
    })
}

struct Reader<'a> {
    extractor: &'a Extractor,
    options: &'a PageOptions,
    scopes: &'a [Node<'a>],
    markup: &'a Markup<'a>,
    graph: &'a Graph<'a>,
    region: &'a Region<'a>,
}

impl<'a> Reader<'a> {
    fn titles(&self) -> Vec<String> {
        let shown = self.region.heading.into_iter().chain(self.region.node.find("title").next()).map(Node::text);
        shown.chain(self.markup.meta("og:title")).map(|title| squash(&self.region.bare_title(&plain(title)))).collect()
    }

    fn is_block_page(&self) -> bool {
        let is_block_title = |title: &String| BLOCK_TITLES.split_whitespace().any(|known| known == title);
        self.graph.top.is_empty() && self.region.node.text().len() < 5000 && self.titles().iter().any(is_block_title)
    }

    fn find(&self, schema: &'a Schema, whole: &Markup<'_>) -> Findings {
        let (shapes, page) = (schema.shapes(), self.region.node.page);
        let phrases = [self.options.instruction.as_deref(), schema.source()["title"].as_str()];
        let hints: Vec<String> = phrases.into_iter().flatten().flat_map(name_words).collect();
        let converter = Converter::new(page, shapes, whole, self.options.mode() != Mode::Auto);
        let mut filler = Filler {
            converter,
            graph: self.graph,
            mode: self.options.mode(),
            hints: hints.clone(),
            abstentions: 0,
            grids: Default::default(),
            sources: Default::default(),
        };
        let record = |shape| if let Kind::Record(record) = &shapes.sole(shape)?.kind { Some(record) } else { None };
        let found = match shapes.kind(&shapes.root) {
            Kind::List(item) => record(item).map(|record| {
                let fields = filler.fields(record);
                listing::listing(&mut filler, &fields, self.scopes)
            }),
            _ => record(&shapes.root).map(|record| {
                let fields = filler.fields(record);
                let address = page.base.as_ref().map(url::Url::as_str);
                let entities =
                    self.graph.main(&Signs { titles: self.titles(), address, hints: &hints, fields: &fields });
                let (node, meta, region) = (Some(self.region.node), Some(self.markup), Some(self.region));
                let output =
                    filler.record(&fields, Places { node, entities: &entities, meta, region, ..Places::default() }, "");
                Findings { output: output.into(), sources: std::mem::take(&mut filler.sources) }
            }),
        };
        fill::keep_valid(found.unwrap_or_default(), schema)
    }

    fn for_model(&self, declared: Option<Findings>) -> Reading<'static> {
        // Addresses are most of a page's tokens, so they are sent only if some open field may want one.
        let wants = |meaning: Meaning, words: &[&str]| {
            let is_open = |name: &str| declared.as_ref().is_none_or(|declared| declared.output.get(name).is_none());
            let is_wanted = |shapes: &Shapes| {
                shapes.any(|name, shape| {
                    let is_named = concept_of(name, &[]).is_some_and(|concept| concept.meaning == meaning)
                        || name_words(name).iter().any(|word| words.contains(&word.trim_end_matches('s')));
                    is_open(name)
                        && (is_named
                            || (meaning == Meaning::Url && !name.is_empty() && shapes.format(shape) == Some("uri")))
                })
            };
            self.extractor.output_schema().map_or(meaning == Meaning::Url, |schema| is_wanted(schema.shapes()))
        };
        let style = Style::new(
            self.options.include_links.unwrap_or_else(|| wants(Meaning::Url, &["url", "link", "href", "website"])),
            self.options
                .include_images
                .unwrap_or_else(|| wants(Meaning::Image, &["image", "photo", "logo", "thumbnail"])),
        );
        match apply_query(Material::of(markdown(self.scopes, style)), self.options) {
            Reading::ForModel(material) => {
                let text = self.declarations() + &material.text;
                Reading::ForModel(Material { text: text.into(), declared, ..material })
            }
            other => other,
        }
    }

    /// The page's markup as the model sees it, before the text.
    fn declarations(&self) -> String {
        let is_telling = |name: &str| {
            ["og:", "article:", "product:", "citation_", "dc."]
                .iter()
                .any(|start| name.starts_with(start) && !name.contains("image:"))
                || ["description", "author", "date", "canonical"].contains(&name)
        };
        let mut seen = std::collections::HashSet::new();
        let meta = self.markup.meta.iter().filter(|(name, content)| is_telling(name) && seen.insert(*content));
        let is_frame = |entity: &&Entity<'_>| {
            entity.types().any(|name| name.starts_with("wp") || ["website", "sitenavigationelement"].contains(&&*name))
        };
        let items =
            self.graph.top.iter().filter(|entity| !is_frame(entity)).map(|entity| compact(entity.value).to_string());
        let items = items.filter(|json| json.len() <= MAX_ITEM_PROMPT_BYTES);
        let lines: String =
            meta.map(|(name, content)| format!("{name}: {content}")).chain(items).map(|line| line + "\n").collect();
        if lines.is_empty() { lines } else { format!("The page's markup:\n{lines}\nThe page:\n") }
    }
}

/// Without what only machines need, and without the long texts that the page shows anyway.
fn compact(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let is_needed =
                |key: &str| !["@context", "potentialAction", "articleBody", "width", "height"].contains(&key);
            Value::Object(
                members
                    .iter()
                    .filter(|(key, _)| is_needed(key))
                    .map(|(key, value)| (key.clone(), compact(value)))
                    .collect(),
            )
        }
        Value::Array(items) => items.iter().map(compact).collect(),
        Value::String(text) if text.contains("schema.org/") => markup::local_name(text).into(),
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod value_tests;
