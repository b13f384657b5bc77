//! Tabs and rendering in real Chromium, and MCP through the official client.

use std::process::Stdio;

use fieldmill_tests::{Chromium, Project, Site};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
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
    let mut server = tokio::process::Command::from(project.command("mcp"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let client = runtime.block_on(().serve((server.stdout.take().unwrap(), server.stdin.take().unwrap()))).unwrap();
    let call = |tool: &'static str, arguments: Value| {
        let result = runtime
            .block_on(
                client
                    .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments.as_object().unwrap().clone())),
            )
            .unwrap();
        (result.is_error == Some(true), result.structured_content.unwrap())
    };
    let tools: Vec<_> = runtime.block_on(client.list_all_tools()).unwrap().into_iter().map(|tool| tool.name).collect();
    assert_eq!(tools, ["extract_data", "read_page", "oc_output_fetch", "extract"]);
    assert!(column(call("read_page", json!({})).1["tabs"].as_array().unwrap(), "/tabId").contains(&browser.tab));

    let outline = call("read_page", json!({"tabId": browser.tab})).1["outline"].as_str().unwrap().to_owned();
    let ref_id = outline.lines().find(|line| line.contains("#Bench")).unwrap().split(['[', ']']).nth(1).unwrap();
    let node: u64 = ref_id.split('_').nth(1).unwrap().parse().unwrap();
    let extract = |options: Value| {
        let mut arguments = json!({"tabId": browser.tab, "schema": {"type": "object", "properties": {"name": {"type": "string"}, "price": {"type": "number"}}}});
        arguments.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
        call("extract_data", arguments)
    };
    for scope in [json!({"selector": "#Bench"}), json!({"ref_id": ref_id}), json!({"backendNodeId": node})] {
        assert_eq!(extract(scope).1["output"], json!({"name": "Bench", "price": 90}));
    }
    for wrong in [
        json!({"selector": "#Sofa"}),
        json!({"backendNodeId": 99_999}),
        json!({"selector": "p", "ref_id": ref_id}),
        json!({"tabId": "none"}),
    ] {
        assert!(extract(wrong).0);
    }
    let handle = extract(json!({"multiple": true, "output_mode": "handle"})).1["handle"]["output_handle"].take();
    assert_eq!(
        call("oc_output_fetch", json!({"output_handle": handle, "offset": 1})).1["content"],
        json!([{"name": "Bench", "price": 90}])
    );
    assert!(
        extract(json!({"mode": "semantic", "query": "bench"})).1["chunk"]["text"].as_str().unwrap().contains("$90")
    );
    assert_eq!(project.fake.bill().requests, 0);
    assert_eq!(
        call("extract", json!({"content": "Ines Rocha wrote", "schema": {"name": {"type": "string"}}})).1["output"],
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
