//! A parsed page as one flat list of elements over one string of text, so that any element's text is a slice.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use dom_query::{Attr, Document, LocalName, Matcher, NodeData, NodeId, NodeRef};
use fieldmill_core::Failure;
use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::TreeBuilderOpts;
use html5ever::{ParseOpts, parse_document};
use regex::Regex;
use url::Url;

use crate::file::{damaged, too_large};

/// Browsers stop nesting here too. The parser's time grows with the square of the depth.
const MAX_DEPTH: usize = 512;
const MAX_NODES: usize = 2_000_000;
const MAX_BYTES: usize = 32 * 1024 * 1024;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const FEED_BYTES: usize = 16 * 1024;

static CODE_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(?i-u:script|style)(?:[ \t\r\n][^<>]*)?>").expect("the pattern is valid"));
static CODE_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<(?:!--|/(?i-u:script|style))").expect("the pattern is valid"));

pub(super) struct Page {
    /// In document order. The first stands for the document itself.
    elements: Vec<Element>,
    /// With runs of white space as one space, and a line break between blocks.
    pub text: String,
    /// Each selector's matches, in document order.
    matches: HashMap<String, Vec<usize>>,
    pub base: Option<Url>,
}

struct Element {
    name: LocalName,
    attrs: Vec<Attr>,
    parent: usize,
    /// The index after its last descendant.
    end: usize,
    text: Range<usize>,
    /// A script's own text, which is not the page's.
    code: Option<StrTendril>,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub page: &'a Page,
    pub index: usize,
}

pub(super) fn compile_selector(selector: &str) -> Result<Matcher, String> {
    // The parser recurses into parentheses.
    let is_shallow = selector.matches('(').count() <= 32;
    is_shallow
        .then(|| Matcher::new(selector).ok())
        .flatten()
        .ok_or_else(|| format!("{selector:?} is not a CSS selector"))
}

#[rustfmt::skip]
pub(super) fn is_block(name: &str) -> bool {
    matches!(name,
        "address" | "article" | "aside" | "blockquote" | "body" | "br" | "button" | "caption" | "dd" | "details" | "div"
        | "dl" | "dt" | "fieldset" | "figcaption" | "figure" | "footer" | "form" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6"
        | "header" | "hr" | "li" | "main" | "nav" | "ol" | "option" | "p" | "pre" | "section" | "summary" | "table" | "td"
        | "th" | "title" | "tr" | "ul")
}

impl Page {
    pub fn parse(html: &str, url: Option<&str>, selectors: &[&str]) -> Result<Self, Failure> {
        let started = Instant::now();
        let document = parse_within_limits(html, started)?;
        let mut matched: HashMap<NodeId, Vec<&str>> = HashMap::new();
        for selector in selectors {
            let (matcher, mut caches) = (compile_selector(selector).map_err(damaged)?, Default::default());
            for node in document.root().descendants_it().filter(NodeRef::is_element) {
                check_time(started)?;
                if matcher.match_element_with_caches(&node, &mut caches) {
                    matched.entry(node.id).or_default().push(selector);
                }
            }
        }
        let root = Element { name: "".into(), attrs: Vec::new(), parent: 0, end: 0, text: 0..0, code: None };
        let mut page = Self { elements: vec![root], text: String::new(), matches: HashMap::new(), base: None };
        page.add_children(document.root(), 0, 0, &matched)?;
        (page.elements[0].end, page.elements[0].text) = (page.elements.len(), 0..page.text.len());

        let stated = |name: &str, is_it: fn(&Node<'_>) -> bool| page.root().find(name).find(is_it)?.attr("href");
        let canonical = stated("link", |link| link.attr("rel") == Some("canonical"));
        let own = url.or(canonical).and_then(|url| Url::parse(url).ok());
        let base = stated("base", |_| true).and_then(|base| Url::options().base_url(own.as_ref()).parse(base).ok());
        page.base = base.or(own);
        Ok(page)
    }

    fn add_children(
        &mut self,
        node: NodeRef<'_>,
        parent: usize,
        depth: usize,
        matched: &HashMap<NodeId, Vec<&str>>,
    ) -> Result<(), Failure> {
        check_depth(depth)?;
        let keeps_spaces = Node { page: self, index: parent }.lineage().take(3).any(|node| node.is("pre"));
        let mut next = node.first_child();
        while let Some(child) = next {
            next = child.next_sibling();
            let element = child.update(|node| match &mut node.data {
                NodeData::Element(element) => Some((element.name.local.clone(), std::mem::take(&mut element.attrs))),
                NodeData::Text { contents } => {
                    self.add_text(contents, keeps_spaces);
                    None
                }
                _ => None,
            });
            let Some((name, attrs)) = element.flatten() else { continue };
            let (index, is_block) = (self.elements.len(), is_block(&name));
            for selector in (!matched.is_empty()).then(|| matched.get(&child.id)).flatten().into_iter().flatten() {
                self.matches.entry((*selector).to_owned()).or_default().push(index);
            }
            self.break_line(is_block);
            let code = (&*name == "script").then(|| child.first_child()).flatten().and_then(|code| {
                code.query(
                    |node| if let NodeData::Text { contents } = &node.data { Some(contents.clone()) } else { None },
                )?
            });
            let is_opaque = matches!(&*name, "script" | "style" | "svg" | "iframe" | "noframes" | "noembed");
            self.elements.push(Element { name, attrs, parent, end: 0, text: self.text.len()..0, code });
            if !is_opaque {
                self.add_children(child, index, depth + 1, matched)?;
            }
            (self.elements[index].end, self.elements[index].text.end) = (self.elements.len(), self.text.len());
            self.break_line(is_block);
        }
        Ok(())
    }

    fn break_line(&mut self, is_block: bool) {
        self.text.extend((is_block && !self.text.ends_with('\n')).then_some('\n'));
    }

    fn add_text(&mut self, text: &str, keeps_spaces: bool) {
        if keeps_spaces {
            return self.text.push_str(text);
        }
        let is_space = |c: char| c.is_ascii_whitespace();
        let needs_space = |text: &String| !text.ends_with([' ', '\n']);
        for (index, word) in text.split_ascii_whitespace().enumerate() {
            self.text.extend(((index > 0 || text.starts_with(is_space)) && needs_space(&self.text)).then_some(' '));
            self.text.push_str(word);
        }
        self.text.extend((text.ends_with(is_space) && needs_space(&self.text)).then_some(' '));
    }

    pub fn root(&self) -> Node<'_> {
        Node { page: self, index: 0 }
    }

    /// An absolute address; a relative one stays as it is if the page's own is unknown.
    pub fn resolve(&self, link: &str) -> Option<String> {
        let link = Some(link.trim()).filter(|link| !link.is_empty() && !link.starts_with('#'))?;
        match Url::options().base_url(self.base.as_ref()).parse(link) {
            Ok(url) if matches!(url.scheme(), "javascript" | "data" | "about") => None,
            Ok(_) if link.starts_with("http") && !link.contains(' ') => Some(link.to_owned()),
            Ok(url) => Some(url.into()),
            Err(_) => Some(link.to_owned()).filter(|link| !link.contains(' ')),
        }
    }
}

fn parse_within_limits(html: &str, started: Instant) -> Result<Document, Failure> {
    if html.len() > MAX_BYTES {
        return Err(too_large(format_args!("a page may take {MAX_BYTES} bytes")));
    }
    // With scripting on, the parser takes what is in `noscript` for text.
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let mut parser = parse_document(Document::default(), ParseOpts { tree_builder, ..Default::default() });
    let mut rest = html;
    while !rest.is_empty() {
        let piece = &rest[..rest.ceil_char_boundary(FEED_BYTES)];
        let at = CODE_TAG.find(piece).map_or(piece.len()..piece.len(), |tag| tag.range());
        let (before, tag, after) = (&rest[..at.start], &rest[at.clone()], &rest[at.end..]);
        parser.process(before.into());
        let nodes = parser.tokenizer.sink.sink.tree.len();
        parser.process(tag.into());
        let document = &parser.tokenizer.sink.sink;
        document.errors.borrow_mut().clear();
        let (depth, last) = std::iter::successors(Some(document.root()), NodeRef::last_child)
            .enumerate()
            .last()
            .expect("there is a root");
        // Scripts and styles are half of most pages. Their text is passed over once the parser has opened one.
        let is_open = document.tree.len() > nodes
            && last
                .node_name()
                .is_some_and(|name| tag.get(1..=name.len()).is_some_and(|given| given.eq_ignore_ascii_case(&name)));
        rest = &after[if is_open { code_length(tag, after) } else { 0 }..];
        check_depth(depth)?;
        check_time(started)?;
        if document.tree.len() > MAX_NODES {
            return Err(too_large(format_args!("a page may have {MAX_NODES} nodes")));
        }
    }
    Ok(parser.finish())
}

/// How much of what follows a script's or style's `tag` is surely its own text, and of no use.
fn code_length(tag: &str, after: &str) -> usize {
    let is_skipped = !tag.ends_with("/>") && !tag.to_ascii_lowercase().contains("ld+json");
    // A comment in a script can hide its end tag.
    CODE_END.find(after).filter(|_| is_skipped).map_or(0, |end| end.start())
}

fn check_depth(depth: usize) -> Result<(), Failure> {
    if depth > MAX_DEPTH {
        Err(too_large(format_args!("a page may be nested {MAX_DEPTH} levels deep")))
    } else {
        Ok(())
    }
}

fn check_time(started: Instant) -> Result<(), Failure> {
    if started.elapsed() > TIME_LIMIT {
        Err(too_large(format_args!("reading the page took over {TIME_LIMIT:?}")))
    } else {
        Ok(())
    }
}

impl<'a> Node<'a> {
    fn element(self) -> &'a Element {
        &self.page.elements[self.index]
    }

    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    pub fn name(self) -> &'a str {
        &self.element().name
    }

    pub fn is(self, name: &str) -> bool {
        self.name() == name
    }

    pub fn attrs(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.element().attrs.iter().map(|attr| (&*attr.name.local, &*attr.value))
    }

    pub fn attr(self, name: &str) -> Option<&'a str> {
        self.attrs().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn text_range(self) -> Range<usize> {
        self.element().text.clone()
    }

    /// It may hold line breaks.
    pub fn text(self) -> &'a str {
        self.page.text[self.text_range()].trim()
    }

    pub fn code(self) -> Option<&'a str> {
        self.element().code.as_deref()
    }

    pub fn parent(self) -> Option<Self> {
        (self.index > 0).then(|| self.at(self.element().parent))
    }

    /// Itself, then its ancestors.
    pub fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |node| node.parent())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let within = move |index: usize| (index < self.element().end).then(|| self.at(index));
        std::iter::successors(within(self.index + 1), move |child| within(child.element().end))
    }

    pub fn next_sibling(self) -> Option<Self> {
        (self.element().end < self.parent()?.element().end).then(|| self.at(self.element().end))
    }

    /// Itself, then all inside it.
    pub fn all(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.index..self.element().end).map(move |index| self.at(index))
    }

    pub fn find(self, name: &str) -> impl Iterator<Item = Self> {
        self.all().filter(move |node| node.is(name))
    }

    pub fn contains(self, other: Node<'_>) -> bool {
        (self.index..self.element().end).contains(&other.index)
    }

    /// `selector` is one of those that the page was parsed with.
    pub fn select(self, selector: &str) -> impl Iterator<Item = Self> {
        let matches = self.page.matches.get(selector).map_or(&[][..], Vec::as_slice);
        let from = |index: usize| matches.partition_point(|matched| *matched < index);
        matches[from(self.index)..from(self.element().end)].iter().map(move |index| self.at(*index))
    }

    /// The value that the element stands for, as Microdata defines it.
    pub fn value(self) -> &'a str {
        let own = match self.name() {
            "a" | "area" | "link" => "href",
            "img" | "audio" | "video" | "source" | "track" | "embed" | "iframe" => "src",
            "object" => "data",
            "data" | "meter" | "input" => "value",
            "time" => "datetime",
            _ => "content",
        };
        self.attr("content").or(self.attr(own)).filter(|value| !value.trim().is_empty()).unwrap_or(self.text())
    }
}
