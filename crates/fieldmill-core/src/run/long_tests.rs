//! Long documents, read by a model that copies what its part says.

use fastrand::Rng;
use serde_json::{Value, json};

use super::tests::{Trace, converse, reply};
use super::{Finish, Reply};
use crate::testing::extractor;
use crate::{ErrorTag, Extractor};

fn invoice(mut keys: Value) -> Extractor {
    let line =
        json!({"type": "object", "properties": {"name": "string", "price": {"type": "integer", "required": false}}});
    keys["schema"] = json!({"number": "string", "total": "integer", "lines": {"type": "array", "items": line}});
    extractor(keys)
}

/// Reads `Invoice X`, `Total N`, and `Item NAME` with `costs N` on the next line.
fn copy(text: &str) -> Value {
    let mut record = json!({"lines": []});
    let mut lines = text.lines().filter(|line| !line.is_empty()).peekable();
    while let Some(line) = lines.next() {
        match line.split_once(' ') {
            Some(("Invoice", number)) => record["number"] = number.into(),
            Some(("Total", total)) => record["total"] = total.parse::<u32>().unwrap().into(),
            Some(("Item", name)) => {
                let mut item = json!({"name": name});
                if let Some(price) = lines.peek().and_then(|line| line.strip_prefix("costs ")) {
                    item["price"] = price.parse::<u32>().unwrap().into();
                }
                record["lines"].as_array_mut().unwrap().push(item);
            }
            _ => {}
        }
    }
    record
}

fn answer(value: Value) -> Option<Reply> {
    Some(reply(&value.to_string(), Finish::Complete))
}

/// With few `names`, many neighbours are true duplicates.
fn document(rng: &mut Rng, items: usize, names: usize) -> String {
    let item = |_| {
        let name = rng.usize(..names);
        format!("Item widget-{name}\ncosts {}\n{}", name % 7, ["", "", "\n", "page 1 of 2\n"][rng.usize(..4)])
    };
    format!("Invoice A-1\n{}Total 99\n", (0..items).map(item).collect::<String>())
}

#[test]
fn lists_lose_and_repeat_nothing_at_the_seams_however_often_the_run_is_restored() {
    let mut rng = Rng::with_seed(5);
    for round in 0..90 {
        let text = document(&mut rng, 150, [1, 3, 1000][round % 3]);
        let extractor = invoice(json!({"chunkTokens": rng.u32(100..400)}));
        let Trace { result, calls, .. } =
            converse(&extractor, &text.as_str().into(), |_, part| answer(copy(part)), || rng.bool());
        assert_eq!(result.output.unwrap()["lines"], copy(&text)["lines"], "round {round}");
        assert!(result.details.parts > 1 && calls.len() == result.details.parts);
    }
}

#[test]
fn an_overflow_or_a_reply_that_cannot_fit_leads_to_smaller_parts() {
    let text = document(&mut Rng::with_seed(1), 400, 1000);
    let overflowing = |_, part: &str| answer(copy(part)).filter(|_| part.len() < 2000);
    let cut_off = |_, part: &str| overflowing(0, part).or(Some(reply(r#"{"lines": [{"na"#, Finish::CutOff)));
    let (extractor, job) = (invoice(json!({})), text.as_str().into());
    for trace in [converse(&extractor, &job, overflowing, || false), converse(&extractor, &job, cut_off, || false)] {
        assert_eq!(trace.result.output.unwrap()["lines"], copy(&text)["lines"]);
    }
    let hopeless = converse(&extractor, &job, |_, _| None, || false);
    assert!(hopeless.result.error.unwrap().tag == ErrorTag::DocumentTooLargeError && hopeless.calls.len() < 8);
}

#[test]
fn parts_that_disagree_are_settled_and_reported() {
    let text = format!("Total 10\n{}", document(&mut Rng::with_seed(1), 60, 1000));
    let model = |_, part: &str| answer(if part.starts_with("`total`") { json!({"total": 99}) } else { copy(part) });
    let Trace { result, calls, .. } = converse(&invoice(json!({"chunkTokens": 200})), &text.into(), model, || true);
    assert!(calls.last().unwrap().1.contains("gave 10, from: …Total 10 Invoice A-1"), "{calls:?}");
    assert_eq!(json!(result.details.conflicts), json!([{"path": "/total", "values": [10, 99]}]));
    assert_eq!(result.output.unwrap()["total"], 99);
}

#[test]
fn a_partial_record_is_never_reported_as_whole() {
    let text = document(&mut Rng::with_seed(1), 60, 1000);
    let extractor = invoice(json!({"chunkTokens": 200}));
    let failure = |text: &str, broken: &str| {
        let model = |_, part: &str| answer(if part.contains(broken) { json!({"lines": 5}) } else { copy(part) });
        let result = converse(&extractor, &text.into(), model, || false).result;
        assert_eq!(result.output, None);
        result.error.unwrap().message
    };
    assert!(failure(&text, "Total").contains("for part 3 of the document"));
    assert!(failure(&text.replace("Total", "Sum"), "\0").contains("\"total\" is a required property"));
}
