//! Which of a run's rows are new, done, repeated or in conflict.

use std::collections::HashMap;

use fieldmill_core::policy::{Known, Registration, register};
use fieldmill_core::{Alias, Checkpoint, Digest, InputCounts, InputRow, Job, Refusal, StoredAnswers, Usage, Verdict};

use super::checkpoint_file::OpenJob;
use super::results_file::Earlier;

pub(super) enum Placement {
    Run(Box<(Job, OpenJob)>),
    Refuse(Box<Refusal>),
    Skip,
}

pub(super) struct Deduplicator {
    /// The results in the file that this input has not yet asked for.
    earlier: Earlier,
    open_jobs: HashMap<Digest, OpenJob>,
    /// The digest under each key that this input has brought.
    seen: HashMap<Digest, Digest>,
    pub counts: InputCounts,
    /// How many of the rows that were done already had failed.
    pub failed_before: u64,
}

impl Deduplicator {
    pub fn new(earlier: Earlier, open_jobs: HashMap<Digest, OpenJob>) -> Self {
        Self { earlier, open_jobs, seen: HashMap::new(), counts: InputCounts::default(), failed_before: 0 }
    }

    /// What earlier runs into the same file spent, on finished and unfinished jobs.
    pub fn spent_before(&self) -> Usage {
        let mut spent = self.earlier.usage;
        for job in self.open_jobs.values() {
            spent += job.checkpoint.usage();
        }
        spent
    }

    pub fn has_open_jobs(&self) -> bool {
        !self.open_jobs.is_empty()
    }

    pub fn place(&mut self, row: InputRow) -> Placement {
        match row {
            InputRow::Job { job, place, alias } => self.place_job(job, &place, alias),
            InputRow::Bad { refusal, .. } => {
                let registration = self.register(refusal.key(), refusal.digest);
                self.counts.add_bad_row(registration, &refusal);
                if registration == Registration::New { Placement::Refuse(refusal) } else { Placement::Skip }
            }
        }
    }

    fn place_job(&mut self, mut job: Job, place: &str, alias: Option<Alias>) -> Placement {
        let mut digest = job.digest();
        if let Some(alias) = alias {
            let known = self.known(alias.key()).map(|(digest, _)| digest);
            let started = self.open_jobs.get(&alias.key()).map(|open| open.digest);
            alias.adopt_if_known(known.or(started), &mut job, &mut digest);
        }
        let key = job.subject.key();
        let registration = self.register(key, digest);
        match self.counts.add_job(registration, &job, place) {
            Some(refusal)
                if self.seen.insert(refusal.key(), digest).is_none()
                    && !self.earlier.jobs.contains_key(&refusal.key()) =>
            {
                return Placement::Refuse(refusal);
            }
            None if registration == Registration::New => {}
            _ => return Placement::Skip,
        }
        let open = match self.open_jobs.remove(&key) {
            Some(open) if open.digest == digest => open,
            other => {
                // If its document has changed since, the replies are of no use; they were still paid for.
                let mut checkpoint = Checkpoint::default();
                checkpoint.add_spend(other.map(|open| open.checkpoint.usage()).unwrap_or_default());
                OpenJob { digest, checkpoint, stored: StoredAnswers::default() }
            }
        };
        Placement::Run(Box::new((job, open)))
    }

    fn known(&self, key: Digest) -> Option<(Digest, Known)> {
        match self.seen.get(&key) {
            Some(digest) => Some((*digest, Known::InThisInput)),
            None => self.earlier.jobs.get(&key).map(|(digest, _)| (*digest, Known::Finished)),
        }
    }

    fn register(&mut self, key: Digest, digest: Digest) -> Registration {
        let registration = register(self.known(key), digest);
        if registration != Registration::Conflict {
            self.seen.insert(key, digest);
            let verdict = self.earlier.jobs.remove(&key).map(|(_, verdict)| verdict);
            self.failed_before += u64::from(matches!(verdict, Some(Verdict::Failed | Verdict::Cancelled)));
        }
        registration
    }
}
