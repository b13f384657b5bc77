//! What a [`Run`](super::Run) asks its driver to do, and what the driver reports back.

use crate::CallId;
use std::time::Duration;

use crate::{Checkpoint, Extractor, Failure, Framing, Prompt, Question, Usage};

#[derive(Debug, PartialEq)]
pub enum Action {
    /// Look in the cache under [`cache_key`](super::Run::cache_key).
    Lookup,
    /// Make this call, and try again until it has a reply or has overflowed. Others may be in flight meanwhile.
    Call(Call),
    /// The checkpoint has the job's outcome.
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    /// It numbers the job's calls in events.
    pub turn: u32,
    /// The model to ask, by its place in the cascade.
    pub stage: usize,
    pub question: Question,
}

pub enum ActionOutcome<'a> {
    /// The cache has what [`for_cache`](super::Run::for_cache) gave for the same work.
    CacheHit(Box<Checkpoint>),
    CacheMiss,
    /// `spec` is what the call was made with.
    Replied {
        call: &'a Call,
        reply: Reply,
        spec: CallSpec<'a>,
    },
    /// The request did not fit the model. `failure` ends the job if the document cannot be cut any smaller.
    Overflowed {
        call: &'a Call,
        failure: Failure,
    },
    /// The provider will never serve this call.
    Rejected {
        call: &'a Call,
        failure: Failure,
    },
    /// The call brought no reply. That is waiting, unless it keeps happening while the model answers others.
    Unanswered {
        call: &'a Call,
        cause: &'a str,
        were_others_answered: bool,
    },
    /// A call used up what `quota.maxDurationMs` had left.
    OutOfTime,
    /// Something was paid for that brought no reply: a billed error, a lost call or a probe.
    Spent(Usage),
    /// The job cannot be done.
    Failed(Failure),
}

/// A model's limits on the length of one reply, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputCap {
    pub first: u32,
    /// The cap doubles after each reply that was cut off, up to this.
    pub highest: u32,
}

/// How one model is asked one [`Question`].
#[derive(Clone, Copy)]
pub struct CallSpec<'a> {
    /// The job's extractor, [narrowed](Extractor::narrowed) to the question.
    pub extractor: &'a Extractor,
    pub framing: &'a Framing,
    pub cap: OutputCap,
}

/// What one try of a call sends.
#[derive(Debug, PartialEq)]
pub struct CallContent<'a> {
    pub prompt: Prompt<'a>,
    pub max_output_tokens: u32,
    /// What `quota.maxDurationMs` has left.
    pub time_left: Option<Duration>,
}

/// Why the model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    Complete,
    CutOff,
    Refused(String),
    /// The model stopped for any other reason, so the text is not to be trusted.
    Abnormal(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub text: String,
    pub thinking: Option<String>,
    pub finish: Finish,
    pub usage: Usage,
    pub model: String,
    pub elapsed: Duration,
}
