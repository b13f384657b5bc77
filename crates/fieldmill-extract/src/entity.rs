//! Choosing the item that a page is about, and reading its properties.

use std::collections::{HashMap, HashSet};

use fieldmill_core::FieldSource;
use serde_json::Value;

use crate::markup::{Markup, local_name};
use crate::vocabulary::{Wanted, squash};

/// Types that describe the site or the page's frame. One is the subject only if it is asked for, or the page's title.
const FURNITURE: &str = "organization corporation newsmediaorganization onlinestore website breadcrumblist breadcrumb \
    listitem itemlist sitenavigationelement wpheader wpfooter wpsidebar wpadblock searchaction imageobject person brand \
    contactpoint postaladdress comment review aggregaterating rating offer aggregateoffer faqpage store localbusiness";
/// Properties that lead to the subject, not away from it.
const LEADS: [&str; 4] = ["mainEntity", "mainEntityOfPage", "itemOffered", "blogPost"];

#[derive(Clone, Copy)]
pub(crate) struct Entity<'a> {
    pub source: FieldSource,
    pub value: &'a Value,
}

/// A page's items, with their references to each other.
pub(crate) struct Graph<'a> {
    pub top: Vec<Entity<'a>>,
    by_id: HashMap<&'a str, &'a Value>,
}

/// What shows which item a page is about.
pub(crate) struct Signs<'a> {
    /// The page's titles, reduced to lower-case letters and digits.
    pub titles: Vec<String>,
    pub address: Option<&'a str>,
    /// The words of the instruction and of the schema's title.
    pub hints: &'a [String],
    pub fields: &'a [Wanted<'a>],
}

pub(crate) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl<'a> Entity<'a> {
    /// Yields the item's types in lower case.
    pub fn types(self) -> impl Iterator<Item = String> {
        let given = each(self.value.get("@type").unwrap_or(&self.value["type"]));
        given.iter().filter_map(Value::as_str).map(|name| local_name(name).to_lowercase())
    }

    pub fn is_furniture(self) -> bool {
        self.types().next().is_some()
            && self.types().all(|name| FURNITURE.split_whitespace().any(|known| known == name))
    }

    fn is_frame(self) -> bool {
        self.types().all(|name| name.ends_with("page") || name == "blog")
    }
}

impl<'a> Graph<'a> {
    pub fn new(markup: &'a Markup<'_>) -> Self {
        let top: Vec<Entity<'a>> =
            markup.items.iter().map(|(source, value)| Entity { source: *source, value }).collect();
        let mut by_id = HashMap::new();
        let mut open = top.iter().map(|entity| entity.value).collect::<Vec<_>>();
        while let Some(value) = open.pop() {
            let size = |value: &Value| value.as_object().map_or(0, |members| members.len());
            if let Some(id) = value["@id"].as_str() {
                let known = by_id.entry(id).or_insert(value);
                *known = std::cmp::max_by_key(*known, value, |value| size(value));
            }
            open.extend(value.as_object().into_iter().flat_map(|members| members.values()).flat_map(each));
        }
        Self { top, by_id }
    }

    /// The values at a path such as `offers.price`. Names match whatever their case and punctuation.
    /// A step such as `@Question` keeps the items of that type.
    pub fn values(&self, item: &'a Value, path: &str) -> Vec<&'a Value> {
        self.values_avoiding(item, path, &HashSet::new())
    }

    /// Works like [`values`](Self::values), but follows no path that leads through one of the `avoided` items.
    pub fn values_avoiding(&self, item: &'a Value, path: &str, avoided: &HashSet<*const Value>) -> Vec<&'a Value> {
        path.split('.').fold(vec![item], |mut items, step| {
            if let Some(kind) = step.strip_prefix('@') {
                items.retain(|item| item["@type"].as_str().is_some_and(|own| local_name(own) == kind));
                return items;
            }
            let members = items.into_iter().filter_map(Value::as_object).flatten();
            let is_step = |key: &str| {
                let letters = local_name(key).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
                !key.starts_with('@') && letters.eq(step.chars().map(|c| c.to_ascii_lowercase()))
            };
            members
                .filter(|(key, _)| is_step(key))
                .flat_map(|(_, value)| each(value))
                .map(|value| self.follow(value))
                .filter(|value| !avoided.contains(&std::ptr::from_ref(*value)))
                .collect()
        })
    }

    fn follow(&self, value: &'a Value) -> &'a Value {
        let is_reference = value.as_object().is_some_and(|members| members.keys().all(|key| key.starts_with('@')));
        value["@id"].as_str().filter(|_| is_reference).and_then(|id| self.by_id.get(id)).copied().unwrap_or(value)
    }

    /// How many of `fields` the item has.
    pub fn coverage(&self, item: &'a Value, fields: &[Wanted<'_>]) -> usize {
        fields.iter().filter(|field| field.paths().any(|path| !self.values(item, path).is_empty())).count()
    }

    /// The items that describe the page's subject, best first, then those that describe the page itself.
    pub fn main(&self, signs: &Signs<'_>) -> Vec<Entity<'a>> {
        let mut candidates = self.top.clone();
        for entity in &self.top {
            let led_to =
                LEADS.iter().flat_map(|lead| self.values(entity.value, lead)).filter(|value| value.is_object());
            candidates.extend(led_to.map(|value| Entity { value, ..*entity }));
        }
        let mut kinds: HashMap<_, Vec<String>> = HashMap::new();
        let kind = |entity: &Entity<'a>| (entity.source as u8, entity.types().next());
        for entity in &candidates {
            let names = kinds.entry(kind(entity)).or_default();
            let name = self.name(entity.value);
            if names.len() < 3 && !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }
        // Several different items of one type are a list, such as related products, unless one is the page's own.
        let judged = candidates
            .iter()
            .filter_map(|entity| Some((self.judge(*entity, kinds[&kind(entity)].len() > 1, signs)?, *entity)));
        let mut judged: Vec<_> = judged.collect();
        judged.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));

        let Some((_, best)) = judged.first().copied() else { return Vec::new() };
        let family = |entity: &Entity<'a>| {
            entity.types().next().map(|name| if is_writing(&name) { "article".into() } else { name })
        };
        let is_same_thing = |entity: &Entity<'a>| {
            let own = self.name(entity.value);
            let main = self.name(best.value);
            family(entity) == family(&best)
                && (own.is_empty() || main.is_empty() || own.contains(&main) || main.contains(&own))
        };
        let is_loose_offer = |entity: &&Entity<'a>| {
            entity.types().any(|name| name.ends_with("offer"))
                && self.top.iter().filter(|other| kind(other) == kind(entity)).count() == 1
        };
        let same = judged.iter().map(|(_, entity)| *entity).filter(|entity| is_same_thing(entity) || entity.is_frame());
        same.chain(self.top.iter().take(200).filter(is_loose_offer).copied()).collect()
    }

    fn name(&self, item: &'a Value) -> String {
        let names = ["headline", "name"].into_iter().flat_map(|path| self.values(item, path));
        names.filter_map(Value::as_str).map(|name| squash(&super::convert::plain(name))).next().unwrap_or_default()
    }

    /// Scores an item: the higher, the likelier it is the page's subject. Returns `None` if it cannot be.
    fn judge(&self, entity: Entity<'a>, has_rivals: bool, signs: &Signs<'_>) -> Option<impl Ord + Copy + use<>> {
        let name = self.name(entity.value);
        let is_title = |title: &String| {
            *title == name
                || (name.len() * 2 > title.len() && title.contains(&name))
                || (title.len() * 2 > name.len() && name.contains(title))
        };
        let is_titled = !name.is_empty() && signs.titles.iter().any(is_title);
        let bare = |url: &str| url.split(['#', '?']).next().map(|url| url.trim_end_matches('/').to_owned());
        let is_here = self
            .values(entity.value, "url")
            .iter()
            .any(|url| url.as_str().is_some_and(|url| bare(url) == signs.address.and_then(bare)));
        let hint = signs.hints.concat();
        let is_asked_for =
            entity.types().any(|name| hint.contains(&name) || (name == "organization" && hint.contains("company")));
        let coverage = self.coverage(entity.value, signs.fields);
        // Any organisation has a name and an address on the web; it takes more to show that one is wanted.
        let fits_closely = coverage * 4 >= signs.fields.len() * 3
            && signs.fields.iter().any(|field| {
                !field.is_universal() && field.paths().any(|path| !self.values(entity.value, path).is_empty())
            });
        let is_bare_page = signs.titles.is_empty() && self.top.len() == 1;
        let is_possible = !entity.is_furniture()
            || is_asked_for
            || fits_closely
            || is_bare_page
            || (is_titled && coverage == signs.fields.len());
        let is_own = !has_rivals || is_titled || is_here;
        let is_subject = !entity.is_furniture() && !entity.is_frame();
        (is_possible && is_own && coverage > 0).then_some((
            is_asked_for,
            is_subject,
            is_titled || is_here,
            coverage / 3,
            entity.source == FieldSource::JsonLd,
            coverage,
        ))
    }
}

fn is_writing(name: &str) -> bool {
    name.ends_with("article") || name.ends_with("posting") || name == "creativework"
}
