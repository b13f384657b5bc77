//! Finding a page's list of items: declared ones, the rows of a table, or repeated cards.

use std::collections::HashMap;
use std::rc::Rc;

use fieldmill_core::{Draft, FieldSource};
use serde_json::Value;

use crate::entity::{Entity, Graph};
use crate::fill::{Filler, Places};
use crate::guess::Region;
use crate::table::{self, Row};
use crate::vocabulary::Wanted;
use fieldmill_documents::has_any;
use fieldmill_documents::html::Node;
use fieldmill_documents::html::{is_frame, is_hidden};

/// Each candidate list is judged by this many of its items.
const SAMPLE: usize = 6;
const MAX_CARD_LISTS: usize = 40;

enum Item<'a> {
    Declared(Entity<'a>),
    Row(Row<'a>),
    Card(Node<'a>),
}

pub(crate) fn listing<'a>(filler: &mut Filler<'a>, fields: &[Wanted<'a>], scopes: &[Node<'a>]) -> Draft {
    let mut lists = declared_lists(filler.graph, fields, &filler.hints);
    // A selector that matches many elements has picked the items themselves.
    let may_guess = filler.strategy.guesses;
    if scopes.len() > 1
        && !scopes[0].is("table")
        && (may_guess || fields.iter().all(|field| field.shape.selector.is_some()))
    {
        let mut rows = table::picked_rows(scopes);
        lists.push(scopes.iter().map(|node| rows.remove(&node.index).map_or(Item::Card(*node), Item::Row)).collect());
    }
    if may_guess {
        let tables = scopes
            .iter()
            .flat_map(|scope| scope.find("table").chain(scope.parent().filter(|parent| parent.is("table"))));
        lists.extend(table_lists(tables.filter(|table| !is_in_frame(*table, scopes)), scopes));
        lists.extend(card_lists(scopes));
    }
    let worth = |list: &Vec<Item<'a>>| {
        let sample = list.iter().step_by(list.len().div_ceil(SAMPLE).max(1));
        let records: Vec<_> = sample.map(|item| fill(filler, fields, item, "")).collect();
        let share = records.iter().map(|record| record.len()).sum::<usize>() as f64
            / (records.len() * fields.len()).max(1) as f64;
        let trust = match list.first() {
            Some(Item::Card(_)) if scopes.len() == 1 => 1.0,
            _ => 1.3,
        };
        // A short list that has every field beats a long one that has only names and links.
        trust * share.powi(3) * (list.len() as f64).sqrt()
    };
    let worths: Vec<f64> = lists.iter().map(worth).collect();
    let best = lists.iter().zip(worths).rev().filter(|(_, worth)| *worth > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));

    filler.sources.clear();
    filler.abstentions = 0;
    let mut items = Vec::new();
    for item in best.into_iter().flat_map(|(list, _)| list) {
        let record = fill(filler, fields, item, &format!("/{}", items.len()));
        if !record.is_empty() {
            items.push(Value::Object(record));
        }
    }
    if !may_guess && filler.abstentions > 0 {
        return Draft::default();
    }
    Draft { output: items.into(), sources: std::mem::take(&mut filler.sources) }
}

fn fill<'a>(
    filler: &mut Filler<'a>,
    fields: &[Wanted<'a>],
    item: &Item<'a>,
    path: &str,
) -> serde_json::Map<String, Value> {
    match item {
        Item::Declared(entity) => filler.record(fields, Places { entities: &[*entity], ..Places::default() }, path),
        Item::Row(Row { node, cells }) => {
            let mut record = filler.record(fields, Places { node: Some(*node), cells, ..Places::default() }, path);
            // A row's link and picture have no column of their own.
            let is_open = |field: &&Wanted<'a>| {
                filler.converter.is_address(field, field.shape) && !record.contains_key(field.name)
            };
            let open: Vec<&Wanted<'a>> = fields.iter().filter(is_open).filter(|_| !record.is_empty()).collect();
            for field in open {
                let places = Places { region: Some(&Region::card(*node)), ..Places::default() };
                record.extend(filler.record(std::slice::from_ref(field), places, path));
            }
            record
        }
        Item::Card(node) => filler.record(
            fields,
            Places { node: Some(*node), region: Some(&Region::card(*node)), ..Places::default() },
            path,
        ),
    }
}

fn declared_lists<'a>(graph: &Graph<'a>, fields: &[Wanted<'_>], hints: &[String]) -> Vec<Vec<Item<'a>>> {
    let mut lists = Vec::new();
    let mut by_type = Vec::<((FieldSource, Option<String>), Vec<Item<'a>>)>::new();
    for entity in &graph.top {
        let inner = |path: &str| graph.values(entity.value, path).into_iter().map(|value| Entity { value, ..*entity });
        let is_trail = entity.types().any(|name| name == "breadcrumblist");
        if !is_trail || hints.iter().any(|hint| hint.starts_with("breadcrumb")) {
            for path in [
                "itemListElement",
                "mainEntity.itemListElement",
                "mainEntity",
                "review",
                "hasPart",
                "blogPost",
                "event",
            ] {
                // A list's entry holds its item, unless that is only an address.
                let item = |entry: Entity<'a>| {
                    graph
                        .values(entry.value, "item")
                        .into_iter()
                        .find(|item| item.is_object())
                        .map_or(entry, |value| Entity { value, ..entry })
                };
                lists.push(inner(path).map(item).map(Item::Declared).collect::<Vec<_>>());
            }
        }
        let is_wanted = !entity.is_furniture()
            || graph.coverage(entity.value, fields) == fields.len() && fields.iter().any(|field| !field.is_universal());
        let kind = (entity.source, entity.types().next());
        match by_type.iter_mut().find(|(known, _)| *known == kind) {
            _ if !is_wanted || kind.1.as_ref().is_none_or(|name| name.ends_with("page")) => {}
            Some((_, items)) => items.push(Item::Declared(*entity)),
            None => by_type.push((kind, vec![Item::Declared(*entity)])),
        }
    }
    lists
        .into_iter()
        .chain(by_type.into_iter().map(|(_, items)| items))
        .filter(|list| !list.is_empty())
        .take(100)
        .collect()
}

/// Tables with the same headers are one list.
fn table_lists<'a>(tables: impl Iterator<Item = Node<'a>>, scopes: &[Node<'a>]) -> Vec<Vec<Item<'a>>> {
    let mut places = HashMap::new();
    let mut lists = Vec::<Vec<Item<'a>>>::new();
    for rows in tables.flat_map(table::readings) {
        let headers: Vec<Rc<str>> =
            rows.iter().take(1).flat_map(|row| &row.cells).map(|(header, _)| header.clone()).collect();
        let place = *places.entry(headers).or_insert(lists.len());
        lists.resize_with(lists.len().max(place + 1), Vec::new);
        lists[place].extend(rows.into_iter().filter(|row| is_within(row.node, scopes)).map(Item::Row));
    }
    lists
}

fn is_within(node: Node<'_>, scopes: &[Node<'_>]) -> bool {
    scopes[..scopes.partition_point(|scope| scope.index <= node.index)].last().is_some_and(|scope| scope.contains(node))
}

fn is_in_frame(node: Node<'_>, scopes: &[Node<'_>]) -> bool {
    let is_menu = |above: Node<'_>| {
        let is_banner = above.is("header") && !above.lineage().any(|outer| outer.is("main") || outer.is("article"));
        let names = above.naming();
        let is_named = names.split([' ', '-', '_']).any(|word| {
            ["nav", "navbar", "navigation", "pagination", "breadcrumb", "breadcrumbs", "footer"].contains(&word)
        });
        is_frame(above)
            || is_banner
            || ((is_named || has_any!(&names, "dropdown submenu"))
                && above.text_range().len() * 2 < above.page.text.len())
    };
    node.lineage()
        .take_while(|above| {
            scopes.binary_search_by_key(&above.index, |scope| scope.index).is_err() && !above.is("body")
        })
        .any(is_menu)
}

/// Elements of one tag under parents of one kind are a list, also when a grid puts them in several rows.
fn card_lists<'a>(scopes: &[Node<'a>]) -> Vec<Vec<Item<'a>>> {
    // Class names with digits, and those for position or state, differ from card to card.
    let kind = |node: Node<'a>| {
        let is_steady = |class: &&str| {
            !class.contains(|c: char| c.is_ascii_digit()) && !["odd", "even", "first", "last", "active"].contains(class)
        };
        (node.name(), node.attr("class").unwrap_or_default().split_whitespace().find(is_steady))
    };
    let mut groups: HashMap<_, Vec<Node<'a>>> = HashMap::new();
    for node in scopes
        .iter()
        .flat_map(|scope| scope.all().skip(1))
        .filter(|node| node.children().next().is_some() && !node.text().is_empty())
    {
        let Some(parent) = node.parent().filter(|_| !is_hidden(node) && !node.is("td")) else { continue };
        // Plain wrappers say nothing of what they hold, so only their own children belong together.
        let place = if kind(parent).1.is_some() || kind(node).1.is_some() {
            parent.lineage().count()
        } else {
            usize::MAX - parent.index
        };
        groups.entry((kind(node), kind(parent), place)).or_default().push(node);
    }
    let mut groups: Vec<Vec<Node<'a>>> = groups.into_values().collect();
    for cards in groups.iter_mut() {
        cards.retain(|card| !is_in_frame(*card, scopes));
    }
    groups.retain(|cards| {
        cards.len() > 1 || cards.first().is_some_and(|card| has_any!(card.naming(), "card product item result"))
    });
    groups.sort_by_cached_key(|cards| {
        std::cmp::Reverse(cards.iter().map(|card| card.text().len().min(300)).sum::<usize>())
    });
    groups.truncate(MAX_CARD_LISTS);
    groups.sort_by_key(|cards| cards[0].index);
    groups.into_iter().map(|cards| cards.into_iter().map(Item::Card).collect()).collect()
}
