//! Fetching pages, asking a model only for what they do not declare, and handles.

use fieldmill_tests::{Project, Server, Site};
use serde_json::{Value, json};

use crate::column;

pub const PRODUCT: &str = include_str!("../../examples/product.yaml");

fn product_page(price: u32) -> String {
    let declared = json!({"@type": "Product", "name": "Oak stool", "offers": {"price": price}});
    format!("<html><script type='application/ld+json'>{declared}</script><h1>Oak stool</h1><p>Made by Lind.</p></html>")
}

fn write_urls(project: &Project, site: &Site, paths: &[&str]) {
    project.write("product.yaml", PRODUCT);
    project.write(
        "in.jsonl",
        paths.iter().map(|path| format!("{}\n", json!({"id": path, "url": site.url(path)}))).collect::<String>(),
    );
}

#[test]
fn fetching_obeys_robots_waits_out_errors_and_guards_every_redirect() {
    let site = Site::start(|visit| match visit.path.as_str() {
        "/robots.txt" => (200, "User-agent: *\nDisallow: /private".into()),
        "/busy" if visit.seen < 2 => ([429, 503][visit.seen], String::new()),
        "/gone" => (410, String::new()),
        "/moved" => (302, "/stool".into()),
        // The same server, under a name that the settings do not allow.
        "/inside" => (
            302,
            format!("http://{}/secret", visit.headers["host"].to_str().unwrap().replace("127.0.0.1", "localhost")),
        ),
        "/large" => (200, "x".repeat(100_000)),
        _ => (200, product_page(40)),
    });
    let project = Project::standalone();
    write_urls(&project, &site, &["/busy", "/gone", "/inside", "/large", "/moved", "/private"]);
    assert_eq!(
        (column(&project.run("run product.yaml in.jsonl").exits(1).rows(), "/error/tag"), site.visits().len()),
        (vec!["FetchError".to_owned(); 6], 0)
    );

    project.settings("[fetch]\nprivate_hosts = '127.0.0.1'\nrequests_per_minute = 60000\nmax_bytes = 50000\nuser_agent = 'stools/1'\nheaders = {x-team = 'oak'}");
    let rows = project.run("run product.yaml in.jsonl").exits(1).rows();
    assert_eq!(
        column(&rows, "/error/tag"),
        ["", "FetchError", "FetchError", "DocumentTooLargeError", "", "FetchError"]
    );
    for visit in site.visits() {
        assert!(
            !["/private", "/secret"].contains(&&*visit.path)
                && visit.headers["user-agent"] == "stools/1"
                && visit.headers["x-team"] == "oak"
        );
    }
    assert_eq!(project.fake.bill().requests, 0);
}

#[test]
fn auto_asks_only_for_what_is_not_declared_and_caches_by_content() {
    let site = Site::start(|visit| (200, product_page(if visit.seen < 3 { 40 } else { 45 })));
    let project = Project::standalone();
    project.settings("[fetch]\nprivate_hosts = '127.0.0.1'");
    write_urls(&project, &site, &["/stool"]);
    project.fake.always(r#"{"brand": "Lind"}"#);
    let run = |fields: &str| {
        project.write(
            "auto.yaml",
            format!("mode: auto\ncache: 1h\nschema: {{name: {{type: string}}, price: {{type: number}}{fields}}}"),
        );
        let result = project.run("run auto.yaml in.jsonl").exits(0).json();
        (result["output"].clone(), result["sources"]["/brand"].clone(), project.fake.bill().calls)
    };
    assert_eq!(run(""), (json!({"name": "Oak stool", "price": 40}), Value::Null, 0));
    for (price, calls) in [(40, 1), (40, 1), (45, 2)] {
        assert_eq!(
            run(", brand: {type: string}"),
            (json!({"name": "Oak stool", "price": price, "brand": "Lind"}), json!("model"), calls)
        );
    }
    assert_eq!(project.fake.calls()[0].schema().unwrap()["required"], json!(["brand"]));
}

#[test]
fn a_listing_behind_a_handle_is_paged_exported_whole_and_lasts_as_long_as_its_batch() {
    let project = Project::fleet();
    project.write("list.yaml", format!("{PRODUCT}multiple: true\noutput_mode: auto\noutput_inline_limit_bytes: 500\n"));
    project.write(
        "shop.html",
        format!(
            "<table><tr><th>Name<th>Price{}</table>",
            (1..=300).map(|number| format!("<tr><td>Stool {number}<td>${number}")).collect::<String>()
        ),
    );
    let local = project.run("run list.yaml shop.html").exits(0).json();
    let whole = project.run(&format!("output {}", local["handle"]["output_handle"].as_str().unwrap())).exits(0).json();
    assert_eq!((&local["output"], &whole[299]["name"]), (&Value::Null, &json!("Stool 300")));

    std::fs::remove_dir_all(project.path(".data")).unwrap();
    let (_worker, server) = (project.worker(), Server::start(&project));
    project.run("submit list.yaml shop.html --batch b --wait").exits(0);
    let path = format!("/v1/handles/{}?offset=290", local["handle"]["output_handle"].as_str().unwrap());
    assert_eq!((&server.get(&path)["content"][9], &project.results("b")[0]["output"]), (&whole[299], &whole));
    project.run("delete b").exits(0);
    server.call(&format!("GET {path}"), Value::Null, 404);
}
