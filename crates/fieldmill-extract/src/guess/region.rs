//! The part of a page that a record is about, and how near an element is to its subject.

use std::cell::OnceCell;

use fieldmill_documents::has_any;
use fieldmill_documents::html::{Node, is_frame};
use serde_json::Value;

use crate::convert::plain;
use crate::markup::Markup;
use crate::vocabulary::{Wanted, squash};

/// Longer text under a class name is a section, not a value.
pub(super) const MAX_VALUE_BYTES: usize = 500;
const MAX_LABEL_BYTES: usize = 60;
/// Class words of the parts of a page that are about other things.
const ASIDES: &str = "related recommend similar upsell crosssell cross-sell carousel sidebar widget footer comment \
    minicart mini-cart basket sponsored recently teaser newsletter cookie breadcrumb";

/// A whole page, a part of one that the user chose, or one card of a listing.
pub(crate) struct Region<'a> {
    pub node: Node<'a>,
    pub is_whole_page: bool,
    /// The element that names its subject.
    pub heading: Option<Node<'a>>,
    /// The site's names, reduced to lower-case letters and digits.
    site: Vec<String>,
    pairs: OnceCell<Vec<(&'a str, &'a str)>>,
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

        // The heading that the page's title repeats wins, and otherwise the first that is not the site's own name.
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
    pub(super) fn is_aside(&self, node: Node<'_>) -> bool {
        let holds_heading = |above: &Node<'_>| {
            above.index == self.node.index || self.heading.is_some_and(|heading| above.contains(heading))
        };
        let mut above = node.lineage().take_while(|above| !holds_heading(above) && !above.is("body"));
        self.is_whole_page && above.any(|above| is_frame(above) || has_any!(above.naming(), ASIDES))
    }

    /// How far an element is from the heading, in bytes of text. What comes before it counts as further.
    pub(super) fn distance(&self, start: usize) -> usize {
        let heading = self.heading.unwrap_or(self.node).text_range();
        let from = if self.heading.is_some() { heading.end } else { heading.start };
        start.saturating_sub(from) + 4 * heading.start.saturating_sub(start)
    }

    /// The elements whose naming passes `test` and that are about the subject, the nearest to its heading first.
    pub(super) fn named(&self, test: impl Fn(Node<'a>, &str) -> bool) -> Vec<Node<'a>> {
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
