//! Everything that people have decided about a batch. Redis holds the current value, and the journal each change.

use std::collections::BTreeMap;
use std::time::Duration;

use fieldmill_core::policy::MAX_FAILURE_RATE;
use fieldmill_core::{BatchName, EventLevel, ExtractorRef, Usd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::broker::Queue;

/// Any models beyond this many share the last lane.
const MAX_LANES: usize = 8;
/// The queue of the jobs whose calls are in a provider's batch.
pub(crate) const WAITING_LANE: usize = MAX_LANES;

/// A batch that is deleted and made again under the same name has another generation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct BatchId {
    pub name: BatchName,
    pub generation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Control {
    pub id: BatchId,
    /// The version of this control, in microseconds since the epoch. It rises with each change.
    pub sequence: u64,
    pub created_at: Timestamp,
    pub mode: BatchMode,
    /// The batch's extractor, which the first `submit` sets.
    pub extractor: Option<ExtractorRef>,
    pub options: BatchOptions,
    /// The model that each of the batch's queues is for, so that a throttled one holds up no other.
    pub lanes: Vec<String>,
    /// Whether the batch also has the waiting lane.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defers: bool,
    /// The streams of results, oldest first. Only a retention makes more than one.
    pub segments: Vec<Segment>,
    /// The holds on single jobs, keyed by job id.
    pub holds: BTreeMap<String, JobHold>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum BatchMode {
    Running,
    Paused {
        reason: String,
        /// When the batch resumes by itself.
        until: Option<Timestamp>,
    },
    Cancelled,
    /// The batch's queues are being removed.
    Deleting,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum JobHold {
    Paused,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Segment {
    pub number: u32,
    pub opened_at: Timestamp,
    /// How many results the batch had published when this segment was opened.
    pub results_before: u64,
}

/// `None` leaves an option as it is, or at its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BatchOptions {
    /// 0 unless set. Each step up doubles the batch's share of the fleet.
    pub priority: Option<i8>,
    #[serde(rename = "budgetUsd")]
    pub budget: Option<Usd>,
    /// The most that may be spent on each UTC day.
    #[serde(rename = "dailyBudgetUsd")]
    pub daily_budget: Option<Usd>,
    pub retention_seconds: Option<u64>,
    pub max_failure_rate: Option<f64>,
    pub events: Option<EventLevel>,
}

impl BatchOptions {
    /// Validates options that did not come through the command line's own checks.
    pub fn check(&self) -> std::result::Result<(), &'static str> {
        match (self.max_failure_rate, self.retention_seconds) {
            (Some(share), _) if !(0.0..=1.0).contains(&share) => Err("`maxFailureRate` is a share from 0 to 1"),
            (_, Some(seconds)) if !(1..=u64::from(u32::MAX)).contains(&seconds) => {
                Err("`retentionSeconds` is from 1 to 4294967295")
            }
            _ => Ok(()),
        }
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some() || self.daily_budget.is_some()
    }

    pub(crate) fn priority(&self) -> i8 {
        self.priority.unwrap_or(0)
    }

    pub(crate) fn max_failure_rate(&self) -> f64 {
        self.max_failure_rate.unwrap_or(MAX_FAILURE_RATE)
    }

    pub(crate) fn retention(&self) -> Option<Duration> {
        self.retention_seconds.map(Duration::from_secs)
    }

    pub fn apply(&mut self, changes: Self) {
        *self = Self {
            priority: changes.priority.or(self.priority),
            budget: changes.budget.or(self.budget),
            daily_budget: changes.daily_budget.or(self.daily_budget),
            retention_seconds: changes.retention_seconds.or(self.retention_seconds),
            max_failure_rate: changes.max_failure_rate.or(self.max_failure_rate),
            events: changes.events.or(self.events),
        };
    }
}

impl Control {
    pub fn new(name: BatchName, now: Timestamp) -> Self {
        Self {
            id: BatchId { name, generation: now.as_microsecond() as u64 },
            sequence: 0,
            created_at: now,
            mode: BatchMode::Running,
            extractor: None,
            options: BatchOptions::default(),
            lanes: Vec::new(),
            defers: false,
            segments: vec![Segment { number: 0, opened_at: now, results_before: 0 }],
            holds: BTreeMap::new(),
        }
    }

    pub fn lane_numbers(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.lanes.len()).chain(self.defers.then_some(WAITING_LANE))
    }

    /// The lane for `model`, if it has one or must share the last.
    pub fn lane(&self, model: &str) -> Option<usize> {
        self.lanes.iter().position(|lane| lane == model).or((self.lanes.len() == MAX_LANES).then_some(MAX_LANES - 1))
    }

    pub fn add_lane(&mut self, model: &str) {
        if self.lane(model).is_none() {
            self.lanes.push(model.to_owned());
        }
    }

    /// The stream that takes new results.
    pub fn newest_results(&self) -> Queue<'_> {
        Queue::Results(&self.id.name, self.segments.last().map_or(0, |segment| segment.number))
    }

    /// A batch that is cancelled or already paused stays as it is.
    pub fn pause(&mut self, reason: &str, until: Option<Timestamp>) {
        // A pause by hand replaces one that would end by itself.
        if matches!(self.mode, BatchMode::Running | BatchMode::Paused { until: Some(_), .. }) {
            self.mode = BatchMode::Paused { reason: reason.to_owned(), until };
        }
    }

    /// A cancelled batch is still consumed, to give each job its result.
    pub fn is_consumed(&self) -> bool {
        matches!(self.mode, BatchMode::Running | BatchMode::Cancelled)
    }

    pub fn is_being_deleted(&self) -> bool {
        matches!(self.mode, BatchMode::Deleting | BatchMode::Deleted)
    }

    pub fn hold_on(&self, job_id: &str) -> Option<JobHold> {
        if self.mode == BatchMode::Cancelled { Some(JobHold::Cancelled) } else { self.holds.get(job_id).copied() }
    }
}
