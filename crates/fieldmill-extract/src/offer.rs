//! Choosing among a product's offers, so that its price and its currency come from one of them.

use std::collections::HashSet;

use fieldmill_core::FieldSource;
use fieldmill_core::spelling::plain_decimal;
use serde_json::Value;

use crate::convert::plain;
use crate::entity::{Entity, Graph};
use crate::markup::local_name;

/// The properties that lead from a product towards a price.
const STEPS: [&str; 3] = ["hasVariant", "offers", "priceSpecification"];
/// Items can refer to each other in a circle, and each step can multiply the ways.
const MAX_DEPTH: usize = 5;
const MAX_OFFERS: usize = 2000;
/// Prices of these types are shown beside the one that is asked.
const OTHER_PRICE_TYPES: [&str; 7] =
    ["listprice", "strikethroughprice", "msrp", "srp", "regularprice", "invoiceprice", "minimumadvertisedprice"];

/// Items of these types are charges on top of the price.
const CHARGE_TYPES: [&str; 2] = ["deliverychargespecification", "paymentchargespecification"];

/// The outcome of choosing among the offers of a record's items.
#[derive(Default)]
pub(crate) struct Pricing<'a> {
    /// The variants, offers and prices that are not the one that was chosen, by their addresses in memory.
    pub passed_over: HashSet<*const Value>,
    pub choice: Choice<'a>,
    /// The price of the chosen offer, as [`amount`] gives it.
    pub price: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Choice<'a> {
    #[default]
    NoOffers,
    /// There are several offers, and nothing says which is meant.
    Open,
    /// An offer was chosen. The value is its currency, if it names one.
    Made(Option<(FieldSource, &'a Value)>),
}

impl<'a> Pricing<'a> {
    /// `guess` picks one of several prices by its place among them. Without it, the choice stays open.
    pub fn of(
        graph: &Graph<'a>,
        entities: &[Entity<'a>],
        address: Option<&str>,
        guess: Option<impl FnOnce(&[&'a Value]) -> usize>,
    ) -> Self {
        let mut declared: Vec<_> =
            entities.iter().map(|entity| (entity.source, Offers::of(graph, entity.value, address))).collect();
        let mut passed_over: HashSet<*const Value> =
            declared.iter().flat_map(|(_, offers)| &offers.unasked).map(|item| std::ptr::from_ref(*item)).collect();
        declared.retain(|(_, offers)| !offers.open.is_empty());
        let all: Vec<&Offer<'a>> = declared.iter().flat_map(|(_, offers)| &offers.open).collect();
        let Some(first) = all.first() else { return Self { passed_over, ..Self::default() } };
        // A page may describe its product twice, and give two prices. One that is written for people is not compared.
        let contradicts = |offer: &&Offer<'a>| {
            let own = amount(offer.price);
            let other = amount(first.price);
            own != other && plain_decimal(&own).is_some() && plain_decimal(&other).is_some()
        };
        let chosen = match guess {
            None if declared[0].1.is_ambiguous() || all.iter().any(contradicts) => {
                passed_over.extend(declared.iter().flat_map(|(_, offers)| offers.passed_over()));
                return Self { passed_over, choice: Choice::Open, price: None };
            }
            Some(guess) if all.iter().any(|offer| amount(offer.price) != amount(first.price)) => {
                all[guess(&all.iter().map(|offer| offer.price).collect::<Vec<_>>())]
            }
            _ => first,
        };
        let price = amount(chosen.price);
        let own_currency = chosen.currency;
        let is_same = |offer: &Offer<'a>| {
            amount(offer.price) == price && offer.currency.zip(own_currency).is_none_or(|(one, other)| one == other)
        };
        let mut currency = None;
        for (source, mut offers) in declared {
            if offers.open.iter().any(is_same) {
                offers.open.retain(is_same);
                currency = currency.or(offers.open.iter().find_map(|offer| Some((source, offer.currency?))));
            }
            passed_over.extend(offers.passed_over());
        }
        Self { passed_over, choice: Choice::Made(currency), price: Some(price) }
    }
}

/// One price, with the way to it from the product.
struct Offer<'a> {
    way: Vec<&'a Value>,
    price: &'a Value,
    currency: Option<&'a Value>,
    /// Whether the price is only the lowest of several, one instalment, or the price of a unit such as a kilogram.
    is_from: bool,
}

/// The offers that may be the page's own, in the order in which they are declared.
struct Offers<'a> {
    open: Vec<Offer<'a>>,
    /// The items on the way to any price, open or not.
    items: Vec<&'a Value>,
    /// The items whose price is not what the product costs.
    unasked: Vec<&'a Value>,
}

impl<'a> Offers<'a> {
    /// Where some offers name the page's `address` as theirs, those that name another are of other variants.
    fn of(graph: &Graph<'a>, product: &'a Value, address: Option<&str>) -> Self {
        let mut offers = Self { open: Vec::new(), items: Vec::new(), unasked: Vec::new() };
        offers.collect(graph, &mut vec![product]);
        // This gives `None` for an offer that names no address.
        let is_here = |offer: &Offer<'a>| {
            let urls = offer.way[1..].iter().flat_map(|item| graph.values(item, "url")).filter_map(Value::as_str);
            urls.map(|url| address.is_some_and(|address| is_same_address(&plain(url), address))).max()
        };
        if offers.open.iter().any(|offer| is_here(offer) == Some(true)) {
            offers.open.retain(|offer| is_here(offer) != Some(false));
        }
        offers
    }

    fn collect(&mut self, graph: &Graph<'a>, way: &mut Vec<&'a Value>) {
        let item = way[way.len() - 1];
        let first = |item, key| graph.values(item, key).into_iter().next();
        let is_other_type = |kind: &str| OTHER_PRICE_TYPES.contains(&local_name(kind).to_lowercase().as_str());
        let is_conditional = ["validForMemberTier", "referenceQuantity"].iter().any(|key| first(item, key).is_some())
            && way.len() > 1
            && first(way[way.len() - 2], "price").is_some();
        let is_charge =
            item["@type"].as_str().is_some_and(|kind| CHARGE_TYPES.contains(&&*local_name(kind).to_lowercase()));
        if is_conditional || is_charge || first(item, "priceType").and_then(Value::as_str).is_some_and(is_other_type) {
            self.unasked.push(item);
            return;
        }
        let exact = graph.values(item, "price");
        let lowest = first(item, "lowPrice");
        let is_partial =
            ["referenceQuantity", "billingDuration", "priceComponentType"].iter().any(|key| first(item, key).is_some());
        let known = self.open.len();
        for price in exact.into_iter().filter(|price| !is_nothing(price)) {
            self.add(graph, way, price, is_partial);
        }
        for inner in STEPS.iter().flat_map(|step| graph.values(item, step)).filter(|inner| inner.is_object()) {
            if way.len() < MAX_DEPTH && self.items.len() < MAX_OFFERS {
                self.items.push(inner);
                way.push(inner);
                self.collect(graph, way);
                way.pop();
            }
        }
        if let Some(lowest) = lowest.filter(|lowest| self.open.len() == known && !is_nothing(lowest)) {
            self.add(graph, way, lowest, first(item, "highPrice").map(amount) != Some(amount(lowest)));
        }
    }

    fn add(&mut self, graph: &Graph<'a>, way: &[&'a Value], price: &'a Value, is_from: bool) {
        let currency = way.iter().rev().find_map(|item| graph.values(item, "priceCurrency").into_iter().next());
        self.open.push(Offer { way: way.to_vec(), price, currency, is_from });
    }

    /// Whether the page leaves the price or the currency open.
    fn is_ambiguous(&self) -> bool {
        let differs = |offer: &Offer<'a>| {
            let first = &self.open[0];
            amount(offer.price) != amount(first.price)
                || offer.currency.zip(first.currency).is_some_and(|(a, b)| a != b)
        };
        self.open.iter().any(|offer| offer.is_from || differs(offer))
    }

    fn passed_over(&self) -> HashSet<*const Value> {
        let mut others: HashSet<*const Value> = self.items.iter().copied().map(std::ptr::from_ref).collect();
        for item in self.open.iter().flat_map(|offer| &offer.way) {
            others.remove(&std::ptr::from_ref(*item));
        }
        others
    }
}

/// Normalises a price, so that `40`, `"40"` and `"40.00"` are equal.
pub(crate) fn amount(price: &Value) -> String {
    let text = price.as_str().map_or_else(|| price.to_string(), |text| text.trim().to_owned());
    plain_decimal(&text).map_or(text, |(_, digits)| digits)
}

/// Shops declare a price of nothing for a product that has none yet.
fn is_nothing(price: &Value) -> bool {
    ["0", "", "null"].contains(&amount(price).as_str())
}

/// An offer's address may be relative, and the page's may have further parameters, such as a campaign's.
fn is_same_address(offered: &str, page: &str) -> bool {
    let Ok(page) = url::Url::parse(page) else { return false };
    page.join(offered).is_ok_and(|offered| {
        offered.path().trim_end_matches('/') == page.path().trim_end_matches('/')
            && offered.query().is_some() == page.query().is_some()
            && offered.query_pairs().all(|pair| page.query_pairs().any(|own| own == pair))
            && (offered.fragment().is_none() || offered.fragment() == page.fragment())
    })
}
