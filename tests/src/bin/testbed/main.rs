//! The launcher and benchmarks behind `scripts/test`, `scripts/demo` and `scripts/bench`.

mod bare;
mod drain;
mod features;
mod long;
mod relay;
mod savings;
mod scale;
mod scenarios;
mod workloads;

use std::process::{Command, ExitCode};
use std::time::Instant;

use fieldmill_tests::stored::Recording;
use fieldmill_tests::{Act, Addresses, Fake, Rabbit, Redis, chaos};

const USAGE: &str = "usage: testbed with-services COMMAND… | fake SETTINGS_FILE | drain [JOBS [BYTES]] | quota | fairness | batches [BATCHES] | features [NAME] | crash | savings | jobs [JOBS [BYTES]] | calls | latency | long | record-stored BINARY";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize, default| arguments.get(index).map_or(default, |text| text.parse().expect(USAGE));
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["with-services", program, ref rest @ ..] => return with_services(program, rest),
        ["fake", settings_file] => serve_fake(settings_file),
        ["drain", ..] => on_own_services(|addresses, _| drain::compare(addresses, number(1, 30_000), number(2, 2000))),
        ["relay", amqp, provider, _] => relay::run(amqp, provider, number(3, 0)),
        ["quota"] => on_own_services(|addresses, _| scenarios::quota(addresses)),
        ["fairness"] => on_own_services(scenarios::fairness),
        ["batches", ..] => on_own_services(|addresses, _| scenarios::many_batches(addresses, number(1, 1000))),
        ["features", ref name @ ..] => {
            on_own_services(|addresses, _| features::compare(addresses, name.first().copied()))
        }
        ["savings"] => on_own_services(|addresses, _| savings::compare(addresses)),
        ["jobs", ..] => {
            on_own_services(|addresses, _| scale::many_jobs(addresses, number(1, 1_000_000), number(2, 2000)))
        }
        ["calls"] => on_own_services(|addresses, _| scale::many_calls(addresses)),
        ["latency"] => on_own_services(|addresses, _| scale::latency(addresses)),
        ["record-stored", binary] => {
            let recording = on_own_services(|addresses, _| Recording::of(binary.as_ref(), addresses));
            println!("{}", serde_json::to_string_pretty(&recording).unwrap());
        }
        ["long"] => on_own_services(long::measure),
        ["crash"] => println!("{:?}", chaos::run(100_000, 50)),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// In seconds.
fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn on_own_services<T>(work: impl FnOnce(&Addresses, &Redis) -> T) -> T {
    let (rabbit, redis) = (Rabbit::start(""), Redis::start(""));
    work(&Addresses { amqp: rabbit.url(), redis: redis.url() }, &redis)
}

fn with_services(program: &str, arguments: &[&str]) -> ExitCode {
    // Ctrl-C ends the command; this process stays to stop the servers.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _ignored =
        runtime.block_on(async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()) });
    on_own_services(|Addresses { amqp, redis }, _| {
        let status =
            Command::new(program).args(arguments).envs(Addresses::VARIABLES.into_iter().zip([amqp, redis])).status();
        ExitCode::from(status.expect("the command starts").code().unwrap_or(1) as u8)
    })
}

/// Answers in a third of a second, a tenth of the time with something that needs correcting, until it is killed.
fn serve_fake(settings_file: &str) {
    let fake = Fake::start();
    fake.behave(|call| {
        if call.turn == 1 && fastrand::u8(..10) == 0 { Act::invalid() } else { Act::Valid }.after_millis(300)
    });
    std::fs::write(settings_file, fake.settings()).unwrap();
    loop {
        std::thread::park();
    }
}
