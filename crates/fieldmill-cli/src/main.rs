//! The `fieldmill` command. Data goes to stdout; progress and logs go to stderr.

mod args;
mod commands;
mod destination;
mod error;
mod input;
mod payloads;
mod progress;
mod report;
mod rows;
mod settings;
mod signals;
mod statistics;
mod telemetry;

use std::process::ExitCode;

use clap::Parser;
use fieldmill_sources::{PARSER_COMMAND, parse_standard_input};

use crate::args::{Args, Command};
use crate::error::{Ending, Error};
use crate::settings::Settings;
use crate::telemetry::Telemetry;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let ending = match &arguments[..] {
        [_, command, rest @ ..] if command == PARSER_COMMAND => {
            parse_standard_input(rest).map(|()| Ending::Success).map_err(Error::from)
        }
        _ => start(Args::parse()),
    };
    match ending {
        Ok(ending) => ending.into(),
        Err(error) => {
            if !error.is_closed_pipe() {
                report::say(format_args!("error: {error}"));
            }
            Ending::Stopped.into()
        }
    }
}

fn start(args: Args) -> Result<Ending, Error> {
    // The Redis client uses the process's default crypto provider.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let settings = Settings::load(args.config.as_deref())?;
    // The exporter's HTTP client blocks, so it is built and shut down outside the runtime.
    let telemetry = Telemetry::start(matches!(args.command, Command::Worker | Command::Serve), &settings.log)?;
    // The broker's client has threads of its own, and a job that moves between cores costs half as much again.
    let spared = usize::from(matches!(args.command, Command::Worker));
    let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - spared).max(1));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let ending = runtime.block_on(commands::dispatch(args.command, &settings, &telemetry));
    runtime.shutdown_background();
    telemetry.flush();
    ending
}
