//! A model provider over real HTTP that keeps its own bill, enforces limits and misbehaves on request.

mod batches;
mod formats;
mod refusals;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, Response, Uri};
use axum::serve::ListenerExt;
pub use batches::BatchPlan;
pub use formats::{Api, Finish};
use serde_json::{Value, json};

use crate::eventually;

/// Billionths of a dollar for an input token, a cached one and an output token, as `settings` prices them.
const NANOS_PER_TOKEN: (u64, u64, u64) = (250, 25, 1500);

/// One request, as a behaviour sees it.
#[derive(Clone, Debug)]
pub struct Call {
    pub api: Api,
    pub model: String,
    pub body: Value,
    /// The first user message.
    pub document: String,
    /// 1 for a first call, 2 for a first correction.
    pub turn: usize,
    /// How many requests have brought this document before.
    pub seen: usize,
}

impl Call {
    /// The number of a ticket that `Project::tickets` wrote.
    pub fn ticket(&self) -> Option<usize> {
        self.document.strip_prefix("ticket ")?.split(' ').next()?.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub enum Act {
    /// A record that fits the request's schema.
    Valid,
    Reply(String, Finish),
    /// Any response at all; nothing is billed.
    Http {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Billed on arrival, answered later.
    After(Duration, Box<Act>),
    /// Billed on arrival, answered once the test calls `release`.
    Held(Box<Act>),
}

impl Act {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Reply(text.into(), Finish::Complete)
    }

    pub fn invalid() -> Self {
        Self::text(r#"{"topic": "weather", "summary": "Rain."}"#)
    }

    pub fn error(status: u16, error: Value) -> Self {
        Self::Http { status, headers: Vec::new(), body: json!({"error": error}).to_string() }
    }

    pub fn down() -> Self {
        Self::error(503, json!({"message": "Overloaded", "code": "server_is_overloaded"}))
    }

    pub fn after_millis(self, millis: u64) -> Self {
        Self::After(Duration::from_millis(millis), Box::new(self))
    }

    pub fn held(self) -> Self {
        Self::Held(Box::new(self))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bill {
    pub calls: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Every request, billed or not.
    pub requests: u64,
    pub throttled: u64,
    /// Requests that broke the API's documented rules.
    pub refused: u64,
    pub in_flight: u64,
    pub most_in_flight: u64,
    /// Billionths of a dollar taken off for flex and batch calls.
    pub discount: u64,
    pub batches: u64,
}

impl Bill {
    pub fn nanos(&self) -> u64 {
        let (input, cached, output) = NANOS_PER_TOKEN;
        (self.input_tokens - self.cached_tokens) * input + self.cached_tokens * cached + self.output_tokens * output
            - self.discount
    }

    /// Checks a `usage` object against this bill, to the token and the billionth of a dollar.
    #[track_caller]
    pub fn assert_equals(&self, usages: impl IntoIterator<Item = impl std::borrow::Borrow<Value>>) {
        let mut sums = (0, 0, 0);
        for usage in usages {
            let number = |name: &str, scale: f64| (usage.borrow()[name].as_f64().unwrap() * scale).round() as u64;
            sums = (
                sums.0 + number("inputTokens", 1.0),
                sums.1 + number("outputTokens", 1.0),
                sums.2 + number("costUsd", 1e9),
            );
        }
        assert_eq!(sums, (self.input_tokens, self.output_tokens, self.nanos()));
    }
}

/// Token buckets that hold one second's worth. Zero is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub requests_per_minute: u64,
    pub tokens_per_minute: u64,
    pub is_in_headers: bool,
}

type Behaviour = Arc<dyn Fn(&Call) -> Act + Send + Sync>;

struct Books {
    behaviour: Behaviour,
    bill: Bill,
    limits: Limits,
    allowances: ([f64; 2], Instant),
    seen: HashMap<String, usize>,
    /// Only the first few, so that a benchmark does not fill the memory.
    calls: Vec<Call>,
    /// A third of the input is cached, and some of the output is reasoning.
    has_details: bool,
    key: Option<String>,
    batches: Vec<batches::Batch>,
    files: Vec<String>,
    batch_plan: BatchPlan,
}

struct Shared {
    books: Mutex<Books>,
    is_released: tokio::sync::watch::Sender<bool>,
}

pub struct Fake {
    pub port: u16,
    shared: Arc<Shared>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Fake {
    pub fn start() -> Self {
        let books = Books {
            behaviour: Arc::new(|_| Act::Valid),
            bill: Bill::default(),
            limits: Limits::default(),
            allowances: ([f64::MAX; 2], Instant::now()),
            seen: HashMap::new(),
            calls: Vec::new(),
            has_details: false,
            key: None,
            batches: Vec::new(),
            files: Vec::new(),
            batch_plan: BatchPlan::default(),
        };
        let shared = Arc::new(Shared { books: Mutex::new(books), is_released: tokio::sync::watch::Sender::new(false) });
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let (port, (stop, stopped)) = (socket.local_addr().unwrap().port(), tokio::sync::oneshot::channel());
        let routes = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = {
            let _context = runtime.enter();
            socket.listen(8192).unwrap()
        };
        std::thread::spawn(move || {
            runtime.spawn(axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), routes).into_future());
            runtime.block_on(stopped)
        });
        Self { port, shared, _stop: stop }
    }

    /// Settings with a provider for each API, the aliases `default` and `other` and, last, `cheap`.
    pub fn settings(&self) -> String {
        let provider = |name: &str, kind: &str, path: &str| {
            format!("[providers.{name}]\nkind = '{kind}'\nbase_url = 'http://127.0.0.1:{}{path}'\n", self.port)
        };
        let model = |alias: &str, provider: &str, name: &str| {
            format!(
                "[[models]]\nalias = '{alias}'\nprovider = '{provider}'\nname = '{name}'\ninput_price = 0.25\ncache_read_price = 0.025\noutput_price = 1.5\n"
            )
        };
        let apis = Api::ALL.map(|api| {
            provider(&format!("fake-{}", api.kind()), api.kind(), api.root())
                + &model(api.kind(), &format!("fake-{}", api.kind()), "m")
        });
        apis.concat()
            + &model("default", "fake-openai", "m")
            + &model("other", "fake-openai", "other")
            + &model("cheap", "fake-openai", "m")
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.shared.books.lock().unwrap()
    }

    pub fn behave(&self, behaviour: impl Fn(&Call) -> Act + Send + Sync + 'static) {
        self.books().behaviour = Arc::new(behaviour);
    }

    pub fn always(&self, text: &str) {
        self.play(vec![Act::text(text)]);
    }

    /// Each document meets these in turn, and then the last again.
    pub fn play(&self, acts: Vec<Act>) {
        self.behave(move |call| acts[call.seen.min(acts.len() - 1)].clone());
    }

    /// Answers the calls that are held, and holds no more.
    pub fn release(&self) {
        self.shared.is_released.send_replace(true);
    }

    pub fn limit(&self, limits: Limits) {
        self.books().limits = limits;
    }

    pub fn plan_batches(&self, plan: BatchPlan) {
        self.books().batch_plan = plan;
    }

    pub fn bill_details(&self) {
        self.books().has_details = true;
    }

    pub fn require_key(&self, key: &str) {
        self.books().key = Some(key.into());
    }

    pub fn bill(&self) -> Bill {
        self.books().bill
    }

    #[track_caller]
    pub fn bill_when(&self, check: impl Fn(&Bill) -> bool) -> Bill {
        eventually("the fake's bill", || Some(self.bill()).filter(&check))
    }

    pub fn calls(&self) -> Vec<Call> {
        self.books().calls.clone()
    }
}

/// Counts a call as in flight until it is answered or its caller hangs up.
struct Flight<'a>(&'a Shared);

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.0.books.lock().unwrap().bill.in_flight -= 1;
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response<Body> {
    let (response, delay, is_held) = shared.books.lock().unwrap().handle(&method, uri.path(), &headers, &bytes);
    let _flight = Flight(&shared);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    if is_held {
        let _ = shared.is_released.subscribe().wait_for(|is_released| *is_released).await;
    }
    response
}

struct Played {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
    delay: Duration,
    is_held: bool,
}

impl Books {
    /// The response, how long to delay it, and whether to hold it.
    fn handle(
        &mut self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        bytes: &[u8],
    ) -> (Response<Body>, Duration, bool) {
        self.bill.requests += 1;
        self.bill.in_flight += 1;
        self.bill.most_in_flight = self.bill.most_in_flight.max(self.bill.in_flight);
        if let Some((status, body, is_held)) = self.handle_batch(method, path, headers, bytes) {
            return (self.respond(status, &[], body), Duration::ZERO, is_held);
        }
        let Some(call) = formats::read(path, bytes) else {
            return (self.respond(404, &[], "no such route".into()), Duration::ZERO, false);
        };
        let is_flex = call.is_flex();
        let Played { status, headers, body, delay, is_held } = self.play(call, headers, bytes.len(), is_flex);
        (self.respond(status, &headers, body), delay, is_held)
    }

    fn play(&mut self, mut call: Call, headers: &HeaderMap, request_bytes: usize, is_half_price: bool) -> Played {
        let (mut delay, mut is_held) = (Duration::ZERO, false);
        let seen = self.seen.entry(call.document.chars().take(40).collect()).or_default();
        call.seen = std::mem::replace(seen, *seen + 1);

        let mut act = self.refusal(&call, headers).unwrap_or_else(|| (self.behaviour)(&call));
        let played = loop {
            act = match act {
                Act::After(time, next) => {
                    delay += time;
                    *next
                }
                Act::Held(next) => {
                    is_held = true;
                    *next
                }
                Act::Valid => Act::text(formats::valid_answer(&call).to_string()),
                Act::Reply(text, finish) => self.complete(&call, request_bytes, &text, finish, is_half_price),
                Act::Http { status, headers, body } => break Played { status, headers, body, delay, is_held },
            }
        };
        if self.calls.len() < 2000 {
            self.calls.push(call);
        }
        played
    }

    fn refusal(&mut self, call: &Call, headers: &HeaderMap) -> Option<Act> {
        let given = call.api.key_in(headers);
        if self.key.as_ref().is_some_and(|key| *key != given) {
            return Some(Act::error(
                401,
                json!({"message": format!("Incorrect API key provided: {given}"), "code": "invalid_api_key"}),
            ));
        }
        let message = refusals::check(call, headers).err()?;
        self.bill.refused += 1;
        Some(Act::error(400, json!({"message": message, "type": "invalid_request_error"})))
    }

    fn complete(&mut self, call: &Call, request_bytes: usize, text: &str, finish: Finish, is_half_price: bool) -> Act {
        let (input, reasoning) = (request_bytes as u64 / 4, if self.has_details { 11 } else { 0 });
        let counts = formats::Counts {
            input,
            cached: if self.has_details { input / 3 } else { 0 },
            output: text.len() as u64 / 4 + 1 + reasoning,
            reasoning,
        };
        if !self.admit(counts.input + counts.output) {
            self.bill.throttled += 1;
            let body = json!({"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}).to_string();
            return Act::Http { status: 429, headers: vec![("retry-after", "1".into())], body };
        }
        let charge = Bill {
            input_tokens: counts.input,
            cached_tokens: counts.cached,
            output_tokens: counts.output,
            ..Bill::default()
        };
        self.bill.discount += if is_half_price { charge.nanos() / 2 } else { 0 };
        self.bill.calls += 1;
        self.bill.input_tokens += charge.input_tokens;
        self.bill.cached_tokens += charge.cached_tokens;
        self.bill.output_tokens += charge.output_tokens;
        Act::Http {
            status: 200,
            headers: Vec::new(),
            body: formats::write(call, text, finish, &counts, charge.nanos()).to_string(),
        }
    }

    fn admit(&mut self, tokens: u64) -> bool {
        let (allowances, refilled) = &mut self.allowances;
        let elapsed = std::mem::replace(refilled, Instant::now()).elapsed().as_secs_f64();
        let buckets = [(self.limits.requests_per_minute, 1), (self.limits.tokens_per_minute, tokens)];
        for (allowance, (limit, _)) in allowances.iter_mut().zip(buckets) {
            let per_second = if limit == 0 { f64::MAX } else { limit as f64 / 60.0 };
            *allowance = (*allowance + elapsed * per_second).min(per_second);
        }
        let has_room = allowances.iter().zip(buckets).all(|(allowance, (_, cost))| *allowance >= cost as f64);
        if has_room {
            for (allowance, (_, cost)) in allowances.iter_mut().zip(buckets) {
                *allowance -= cost as f64;
            }
        }
        has_room
    }

    fn respond(&self, status: u16, headers: &[(&str, String)], body: String) -> Response<Body> {
        let Limits { requests_per_minute, tokens_per_minute, is_in_headers } = self.limits;
        let stated =
            [("x-ratelimit-limit-requests", requests_per_minute), ("x-ratelimit-limit-tokens", tokens_per_minute)];
        let stated = stated
            .into_iter()
            .filter(|(_, limit)| is_in_headers && *limit > 0)
            .map(|(name, limit)| (name, limit.to_string()));
        let response = Response::builder().status(status).header("content-type", "application/json");
        headers
            .iter()
            .cloned()
            .chain(stated)
            .fold(response, |response, (name, value)| response.header(name, value))
            .body(body.into())
            .unwrap()
    }
}
