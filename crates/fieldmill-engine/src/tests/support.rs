//! A model that follows a script, and a host that keeps everything in memory.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fieldmill_core::{Checkpoint, EventKind, Extractor, Job, JobResult, Usage, Usd, lock};
use fieldmill_models::{Catalog, ModelSettings, Transport};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Admission, BatchQueue, Engine, EngineOptions, EventSink, JobControl, JobStore, JobTrace, Prepared, Reservation,
    Settlement, SharedCache, Stop,
};

/// Every call takes this long.
pub const CALL_TIME: Duration = Duration::from_secs(1);
/// Every reply is billed as this many tokens.
pub const CALL_TOKENS: u64 = 110;
pub const COUNTER: &str = "schema: {n: integer}";

const SETTINGS: &str = "
[providers.lab]
kind = 'openai'
base_url = 'http://127.0.0.1:1/v1'
[[models]]
alias = 'default'
provider = 'lab'
name = 'm'
input_price = 1.0
output_price = 1.0
";

pub enum Scripted {
    Reply(Value),
    Refusal,
    Error(u16),
}

/// It takes the document of a call and the number of calls before it.
type Script = Box<dyn Fn(&str, usize) -> Scripted + Send + Sync>;

pub struct ScriptedModel {
    script: Script,
    /// Each call's document, and when it came.
    calls: Mutex<Vec<(String, Instant)>>,
}

impl ScriptedModel {
    pub fn new(script: impl Fn(&str, usize) -> Scripted + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { script: Box::new(script), calls: Mutex::default() })
    }

    pub fn calls(&self) -> Vec<(String, Instant)> {
        lock(&self.calls).clone()
    }

    /// `limits` are further keys of the model's settings.
    pub fn prepare(self: &Arc<Self>, extractor: &str, limits: &str) -> Prepared {
        let catalog = Catalog::new(&ModelSettings::from_toml(&format!("{SETTINGS}{limits}")).unwrap()).unwrap();
        let options = EngineOptions { transport: Some(self.clone()), first_answer_timeout: None, ..Default::default() };
        let extractor = Extractor::parse(extractor, Some("test")).unwrap();
        Engine::with_options(catalog, options).unwrap().prepare(extractor).unwrap()
    }
}

impl Transport for ScriptedModel {
    fn exchange(&self, body: Vec<u8>) -> Pin<Box<dyn Future<Output = (u16, Vec<u8>)> + Send + '_>> {
        Box::pin(async move {
            let request: Value = serde_json::from_slice(&body).unwrap();
            let document = request["messages"][1]["content"].as_str().unwrap().to_owned();
            let number = lock(&self.calls).len();
            lock(&self.calls).push((document.clone(), Instant::now()));
            tokio::time::sleep(CALL_TIME).await;
            let message = match (self.script)(&document, number) {
                Scripted::Reply(record) => json!({"content": record.to_string()}),
                Scripted::Refusal => json!({"refusal": "no"}),
                Scripted::Error(status) => return (status, br#"{"error": {"message": "not now"}}"#.to_vec()),
            };
            let usage = json!({"prompt_tokens": CALL_TOKENS - 10, "completion_tokens": 10});
            let reply = json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage});
            (200, reply.to_string().into_bytes())
        })
    }
}

#[derive(Default)]
pub struct MemoryHost {
    pub pause: CancellationToken,
    pub books: Mutex<Books>,
}

#[derive(Default)]
pub struct Books {
    pub checkpoint: Checkpoint,
    pub spent: Usage,
    pub open: Vec<Reservation>,
    pub events: Vec<EventKind>,
    reservations: u64,
}

impl MemoryHost {
    /// Drives `job` from what this host has saved of it.
    pub async fn drive(&self, prepared: &Prepared, job: &Job) -> (Option<JobResult>, Option<Stop<()>>) {
        let saved = Checkpoint::from_json(&lock(&self.books).checkpoint.to_json()).unwrap();
        let (checkpoint, stop) = prepared.drive(job, saved, self, &JobTrace::start(&job.subject, None, None)).await;
        let books = lock(&self.books);
        assert_eq!(books.open, [], "every reservation is settled");
        assert_eq!(books.spent, checkpoint.usage(), "the ledger is the job's usage");
        (JobResult::new(&job.subject, job.digest(), None, 1, &books.checkpoint), stop)
    }
}

impl JobControl for MemoryHost {
    type Interrupt = ();

    async fn interrupted(&self) {
        self.pause.cancelled().await;
    }
}

impl JobStore for MemoryHost {
    fn has_budget(&self) -> bool {
        false
    }

    async fn reserve(&self, bound: Usd) -> Result<Admission, ()> {
        let mut books = lock(&self.books);
        books.reservations += 1;
        let reservation = Reservation { id: books.reservations, bound };
        books.open.push(reservation);
        Ok(Admission::Granted(reservation))
    }

    async fn save(&self, checkpoint: &Checkpoint, settlement: Settlement<'_>) -> Result<(), ()> {
        // A real store takes time, in which the job's other calls go on.
        tokio::time::sleep(Duration::from_millis(1)).await;
        let mut books = lock(&self.books);
        books.checkpoint = checkpoint.clone();
        books.spent += settlement.spent;
        books.open.retain(|open| Some(*open) != settlement.reservation);
        Ok(())
    }
}

impl EventSink for MemoryHost {
    fn emit(&self, event: EventKind) {
        lock(&self.books).events.push(event);
    }
}

impl SharedCache for MemoryHost {}

impl BatchQueue for MemoryHost {}
