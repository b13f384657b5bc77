//! How fast one worker drains a queue against a provider that answers at once, beside the bare relay.

use std::process::Command;
use std::time::{Duration, Instant};

use fieldmill_tests::{Addresses, Amqp, Project};
use lapin::BasicProperties;

use crate::{relay, timed};

const ROUNDS: usize = 3;

pub fn compare(addresses: &Addresses, jobs: usize, bytes: usize) {
    let project = Project::on(addresses);
    project.tickets("in.jsonl", jobs, bytes);
    let rounds: Vec<[f64; 5]> = (0..ROUNDS).map(|_| round(&project, addresses, jobs)).collect();
    let medians: [f64; 5] = std::array::from_fn(|column| {
        let mut seconds: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
        seconds.sort_by(f64::total_cmp);
        seconds[ROUNDS / 2]
    });
    println!("{jobs} tickets of {bytes} bytes, medians of {ROUNDS} rounds");
    for (name, seconds) in ["bare relay", "submit", "worker", "results", "run"].into_iter().zip(medians) {
        println!("{name:12}{:8.0} jobs/s {:6.0}% of the relay", jobs as f64 / seconds, 100.0 * medians[0] / seconds);
    }
}

/// Seconds for the relay, `submit`, the worker, `results` and `run`.
fn round(project: &Project, addresses: &Addresses, jobs: usize) -> [f64; 5] {
    relay::prepare(&addresses.amqp);
    let (tickets, producer) = (project.read("in.jsonl"), Amqp::connect(&addresses.amqp));
    for page in tickets.lines().collect::<Vec<_>>().chunks(2000) {
        producer.publish("", relay::QUEUES[0], page, &BasicProperties::default());
    }
    let provider = format!("http://127.0.0.1:{}/v1/chat/completions", project.fake.port);
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["relay", &addresses.amqp, &provider, &jobs.to_string()])
        .output()
        .unwrap();
    let relayed = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap_or_else(|_| panic!("{output:?}"));

    let submitted = timed(|| drop(project.run("submit ticket.yaml in.jsonl --batch b").exits(0)));
    // The worker's time runs from before its process starts until the batch is done.
    let (calls_before, started, worker) = (project.fake.bill().calls, Instant::now(), project.spawn_worker());
    while project.fake.bill().calls - calls_before < jobs as u64 {
        std::thread::sleep(Duration::from_millis(5));
    }
    project.until_finished("b", jobs);
    let drained = started.elapsed().as_secs_f64();
    worker.drain();
    let exported = timed(|| drop(project.run("results b -o exported.jsonl").exits(0)));
    project.run("delete b").exits(0);

    let ran = timed(|| drop(project.run("run ticket.yaml in.jsonl -o ran.jsonl").exits(0)));
    std::fs::remove_file(project.path("ran.jsonl")).unwrap();
    [relayed, submitted, drained, exported, ran]
}
