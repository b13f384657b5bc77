//! A web page: as Markdown for a model, or as a record from its markup and layout.

use fieldmill_core::shape::{Kind, Shapes};
use fieldmill_core::spelling::name_words;
use fieldmill_core::{
    Answerer, Draft, ErrorTag, Extractor, Failure, PageOptions, ParsedDocument, Reading, Schema, Strategy,
};
use fieldmill_documents::html::{Node, Page, Style, check_selector, markdown};
use serde_json::Value;

use crate::convert::{Converter, plain};
use crate::entity::{Entity, Graph, Signs};
use crate::fill::{self, Filler, Places};
use crate::guess::Region;
use crate::markup::{self, Markup};
use crate::selectors::selectors;
use crate::vocabulary::{Meaning, concept_of, squash};
use crate::{listing, ranking};

/// The titles of pages that stand in for the one that was asked for.
const BLOCK_TITLES: &str = "accessdenied justamoment attentionrequired attentionrequiredcloudflare robotcheck areyouarobot areyouhuman \
    403forbidden forbidden 404notfound pagenotfound pardonourinterruption securitycheck captcha verifyyouarehuman requestblocked";
/// One declared item takes no more than this of a prompt. The page's text has what a longer one repeats.
const MAX_ITEM_PROMPT_BYTES: usize = 20_000;

/// Reads a page. This blocks for as long as the page takes to parse and search.
pub fn read_page(mut page: Page, extractor: &Extractor, options: &PageOptions) -> Result<Reading<'static>, Failure> {
    let refuse = |problem: String| Failure::new(ErrorTag::InputValidationError, problem);
    if let Some(selector) = &options.selector {
        check_selector(selector).map_err(refuse)?;
    }
    page.match_selectors(&selectors(extractor, options).iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut scopes = vec![page.root()];
    if let Some(selector) = &options.selector {
        scopes = page.root().select(selector).collect();
        scopes.dedup_by(|inner, outer| outer.contains(*inner));
        scopes.first().ok_or_else(|| refuse(format!("the selector {selector:?} matches nothing on the page")))?;
    }
    let strategy = options.mode().strategy();
    if strategy.answerer == Answerer::Passages {
        let style = Style::new(options.include_links.unwrap_or(true), options.include_images.unwrap_or(false));
        return Ok(Reading::Passages(ranking::passages_of(&markdown(&scopes, style), options)));
    }

    let whole = Markup::of(page.root());
    let scoped = options.selector.is_some().then(|| {
        let within = scopes.iter().take(if options.is_multiple() { usize::MAX } else { 1 });
        Markup { items: within.flat_map(|scope| Markup::of(*scope).items).collect(), meta: Vec::new() }
    });
    let markup = scoped.as_ref().unwrap_or(&whole);
    let graph = Graph::new(markup);
    let region = if scoped.is_some() { Region::card(scopes[0]) } else { Region::page(page.root(), markup) };
    let reader = Reader { extractor, options, strategy, scopes: &scopes, markup, graph: &graph, region: &region };
    let draft = extractor.output_schema().filter(|_| strategy.reads_markup).map(|schema| reader.find(schema, &whole));
    if strategy.answerer == Answerer::Page {
        return Ok(Reading::Found(draft.filter(|_| !reader.is_block_page()).unwrap_or_default()));
    }
    Ok(reader.for_model(draft.filter(|draft| !draft.sources.is_empty())))
}

struct Reader<'a> {
    extractor: &'a Extractor,
    options: &'a PageOptions,
    strategy: Strategy,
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

    fn find(&self, schema: &'a Schema, whole: &Markup<'_>) -> Draft {
        let shapes = schema.shapes();
        let page = self.region.node.page;
        let phrases = [self.options.instruction.as_deref(), schema.source()["title"].as_str()];
        let hints: Vec<String> = phrases.into_iter().flatten().flat_map(name_words).collect();
        let converter = Converter::new(page, shapes, whole, self.strategy.guesses);
        let mut filler = Filler {
            converter,
            graph: self.graph,
            strategy: self.strategy,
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
                let node = Some(self.region.node);
                let meta = Some(self.markup);
                let region = Some(self.region);
                let output =
                    filler.record(&fields, Places { node, entities: &entities, meta, region, ..Places::default() }, "");
                Draft { output: output.into(), sources: std::mem::take(&mut filler.sources) }
            }),
        };
        fill::keep_valid(found.unwrap_or_default(), schema)
    }

    fn for_model(&self, declared: Option<Draft>) -> Reading<'static> {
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
        let parsed = ranking::cut_to_query(ParsedDocument::of(markdown(self.scopes, style)), self.options);
        let text = self.declarations() + &parsed.text;
        Reading::ForModel { parsed: ParsedDocument::of(text), draft: declared }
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

/// Copies a value without what only machines need, and without the long texts that the page shows anyway.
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
