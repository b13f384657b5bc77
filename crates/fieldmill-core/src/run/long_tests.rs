//! Long documents, read by a model that copies what its part says.

use fastrand::Rng;
use serde_json::{Value, json};

use super::tests::{Trace, converse, reply};
use super::{Finish, Reply};
use crate::testing::extractor;
use crate::{ErrorTag, Extractor, FlagKind};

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

pub(super) fn answer(value: Value) -> Option<Reply> {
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
        assert!(result.details.parts > 1 && calls.len() <= 2 * result.details.parts, "round {round}");
        assert_eq!(result.flags, [], "round {round}");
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
    assert!(failure(&text, "Total").contains("for the chunk that starts in line "));
    assert!(failure(&text.replace("Total", "Sum"), "\0").contains("\"total\" is a required property"));
}

/// The `rows` that come of a document, when `read` gives those of each part. The parts are a few dozen rows each.
fn merged_rows(text: &str, read: impl Fn(&str) -> Vec<Value>) -> Value {
    let schema = json!({"type": "object", "required": ["rows"], "properties": {"rows": {"type": "array", "items": {"type": "object"}}}});
    let extractor = extractor(json!({"schema": schema, "chunkTokens": 700}));
    let result = converse(&extractor, &text.into(), |_, part| answer(json!({"rows": read(part)})), || true).result;
    assert!(result.details.parts > 2, "{:?}", result.error);
    assert_eq!(result.flags, []);
    result.output.unwrap()["rows"].take()
}

#[test]
fn names_inside_other_names_and_values_from_a_heading_do_not_mislead_the_seam() {
    let menu =
        [("Coffee", 3), ("Coffee large", 4), ("Tea", 3), ("Green tea", 3), ("Bagel", 2), ("Bagel with cheese", 4)];
    let read = |part: &str| {
        let row = |(name, price): (&str, &str)| json!({"shop": "The Corner House Bakery", "name": name, "price": price.parse::<u8>().unwrap()});
        part.lines().filter_map(|line| line.split_once(" $")).map(row).collect::<Vec<_>>()
    };
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let line = |row: usize| {
            let (name, price) = menu[rng.usize(..menu.len())];
            format!("{}{name} ${price}\n", if row.is_multiple_of(90) { "The Corner House Bakery\n" } else { "" })
        };
        let text: String = (0..900).map(line).collect();
        assert_eq!(merged_rows(&text, read), json!(read(&text)), "seed {seed}");
    }
}

#[test]
fn an_item_longer_than_the_usual_overlap_or_wrapped_at_the_cut_comes_out_once_and_whole() {
    let long: String =
        (0..30).map(|item| format!("Item SKU-{item}\n{}Amount {item}.5\n", "a line of terms\n".repeat(55))).collect();
    let whole_only = |part: &str| {
        let item = |text: &str| {
            Some(
                json!({"sku": text.lines().next()?, "amount": text.split_once("Amount ")?.1.trim().parse::<f64>().ok()?}),
            )
        };
        part.split("Item ").skip(1).filter_map(item).collect::<Vec<_>>()
    };
    assert_eq!(merged_rows(&long, whole_only), json!(whole_only(&long)));

    let wrapped: String =
        (0..300).map(|item| format!("* Steel bracket type {item}\nzinc plated\nand boxed\n")).collect();
    let as_far_as_seen = |part: &str| {
        part.split("* ").skip(1).map(|text| json!({"name": text.trim().replace('\n', " ")})).collect::<Vec<_>>()
    };
    assert_eq!(merged_rows(&wrapped, as_far_as_seen), json!(as_far_as_seen(&wrapped)));
}

#[test]
fn each_part_of_a_table_comes_with_its_header() {
    let rows: String = (0..900).map(|row| format!("R{row} {}\n", row % 9)).collect();
    let read = |part: &str| {
        let column = part.lines().find_map(|line| line.strip_prefix("Ref ")).unwrap_or("unknown");
        let cells = part.lines().filter_map(|line| line.split_once(' ')).filter(|(_, amount)| amount.len() == 1);
        cells.map(|(name, amount)| json!({"ref": name, column: amount})).collect::<Vec<_>>()
    };
    let text = format!("Statement\nRef credit\n{rows}");
    assert_eq!(merged_rows(&text, read), json!(read(&text)));
}

#[test]
fn a_part_without_its_list_is_asked_again_and_a_broken_rule_gets_a_second_reading() {
    let text = document(&mut Rng::with_seed(1), 60, 1000);
    let extractor = invoice(json!({"chunkTokens": 200, "rules": ["size(lines) == 60"]}));
    let mut is_first = true;
    let model = |_, part: &str| {
        let mut record = copy(part);
        if std::mem::take(&mut is_first) {
            record = json!({});
        } else if part.starts_with("Invoice") && part.len() > 400 {
            record["lines"].as_array_mut().unwrap().remove(0);
        }
        answer(record)
    };
    let Trace { result, calls, .. } = converse(&extractor, &text.as_str().into(), model, || true);
    assert!(calls[1].1.contains("\"lines\" is a required") && calls.last().unwrap().1.contains("size(lines) == 60"));
    assert_eq!(result.output.unwrap()["lines"], copy(&text)["lines"]);
}

/// The `names` of a document in which a long text stands between the lines that have them.
fn repeated_names(read: impl Fn(Vec<&str>) -> Vec<&str>) -> (Value, Vec<FlagKind>) {
    let text = ("Name Acme.\nName Beta.\n".to_owned() + &"The terms go on.\n".repeat(100)).repeat(3);
    let extractor = extractor(json!({"schema": {"names": {"type": "array", "items": "string"}}, "chunkTokens": 250}));
    let model = |_, part: &str| {
        answer(
            json!({"names": read(part.lines().filter_map(|line| line.strip_prefix("Name ")?.strip_suffix('.')).collect())}),
        )
    };
    let result = converse(&extractor, &text.into(), model, || true).result;
    (result.output.unwrap()["names"].take(), result.flags.iter().map(|flag| flag.kind).collect())
}

#[test]
fn things_that_are_named_again_count_once_and_things_that_happen_again_each_time() {
    let (names, flags) = repeated_names(|mut names| {
        names.sort_unstable();
        names.dedup();
        names
    });
    assert_eq!((names, flags), (json!(["Acme", "Beta"]), vec![FlagKind::Conflict]));
    assert_eq!(repeated_names(|names| names), (json!(["Acme", "Beta"].repeat(3)), vec![]));
}

#[test]
fn a_model_that_miscounts_an_overlap_or_will_not_answer_for_it_gets_a_flag() {
    let text = document(&mut Rng::with_seed(2), 200, 3);
    let miscounting = |_, part: &str| {
        let mut record = copy(part);
        if part.len() < 700 {
            record["lines"].as_array_mut().unwrap().insert(0, json!({"name": "widget-9"}));
        }
        answer(record)
    };
    let refusing = |_, part: &str| {
        if part.len() < 700 { Some(reply("", Finish::Refused("no".into()))) } else { answer(copy(part)) }
    };
    let (extractor, job) = (invoice(json!({"chunkTokens": 400})), text.as_str().into());
    let miscounted = converse(&extractor, &job, miscounting, || true).result;
    assert_eq!((miscounted.flags[0].kind, miscounted.flags[0].path.as_str()), (FlagKind::Merge, "/lines"));
    // A wider context is answered, and so mends the join.
    let refused = converse(&extractor, &job, refusing, || true).result;
    assert!(refused.output.unwrap()["lines"] == copy(&text)["lines"] || !refused.flags.is_empty());
}

#[test]
fn an_item_in_the_middle_of_a_chunk_must_have_its_required_fields() {
    let text = document(&mut Rng::with_seed(1), 60, 1000);
    let mut is_first = true;
    let model = |_, part: &str| {
        let mut record = copy(part);
        if std::mem::take(&mut is_first) {
            record["lines"][3] = json!({"price": 1});
        }
        answer(record)
    };
    let Trace { result, calls, .. } =
        converse(&invoice(json!({"chunkTokens": 200})), &text.as_str().into(), model, || false);
    assert!(calls[1].1.contains("/lines/3: \"name\" is a required"), "{}", calls[1].1);
    assert_eq!(result.output.unwrap()["lines"], copy(&text)["lines"]);
}

#[test]
fn the_bytes_that_are_stored_grow_as_the_document_does() {
    let stored = |items| {
        let text = document(&mut Rng::with_seed(3), items, 1000);
        converse(&invoice(json!({"chunkTokens": 3000})), &text.as_str().into(), |_, part| answer(copy(part)), || false)
            .stored_bytes
    };
    assert!(stored(20_000) < 16 * stored(2000));
}

/// The rows under headings such as "The next table lists money paid in.", each with the `side` that its heading means.
fn sided_rows(text: &str) -> Vec<Value> {
    let mut side = "debit";
    let mut rows = Vec::new();
    for line in text.lines() {
        if let Some(direction) = line.strip_prefix("The next table lists money paid ") {
            side = if direction == "in." { "credit" } else { "debit" };
        } else if let Some(reference) = line.strip_prefix("Row ") {
            rows.push(json!({"side": side, "ref": reference}));
        }
    }
    rows
}

#[test]
fn a_heading_that_no_item_quotes_still_applies_after_a_cut_in_its_preamble() {
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let mut text = String::new();
        for section in 0..12 {
            text += &format!("The next table lists money paid {}.\n", ["in", "out"][section % 2]);
            text += &"These terms apply to all of it.\n".repeat(rng.usize(25..40));
            for _ in 0..rng.usize(20..40) {
                text += &format!("Row R{}\n", rng.u32(..));
            }
        }
        assert_eq!(merged_rows(&text, sided_rows), json!(sided_rows(&text)), "seed {seed}");
    }
}

#[test]
fn a_long_item_among_short_ones_is_not_lost_by_a_model_that_lists_only_whole_items() {
    let whole_only = |part: &str| {
        let ticket = |text: &str| Some(json!({"body": text.split_once("It ends.")?.0.trim()}));
        part.split("It begins.").skip(1).filter_map(ticket).collect::<Vec<_>>()
    };
    let ticket = |number: usize| {
        let lines = if number.is_multiple_of(13) { 60 } else { 1 };
        format!(
            "It begins.\n{}It ends.\n",
            (0..lines).map(|line| format!("Line {line} of ticket {number}.\n")).collect::<String>()
        )
    };
    let text: String = (0..200).map(ticket).collect();
    assert_eq!(merged_rows(&text, whole_only), json!(whole_only(&text)));
}

#[test]
fn headings_that_read_as_sentences_are_learned_from_the_first_chunk() {
    let read = |part: &str| {
        let mut accounts = serde_json::Map::new();
        let mut open = None;
        for line in part.lines() {
            if let Some(name) = line.strip_prefix("These rows belong to ") {
                open = Some(accounts.entry(name.trim_end_matches('.')).or_insert(json!([])));
            } else if let (Some(Value::Array(rows)), Ok(number)) = (open.as_deref_mut(), line.parse::<u32>()) {
                rows.push(number.into());
            }
        }
        json!({"accounts": accounts})
    };
    let section =
        |name| format!("These rows belong to {name}.\n") + &(0..1500).map(|row| format!("{row}\n")).collect::<String>();
    let text = ["Anna", "Ben", "Cleo"].map(section).concat();
    let accounts = json!({"type": "object", "additionalProperties": {"type": "array", "items": {"type": "integer"}}});
    let schema = json!({"type": "object", "properties": {"accounts": accounts}});
    let extractor = extractor(json!({"schema": schema, "chunkTokens": 400}));
    let Trace { result, calls, .. } =
        converse(&extractor, &text.as_str().into(), |_, part| answer(read(part)), || false);
    assert_eq!((result.output, result.flags), (Some(read(&text)), Vec::new()));
    assert!(calls.len() <= 2 * result.details.parts + 4, "{} calls for {} chunks", calls.len(), result.details.parts);
}

#[test]
fn what_no_join_can_mend_is_flagged() {
    let flags = |schema: Value, text: String, read: &dyn Fn(&str) -> Value| {
        let extractor = extractor(json!({"schema": schema, "chunkTokens": 300}));
        let result = converse(&extractor, &text.into(), |_, part| answer(read(part)), || false).result;
        result.flags.iter().map(|flag| flag.kind).collect::<Vec<_>>()
    };
    let lines = |count: usize| (0..count).map(|line| format!("Row {line}\n")).collect::<String>();

    let notes = |part: &str| json!({"notes": part.split_once("Notes:\n").map(|(_, notes)| notes.trim())});
    assert_eq!(flags(json!({"notes": "string"}), format!("Notes:\n{}", lines(400)), &notes), [FlagKind::Merge]);

    let named_below = |part: &str| {
        let account = part.split_once("Total for ").map(|(_, name)| name.trim());
        let rows = part.lines().filter_map(|line| line.strip_prefix("Row "));
        json!({"rows": rows.map(|row| json!({"row": row, "account": account})).collect::<Vec<_>>()})
    };
    let rows = json!({"rows": {"type": "array", "items": {"type": "object"}}});
    assert_eq!(flags(rows, lines(400) + "Total for Anna\n", &named_below), [FlagKind::Merge]);
}
