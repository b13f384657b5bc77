use fieldmill_core::{Extractor, Failure, Job, Reading};
use fieldmill_documents::decode_html;
use fieldmill_documents::html::{Node, Page};
use serde_json::{Value, json};

use crate::read_page;

const PRODUCT: &str = "schema: {name: {type: string}, price: {type: number}, sku: {type: string, required: false}}";
const ARTICLE: &str = "schema: {title: {type: string}, author: {type: string}, date: {type: string, format: date}}";

pub(crate) fn read(extractor: &str, html: &str) -> Result<Reading<'static>, Failure> {
    let extractor = Extractor::parse(extractor, None).unwrap();
    read_page(
        Page::parse(html, Some("https://shop.example/stools/"))?,
        &extractor,
        &extractor.page_options(&Job::from("")),
    )
}

pub(crate) fn fast(extractor: &str, html: &str) -> Value {
    let mode = if extractor.contains("mode:") { "" } else { "mode: fast\n" };
    let Ok(Reading::Found(found)) = read(&format!("{mode}{extractor}"), html) else { panic!("no record") };
    found.output
}

pub(crate) fn json_ld(block: &str) -> String {
    format!("<script type='application/ld+json'>{block}</script>")
}

#[test]
fn each_block_of_json_ld_is_recovered_on_its_own() {
    let block = r#"{"@type": "Product", "name": "Oak &amp; ash", "offers": {"price": "40.50"}}"#;
    for damaged in [
        format!("//<![CDATA[\n{block}\n//]]>"),
        format!("<!--{block}-->"),
        format!("{block};"),
        block.replace("Oak ", "Oak\n"),
        block.replace("}}", "},}"),
    ] {
        assert_eq!(
            fast(PRODUCT, &(json_ld("{broken") + &json_ld(&damaged))),
            json!({"name": "Oak & ash", "price": 40.5}),
            "{damaged}"
        );
    }
}

#[test]
fn the_main_entity_wins_over_the_site_its_breadcrumbs_and_related_products() {
    let product = |name: &str, price: u32| json!({"@type": "Product", "name": name, "offers": {"price": price}});
    let graph = json!({"@graph": [{"@type": "Organization", "name": "Lind"}, {"@type": "BreadcrumbList", "name": "Home"}, product("Pine bench", 90), product("Oak stool", 40)]});
    assert_eq!(
        fast(PRODUCT, &format!("{}<h1>Oak stool</h1>", json_ld(&graph.to_string()))),
        json!({"name": "Oak stool", "price": 40})
    );
}

#[test]
fn microdata_rdfa_and_opengraph_fill_the_same_schema() {
    for html in [
        "<div itemscope itemtype='https://schema.org/Product'><b itemprop=name>Stool</b><p itemprop=offers itemscope><meta itemprop=price content=40></p></div>",
        "<div vocab='https://schema.org/' typeof=Product><b property=name>Stool</b><p property=offers typeof=Offer><i property=price>40</i></p></div>",
        "<meta property=og:title content=Stool><meta property=product:price:amount content=40>",
    ] {
        assert_eq!(fast(PRODUCT, html), json!({"name": "Stool", "price": 40}), "{html}");
    }
}

#[test]
fn a_layout_gives_the_current_price_in_the_page_s_language() {
    let html = "<html lang=de><h1>Hocker</h1><del class=price>1.499,00 €</del><p class=price>1.299 €</p><p>zzgl. Versand 4,90 €</p>\
        <p>Artikelnummer: H-2041</p><div class=related><p class=price>20,00 €</p></div>";
    assert_eq!(fast(PRODUCT, html), json!({"name": "Hocker", "price": 1299, "sku": "H-2041"}));
}

#[test]
fn an_article_s_byline_outranks_the_site_s_name() {
    let html = "<meta property=og:site_name content='Valley Post'><meta name=author content='Valley Post'>\
        <h1>The bridge opens again</h1><p>By Mara Voss | 3 March 2026</p><p>It was shut on 1 May 2024.</p>";
    assert_eq!(
        fast(ARTICLE, html),
        json!({"title": "The bridge opens again", "author": "Mara Voss", "date": "2026-03-03"})
    );
}

#[test]
fn a_listing_has_all_of_the_real_items_and_none_of_the_navigation() {
    let menu: String = (0..90).map(|number| format!("<li><a href='/c{number}'>Category {number}</a>")).collect();
    let cards: String = (1..=70)
        .map(|number| format!("<li class=card><h3>Stool {number}</h3><span class=price>${number}</span>"))
        .collect();
    let rows: String = (1..=70).map(|number| format!("<tr><td>${number}<td>oak<td>Stool {number}")).collect();
    let wanted: Value = (1..=70).map(|number| json!({"name": format!("Stool {number}"), "price": number})).collect();
    for items in [format!("<ul>{cards}</ul>"), format!("<table><tr><th>Price<th>Wood<th>Name{rows}</table>")] {
        assert_eq!(fast(&format!("{PRODUCT}\nmultiple: true"), &format!("<ul>{menu}</ul>{items}")), wanted);
    }
}

#[test]
fn selectors_labels_nesting_and_addresses_are_followed() {
    let schema = "mode: standard\nschema: {type: object, properties: {weight: {type: number}, photo: {type: string, format: uri, x-selector: .shot},\
        reviews: {type: array, x-selector: .review, items: {type: object, properties: {stars: {type: integer, x-selector: b}}}}}}";
    let html = "<dl><dt>Weight<dd>4.5</dl><img class=shot src=a.png><p class=review><b>5</b><p class=review><b>3</b>";
    assert_eq!(
        fast(schema, html),
        json!({"weight": 4.5, "photo": "https://shop.example/stools/a.png", "reviews": [{"stars": 5}, {"stars": 3}]})
    );
}

#[test]
fn a_block_page_gives_nothing_and_a_deep_page_is_refused() {
    assert_eq!(fast(PRODUCT, "<title>Access Denied</title><h1>Access Denied</h1>"), Value::Null);
    assert!(read(PRODUCT, &"<div>".repeat(200_000)).is_err());
    assert!(read(&format!("{PRODUCT}\nselector: '#none'"), "<p>text").is_err());
}

#[test]
fn semantic_mode_ranks_any_script_and_keeps_to_its_bound() {
    let filler = "<h2>Other</h2><p>Nothing of interest stands in this paragraph at all.</p>".repeat(300);
    let html = format!("{filler}<h2>配送</h2><p>東京への送料は無料です。</p>{filler}");
    let Ok(Reading::Passages(chunk)) = read("mode: semantic\nquery: 送料\nmaxChars: 200", &html) else {
        panic!("no chunk")
    };
    assert!(chunk.text.contains("送料は無料") && chunk.text.chars().count() <= 200, "{}", chunk.text);
}

#[test]
fn a_page_is_read_in_its_own_encoding() {
    assert!(decode_html(b"<meta charset=windows-1251><p>\xd1\xf2\xf3\xeb", None).ends_with("Стул"));
}

#[test]
fn passing_over_scripts_loses_no_text() {
    for opener in [
        "<!-- <script> -->",
        "<p title='<style>'></p>",
        "<svg><style/></svg>",
        "<script><!--<script></script>--></script>",
        "<script data-a='>'>x</script>",
    ] {
        let page =
            Page::parse(&format!("<body>{opener}<p>kept</p><script>a('</style>')</script><style>b</style>"), None)
                .unwrap();
        assert_eq!(page.root().text(), "kept", "{opener}");
    }
}

#[test]
fn an_old_price_counts_only_while_there_is_no_new_one() {
    let page = |other: &str| {
        format!(
            "<h1>Stool</h1><div><span class=price-old>$40</span> {other}</div><div><h3><a href=/b>Bench</a></h3><p class=price>$90</p></div>"
        )
    };
    let price = |other| fast(PRODUCT, &page(other))["price"].clone();
    assert_eq!([price("<span class=price>$35</span>"), price("<span class=price-tax>$33</span>")], [35, 40]);
}

fn price_of(html: &str) -> Value {
    fast("schema: {price: {type: number, required: false}}", html)["price"].clone()
}

#[test]
fn a_declared_price_has_a_decimal_point_unless_the_page_shows_it_as_thousands() {
    let page = |declared: &str, shown: &str| {
        let product = json!({"@type": "Product", "name": "Stuhl", "offers": {"price": declared}});
        price_of(&format!("<html lang=de>{}<h1>Stuhl</h1><p>{shown} €", json_ld(&product.to_string())))
    };
    assert_eq!([page("49.900", "49,90"), page("1.799", "1.799,00"), page("1.799", "1 799")], [49.9, 1799.0, 1799.0]);
}

#[test]
fn a_shown_price_is_read_whole_or_not_at_all() {
    for (shown, price) in [
        ("<s>$15.00</s> $12.00", json!(12)),
        ("Was $15.00 Now $12.00", json!(12)),
        ("1 049€90", json!(1049.9)),
        ("１２，８００円", json!(12800)),
        ("£1.2m", Value::Null),
        ("$3 million", Value::Null),
    ] {
        assert_eq!(price_of(&format!("<h1>Sofa</h1><p class=price>{shown}</p>")), price, "{shown}");
    }
}

#[test]
fn tables_are_read_with_two_header_rows_side_by_side_and_with_their_signs() {
    let listing = |fields: &str, rows: &str| {
        fast(
            &format!("multiple: true\nschema: {{type: object, properties: {{{fields}}}}}"),
            &format!("<table>{rows}</table>"),
        )
    };
    let grouped = "<tr><th rowspan=2>Team<th colspan=2>Home<th colspan=2>Away<tr><th>Won<th>Lost<th>Won<th>Lost<tr><td>Reds<td>5<td>1<td>3<td>2";
    assert_eq!(
        listing("team: {type: string}, away_won: {type: integer}, lost: {type: integer}", grouped),
        json!([{"team": "Reds", "away_won": 3}])
    );
    let plans = "<tr><th><th>Basic<th>Pro<tr><th>Price<td>$5<td>$15";
    assert_eq!(
        listing("name: {type: string}, price: {type: number}", plans),
        json!([{"name": "Basic", "price": 5}, {"name": "Pro", "price": 15}])
    );
    let signed =
        "<tr><th>Key<th>Change<tr><td>a<td>45.50-<tr><td>b<td>(0.4)<tr><td>c<td>1½<tr><td>d<td>7<sup>[1]</sup>";
    let changes: Vec<Value> = listing("key: {type: string}, change: {type: number}", signed)
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["change"].clone())
        .collect();
    assert_eq!(json!(changes), json!([-45.5, null, null, 7]));
}

#[test]
fn recipes_jobs_and_questions_fill_fields_with_everyday_names() {
    let steps = json!([{"@type": "HowToSection", "name": "Batter", "itemListElement": [{"@type": "HowToStep", "name": "Mix", "text": "Mix it all."}]}]);
    let recipe = json!({"@type": "Recipe", "cookTime": "PT1H5M", "prepTime": "PT1H", "recipeYield": "4 servings", "recipeInstructions": steps});
    let fields = "schema: {steps: {type: array, items: string}, cook_minutes: integer, servings: integer, prepTime: {type: integer, required: false}}";
    assert_eq!(
        fast(fields, &json_ld(&recipe.to_string())),
        json!({"steps": ["Mix it all."], "cook_minutes": 65, "servings": 4})
    );
    let job = json!({"@type": "JobPosting", "jobLocation": {"address": {"addressLocality": "Leeds"}}, "baseSalary": {"value": {"minValue": 9, "maxValue": 12}}});
    let fields = "schema: {city: string, salary: {type: object, properties: {min: number, max: number}}}";
    assert_eq!(fast(fields, &json_ld(&job.to_string())), json!({"city": "Leeds", "salary": {"min": 9, "max": 12}}));
    let questions = json!({"@type": "FAQPage", "mainEntity": [{"@type": "Question", "name": "Why?", "acceptedAnswer": {"text": "So."}}]});
    let fields = "multiple: true\nschema: {question: string, answer: string}";
    assert_eq!(fast(fields, &json_ld(&questions.to_string())), json!([{"question": "Why?", "answer": "So."}]));
}

#[test]
fn a_date_s_label_says_which_date_it_is() {
    let dates = |html: &str| {
        fast(
            "schema: {date: {type: string, format: date}, modified: {type: string, format: date}}",
            &format!("<h1>Bridge</h1>{html}"),
        )
    };
    assert_eq!(
        dates("<p>Updated 9 March 2026 · Published 5 March 2026"),
        json!({"date": "2026-03-05", "modified": "2026-03-09"})
    );
    assert_eq!(dates("<dl><dt>Closing date<dd>3 May 2026</dl>"), json!({}));
}

#[test]
fn misnested_markup_gives_the_tree_that_a_browser_makes() {
    fn outline(node: Node<'_>) -> String {
        let class = node.attr("class").map(|class| format!(".{class}")).unwrap_or_default();
        format!("{}{class}({})", node.name(), node.children().map(outline).collect::<String>())
    }
    let body = |html: &str| outline(Page::parse(html, None).unwrap().root().find("body").next().unwrap());
    assert_eq!(body("<b class=x>1<p>2</b>3</p>"), "body(b.x()p(b.x()))");
    assert_eq!(body("<table><i class=a class=b>stray</i><tr><td>cell</table>"), "body(i.a()table(tbody(tr(td()))))");
    assert_eq!(body("text<body class=late><template><p></p></template>"), "body.late(template())");
    // Only three like tags are opened again in each paragraph, so this stays shallow.
    assert!(body(&"<p><font class=f>text".repeat(2000)).ends_with("p(font.f(font.f(font.f(font.f())))))"));
}
