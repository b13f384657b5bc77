//! `fieldmill estimate`.

use std::sync::Arc;

use fieldmill_core::{CacheRetention, Document, Extractor, Framing, InputRow, Job, JobResult, Tier, Usage};
use fieldmill_engine::{Engine, Forecast, likely_output_tokens};
use fieldmill_models::Model;
use indicatif::HumanCount;
use serde::Serialize;

use super::trial;
use crate::args::Estimate;
use crate::error::{Ending, Error};
use crate::progress::Progress;
use crate::report::{print_json, print_table, say};
use crate::rows::Rows;
use crate::settings::Settings;
use crate::statistics::{Reservoir, scale_up};

/// Files and pages are slow to read, so only this many are read, and the others are assumed to be like them.
const FILES_READ: usize = 200;
const PAGE_ROWS: usize = 500;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    model: String,
    documents: u64,
    calls: u64,
    input_tokens: u64,
    output_tokens: u64,
    cost_usd: Option<f64>,
    /// The 95% confidence interval of the cost, if a sample was run.
    cost_usd_range: Option<[f64; 2]>,
    /// How long the run would take at the model's configured limits.
    hours: Option<f64>,
    sampled: usize,
}

struct Candidate {
    extractor: Arc<Extractor>,
    model: Model,
    framing: Framing,
    total: Forecast,
}

pub async fn estimate(args: &Estimate, settings: &Settings) -> Result<Ending, Error> {
    let engine = settings.engine(&args.input)?;
    let candidate = |extractor: Extractor| {
        let model = engine.catalog().resolve(&extractor.definition().model.first().name)?;
        let framing = model
            .native_framing(&extractor)
            .and_then(Result::ok)
            .unwrap_or_else(|| Framing::prompted(extractor.output_schema()));
        Ok(Candidate { extractor: Arc::new(extractor), model, framing, total: Forecast::default() })
    };
    let mut candidates: Vec<Candidate> = trial::candidates(&args.comparison, args.tier, &engine)?
        .into_iter()
        .map(candidate)
        .collect::<Result<_, Error>>()?;
    let sample = survey(args, &engine, &mut candidates, settings).await?;

    let mut reports = Vec::new();
    let mut spent = Usage::default();
    for candidate in &candidates {
        let mut trials = Vec::new();
        if !sample.items.is_empty() {
            let results = trial::run_all(&engine, &candidate.extractor, sample.items.clone(), settings).await?;
            let failures: Vec<_> = results.iter().filter_map(|result| result.error.as_ref()).collect();
            if let Some(first) = failures.first() {
                let message = format!(
                    "{} of the {} sampled documents failed on {}; the first: {first}",
                    failures.len(),
                    results.len(),
                    trial::label(&candidate.extractor)
                );
                if failures.len() == results.len() {
                    return Err(Error::Refused(message));
                }
                say(message);
            }
            for (job, result) in sample.items.iter().zip(results) {
                spent += result.usage;
                trials.push((
                    forecasts(&engine, std::slice::from_ref(candidate), job)
                        .await
                        .map_or(0.0, |each| each[0].input_tokens),
                    result,
                ));
            }
        }
        reports.push(report(candidate, sample.offered, &trials));
    }
    if args.comparison.json { print_json(&reports) } else { show(&reports) }?;
    match args.sample {
        Some(_) => say(format_args!("The sample used {}.", crate::report::usage(&spent))),
        None => say(
            "Output is guessed from the schema, without reasoning, corrections or caches; --sample 50 measures them.",
        ),
    }
    Ok(Ending::Success)
}

/// Reads the whole input into each candidate's total, and draws the sample.
async fn survey(
    args: &Estimate,
    engine: &Engine,
    candidates: &mut [Candidate],
    settings: &Settings,
) -> Result<Reservoir<Job>, Error> {
    let mut progress = Progress::new("read");
    let mut random = fastrand::Rng::with_seed(0);
    let mut unreadable = 0;
    let mut rows = Rows::read(
        crate::input::open(&args.input, &args.columns, &candidates[0].extractor, settings)?,
        None,
        &progress,
    );
    let mut sample = Reservoir::new(args.sample.unwrap_or(0).into());
    let mut files = Reservoir::new(FILES_READ);
    while let page = rows.next_page(PAGE_ROWS).await
        && !page.is_empty()
    {
        for row in page {
            let InputRow::Job { job, .. } = row else {
                unreadable += 1;
                continue;
            };
            sample.offer(random.u64(..), || job.clone());
            match &job.document {
                Document::Input(_) => _ = add(engine, candidates, &job, 1.0).await,
                Document::Content(text) if !text.starts_with('<') => _ = add(engine, candidates, &job, 1.0).await,
                _ => files.offer(random.u64(..), || job),
            }
        }
        progress.update(sample.offered, None);
    }
    rows.close()?;
    let mut failures = 0;
    for job in &files.items {
        failures += usize::from(!add(engine, candidates, job, files.offered as f64 / files.items.len() as f64).await);
    }
    if failures > 0 {
        say(format_args!(
            "{failures} of the {} files and pages that were tried cannot be read, and count as free.",
            files.items.len()
        ));
    }
    if unreadable > 0 {
        say(format_args!("{unreadable} rows cannot be read, and are left out; `fieldmill check` names them."));
    }
    Ok(sample)
}

/// The candidates differ only in their models, so the document is read once.
async fn forecasts(engine: &Engine, candidates: &[Candidate], job: &Job) -> Option<Vec<Forecast>> {
    let reading = engine.read(job, &candidates[0].extractor).await.ok()?;
    let forecast = |Candidate { extractor, model, framing, .. }: &Candidate| {
        Forecast::of(extractor, model, framing, job, &reading)
    };
    Some(candidates.iter().map(forecast).collect())
}

/// Adds the job's forecast to each candidate's total. Returns false if the document cannot be read.
async fn add(engine: &Engine, candidates: &mut [Candidate], job: &Job, weight: f64) -> bool {
    let Some(forecasts) = forecasts(engine, candidates, job).await else { return false };
    for (forecast, Candidate { total, .. }) in forecasts.into_iter().zip(candidates) {
        total.calls += weight * forecast.calls;
        total.input_tokens += weight * forecast.input_tokens;
    }
    true
}

/// `trials` pairs each sampled document's forecast tokens with its real result.
fn report(
    Candidate { extractor, model, total, .. }: &Candidate,
    documents: u64,
    trials: &[(f64, JobResult)],
) -> Report {
    let scaled = |measure: fn(&JobResult) -> f64| {
        let points: Vec<(f64, f64)> = trials.iter().map(|(forecast, result)| (*forecast, measure(result))).collect();
        (!points.is_empty()).then(|| scale_up(&points, documents, total.input_tokens))
    };
    let measured = |measure, guess: f64| scaled(measure).map_or(guess, |total| total.value).round() as u64;
    let calls = measured(|result| result.turns.into(), total.calls);
    let input_tokens = measured(|result| result.usage.input_tokens as f64, total.input_tokens);
    let output_tokens =
        measured(|result| result.usage.output_tokens as f64, total.calls * likely_output_tokens(extractor) as f64);

    // A sample is billed at flex prices, but never at batch prices.
    let tier = extractor.definition().tier;
    let discount = if tier == Tier::Batch || (tier == Tier::Flex && trials.is_empty()) { 0.5 } else { 1.0 };
    let is_priced = trials.iter().all(|(_, result)| result.usage.cost_usd.is_some());
    let sampled_cost = scaled(|result| result.usage.cost_usd.unwrap_or_default().into()).filter(|_| is_priced);
    // The price list's higher rates are for one long call, so the mean call is priced.
    let per_call = |tokens: u64| tokens.div_ceil(calls.max(1));
    let mean_call =
        Usage { input_tokens: per_call(input_tokens), output_tokens: per_call(output_tokens), ..Usage::default() };
    let listed_cost =
        model.prices.map(|prices| calls as f64 * f64::from(prices.cost(&mean_call, CacheRetention::None)));

    let cap = u64::from(model.output_cap(extractor.definition().model.first()).first);
    let counted_output = if model.provider.counts_output_cap { calls * cap } else { output_tokens };
    let needs =
        [(calls, model.limits.requests_per_minute), (input_tokens + counted_output, model.limits.tokens_per_minute)];
    let hours = needs
        .into_iter()
        .filter_map(|(amount, per_minute)| Some(amount as f64 / per_minute?.get() as f64 / 60.0))
        .reduce(f64::max);
    Report {
        model: trial::label(extractor),
        documents,
        calls,
        input_tokens,
        output_tokens,
        cost_usd: sampled_cost.map(|cost| cost.value).or(listed_cost.filter(|_| is_priced)).map(|cost| cost * discount),
        cost_usd_range: sampled_cost
            .map(|cost| [(cost.value - cost.margin).max(0.0), cost.value + cost.margin].map(|end| end * discount)),
        hours: hours.filter(|_| tier != Tier::Batch),
        sampled: trials.len(),
    }
}

fn show(reports: &[Report]) -> std::io::Result<()> {
    let dollars = |amount: f64| if amount < 1.0 { format!("${amount:.4}") } else { format!("${amount:.2}") };
    let row = |report: &Report| {
        let [documents, calls, input, output] =
            [report.documents, report.calls, report.input_tokens, report.output_tokens]
                .map(|count| HumanCount(count).to_string());
        let range = report
            .cost_usd_range
            .map(|[low, high]| format!(" ({} to {})", dollars(low), dollars(high)))
            .unwrap_or_default();
        let cost = report.cost_usd.map_or("no price set".into(), dollars) + &range;
        [
            report.model.clone(),
            documents,
            calls,
            input,
            output,
            cost,
            report.hours.map_or("no limit set".into(), |hours| format!("{hours:.2}")),
        ]
    };
    print_table(
        ["MODEL", "DOCUMENTS", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "COST", "HOURS"],
        reports.iter().map(row),
    )
}
