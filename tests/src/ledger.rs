//! A long document of items, its extractor, and a model that lists the items that it is shown.

use serde_json::{Value, json};

use crate::{Act, Call};

pub const EXTRACTOR: &str = "\
model: cheap
chunkTokens: 1500
schema:
  type: object
  required: [number, lines]
  properties:
    number: {type: string}
    lines: {type: array, items: {type: object, required: [code], properties: {code: {type: string}}}}
";

pub fn codes(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("ITEM-{number:04}")).collect()
}

pub fn line(code: &str) -> String {
    format!("{code} steel bracket, zinc plated, 4 at 2.50")
}

pub fn text(items: usize) -> String {
    let lines: Vec<String> = codes(items).iter().map(|code| line(code)).collect();
    format!("Invoice INV-77\n{}\n", lines.join("\n"))
}

pub fn read(call: &Call) -> Act {
    let words = || call.document.split_whitespace();
    let lines: Vec<Value> =
        words().filter(|word| word.starts_with("ITEM-")).map(|code| json!({"code": code})).collect();
    Act::text(json!({"number": words().find(|word| word.starts_with("INV-")), "lines": lines}).to_string())
}
