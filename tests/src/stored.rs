//! Recording everything that one release stores, so that later ones can be tested on it.
//!
//! The recording has finished, failed, queued and half-done jobs in a batch, in a provider's batch and in a run's files.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::amqp::StoredMessage;
use crate::{Act, Addresses, Amqp, BatchPlan, Call, Project, eventually, ledger};

pub const LONG_ITEMS: usize = 600;
/// The recording stops after the chunk that has this item.
const LAST_ITEM_READ: &str = "ITEM-0200";
const WORKER_SETTINGS: &str = "[worker]\ngather_seconds = 1\npoll_seconds = 1";
const RUN_FILES: [&str; 2] = ["out.jsonl", "out.jsonl.checkpoints"];
const QUEUES: [&str; 3] = ["batch.direct.0", "batch.deferred.0", "batch.deferred.8"];
const STREAMS: [&str; 4] = ["journal", "results.direct.0", "results.deferred.0", "dead.direct"];

/// Names are without their namespace. In Redis's words each character stands for one byte.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    files: BTreeMap<String, String>,
    /// For each key, the command that writes it and the words after the key.
    redis: BTreeMap<String, (String, Vec<String>)>,
    queues: BTreeMap<String, Vec<StoredMessage>>,
}

/// It never gives a record for `bad`, and needs one correction for `corrected`.
pub fn model(call: &Call) -> Act {
    if call.document.contains("bad") || (call.document.contains("corrected") && call.turn == 1) {
        Act::invalid()
    } else {
        ledger::read(call)
    }
}

/// A project with the recording's inputs.
pub fn project(addresses: &Addresses) -> Project {
    let project = Project::on(addresses);
    let job = |id: &str| json!({"id": id, "content": format!("Invoice INV-77, {id}: ITEM-0000")}).to_string() + "\n";
    let long = json!({"id": "long", "content": ledger::text(LONG_ITEMS)}).to_string() + "\n";
    project.settings(WORKER_SETTINGS);
    project.write("ledger.yaml", ledger::EXTRACTOR);
    project.write("in.jsonl", [job("done"), job("bad"), job("corrected"), long.clone()].concat());
    project.write("late.jsonl", job("queued"));
    project.write("long.jsonl", long);
    project.fake.behave(model);
    project
}

/// Has the model hold back the replies that leave two jobs half done.
fn hold_two_jobs(project: &Project) {
    project.fake.behave(|call| {
        let is_held = call.document.contains("corrected") || call.document.contains(LAST_ITEM_READ);
        if is_held { model(call).held() } else { model(call) }
    });
}

impl Recording {
    pub fn of(binary: &Path, addresses: &Addresses) -> Self {
        let mut local = project(addresses);
        local.use_binary(binary);
        hold_two_jobs(&local);
        let mut run = local.spawn("run ledger.yaml in.jsonl -o out.jsonl");
        eventually("two results", || (local.read("out.jsonl").lines().count() == 2).then_some(()));
        eventually("the held chunk", || {
            local.fake.calls().into_iter().find(|call| call.document.contains(LAST_ITEM_READ))
        });
        run.signal("TERM");
        std::thread::sleep(std::time::Duration::from_secs(1));
        local.fake.release();
        run.wait();

        let mut fleet = project(addresses);
        fleet.use_binary(binary);
        let worker = fleet.worker();
        leave_direct_batch(&fleet);
        leave_deferred_batch(&fleet);
        worker.drain();

        let amqp = Amqp::connect(&addresses.amqp);
        let queue = |name: &str| {
            (name.to_owned(), amqp.read_all(&format!("{}.{name}", fleet.namespace), STREAMS.contains(&name)))
        };
        Self {
            files: RUN_FILES.into_iter().map(|name| (name.to_owned(), local.read(name))).collect(),
            redis: read_redis(&addresses.redis, &fleet.namespace),
            queues: QUEUES.into_iter().chain(STREAMS).map(queue).collect(),
        }
    }

    pub fn restore_files(&self, project: &Project) {
        for (name, content) in &self.files {
            project.write(name, content);
        }
    }

    pub fn restore_fleet(&self, project: &Project, addresses: &Addresses) {
        let mut redis = redis::Client::open(addresses.redis.as_str()).unwrap().get_connection().unwrap();
        for (key, (command, words)) in &self.redis {
            let words: Vec<Vec<u8>> = words.iter().map(|word| word.chars().map(|c| c as u8).collect()).collect();
            redis::cmd(command).arg(format!("{}:{key}", project.namespace)).arg(words).exec(&mut redis).unwrap();
        }
        let amqp = Amqp::connect(&addresses.amqp);
        for (name, messages) in &self.queues {
            amqp.fill(&format!("{}.{name}", project.namespace), STREAMS.contains(&name.as_str()), messages);
        }
    }
}

fn leave_direct_batch(project: &Project) {
    hold_two_jobs(project);
    project.run("submit ledger.yaml in.jsonl --batch direct").exits(0);
    project.status_when("direct", |status| status["finished"] == 2);
    project.run("pause direct").exits(0);
    std::thread::sleep(std::time::Duration::from_secs(2));
    project.fake.release();
    project.run("submit ledger.yaml late.jsonl --batch direct");
}

/// It ends with one chunk read, and the provider's answer for the second waiting in Redis.
fn leave_deferred_batch(project: &Project) {
    project.fake.behave(model);
    let calls = project.fake.bill_when(|bill| bill.in_flight == 0).calls;
    project.run("submit ledger.yaml long.jsonl --batch deferred --tier batch").exits(0);
    project.fake.bill_when(|bill| bill.calls > calls);
    project.fake.plan_batches(BatchPlan { is_stalled: true, ..BatchPlan::default() });
    project.fake.bill_when(|bill| bill.batches == 2);
    project.run("pause deferred").exits(0);
    project.fake.plan_batches(BatchPlan::default());
    project.status_when("deferred", |status| status["providerBatches"] == 0);
}

fn read_redis(url: &str, namespace: &str) -> BTreeMap<String, (String, Vec<String>)> {
    let mut redis = redis::Client::open(url).unwrap().get_connection().unwrap();
    let keys: Vec<String> = redis::cmd("KEYS").arg(format!("{namespace}:*")).query(&mut redis).unwrap();
    let mut stored = BTreeMap::new();
    for key in keys {
        let kind: String = redis::cmd("TYPE").arg(&key).query(&mut redis).unwrap();
        let (read, options, write): (&str, &[&str], &str) = match kind.as_str() {
            "string" => ("MGET", &[], "SET"),
            "hash" => ("HGETALL", &[], "HSET"),
            "set" => ("SMEMBERS", &[], "SADD"),
            "list" => ("LRANGE", &["0", "-1"], "RPUSH"),
            _ => ("ZRANGE", &["0", "-1", "WITHSCORES"], "ZADD"),
        };
        let mut words: Vec<Vec<u8>> = redis::cmd(read).arg(&key).arg(options).query(&mut redis).unwrap();
        if write == "ZADD" {
            // It takes each score before its member.
            words.reverse();
        }
        let words = words.iter().map(|word| word.iter().copied().map(char::from).collect()).collect();
        stored.insert(key[namespace.len() + 1..].to_owned(), (write.to_owned(), words));
    }
    stored
}
