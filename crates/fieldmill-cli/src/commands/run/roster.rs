//! Which of a run's rows are new, done, repeated or in conflict.

use std::collections::HashMap;

use fieldmill_core::{Alias, Checkpoint, Digest, InputRow, Intake, Job, Refusal, Usage, Verdict};
use fieldmill_tables::{Earlier, OpenJob};

pub enum Placement {
    Run(Box<(Job, Digest, Checkpoint)>),
    Refuse(Box<Refusal>),
    Skip,
}

pub struct Roster {
    /// Results in the file that this input has not yet asked for.
    earlier: Earlier,
    open_jobs: HashMap<Digest, OpenJob>,
    /// The digest under each key that this input has brought.
    seen: HashMap<Digest, Digest>,
    intake: Intake,
    skipped: u64,
    failed_before: u64,
}

impl Roster {
    pub fn new(earlier: Earlier, open_jobs: HashMap<Digest, OpenJob>) -> Self {
        Self { earlier, open_jobs, seen: HashMap::new(), intake: Intake::default(), skipped: 0, failed_before: 0 }
    }

    /// What earlier runs into the same file spent, on finished and unfinished jobs.
    pub fn spent_before(&self) -> Usage {
        let mut spent = self.earlier.usage;
        self.open_jobs.values().for_each(|job| spent += job.checkpoint.usage());
        spent
    }

    pub fn place(&mut self, row: InputRow) -> Placement {
        let placement = match row {
            InputRow::Job { job, place, alias } => self.place_job(job, &place, alias),
            InputRow::Bad { refusal, .. } if self.is_new(refusal.key(), refusal.digest) => {
                self.intake.note_bad_row(&refusal);
                Placement::Refuse(refusal)
            }
            InputRow::Bad { .. } => Placement::Skip,
        };
        self.skipped += u64::from(matches!(placement, Placement::Skip));
        placement
    }

    /// The digest of the document that has this key, in this input or in the results.
    fn known(&self, key: Digest) -> Option<Digest> {
        self.seen.get(&key).copied().or(self.earlier.jobs.get(&key).map(|(digest, _)| *digest))
    }

    fn place_job(&mut self, mut job: Job, place: &str, alias: Option<Alias>) -> Placement {
        let mut digest = job.digest();
        if let Some(alias) = alias {
            let known = self.known(alias.key()).or(self.open_jobs.get(&alias.key()).map(|open| open.digest));
            alias.adopt_if_known(known, &mut job, &mut digest);
        }
        let key = job.subject.key();
        if self.known(key).is_some_and(|known| known != digest) {
            let refusal = Refusal::conflict(&job, place);
            self.intake.note_conflict(&refusal);
            let is_recorded = self.known(refusal.key()).is_some();
            self.seen.insert(refusal.key(), digest);
            return if is_recorded { Placement::Skip } else { Placement::Refuse(refusal) };
        }
        if !self.is_new(key, digest) {
            return Placement::Skip;
        }
        self.intake.new += 1;
        let mut checkpoint = Checkpoint::default();
        match self.open_jobs.remove(&key) {
            Some(open) if open.digest == digest => checkpoint = open.checkpoint,
            // Its document has changed since, so the replies are of no use; they were still paid for.
            Some(open) => checkpoint.add_spend(open.checkpoint.usage()),
            None => {}
        }
        Placement::Run(Box::new((job, digest, checkpoint)))
    }

    fn is_new(&mut self, key: Digest, digest: Digest) -> bool {
        if self.seen.insert(key, digest).is_some() {
            self.intake.repeated += 1;
        } else if let Some((_, verdict)) = self.earlier.jobs.remove(&key) {
            self.intake.done += 1;
            self.failed_before += u64::from(matches!(verdict, Verdict::Failed | Verdict::Cancelled));
        } else {
            return true;
        }
        false
    }

    pub fn intake(&self) -> &Intake {
        &self.intake
    }

    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    pub fn failed_before(&self) -> u64 {
        self.failed_before
    }

    pub fn has_open_jobs(&self) -> bool {
        !self.open_jobs.is_empty()
    }
}
