//! Measurements of the fleet's control: use of a quota, fairness, pausing, memory and many batches.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fieldmill_tests::{Act, Addresses, Amqp, Limits, Project, Redis, WorkerProcess};
use lapin::BasicProperties;
use serde_json::json;

const PHASE: Duration = Duration::from_secs(12);

/// How much of a provider's quota the fleet uses, and how many calls it has refused.
pub fn quota(addresses: &Addresses) {
    let requests = Limits { requests_per_minute: 12_000, ..Limits::default() };
    let tokens = Limits { tokens_per_minute: 6_000_000, ..Limits::default() };
    for (name, limits, setting, phases) in [
        ("requests, 4 workers", requests, "requests_per_minute = 12000", [4, 4, 4]),
        ("requests, 1→4→1", requests, "requests_per_minute = 12000", [1, 4, 1]),
        ("tokens, 4 workers", tokens, "tokens_per_minute = 6000000", [4, 4, 4]),
        ("tokens, 1→4→1", tokens, "tokens_per_minute = 6000000", [1, 4, 1]),
        ("from headers, 4 workers", Limits { is_in_headers: true, ..requests }, "", [4, 4, 4]),
        ("from 429s alone, 4 workers", requests, "", [4, 4, 4]),
    ] {
        let project = Project::on(addresses);
        project.settings(setting);
        project.fake.limit(limits);
        project.fake.behave(|_| Act::Valid.after_millis(fastrand::u64(200..800)));
        project.tickets("in.jsonl", 12_000, 1500);
        project.run("submit ticket.yaml in.jsonl --batch b").exits(0);
        let mut workers: Vec<WorkerProcess> = (0..phases[0]).map(|_| project.spawn_worker()).collect();
        project.fake.bill_when(|bill| bill.requests > 0);
        let started = Instant::now();
        for count in phases {
            workers.extend((workers.len()..count).map(|_| project.spawn_worker()));
            for worker in &mut workers[count..] {
                worker.process.signal("TERM");
            }
            sleep(PHASE);
        }
        let (bill, minutes) = (project.fake.bill(), started.elapsed().as_secs_f64() / 60.0);
        let (used, limit) = if limits.tokens_per_minute > 0 {
            (bill.input_tokens + bill.output_tokens, limits.tokens_per_minute)
        } else {
            (bill.calls, limits.requests_per_minute)
        };
        let (share, refused) = (used as f64 / minutes / limit as f64, bill.throttled as f64 / bill.requests as f64);
        println!("{name:28}{:6.1}% of the quota, {:5.2}% of calls answered 429", 100.0 * share, 100.0 * refused);
    }
}

/// A small batch behind a large one, a pause under that backlog, and what the finished jobs leave in Redis.
pub fn fairness(addresses: &Addresses, redis: &Redis) {
    const BACKLOG: usize = 500_000;
    let memory = || redis.query::<redis::InfoDict>(&["INFO", "memory"]).get::<f64>("used_memory").unwrap();
    let (project, memory_at_start) = (Project::on(addresses), memory());
    project.fake.behave(|_| Act::Valid.after_millis(200));
    project.tickets("large.jsonl", BACKLOG, 200);
    project.tickets("small.jsonl", 100, 200);
    project.run("submit ticket.yaml large.jsonl --batch large").exits(0);
    let _worker = project.worker();
    project.fake.bill_when(|bill| bill.calls > 2000);

    let started = Instant::now();
    project.run("submit ticket.yaml small.jsonl --batch small --wait").exits(0);
    println!(
        "100 jobs behind {BACKLOG}, at 200 ms a call: {:.2} s from starting `submit --wait`",
        started.elapsed().as_secs_f64()
    );

    let (started, mut pausing) = (Instant::now(), project.spawn("pause large"));
    let (mut requests, mut last_call) = (0, Duration::ZERO);
    while started.elapsed() < Duration::from_secs(3) {
        if std::mem::replace(&mut requests, project.fake.bill().requests) != requests {
            last_call = started.elapsed();
        }
        sleep(Duration::from_millis(1));
    }
    assert_eq!(pausing.wait(), Some(0));
    println!("last call after starting `pause`: {} ms", last_call.as_millis());

    project.fake.behave(|_| Act::Valid);
    project.run("resume large").exits(0);
    for tenth in 1..=10 {
        project.fake.bill_when(|bill| bill.calls as usize >= BACKLOG / 10 * tenth);
    }
    project.until_finished("large", BACKLOG);
    println!("Redis for each finished job: {:.0} bytes", (memory() - memory_at_start) / BACKLOG as f64);
    project.run("delete large").exits(0);
    sleep(Duration::from_secs(2));
    println!("Redis after `delete`: {:.0} kB above the start", (memory() - memory_at_start) / 1000.0);
}

/// Batches of ten jobs, from a plain producer.
pub fn many_batches(addresses: &Addresses, batches: usize) {
    let project = Project::on(addresses);
    project.run("extractors add ticket.yaml").exits(0);
    let (_workers, producer, started) =
        ([project.worker(), project.worker()], Amqp::connect(&addresses.amqp), Instant::now());
    let job = |number: usize| {
        json!({"id": number, "batch": format!("b{}", number / 10), "extractor": "ticket", "content": format!("ticket {number}")}).to_string()
    };
    producer.publish(
        &format!("{}.jobs", project.namespace),
        "",
        (0..10 * batches).map(job),
        &BasicProperties::default(),
    );
    for part in 1..=20 {
        project.fake.bill_when(|bill| bill.calls as usize >= batches / 2 * part);
    }
    let is_done = |status: &serde_json::Value| status["state"] == "done" && status["succeeded"] == 10;
    fieldmill_tests::eventually("every batch", || {
        (project.run("status --json").json().as_array()?.iter().filter(|status| is_done(status)).count() == batches)
            .then_some(())
    });
    println!(
        "{batches} batches of 10 jobs: done in {:.1} s, with {} calls",
        started.elapsed().as_secs_f64(),
        project.fake.bill().calls
    );
    let started = Instant::now();
    project.run("status").exits(0);
    println!("`status` of all of them: {} ms", started.elapsed().as_millis());
}
