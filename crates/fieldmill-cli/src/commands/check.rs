//! `fieldmill check`: every check that can be made without calling a model.

use std::sync::Arc;

use fieldmill_core::{Checkpoint, Document, Extractor, ExtractorRef, Framing, InputRow, Job, Prompt, Run};
use fieldmill_engine::{Engine, request_for, resolve_models};
use fieldmill_models::{Catalog, Client, Model, ModelSettings};
use fieldmill_tables::{FileError, Input};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::load_extractor;
use crate::args::Check;
use crate::error::{Ending, Error};
use crate::progress::Progress;
use crate::report::{print, print_json, say};
use crate::rows::Rows;
use crate::settings::Settings;

const MAX_PROBLEMS_SHOWN: u64 = 20;
/// Azure has no address or models of its own to show.
const AZURE_SAMPLE: &str = "[providers.azure]\nkind = 'azure'\nbase_url = 'https://RESOURCE.openai.azure.com'\n[[models]]\nprovider = 'azure'\nname = 'DEPLOYMENT'";

#[derive(Serialize)]
struct Checked<'a> {
    extractor: &'a ExtractorRef,
    /// The request to the extractor's own model comes first.
    requests: Vec<Preview>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Preview {
    model: String,
    url: String,
    is_native: bool,
    /// Why native structured output cannot carry the schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    body: Value,
}

pub async fn check(args: &Check, settings: &Settings) -> Result<Ending, Error> {
    let catalog = settings.catalog()?;
    let extractor = load_extractor(&args.extractor, &args.overrides, &catalog)?;
    let model = resolve_models(&catalog, &extractor).map_err(FileError::at(&args.extractor))?.swap_remove(0);
    let input = crate::input::open(&args.input, &args.columns, &extractor, settings)?;

    let samples = Catalog::new(&ModelSettings::from_toml(AZURE_SAMPLE)?)?;
    let others =
        samples.samples().filter(|other| other.provider.name != model.provider.name && other.provider.name != "local");
    let may_call = extractor.definition().page.mode().may_call();
    let requests: Vec<Preview> = [model.clone()]
        .into_iter()
        .chain(others)
        .filter(|_| may_call)
        .map(|model| preview(&extractor, &model))
        .collect();
    if args.json {
        print_json(&Checked { extractor: extractor.reference(), requests })?;
    } else {
        print(format_args!("Extractor {} is valid.", extractor.reference()))?;
        for (index, request) in requests.iter().enumerate() {
            let carrier = match &request.obstacle {
                _ if extractor.output_schema().is_none() => "no schema".into(),
                Some(obstacle) => format!("schema in the prompt, because {obstacle}"),
                None if request.is_native => "native structured output".into(),
                None => "schema in the prompt".into(),
            };
            let (whose, body) = if index == 0 {
                ("Its model,", format!("{:#}", request.body))
            } else {
                ("Another,", request.body.to_string())
            };
            print(format_args!("\n{whose} {}: {carrier}\nPOST {}\n{body}", request.model, request.url))?;
        }
    }
    let notes = [
        model.prices.is_none().then(|| format!("{} has no prices, so its cost may be reported as null", model.key())),
        (extractor.definition().model.first().temperature.is_some() && !model.takes_temperature)
            .then(|| format!("{} takes no temperature, so none is sent", model.key())),
        Client::new(model).err().map(|error| error.to_string()),
    ];
    for note in notes.into_iter().flatten().filter(|_| may_call) {
        say(format_args!("note: {note}"));
    }
    if args.input.is_empty() {
        Ok(Ending::Success)
    } else {
        check_input(input, Arc::new(extractor), &settings.engine(&[])?).await
    }
}

fn preview(extractor: &Extractor, model: &Model) -> Preview {
    let native = model.native_framing(extractor);
    let is_native = matches!(native, Some(Ok(_)));
    let obstacle = native.as_ref().and_then(|native| Some(native.as_ref().err()?.to_string()));
    let framing = native.and_then(Result::ok).unwrap_or_else(|| Framing::prompted(extractor.output_schema()));
    let prompt = Prompt::sample(extractor, &framing);
    let cap = model.output_cap(extractor.definition().model.first()).first;
    let (url, body) = Client::preview(model, &request_for(extractor, 0, model, &framing, &prompt, cap));
    Preview { model: model.key(), url, is_native, obstacle, body: serde_json::from_slice(&body).unwrap_or_default() }
}

/// Documents that are elsewhere, such as at a URL, are not fetched.
async fn check_input(input: Input, extractor: Arc<Extractor>, engine: &Engine) -> Result<Ending, Error> {
    let mut progress = Progress::new("checked");
    let mut rows = Rows::read(input, None, &progress);
    let mut count = 0u64;
    let mut problems = 0;
    while let Some(row) = rows.next_page(1).await.pop() {
        let problem = match &row {
            InputRow::Bad { refusal, .. } => Some(refusal.failure.message.clone()),
            InputRow::Job { job, place, .. } => {
                problem_with(job, &extractor, engine).await.map(|problem| format!("{place}: {problem}"))
            }
        };
        count += 1;
        problems += u64::from(problem.is_some());
        if let Some(item) = problem.filter(|_| problems <= MAX_PROBLEMS_SHOWN) {
            say(item);
        }
        progress.update(count, None);
    }
    drop(progress);
    rows.close()?;
    say(format_args!("{count} documents, {problems} of which would fail before any call."));
    Ok(Ending::failed_if(problems > 0))
}

async fn problem_with(job: &Job, extractor: &Arc<Extractor>, engine: &Engine) -> Option<String> {
    let reading = match job.document {
        Document::Content(_) | Document::Input(_) | Document::File(_) => Some(engine.read(job, extractor).await),
        _ => None,
    };
    let mut run = Run::new(extractor, job, Checkpoint::default(), Timestamp::now());
    match reading.as_ref().filter(|_| !run.checkpoint().is_final()) {
        Some(Ok(reading)) => run.handle_reading(reading, Timestamp::now()),
        Some(Err(error)) => return Some(error.to_string()),
        None => {}
    }
    run.checkpoint().failure().map(|failure| failure.message.clone())
}
