//! Private RabbitMQ and Redis servers on free loopback ports.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, eventually, free_port};

#[derive(Clone, Debug)]
pub struct Addresses {
    pub amqp: String,
    pub redis: String,
}

impl Addresses {
    pub const VARIABLES: [&str; 2] = ["TESTBED_AMQP_URL", "TESTBED_REDIS_URL"];

    /// The servers that `scripts/test` has started. Without them a test fails; it never skips.
    pub fn shared() -> Self {
        let [amqp, redis] = Self::VARIABLES
            .map(|name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test")));
        Self { amqp, redis }
    }
}

pub struct Redis {
    pub port: u16,
    process: Process,
    command: Command,
    directory: TempDir,
}

impl Redis {
    /// `settings` are further lines of `redis.conf`.
    pub fn start(settings: &str) -> Self {
        Self::start_with(&format!("appendonly yes\nsave ''\n{settings}"), &[])
    }

    /// Watches the master on `port`, under the name `mymaster`.
    pub fn sentinel(port: u16) -> Self {
        let timings = "sentinel down-after-milliseconds mymaster 1000\nsentinel failover-timeout mymaster 3000";
        Self::start_with(&format!("sentinel monitor mymaster 127.0.0.1 {port} 1\n{timings}"), &["--sentinel"])
    }

    fn start_with(settings: &str, flags: &[&str]) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), free_port());
        let file = directory.path().join("redis.conf");
        std::fs::write(&file, format!("bind 127.0.0.1\nport {port}\ndir {}\n{settings}\n", directory.path().display()))
            .unwrap();
        let mut command = Command::new("redis-server");
        command.arg(file).args(flags);
        Self { port, process: launch(&mut command, directory.path(), port), command, directory }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut redis::Client::open(self.url()).unwrap()).unwrap()
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&mut self.command, self.directory.path(), self.port);
    }
}

pub struct Rabbit {
    pub port: u16,
    server: Option<Process>,
    /// Erlang's name service, started here so that it stops with the rest.
    _epmd: Process,
    ports: [u16; 2],
    directory: TempDir,
}

impl Rabbit {
    /// `settings` are further lines of `rabbitmq.conf`. `RABBITMQ_SBIN` picks another installation.
    pub fn start(settings: &str) -> Self {
        let (directory, port, ports) = (TempDir::new().unwrap(), free_port(), [free_port(), free_port()]);
        std::fs::write(
            directory.path().join("rabbitmq.conf"),
            format!("listeners.tcp.1 = 127.0.0.1:{port}\n{settings}\n"),
        )
        .unwrap();
        std::fs::write(directory.path().join("plugins"), "[].").unwrap();
        let epmd = launch(
            Command::new("epmd").args(["-address", "127.0.0.1", "-port", &ports[0].to_string()]),
            directory.path(),
            ports[0],
        );
        let mut rabbit = Self { port, server: None, _epmd: epmd, ports, directory };
        rabbit.restart();
        rabbit
    }

    pub fn url(&self) -> String {
        format!("amqp://127.0.0.1:{}/%2f", self.port)
    }

    pub fn kill(&mut self) {
        self.server = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        eventually("the old broker to let go of its port", || {
            TcpStream::connect(("127.0.0.1", self.port)).is_err().then_some(())
        });
        self.server = Some(launch(&mut self.command("rabbitmq-server"), self.directory.path(), self.port));
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.directory.path().join("log/testbed@localhost.log")).unwrap_or_default()
    }

    /// Runs `rabbitmqctl`.
    pub fn control(&self, arguments: &[&str]) -> String {
        let output = self.command("rabbitmqctl").args(arguments).output().unwrap();
        assert!(output.status.success(), "rabbitmqctl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn command(&self, program: &str) -> Command {
        // Debian's scripts on the PATH switch to the system's own broker and user.
        let debian = Some(PathBuf::from("/usr/lib/rabbitmq/bin")).filter(|folder| folder.exists());
        let folder = std::env::var_os("RABBITMQ_SBIN").map(PathBuf::from).or(debian).unwrap_or_default();
        let (home, loopback) = (self.directory.path(), "-kernel inet_dist_use_interface {127,0,0,1}");
        let mut command = Command::new(folder.join(program));
        let files = [
            ("CONFIG_FILE", "rabbitmq.conf"),
            ("ENABLED_PLUGINS_FILE", "plugins"),
            ("MNESIA_BASE", "data"),
            ("LOG_BASE", "log"),
            ("CONF_ENV_FILE", "none"),
        ];
        command
            .current_dir(home)
            .env("HOME", home)
            .envs(files.map(|(name, file)| (format!("RABBITMQ_{name}"), home.join(file))));
        command.env("ERL_EPMD_PORT", self.ports[0].to_string()).env("RABBITMQ_DIST_PORT", self.ports[1].to_string());
        command.envs([
            ("LANG", "C.UTF-8"),
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
            ("RABBITMQ_NODENAME", "testbed@localhost"),
        ]);
        // The broker looks for overdue acknowledgements once a minute, unless told otherwise.
        let server = format!("{loopback} -rabbit channel_tick_interval 1000");
        command.envs([("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", &*server), ("RABBITMQ_CTL_ERL_ARGS", loopback)]);
        command
    }
}

/// Returns once the server listens on `port`.
fn launch(command: &mut Command, directory: &Path, port: u16) -> Process {
    let mut process = Process::spawn(command, &directory.join(format!("{port}.log")));
    eventually("a server to listen", || {
        assert!(process.is_running(), "{:?} has ended", command.get_program());
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    process
}
