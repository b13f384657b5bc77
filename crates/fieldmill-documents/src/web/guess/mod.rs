//! Guessing a field from how a page is laid out, where it declares nothing.

mod article;
mod code;
mod price;

use std::cell::OnceCell;

use fieldmill_core::FieldSource;
use serde_json::Value;

pub(super) use article::{is_person, without_lead_in};
pub(super) use price::{current_price_text, is_price, price_text};

use super::convert::{Converter, plain, truth};
use super::markup::Markup;
use super::page::Node;
use super::vocabulary::{Meaning, Wanted, squash};

/// Longer text under a class name is a section, not a value.
const MAX_VALUE_BYTES: usize = 500;
const MAX_LABEL_BYTES: usize = 60;
/// Class words of the parts of a page that are about other things.
const ASIDES: &str = "related recommend similar upsell crosssell cross-sell carousel sidebar widget footer comment \
    minicart mini-cart basket sponsored recently teaser newsletter cookie breadcrumb";

/// A whole page, a part of one that the user chose, or one card of a listing.
pub(super) struct Region<'a> {
    pub node: Node<'a>,
    pub is_whole_page: bool,
    /// The element that names its subject.
    pub heading: Option<Node<'a>>,
    /// Squashed names of the site.
    site: Vec<String>,
    pairs: OnceCell<Vec<(&'a str, &'a str)>>,
}

/// Whether a text holds any of some words, which are given with spaces between.
macro_rules! has_any {
    ($text:expr, $words:expr) => {{
        static WORDS: std::sync::LazyLock<aho_corasick::AhoCorasick> = std::sync::LazyLock::new(|| {
            aho_corasick::AhoCorasick::new($words.split_ascii_whitespace()).expect("the words are few")
        });
        WORDS.is_match($text)
    }};
}
pub(super) use has_any;

pub(super) fn is_hidden(node: Node<'_>) -> bool {
    node.attr("hidden").is_some()
        || node.attr("style").is_some_and(|style| style.replace(' ', "").contains("display:none"))
}

pub(super) fn is_frame(node: Node<'_>) -> bool {
    matches!(node.name(), "nav" | "footer" | "aside" | "head")
        || matches!(node.attr("role"), Some("navigation" | "contentinfo" | "menu"))
}

impl<'a> Region<'a> {
    pub fn card(node: Node<'a>) -> Self {
        let is_heading = |node: &Node<'a>| matches!(node.name(), "h1" | "h2" | "h3" | "h4" | "h5" | "h6");
        let is_title = |inner: &Node<'a>| {
            inner.index != node.index
                && has_any!(inner.naming(), "title name headline")
                && !has_any!(inner.naming(), "brand author user seller sub")
        };
        let shown = || node.all().filter(|node| (1..MAX_VALUE_BYTES).contains(&node.text().len()));
        let heading = shown().find(is_heading).or_else(|| shown().find(is_title));
        Self { node, is_whole_page: false, heading, site: Vec::new(), pairs: OnceCell::new() }
    }

    pub fn page(node: Node<'a>, markup: &Markup<'a>) -> Self {
        let host = node.page.base.as_ref().and_then(|url| url.host_str()).map(|host| host.trim_start_matches("www."));
        let host_words = host.into_iter().flat_map(|host| host.split('.').filter(|word| word.len() > 3).chain([host]));
        let site =
            ["og:site_name", "application-name"].into_iter().flat_map(|name| markup.meta(name)).chain(host_words);
        let site: Vec<String> = site.map(squash).filter(|name| !name.is_empty()).collect();
        let stated = markup.meta("og:title").chain(node.find("title").next().map(Node::text));
        let stated: Vec<String> = stated.map(|title| squash(&plain(title))).collect();

        // The heading that the page's title repeats; else the first that is not the site's own name.
        let rank = |heading: &Node<'a>| {
            let own = squash(heading.text());
            let repeated = if stated.iter().any(|title| title.contains(&own) && own.len() * 4 > title.len()) {
                own.len()
            } else {
                0
            };
            let is_possible = !own.is_empty() && !site.contains(&own) && (repeated > 0 || heading.is("h1"));
            is_possible.then(|| {
                (repeated, heading.is("h1"), !heading.lineage().any(is_frame), std::cmp::Reverse(heading.index))
            })
        };
        let headings =
            node.all().filter(|node| matches!(node.name(), "h1" | "h2" | "h3") && node.text().len() < MAX_VALUE_BYTES);
        let heading =
            headings.take(300).filter_map(|heading| Some((rank(&heading)?, heading))).max_by_key(|(rank, _)| *rank);
        Self { node, is_whole_page: true, heading: heading.map(|(_, heading)| heading), site, pairs: OnceCell::new() }
    }

    /// Whether a name is the site's own, or a form of it.
    pub fn is_site(&self, name: &str) -> bool {
        let name = squash(name);
        self.site.iter().any(|site| name.starts_with(site) || (name.len() > 3 && site.starts_with(&name)))
    }

    /// A title without the site's name before or after it.
    pub fn bare_title(&self, title: &str) -> String {
        let heading = self.heading.map(|heading| squash(heading.text()));
        if !self.is_whole_page || heading == Some(squash(title)) {
            return title.to_owned();
        }
        let cuts = [" | ", " - ", " – ", " — ", " · ", " • ", " » ", " › ", " :: ", ": "]
            .into_iter()
            .flat_map(|mark| title.match_indices(mark));
        let mut cuts: Vec<(&str, &str, bool)> =
            cuts.map(|(at, mark)| (&title[..at], &title[at + mark.len()..], mark == ": ")).collect();
        cuts.sort_by_key(|(before, ..)| std::cmp::Reverse(before.len()));
        let is_heading = |part: &str| heading == Some(squash(part));
        let by_heading = cuts
            .iter()
            .filter(|(.., is_colon)| !is_colon)
            .find_map(|(before, after, _)| [before, after].into_iter().find(|part| is_heading(part)));
        let by_site = || {
            let at_end = cuts
                .first()
                .filter(|(_, after, is_colon)| !is_colon && self.is_site(after) && after.len() < 50)
                .map(|(before, ..)| before);
            at_end.or(cuts.last().filter(|(before, ..)| self.site.contains(&squash(before))).map(|(_, after, _)| after))
        };
        by_heading.or_else(by_site).map_or(title, |part| part.trim()).to_owned()
    }

    /// Whether an element is in a part of the region that is about something else.
    fn is_aside(&self, node: Node<'_>) -> bool {
        let holds_heading = |above: &Node<'_>| {
            above.index == self.node.index || self.heading.is_some_and(|heading| above.contains(heading))
        };
        let mut above = node.lineage().take_while(|above| !holds_heading(above) && !above.is("body"));
        self.is_whole_page && above.any(|above| is_frame(above) || has_any!(above.naming(), ASIDES))
    }

    /// How far an element is from the heading, in bytes of text. What comes before it counts as further.
    fn distance(&self, start: usize) -> usize {
        let heading = self.heading.unwrap_or(self.node).text_range();
        let from = if self.heading.is_some() { heading.end } else { heading.start };
        start.saturating_sub(from) + 4 * heading.start.saturating_sub(start)
    }

    /// The elements whose naming passes `test` and that are about the subject, the nearest to its heading first.
    fn named(&self, test: impl Fn(Node<'a>, &str) -> bool) -> Vec<Node<'a>> {
        let shown =
            self.node.all().filter(|node| node.text_range().len() < MAX_VALUE_BYTES && !node.value().is_empty());
        let mut found: Vec<Node<'a>> =
            shown.filter(|node| test(*node, node.naming())).take(500).filter(|node| !self.is_aside(*node)).collect();
        // Of two that are nested, the inner one has less beside the value.
        found
            .sort_by_key(|node| (self.distance(node.text_range().end) / 40, std::cmp::Reverse(node.lineage().count())));
        found
    }

    /// The values that stand beside a label with the field's name: in a list of definitions, a row, or after a colon.
    pub fn labelled(&self, field: &Wanted<'_>) -> Vec<Value> {
        let pairs = self.pairs.get_or_init(|| {
            let labels = self.node.all().filter(|node| (1..MAX_LABEL_BYTES).contains(&node.text().len()));
            let beside = labels.filter_map(|label| {
                let value = label.next_sibling().filter(|value| (1..MAX_VALUE_BYTES).contains(&value.text().len()))?;
                let is_adjacent = label.page.text[label.text_range().end..value.text_range().start]
                    .trim_matches([' ', '\n', ':'])
                    .is_empty();
                let is_pair =
                    label.is("dt") || label.text().ends_with(':') || label.parent()?.children().take(3).count() == 2;
                let is_header_row = label.is("th") && value.is("th");
                (is_adjacent && is_pair && !is_header_row && !label.is("li") && !self.is_aside(label))
                    .then(|| (label.text(), value.text()))
            });
            let after_colon = self
                .node
                .text()
                .lines()
                .filter(|line| line.len() < MAX_VALUE_BYTES)
                .filter_map(|line| line.split_once([':', '：']));
            beside.chain(after_colon.filter(|(label, _)| label.len() < MAX_LABEL_BYTES)).collect()
        });
        pairs.iter().filter(|(label, _)| field.is_labelled(label)).map(|(_, value)| (*value).into()).take(1).collect()
    }
}

/// A link's address or an image's, from an element or the first such inside it.
pub(super) fn address_in(node: Node<'_>, meaning: Meaning) -> Option<&str> {
    if meaning == Meaning::Image {
        // A lazy image's `src` is a placeholder.
        let sources =
            node.find("img").flat_map(|image| ["data-src", "data-original", "src"].map(|name| image.attr(name)));
        return sources.flatten().find(|source| !source.is_empty() && !source.starts_with("data:"));
    }
    let links = node.find("a").chain(node.lineage().filter(|above| above.is("a")));
    links.filter_map(|link| link.attr("href")).find(|href| !href.starts_with('#') && !href.starts_with("javascript:"))
}

/// The likeliest values first.
pub(super) fn guess(region: &Region<'_>, field: &Wanted<'_>, converter: &Converter<'_>) -> Vec<Value> {
    let texts: Vec<String> = match field.meaning() {
        Meaning::Title => title(region).into_iter().collect(),
        Meaning::Price => price::price(region, converter).into_iter().collect(),
        Meaning::Currency => {
            price::price(region, converter).and_then(|text| price::currency_in(&text)).into_iter().collect()
        }
        Meaning::Sku => code::sku(region)
            .or_else(|| by_name(region, field).into_iter().next())
            .or_else(|| code::from_address(region))
            .into_iter()
            .collect(),
        Meaning::Gtin => code::gtin(region).into_iter().collect(),
        Meaning::Author => article::author(region).into_iter().collect(),
        Meaning::Published => article::published(region).into_iter().collect(),
        Meaning::Modified => article::modified(region).map_or_else(|| by_name(region, field), |text| vec![text]),
        Meaning::Phone => sole_link(region, "tel:").map_or_else(|| by_name(region, field), |link| vec![link]),
        Meaning::Email => sole_link(region, "mailto:").map_or_else(|| by_name(region, field), |link| vec![link]),
        Meaning::Body => {
            by_name(region, field).into_iter().next().or_else(|| article::body(region)).into_iter().collect()
        }
        Meaning::Url if region.is_whole_page => Vec::new(),
        Meaning::Url => {
            let near_heading = region.heading.and_then(|heading| address_in(heading, Meaning::Url));
            near_heading.or_else(|| address_in(region.node, Meaning::Url)).map(str::to_owned).into_iter().collect()
        }
        Meaning::Image => {
            let is_main = |node: &Node<'_>| {
                has_any!(node.naming(), "product-image productimage main-image hero gallery featured")
                    && !region.is_aside(*node)
            };
            let mut holders = region.node.all().filter(|node| !region.is_whole_page || is_main(node));
            holders.find_map(|node| address_in(node, Meaning::Image)).map(str::to_owned).into_iter().collect()
        }
        Meaning::Availability => {
            let mut states = region.named(|_, naming| has_any!(naming, "stock availab")).into_iter();
            states
                .find_map(|node| truth(node.text()))
                .map(|is_in| if is_in { "InStock" } else { "OutOfStock" }.into())
                .into_iter()
                .collect()
        }
        Meaning::Description if !region.is_whole_page => {
            let paragraph =
                || region.node.find("p").find(|node| node.text().len() > 40).map(|node| node.text().to_owned());
            by_name(region, field).into_iter().next().or_else(paragraph).into_iter().collect()
        }
        _ => by_name(region, field),
    };
    texts.into_iter().map(Value::from).collect()
}

/// What the page shows its readers, where that outranks what it declares.
pub(super) fn shown_instead(
    region: &Region<'_>,
    field: &Wanted<'_>,
    (source, declared): &(FieldSource, Value),
) -> Option<Value> {
    let declared = declared.as_str().filter(|_| region.is_whole_page)?;
    match field.meaning() {
        // A shop may declare a number of its own, and show its customers another.
        Meaning::Sku if !region.node.text().contains(declared) => code::sku(region),
        Meaning::Title => article::reworded_heading(region, declared),
        Meaning::Author => article::author_instead(region, declared, *source),
        _ => None,
    }
    .map(Value::from)
}

/// What follows `scheme` in the region's links, if they agree.
fn sole_link(region: &Region<'_>, scheme: &str) -> Option<String> {
    let targets = region.node.find("a").filter_map(|link| link.attr("href")?.strip_prefix(scheme)?.split('?').next());
    let mut targets = targets.filter(|target| !target.is_empty());
    let first = targets.next()?;
    targets.all(|other| other == first).then(|| first.to_owned())
}

fn title(region: &Region<'_>) -> Option<String> {
    if let Some(heading) = region.heading {
        // A card often shows the start of a title, and has all of it in an attribute.
        let start = heading.text().trim_end_matches(['.', '…', ' ']);
        let whole = heading
            .all()
            .filter_map(|node| node.attr("title"))
            .find(|title| title.starts_with(start) && start != heading.text());
        return Some(whole.unwrap_or(heading.text()).to_owned());
    }
    match region.is_whole_page {
        true => region.node.find("title").next().map(|title| {
            // With no heading, it is the longest piece of the title that the page also shows by itself.
            let is_piece = |text: &&str| {
                text.len() * 4 > title.text().len() && title.text().contains(text) && !region.is_site(text)
            };
            let pieces = region
                .node
                .all()
                .filter(|node| node.text_range() != title.text_range())
                .map(Node::text)
                .filter(is_piece);
            pieces.max_by_key(|text| text.len()).map_or_else(|| region.bare_title(title.text()), str::to_owned)
        }),
        false => region.node.find("a").map(Node::text).find(|text| !text.is_empty()).map(str::to_owned),
    }
}

/// The elements that a class, an id or a `data-` attribute names as the field: all of the first one's kind.
fn by_name(region: &Region<'_>, field: &Wanted<'_>) -> Vec<String> {
    let is_own =
        |name: &str| field.is_labelled(name) || name.rsplit_once("__").is_some_and(|(_, last)| field.is_labelled(last));
    let stated = region.node.all().find_map(|node| {
        let is_data = |name: &str| name.strip_prefix("data-").is_some_and(|name| field.labels.contains(&squash(name)));
        node.attrs().find(|(name, value)| is_data(name) && !value.is_empty()).filter(|_| !region.is_aside(node))
    });
    let stems: Vec<&str> = field.stems().collect();
    let found = region.named(|node, naming| {
        let bare = naming.replace(['-', '_'], "");
        let is_labelled = node.attr("aria-label").is_some_and(|label| field.labels.contains(&squash(label)));
        is_labelled || (stems.iter().any(|stem| bare.contains(stem)) && naming.split_whitespace().any(is_own))
    });
    let Some(first) = found.first() else { return stated.map(|(_, value)| value.to_owned()).into_iter().collect() };
    let items: Vec<Node<'_>> = first.children().filter(|child| child.is("li")).collect();
    let siblings = first.parent().into_iter().flat_map(Node::children).filter(|other| other.naming() == first.naming());
    let nodes = if items.is_empty() { siblings.collect() } else { items };
    let text = |node: Node<'_>| {
        let text = if node.is("a") { node.text() } else { node.value() };
        text.split_once(':').filter(|(label, _)| field.is_labelled(label)).map_or(text, |(_, value)| value).to_owned()
    };
    nodes.into_iter().map(text).filter(|text| !field.is_labelled(text)).collect()
}
