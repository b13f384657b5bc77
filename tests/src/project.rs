//! A user's working folder: settings, an extractor, inputs, and the real `fieldmill` binary run in it.

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Addresses, Fake, Process, eventually, free_port, http_get};

/// Every project has it as `ticket.yaml`.
pub const TICKET_EXTRACTOR: &str = "\
model: cheap
prompt: You sort support tickets.
schema:
  topic: {enum: [billing, bug, other]}
  summary: {type: string, maxLength: 200}
";

pub struct Project {
    pub fake: Fake,
    pub namespace: String,
    directory: TempDir,
    variables: Vec<(String, String)>,
    /// It stands in for the binary of this build.
    other_binary: Option<PathBuf>,
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub struct WorkerProcess {
    pub process: Process,
    pub port: u16,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in: {}", self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    pub fn rows(&self) -> Vec<Value> {
        parse_rows(&self.stdout)
    }
}

/// Sorted by id.
fn parse_rows(text: &str) -> Vec<Value> {
    let mut rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    rows.sort_by_cached_key(|row| row["id"].as_str().map(str::to_owned));
    rows
}

impl Project {
    /// With no broker and no Redis.
    pub fn standalone() -> Self {
        let namespace = format!("test{:x}", fastrand::u64(..));
        let mut project = Self {
            fake: Fake::start(),
            namespace: namespace.clone(),
            directory: TempDir::new().unwrap(),
            variables: Vec::new(),
            other_binary: None,
        };
        project.write("ticket.yaml", TICKET_EXTRACTOR);
        project.settings("");
        project.set("FIELDMILL_CONFIG", "settings.toml").set("FIELDMILL_NAMESPACE", &namespace);
        project.set("FIELDMILL_DATA__DIR", ".data");
        // Nothing listens on this port, so a test that should need no service fails if it tries one.
        project.use_services(&Addresses { amqp: "amqp://127.0.0.1:1".into(), redis: "redis://127.0.0.1:1".into() });
        project
    }

    /// In a namespace of its own on the shared servers.
    pub fn fleet() -> Self {
        Self::on(&Addresses::shared())
    }

    pub fn on(addresses: &Addresses) -> Self {
        let mut project = Self::standalone();
        project.use_services(addresses);
        project
    }

    fn use_services(&mut self, addresses: &Addresses) {
        self.set("FIELDMILL_BROKER__URL", &addresses.amqp).set("FIELDMILL_REDIS__URL", &addresses.redis);
    }

    /// The fake's settings, then `extra`. Bare keys in it belong to the model `cheap`.
    pub fn settings(&self, extra: &str) {
        self.write("settings.toml", format!("{}{extra}\n", self.fake.settings()));
    }

    pub fn set(&mut self, variable: &str, value: &str) -> &mut Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    pub fn use_binary(&mut self, binary: &std::path::Path) {
        self.other_binary = Some(binary.to_owned());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn read_rows(&self, name: &str) -> Vec<Value> {
        parse_rows(&self.read(name))
    }

    /// Writes `count` tickets of about `bytes` each. Ticket 7 has the id `t7`, and its text starts with `ticket 7 `.
    pub fn tickets(&self, name: &str, count: usize, bytes: usize) {
        const WORDS: [&str; 12] =
            ["my", "card", "was", "declined", "again", "and", "the", "refund", "has", "not", "arrived", "today."];
        let (mut file, mut rng) =
            (std::io::BufWriter::new(std::fs::File::create(self.path(name)).unwrap()), fastrand::Rng::with_seed(1));
        for number in 0..count {
            let mut text = format!("ticket {number} ");
            while text.len() < bytes {
                text.extend([WORDS[rng.usize(..WORDS.len())], " "]);
            }
            writeln!(file, "{}", json!({"id": format!("t{number}"), "content": text})).unwrap();
        }
    }

    /// `line` is split at spaces. The environment is only what the project sets, so no real key can be used.
    pub fn command(&self, line: &str) -> Command {
        let executable = std::env::current_exe().unwrap();
        let binary = executable.ancestors().skip(1).map(|folder| folder.join("fieldmill")).find(|path| path.is_file());
        let mut command = Command::new(
            self.other_binary.clone().or(binary).expect("the fieldmill binary is not built: run scripts/test"),
        );
        let inherited = std::env::vars()
            .filter(|(name, _)| ["HOME", "XDG_CACHE_HOME", "SSL_CERT_FILE", "RUST_LOG"].contains(&name.as_str()));
        command
            .args(line.split(' '))
            .current_dir(self.directory.path())
            .env_clear()
            .envs(inherited)
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, line: &str) -> Finished {
        self.run_with_input(line, "")
    }

    pub fn run_with_input(&self, line: &str, input: &str) -> Finished {
        let mut child =
            self.command(line).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { code: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(line), &self.path(&format!("{:x}.log", fastrand::u32(..))))
    }

    /// A worker that may not be ready yet.
    pub fn spawn_worker(&self) -> WorkerProcess {
        let port = free_port();
        let process = Process::spawn(
            self.command("worker").env("FIELDMILL_WORKER__LISTEN", format!("127.0.0.1:{port}")),
            &self.path(&format!("worker-{port}.log")),
        );
        WorkerProcess { process, port }
    }

    pub fn worker(&self) -> WorkerProcess {
        let worker = self.spawn_worker();
        eventually("the worker to be ready", || worker.is_ready().then_some(()));
        worker
    }

    pub fn status(&self, batch: &str) -> Value {
        self.run(&format!("status {batch} --json")).exits(0).json()
    }

    /// Waits until the batch exists and its status passes `check`.
    #[track_caller]
    pub fn status_when(&self, batch: &str, check: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("a status of batch {batch}"), || {
            let finished = self.run(&format!("status {batch} --json"));
            (finished.code == 0).then(|| finished.json()).filter(&check)
        })
    }

    #[track_caller]
    pub fn until_finished(&self, batch: &str, count: usize) -> Value {
        self.status_when(batch, |status| {
            status["finished"] == count && status["pending"] == 0 && status["state"] != "running"
        })
    }

    pub fn results(&self, batch: &str) -> Vec<Value> {
        let finished = self.run(&format!("results {batch}"));
        assert!(finished.code < 2, "{}", finished.stderr);
        finished.rows()
    }

    /// The batch's export, after checking that it holds `count` ids, each once.
    #[track_caller]
    pub fn whole_results(&self, batch: &str, count: usize) -> Vec<Value> {
        let rows = self.results(batch);
        assert_eq!(
            (rows.len(), rows.iter().map(|row| row["id"].as_str()).collect::<HashSet<_>>().len()),
            (count, count)
        );
        rows
    }
}

impl WorkerProcess {
    pub fn is_ready(&self) -> bool {
        http_get(self.port, "/readyz").is_some_and(|(status, _)| status == 200)
    }

    /// Sends SIGTERM and waits for a clean exit.
    #[track_caller]
    pub fn drain(mut self) {
        self.process.signal("TERM");
        assert_eq!(self.process.wait(), Some(0));
    }
}
