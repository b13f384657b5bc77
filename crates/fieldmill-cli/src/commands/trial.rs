//! What `estimate` and `eval` share: one extractor on several models, and a set of jobs run for real.

use fieldmill_core::{Extractor, Job, JobResult, ModelChoice, Models, OutputMode, Status, Tier};
use fieldmill_engine::Engine;
use fieldmill_tables::FileError;
use futures_util::{StreamExt, stream};

use super::{overridden, read_extractor};
use crate::args::{Comparison, Overrides};
use crate::error::Error;
use crate::progress::Progress;
use crate::settings::Settings;

/// Returns one extractor for each `--model`, or the extractor as written if none is given.
pub fn candidates(args: &Comparison, tier: Option<Tier>, engine: &Engine) -> Result<Vec<Extractor>, FileError> {
    let written = read_extractor(&args.extractor)?;
    let with = |model: Option<&Models>| {
        overridden(
            Extractor::new(written.definition().clone())?,
            &Overrides { model: model.cloned(), tier },
            engine.catalog(),
        )
    };
    let models = args.model.iter().map(Some).chain(args.model.is_empty().then_some(None));
    models.map(with).collect::<Result<_, _>>().map_err(FileError::at(&args.extractor))
}

pub fn label(extractor: &Extractor) -> String {
    let definition = extractor.definition();
    if definition.page.mode().may_call() {
        let name = |choice: &ModelChoice| match choice.reasoning {
            Some(effort) => format!("{}:{}", choice.name, format!("{effort:?}").to_lowercase()),
            None => choice.name.clone(),
        };
        definition.model.all().iter().map(name).collect::<Vec<_>>().join(",")
    } else {
        "(no model)".into()
    }
}

/// Runs the jobs and returns their results in order. The cache is off, as a hit would hide the cost, and a batch tier
/// runs as standard.
pub async fn run_all(
    engine: &Engine,
    extractor: &Extractor,
    jobs: Vec<Job>,
    settings: &Settings,
) -> Result<Vec<JobResult>, Error> {
    let mut definition = extractor.definition().clone();
    (definition.cache, definition.page.output_mode) = (None, Some(OutputMode::Inline));
    if definition.tier == Tier::Batch {
        definition.tier = Tier::Standard;
    }
    let prepared = Extractor::new(definition).map_err(Into::into).and_then(|extractor| engine.prepare(extractor));
    let prepared = prepared.map_err(|error| Error::Refused(error.to_string()))?;
    let mut progress = Progress::new("done");
    let mut results = Vec::new();
    progress.set_total(jobs.len() as u64);
    let mut running =
        stream::iter(jobs).map(|job| prepared.run(job)).buffered(settings.worker.concurrency.get().into());
    while let Some(result) = running.next().await {
        if let (Status::Paused, Some(failure)) = (result.status, &result.error) {
            return Err(Error::Refused(failure.message.clone()));
        }
        results.push(result);
        progress.update(results.len() as u64, None);
    }
    Ok(results)
}
