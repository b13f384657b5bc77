//! PDFs, mail, scans, long documents, grounding and rules.

use fieldmill_tests::files::{pdf, text_page};
use fieldmill_tests::{Act, Api, Project, ledger};
use serde_json::json;

use crate::{column, usages};

fn write_ledger(project: &Project, items: usize, pages: usize) -> Vec<String> {
    let codes: Vec<String> = ledger::codes(items);
    let page = |page: usize| {
        let lines = codes[page * items / pages..(page + 1) * items / pages].iter().map(|code| ledger::line(code));
        Some((page == 0).then(|| "Invoice INV-77".to_owned()).into_iter().chain(lines).collect())
    };
    project.write("ledger.pdf", pdf(&(0..pages).map(page).collect::<Vec<_>>()));
    project.write("ledger.yaml", ledger::EXTRACTOR);
    codes
}

#[test]
fn three_hundred_pages_come_out_whole_and_a_kill_repeats_only_the_calls_in_flight() {
    let project = Project::fleet();
    project.settings("[worker]\nlease_seconds = 2");
    let codes = write_ledger(&project, 2000, 300);
    project.fake.behave(|call| {
        if call.document.contains("ITEM-1000") { ledger::read(call).held() } else { ledger::read(call) }
    });
    let worker = project.worker();
    project.run("submit ledger.yaml ledger.pdf --batch b").exits(0);
    let is_last_chunk = |call: &fieldmill_tests::Call| call.document.contains("ITEM-1999");
    fieldmill_tests::eventually("the last chunk", || project.fake.calls().into_iter().find(is_last_chunk));
    drop(worker);
    project.fake.release();
    let _heir = project.worker();
    project.until_finished("b", 1);
    let result = project.whole_results("b", 1).remove(0);
    assert_eq!(result["output"]["number"], "INV-77", "{}", result["error"]);
    assert_eq!(column(result["output"]["lines"].as_array().unwrap(), "/code"), codes);
    let repeated = project.fake.bill().requests - (2 * result["parts"].as_u64().unwrap() - 1);
    let unconfirmed = project.status("b")["usage"]["unconfirmedCalls"].as_u64().unwrap();
    assert!((1..=unconfirmed).contains(&repeated), "{repeated} calls were repeated, and {unconfirmed} are unconfirmed");
}

#[test]
fn a_context_overflow_leads_to_splitting() {
    let project = Project::standalone();
    let codes = write_ledger(&project, 400, 10);
    project.write("ledger.yaml", ledger::EXTRACTOR.replace("chunkTokens: 1500\n", ""));
    let too_long = Act::error(
        400,
        json!({"message": "This model's maximum context length is 2048 tokens.", "code": "context_length_exceeded"}),
    );
    project.fake.behave(move |call| if call.document.len() > 8000 { too_long.clone() } else { ledger::read(call) });
    let rows = project.run("run ledger.yaml ledger.pdf").exits(0).rows();
    assert_eq!(column(rows[0]["output"]["lines"].as_array().unwrap(), "/code"), codes);
    project.fake.bill().assert_equals(usages(&rows));
}

#[test]
fn mail_is_read_with_its_attachments_and_a_damaged_file_fails_alone() {
    let project = Project::standalone();
    let attached = String::from_utf8(pdf(&[text_page("Invoice 4711 is overdue, please pay it")])).unwrap();
    project.write("in/mail.eml", format!("From: shop@example.com\r\nSubject: =?utf-8?Q?Gr=C3=BC=C3=9Fe?=\r\nContent-Type: multipart/mixed; boundary=cut\r\n\r\n--cut\r\n\r\nSee attached.\r\n\
        --cut\r\nContent-Type: application/pdf\r\nContent-Transfer-Encoding: binary\r\nContent-Disposition: attachment; filename=a.pdf\r\n\r\n{attached}\r\n--cut--\r\n"));
    project.write("in/torn.pdf", &attached[..300]);
    project.write("in/torn.docx", b"PK\x03\x04\0\0 not a zip");
    let rows = project.run("run ticket.yaml in").exits(1).rows();
    assert_eq!(column(&rows, "/error/tag"), ["", "DocumentError", "DocumentError"]);
    let [call] = &project.fake.calls()[..] else { panic!("one call") };
    assert!(
        ["Grüße", "See attached.", "Invoice 4711 is overdue"].iter().all(|text| call.document.contains(text)),
        "{}",
        call.document
    );
}

#[test]
fn a_scanned_page_goes_to_each_provider_in_its_own_form_or_is_an_error() {
    let project = Project::standalone();
    project.write("mixed.pdf", pdf(&[text_page("The first page has its text as text"), None]));
    project.settings("vision = false");
    let refused = project.run("run ticket.yaml mixed.pdf").exits(1).rows();
    assert!(
        refused[0]["error"]["message"].as_str().unwrap().contains("cannot see") && project.fake.bill().calls == 0,
        "{refused:?}"
    );
    for api in Api::ALL {
        project.settings(&format!("[[models]]\nprovider = 'fake-{}'\nname = 'eye'\nvision = true", api.kind()));
        project.run(&format!("run ticket.yaml mixed.pdf --model fake-{}:eye", api.kind())).exits(0);
        let call = project.fake.calls().pop().unwrap();
        assert_eq!(
            (call.api, call.scans(), call.document.contains("first page")),
            (api, vec!["application/pdf"], true)
        );
    }
}

#[test]
fn the_invoice_example_feeds_back_a_broken_rule_and_an_invented_value_and_gives_spans() {
    let project = Project::standalone();
    project.write("invoice.yaml", include_str!("../../examples/invoice.yaml"));
    project.write(
        "a.pdf",
        pdf(&[
            text_page("Nordlicht GmbH\nInvoice R-2041 of 3 March 2026"),
            text_page("Lamp 1.200,00\nCable 34,50\nTotal EUR 1.234,50"),
        ]),
    );
    let answer = |number: &str, cable: f64| {
        let lines = json!([{"description": "Lamp", "amount": 1200}, {"description": "Cable", "amount": cable}]);
        Act::text(json!({"issuer": "Nordlicht GmbH", "number": number, "date": "2026-03-03", "currency": "EUR", "lines": lines, "adjustments": [], "total": 1234.5}).to_string())
    };
    project.fake.play(vec![answer("R-2041", 1200.0), answer("R-2014", 34.5), answer("R-2041", 34.5)]);
    let result = project.run("run invoice.yaml a.pdf --model cheap").exits(0).rows().remove(0);
    let feedback = project
        .fake
        .calls()
        .iter()
        .map(|call| call.body["messages"].as_array().unwrap().last().unwrap().to_string())
        .collect::<Vec<_>>();
    assert!(feedback[1].contains("add up") && feedback[2].contains("R-2014"), "{feedback:?}");
    let spans = ["/date", "/total"].map(|path| json!([result["spans"][path]["text"], result["spans"][path]["page"]]));
    assert_eq!(spans, [json!(["3 March 2026", 1]), json!(["1.234,50", 2])]);
}

#[test]
fn an_accent_is_grounded_however_it_is_encoded_and_only_if_it_is_there() {
    let project = Project::standalone();
    project.write("name.yaml", "model: cheap\nmaxRetries: 0\nschema: {name: {type: string, x-grounded: true}}");
    project.fake.always(r#"{"name": "René Müller"}"#);
    project.run_with_input("run name.yaml -", "From Rene\u{301} Mu\u{308}ller today").exits(0);
    project.run_with_input("run name.yaml -", "From Rene Muller today").exits(1);
}

#[test]
fn an_altered_address_is_listed_by_default() {
    let project = Project::standalone();
    project.write("mail.yaml", "model: cheap\nschema: {email: {type: string, format: email}}");
    project.fake.always(r#"{"email": "ana@example.com"}"#);
    assert_eq!(
        project.run_with_input("run mail.yaml -", "Write to ana@example.org").exits(0).json()["ungrounded"],
        json!(["/email"])
    );
}

#[test]
fn large_documents_travel_through_the_store_and_no_job_reads_outside_it() {
    let mut project = Project::fleet();
    project.write("big.txt", "ticket 1 ".to_owned() + &"word ".repeat(2_000_000));
    project.write("ticket.yaml", project.read("ticket.yaml") + "query: ticket\n");
    project.run("submit ticket.yaml big.txt --batch small").exits(1).says("store.payloads");

    let store = project.path("store");
    project.write("store/.keep", "");
    project.set("FIELDMILL_STORE__PAYLOADS", store.to_str().unwrap());
    project.write("outside.jsonl", json!({"id": "outside", "source": store.join("../settings.toml")}).to_string());
    let _worker = project.worker();
    project.run("submit ticket.yaml big.txt outside.jsonl --batch b --wait").exits(1);
    assert_eq!(column(&project.whole_results("b", 2), "/error/tag"), ["", "FetchError"]);
    let stored = || std::fs::read_dir(store.join(&project.namespace).join("b")).into_iter().flatten().count();
    assert_eq!(stored(), 1);
    project.run("delete b").exits(0);
    assert_eq!(stored(), 0);
}

#[test]
fn a_part_that_meets_an_outage_is_the_only_one_sent_again() {
    let project = Project::standalone();
    let codes = write_ledger(&project, 400, 10);
    let was_down = std::sync::atomic::AtomicBool::new(false);
    let is_first_time = move || !was_down.swap(true, std::sync::atomic::Ordering::Relaxed);
    project.fake.behave(move |call| {
        if call.document.contains("ITEM-0300") && is_first_time() { Act::down() } else { ledger::read(call) }
    });
    let result = project.run("run ledger.yaml ledger.pdf").exits(0).json();
    assert_eq!(column(result["output"]["lines"].as_array().unwrap(), "/code"), codes);
    assert_eq!(2 * result["parts"].as_u64().unwrap() - 1, project.fake.bill().calls);
}

#[test]
fn every_kind_of_file_reaches_the_model_through_the_parser_processes() {
    let project = Project::standalone();
    let fixtures = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/fieldmill-documents/fixtures");
    let names = [
        "letter.doc",
        "letter.docx",
        "letter.odt",
        "letter.pdf",
        "letter.rtf",
        "loans.ods",
        "loans.xls",
        "slides.pptx",
    ];
    for name in names {
        project.write(&format!("in/{name}"), std::fs::read(fixtures.join(name)).unwrap());
    }
    project.write("in/letter.msg", "not a message");
    project.write("text.yaml", project.read("ticket.yaml") + "includeText: true\n");
    let rows = project.run("run text.yaml in --whole-files").exits(1).rows();
    let with =
        |words: &str| rows.iter().filter(|row| row["text"].as_str().is_some_and(|text| text.contains(words))).count();
    assert_eq!([with("Müller joinery"), with("| INV-0043 | North | 10.0% |"), with("Sell 40 stools")], [5, 2, 1]);
}

#[test]
fn a_backslash_that_the_model_did_not_double_is_asked_for_again() {
    let project = Project::standalone();
    project.write("path.yaml", "model: cheap\nschema: {path: string}");
    for document in [r"See C:\new", r#"{"note": "See C:\\new"}"#] {
        project.fake.play(vec![Act::text(r#"{"path": "C:\new"}"#), Act::text(r#"{"path": "C:\\new"}"#)]);
        assert_eq!(project.run_with_input("run path.yaml -", document).exits(0).json()["output"]["path"], r"C:\new");
    }
}

#[test]
fn a_long_document_keeps_its_answers_and_its_bill_when_redis_loses_them() {
    let redis = fieldmill_tests::Redis::start("");
    let project =
        Project::on(&fieldmill_tests::Addresses { redis: redis.url(), ..fieldmill_tests::Addresses::shared() });
    let codes = write_ledger(&project, 1000, 20);
    project.fake.behave(|call| {
        if call.document.contains("ITEM-0500") { ledger::read(call).held() } else { ledger::read(call) }
    });
    let _worker = project.worker();
    project.run("submit ledger.yaml ledger.pdf --batch b").exits(0);
    project.fake.bill_when(|bill| bill.calls > 8 && bill.in_flight == 1);
    redis.query::<()>(&["FLUSHALL"]);
    project.fake.release();
    let status = project.until_finished("b", 1);
    let result = project.whole_results("b", 1).remove(0);
    assert_eq!(column(result["output"]["lines"].as_array().unwrap(), "/code"), codes);
    assert_eq!(2 * result["parts"].as_u64().unwrap() - 1, project.fake.bill().calls);
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn flags_are_in_the_result_the_status_and_every_table() {
    let project = Project::fleet();
    project.write("contact.yaml", "model: cheap\nschema: {email: string}\ndefaultValue: {email: none}");
    let job = |id: &str, text: &str| json!({"id": id, "content": text}).to_string() + "\n";
    project.write(
        "in.jsonl",
        job("clean", "Write to a@example.com") + &job("default", "Nothing") + &job("invented", "Write soon"),
    );
    project.fake.behave(|call| {
        if call.document == "Nothing" { Act::invalid() } else { Act::text(r#"{"email": "a@example.com"}"#) }
    });
    let _worker = project.worker();
    project.run("submit contact.yaml in.jsonl --batch b --wait").says("2 flagged");
    let rows = project.whole_results("b", 3);
    assert_eq!(column(&rows, "/flags/0/kind"), ["", "default", "ungrounded"]);
    assert_eq!(project.status("b")["flagged"], 2);

    project.run("results b -o out.csv");
    let table = project.read("out.csv");
    let invented = table.lines().find(|line| line.starts_with("invented")).unwrap();
    let (version, finished_at) = (&rows[2]["extractor"]["version"], &rows[2]["finishedAt"]);
    assert!(table.lines().next().unwrap().ends_with("flags,extractor_version,finished_at"));
    let ending = format!(
        "ungrounded /email: the value is not in the document,{},{}",
        version.as_str().unwrap(),
        finished_at.as_str().unwrap()
    );
    assert!(invented.ends_with(&ending), "{invented}");
}
