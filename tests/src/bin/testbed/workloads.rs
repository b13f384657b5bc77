//! Made-up documents for each feature, whose size is a parameter.

use fieldmill_engine::{Document, File, Job};
use fieldmill_tests::files;
use serde_json::{Map, Value, json};

/// One extractor, one document, and the model's answer to it.
pub struct Workload {
    pub extractor: Value,
    pub job: Job,
    pub answer: Value,
}

pub struct Feature {
    pub name: &'static str,
    /// What `size` counts.
    pub unit: &'static str,
    pub size: usize,
    pub make: fn(usize) -> Workload,
}

pub const FEATURES: [Feature; 10] = [
    Feature { name: "text", unit: "kB", size: 2, make: text },
    Feature { name: "schema", unit: "fields", size: 30, make: wide_schema },
    Feature { name: "answer", unit: "items", size: 30, make: long_answer },
    Feature { name: "grounding", unit: "items", size: 30, make: grounded },
    Feature { name: "rules", unit: "items", size: 30, make: ruled },
    Feature { name: "pdf", unit: "pages", size: 3, make: pdf },
    Feature { name: "page", unit: "cards", size: 100, make: product_page },
    Feature { name: "listing", unit: "cards", size: 100, make: listing },
    Feature { name: "markdown", unit: "cards", size: 100, make: page_for_model },
    Feature { name: "semantic", unit: "cards", size: 100, make: semantic },
];

fn words(count: usize, seed: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let word = |_| (0..rng.usize(2..9)).map(|_| rng.lowercase()).collect::<String>();
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}

fn summarising(job: Job) -> Workload {
    Workload {
        extractor: json!({"schema": {"summary": {"type": "string"}}}),
        job,
        answer: json!({"summary": "Short."}),
    }
}

fn text(kilobytes: usize) -> Workload {
    summarising(words(kilobytes * 1000 / 6, 0).into())
}

fn wide_schema(fields: usize) -> Workload {
    let each = |value: Value| (0..fields).map(|field| (format!("field{field}"), value.clone())).collect::<Map<_, _>>();
    let schema = each(json!({"type": "string", "maxLength": 40}));
    Workload { extractor: json!({"schema": schema}), answer: each("value".into()).into(), ..text(2) }
}

fn invoice(lines: usize, is_grounded: bool) -> Workload {
    let items: Vec<(String, usize)> = (0..lines).map(|line| (words(4, line), 100 + 7 * line)).collect();
    let total: usize = items.iter().map(|(_, amount)| amount).sum();
    let field = |kind: &str| json!({"type": kind, "x-grounded": is_grounded});
    let line = json!({"type": "object", "properties": {"item": field("string"), "amount": field("number")}});
    let properties = json!({"lines": {"type": "array", "items": line}, "total": field("number")});
    let written: String = items.iter().map(|(item, amount)| format!("{item}: EUR {amount}.00\n")).collect();
    let answered: Vec<Value> = items.iter().map(|(item, amount)| json!({"item": item, "amount": amount})).collect();
    Workload {
        extractor: json!({"schema": {"type": "object", "properties": properties}}),
        job: format!("{written}Total: EUR {total}.00").into(),
        answer: json!({"lines": answered, "total": total}),
    }
}

fn with(mut workload: Workload, key: &str, value: Value) -> Workload {
    workload.extractor[key] = value;
    workload
}

fn long_answer(lines: usize) -> Workload {
    invoice(lines, false)
}

fn grounded(lines: usize) -> Workload {
    with(invoice(lines, true), "spans", true.into())
}

fn ruled(lines: usize) -> Workload {
    with(invoice(lines, false), "rules", json!(["near(sum(lines.map(l, l.amount)), total)"]))
}

fn pdf(pages: usize) -> Workload {
    let page = |page: usize| Some((0..40).map(|line| words(12, page * 40 + line)).collect());
    let file = File { name: "report.pdf".into(), data: files::pdf(&(0..pages).map(page).collect::<Vec<_>>()) };
    summarising(Job { document: Document::File(file), .."".into() })
}

/// A product, and below it cards of others.
fn shop(cards: usize) -> Job {
    let card = |card: usize| {
        let (name, about) = (words(3, card), words(30, card + cards));
        format!(
            "<li class='card grid-item'><a href='/p/{card}'><img src='/i/{card}.jpg' alt='{name}'></a>\
             <h3><a href='/p/{card}'>{name}</a></h3><p>{about}</p><span class=price>${card}.50</span></li>"
        )
    };
    let cards: String = (1..=cards).map(card).collect();
    format!("<html><h1>Oak stool</h1><p class=price>$40</p><p>Item no: S-2041</p><ul>{cards}</ul>").into()
}

fn product_page(cards: usize) -> Workload {
    let schema =
        json!({"name": {"type": "string"}, "price": {"type": "number"}, "sku": {"type": "string", "required": false}});
    Workload { extractor: json!({"mode": "fast", "schema": schema}), job: shop(cards), answer: Value::Null }
}

fn listing(cards: usize) -> Workload {
    with(product_page(cards), "multiple", true.into())
}

fn page_for_model(cards: usize) -> Workload {
    summarising(shop(cards))
}

fn semantic(cards: usize) -> Workload {
    Workload { extractor: json!({"mode": "semantic", "query": "oak stool"}), ..product_page(cards) }
}
