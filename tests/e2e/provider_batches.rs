//! `tier: batch`, through each provider's batch API.

use fieldmill_tests::{BatchPlan, Project};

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
fn run_refuses_the_batch_tier_and_bills_flex_at_half() {
    let project = Project::standalone();
    project.tickets("in.jsonl", 3, 100);
    project.run("run ticket.yaml in.jsonl --tier batch").exits(2).says("needs the fleet");
    let (rows, bill) = (project.run("run ticket.yaml in.jsonl --tier flex").exits(0).rows(), project.fake.bill());
    assert_eq!(bill.discount, bill.nanos());
    bill.assert_equals(usages(&rows));
}
