//! A parsed page as one flat list of elements over one string of text, so that any element's text is a slice.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use fieldmill_core::Failure;
use html5ever::LocalName;
use url::Url;

use super::parser::{self, AttributeSet, Attributes, Content, Tree};

pub struct Page {
    /// The elements in document order. The first stands for the document itself.
    elements: Vec<Element>,
    attributes: Attributes,
    /// The page's text, with each run of white space as one space and a line break between blocks.
    pub text: String,
    /// The text of each block of JSON-LD, by its element.
    code: HashMap<usize, String>,
    /// Each selector's matches, in document order.
    pub(super) matches: HashMap<String, Vec<usize>>,
    pub base: Option<Url>,
}

struct Element {
    name: LocalName,
    attributes: AttributeSet,
    naming: OnceCell<Box<str>>,
    parent: usize,
    /// The index after its last descendant.
    end: usize,
    text: Range<usize>,
}

#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    keeps_spaces: bool,
    is_code: bool,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub page: &'a Page,
    pub index: usize,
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
    pub fn parse(html: &str, url: Option<&str>) -> Result<Self, Failure> {
        let started = Instant::now();
        let (tree, attributes) = parser::parse(html, started)?;
        let root = Element {
            name: "".into(),
            attributes: AttributeSet::default(),
            naming: OnceCell::new(),
            parent: 0,
            end: 0,
            text: 0..0,
        };
        let (text, code, matches) = Default::default();
        let mut page = Self { elements: vec![root], attributes, text, code, matches, base: None };
        page.elements.reserve(tree.len() / 2);
        page.add_children(&tree, Tree::ROOT, 0, Nesting::default())?;
        (page.elements[0].end, page.elements[0].text) = (page.elements.len(), 0..page.text.len());

        let stated = |name: &str, is_it: fn(&Node<'_>) -> bool| page.root().find(name).find(is_it)?.attr("href");
        let canonical = stated("link", |link| link.attr("rel") == Some("canonical"));
        let own = url.or(canonical).and_then(|url| Url::parse(url).ok());
        let base = stated("base", |_| true).and_then(|base| Url::options().base_url(own.as_ref()).parse(base).ok());
        page.base = base.or(own);
        Ok(page)
    }

    fn add_children(&mut self, tree: &Tree, node: u32, parent: usize, nesting: Nesting) -> Result<(), Failure> {
        parser::check_depth(nesting.depth)?;
        for (child, content) in tree.children(node) {
            let (name, attributes) = match content {
                Content::Element(name, attributes) => (name, *attributes),
                Content::Text(text) if nesting.is_code => {
                    self.code.entry(parent).or_default().push_str(text);
                    continue;
                }
                Content::Text(text) => {
                    self.add_text(text, nesting.keeps_spaces);
                    continue;
                }
            };
            let index = self.elements.len();
            let is_block = is_block(name);
            self.break_line(is_block);
            self.elements.push(Element {
                name: name.clone(),
                attributes,
                naming: OnceCell::new(),
                parent,
                end: 0,
                text: self.text.len()..0,
            });
            if !matches!(&**name, "style" | "svg" | "iframe" | "noframes" | "noembed" | "template") {
                let keeps_spaces = nesting.keeps_spaces || &**name == "pre";
                let is_code = &**name == "script";
                self.add_children(tree, child, index, Nesting { depth: nesting.depth + 1, keeps_spaces, is_code })?;
            }
            (self.elements[index].end, self.elements[index].text.end) = (self.elements.len(), self.text.len());
            if &**name == "sup" {
                self.set_apart(index);
            }
            self.break_line(is_block);
        }
        Ok(())
    }

    /// Raised digits are cents, a power or a footnote's mark, and never more digits of the number before them.
    fn set_apart(&mut self, raised: usize) {
        let start = self.elements[raised].text.start;
        if self.text[..start].ends_with(char::is_numeric) && self.text[start..].starts_with(char::is_numeric) {
            self.text.insert(start, '^');
            for element in &mut self.elements[raised..] {
                element.text = element.text.start + 1..element.text.end + 1;
            }
        }
    }

    fn break_line(&mut self, is_block: bool) {
        if is_block && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    fn add_text(&mut self, text: &str, keeps_spaces: bool) {
        if keeps_spaces {
            return self.text.push_str(text);
        }
        let is_space = |c: char| c.is_ascii_whitespace();
        let needs_space = |text: &String| !text.ends_with([' ', '\n']);
        for (index, word) in text.split_ascii_whitespace().enumerate() {
            if (index > 0 || text.starts_with(is_space)) && needs_space(&self.text) {
                self.text.push(' ');
            }
            self.text.push_str(word);
        }
        if text.ends_with(is_space) && needs_space(&self.text) {
            self.text.push(' ');
        }
    }

    pub fn root(&self) -> Node<'_> {
        Node { page: self, index: 0 }
    }

    /// Makes a link absolute. A relative link stays as it is if the page's own address is unknown.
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
        self.page.attributes.of(self.element().attributes)
    }

    pub fn attr(self, name: &str) -> Option<&'a str> {
        self.page.attributes.get(self.element().attributes, name)
    }

    pub fn is_strike_tag(self) -> bool {
        matches!(self.name(), "del" | "s" | "strike")
    }

    /// The attributes by which authors name an element, in lower case.
    pub fn naming(self) -> &'a str {
        let is_naming = |(name, _): &(&str, &str)| {
            matches!(
                *name,
                "class"
                    | "id"
                    | "itemprop"
                    | "rel"
                    | "data-testid"
                    | "data-test"
                    | "data-qa"
                    | "data-field"
                    | "data-role"
            )
        };
        self.element().naming.get_or_init(|| {
            let mut naming: Box<str> = self.attrs().filter(is_naming).flat_map(|(_, value)| [value, " "]).collect();
            naming.make_ascii_lowercase();
            naming
        })
    }

    pub fn text_range(self) -> Range<usize> {
        self.element().text.clone()
    }

    /// Returns the element's text, which may hold line breaks.
    pub fn text(self) -> &'a str {
        self.page.text[self.text_range()].trim()
    }

    pub fn json_ld(self) -> Option<&'a str> {
        self.page.code.get(&self.index).map(String::as_str)
    }

    pub fn parent(self) -> Option<Self> {
        (self.index > 0).then(|| self.at(self.element().parent))
    }

    /// Yields this element and then its ancestors.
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

    /// Yields this element and then all its descendants.
    pub fn all(self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.index..self.element().end).map(move |index| self.at(index))
    }

    pub fn find(self, name: &str) -> impl Iterator<Item = Self> {
        self.all().filter(move |node| node.is(name))
    }

    pub fn contains(self, other: Node<'_>) -> bool {
        (self.index..self.element().end).contains(&other.index)
    }

    /// `selector` is one of those that [`Page::match_selectors`] was given.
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
