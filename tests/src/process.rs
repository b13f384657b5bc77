//! Child processes that never outlive their owner, and waiting for things to happen.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Only a hang takes this long, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A process group that is killed when dropped. Its log is printed if a test is failing.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).process_group(0).spawn();
        let child = child.unwrap_or_else(|error| {
            panic!("cannot start {:?}: {error}; scripts/test installs what the tests need", command.get_program())
        });
        Self { child, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `signal` is a name such as `TERM`.
    pub fn signal(&mut self, signal: &str) {
        if self.is_running() {
            Command::new("kill").args(["-s", signal, "--", &format!("-{}", self.id())]).status().unwrap();
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn kill(&mut self) {
        self.signal("KILL");
        self.child.wait().unwrap();
    }

    /// The exit code.
    pub fn wait(&mut self) -> Option<i32> {
        eventually("a process to end", || self.child.try_wait().unwrap()).code()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- {}\n{}",
                self.log.display(),
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

/// Polls until `check` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

/// Below the range that the system hands to outgoing connections, so that none takes it before it is bound.
pub fn free_port() -> u16 {
    // A port that looks free may belong to a server that is still starting, or that a test is about to restart.
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .find(|port| GIVEN.lock().unwrap().insert(*port) && TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// The status and body from a loopback port, if it answers.
pub fn http_get(port: u16, path: &str) -> Option<(u16, String)> {
    http(port, &format!("GET {path}"), &[], "")
}

/// `line` is the method and the path.
pub fn http(port: u16, line: &str, headers: &[&str], body: &str) -> Option<(u16, String)> {
    let (mut stream, mut response) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    let host = format!("Host: 127.0.0.1:{port}");
    let own_host = (!headers.iter().any(|header| header.starts_with("Host"))).then_some(host.as_str());
    let headers: String = headers.iter().copied().chain(own_host).flat_map(|header| [header, "\r\n"]).collect();
    stream
        .write_all(format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
        .ok()?;
    stream.read_to_string(&mut response).ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.to_owned()))
}
