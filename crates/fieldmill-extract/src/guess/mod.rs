//! Guessing a field from how a page is laid out, where it declares nothing.

mod article;
mod code;
mod price;
mod region;

use fieldmill_core::FieldSource;
use serde_json::Value;

pub(super) use article::{is_person, without_lead_in};
use fieldmill_documents::has_any;
use fieldmill_documents::html::{currency_in, image_in, link_in};
pub(super) use region::Region;

use crate::convert::{Converter, truth};
use crate::vocabulary::{Meaning, Wanted, squash};
use fieldmill_documents::html::Node;

/// Guesses the field's values, the likeliest first.
pub(super) fn guess(region: &Region<'_>, field: &Wanted<'_>, converter: &Converter<'_>) -> Vec<Value> {
    let texts: Vec<String> = match field.meaning() {
        Meaning::Title => title(region).into_iter().collect(),
        Meaning::Price => price::price(region, converter).into_iter().collect(),
        Meaning::Currency => price::price(region, converter).and_then(|text| currency_in(&text)).into_iter().collect(),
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
            let near_heading = region.heading.and_then(|heading| link_in(heading));
            near_heading.or_else(|| link_in(region.node)).map(str::to_owned).into_iter().collect()
        }
        Meaning::Image => {
            let is_main = |node: &Node<'_>| {
                has_any!(node.naming(), "product-image productimage main-image hero gallery featured")
                    && !region.is_aside(*node)
            };
            let mut holders = region.node.all().filter(|node| !region.is_whole_page || is_main(node));
            holders.find_map(|node| image_in(node)).map(str::to_owned).into_iter().collect()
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
            // With no heading, the title is the longest piece of the page's title that the page also shows by itself.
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
