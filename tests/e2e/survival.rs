//! Crashes of workers, the broker and Redis.

use fieldmill_tests::{Act, Addresses, Project, Rabbit, Redis, chaos, eventually};
use serde_json::json;

use crate::{column, tenth_invalid};

fn with_own_redis(redis: &Redis) -> Project {
    Project::on(&Addresses { redis: redis.url(), ..Addresses::shared() })
}

#[test]
fn a_short_crash_run_loses_nothing() {
    chaos::run(4000, 6);
}

#[test]
fn only_the_message_that_kills_workers_is_dead_lettered() {
    let mut project = Project::fleet();
    project
        .set("FIELDMILL_WORKER__LEASE_SECONDS", "1")
        .fake
        .behave(|call| if call.ticket() == Some(3) { Act::Valid.held() } else { Act::Valid.after_millis(250) });
    project.tickets("in.jsonl", 12, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    // The worker dies whenever it gets as far as calling with the culprit.
    let culprit_calls = || project.fake.calls().iter().filter(|call| call.ticket() == Some(3)).count();
    for deaths in 0..7 {
        let mut worker = project.spawn_worker();
        eventually("the culprit to run", || (culprit_calls() > deaths).then_some(()));
        worker.process.kill();
    }
    let _worker = project.worker();
    assert_eq!((&project.until_finished("b", 12)["succeeded"], culprit_calls()), (&json!(11), 7));
    let letter = project.run("dlq show").json();
    assert_eq!((&letter["id"], &letter["error"]["tag"]), (&json!("t3"), &json!("WorkerCrashError")));
}

#[test]
fn kills_during_an_outage_dead_letter_nothing() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "1").fake.play(vec![Act::down()]);
    project.tickets("in.jsonl", 1, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    for _ in 0..8 {
        let (before, _doomed) = (project.fake.bill().requests, project.spawn_worker());
        project.fake.bill_when(|bill| bill.requests >= before + 2);
    }
    project.fake.play(vec![Act::Valid]);
    let _worker = project.worker();
    assert_eq!(project.until_finished("b", 1)["succeeded"], 1);
}

#[test]
fn a_stalled_worker_is_fenced_out_and_its_bill_still_counts() {
    let mut project = Project::fleet();
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "1").fake.play(vec![Act::Valid.held()]);
    project.tickets("in.jsonl", 5, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let mut stalled = project.worker();
    project.fake.bill_when(|bill| bill.in_flight == 5);
    stalled.process.signal("STOP");
    let _other = project.worker();
    project.status_when("b", |status| status["usage"]["unconfirmedCalls"] == 5);
    project.fake.release();
    stalled.process.signal("CONT");
    let status = project.until_finished("b", 5);
    assert!(status["usage"]["unconfirmedCalls"].is_null() && project.fake.bill().calls == 5, "{status}");
    project.fake.bill().assert_equals([&status["usage"]]);
}

#[test]
fn with_all_of_redis_lost_batches_finish_and_no_control_is_forgotten() {
    let redis = Redis::start("");
    let mut project = with_own_redis(&redis);
    project
        .set("FIELDMILL_WORKER__CONCURRENCY", "20")
        .fake
        .behave(|call| if call.ticket() < Some(30) { tenth_invalid(call) } else { Act::Valid.held() });
    project.tickets("in.jsonl", 100, 50);
    project.run("extractors add ticket.yaml").exits(0);
    for command in [
        "batch set paused",
        "pause paused",
        "submit ticket in.jsonl --batch paused",
        "submit ticket in.jsonl --batch cancelled",
        "cancel cancelled",
    ] {
        project.run(command).exits(0);
    }
    project.run("submit ticket in.jsonl --batch running --limit 30").exits(0);
    project.run("submit ticket in.jsonl --batch capped --budget 5 --limit 30").exits(0);
    project.run("submit ticket in.jsonl --batch deleted --limit 1").exits(0);
    project.run("delete deleted").exits(0);
    let _worker = project.worker();
    project.status_when("running", |status| status["finished"] == 30);
    let capped = project.until_finished("capped", 30);
    project.run("submit ticket in.jsonl --batch running").exits(0);
    project.fake.bill_when(|bill| bill.in_flight == 20);

    redis.query::<()>(&["FLUSHALL"]);
    let statuses = project.run("status --json").json();
    assert_eq!(column(statuses.as_array().unwrap(), "/state"), ["cancelled", "paused", "paused", "running"]);
    assert_eq!(
        json!([statuses[1]["budgetUsd"], statuses[1]["usage"], statuses[2]["pending"]]),
        json!([5.0, capped["usage"], 100])
    );
    project.fake.release();
    let running = project.until_finished("running", 100);
    project.whole_results("running", 100);
    project.fake.bill().assert_equals([&running["usage"], &capped["usage"]]);
    assert_eq!(project.until_finished("cancelled", 100)["cancelled"], 100);

    project.run("submit ticket in.jsonl --batch running").exits(0).says("100 already done");
    project.run("resume paused").exits(0);
    project.until_finished("paused", 100);
}

#[test]
fn with_its_last_writes_lost_redis_is_brought_up_to_date() {
    let mut redis = Redis::start("appendonly no");
    let project = with_own_redis(&redis);
    project.tickets("in.jsonl", 60, 50);
    project.run("submit ticket.yaml in.jsonl --batch b --limit 40").exits(0);
    redis.query::<()>(&["SAVE"]);

    let worker = project.worker();
    let finished = project.until_finished("b", 40);
    project.run("pause b").exits(0);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    worker.drain();
    redis.restart();

    let status = project.status("b");
    assert_eq!(
        json!([status["state"], status["finished"], status["pending"], status["usage"]]),
        json!(["paused", 40, 20, finished["usage"]])
    );
    let _worker = project.worker();
    project.run("resume b").exits(0);
    project.until_finished("b", 60);
    assert_eq!(project.fake.bill().calls, 60);
}

#[test]
fn replies_that_arrive_while_both_services_are_down_are_kept() {
    let (mut rabbit, mut redis) = (Rabbit::start("consumer_timeout = 3000"), Redis::start(""));
    let project = Project::on(&Addresses { amqp: rabbit.url(), redis: redis.url() });
    project.fake.play(vec![Act::Valid.held()]);
    project.tickets("in.jsonl", 20, 50);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    let worker = project.worker();
    project.fake.bill_when(|bill| bill.in_flight == 20);
    // The calls outlast the consumer timeout first, so the channel is closed under them and they are delivered again.
    eventually("the consumer timeout", || rabbit.log().contains("delivery acknowledgement").then_some(()));

    rabbit.kill();
    redis.kill();
    eventually("the worker to notice", || (!worker.is_ready()).then_some(()));
    project.fake.release();
    project.fake.bill_when(|bill| bill.in_flight == 0);
    redis.restart();
    rabbit.restart();
    let status = project.until_finished("b", 20);
    project.whole_results("b", 20);
    assert_eq!(project.fake.bill().calls, 20);
    project.fake.bill().assert_equals([&status["usage"]]);
    eventually("the worker to be ready again", || worker.is_ready().then_some(()));
}
