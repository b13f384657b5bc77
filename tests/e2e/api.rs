//! The HTTP API, and the console in real Chromium.

use std::io::{BufRead, BufReader, Write};

use fieldmill_tests::{Act, Chromium, Project, Server, TICKET_EXTRACTOR, http};
use serde_json::{Value, json};

use crate::column;

const TOKEN: &str = "a-token-of-some-length";

fn extractor() -> Value {
    json!({"model": "cheap", "maxRetries": 0, "schema": {"topic": {"enum": ["billing"]}, "summary": {"type": "string"}}})
}

#[test]
fn a_batch_s_whole_life_runs_through_the_api() {
    let project = Project::fleet();
    project.fake.behave(|call| if call.ticket() == Some(3) && call.model == "m" { Act::invalid() } else { Act::Valid });
    let (_worker, server) = (project.worker(), Server::start(&project));
    server.call("PUT /v1/extractors/tickets", extractor(), 200);
    assert_eq!(server.get("/v1/extractors")[0]["id"], "tickets");
    assert_eq!(server.call("PATCH /v1/batches/b", json!({"budgetUsd": 5, "priority": 1}), 200)["budgetUsd"], 5.0);
    assert_eq!(server.call("POST /v1/batches/b/pause", Value::Null, 200)["state"], "paused");

    let mut events = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    write!(events, "GET /v1/events?batch=b HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let mut events = BufReader::new(events).lines().map(Result::unwrap);
    assert!(events.next().unwrap().contains("200"));

    let jobs = json!({"extractor": "tickets", "jobs": (0..5).map(|number| json!({"id": number, "content": format!("ticket {number} ")})).collect::<Vec<_>>()});
    assert!(
        server.call(
            "POST /v1/batches/b/jobs",
            json!({"extractor": "tickets", "jobs": [{"content": "a"}, {"contnet": "b"}]}),
            400
        )["error"]
            .as_str()
            .unwrap()
            .starts_with("jobs[1]")
    );
    assert_eq!([0, 1].map(|_| server.call("POST /v1/batches/b/jobs", jobs.clone(), 200)["new"].take()), [5, 0]);
    let load = server.get("/v1/load");
    assert_eq!((&load["paused"], &load["desiredWorkers"]), (&json!(5), &json!(0)));
    server.call("POST /v1/batches/b/resume", Value::Null, 200);
    assert!(events.any(|line| line.starts_with("data: ") && line.contains("run_end")));
    project.until_finished("b", 5);

    assert_eq!(
        (&server.get("/v1/dead-letters/causes")[0]["count"], &server.get("/v1/dead-letters?batch=b")[0]["job"]["id"]),
        (&json!(1), &json!("3"))
    );
    assert_eq!(server.call("POST /v1/dead-letters/replay?batch=b", json!({"model": "other"}), 200)["replayed"], 1);
    project.status_when("b", |status| status["succeeded"] == 5);
    let (mut after, mut rows) = ("0".to_owned(), Vec::new());
    while let page = server.get(&format!("/v1/batches/b/results?limit=2&after={after}"))
        && page["results"] != json!([])
    {
        rows.extend(page["results"].as_array().unwrap().clone());
        after = page["next"].as_str().unwrap().into();
    }
    assert_eq!(column(&rows, "/status"), ["success"; 5]);
    let status = server.call("PATCH /v1/batches/b", json!({"budgetUsd": null}), 200);
    assert_eq!((&status["budgetUsd"], &status["priority"]), (&Value::Null, &json!(1)));
    project.fake.bill().assert_equals([&status["usage"]]);
    server.call("DELETE /v1/batches/b", Value::Null, 200);
    server.call("GET /v1/batches/b", Value::Null, 404);
}

#[test]
fn other_pages_cannot_drive_the_api_and_other_addresses_need_a_token() {
    let mut project = Project::standalone();
    let job = json!({"content": "ticket 1 ", "extractor": extractor()}).to_string();
    let status = |server: &Server, header: &str| http(server.port, "POST /v1/extract", &[header], &job).unwrap().0;
    let open = Server::start(&project);
    assert_eq!(
        [
            "Origin: http://shop.example",
            "Origin: null",
            "Host: shop.example",
            "Sec-Fetch-Site: same-site",
            "Accept: */*"
        ]
        .map(|header| status(&open, header)),
        [403, 403, 403, 403, 200]
    );
    open.call("GET /v1/batches", Value::Null, 503);

    project.set("FIELDMILL_SERVER__LISTEN", "0.0.0.0:0").run("serve").exits(2).says("needs a token");
    let guarded = Server::start(project.set("FIELDMILL_SERVER__TOKEN", TOKEN));
    assert_eq!(
        ["Accept: */*", "Authorization: Bearer guess", &format!("Authorization: Bearer {TOKEN}")]
            .map(|header| status(&guarded, header)),
        [401, 401, 200]
    );
    assert_eq!(project.fake.bill().calls, 2);
}

#[test]
fn with_chromium_the_console_pauses_shows_sources_as_text_and_replays() {
    let project = Project::fleet();
    project.write("ticket.yaml", format!("{TICKET_EXTRACTOR}spans: true\nincludeText: true\nmaxRetries: 0\n"));
    project.write(
        "in.jsonl",
        [
            json!({"id": "<b>1", "content": "😀 <img src=x onerror=alert(1)> card lost"}),
            json!({"id": 2, "content": "bad"}),
        ]
        .map(|row| format!("{row}\n"))
        .concat(),
    );
    project.fake.behave(|call| {
        if call.document == "bad" && call.seen == 0 {
            Act::invalid()
        } else {
            Act::text(r#"{"topic": "bug", "summary": "card lost"}"#)
        }
    });
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let server = Server::start(&project);
    let mut page = Chromium::open(&format!("http://127.0.0.1:{}/", server.port));
    page.click("Pause");
    project.status_when("b", |status| status["state"] == "paused");
    let _worker = project.worker();
    page.click("Resume");
    page.until_it_shows("2 of 2");
    page.click("b");
    page.until_it_shows("<img src=x onerror=alert(1)>");
    assert_eq!(
        page.evaluate("[document.querySelector('mark').textContent, document.querySelectorAll('img, b').length]"),
        json!(["card lost", 0])
    );
    page.click("Dead letters");
    page.until_it_shows("OutputValidationError");
    page.click("Replay tag");
    project.status_when("b", |status| status["succeeded"] == 2);
}

#[test]
fn with_chromium_the_console_asks_for_the_token_and_tries_an_extractor_with_no_broker() {
    let mut project = Project::standalone();
    project.fake.always(r#"{"name": "Ines", "email": "ines@example.org", "phone": null}"#);
    let server = Server::start(project.set("FIELDMILL_SERVER__TOKEN", TOKEN));
    let mut page = Chromium::open(&format!("http://127.0.0.1:{}/", server.port));
    page.until(&format!("!!(document.querySelector('#token').value = '{TOKEN}')"));
    page.click("Sign in");
    page.click("Try an extractor");
    page.until("!!(document.querySelector('#content').value = 'I am Ines, at ines@example.org')");
    page.click("Extract");
    page.until(
        "[...document.querySelectorAll('mark')].map(mark => mark.textContent).join() == 'Ines,ines@example.org'",
    );
}
