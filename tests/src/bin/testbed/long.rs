//! One long document through `run` and the fleet, at one size and at ten and thirty times that size.

use fieldmill_tests::{Addresses, Project, Redis, ledger};

use crate::timed;

/// So many items make 35 chunks.
const ITEMS: usize = 4300;

pub fn measure(addresses: &Addresses, redis: &Redis) {
    let received = || {
        let statistics: String = redis.query(&["INFO", "stats"]);
        let line = statistics.lines().find_map(|line| line.strip_prefix("total_net_input_bytes:"));
        line.expect("Redis counts its input").parse::<f64>().unwrap()
    };
    for (scale, call_millis) in [(1, 1000), (1, 0), (10, 0), (30, 0)] {
        let project = Project::on(addresses);
        project.write("ledger.yaml", ledger::EXTRACTOR);
        project.write("ledger.txt", ledger::text(ITEMS * scale));
        project.fake.behave(move |call| ledger::read(call).after_millis(call_millis));
        let _worker = project.worker();

        let mut result = serde_json::Value::Null;
        let local = timed(|| result = project.run("run ledger.yaml ledger.txt").exits(0).json());
        assert_eq!(result["output"]["lines"].as_array().map(Vec::len), Some(ITEMS * scale));
        let before = received();
        let fleet = timed(|| drop(project.run("submit ledger.yaml ledger.txt --batch b --wait").exits(0)));
        println!(
            "{} chunks, {} calls of {call_millis} ms: run {local:.2} s, fleet {fleet:.2} s, {:.2} MB sent to Redis",
            result["parts"],
            result["turns"],
            (received() - before) / 1e6
        );
    }
}
