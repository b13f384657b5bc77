use serde_json::json;

use super::*;

fn missing(schema: Value, output: Value, text: &str) -> Vec<String> {
    ungrounded(&leaves(Some(&Schema::new(schema).unwrap()), &output), text)
}

#[test]
fn a_value_is_found_whatever_its_spacing_case_or_spelling() {
    let text = "ACME  Tools\nGmbH, IBAN DE89 3704 0044. Am 4. März 2027: 1.299,50 € (2 100,00). 東京都港区 O’Neil";
    let locator = Locator::new(text);
    for (value, written) in [
        (json!("Acme Tools GmbH"), "ACME  Tools\nGmbH"),
        (json!("DE8937040044"), "DE89 3704 0044"),
        (json!("2027-03-04"), "4. März 2027"),
        (json!(1299.5), "1.299,50"),
        (json!("1299.50"), "1.299,50"),
        (json!(100), "100,00"),
        (json!("港区"), "港区"),
        (json!("O'Neil"), "O’Neil"),
    ] {
        assert_eq!(locator.find(&value, Spelling::Text, 0).map(|range| &text[range]), Some(written), "{value}");
    }
    for value in [json!("Tool"), json!(299.5), json!(1299), json!("2027-04-03"), json!("DE8937040045")] {
        assert_eq!(locator.find(&value, Spelling::Text, 0), None, "{value}");
    }
}

#[test]
fn copied_values_are_checked_by_default_and_others_are_not() {
    let schema = json!({"contact": {"type": "string", "format": "email"}, "phone": "string", "orderId": "string",
        "website": "string", "summary": "string", "ref_id": {"type": "string", "x-grounded": false}});
    let text = "From mary.ann@shop.example.org, (030) 123-456, order A-17, see shop.example.org.";
    let good = json!({"contact": "Mary.Ann@shop.example.org", "phone": "030123456", "orderId": "a-17",
        "website": "https://shop.example.org/", "summary": "Something else", "ref_id": "made up"});
    assert_eq!(missing(schema.clone(), good, text), [""; 0]);
    let altered =
        json!({"contact": "ann@shop.example.org", "phone": "030123457", "orderId": "A-1", "website": "shop.example"});
    assert_eq!(missing(schema, altered, text), ["/contact", "/phone", "/orderId", "/website"]);
}

#[test]
fn the_rows_of_a_table_get_their_own_spans_and_pages() {
    let parsed = ParsedDocument { page_starts: vec![0, 9], ..ParsedDocument::of("Café 2 x\nTea 2 x") };
    let output = json!([{"name": "Café", "count": 2}, {"name": "Tea", "count": 2}]);
    let spans = spans(&leaves(None, &output), &parsed.text, &parsed);
    let place = |path: &str| (spans[path].start, spans[path].end, spans[path].page);
    assert_eq!([place("/0/count"), place("/1/count")], [(5, 6, Some(1)), (13, 14, Some(2))]);
}

#[test]
fn a_value_that_is_cut_short_or_misread_is_not_grounded() {
    let text = "INV-2027-0042 of 4 March 2027 at 2:15 pm. Call 030 1234 5678. Due $1,299 (5.00, 6.50 and 7.25 paid).";
    let fields = ["code", "phone", "at", "day", "due"];
    let schema: Value =
        fields.iter().map(|name| (*name, json!({"type": ["string", "number"], "x-grounded": true}))).collect();
    let good = json!({"code": "INV-2027-0042", "phone": "030 1234 5678", "at": "2027-03-04T14:15:00", "day": "2027-03-04T00:00:00Z", "due": 1299});
    assert_eq!(missing(schema.clone(), good, text), [""; 0]);
    let bad = json!({"code": "INV-2027", "phone": "030 1234", "at": "2027-03-04T23:59:00Z", "due": 1.299});
    assert_eq!(missing(schema, bad, text), ["/code", "/phone", "/at", "/due"]);
}

fn written(value: Value, text: &str) -> Option<&str> {
    Locator::new(text).find(&value, Spelling::Text, 0).map(|range| &text[range])
}

#[test]
fn a_value_is_found_in_any_form_of_its_letters_and_digits() {
    for (value, text, span) in [
        (json!("Nordlicht Müller-Lüde"), "by Nord-\nlicht Müller-\nLüde AG", "Nord-\nlicht Müller-\nLüde"),
        (json!("Versicherung"), "Die Versiche- rung", "Versiche- rung"),
        (json!("AB-2048"), "番号：ＡＢ－２０４８", "ＡＢ－２０４８"),
        (json!("ショウジ"), "振込先 ｼｮｳｼﾞ", "ｼｮｳｼﾞ"),
        (json!("Office"), "the Ofﬁce", "Ofﬁce"),
        (json!("Hauptstraße"), "HAUPTSTRASSE 5", "HAUPTSTRASSE"),
        (json!("Işık İzmir"), "IŞIK İZMİR", "IŞIK İZMİR"),
        (json!("חיפה"), "נמצא בחיפה", "חיפה"),
        (json!("Αθήνα"), "ΑΘΗΝΑ 10", "ΑΘΗΝΑ"),
        (json!("4711"), "Nº4711¹", "4711"),
        (json!("Acme Tools Ltd"), "> from Acme®\n> Tools Ltd", "Acme®\n> Tools Ltd"),
        (json!("A-"), "grade A- this year", "A-"),
        (json!(12800), "合計　１２，８００円", "１２，８００"),
        (json!(1250), "é ١٢٥٠ ريال", "١٢٥٠"),
        (json!(0.75), "rate .75", ".75"),
    ] {
        assert_eq!(written(value, text), Some(span));
    }
    for (value, text) in [
        (json!("ABCD"), "AB-CD"),
        (json!("AB-CD"), "ABCD"),
        (json!("INV2027"), "INV-\n2027"),
        (json!("2570-03-04"), "04/03/2570"),
        (json!("1405-12-13"), "1405/12/13"),
        (json!("2009-03-04"), "令和09年3月4日"),
        (json!(1020), "10-\n20"),
        (json!(75), "rate .75"),
    ] {
        assert_eq!(written(value, text), None, "{text}");
    }
}

#[test]
fn a_number_is_found_only_with_its_own_sign() {
    for (text, is_positive, is_negative) in [
        ("Total 45.50", true, false),
        ("Total -€45.50", false, true),
        ("Saldo 45,50-", false, true),
        ("Loss (45.50)", true, true),
        ("Lamp - 45.50", true, true),
        ("40.00-45.50", true, false),
    ] {
        let found = [json!(45.5), json!(-45.5), json!("45.50")].map(|value| written(value, text).is_some());
        assert_eq!(found, [is_positive, is_negative, is_positive], "{text}");
    }
}

#[test]
fn a_date_is_found_in_ranges_compact_forms_and_other_languages_and_calendars() {
    let has = |text: &str, day: &str| written(json!(day), text).is_some();
    for text in [
        "3–5 March 2027",
        "March 3-5, 2027",
        "03.–05.03.2027",
        "vom 3. bis 5. März 2027",
        "2027年3月3日～5日",
        "03.03.-05.03.2027",
    ] {
        assert_eq!(["2027-03-03", "2027-03-05", "2027-03-04"].map(|day| has(text, day)), [true, true, false], "{text}");
    }
    for text in ["30 December – 2 January 2028", "Dec 30 to Jan 2, 2028"] {
        assert_eq!(["2027-12-30", "2028-01-02", "2028-12-30"].map(|day| has(text, day)), [true, true, false], "{text}");
    }
    for text in [
        "ref 20270304",
        "04MAR27",
        "4. maaliskuuta 2027",
        "4 Μαρτίου 2027",
        "٤ مارس ٢٠٢٧",
        "4 มีนาคม 2570",
        "令和9年3月4日",
        "1405/12/13",
    ] {
        assert_eq!(["2027-03-04", "2027-03-05"].map(|day| has(text, day)), [true, false], "{text}");
    }
}

#[test]
fn a_span_is_the_occurrence_beside_the_field_s_label() {
    let text = "Lamp 2 x 50.00 100.00\nSubtotal 100.00\nTotal net 100.00\nTotal: 100.00\nInvoice date\tDue date\n4.3.2027\t4.3.2027";
    let output = json!({"subtotal": 100, "total": 100, "dueDate": "2027-03-04", "other": 100});
    let spans = spans(&leaves(None, &output), text, &ParsedDocument::of(text));
    let before = |path: &str| text[..spans[path].start].rsplit('\n').next().unwrap();
    assert_eq!(
        ["/subtotal", "/total", "/dueDate", "/other"].map(before),
        ["Subtotal ", "Total: ", "4.3.2027\t", "Lamp 2 x 50.00 "]
    );
}

#[test]
fn a_time_is_found_in_its_own_half_of_the_day() {
    for clock in ["3:00 PM", "15:00", "3 p.m.", "15 h 00", "15時0分", "20270304T150000"] {
        let has =
            |time: &str| written(json!(format!("2027-03-04T{time}")), &format!("4 March 2027, {clock}")).is_some();
        assert_eq!(["15:00:00", "03:00:00", "15:30:00"].map(has), [true, false, false], "{clock}");
    }
    assert!(written(json!("2027-03-04T14:00:00"), "4 March 2027, 2-4pm").is_some());
}

#[test]
fn a_label_may_hold_a_rate_or_head_a_column() {
    for text in [
        "| Net | Total |\n|---|---|\n| 50.00 | 50.00",
        "Net 50.00\nTotal with 20% tax 50.00",
        "Net 50.00\nTotal\nUSD 50.00",
    ] {
        let spans = spans(&leaves(None, &json!({"total": 50})), text, &ParsedDocument::of(text));
        assert_eq!(spans["/total"].end, text.len(), "{text}");
    }
}

#[test]
fn a_span_may_stand_before_its_noun_or_under_its_object_s_name() {
    let text = "2 children, 2 adults\nShipping\nCity: Oslo\nBilling\nCity: Oslo";
    let output = json!({"adults": 2, "children": 2, "billing": {"city": "Oslo"}, "shipping": {"city": "Oslo"}});
    let spans = spans(&leaves(None, &output), text, &ParsedDocument::of(text));
    assert_eq!(
        ["/children", "/adults", "/shipping/city", "/billing/city"].map(|path| spans[path].start),
        [0, 12, 36, 55]
    );
}

#[test]
fn a_control_character_is_refused_unless_the_document_has_it() {
    let is_refused =
        |value: &str, document: &str| !control_problems(&leaves(None, &json!([value])), document).is_empty();
    assert!(
        is_refused("Caf\0e9", "Café") && is_refused("\u{c}rac{a}", r"\frac{a}") && is_refused("C:\new", "See\nC:\\new")
    );
    assert_eq!(control_problems(&leaves(None, &json!({"Caf\0e9": 1})), "Café").len(), 1);
    assert!(!is_refused("a\tb", "a\tb") && !is_refused("One line.\nAnother.", r"See C:\new"));
}
