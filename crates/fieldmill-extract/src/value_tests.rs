//! What is taken from a page with no model, and what is left to one.

use fieldmill_core::Reading;
use serde_json::{Value, json};

use crate::tests::{fast, json_ld, read};

/// What `auto` does not ask a model for.
fn auto(extractor: &str, html: &str) -> Value {
    let Ok(Reading::ForModel { draft, .. }) = read(&format!("mode: auto\n{extractor}"), html) else {
        panic!("nothing is for a model")
    };
    draft.map_or(Value::Null, |declared| declared.output)
}

/// What `auto` and `fast` make of one element's text.
fn converted(field: &str, keys: &str, language: &str, text: &str) -> [Value; 2] {
    let extractor = format!("schema: {{{field}: {{{keys}, x-selector: .v}}}}");
    let html = format!("<html lang='{language}'><h1>Item</h1><p class=v>{text}</p>");
    [auto(&extractor, &html), fast(&extractor, &html)].map(|output| output[field].clone())
}

#[test]
fn an_amount_with_one_reading_needs_no_model() {
    for (language, text, price) in [
        ("nb", "-kr 6,45", json!(-6.45)),
        ("pt-BR", "-R$ 2,00", json!(-2)),
        ("de", "–12,50 €", json!(-12.5)),
        ("de", "1.299,- €*", json!(1299)),
        ("de-CH", "CHF 1’299.50", json!(1299.5)),
        ("id", "Rp 150.000", json!(150_000)),
        ("mr", "₹१,२९९", json!(1299)),
        ("es-PR", "$1,299", json!(1299)),
        ("en", "KWD 12.500", json!(12.5)),
        ("en", "CA$19.99", json!(19.99)),
        ("en", "$<b>19</b><i>99</i>", json!(19.99)),
        ("en", "Price: $.75", json!(0.75)),
    ] {
        assert_eq!(converted("price", "type: number", language, text), [price.clone(), price], "{text}");
    }
    assert_eq!(converted("weight_kg", "type: number", "en", "4.5 kg")[0], 4.5);
    assert_eq!(converted("rating", "type: number", "en", "4.5 out of 5 stars")[0], 4.5);
}

#[test]
fn an_amount_with_text_that_is_not_accounted_for_is_left_to_the_model_and_never_misread() {
    for (language, text, guess) in [
        ("en", "Rp 150.000", json!(150_000)),
        ("de", "$1,299", json!(1299)),
        ("de", "1,799 €", json!(1.799)),
        ("en", "from $12 incl. tax", json!(12)),
        ("en", "$10 - $20", json!(10)),
        ("", "KWD 12.500", Value::Null),
        ("de", "- 12,50 €", Value::Null),
        ("de", "1,5 Mio. €", Value::Null),
        ("de", "12 Tausend Euro", Value::Null),
        ("pt", "R$ 3 milhões", Value::Null),
        ("es", "250 mil €", Value::Null),
        ("id", "Rp 150rb", Value::Null),
        ("ru", "5 млн ₽", Value::Null),
        ("ja", "1.5万円", Value::Null),
        ("en", "₹5 lakh", Value::Null),
        ("en", "$1-2 million", Value::Null),
        ("de", "250 TEUR", Value::Null),
        ("en", "$5 MM", Value::Null),
        ("en", "($12.50)", Value::Null),
        ("en", "$19<sup>1</sup>", Value::Null),
        ("en", "150.000", json!(150_000)),
        ("en", "99p", Value::Null),
        ("en", "50¢", Value::Null),
        ("de", "99 Cent", Value::Null),
    ] {
        assert_eq!(converted("price", "type: number", language, text), [Value::Null, guess], "{text}");
    }
}

#[test]
fn a_number_is_given_only_in_the_unit_that_its_field_names() {
    for (field, text, value) in [
        ("weight_kg", "450 g", Value::Null),
        ("weight_grams", "2 kg", Value::Null),
        ("warranty_months", "2 years", Value::Null),
        ("width_cm", "12\"", Value::Null),
        ("price_cents", "$12", Value::Null),
        ("price_usd", "€12", Value::Null),
        ("price_usd", "$12", json!(12)),
        ("revenue_millions", "$5,000,000", Value::Null),
        ("discount_percent", "$5", Value::Null),
        ("cook_minutes", "2 hours", json!(120)),
        ("cook_minutes", "45 min", json!(45)),
    ] {
        assert_eq!(converted(field, "type: number", "en", text), [value.clone(), value], "{field} {text}");
    }
    let declared = json_ld(r#"{"@type": "Product", "name": "Stool", "offers": {"price": 40, "priceCurrency": "EUR"}}"#);
    for unit in ["cents", "USD"] {
        let schema = format!("schema: {{name: string, price: {{type: number, description: Price in {unit}}}}}");
        assert_eq!(auto(&schema, &declared), json!({"name": "Stool"}));
    }
    let weighed = json_ld(r#"{"@type": "Product", "name": "Stool", "weight": {"value": 10, "unitText": "lb"}}"#);
    let weight = |unit| {
        auto(&format!("schema: {{weight: {{type: number, description: Weight in {unit}}}}}"), &weighed)["weight"]
            .clone()
    };
    assert_eq!(["kg", "lb"].map(weight), [Value::Null, json!(10)]);
    for field in ["price_cents", "price_usd"] {
        assert_eq!(auto(&format!("schema: {{name: string, {field}: number}}"), &declared), json!({"name": "Stool"}));
    }
}

#[test]
fn a_decimal_keeps_every_digit_and_is_never_other_text() {
    let decimal = |text| converted("total", "anyOf: [{type: number}, {type: string}]", "en", text)[0].clone();
    let read = ["$1,299.50", "12345678901234567.89", "on request"].map(decimal);
    assert_eq!(read, [json!(1299.5), json!("12345678901234567.89"), Value::Null]);
}

#[test]
fn a_date_is_left_to_the_model_unless_it_is_all_that_the_text_says() {
    let date = |language, text| converted("date", "type: string, format: date", language, text)[0].clone();
    for (language, text) in
        [("de", "Donnerstag, 4. März 2027, 14:30"), ("ru", "4 марта 2027 г."), ("th", "04/03/2570"), ("en", "20270304")]
    {
        assert_eq!(date(language, text), "2027-03-04", "{text}");
    }
    assert_eq!(date("en", "<time datetime=2027-03-04>03/04/2027</time>"), "2027-03-04");
    for text in ["03/04/2027", "3–5 March 2027", "1 March 2027 or 4 March 2027", "the day before 4 March 2027"] {
        assert_eq!(date("en", text), Value::Null, "{text}");
    }
}

#[test]
fn a_price_and_its_currency_come_from_the_page_s_own_offer() {
    let page = |offers: Value, shown: &str| {
        format!(
            "{}<h1>Stool</h1><p class=price>{shown}",
            json_ld(&json!({"@type": "Product", "name": "Stool", "offers": offers}).to_string())
        )
    };
    let schema = "schema: {name: string, price: number, currency: {type: string, required: false}}";
    let (own, only_name) = (json!({"name": "Stool", "price": 40, "currency": "EUR"}), json!({"name": "Stool"}));
    let (euros, dollars) =
        (json!({"price": "40.00", "priceCurrency": "EUR"}), json!({"price": 45, "priceCurrency": "USD"}));
    let listed = json!({"priceType": "https://schema.org/ListPrice", "price": 60, "priceCurrency": "USD"});
    let variants = json!([{"price": 45, "priceCurrency": "USD", "url": "/stools/?v=1"}, {"price": 40, "priceCurrency": "EUR", "url": "/stools/"}]);
    for offers in [json!({"priceSpecification": [listed, euros]}), variants, json!([euros, {"price": 40}])] {
        assert_eq!(auto(schema, &page(offers, "")), own);
    }
    let several = page(json!([dollars, euros]), "€40");
    assert_eq!([auto(schema, &several), fast(schema, &several)], [only_name.clone(), own]);
    assert_eq!(auto(schema, &page(json!({"lowPrice": 40, "highPrice": 90}), "")), only_name);
    assert_eq!(fast(schema, &page(json!([{"price": 40}, dollars]), "")), json!({"name": "Stool", "price": 40}));
    let meta = "<meta property=og:price:amount content=45><meta property=og:price:currency content=USD>";
    assert_eq!(auto(schema, &(page(json!({"price": 40}), "") + meta)), json!({"name": "Stool", "price": 40}));
    let by_month = json!({"priceSpecification": {"price": 25, "priceCurrency": "EUR", "billingDuration": 24}});
    assert_eq!(auto(schema, &page(by_month, "")), only_name);
    assert_eq!(auto(schema, &page(json!({"price": "150.000", "priceCurrency": "IDR"}), ""))["price"], Value::Null);
    assert_eq!(auto(schema, &page(json!({"price": "40.000"}), "40,00 €"))["price"], 40);
    assert_eq!(auto(schema, &format!("<h1>Stool</h1>{meta}{}", meta.replace("45", "40")))["price"], Value::Null);
    for shown in ["CA$40.00", "$40.00 CAD"] {
        assert_eq!(fast(schema, &format!("<html lang=en-US><h1>Stool</h1><p class=price>{shown}"))["currency"], "CAD");
    }
    let delivery = json!({"@type": "DeliveryChargeSpecification", "price": 5, "priceCurrency": "EUR"});
    assert_eq!(auto(schema, &page(json!({"priceSpecification": [listed, delivery]}), "")), only_name);
    let item = |price: &str| {
        format!("<div itemscope itemtype=https://schema.org/Product><h1 itemprop=name>Stool</h1>{price}</div>")
    };
    let reduced = item("<del><b itemprop=price>60</b></del><b itemprop=price>19<sup>99</sup></b>");
    assert_eq!(auto(schema, &reduced)["price"], 19.99);
    assert_eq!(auto(schema, &(page(euros, "") + &reduced)), only_name);
    assert_eq!(auto("schema: {price: {type: number, x-selector: b}}", "<p><b>$40</b> or <b>$45</b>"), Value::Null);
}

#[test]
fn no_cell_shifts_under_a_cell_that_spans_rows() {
    let table = "<table><thead><tr><th>Wood<th>Name<th>Price<tbody><tr><td rowspan=0>Oak<td>Stool<td>40<tr><td>Bench<td>90</table>";
    let by_header =
        fast("multiple: true\nselector: tbody tr\nschema: {wood: string, name: string, price: number}", table);
    assert_eq!(by_header[1], json!({"wood": "Oak", "name": "Bench", "price": 90}));
    let by_place = "multiple: true\nselector: tbody tr\nschema: {name: {type: string, required: false, x-selector: 'td:nth-child(2)'}}";
    assert_eq!(auto(by_place, table), Value::Null);
    assert_eq!(
        auto(by_place, &table.replace(" rowspan=0", "").replace("<td>Bench", "<td colspan=2>Bench")),
        Value::Null
    );
    assert_eq!(
        auto(by_place, &table.replace(" rowspan=0", "").replace("<td>Bench", "<td>Ash<td>Bench"))[1]["name"],
        "Bench"
    );
}
