//! `fieldmill dlq`.

use std::collections::BTreeMap;

use fieldmill_core::{BatchName, ErrorTag, ExactJson, JobResult, RejectedReply, excerpt};
use fieldmill_engine::resolve_models;
use fieldmill_fleet::{DeadLetter, Fleet, LetterFilter, Replay, ReplayReport};
use serde::Serialize;

use super::find_extractor;
use crate::args::Dlq;
use crate::error::{Ending, Error};
use crate::report::{print_json, print_table, say};
use crate::settings::Settings;

/// Past this many causes, further letters are grouped by their tag alone.
const MAX_CAUSES: usize = 200;

pub async fn dispatch(fleet: &Fleet, command: Dlq, settings: &Settings) -> Result<Ending, Error> {
    match command {
        Dlq::List { filter, json } => list(fleet, &filter.into(), json).await?,
        Dlq::Show { id, filter } => {
            let filter = LetterFilter::from(filter);
            show(fleet, &LetterFilter { id: id.or(filter.id), ..filter }).await?;
        }
        Dlq::Purge { filter } => say(format_args!("Purged {} dead letters.", fleet.purge(&filter.into()).await?)),
        Dlq::Replay { filter, model, extractor, dry_run } => {
            let catalog = settings.catalog()?;
            model.iter().try_for_each(|model| catalog.resolve(&model.name).map(drop))?;
            let extractor = match extractor {
                Some(name) => Some(find_extractor(fleet, &name, model.as_ref(), &catalog).await?),
                None => None,
            };
            let replay = Replay { extractor, model, is_dry_run: dry_run };
            let report = fleet
                .replay(&filter.into(), &replay, |extractor| resolve_models(&catalog, extractor).map(drop))
                .await?;
            return Ok(report_replay(&report, dry_run));
        }
    }
    Ok(Ending::Success)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    batch: BatchName,
    tag: ErrorTag,
    count: u64,
    example_id: String,
    message: String,
}

async fn list(fleet: &Fleet, filter: &LetterFilter, as_json: bool) -> Result<(), Error> {
    let mut groups: BTreeMap<(BatchName, ErrorTag, String), Group> = BTreeMap::new();
    let count = |DeadLetter { result: JobResult { id, batch, error, .. }, .. }| {
        if let Some(failure) = error {
            let mut key = (batch.clone(), failure.tag, cause_of(&failure.message));
            if groups.len() >= MAX_CAUSES && !groups.contains_key(&key) {
                key.2.clear();
            }
            groups
                .entry(key)
                .or_insert(Group { batch, tag: failure.tag, count: 0, example_id: id, message: failure.message })
                .count += 1;
        }
        Ok(())
    };
    fleet.dead_letters(filter, count).await?;
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    let row = |group: &Group| {
        [
            group.batch.to_string(),
            group.tag.to_string(),
            group.count.to_string(),
            excerpt(&group.example_id, 40).into(),
            excerpt(&group.message, 200).into(),
        ]
    };
    match groups.is_empty() {
        _ if as_json => print_json(&groups)?,
        true => say("There are no such dead letters."),
        false => print_table(["BATCH", "TAG", "COUNT", "FOR EXAMPLE", "CAUSE"], groups.iter().map(row))?,
    }
    Ok(())
}

/// The message without what differs from job to job: quoted values and numbers.
fn cause_of(message: &str) -> String {
    message.split('"').step_by(2).flat_map(str::chars).filter(|c| !c.is_ascii_digit()).take(160).collect()
}

async fn show(fleet: &Fleet, filter: &LetterFilter) -> Result<(), Error> {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        result: JobResult,
        replies: Vec<RejectedReply>,
        #[serde(skip_serializing_if = "Option::is_none")]
        job: Option<ExactJson>,
        /// In place of `job`, for bytes that are not JSON.
        #[serde(skip_serializing_if = "Option::is_none")]
        raw: Option<&'a str>,
    }

    let mut shown = 0u64;
    let print = |DeadLetter { result, replies, body, .. }| {
        let text = String::from_utf8_lossy(&body);
        let job = ExactJson::parse(&text).ok();
        shown += 1;
        print_json(&Shown { result, replies, raw: job.is_none().then_some(&text), job })
    };
    fleet.dead_letters(filter, print).await?;
    if shown == 0 {
        say("There are no such dead letters.");
    }
    Ok(())
}

fn report_replay(report: &ReplayReport, is_dry_run: bool) -> Ending {
    let ReplayReport { replayed, unreadable, without_extractor, ref first_cause } = *report;
    say(format_args!("{} {replayed} jobs.", if is_dry_run { "Would replay" } else { "Replayed" }));
    if unreadable > 0 {
        say(format_args!(
            "Left {unreadable} that never were jobs: see them with `fieldmill dlq show`, mend them and send them again."
        ));
    }
    first_cause
        .iter()
        .for_each(|cause| say(format_args!("Left {without_extractor} that have no usable extractor: {cause}")));
    Ending::failed_if(without_extractor > 0)
}
