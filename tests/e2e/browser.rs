//! Tabs and rendering in real Chromium, and MCP through the official client.

use fieldmill_tests::{Chromium, Mcp, Project, Site};
use serde_json::{Value, json};

use crate::column;
use crate::pages::PRODUCT;

const BUILT_BY_SCRIPT: &str = "<html><title>Shop</title><body><script>document.body.innerHTML = [['Stool', 40], ['Bench', 90]]\
    .map(([name, price]) => `<section id=${name}><h2>${name}</h2><p class=price>$${price}</p></section>`).join('')</script>";

#[test]
fn with_chromium_mcp_reads_a_live_tab_by_each_kind_of_scope_and_pages_a_handle() {
    let site = Site::start(|_| (200, BUILT_BY_SCRIPT.into()));
    let (browser, mut project) = (Chromium::open(&site.url("/")), Project::standalone());
    project.set("FIELDMILL_BROWSER__URL", &browser.url);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _context = runtime.enter();
    let mcp = runtime.block_on(Mcp::start(&project));
    let call = |tool, arguments| runtime.block_on(mcp.call(tool, arguments));
    assert_eq!(runtime.block_on(mcp.tools()), ["extract_data", "read_page", "oc_output_fetch", "extract"]);
    assert!(column(call("read_page", json!({})).unwrap()["tabs"].as_array().unwrap(), "/tabId").contains(&browser.tab));

    let outline = call("read_page", json!({"tabId": browser.tab})).unwrap()["outline"].as_str().unwrap().to_owned();
    let ref_id = outline.lines().find(|line| line.contains("#Bench")).unwrap().split(['[', ']']).nth(1).unwrap();
    let node: u64 = ref_id.split('_').nth(1).unwrap().parse().unwrap();
    let extract = |options: Value| {
        let mut arguments = json!({"tabId": browser.tab, "schema": {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number"}}}});
        arguments.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
        call("extract_data", arguments)
    };
    for scope in [json!({"selector": "#Bench"}), json!({"ref_id": ref_id}), json!({"backendNodeId": node})] {
        assert_eq!(extract(scope).unwrap()["output"], json!({"name": "Bench", "price": 90}));
    }
    for wrong in [
        json!({"selector": "#Sofa"}),
        json!({"backendNodeId": 99_999}),
        json!({"selector": "p", "ref_id": ref_id}),
        json!({"tabId": "none"}),
    ] {
        assert!(extract(wrong).is_err());
    }
    let handle = extract(json!({"multiple": true, "output_mode": "handle"})).unwrap()["handle"]["output_handle"].take();
    assert_eq!(
        call("oc_output_fetch", json!({"output_handle": handle, "offset": 1})).unwrap()["content"],
        json!([{"name": "Bench", "price": 90}])
    );
    assert!(
        extract(json!({"mode": "semantic", "query": "bench"})).unwrap()["chunk"]["text"]
            .as_str()
            .unwrap()
            .contains("$90")
    );
    assert_eq!(project.fake.bill().requests, 0);
    assert_eq!(
        call("extract", json!({"content": "Ines Rocha wrote", "schema": {"name": {"type": "string"}}})).unwrap()["output"],
        json!({"name": "Ines Rocha"})
    );
}

#[test]
fn with_chromium_rendering_is_off_until_the_settings_turn_it_on() {
    let site = Site::start(|_| (200, BUILT_BY_SCRIPT.into()));
    let (browser, mut project) = (Chromium::open(&site.url("/")), Project::standalone());
    project.set("FIELDMILL_BROWSER__URL", &browser.url).set("FIELDMILL_FETCH__PRIVATE_HOSTS", "127.0.0.1");
    project.write("product.yaml", PRODUCT);
    let job = json!({"url": site.url("/shop"), "render": true, "selector": "#Stool"}).to_string();
    assert!(project.run_with_input("run product.yaml -", &job).exits(1).stdout.contains("rendering is off"));
    project.set("FIELDMILL_BROWSER__RENDER", "true");
    assert_eq!(
        project.run_with_input("run product.yaml -", &job).json()["output"],
        json!({"name": "Stool", "price": 40, "currency": "$"})
    );
}
