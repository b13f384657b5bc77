//! `tier: batch`, through each provider's batch API.

use std::sync::atomic::{AtomicU8, Ordering};

use fieldmill_tests::{Act, Addresses, BatchPlan, Project, Site, TICKET_EXTRACTOR, eventually};
use serde_json::json;

use crate::{column, tenth_invalid, usages};

const PROVIDERS: [&str; 3] = ["openai", "anthropic", "gemini"];

fn submitted(provider: &str, plan: BatchPlan, options: &str) -> Project {
    let project = Project::fleet();
    project.settings("[worker]\ngather_seconds = 1\npoll_seconds = 1\nlease_seconds = 2");
    project.fake.behave(tenth_invalid);
    project.fake.plan_batches(plan);
    project.tickets("in.jsonl", 20, 100);
    project.run(&format!("submit ticket.yaml in.jsonl --batch b --tier batch --model {provider}{options}")).exits(0);
    project
}

/// Every ticket has its own answer, each call was bought once at half price, and the ledger is the bill.
fn assert_settled(project: &Project) {
    let (status, rows, bill) = (project.until_finished("b", 20), project.whole_results("b", 20), project.fake.bill());
    assert_eq!(
        column(&rows, "/output/summary"),
        column(&rows, "/id").iter().map(|id| id.replace('t', "ticket ")).collect::<Vec<_>>()
    );
    assert_eq!((bill.calls, bill.discount), (22, bill.nanos()));
    bill.assert_equals([&status["usage"]]);
    bill.assert_equals(usages(&rows));
}

#[test]
fn a_batch_that_expires_half_done_and_out_of_order_has_only_the_rest_sent_again() {
    for provider in PROVIDERS {
        let project = submitted(provider, BatchPlan { first_expires: true, ..BatchPlan::default() }, "");
        let _worker = project.worker();
        assert_settled(&project);
    }
}

#[test]
fn a_worker_killed_before_it_hears_of_its_batch_does_not_buy_it_twice() {
    for provider in PROVIDERS {
        let project = submitted(provider, BatchPlan { holds_receipts: true, ..BatchPlan::default() }, "");
        let worker = project.worker();
        project.fake.bill_when(|bill| bill.batches > 0);
        drop(worker);
        project.fake.release();
        let _heir = project.worker();
        assert_settled(&project);
    }
}

#[test]
fn workers_killed_while_gathering_waiting_and_collecting_lose_nothing() {
    let project = submitted("openai", BatchPlan { is_stalled: true, ..BatchPlan::default() }, "");
    drop(project.worker());
    let waiting = project.worker();
    project.status_when("b", |status| status["providerBatches"] != 0);
    project.fake.bill_when(|bill| bill.batches > 0);
    drop(waiting);
    project.fake.plan_batches(BatchPlan::default());
    let collecting = project.worker();
    project.fake.bill_when(|bill| bill.calls > 0);
    drop(collecting);
    let _last = project.worker();
    assert_settled(&project);
}

#[test]
fn cancelling_reaches_the_provider_and_costs_nothing() {
    let project = submitted("anthropic", BatchPlan { is_stalled: true, ..BatchPlan::default() }, "");
    let _worker = project.worker();
    project.fake.bill_when(|bill| bill.batches > 0);
    project.run("cancel b").exits(0);
    assert_eq!(project.until_finished("b", 20)["cancelled"], 20);
    let status = project.status_when("b", |status| status["providerBatches"] == 0);
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn a_budget_caps_what_is_ordered() {
    let project = submitted("gemini", BatchPlan::default(), " --budget 0.001");
    let _worker = project.worker();
    project.status_when("b", |status| status["state"] == "paused");
    assert!(project.fake.bill().nanos() <= 1_000_000);
    project.run("resume b --budget 1").exits(0);
    assert_settled(&project);
}

#[test]
fn a_worker_killed_while_it_holds_calls_for_an_order_has_spent_nothing() {
    let project = submitted("openai", BatchPlan::default(), "");
    let (settings, mut redis) =
        (project.read("settings.toml"), redis::Client::open(Addresses::shared().redis).unwrap());
    project.write("settings.toml", settings.replace("gather_seconds = 1", "gather_seconds = 600"));
    let gathering = project.worker();
    let reserved = redis::cmd("HGET").arg(format!("{}:batch:b", project.namespace)).arg("reserved").clone();
    eventually("a reservation", || reserved.query::<u64>(&mut redis).ok().filter(|nanos| *nanos > 0));
    drop(gathering);
    project.write("settings.toml", settings);
    let _heir = project.worker();
    assert_settled(&project);
    assert!(project.status("b")["usage"]["unconfirmedCalls"].is_null());
}

#[test]
fn a_refused_key_pauses_and_a_lost_order_is_unconfirmed_and_ordered_again() {
    let plan = |refusal| BatchPlan { is_stalled: refusal != Some(404), refusal, ..BatchPlan::default() };
    let project = submitted("openai", plan(Some(401)), "");
    let _worker = project.worker();
    let mended = |refusal| {
        let status = project.status_when("b", |status| status["state"] == "paused");
        assert!(status["reason"].as_str().unwrap().contains("Not for this key"), "{status}");
        project.fake.plan_batches(plan(refusal));
        project.run("resume b").exits(0);
    };
    mended(None);
    project.fake.bill_when(|bill| bill.batches > 0);
    project.fake.plan_batches(plan(Some(401)));
    mended(Some(404));
    assert_settled(&project);
    assert!(project.status("b")["usage"]["unconfirmedCalls"].as_u64() > Some(0));
}

#[test]
fn a_job_that_fails_in_every_order_ends_as_a_model_error() {
    let project = submitted("openai", BatchPlan::default(), " --limit 3");
    project.fake.behave(|call| if call.ticket() == Some(1) { Act::down() } else { Act::Valid });
    let _worker = project.worker();
    project.until_finished("b", 3);
    assert_eq!(column(&project.results("b"), "/error/tag"), ["", "ModelError", ""]);
}

#[test]
fn an_ordered_page_holds_up_no_direct_job_and_is_not_cached_as_its_next_version() {
    static VERSION: AtomicU8 = AtomicU8::new(1);
    let site = Site::start(|_| (200, format!("<p>ticket {} </p>", VERSION.load(Ordering::Relaxed))));
    let mut project = Project::fleet();
    project.settings("[worker]\ngather_seconds = 1\npoll_seconds = 1");
    project
        .set("FIELDMILL_FETCH__PRIVATE_HOSTS", "127.0.0.1")
        .write("ticket.yaml", format!("{TICKET_EXTRACTOR}cache: 1d"));
    project.write("in.jsonl", json!({"url": site.url("/page")}).to_string());
    project.fake.plan_batches(BatchPlan { is_stalled: true, ..BatchPlan::default() });
    let _worker = project.worker();
    let summary_of = |batch: &str| {
        project.run(&format!("submit ticket.yaml in.jsonl --batch {batch} --wait")).exits(0);
        column(&project.results(batch), "/output/summary")
    };
    project.run("submit ticket.yaml in.jsonl --batch ordered --tier batch").exits(0);
    project.fake.bill_when(|bill| bill.batches > 0);
    assert_eq!(summary_of("meanwhile"), ["ticket 1"]);
    VERSION.store(2, Ordering::Relaxed);
    project.fake.plan_batches(BatchPlan::default());
    project.until_finished("ordered", 1);
    assert_eq!(summary_of("after"), ["ticket 2"]);
}

#[test]
fn run_refuses_the_batch_tier_and_bills_flex_at_half() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 3, 100);
    project.run("run ticket.yaml in.jsonl --tier batch").exits(2).says("needs the fleet");
    let (rows, bill) = (project.run("run ticket.yaml in.jsonl --tier flex").exits(0).rows(), project.fake.bill());
    assert_eq!(bill.discount, bill.nanos());
    bill.assert_equals(usages(&rows));
}
