use fastrand::Rng;
use serde_json::{Value, json};

use super::RepairKind::{self, *};
use super::decode;
use crate::Extractor;
use crate::testing::{any_value, extractor, prompted, typed_record};

fn booking() -> Extractor {
    let room = json!({"type": "object", "required": ["code", "nights"], "properties": {"code": {"type": "string"}, "nights": {"type": "integer"}}});
    extractor(json!({"schema": {
        "type": "object",
        "additionalProperties": false,
        "required": ["guest", "price", "prepaid", "plan", "rooms"],
        "properties": {
            "guest": {"type": "string"},
            "price": {"type": "number"},
            "prepaid": {"type": "boolean"},
            "plan": {"enum": ["room-only", "half_board", "A", "A-"]},
            "rooms": {"type": "array", "items": room},
            "remark": {"type": "string"},
        },
    }}))
}

const ROOMS: &str = r#"[{"code": "012", "nights": 2}]"#;
const GOOD: &str = r#"{"guest": "Ana O'Hara", "price": 1280.5, "prepaid": false, "plan": "half_board", "rooms": [{"code": "012", "nights": 2}]}"#;

fn good() -> Value {
    serde_json::from_str(GOOD).unwrap()
}

fn with(old: &str, new: &str) -> String {
    assert!(GOOD.contains(old));
    GOOD.replacen(old, new, 1)
}

fn read(extractor: &Extractor, reply: &str) -> Result<(Value, Vec<RepairKind>), String> {
    let decoded = decode(reply, extractor, &prompted(extractor))?;
    Ok((decoded.output, decoded.repairs.iter().map(|repair| repair.kind).collect()))
}

#[test]
fn what_has_one_reading_is_repaired_and_recorded() {
    let extractor = booking();
    for (reply, repair) in [
        (format!("```json\n{GOOD}\n```"), CodeFence),
        (format!("\u{feff}```\n{GOOD}```"), CodeFence),
        (format!("From the letter [1], {{briefly}}:\n```json\n{GOOD}\n```\nNote: ask if unsure."), SurroundingText),
        (format!("Here are the rooms: {GOOD}"), SurroundingText),
        (format!("{GOOD}\n\nOnce more:\n{GOOD}"), SurroundingText),
        (format!("<answer>{GOOD}</answer>"), SurroundingText),
        (format!("<think>is it {{\"price\": 3}}?</think>{GOOD}"), Thinking),
        (format!("perhaps {{\"price\": 3\n</think>\n{GOOD}"), Thinking),
        (with("2}]}", "2,},],}"), TrailingComma),
        (with("1280.5,", "1280.5, // incl. tax\n"), Comment),
        (with("1280.5,", "/* gross */ 1280.5,"), Comment),
        (with("1280.5, ", "1280.5\n"), MissingComma),
        (with("\"guest\"", "guest"), BareKey),
        (with("\"Ana O'Hara\"", r"'Ana O\'Hara'"), Quotes),
        (with("\"Ana O'Hara\"", "“Ana O'Hara”"), Quotes),
        (with("false", "False"), Literal),
        (with("1280.5", "+1280.5"), Literal),
        (with("false", "false, \"prepaid\": false"), RepeatedKey),
        (format!("{{\"result\": {GOOD}}}"), Envelope),
        (format!("{{\"booking\": {GOOD}}}"), Envelope),
        (format!("[{GOOD}]"), SingleItem),
        (with(ROOMS, &ROOMS[1..ROOMS.len() - 1]), SingleItem),
        (Value::from(GOOD).to_string(), JsonInString),
        (with(ROOMS, &Value::from(ROOMS).to_string()), JsonInString),
        (with("\"guest\"", "\"Guest\""), KeySpelling),
        (with("false", "false, \"confidence\": null"), UnknownKey),
        (with("false", "false, \"confidence\": 0.9"), UnknownKey),
        (with("2}]", "2} // sea view\n]"), Comment),
        (with("false", "false, \"remark\": null"), NullForAbsent),
        (with("half_board", " Half Board"), EnumSpelling),
        (with("false", "\"No\""), BooleanSpelling),
        (with("2}", "\"2\"}"), NumberFromText),
    ] {
        assert_eq!(read(&extractor, &reply), Ok((good(), vec![repair])), "{reply}");
    }
    for price in ["1280.5", "1280,50", "1,280.50", "1.280,50", "1 280,5", "1'280.50", "€ 1.280,50", "1280.500 USD"] {
        assert_eq!(
            read(&extractor, &with("1280.5", &format!("{price:?}"))),
            Ok((good(), vec![NumberFromText])),
            "{price}"
        );
    }
}

#[test]
fn a_repair_names_the_value_it_changed() {
    let extractor = booking();
    let decoded = decode(&with("2}", "\"2\"}"), &extractor, &prompted(&extractor)).unwrap();
    assert_eq!(decoded.repairs[0].path, "/rooms/0/nights");
}

#[test]
fn what_has_two_readings_or_none_is_asked_again() {
    let extractor = booking();
    let prices =
        ["1,280", "1.280", "12%", "1.2k", "3-4", "about 5", "", "1,28,0", "1.280.50", "(12)", "NaN", "1e3", "4.5 of 5"];
    let prices = prices.map(|price| (with("1280.5", &format!("{price:?}")), "/price"));
    for (reply, reason) in prices.into_iter().chain([
        (String::new(), "empty"),
        ("There is no booking in this text.".into(), "no JSON"),
        (format!("<think>maybe {GOOD}"), "reasoning never ends"),
        (format!("{GOOD}\nOr rather:\n{}", with("1280.5", "99")), "more than one"),
        (format!("{GOOD}\nSorry, price: 99"), "outside"),
        (format!("{GOOD}\nBetter: {{\"guest\": \"Bo"), "ends before"),
        (format!("{GOOD}, \"remark\": \"late\"}}"), "outside"),
        (format!("[{GOOD}, {GOOD}]"), "/: "),
        (format!("{{\"example\": {GOOD}}}"), "required"),
        (with("false", "false, \"price\": 99"), "two different values"),
        (with("1280.5", "1,280"), "expected a key"),
        (with("1280.5", "1200 + 80"), "expected `,`"),
        (with("1280.5", "NaN"), "expected a JSON value"),
        (with("1280.5", "123456789012345678901"), "too long"),
        (with("1280.5", "9007199254740993.5"), "too long"),
        (with("1280.5", "null"), "/price"),
        (with("2}]", "2}, ...]"), "not a JSON number"),
        (with("2}]", "2}, /* and the suite */]"), "comment"),
        (with("2}]", "2} // 3 more\n]"), "comment"),
        (with("2}]", "2}\n // the suites\n]"), "comment"),
        (with("1280.5,", "0, // not stated\n"), "comment"),
        (format!("{GOOD}\n... (truncated, 48 rooms left out)"), "doubt"),
        (format!("{GOOD}\n[12 more rooms]"), "doubt"),
        (format!("{GOOD}\nCorrection: the price is 7."), "doubt"),
        (format!("I cannot read this. The format would be {GOOD}"), "doubt"),
        (format!("Okay. <think>maybe {GOOD}</think> No idea."), "no JSON"),
        (with("2}", "2.5}"), "/rooms/0/nights"),
        (with("2}", "\"$2\"}"), "/rooms/0/nights"),
        (with("\"012\"", "12"), "/rooms/0/code"),
        (with("\"012\"", "012"), "not a JSON number"),
        (with("Ana O'Hara", "Ana \"Annie\" O'Hara"), "expected `,`"),
        (with("Ana O'Hara", r"C:\docs\new"), "backslash"),
        (with("\"Ana O'Hara\"", "“Ana\", \"remark\": \"x”"), "quotes do not match"),
        (with("half_board", "full board"), r#""room-only","half_board","A","A-""#),
        (with("half_board", "a+"), "/plan"),
        (with("false", "\"maybe\""), "/prepaid"),
        (with("false", "false, \"comment\": \"late\""), "comment"),
        (with(ROOMS, "\"012\""), "/rooms"),
        (with(ROOMS, "{}"), "/rooms"),
        (with("\"guest\": \"Ana O'Hara\", ", ""), "\"guest\" is a required"),
    ]) {
        let feedback = read(&extractor, &reply).expect_err(&reply);
        assert!(feedback.contains(reason), "{reply}\n{feedback}");
    }
}

#[test]
fn a_fragment_is_never_accepted_even_where_every_field_is_optional() {
    let address = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let extractor = extractor(
        json!({"schema": {"type": "object", "properties": {"name": {"type": "string"}, "address": address}}}),
    );
    for reply in [
        r#"{"name": "Ana" "x", "address": {"name": "Mill Lane"}}"#,
        r#"{"name": Ana, "address": {"name": "Mill Lane"}}"#,
        r#"{oops {"name": "Mill Lane"}"#,
        r#""name": "Ana", "address": {"name": "Mill Lane"}"#,
        r#"{"name": "Mill Lane"}}"#,
        "name: Ana\naddress: {\"name\": \"Mill Lane\"}",
        r#"{"name": "Ana"}, address: "#,
        r#"{"error": "nothing found"}"#,
    ] {
        assert!(read(&extractor, reply).is_err(), "{reply}");
    }
}

#[test]
fn a_key_that_the_schema_lacks_never_hides_data_or_a_failure() {
    let closed = extractor(
        json!({"schema": {"total": "number", "lines": {"type": "array", "items": {"type": "object", "properties": {"sku": "string"}}}}}),
    );
    let with_stray = |stray: &str| read(&closed, &format!(r#"{{"total": 5, "lines": [{{"sku": "a"}}], {stray}}}"#));
    for stray in
        [r#""error": "unreadable""#, r#""lines_continued": [{"sku": "b"}]"#, r#""sku": "b""#, r#""truncated": true"#]
    {
        assert!(with_stray(stray).is_err(), "{stray}");
    }
    assert_eq!(with_stray(r#""truncated": false, "language": "en""#).unwrap().1, [UnknownKey; 2]);

    let properties = json!({"title": {"type": "string"}, "due_date": {"type": "string"}});
    let schema = json!({"title": "Task", "type": "object", "required": ["title"], "properties": properties});
    let open = extractor(json!({"schema": schema}));
    assert_eq!(
        read(&open, r#"{"title": "x", "dueDate": "May"}"#),
        Ok((json!({"title": "x", "due_date": "May"}), vec![KeySpelling]))
    );
    assert_eq!(read(&open, r#"{"title": "x", "owner": "Bo"}"#), Ok((json!({"title": "x", "owner": "Bo"}), vec![])));
    for reply in
        [r#"{"title": "x", "data": {"due_date": "May"}}"#, r#"{"title": "", "error": "no task"}"#, &schema.to_string()]
    {
        assert!(read(&open, reply).unwrap_err().contains("the schema has no key"), "{reply}");
    }
}

#[test]
fn a_union_is_repaired_only_when_one_branch_can_read_it() {
    let field = |branches: Value| extractor(json!({"schema": {"x": {"anyOf": branches}}}));
    let optional_number = field(json!([{"type": "number"}, {"type": "null"}]));
    assert_eq!(read(&optional_number, r#"{"x": "1"}"#).unwrap().0, json!({"x": 1}));
    assert!(read(&field(json!([{"type": "number"}, {"type": "boolean"}])), r#"{"x": "1"}"#).is_err());
    assert_eq!(
        read(&field(json!([{"type": "number"}, {"type": "string"}])), r#"{"x": "1"}"#).unwrap().0,
        json!({"x": "1"})
    );
}

#[test]
fn without_strict_mode_a_reply_is_parsed_and_not_validated() {
    let extractor = extractor(json!({"strictMode": false, "schema": {"age": {"type": "number"}}}));
    assert_eq!(read(&extractor, "```json\n{\"age\": \"old\"}\n```"), Ok((json!({"age": "old"}), vec![CodeFence])));
    assert!(read(&extractor, "{\"age\": ").is_err());
}

#[test]
fn valid_json_decodes_unchanged() {
    let (mut rng, anything) = (Rng::with_seed(7), extractor(json!({"schema": {}})));
    for _ in 0..3000 {
        let value = any_value(&mut rng, 3);
        for reply in [value.to_string(), format!("{value:#}")] {
            assert_eq!(read(&anything, &reply), Ok((value.clone(), vec![])), "{reply}");
        }
    }
    for _ in 0..300 {
        let (schema, value) = typed_record(&mut rng, 3);
        assert_eq!(read(&extractor(json!({"schema": schema})), &value.to_string()), Ok((value, vec![])));
    }
}

#[test]
fn no_proper_prefix_of_a_record_is_accepted() {
    let mut rng = Rng::with_seed(8);
    for _ in 0..150 {
        let (schema, value) = typed_record(&mut rng, 3);
        let extractor = extractor(json!({"schema": schema}));
        for whole in [value.to_string(), format!("Here it is:\n```json\n{value:#}")] {
            for (end, _) in whole.char_indices() {
                assert!(read(&extractor, &whole[..end]).is_err(), "{}", &whole[..end]);
            }
        }
    }
}

#[test]
fn losing_a_bracket_or_a_quote_never_gives_another_record() {
    let extractor = booking();
    for (index, _) in GOOD.match_indices(['{', '}', '[', ']', '"', ':', ',']) {
        let reply = format!("{}{}", &GOOD[..index], &GOOD[index + 1..]);
        assert!(read(&extractor, &reply).ok().is_none_or(|(output, _)| output == good()), "{reply}");
    }
}

#[test]
fn hostile_replies_are_refused_without_overflowing() {
    let extractor = booking();
    for reply in ["[".repeat(1_000_000), "{\"a\":".repeat(200_000), "{a} ".repeat(200_000)] {
        assert!(read(&extractor, &reply).is_err());
    }
}

/// `FUZZ_ROUNDS` sets the number of rounds.
#[test]
fn a_mangled_reply_never_panics_and_noise_outside_its_values_never_changes_them() {
    const NOISE: [&str; 24] = [
        "{", "}", "[", "]", "\"", "'", ",", ":", "\\", "//", "/*", "*/", "#", "\n", "```", "“", "”", "<think>",
        "</think>", "é", "\\u", "null", "-", " ",
    ];
    let (extractor, mut rng) = (booking(), Rng::with_seed(11));
    // Noise goes between tokens, and not beside a number, whose sign or digits it could extend.
    let between: Vec<usize> =
        GOOD.match_indices(['{', '[', ',']).map(|(at, _)| at + 1).chain([0, GOOD.len()]).collect();
    for _ in 0..std::env::var("FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap()) {
        let mut reply = GOOD.to_owned();
        reply.insert_str(
            between[rng.usize(..between.len())],
            &(0..rng.u8(1..4)).map(|_| NOISE[rng.usize(..NOISE.len())]).collect::<String>(),
        );
        assert!(
            read(&extractor, &reply).ok().is_none_or(|(output, _)| output["rooms"].as_array().map(Vec::len) == Some(1)
                && output["price"] == 1280.5
                && output["guest"] == "Ana O'Hara"),
            "{reply}"
        );
        for _ in 0..rng.u8(1..6) {
            let start = reply.floor_char_boundary(rng.usize(..=reply.len()));
            reply.replace_range(
                start..reply.floor_char_boundary(start + rng.usize(..6)),
                NOISE[rng.usize(..NOISE.len())],
            );
        }
        assert!(
            read(&extractor, &reply)
                .ok()
                .is_none_or(|(output, _)| extractor.output_schema().unwrap().is_valid(&output)),
            "{reply}"
        );
    }
}

#[test]
fn a_decimal_is_a_number_that_keeps_every_digit() {
    let total = json!({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}, {"type": "null"}]});
    let extractor =
        extractor(json!({"schema": {"type": "object", "properties": {"total": total}}, "rules": ["total > 12.0"]}));
    let total = |written: &str| {
        read(&extractor, &format!(r#"{{"total": {written}}}"#)).map(|(output, _)| output["total"].clone())
    };
    for (written, kept) in [
        ("12.5", json!(12.5)),
        (r#""12.50""#, json!("12.50")),
        (r#""1.299,00 €""#, json!("1299.00")),
        ("12345678901234567.89", json!("12345678901234567.89")),
    ] {
        assert_eq!(total(written), Ok(kept.clone()));
        assert_eq!(extractor.broken_rules(&json!({"total": kept}), &"".into()), []);
    }
    assert_eq!(extractor.broken_rules(&json!({"total": "11.99"}), &"".into()).len(), 1);
    assert!([r#""N/A""#, r#""1,299""#, r#""-5.00""#].iter().all(|written| total(written).is_err()));
    assert!(read(&booking(), &with("1280.5", "0.1234567890123456789")).unwrap_err().contains("too long"));
}

#[test]
fn a_union_s_tag_is_never_left_out_although_it_has_a_default() {
    let record = |tag: &str, field: &str| json!({"type": "object", "required": [field], "properties": {"kind": {"const": tag, "default": tag}, field: {"type": "string"}}});
    let method = json!({"oneOf": [{"$ref": "#/$defs/Card"}, {"$ref": "#/$defs/Bank"}], "discriminator": {"propertyName": "kind"}});
    let definitions = json!({"Card": record("card", "last4"), "Bank": record("bank", "iban")});
    let extractor =
        extractor(json!({"schema": {"type": "object", "properties": {"method": method}, "$defs": definitions}}));
    assert!(read(&extractor, r#"{"method": {"kind": "bank", "iban": "DE00"}}"#).is_ok());
    assert!(read(&extractor, r#"{"method": {"kind": null, "iban": "DE00"}}"#).is_err());
    assert!(read(&extractor, r#"{"method": {"iban": "DE00"}}"#).unwrap_err().contains("lacks `kind`"));
    let wire = json!({"type": "object", "properties": {"kind": {"enum": ["sepa", "swift"], "default": "sepa"}}});
    let method = json!({"anyOf": [record("card", "last4"), wire]});
    let with_several =
        crate::testing::extractor(json!({"schema": {"type": "object", "properties": {"method": method}}}));
    assert!(read(&with_several, r#"{"method": {"iban": "DE00"}}"#).is_err());
}

#[test]
fn a_time_with_no_zone_is_named_as_such_and_has_a_format_of_its_own() {
    let start = |format: &str, value: &str| {
        let extractor = extractor(json!({"schema": {"start": {"type": "string", "format": format}}}));
        read(&extractor, &json!({"start": value}).to_string())
    };
    assert!(start("date-time", "2027-03-04T14:30:00").unwrap_err().contains("offset"));
    assert!(start("date-time-local", "2027-03-04T14:30:00").is_ok() && start("time-local", "14:30:00").is_ok());
    assert!(start("date-time-local", "2027-03-04T14:30:00Z").is_err() && start("time-local", "half past two").is_err());
}
