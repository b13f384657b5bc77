//! Each feature through each interface, at one size and at ten times that size.

use fieldmill_engine::{Document, Engine, Extractor, ModelSettings, Status};
use fieldmill_tests::{Addresses, Mcp, Project, Server};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::timed;
use crate::workloads::{FEATURES, Workload};

/// At the larger size, a tenth of this.
const DOCUMENTS: usize = 3000;
/// For the interfaces whose caller waits for each result.
const CALLERS: usize = 16;
/// The keys that the MCP tools take.
const MCP_KEYS: [&str; 4] = ["schema", "mode", "multiple", "query"];

/// Prints milliseconds for each document. With `only`, for the feature of that name.
pub fn compare(addresses: &Addresses, only: Option<&str>) {
    let (project, runtime) = (Project::on(addresses), Runtime::new().unwrap());
    let (_worker, server) = (project.worker(), Server::start(&project));
    let engine = Engine::new(&ModelSettings::from_toml(&project.fake.settings()).unwrap()).unwrap();
    let mcp = runtime.block_on(Mcp::start(&project));
    println!("{:24}{:>8}{:>8}{:>8}{:>8}{:>8}", "ms for each document", "run", "fleet", "HTTP", "MCP", "library");
    for feature in FEATURES.iter().filter(|feature| only.is_none_or(|only| only == feature.name)) {
        for scale in [1, 10] {
            let (workload, count) = ((feature.make)(feature.size * scale), DOCUMENTS / scale);
            project.fake.always(&workload.answer.to_string());
            let bench = Bench { project: &project, runtime: &runtime, workload: &workload, count };
            let batch = format!("{}{scale}", feature.name);
            let seconds = [
                Some(bench.command("run x.json in.jsonl")),
                Some(bench.command(&format!("submit x.json in.jsonl --batch {batch} --wait"))),
                Some(bench.http(&server)),
                bench.mcp(&mcp),
                Some(bench.library(&engine)),
            ];
            let each = seconds.map(|all| all.map_or("-".into(), |all| format!("{:.2}", 1000.0 * all / count as f64)));
            let name = format!("{}, {} {}", feature.name, feature.size * scale, feature.unit);
            println!("{name:24}{}", each.map(|each| format!("{each:>8}")).concat());
        }
    }
}

/// Each method gives the seconds that `count` documents took through one interface.
struct Bench<'a> {
    project: &'a Project,
    runtime: &'a Runtime,
    workload: &'a Workload,
    count: usize,
}

impl Bench<'_> {
    fn job_with(&self, key: &str, value: Value) -> String {
        let mut job = json!(self.workload.job.document);
        job[key] = value;
        job.to_string()
    }

    fn command(&self, line: &str) -> f64 {
        self.project.write("x.json", self.workload.extractor.to_string());
        self.project
            .write("in.jsonl", (0..self.count).map(|id| self.job_with("id", id.into()) + "\n").collect::<String>());
        timed(|| drop(self.project.run(line).exits(0)))
    }

    fn calling(&self, call: impl AsyncFn()) -> f64 {
        timed(|| self.runtime.block_on(stream::iter(0..self.count).for_each_concurrent(CALLERS, |_| call())))
    }

    fn http(&self, server: &Server) -> f64 {
        let (client, url) = (reqwest::Client::new(), format!("http://127.0.0.1:{}/v1/extract", server.port));
        let body = self.job_with("extractor", self.workload.extractor.clone());
        self.calling(async || {
            let answer = client.post(&url).body(body.clone()).send().await.unwrap().text().await.unwrap();
            assert!(answer.contains(r#""status":"success""#), "{answer}");
        })
    }

    /// `None` for what the tools have no argument for.
    fn mcp(&self, mcp: &Mcp) -> Option<f64> {
        let Document::Content(content) = &self.workload.job.document else { return None };
        let mut arguments = self.workload.extractor.clone();
        arguments.as_object()?.keys().all(|key| MCP_KEYS.contains(&key.as_str())).then_some(())?;
        let tool = if arguments["mode"].is_null() { "extract" } else { "extract_data" };
        arguments["content"] = content.as_str().into();
        Some(self.calling(async || drop(mcp.call(tool, arguments.clone()).await.unwrap())))
    }

    fn library(&self, engine: &Engine) -> f64 {
        let prepared = engine.prepare(Extractor::from_value(self.workload.extractor.clone(), None).unwrap()).unwrap();
        self.calling(async || {
            let result = prepared.start(self.workload.job.clone()).result().await;
            assert_eq!(result.status, Status::Success, "{:?}", result.error);
        })
    }
}
