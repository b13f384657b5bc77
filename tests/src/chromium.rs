//! A real headless Chromium with one tab, which a test steers.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_tungstenite::tungstenite::{self, WebSocket, stream::MaybeTlsStream};

use crate::{Process, eventually};

pub struct Chromium {
    pub url: String,
    pub tab: String,
    socket: WebSocket<MaybeTlsStream<TcpStream>>,
    session: Value,
    _process: Process,
    _profile: TempDir,
}

impl Chromium {
    pub fn open(page: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".into()));
        command.args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--remote-debugging-port=0",
            "--no-first-run",
        ]);
        // It reaches nothing but the tests' own servers.
        command.args([
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]);
        let process = Process::spawn(
            command.arg(format!("--user-data-dir={}", profile.path().display())),
            &profile.path().join("log"),
        );
        let (port, path) = eventually("Chromium to listen", || {
            let text = std::fs::read_to_string(profile.path().join("DevToolsActivePort")).ok()?;
            text.split_once('\n').map(|(port, path)| (port.to_owned(), path.trim().to_owned()))
        });
        let socket = tungstenite::connect(format!("ws://127.0.0.1:{port}{path}")).unwrap().0;
        let url = format!("http://127.0.0.1:{port}");
        let mut browser =
            Self { url, tab: String::new(), socket, session: Value::Null, _process: process, _profile: profile };
        browser.tab = browser.call("Target.createTarget", json!({"url": page}))["targetId"].as_str().unwrap().into();
        browser.session =
            browser.call("Target.attachToTarget", json!({"targetId": browser.tab, "flatten": true}))["sessionId"]
                .take();
        browser.until("location.protocol == 'http:' && document.readyState == 'complete'");
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params, "sessionId": self.session});
        request.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.socket.send(request.to_string().into()).unwrap();
        let mut messages = std::iter::repeat_with(|| {
            serde_json::from_slice::<Value>(&self.socket.read().unwrap().into_data()).unwrap()
        });
        messages.find(|message| message["id"] == 1).unwrap()["result"].take()
    }

    /// `null` if the script throws.
    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(condition, || (self.evaluate(condition) == true).then_some(()));
    }

    #[track_caller]
    pub fn until_it_shows(&mut self, text: &str) {
        self.until(&format!("document.body.innerText.includes({})", json!(text)));
    }

    #[track_caller]
    pub fn click(&mut self, label: &str) {
        self.until(&format!("[...document.querySelectorAll('a, button')].find(node => node.textContent == {} && !node.disabled).click() ?? true", json!(label)));
    }
}
