//! An input's rows, and the count of what became of them.

use crate::policy::Registration;
use crate::{Digest, Job, Refusal};

/// Only this many problems are quoted; the rest are just counted.
const MAX_EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every row is a job, which a box would only slow")]
pub enum InputRow {
    /// `place` is the file and line, for messages.
    Job {
        job: Job,
        place: String,
        alias: Option<Alias>,
    },
    Bad {
        refusal: Box<Refusal>,
        bytes: Vec<u8>,
    },
}

/// Another identity under which a batch or a run may already hold a row's document. An earlier release read some rows
/// differently, and a file's id depends on the other folders that are given with its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alias {
    pub id: String,
    pub version: Option<String>,
    /// The alias's digest, or `None` if it is the same as the job's.
    pub digest: Option<Digest>,
}

impl Alias {
    /// Returns the identity of `other` as an alias, unless `job` has the same identity.
    pub fn between(other: &Job, job: &Job) -> Option<Self> {
        let digest = if other.document == job.document { None } else { Some(other.digest()) };
        let alias = Self { id: other.subject.id.clone(), version: other.subject.version.clone(), digest };
        Some(alias).filter(|alias| alias.digest.is_some() || alias.key() != job.subject.key())
    }

    pub fn key(&self) -> Digest {
        crate::job::key(&self.id, self.version.as_deref())
    }

    /// Gives the job this identity if the same document is already stored under it, so that it is not paid for twice.
    /// `known` is the digest stored under this key, and `digest` is the job's.
    pub fn adopt_if_known(self, known: Option<Digest>, job: &mut Job, digest: &mut Digest) {
        let own = self.digest.unwrap_or(*digest);
        if known == Some(own) {
            job.subject.id = self.id;
            job.subject.version = self.version;
            *digest = own;
        }
    }
}

impl From<Job> for InputRow {
    fn from(job: Job) -> Self {
        Self::Job { job, place: "the input".into(), alias: None }
    }
}

impl InputRow {
    /// The row's approximate size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Job { job, .. } => job.document.size(),
            Self::Bad { bytes, .. } => bytes.len(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Intake")]
pub struct InputCounts {
    pub new: u64,
    pub done: u64,
    /// Submitted earlier and not finished.
    pub queued: u64,
    /// The same id and content as an earlier row of this input.
    pub repeated: u64,
    pub conflicts: u64,
    pub bad_rows: u64,
    pub examples: Vec<String>,
}

impl InputCounts {
    /// Counts a job. Gives its refusal if its id belongs to other content.
    pub fn add_job(&mut self, registration: Registration, job: &Job, place: &str) -> Option<Box<Refusal>> {
        match registration {
            Registration::New => self.new += 1,
            Registration::Queued => self.queued += 1,
            Registration::Done => self.done += 1,
            Registration::Repeated => self.repeated += 1,
            Registration::Conflict => {
                let refusal = Refusal::conflict(job, place);
                self.conflicts += 1;
                self.quote(&refusal);
                return Some(refusal);
            }
        }
        None
    }

    /// Counts a row that could not become a job.
    pub fn add_bad_row(&mut self, registration: Registration, refusal: &Refusal) {
        match registration {
            Registration::New => {
                self.bad_rows += 1;
                self.quote(refusal);
            }
            Registration::Queued => self.queued += 1,
            Registration::Done => self.done += 1,
            Registration::Repeated | Registration::Conflict => self.repeated += 1,
        }
    }

    fn quote(&mut self, refusal: &Refusal) {
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(refusal.failure.to_string());
        }
    }
}
