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
    let material = Material { page_starts: vec![0, 9], ..Material::of("Café 2 x\nTea 2 x") };
    let output = json!([{"name": "Café", "count": 2}, {"name": "Tea", "count": 2}]);
    let spans = spans(&leaves(None, &output), &material.text, &material);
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
