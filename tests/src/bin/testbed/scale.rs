//! The extremes: very many jobs, very many calls at once, and one job alone.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fieldmill_tests::{Act, Addresses, Amqp, Process, Project, Server};
use lapin::BasicProperties;
use serde_json::json;

use crate::bare;

/// In MB. Only Linux tells it.
fn peak_memory(process: &Process) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

fn report(name: &str, jobs: usize, started: Instant, peak: Option<u64>) {
    let memory = peak.map(|peak| format!(" {peak:5} MB")).unwrap_or_default();
    println!("{name:36}{:8.0} jobs/s{memory}", jobs as f64 / started.elapsed().as_secs_f64());
}

fn measure(project: &Project, line: &str, jobs: usize) {
    let (started, mut process, mut peak) = (Instant::now(), project.spawn(line), None);
    while process.is_running() {
        peak = peak.max(peak_memory(&process));
        sleep(Duration::from_millis(20));
    }
    assert_eq!(process.wait(), Some(0));
    report(line, jobs, started, peak);
}

pub fn many_jobs(addresses: &Addresses, jobs: usize, bytes: usize) {
    let project = Project::on(addresses);
    project.tickets("in.jsonl", jobs, bytes);
    let (tickets, started) = (project.read("in.jsonl"), Instant::now());
    bare::publish(&addresses.amqp, &tickets);
    report("bare publisher", jobs, started, None);
    measure(&project, "submit ticket.yaml in.jsonl", jobs);
    let asked = Instant::now();
    project.status("default");
    println!("status: {} ms", asked.elapsed().as_millis());
    let (started, worker) = (Instant::now(), project.spawn_worker());
    while project.fake.bill().calls < jobs as u64 {
        sleep(Duration::from_millis(20));
    }
    project.until_finished("default", jobs);
    report("worker", jobs, started, peak_memory(&worker.process));
    worker.drain();
    let (started, file) = (Instant::now(), BufWriter::new(File::create(project.path("bare.jsonl")).unwrap()));
    bare::consume(&addresses.amqp, &format!("{}.results.default.0", project.namespace), jobs, file);
    report("bare consumer", jobs, started, None);
    for line in ["results default -o a.jsonl", "results default -o a.parquet", "run ticket.yaml in.jsonl -o b.csv"] {
        measure(&project, line, jobs);
    }
}

/// The ideal is 5,000 jobs a second.
pub fn many_calls(addresses: &Addresses) {
    let mut project = Project::on(addresses);
    project.set("FIELDMILL_WORKER__CONCURRENCY", "10000").tickets("in.jsonl", 100_000, 2000);
    project.fake.behave(|_| Act::Valid.after_millis(2000));
    project.run("submit ticket.yaml in.jsonl").exits(0);
    let worker = project.spawn_worker();
    // The rate is taken once the calls have ramped up.
    let (first, started) = (project.fake.bill_when(|bill| bill.calls >= 30_000).calls, Instant::now());
    let bill = project.fake.bill_when(|bill| bill.calls >= 90_000);
    report(
        &format!("{} calls in flight", bill.most_in_flight),
        (bill.calls - first) as usize,
        started,
        peak_memory(&worker.process),
    );
}

pub fn latency(addresses: &Addresses) {
    let project = Project::on(addresses);
    let spread = |name: &str, count: usize, work: &dyn Fn(usize)| {
        let timed = |number| {
            let started = Instant::now();
            work(number);
            started.elapsed()
        };
        let mut times: Vec<Duration> = (0..=count).map(timed).skip(1).collect();
        times.sort();
        println!("{name:24}median {:.1?}, p99 {:.1?}", times[count / 2], times[count * 99 / 100]);
    };
    project.run("extractors add ticket.yaml").exits(0);
    project.tickets("in.jsonl", 1000, 2000);
    let (_worker, server, amqp) = (project.worker(), Server::start(&project), Amqp::connect(&addresses.amqp));
    let job = |number: usize| json!({"id": number, "extractor": "ticket", "content": "ticket 1 my card was declined"});
    let replies = amqp.queue(None);
    spread("a job on an idle fleet", 500, &|number| {
        amqp.publish(
            &format!("{}.jobs", project.namespace),
            "",
            [job(number).to_string()],
            &BasicProperties::default().with_reply_to(replies.as_str().into()),
        );
        while amqp.try_receive(&replies).is_none() {}
    });
    spread("an HTTP extraction", 2000, &|number| drop(server.call("POST /v1/extract", job(number), 200)));
    spread("run's first result", 100, &|_| {
        let mut run =
            project.command("run ticket.yaml in.jsonl").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(run.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        run.kill().and_then(|()| run.wait()).unwrap();
    });
}
