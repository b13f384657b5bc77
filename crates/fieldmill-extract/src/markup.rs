//! What a page declares: JSON-LD, Microdata and RDFa Lite items, all as JSON, and its meta tags.

use std::collections::{HashMap, HashSet};

use fieldmill_core::{FieldSource, read_sloppy_json};
use serde_json::{Map, Value};

use fieldmill_documents::html::Node;
use fieldmill_documents::html::current_price_text;

/// Items can refer to each other in circles, and share one long text many times over.
const MAX_ITEM_DEPTH: u32 = 12;
const MAX_ITEM_BYTES: usize = 32 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Markup<'a> {
    /// The items that are no other item's property.
    pub items: Vec<(FieldSource, Value)>,
    /// The meta tags in the page's order, with their names in lower case.
    pub meta: Vec<(String, &'a str)>,
}

/// The attributes that open an item, give its type and name a property.
#[derive(Clone, Copy)]
struct Syntax(FieldSource, &'static str, &'static str, &'static str);

const MICRODATA: Syntax = Syntax(FieldSource::Microdata, "itemscope", "itemtype", "itemprop");
const RDFA: Syntax = Syntax(FieldSource::Rdfa, "typeof", "typeof", "property");

impl<'a> Markup<'a> {
    pub fn of(scope: Node<'a>) -> Self {
        let mut markup = Self::default();
        let mut reader = ItemReader { scope, ids: None, room: MAX_ITEM_BYTES };
        let mut has_microdata = false;
        let mut has_rdfa = false;
        for node in scope.all() {
            for (name, _) in node.attrs() {
                has_microdata |= name == MICRODATA.3;
                has_rdfa |= name == RDFA.1 || name == "vocab";
            }
            match node.name() {
                "script" => {
                    let items = node.json_ld().into_iter().flat_map(json_ld);
                    markup.items.extend(items.map(|item| (FieldSource::JsonLd, item)));
                }
                "meta" => {
                    let names = ["property", "name", "http-equiv"].into_iter().filter_map(|key| node.attr(key));
                    let content = node.attr("content").map(str::trim).filter(|content| !content.is_empty());
                    markup.meta.extend(names.filter_map(|name| Some((name.trim().to_lowercase(), content?))));
                }
                "link" if node.attr("rel") == Some("canonical") => {
                    markup.meta.extend(node.attr("href").map(|href| ("canonical".into(), href)));
                }
                "html" => {
                    markup.meta.extend(node.attr("lang").or(node.attr("xml:lang")).map(|lang| ("lang".into(), lang)))
                }
                _ => {}
            }
        }
        for (syntax, _) in [(MICRODATA, has_microdata), (RDFA, has_rdfa)].into_iter().filter(|(_, is_used)| *is_used) {
            let referred: HashSet<&str> =
                scope.all().filter_map(|node| node.attr("itemref")).flat_map(str::split_whitespace).collect();
            let is_top = |node: &Node<'_>| {
                let is_referred = || {
                    !referred.is_empty()
                        && node.lineage().any(|above| above.attr("id").is_some_and(|id| referred.contains(id)))
                };
                let is_inside_item = || {
                    node.lineage()
                        .skip(1)
                        .take_while(|above| scope.contains(*above))
                        .any(|above| above.attr(syntax.1).is_some())
                };
                node.attr(syntax.1).is_some() && (node.attr(syntax.3).is_none() || !(is_inside_item() || is_referred()))
            };
            // Properties outside any item make up one of no type.
            let loose = Some(scope).filter(|scope| scope.attr(syntax.1).is_none());
            let items = scope.all().filter(is_top).chain(loose).map(|node| reader.item(node, syntax, 0));
            markup.items.extend(items.filter(|item| !item.is_empty()).map(|item| (syntax.0, item.into())));
        }
        markup
    }

    pub fn meta(&self, name: &str) -> impl Iterator<Item = &'a str> {
        self.meta.iter().filter(move |(key, _)| key == name).map(|(_, content)| *content)
    }
}

/// Each block stands alone, so one that is beyond mending costs only itself.
fn json_ld(block: &str) -> Vec<Value> {
    let strictly = |text: &str| {
        let mut rest = text;
        let mut values = Vec::new();
        while let Some(start) = rest.find(['{', '[']) {
            let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
            values.push(stream.next()?.ok()?);
            rest = &rest[start + stream.byte_offset()..];
        }
        Some(values)
    };
    let values = strictly(block).or_else(|| {
        let bare =
            ["<![CDATA[", "]]>", "<!--", "-->"].into_iter().fold(block.to_owned(), |text, mark| text.replace(mark, ""));
        let bare = if bare.contains('"') { bare } else { super::convert::unescape(&bare) };
        strictly(&bare.replace(|c: char| c.is_control(), " ")).or_else(|| Some(vec![read_sloppy_json(&bare)?]))
    });
    let mut open = values.unwrap_or_default();
    let mut items = Vec::new();
    while let Some(mut value) = open.pop() {
        open.extend(value.as_object_mut().and_then(|item| item.shift_remove("@graph")));
        match value {
            Value::Array(values) => open.extend(values),
            Value::Object(item) if item.keys().any(|key| key != "@context") => items.push(item.into()),
            _ => {}
        }
    }
    items.reverse();
    items
}

struct ItemReader<'a> {
    scope: Node<'a>,
    ids: Option<HashMap<&'a str, Node<'a>>>,
    room: usize,
}

impl<'a> ItemReader<'a> {
    fn item(&mut self, node: Node<'a>, syntax: Syntax, depth: u32) -> Map<String, Value> {
        let mut item = Map::new();
        let types = node.attr(syntax.2).into_iter().flat_map(str::split_whitespace);
        for name in types {
            add(&mut item, "@type", name.into());
        }
        item.extend(node.attr("itemid").or(node.attr("resource")).map(|id| ("@id".into(), id.into())));
        let mut open: Vec<Node<'a>> = node.children().collect();
        for id in node.attr("itemref").into_iter().flat_map(str::split_whitespace) {
            let by_id =
                || self.scope.page.root().all().rev().filter_map(|node| Some((node.attr("id")?, node))).collect();
            open.extend(self.ids.get_or_insert_with(by_id).get(id).filter(|named| !named.contains(node)));
        }
        open.reverse();
        while let Some(inner) = open.pop().filter(|_| self.room > 0 && depth < MAX_ITEM_DEPTH) {
            self.room = self.room.saturating_sub(8);
            let is_item = inner.attr(syntax.1).is_some();
            // OpenGraph is written like RDFa, and is read as meta tags.
            let names =
                inner.attr(syntax.3).filter(|_| syntax.0 != FieldSource::Rdfa || !inner.is("meta") || !node.is(""));
            for name in
                names.into_iter().flat_map(str::split_whitespace).filter(|_| !is_item || node.attr(syntax.1).is_some())
            {
                if local_name(name) == "price" && inner.lineage().take(3).any(Node::is_strike_tag) {
                    continue;
                }
                let value = if is_item { self.item(inner, syntax, depth + 1).into() } else { self.value(inner, name) };
                add(&mut item, local_name(name), value);
            }
            if !is_item {
                let start = open.len();
                open.extend(inner.children());
                open[start..].reverse();
            }
        }
        // An item may only wrap its own name, as an author's often does.
        if depth > 0 && item.keys().all(|key| key.starts_with('@')) && !node.text().is_empty() {
            item.insert("name".into(), self.value(node, "name"));
        }
        item
    }

    fn value(&mut self, node: Node<'a>, property: &str) -> Value {
        // By the standard a link's value is its address, but whoever marks one as a name means its text.
        let is_text = node.is("a") && ["name", "headline", "author", "brand", "title"].contains(&local_name(property));
        let value = if is_text && !node.text().is_empty() {
            node.text()
        } else {
            node.attr("resource").filter(|_| node.text().is_empty()).unwrap_or(node.value())
        };
        self.room = self.room.saturating_sub(value.len());
        if local_name(property) == "price" && value == node.text() {
            current_price_text(node).into()
        } else {
            value.into()
        }
    }
}

fn add(item: &mut Map<String, Value>, name: &str, value: Value) {
    match item.get_mut(name) {
        Some(Value::Array(values)) => values.push(value),
        Some(first) => *first = vec![first.take(), value].into(),
        None => drop(item.insert(name.to_owned(), value)),
    }
}

/// Strips the namespace, so `http://schema.org/name` and `schema:name` both give `name`.
pub(crate) fn local_name(name: &str) -> &str {
    name.trim_end_matches('/').rsplit(['/', '#', ':']).next().unwrap_or(name)
}
