//! Reading a batch's results, each job once.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::str::FromStr;

use fieldmill_core::{BatchName, Digest, JobResult};
use jiff::Timestamp;

use crate::broker::{Queue, StreamReader, StreamStart};
use crate::error::{FleetError, Result};
use crate::{BatchStatus, Fleet};

/// Where an export stopped: the batch's generation, and an offset in each of its streams.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    generation: Option<u64>,
    pub(crate) offsets: BTreeMap<u32, u64>,
}

impl Cursor {
    /// Ties a new cursor to the batch, and refuses one from another.
    pub(crate) fn belong_to(&mut self, status: &BatchStatus) -> Result<()> {
        let generation = status.control.id.generation;
        if *self.generation.get_or_insert(generation) == generation {
            return Ok(());
        }
        Err(FleetError::Refused(format!(
            "this cursor is not from batch {}, or the batch was deleted since",
            status.batch
        )))
    }
}

impl BatchStatus {
    /// Whether the result is within the batch's retention.
    pub(crate) fn keeps(&self, result: &JobResult) -> bool {
        let expiry = self.options.retention().and_then(|retention| result.finished_at.checked_add(retention).ok());
        expiry.is_none_or(|expiry| expiry > Timestamp::now())
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.generation.unwrap_or(0))?;
        self.offsets.iter().try_for_each(|(segment, offset)| write!(f, "-{segment}.{offset}"))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    /// Parses a cursor. `0` is the start of any batch.
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let mut parts = text.trim().split('-');
        let generation =
            parts.next().and_then(|part| part.parse().ok()).filter(|generation| *generation == 0 || text.contains('-'));
        let offset = |part: &str| {
            part.split_once('.').and_then(|(segment, offset)| segment.parse().ok().zip(offset.parse().ok()))
        };
        let parsed = generation.zip(parts.map(offset).collect::<Option<_>>());
        let (generation, offsets) =
            parsed.ok_or("not a cursor; give the one that an earlier `results` printed, or 0")?;
        Ok(Self { generation: Some(generation).filter(|generation| *generation != 0), offsets })
    }
}

/// An export in progress. Each [`read`](Self::read) adds what has finished since the last.
pub struct Export {
    fleet: Fleet,
    batch: BatchName,
    cursor: Cursor,
    only_latest_version: bool,
    /// The key of each row written, mixed with its revision.
    written: HashSet<Digest>,
    results_seen: Option<u64>,
}

/// How a result ranks among those of its job or, with `--latest`, among those of its id.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_job: bool,
    version: Option<Version>,
    revision: u32,
}

/// Compares runs of digits as numbers, so that `v10` comes after `v9`.
#[derive(PartialEq, Eq)]
struct Version(Box<str>);

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
            text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
                let digits = &run[run.iter().take_while(|byte| **byte == b'0').count()..];
                if run[0].is_ascii_digit() { (digits.len(), digits) } else { (usize::MAX, run) }
            })
        }
        runs(&self.0).cmp(runs(&other.0)).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Fleet {
    /// Opens a segment's stream. Returns `None` for an old segment that the retention has just removed.
    pub(crate) async fn read_results(
        &self,
        status: &BatchStatus,
        segment: u32,
        start: StreamStart,
        end: Option<u64>,
    ) -> Result<Option<StreamReader>> {
        let stream = Queue::Results(&status.batch, segment);
        match self.broker.read(stream, start, end).await {
            Err(FleetError::Unroutable(_)) if stream != status.control.newest_results() => Ok(None),
            reader => reader.map(Some),
        }
    }

    pub fn export(&self, batch: &BatchName, after: Cursor, only_latest_version: bool) -> Export {
        Export {
            fleet: self.clone(),
            batch: batch.clone(),
            cursor: after,
            only_latest_version,
            written: HashSet::new(),
            results_seen: None,
        }
    }
}

impl Export {
    /// Passes each new result and its JSON to `write`. The returned status is from before the read, so every result
    /// that it counts has been covered.
    pub async fn read(
        &mut self,
        mut write: impl FnMut(&JobResult, &[u8]) -> std::io::Result<()>,
    ) -> Result<BatchStatus> {
        let status = self.fleet.status(&self.batch).await?;
        self.cursor.belong_to(&status)?;
        if self.results_seen.replace(status.results) == Some(status.results) {
            return Ok(status);
        }
        let only_latest_version = self.only_latest_version;
        let contest = |result: &JobResult| {
            let version =
                result.version.as_deref().filter(|_| only_latest_version).map(|version| Version(version.into()));
            let among = if only_latest_version { Digest::of(&[result.id.as_bytes()]) } else { result.key() };
            (among, Rank { is_job: result.revision > 0, version, revision: result.revision })
        };

        // A first pass to find the winners is needed only where one result can supersede another.
        let (mut winners, mut end) = (HashMap::<Digest, Rank>::new(), None);
        if status.has_replays || only_latest_version {
            let enter = |result: &JobResult, _: &[u8]| {
                let (among, rank) = contest(result);
                if winners.get(&among).is_none_or(|best| rank > *best) {
                    winners.insert(among, rank);
                }
                Ok(())
            };
            end = Some(scan(&self.fleet, &status, &self.cursor, None, enter).await?);
        }
        let written = &mut self.written;
        let write_winner = |result: &JobResult, json: &[u8]| {
            let (among, rank) = contest(result);
            let is_winner = winners.get(&among).is_none_or(|best| rank == *best);
            let row = Digest::of(&[result.key().as_bytes(), &result.revision.to_le_bytes()]);
            if is_winner && written.insert(row) { write(result, json) } else { Ok(()) }
        };
        self.cursor = scan(&self.fleet, &status, &self.cursor, end.as_ref(), write_winner).await?;
        Ok(status)
    }

    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }
}

/// Visits the results from `start` to `end`, or to the present, and returns the cursor that it reached.
async fn scan(
    fleet: &Fleet,
    status: &BatchStatus,
    start: &Cursor,
    end: Option<&Cursor>,
    mut visit: impl FnMut(&JobResult, &[u8]) -> std::io::Result<()>,
) -> Result<Cursor> {
    let mut reached = Cursor { generation: start.generation, offsets: BTreeMap::new() };
    for segment in &status.control.segments {
        let offset_in = |cursor: &Cursor| cursor.offsets.get(&segment.number).copied();
        let from = StreamStart::Offset(offset_in(start).unwrap_or(0));
        let Some(mut reader) = fleet.read_results(status, segment.number, from, end.and_then(offset_in)).await? else {
            continue;
        };
        while let Some(message) = reader.next().await? {
            match JobResult::from_json(&message.data) {
                Ok(result) if !status.keeps(&result) => {}
                Ok(result) if result.handle.is_some() => {
                    let resolved = JobResult { handle: None, ..result };
                    visit(&resolved, &resolved.to_json())?
                }
                Ok(result) => visit(&result, &message.data)?,
                Err(error) => tracing::warn!("passing over a message in the results that is not a result: {error}"),
            }
        }
        reached.offsets.insert(segment.number, reader.next_offset());
    }
    Ok(reached)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_as_people_mean_them() {
        for (lower, higher) in
            [("9", "10"), ("v9", "v10"), ("1.9", "1.10"), ("009", "10"), ("2027-01-31", "2027-02-01"), ("a", "b")]
        {
            assert!(Version(lower.into()) < Version(higher.into()), "{lower} {higher}");
        }
    }

    #[test]
    fn a_cursor_survives_being_printed() {
        let cursor = Cursor { generation: Some(17), offsets: BTreeMap::from([(3, 40), (4, 0)]) };
        assert_eq!(cursor.to_string().parse(), Ok(cursor));
        assert_eq!("0".parse(), Ok(Cursor::default()));
        assert!("yesterday".parse::<Cursor>().is_err() && "12".parse::<Cursor>().is_err());
    }
}
