//! Finding the price that a shop asks now, among the old ones, the instalments and the other products'.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::region::Region;
use crate::convert::Converter;
use crate::vocabulary::Meaning;
use fieldmill_documents::has_any;
use fieldmill_documents::html::Node;
use fieldmill_documents::html::{CURRENCY, WAS_AND_NOW, current_price_text, has_digit, is_hidden, is_named_price};

const MAX_PRICE_BYTES: usize = 48;
const MAX_CANDIDATES: usize = 2000;
const CURRENT_WORDS: &str = "sale current final special now our main offer actual new deal promo buy";
const OTHER_WORDS: &str =
    "saving save shipping delivery install month perunit per-unit unit-price unitprice total filter fee coupon point";

/// Matches a label just before a number which says that the number is not the price.
static OTHER_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let whole = "was|rrp|msrp|list|save|over|off|uvp|spar";
    let starts = "saving|shipping|delivery|postage|statt|versand|livraison|économi|envío|ahorr|spedizione|risparm|原價|原价|運費|运费|宅配|送料|배송비";
    Regex::new(&format!(r"(?:^|\P{{L}})(?:(?:{whole})(?:$|\P{{L}})|{starts})")).expect("the pattern is valid")
});

/// A class word for an old price. The short ones start a word, and the others may also end one.
static FORMER: LazyLock<Regex> = LazyLock::new(|| {
    let long = "strike|through|crossed|msrp|compare|original|before|previous|listprice";
    Regex::new(&format!("(?:^|[^a-z0-9])(?:old|was|rrp|{long})|(?:{long})(?:$|[^a-z0-9])"))
        .expect("the pattern is valid")
});
struct Candidate<'a> {
    node: Node<'a>,
    text: String,
    amount: String,
    score: f64,
}

pub(super) fn price(region: &Region<'_>, converter: &Converter<'_>) -> Option<String> {
    let mut candidates: Vec<Candidate<'_>> = Vec::new();
    let short = region.node.all().filter(|node| node.text_range().len() <= MAX_PRICE_BYTES);
    for node in short.filter(|node| has_digit(node.text())) {
        let is_named = is_named_price(node);
        // The sign often stands just outside the number's own element.
        let page = &node.page.text;
        let range = node.text_range();
        let around =
            &page[page.floor_char_boundary(range.start.saturating_sub(1))..page.ceil_char_boundary(range.end + 2)];
        let has_currency = CURRENCY.is_match(node.text()) || (!around.contains('\n') && CURRENCY.is_match(around));
        if (!is_named && !has_currency) || node.text().contains('%') || candidates.len() >= MAX_CANDIDATES {
            continue;
        }
        let text = current_price_text(node);
        let Some(amount) = converter
            .likeliest_number(&text, Meaning::Price)
            .filter(|amount| amount != "0" && !amount.starts_with('-'))
        else {
            continue;
        };
        let score = score(region, node, is_named, has_currency);
        match candidates.last_mut().filter(|outer| outer.node.contains(node)) {
            // A piece of the same price says more about it; its whole or its cents alone say nothing.
            Some(outer) if outer.amount == amount => {
                outer.score = if is_struck(node) { outer.score.min(score) } else { outer.score.max(score) };
                if has_currency {
                    outer.text = text;
                }
            }
            Some(_) => {}
            None => candidates.push(Candidate { node, text, amount, score }),
        }
    }
    // Many prices laid out alike are a list of products; one price that comes again is the page's own.
    let mut alike: HashMap<_, Vec<&str>> = HashMap::new();
    let mut repeats: HashMap<&str, f64> = HashMap::new();
    for candidate in &candidates {
        let amounts = alike.entry(layout(candidate.node)).or_default();
        if amounts.len() < 4 && !amounts.contains(&&*candidate.amount) {
            amounts.push(&*candidate.amount);
        }
        *repeats.entry(&candidate.amount).or_default() += f64::from(candidate.score > 0.0);
    }
    let total = |candidate: &Candidate<'_>| {
        let is_in_list = alike[&layout(candidate.node)].len() > 3;
        candidate.score + 0.4 * (repeats[&*candidate.amount] - 1.0).clamp(0.0, 3.0) - if is_in_list { 2.5 } else { 0.0 }
    };
    let best =
        candidates.iter().rev().map(|candidate| (total(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(total, _)| *total > 0.0).map(|(_, best)| best.text.clone())
}

/// The tag and class of an element and of the two around it.
fn layout(node: Node<'_>) -> [Option<(&str, Option<&str>)>; 3] {
    let mut lineage = node.lineage().map(|node| (node.name(), node.attr("class")));
    std::array::from_fn(|_| lineage.next())
}

/// Some shops call the usual price the old one even while there is no other, beside only its tax.
fn has_successor(node: Node<'_>) -> bool {
    let is_other_price = |other: Node<'_>| {
        let is_apart = !other.contains(node) && !node.contains(other) && other.text_range().len() <= MAX_PRICE_BYTES;
        is_apart && has_digit(other.text()) && !other.lineage().take(2).any(|above| has_any!(above.naming(), "tax vat"))
    };
    let block = node.lineage().find(|above| above.text() != node.text());
    block.is_none_or(|block| {
        block.text_range().len() > 2 * MAX_PRICE_BYTES
            || block.children().count() < 2
            || block.all().take(40).any(is_other_price)
    })
}

fn is_struck(node: Node<'_>) -> bool {
    node.is_strike_tag()
        || node
            .attrs()
            .any(|(name, value)| name.contains("strike") || (name == "style" && value.contains("line-through")))
        || (FORMER.is_match(node.naming()) && has_successor(node))
}

fn score<'a>(region: &Region<'a>, node: Node<'a>, is_named: bool, has_currency: bool) -> f64 {
    let near: Vec<Node<'_>> = node
        .lineage()
        .take(3)
        .take_while(|above| above.text_range().len() <= 3 * node.text_range().len() + 20)
        .collect();
    let names: String = near.iter().map(|node| node.naming()).collect();
    let text = &node.page.text;
    let range = node.text_range();
    let digits_at = range.start + text[range.clone()].find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    let before = text[text.floor_char_boundary(digits_at.saturating_sub(24))..digits_at].to_lowercase();
    let before = before.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let after = text[range.end..text.floor_char_boundary(range.end + 4)].trim_start_matches(' ');
    let is_rate = node.text().contains('/') || after.starts_with('/');
    let is_link = node.lineage().take(6).any(|above| {
        above.is("a") && above.attr("href").is_some_and(|href| href.len() > 1 && !href.starts_with(['#', 'j']))
    });
    let words =
        node.text().split_whitespace().filter(|word| word.chars().filter(|c| c.is_alphabetic()).count() > 3).count();
    // A small block with a heading that leads elsewhere is another product's.
    let mut blocks = node
        .lineage()
        .take(5)
        .take_while(|above| above.text_range().len() < 300 && region.heading.is_none_or(|main| !above.contains(main)));
    let is_in_card = blocks.any(|block| {
        block
            .all()
            .take(60)
            .any(|inner| matches!(inner.name(), "h2" | "h3" | "h4" | "h5") && inner.find("a").next().is_some())
    });
    let signs = [
        (true, 1.5),
        (is_named, 1.5),
        (has_currency, 1.0),
        (is_named && has_any!(&names, CURRENT_WORDS), 1.0),
        (
            near.iter().any(|node| is_struck(*node))
                || node.all().any(|inner| inner.text() == node.text() && is_struck(inner)),
            -6.0,
        ),
        (names.contains("regular"), -0.7),
        (has_any!(&names, OTHER_WORDS) || (OTHER_LABEL.is_match(before) && !WAS_AND_NOW.is_match(node.text())), -3.5),
        (has_any!(&names, "tax vat"), -1.0),
        (region.is_whole_page && is_in_card, -2.5),
        (is_rate, -1.5),
        (words > 1, -1.5),
        (region.is_whole_page && is_link, -2.0),
        (node.lineage().any(is_hidden), -2.0),
        (region.is_aside(node), -4.0),
    ];
    let distance = region.distance(range.start) as f64;
    signs.into_iter().filter(|(is_so, _)| *is_so).map(|(_, weight)| weight).sum::<f64>()
        - 0.9 * (1.0 + distance / 300.0).ln()
}
