//! The values that a page declares for a field, in its items, its meta tags and its tables.

use std::rc::Rc;

use fieldmill_core::FieldSource;
use fieldmill_core::shape::Shape;
use fieldmill_core::spelling::CurrencyMark;
use serde_json::Value;

use crate::amount::counts_otherwise;
use crate::convert::plain;
use crate::entity::Entity;
use crate::fill::{Filler, Given, Places};
use crate::markup::Markup;
use crate::offer::{Choice, Pricing, amount};
use crate::vocabulary::{Meaning, Wanted, meta_names, squash};
use fieldmill_documents::html::Node;

impl<'a> Places<'a, '_> {
    fn in_meta(self, meaning: Meaning) -> Option<&'a str> {
        meta_names(meaning).find_map(|name| self.meta?.meta(name).next())
    }

    /// Whether the meta tags give several prices.
    pub fn has_rival_prices(self) -> bool {
        let prices = |name| {
            self.meta
                .into_iter()
                .flat_map(move |markup| markup.meta(name))
                .map(|price| amount(&price.into()))
                .collect::<Vec<_>>()
        };
        meta_names(Meaning::Price).map(prices).any(|prices| prices.iter().any(|price| *price != prices[0]))
    }

    /// Whether a field asks for a price in one currency or unit, and the page declares it in another.
    pub fn has_other_currency(self, field: &Wanted<'_>, pricing: &Pricing<'a>) -> bool {
        if field.meaning() != Meaning::Price {
            return false;
        }
        let declared = match pricing.choice {
            Choice::Made(Some((_, currency))) => currency.as_str(),
            _ => self.in_meta(Meaning::Currency),
        };
        counts_otherwise(field)
            || field
                .currency()
                .zip(declared.and_then(CurrencyMark::of))
                .is_some_and(|(wanted, own)| !wanted.may_be(own))
    }
}

impl<'a> Filler<'a> {
    /// Returns the values that each place declares for the field, the best first.
    pub fn declared<'s>(
        &'s self,
        field: &'s Wanted<'a>,
        shape: &'s Shape,
        places: Places<'a, 's>,
        pricing: &'s Pricing<'a>,
    ) -> impl Iterator<Item = Given> + 's {
        let mut entities = places.entities;
        let mut meta = places.meta;
        let mut from_offer = None;
        // A currency comes only from where the price does, and the meta tags are an offer of their own.
        if field.meaning() == Meaning::Currency {
            let meta_price = places.in_meta(Meaning::Price).map(|price| amount(&price.into()));
            match pricing.choice {
                Choice::Made(currency) => {
                    from_offer = currency.map(|(source, currency)| (source, vec![currency.clone()]));
                    entities = &[];
                    meta = meta.filter(|_| meta_price.is_none() || meta_price == pricing.price);
                }
                Choice::NoOffers if meta_price.is_some() && places.in_meta(Meaning::Currency).is_some() => {
                    entities = &[]
                }
                Choice::NoOffers | Choice::Open => {}
            }
        }
        let from_entities = entities.iter().flat_map(move |entity| self.in_entity(field, *entity, pricing));
        let from_meta = meta.into_iter().flat_map(move |markup| in_meta_tags(field, markup));
        let is_title = field.meaning() == Meaning::Title;
        let without_site = move |(source, mut values): Given| {
            for value in &mut values {
                if let (Some(region), Value::String(title)) = (places.region.filter(|_| is_title), value) {
                    *title = region.bare_title(&plain(title)).to_owned();
                }
            }
            (source, values)
        };
        // The column of its own name comes before one that only means the same.
        let is_own = move |(header, _): &&(Rc<str>, Node<'a>)| field.labels.contains(&squash(header));
        let cell = places
            .cells
            .iter()
            .find(is_own)
            .or_else(|| places.cells.iter().find(|(header, _)| field.is_labelled(header)));
        let from_cell = cell.map(move |(_, cell)| (FieldSource::Table, vec![self.shown(*cell, field, shape)]));
        let from_name = places.name.filter(|_| is_title).map(|(source, name)| (source, vec![name.clone()]));
        from_offer.into_iter().chain(from_entities).chain(from_name).chain(from_meta).map(without_site).chain(from_cell)
    }

    fn in_entity<'s>(
        &'s self,
        field: &'s Wanted<'a>,
        entity: Entity<'a>,
        pricing: &'s Pricing<'a>,
    ) -> impl Iterator<Item = Given> + 's {
        let values_at = move |path: &str| self.graph.values_avoiding(entity.value, path, &pricing.passed_over);
        let is_product = entity.types().any(|name| name == "product");
        // Shops declare a price of nothing for a product that has none yet.
        let is_real = move |value: &&Value| !is_product || field.meaning() != Meaning::Price || amount(value) != "0";
        let at_paths = field.paths().map(values_at);
        let named = self.graph.values(entity.value, "additionalProperty").into_iter();
        let named = named.filter(|property| property["name"].as_str().is_some_and(|name| field.is_labelled(name)));
        let in_offers = field.labels.first().map(|name| values_at(&format!("offers.{name}")));
        let in_offers = in_offers.filter(|_| !field.is_universal());
        at_paths
            .chain(in_offers)
            .chain([named.collect()])
            .map(move |values| (entity.source, values.into_iter().filter(is_real).cloned().collect()))
    }
}

fn in_meta_tags<'s>(field: &'s Wanted<'_>, markup: &'s Markup<'_>) -> impl Iterator<Item = Given> + 's {
    let usual = field.concept.into_iter().flat_map(|concept| concept.meta.split_whitespace());
    let is_own = |name: &&str| {
        field.concept.is_none()
            && name.split(':').count() <= 2
            && field.labels.contains(&squash(name.rsplit([':', '.']).next().unwrap_or_default()))
    };
    usual.chain(markup.meta.iter().map(|(name, _)| name.as_str()).filter(is_own)).map(move |name| {
        let is_opengraph = ["og:", "article:", "product:"].iter().any(|start| name.starts_with(start));
        let source = if is_opengraph { FieldSource::Opengraph } else { FieldSource::Meta };
        (source, markup.meta(name).map(Value::from).collect())
    })
}
