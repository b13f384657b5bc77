//! Filling a user's schema from one region of a page, and noting where each value came from.

use std::collections::BTreeMap;
use std::rc::Rc;

use fieldmill_core::shape::{Kind, Record, Shape};
use fieldmill_core::{Draft, FieldSource, Schema, Strategy, pointer_step};
use serde_json::{Map, Value};

use crate::convert::Converter;
use crate::entity::{Entity, Graph, each};
use crate::guess::{self, Region};
use crate::markup::Markup;
use crate::offer::{Choice, Pricing};
use crate::table::Grids;
use crate::vocabulary::{Meaning, Wanted};
use fieldmill_documents::html::{Node, current_price_text, image_in, link_in};

/// A recursive schema over items that refer to each other would never end.
const MAX_DEPTH: usize = 6;

pub(crate) struct Filler<'a> {
    pub converter: Converter<'a>,
    pub graph: &'a Graph<'a>,
    pub strategy: Strategy,
    pub hints: Vec<String>,
    pub grids: Grids,
    /// How many values the page has that were left to the model. A list with such a gap is left to it whole.
    pub abstentions: usize,
    pub sources: BTreeMap<String, FieldSource>,
}

/// Where one record's fields are looked for, in this order.
#[derive(Clone, Copy, Default)]
pub(crate) struct Places<'a, 'b> {
    /// The element that each `x-selector` applies to.
    pub node: Option<Node<'a>>,
    pub entities: &'b [Entity<'a>],
    /// The bare name that a page gives where the schema has a record, as for an author.
    pub name: Option<(FieldSource, &'a Value)>,
    pub meta: Option<&'a Markup<'a>>,
    /// A table row's cells, each with its column's header.
    pub cells: &'b [(Rc<str>, Node<'a>)],
    /// The region in which values may be guessed.
    pub region: Option<&'b Region<'a>>,
}

/// The values that one place gives for a field.
pub(crate) type Given = (FieldSource, Vec<Value>);

impl<'a> Filler<'a> {
    pub fn fields(&self, record: &'a Record) -> Vec<Wanted<'a>> {
        record.fields.iter().map(|field| Wanted::new(field, &self.hints)).collect()
    }

    pub fn record(&mut self, fields: &[Wanted<'a>], places: Places<'a, '_>, path: &str) -> Map<String, Value> {
        let pricing = self.pricing(fields, places);
        let fill = |field: &Wanted<'a>| {
            let value = self.field(field, places, &pricing, &format!("{path}{}", pointer_step(field.name)))?;
            Some((field.name.to_owned(), value))
        };
        fields.iter().filter_map(fill).collect()
    }

    /// Where guessing is allowed, the offer is the one whose price the layout leads with, or else the first.
    fn pricing(&self, fields: &[Wanted<'a>], places: Places<'a, '_>) -> Pricing<'a> {
        let guess = |prices: &[&Value]| {
            let field = fields.iter().find(|field| field.meaning() == Meaning::Price)?;
            let shown = self.shown_prices(field, places.region?);
            let is_shown = |price: &&Value| {
                self.converter.scalar(price, field, field.shape).is_some_and(|price| shown.contains(&price))
            };
            prices.iter().position(is_shown)
        };
        let guess = self.converter.may_guess.then_some(|prices: &[&Value]| guess(prices).unwrap_or(0));
        let address = self.converter.page.base.as_ref().map(url::Url::as_str);
        let mut pricing = Pricing::of(self.graph, places.entities, address, guess);
        if !self.converter.may_guess && matches!(pricing.choice, Choice::NoOffers) && places.has_rival_prices() {
            pricing.choice = Choice::Open;
        }
        pricing
    }

    fn shown_prices(&self, field: &Wanted<'a>, region: &Region<'a>) -> Vec<Value> {
        self.convert(guess::guess(region, field, &self.converter), field, field.shape, false)
    }

    fn field(
        &mut self,
        field: &Wanted<'a>,
        places: Places<'a, '_>,
        pricing: &Pricing<'a>,
        path: &str,
    ) -> Option<Value> {
        let shapes = self.converter.shapes;
        let list_item = shapes.alternatives(field.shape).into_iter().find_map(|kind| match kind {
            Kind::List(item) => Some(&**item),
            _ => None,
        });
        let shape = list_item.unwrap_or(field.shape);
        if let Some(Kind::Record(record)) = shapes.sole(shape).map(|shape| &shape.kind) {
            let is_shallow = path.matches('/').count() < MAX_DEPTH;
            return is_shallow.then(|| self.nested(field, record, list_item.is_some(), places, pricing, path))?;
        }
        // A list takes the values of all the offers.
        let pricing = if list_item.is_some() { &Pricing::default() } else { pricing };
        let convert = |(source, raw): Given| {
            let values = self.convert(raw, field, shape, list_item.is_some());
            let value = match &values[..] {
                [] => return None,
                _ if list_item.is_some() => values.into(),
                [_, _, ..] if field.meaning() == Meaning::Author && source != FieldSource::CssHeuristic => {
                    let is_other = |name: &&str| places.region.is_none_or(|region| !region.is_site(name));
                    let names = || values.iter().filter_map(Value::as_str);
                    let people: Vec<&str> = names().filter(is_other).collect();
                    if people.is_empty() { names().next().into() } else { people.join(", ").into() }
                }
                [first, ..] => first.clone(),
            };
            Some((source, value))
        };
        let (source, value) = match &field.shape.selector {
            Some(selector) => {
                let node = places.node?;
                let matches: Vec<Value> = node.select(selector).map(|node| self.shown(node, field, shape)).collect();
                let is_in_doubt =
                    || !self.converter.may_guess && self.is_in_doubt(&matches, field, shape, list_item.is_some());
                if self.grids.misleads(node, selector) || is_in_doubt() {
                    self.abstentions += 1;
                    return None;
                }
                convert((FieldSource::Selector, matches))?
            }
            None if places.has_other_currency(field, pricing) => return None,
            None if !self.converter.may_guess => {
                let is_open = list_item.is_none() && self.depends_on_offer(field, shape, places, pricing);
                let first = self.declared(field, shape, places, pricing).find(|(_, raw)| !raw.is_empty());
                let has_gap = list_item.is_some()
                    && first.as_ref().is_some_and(|(_, raw)| self.is_in_doubt(raw, field, shape, true));
                let declared =
                    self.declared(field, shape, places, pricing).find_map(convert).filter(|_| !is_open && !has_gap);
                self.abstentions += usize::from(declared.is_none() && first.is_some());
                declared?
            }
            None => {
                let declared = self.declared(field, shape, places, pricing).find_map(convert);
                let region = places.region;
                let labelled = || {
                    convert((
                        FieldSource::StandardDom,
                        region.filter(|_| self.strategy.reads_label_pairs)?.labelled(field),
                    ))
                };
                let guessed = || convert((FieldSource::CssHeuristic, guess::guess(region?, field, &self.converter)));
                let shown_instead = || {
                    let shown = guess::shown_instead(region?, field, declared.as_ref()?)?;
                    convert((FieldSource::CssHeuristic, vec![shown]))
                };
                shown_instead()
                    .or_else(|| self.shown_offer(field, shape, places, pricing, region?))
                    .or(declared)
                    .or_else(labelled)
                    .or_else(guessed)?
            }
        };
        self.sources.insert(path.to_owned(), source);
        Some(value)
    }

    /// Whether a selector's matches leave a number or a date open: one cannot be read, or two differ.
    fn is_in_doubt(&self, matches: &[Value], field: &Wanted<'a>, shape: &Shape, is_list: bool) -> bool {
        let shapes = self.converter.shapes;
        let is_converted = shapes.alternatives(shape).iter().any(|kind| matches!(kind, Kind::Number | Kind::Integer))
            || matches!(shapes.format(shape), Some("date" | "date-time"));
        let filled = matches.iter().filter(|raw| is_converted && **raw != "");
        let values: Vec<Option<Value>> = filled.map(|raw| self.converter.scalar(raw, field, shape)).collect();
        values.iter().any(|value| value.is_none() || (!is_list && *value != values[0]))
    }

    /// Whether a field has no one value, because the offers that are still open give several.
    fn depends_on_offer(
        &self,
        field: &Wanted<'a>,
        shape: &Shape,
        places: Places<'a, '_>,
        pricing: &Pricing<'a>,
    ) -> bool {
        if matches!(pricing.choice, Choice::Open) && matches!(field.meaning(), Meaning::Price | Meaning::Currency) {
            return true;
        }
        let Some(entity) =
            places.entities.first().filter(|_| !field.is_universal() && field.meaning() != Meaning::Price)
        else {
            return false;
        };
        let own = field.labels.first().map(|name| format!("offers.{name}"));
        let values_at = |path| (path, self.graph.values_avoiding(entity.value, path, &pricing.passed_over));
        let first = field.paths().chain(own.as_deref()).map(values_at).find(|(_, values)| !values.is_empty());
        first.is_some_and(|(path, values)| {
            path.contains("offers.")
                && self.convert(values.into_iter().cloned().collect(), field, shape, false).len() > 1
        })
    }

    /// Picks, from several declared prices, the one that the layout shows most prominently.
    fn shown_offer(
        &self,
        field: &Wanted<'a>,
        shape: &Shape,
        places: Places<'a, '_>,
        pricing: &Pricing<'a>,
        region: &Region<'a>,
    ) -> Option<(FieldSource, Value)> {
        (field.meaning() == Meaning::Price && std::ptr::eq(shape, field.shape)).then_some(())?;
        let prices =
            |(source, raw): Given| self.convert(raw, field, shape, false).into_iter().map(move |price| (source, price));
        let offers: Vec<_> = self.declared(field, shape, places, pricing).flat_map(prices).collect();
        offers.iter().any(|(_, price)| *price != offers[0].1).then_some(())?;
        let shown = self.shown_prices(field, region);
        offers.into_iter().find(|(_, price)| shown.contains(price))
    }

    fn convert(&self, raw: Vec<Value>, field: &Wanted<'_>, shape: &Shape, is_list: bool) -> Vec<Value> {
        let is_keywords = is_list && field.paths().any(|path| path == "keywords");
        let split = |raw: Value| match raw {
            Value::String(text) if is_keywords => text.split(',').map(Value::from).collect(),
            Value::String(text) if field.meaning() == Meaning::Author && is_list => {
                let joints = [" and ", " und ", " et ", " & "].into_iter().filter(|_| text.split(' ').count() > 4);
                let names =
                    joints.fold(guess::without_lead_in(&text).to_owned(), |names, joint| names.replace(joint, "\n"));
                names.lines().map(Value::from).collect()
            }
            Value::String(text) if field.meaning() == Meaning::Author => vec![guess::without_lead_in(&text).into()],
            // A section of a recipe stands for its steps.
            Value::Object(section) if is_list && section.contains_key("itemListElement") => {
                each(&section["itemListElement"]).to_vec()
            }
            other => vec![other],
        };
        let is_name = |value: &Value| field.meaning() != Meaning::Author || value.as_str().is_none_or(guess::is_person);
        let values = raw.into_iter().flat_map(split).filter_map(|raw| self.converter.scalar(&raw, field, shape));
        let mut values: Vec<Value> = values.filter(is_name).take(if is_list { usize::MAX } else { 12 }).collect();
        if !is_list || field.meaning() == Meaning::Image {
            let mut seen = std::collections::HashSet::new();
            values.retain(|value| seen.insert(value.to_string()));
        }
        values
    }

    /// What an element gives for a field.
    pub fn shown(&self, node: Node<'a>, field: &Wanted<'_>, shape: &Shape) -> Value {
        match self.converter.is_address(field, shape) {
            true if field.meaning() == Meaning::Image => image_in(node).unwrap_or(node.value()).into(),
            true => link_in(node).unwrap_or(node.value()).into(),
            false if node.is("a") && self.converter.shapes.format(shape) != Some("email") => node.text().into(),
            false if field.meaning() == Meaning::Price && node.attr("content").is_none() => {
                current_price_text(node).into()
            }
            false
                if let Some(time) = node.find("time").find(|time| time.text() == node.text())
                    && matches!(self.converter.shapes.format(shape), Some("date" | "date-time"))
                    && node.attr("content").is_none() =>
            {
                time.value().into()
            }
            false => node.value().into(),
        }
    }

    fn nested(
        &mut self,
        field: &Wanted<'a>,
        record: &'a Record,
        is_list: bool,
        places: Places<'a, '_>,
        pricing: &Pricing<'a>,
        path: &str,
    ) -> Option<Value> {
        let pricing = if is_list { &Pricing::default() } else { pricing };
        let fields = self.fields(record);
        let most = if is_list { usize::MAX } else { 1 };
        let mut records = Vec::<Value>::new();
        let abstentions = self.abstentions;
        let mut add = |filler: &mut Self, places: Places<'a, '_>| {
            let path = if is_list { format!("{path}/{}", records.len()) } else { path.to_owned() };
            let record = (records.len() < most).then(|| filler.record(&fields, places, &path));
            records.extend(record.filter(|record| !record.is_empty()).map(Value::from));
            !records.is_empty()
        };
        if let Some(selector) = &field.shape.selector {
            for node in places.node?.select(selector) {
                add(self, Places { node: Some(node), region: Some(&Region::card(node)), ..Places::default() });
            }
        } else {
            let mut has_any = false;
            for entity in places.entities {
                let other_names = [
                    field.labels.first().and_then(|name| name.strip_suffix('s')),
                    field.labels.iter().any(|name| name == "offer").then_some("offers"),
                ];
                // `aggregateRating.ratingValue` leads through the item that a nested record wants.
                let holders = field.paths().filter_map(|path| Some(path.rsplit_once('.')?.0));
                let paths = field
                    .labels
                    .iter()
                    .map(String::as_str)
                    .chain(other_names.into_iter().flatten())
                    .chain(holders)
                    .chain(field.paths());
                let values_at = |path| (path, self.graph.values_avoiding(entity.value, path, &pricing.passed_over));
                let (way, values) = paths.map(values_at).find(|(_, values)| !values.is_empty()).unzip();
                if matches!(pricing.choice, Choice::Open) && way.is_some_and(|way| way.contains("offers")) {
                    return None;
                }
                for value in values.into_iter().flatten() {
                    has_any = match value {
                        Value::Object(_) => add(
                            self,
                            Places { node: places.node, entities: &[Entity { value, ..*entity }], ..Places::default() },
                        ),
                        name => add(self, Places { name: Some((entity.source, name)), ..Places::default() }),
                    };
                }
                if has_any {
                    break;
                }
            }
            let gathers = field.is_grouping || matches!(field.meaning(), Meaning::Price | Meaning::Rating);
            if !has_any && !is_list {
                add(self, if gathers { places } else { Places { node: places.node, ..Places::default() } });
            }
        }
        if is_list && !self.converter.may_guess && self.abstentions > abstentions {
            self.sources.retain(|known, _| !known.starts_with(&format!("{path}/")));
            return None;
        }
        if is_list { (!records.is_empty()).then(|| records.into()) } else { records.pop() }
    }
}

/// Takes out the values that the schema refuses: one that is absent is better than one that is wrong.
pub(crate) fn keep_valid(mut findings: Draft, schema: &Schema) -> Draft {
    for path in schema.refused_paths(&findings.output) {
        if let Some((parent, key)) = path.rsplit_once('/').filter(|_| findings.sources.contains_key(&path))
            && let Some(Value::Object(members)) = findings.output.pointer_mut(parent)
        {
            members.shift_remove(&key.replace("~1", "/").replace("~0", "~"));
            findings.sources.remove(&path);
        }
    }
    findings
}
