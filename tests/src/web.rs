//! A web site on loopback for Fieldmill to fetch, and `fieldmill serve` for tests to call.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Response, Uri};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::{Process, Project, eventually, free_port, http, http_get};

#[derive(Clone)]
pub struct Visit {
    pub path: String,
    pub headers: HeaderMap,
    /// How often this path was asked for before.
    pub seen: usize,
}

pub struct Site {
    pub port: u16,
    visits: Arc<Mutex<Vec<Visit>>>,
    _runtime: Runtime,
}

impl Site {
    /// `answer` gives a status and HTML; for a redirect, the address in place of the HTML.
    pub fn start(answer: impl Fn(&Visit) -> (u16, String) + Clone + Send + Sync + 'static) -> Self {
        let (runtime, visits) = (Runtime::new().unwrap(), Arc::<Mutex<Vec<Visit>>>::default());
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, log) = (listener.local_addr().unwrap().port(), visits.clone());
        let serve = async move |uri: Uri, headers: HeaderMap| {
            let mut log = log.lock().unwrap();
            let visit = Visit {
                path: uri.path().into(),
                headers,
                seen: log.iter().filter(|visit| visit.path == uri.path()).count(),
            };
            let (status, body) = answer(&visit);
            log.push(visit);
            let (name, value) =
                if status == 302 { ("location", body.clone()) } else { ("content-type", "text/html".into()) };
            Response::builder().status(status).header(name, value).body(body).unwrap()
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        Self { port, visits, _runtime: runtime }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap().clone()
    }
}

pub struct Server {
    pub port: u16,
    pub process: Process,
}

impl Server {
    pub fn start(project: &Project) -> Self {
        let port = free_port();
        let mut command = project.command("serve");
        let process = Process::spawn(
            command.env("FIELDMILL_SERVER__LISTEN", format!("127.0.0.1:{port}")),
            &project.path("serve.log"),
        );
        eventually("the server to listen", || http_get(port, "/healthz"));
        Self { port, process }
    }

    /// The answer's JSON, after checking its status. `line` is the method and the path.
    #[track_caller]
    pub fn call(&self, line: &str, body: Value, status: u16) -> Value {
        let answer =
            http(self.port, line, &[], &if body.is_null() { String::new() } else { body.to_string() }).unwrap();
        assert_eq!(answer.0, status, "{}", answer.1);
        serde_json::from_str(&answer.1).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}"), Value::Null, 200)
    }
}
