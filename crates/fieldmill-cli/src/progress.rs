//! How far along a command is: a bar on a terminal, and an occasional line anywhere else.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use fieldmill_core::{Tally, Usage};
use indicatif::{HumanCount, HumanDuration, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::report::{self, say};

pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

const LINE_SPACING: Duration = Duration::from_secs(10);
const MESSAGE_SPACING: Duration = Duration::from_millis(100);

pub struct Progress {
    bar: ProgressBar,
    verb: &'static str,
    last_message: Instant,
    last_line: Instant,
}

impl Progress {
    pub fn new(verb: &'static str) -> Self {
        let figures = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = out.write_str(&figures(state.pos(), state.len(), verb, state.per_sec(), state.eta()));
        };
        let style = ProgressStyle::with_template("{bar:24} {figures}{wide_msg}").expect("the template is valid");
        let bar = BARS.add(ProgressBar::no_length().with_style(style.with_key("figures", figures)));
        bar.enable_steady_tick(Duration::from_millis(250));
        Self { bar, verb, last_message: Instant::now(), last_line: Instant::now() }
    }

    /// Finds the total on another thread, since that means reading the whole input.
    pub fn count_with(&self, count: impl FnOnce() -> Option<u64> + Send + 'static) {
        let bar = self.bar.downgrade();
        std::thread::spawn(move || count().zip(bar.upgrade()).map(|(total, bar)| bar.set_length(total)));
    }

    pub fn set_total(&self, total: u64) {
        self.bar.set_length(total);
    }

    /// Work that was done before must not count towards the rate.
    pub fn skip_to(&self, done: u64) {
        // `set_position` updates the rate estimate only now and then.
        self.bar.update(|state| state.set_pos(done));
        self.bar.reset_eta();
    }

    pub fn update(&mut self, done: u64, results: Option<(&Tally, &Usage)>) {
        self.bar.set_position(done);
        if let Some((tally, usage)) = results.filter(|_| self.last_message.elapsed() >= MESSAGE_SPACING) {
            self.last_message = Instant::now();
            self.bar.set_message(format!(", {} failed, {}", HumanCount(tally.unsuccessful()), report::cost(usage)));
        }
        if self.last_line.elapsed() >= LINE_SPACING && BARS.is_hidden() {
            self.last_line = Instant::now();
            let bar = &self.bar;
            say(figures(done, bar.length(), self.verb, bar.per_sec(), bar.eta()) + &bar.message());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn figures(done: u64, total: Option<u64>, verb: &str, per_second: f64, left: Duration) -> String {
    let of = total.map(|total| format!("/{}", HumanCount(total))).unwrap_or_default();
    let left =
        if total.is_some() && per_second > 0.0 { format!(", {} left", HumanDuration(left)) } else { String::new() };
    format!("{}{of} {verb}, {}{left}", HumanCount(done), report::rate(per_second))
}
