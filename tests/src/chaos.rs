//! One batch through every fault at once: killed workers, a killed broker and Redis, an alarm and an outage.

use std::thread::sleep;
use std::time::Duration;

use crate::{Act, Addresses, Amqp, Call, Project, Rabbit, Redis};

const CONCURRENCY: u64 = 64;

#[derive(Debug)]
pub struct Report {
    pub jobs: usize,
    pub kills: usize,
    pub repeated_calls: u64,
    pub unconfirmed_calls: u64,
}

/// A tenth of the tickets need one correction.
fn usual(call: &Call) -> Act {
    if call.turn == 1 && call.ticket().is_some_and(|number| number % 10 == 0) { Act::invalid() } else { Act::Valid }
        .after_millis(40)
}

/// Panics if a job is lost, repeated in the export or dead-lettered, or if any spend is unaccounted for.
pub fn run(jobs: usize, kills: usize) -> Report {
    let (mut rabbit, mut redis) = (Rabbit::start(""), Redis::start(""));
    let mut project = Project::on(&Addresses { amqp: rabbit.url(), redis: redis.url() });
    project.set("FIELDMILL_WORKER__LEASE_SECONDS", "5").set("FIELDMILL_WORKER__CONCURRENCY", &CONCURRENCY.to_string());
    project.fake.behave(usual);
    project.tickets("in.jsonl", jobs, 300);
    project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
    // With a user's own queue on the exchange, the broker never says that a result was unroutable.
    Amqp::connect(&rabbit.url()).durable_queue("listener", &format!("{}.results", project.namespace));
    // RabbitMQ 3.10 takes half a second to put a new queue on record.
    sleep(Duration::from_secs(1));
    let mut workers = [project.worker(), project.worker()];

    // Faults are spaced by progress, not by time, so each of them meets work in flight.
    let (faults, needed_calls) = (kills + 4, (jobs + jobs.div_ceil(10)) as u64);
    let mut service_faults = (0..4).peekable();
    for fault in 0..faults {
        project.fake.bill_when(|bill| bill.calls >= needed_calls * 8 / 10 * (fault as u64 + 1) / faults as u64);
        match service_faults.next_if(|next| fault == (next + 1) * faults / 5) {
            Some(0) => rabbit.restart(),
            Some(1) => {
                redis.kill();
                sleep(Duration::from_secs(2));
                redis.restart();
            }
            Some(2) => {
                rabbit.control(&["set_vm_memory_high_watermark", "0"]);
                sleep(Duration::from_secs(3));
                rabbit.control(&["set_vm_memory_high_watermark", "0.6"]);
            }
            Some(_) => {
                project.fake.behave(|_| Act::down());
                sleep(Duration::from_secs(6));
                project.fake.behave(usual);
            }
            None => {
                workers[fault % 2].process.kill();
                workers[fault % 2] = project.spawn_worker();
            }
        }
    }

    let status = project.until_finished("b", jobs);
    assert_eq!(
        (&status["state"], &status["submitted"], &status["succeeded"]),
        (&"done".into(), &jobs.into(), &jobs.into()),
        "{status}"
    );
    for row in project.whole_results("b", jobs) {
        assert_eq!(row["output"]["summary"], format!("ticket {}", &row["id"].as_str().unwrap()[1..]));
    }
    assert_eq!(project.run("dlq list --json").json(), serde_json::json!([]));

    let (bill, usage) = (project.fake.bill(), &status["usage"]);
    let nanos = |name: &str| (usage[name].as_f64().unwrap_or(0.0) * 1e9).round() as u64;
    let (repeated_calls, unconfirmed_calls) =
        (bill.calls - needed_calls, usage["unconfirmedCalls"].as_u64().unwrap_or(0));
    assert!(
        repeated_calls <= unconfirmed_calls && unconfirmed_calls <= kills as u64 * CONCURRENCY,
        "{repeated_calls} repeated: {usage}"
    );
    assert!(
        (nanos("costUsd")..=nanos("costUsd") + nanos("unconfirmedCostUsd")).contains(&bill.nanos()),
        "{bill:?} {usage}"
    );
    Report { jobs, kills, repeated_calls, unconfirmed_calls }
}
