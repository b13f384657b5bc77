//! Sentences about counts and spend, the same in every command.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use fieldmill_core::{InputCounts, Tally, Usage};
use indicatif::HumanCount;

use crate::progress::BARS;

/// Prints a line on stderr, above any progress bar.
pub fn say(line: impl Display) {
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{}", printable(&line.to_string())));
}

/// Prints a line on stdout.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&line.to_string()))
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(value)?)
}

/// Replaces control characters, since ids and messages come from documents and must not control the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Prints a table, with each column padded to its widest cell.
pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let one_line = |cell: String| cell.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: Vec<[String; N]> =
        [header.map(str::to_owned)].into_iter().chain(rows.into_iter().map(|row| row.map(one_line))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        print(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end())
    })
}

/// Joins the counts with their labels. A count of zero appears only if it is marked `true`.
fn counts<const N: usize>(parts: [(u64, &str, bool); N]) -> String {
    let shown = parts.into_iter().filter(|(count, _, is_always_shown)| *count > 0 || *is_always_shown);
    shown.map(|(count, label, _)| format!("{} {label}", HumanCount(count))).collect::<Vec<_>>().join(", ")
}

/// Reports what became of the input's rows. `afresh` says how to start again, and is shown if nothing was new.
pub fn intake(intake: &InputCounts, afresh: &str) {
    let InputCounts { new, done, queued, repeated, conflicts, bad_rows, ref examples } = *intake;
    for item in examples.iter() {
        say(item);
    }
    say(format_args!(
        "Jobs: {}.",
        counts([
            (new, "new", true),
            (done, "already done", true),
            (queued, "already queued", false),
            (conflicts, "in conflict", true),
            (repeated, "repeated in the input", false),
            (bad_rows, "unreadable", false),
        ])
    ));
    if new == 0 && done + queued + conflicts > 0 {
        say(format_args!("Nothing is new. To start afresh, {afresh}."));
    } else if new + bad_rows == 0 {
        say("The input holds no documents.");
    }
}

pub fn tally(tally: &Tally) -> String {
    let Tally { succeeded, defaulted, failed, cancelled, flagged } = *tally;
    let verdicts = counts([
        (succeeded, "succeeded", true),
        (defaulted, "defaulted", false),
        (failed, "failed", true),
        (cancelled, "cancelled", false),
    ]);
    if flagged > 0 { format!("{verdicts}; {} flagged", HumanCount(flagged)) } else { verdicts }
}

pub fn cost(usage: &Usage) -> String {
    usage.cost_usd.map_or("cost unknown".into(), |cost| cost.to_string())
}

pub fn usage(usage: &Usage) -> String {
    let unconfirmed = match usage.unconfirmed_calls {
        0 => String::new(),
        calls => format!(", and up to {} for {} unconfirmed calls", usage.unconfirmed_cost_usd, HumanCount(calls)),
    };
    format!(
        "{} input and {} output tokens, {}{unconfirmed}",
        HumanCount(usage.input_tokens),
        HumanCount(usage.output_tokens),
        cost(usage)
    )
}

pub fn rate(per_second: f64) -> String {
    if per_second >= 10.0 { format!("{}/s", HumanCount(per_second as u64)) } else { format!("{per_second:.2}/s") }
}

/// Prints the closing summary.
pub fn summary(results: &Tally, spent: &Usage, elapsed: Duration) {
    let finished = results.finished();
    let seconds = elapsed.as_secs_f64();
    say(format_args!(
        "Finished {} in {seconds:.1} s: {}. Used {}.",
        HumanCount(finished),
        tally(results),
        usage(spent)
    ));
}
