//! Looking at, replaying and purging dead letters.
//!
//! Letters stay in their stream. One is current while Redis says that its revision is the job's latest and has failed,
//! so a replay takes nothing out and can break off anywhere.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fieldmill_core::{
    BatchName, Digest, ErrorTag, Extractor, ExtractorChoice, ExtractorError, ExtractorRef, JobResult, Models,
    RejectedReply, Submission,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::broker::{Queue, StreamReader, StreamStart};
use crate::control::BatchMode;
use crate::enqueue::Entry;
use crate::error::{FleetError, Result};
use crate::message::{JobKey, Letter, ReturnAddress, Task, read_header};
use crate::{BatchStatus, Fleet};

const PAGE_LETTERS: usize = 256;
const PAGE_BYTES: usize = 16 * 1024 * 1024;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LetterFilter {
    pub batch: Option<BatchName>,
    pub tag: Option<ErrorTag>,
    pub id: Option<String>,
    /// Jobs that got their `defaultValue`, in place of those that failed.
    pub defaulted: bool,
}

pub struct DeadLetter {
    /// The job's result, without its output and metadata.
    pub result: JobResult,
    pub replies: Vec<RejectedReply>,
    /// The job as it was queued, or the bytes that could not be read as one.
    pub body: Arc<[u8]>,
    has_inline_extractor: bool,
    address: ReturnAddress,
}

/// What to change for the jobs that are replayed.
#[derive(Default)]
pub struct Replay {
    pub extractor: Option<Extractor>,
    pub model: Option<Models>,
    pub is_dry_run: bool,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplayReport {
    pub replayed: u64,
    /// Letters that never were jobs; they must be mended and sent again.
    pub unreadable: u64,
    /// Jobs that still have no usable extractor, and why the first has none.
    pub without_extractor: u64,
    pub first_cause: Option<String>,
}

/// Reads those of one batch's current dead letters that pass a filter.
struct Letters<'a> {
    fleet: &'a Fleet,
    status: &'a BatchStatus,
    filter: &'a LetterFilter,
    reader: StreamReader,
    seen: HashSet<(Digest, u32)>,
}

impl LetterFilter {
    fn passes(&self, result: &JobResult) -> bool {
        result.defaulted == self.defaulted
            && self.tag.is_none_or(|tag| result.error.as_ref().is_some_and(|failure| failure.tag == tag))
            && self.id.as_ref().is_none_or(|id| *id == result.id)
    }
}

impl Letters<'_> {
    async fn next_page(&mut self) -> Result<Option<Vec<DeadLetter>>> {
        let mut page = Vec::new();
        let mut bytes = 0;
        while page.len() < PAGE_LETTERS
            && bytes < PAGE_BYTES
            && let Some(message) = self.reader.next().await?
        {
            let Some(letter) = read_header("a dead letter", &message.properties) else { continue };
            let Letter { result, replies, has_inline_extractor } = letter?;
            if self.filter.passes(&result) && self.seen.insert((result.key(), result.revision)) {
                bytes += message.data.len();
                let address = ReturnAddress::of(&message.properties);
                page.push(DeadLetter { result, replies, body: message.data.into(), has_inline_extractor, address });
            }
        }
        if page.is_empty() {
            return Ok(None);
        }
        let jobs: Vec<JobKey> = page.iter().map(|letter| JobKey::of(&letter.result)).collect();
        let are_current = self.fleet.retry(|| self.fleet.store.are_dead(&self.status.control.id, &jobs)).await?;
        Ok(Some(
            page.into_iter().zip(are_current).filter_map(|(letter, is_current)| is_current.then_some(letter)).collect(),
        ))
    }
}

impl Fleet {
    /// Gives `visit` each current letter, batch by batch and oldest first.
    pub async fn dead_letters(
        &self,
        filter: &LetterFilter,
        mut visit: impl FnMut(DeadLetter) -> std::io::Result<()>,
    ) -> Result<()> {
        for status in self.batches_with_letters(filter).await? {
            let mut letters = self.letters(&status, filter).await?;
            while let Some(page) = letters.next_page().await? {
                page.into_iter().try_for_each(&mut visit)?;
            }
        }
        Ok(())
    }

    /// Purges dead letters. The failures stay in the results and the counts. With no filter but the batch, the disk
    /// space is freed too.
    pub async fn purge(&self, filter: &LetterFilter) -> Result<u64> {
        let mut purged = 0;
        for status in self.batches_with_letters(filter).await? {
            let mut letters = self.letters(&status, filter).await?;
            while let Some(page) = letters.next_page().await? {
                let keys: Vec<Digest> = page.iter().map(|letter| letter.result.key()).collect();
                self.retry(|| self.store.mark_purged(&status.control.id, &keys)).await?;
                purged += keys.len() as u64;
            }
            let keeps_others = filter.defaulted || status.tally.defaulted > 0 || !status.is_drained();
            if filter.tag.is_none() && filter.id.is_none() && !keeps_others {
                self.broker.delete(Queue::Dead(&status.batch)).await?;
            }
        }
        Ok(purged)
    }

    /// Queues each job again as its next revision, with retries and quotas afresh. `check` vets each extractor used.
    pub async fn replay(
        &self,
        filter: &LetterFilter,
        replay: &Replay,
        check: impl Fn(&Extractor) -> std::result::Result<(), ExtractorError>,
    ) -> Result<ReplayReport> {
        let mut report = ReplayReport::default();
        let mut chosen = HashMap::new();
        for status in self.batches_with_letters(filter).await? {
            let mut control = status.control.clone();
            match (&control.mode, &filter.batch) {
                (BatchMode::Cancelled, Some(batch)) => return Err(FleetError::Cancelled(batch.clone())),
                (BatchMode::Cancelled, None) => continue,
                _ => {}
            }
            let mut letters = self.letters(&status, filter).await?;
            while let Some(page) = letters.next_page().await? {
                let mut entries = Vec::new();
                for letter in page {
                    let Some(submission) =
                        Submission::from_message(&letter.body).ok().filter(|_| letter.result.revision > 0)
                    else {
                        report.unreadable += 1;
                        continue;
                    };
                    let source = Source::of(&letter, &submission, &status);
                    if !chosen.contains_key(&source) {
                        let extractor = self.extractor_for_replay(&source, replay, &check).await?;
                        chosen.insert(source.clone(), extractor);
                    }
                    match &chosen[&source] {
                        Ok((extractor, model)) => {
                            let mut entry = Entry::job(
                                submission.job.subject.key(),
                                letter.result.digest,
                                Task::Stored(extractor.clone()),
                                Some(model.clone()),
                                letter.body,
                            );
                            entry.envelope.job.revision = letter.result.revision + 1;
                            entry.envelope.spent_before = Some(letter.result.usage);
                            entries.push(Entry { address: letter.address, ..entry });
                        }
                        Err(cause) => {
                            report.without_extractor += 1;
                            report.first_cause.get_or_insert_with(|| cause.clone());
                        }
                    }
                }
                report.replayed += entries.len() as u64;
                if !replay.is_dry_run {
                    self.add_lanes(&mut control, &entries).await?;
                    self.enqueue(&control, &entries).await?;
                }
            }
        }
        Ok(report)
    }

    /// Returns the stored extractor and its model's name, or the reason why there is none.
    async fn extractor_for_replay(
        &self,
        source: &Source,
        replay: &Replay,
        check: impl Fn(&Extractor) -> std::result::Result<(), ExtractorError>,
    ) -> Result<std::result::Result<(ExtractorRef, Arc<str>), String>> {
        let choose = async {
            let definition = match (&replay.extractor, source) {
                (Some(extractor), _) => extractor.definition().clone(),
                (None, Source::Stored(reference)) => self.stored_extractor(reference).await?.definition().clone(),
                (None, Source::Registered(id)) => self.extractor(id).await?.definition().clone(),
                (None, Source::Inline(text)) => Extractor::parse(text, None)?.definition().clone(),
                (None, Source::Nothing) => {
                    return Err(FleetError::Refused("the job names no extractor: give --extractor".into()));
                }
            };
            let extractor = Extractor::new(definition.with_model(replay.model.as_ref().unwrap_or(&definition.model)))?;
            check(&extractor)?;
            if !replay.is_dry_run {
                self.keep_definition(&extractor).await?;
            }
            Ok((extractor.reference().clone(), extractor.definition().model.first().name.as_str().into()))
        };
        match choose.await {
            Err(error) if error.is_transient() => Err(error),
            chosen => Ok(chosen.map_err(|error| error.to_string())),
        }
    }

    async fn batches_with_letters(&self, filter: &LetterFilter) -> Result<Vec<BatchStatus>> {
        let mut statuses = match &filter.batch {
            Some(batch) => vec![self.status(batch).await?],
            None => self.statuses().await?,
        };
        statuses.retain(|status| {
            !status.control.is_being_deleted()
                && 0 < if filter.defaulted { status.tally.defaulted } else { status.tally.failed }
        });
        Ok(statuses)
    }

    async fn letters<'a>(&'a self, status: &'a BatchStatus, filter: &'a LetterFilter) -> Result<Letters<'a>> {
        self.broker.declare(Queue::Dead(&status.batch)).await?;
        let reader = self.broker.read(Queue::Dead(&status.batch), StreamStart::Offset(0), None).await?;
        Ok(Letters { fleet: self, status, filter, reader, seen: HashSet::new() })
    }
}

/// Where a dead job's extractor comes from, unless the replay brings another.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Stored(ExtractorRef),
    Registered(String),
    /// The extractor's definition as JSON text.
    Inline(String),
    Nothing,
}

impl Source {
    fn of(letter: &DeadLetter, submission: &Submission, status: &BatchStatus) -> Self {
        let used = letter.result.extractor.clone().filter(|_| !letter.has_inline_extractor);
        match (used, &submission.extractor) {
            (Some(reference), _) => Self::Stored(reference),
            (None, Some(ExtractorChoice::Registered(id))) => Self::Registered(id.clone()),
            (None, Some(ExtractorChoice::Inline(definition))) => Self::Inline(definition.to_string()),
            (None, None) => status.extractor.clone().map_or(Self::Nothing, Self::Stored),
        }
    }
}
