//! `fieldmill status`.

use std::io;

use fieldmill_core::BatchName;
use fieldmill_fleet::{BatchOptions, BatchStatus, Fleet, ModelShare};
use indicatif::HumanCount;

use crate::error::{Ending, Error};
use crate::report::{self, print, print_json, print_table, say};

pub async fn show(fleet: &Fleet, batch: Option<BatchName>, as_json: bool) -> Result<Ending, Error> {
    match batch {
        Some(batch) if as_json => print_json(&fleet.status(&batch).await?)?,
        Some(batch) => describe(&fleet.status(&batch).await?, fleet.workers().await?)?,
        None if as_json => print_json(&fleet.statuses().await?)?,
        None => list(&fleet.statuses().await?)?,
    }
    Ok(Ending::Success)
}

fn list(statuses: &[BatchStatus]) -> io::Result<()> {
    if statuses.is_empty() {
        say("There are no batches; `fieldmill submit` makes one.");
        return Ok(());
    }
    let row = |status: &BatchStatus| {
        let [submitted, finished, failed, flagged, pending] =
            [status.submitted, status.finished, status.tally.failed, status.tally.flagged, status.pending]
                .map(|count| HumanCount(count).to_string());
        let reason = fieldmill_core::excerpt(status.reason.as_deref().unwrap_or_default(), 100).into_owned();
        [
            status.batch.to_string(),
            status.state.as_str().into(),
            submitted,
            finished,
            failed,
            flagged,
            pending,
            report::cost(&status.usage),
            reason,
        ]
    };
    print_table(
        ["BATCH", "STATE", "SUBMITTED", "FINISHED", "FAILED", "FLAGGED", "PENDING", "COST", ""],
        statuses.iter().map(row),
    )
}

fn describe(status: &BatchStatus, workers: u64) -> io::Result<()> {
    let BatchOptions { priority, budget, daily_budget, retention_seconds, max_failure_rate, events: _ } =
        status.options;
    let listed = |items: &[String]| (!items.is_empty()).then(|| items.join(", "));
    let submit_note = match (status.submitting, status.submit_interrupted) {
        (true, _) => " (a submit is adding more)",
        (false, true) => " (a submit broke off: run it again)",
        (false, false) => "",
    };
    let share = |(model, share): (&String, &ModelShare)| {
        let percent = 100.0 * share.records as f64 / status.tally.succeeded.max(1) as f64;
        let cost = share.cost_usd.map(|cost| format!(" for {cost}")).unwrap_or_default();
        format!("{model} gave {} ({percent:.0}%){cost}", HumanCount(share.records))
    };
    let shares: Vec<String> = status.by_model.iter().map(share).collect();
    let lines = [
        ("batch", Some(status.batch.to_string())),
        ("state", Some(status.state.as_str().into())),
        ("reason", status.reason.clone()),
        ("submitted", Some(format!("{}{submit_note}", HumanCount(status.submitted)))),
        ("finished", Some(format!("{} ({})", HumanCount(status.finished), report::tally(&status.tally)))),
        ("pending", Some(HumanCount(status.pending).to_string())),
        ("paused jobs", listed(&status.paused_jobs)),
        ("used", Some(report::usage(&status.usage))),
        ("budget", budget.map(|cap| cap.to_string())),
        ("daily budget", daily_budget.map(|cap| format!("{cap}, {} of it spent today", status.spent_today_usd))),
        ("priority", priority.map(|priority| priority.to_string())),
        (
            "retention",
            retention_seconds.map(|seconds| format!("{:#}", jiff::SignedDuration::from_secs(seconds as i64))),
        ),
        ("failure limit", max_failure_rate.map(|share| share.to_string())),
        ("extractor", status.extractor.as_ref().map(ToString::to_string)),
        ("model", listed(&status.models)),
        ("by model", listed(&shares).filter(|_| shares.len() > 1)),
        ("from cache", (status.cached > 0).then(|| HumanCount(status.cached).to_string())),
        ("at providers", (status.provider_batches > 0).then(|| format!("{} batches", status.provider_batches))),
        ("workers", Some(workers.to_string())),
    ];
    lines.into_iter().try_for_each(|(label, text)| text.map_or(Ok(()), |text| print(format_args!("{label:14}{text}"))))
}
