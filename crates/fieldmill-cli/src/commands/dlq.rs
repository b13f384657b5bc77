//! `fieldmill dlq`.

use fieldmill_core::{Models, excerpt};
use fieldmill_engine::resolve_models;
use fieldmill_fleet::{Cause, DeadLetter, Fleet, LetterFilter, OpenedLetter, Replay, ReplayReport};

use super::find_extractor;
use crate::args::{Dlq, Overrides};
use crate::error::{Ending, Error};
use crate::report::{print_json, print_table, say};
use crate::settings::Settings;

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
            model.iter().flat_map(Models::names).try_for_each(|name| catalog.resolve(name).map(drop))?;
            let extractor = match extractor {
                Some(name) => {
                    Some(find_extractor(fleet, &name, &Overrides { model: model.clone(), tier: None }, &catalog).await?)
                }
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

async fn list(fleet: &Fleet, filter: &LetterFilter, as_json: bool) -> Result<(), Error> {
    let groups = fleet.causes(filter).await?;
    let row = |group: &Cause| {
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

async fn show(fleet: &Fleet, filter: &LetterFilter) -> Result<(), Error> {
    let mut shown = 0u64;
    let print = |letter: DeadLetter| {
        shown += 1;
        print_json(&OpenedLetter::from(letter))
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
    for cause in first_cause.iter() {
        say(format_args!("Left {without_extractor} that have no usable extractor: {cause}"));
    }
    Ending::failed_if(without_extractor > 0)
}
