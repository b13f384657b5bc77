//! Chores that any worker may do, and that are safe when several do them at once.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Context;
use crate::Fleet;
use crate::batches::IfMissing;
use crate::broker::Queue;
use crate::control::{BatchId, BatchMode, Control, Segment};
use crate::error::Result;

const ROUND: Duration = Duration::from_secs(1);
/// A result is removed at most this fraction of its retention late.
const SEGMENTS_PER_RETENTION: u32 = 4;

pub(super) async fn run(context: Arc<Context>) {
    let mut looked_empty = HashSet::new();
    loop {
        tokio::time::sleep(ROUND).await;
        let looked_empty_before = std::mem::take(&mut looked_empty);
        for batch in context.batch_cache.batches() {
            let fleet = &context.fleet;
            let control = batch.control();
            let chores = async {
                resume_when_due(fleet, &control).await?;
                apply_retention(fleet, &control).await?;
                if batch.is_active && has_only_untracked_ghosts(fleet, &control).await? {
                    // One empty round is not enough: a job could be on its way from the broker to being claimed.
                    if looked_empty_before.contains(&control.id) {
                        fleet.store.set_untracked((&control.id).into(), None).await?;
                    }
                    looked_empty.insert(control.id.clone());
                }
                Ok(())
            };
            let done: Result<()> = chores.await;
            done.unwrap_or_else(
                |error| tracing::debug!(batch = %control.id.name, "a chore waits for the next round: {error}"),
            );
        }
    }
}

/// A daily budget's pause ends with its day.
async fn resume_when_due(fleet: &Fleet, control: &Control) -> Result<()> {
    let is_due = |control: &Control| matches!(control.mode, BatchMode::Paused { until: Some(until), .. } if until <= Timestamp::now());
    if is_due(control) {
        edit(fleet, &control.id, |control| {
            control.mode = if is_due(control) { BatchMode::Running } else { control.mode.clone() }
        })
        .await?;
    }
    Ok(())
}

/// Whether Redis still counts untracked jobs, although no tracked job is pending and the queues are empty.
async fn has_only_untracked_ghosts(fleet: &Fleet, control: &Control) -> Result<bool> {
    let status = fleet.status(&control.id.name).await?;
    Ok(status.untracked == Some(status.pending) && fleet.queued(&status.control).await?.0 == 0)
}

/// A stream's own retention cannot be changed once it is declared, so results go to a series of streams instead,
/// and each is deleted when its last result is old enough.
async fn apply_retention(fleet: &Fleet, control: &Control) -> Result<()> {
    let (Some(retention), Some(&newest)) = (control.options.retention(), control.segments.last()) else {
        return Ok(());
    };
    let name = &control.id.name;
    let now = Timestamp::now();
    let is_older = |time: Timestamp, age: Duration| time.checked_add(age).is_ok_and(|due| due < now);

    if let [oldest, next, ..] = control.segments[..]
        && is_older(next.opened_at, retention + ROUND)
        && !control.is_being_deleted()
    {
        fleet.broker.delete(Queue::Results(name, oldest.number)).await?;
        edit(fleet, &control.id, |control| control.segments.retain(|segment| segment.number > oldest.number)).await?;
        return fleet
            .store
            .forget_before(&control.id, forgettable_before(next, fleet.status(name).await?.results))
            .await;
    }
    if !is_older(newest.opened_at, retention / SEGMENTS_PER_RETENTION) || control.is_being_deleted() {
        return Ok(());
    }
    let results = fleet.status(name).await?.results;
    if results != newest.results_before {
        let next = Segment { number: newest.number + 1, opened_at: now, results_before: results };
        fleet.broker.declare(Queue::Results(name, next.number)).await?;
        edit(fleet, &control.id, |control| {
            if control.segments.last() == Some(&newest) {
                control.segments.push(next);
            }
        })
        .await?;
    }
    Ok(())
}

/// Records are timed in whole seconds, so those of the second in which `kept` opened may have their result in it. They
/// go with `kept`, unless it is empty and so will never be removed.
fn forgettable_before(kept: Segment, results: u64) -> Timestamp {
    if results == kept.results_before { kept.opened_at + Duration::from_secs(1) } else { kept.opened_at }
}

async fn edit(fleet: &Fleet, batch: &BatchId, edit: impl Fn(&mut Control) + Sync) -> Result<()> {
    let edit_if_same = |control: &mut Control| {
        if control.id == *batch {
            edit(control);
        }
        Ok(())
    };
    fleet.change(&batch.name, IfMissing::Fail, edit_if_same).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_in_which_a_segment_opened_is_forgotten_only_if_the_segment_is_empty() {
        let kept = Segment { number: 1, opened_at: Timestamp::from_millisecond(100_900).unwrap(), results_before: 7 };
        assert_eq!([7, 8].map(|results| forgettable_before(kept, results).as_second()), [101, 100]);
    }
}
