//! `fieldmill eval`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::Path;

use fieldmill_core::shape::Kind;
use fieldmill_core::{Extractor, InputRow, Job, JobResult, MAX_DOCUMENT_BYTES, Submission, Usage, excerpt};
use fieldmill_tables::{FileError, Input, InputOptions, read_text};
use serde::Serialize;
use serde_json::{Map, Value};

use super::trial;
use crate::args::Eval;
use crate::error::{Ending, Error};
use crate::report::{self, print, print_json, print_table, say};
use crate::settings::Settings;
use crate::statistics::{FieldScore, Miss, score};

const WORST_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    model: String,
    records: usize,
    correct: usize,
    /// How many jobs gave no output at all.
    failed: usize,
    accuracy: f64,
    usage: Usage,
    cost_per_thousand_correct_usd: Option<f64>,
    fields: BTreeMap<String, Field>,
    worst: Vec<Wrong>,
}

#[derive(Serialize)]
struct Field {
    #[serde(flatten)]
    counts: FieldScore,
    precision: Option<f64>,
    recall: Option<f64>,
    f1: Option<f64>,
}

#[derive(Serialize)]
struct Wrong {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    misses: Vec<Miss>,
}

pub async fn evaluate(args: &Eval, settings: &Settings) -> Result<Ending, Error> {
    let engine = settings.engine(&[])?;
    let candidates = trial::candidates(&args.comparison, None, &engine)?;
    let (jobs, gold): (Vec<Job>, Vec<Value>) =
        read_labelled(&args.labelled, args.limit.unwrap_or(usize::MAX))?.into_iter().unzip();
    if let Some(record) = candidates[0].record() {
        let labelled: BTreeSet<&String> = gold.iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
        let (known, unknown): (Vec<&str>, Vec<&str>) =
            labelled.into_iter().map(String::as_str).partition(|key| record.field(key).is_some());
        if known.is_empty() {
            return Err(FileError::new(
                &args.labelled,
                format_args!("no `gold` has a field of the schema; they have {unknown:?}"),
            )
            .into());
        } else if !unknown.is_empty() {
            say(format_args!("note: the schema has no {unknown:?}, so those labels are not scored"));
        }
    }
    let mut reports = Vec::new();
    for extractor in &candidates {
        reports.push(judge(extractor, trial::run_all(&engine, extractor, jobs.clone(), settings).await?, &gold));
    }
    if args.comparison.json { print_json(&reports) } else { show(&reports) }?;
    let short: Vec<&Report> =
        reports.iter().filter(|report| args.min_accuracy.is_some_and(|least| report.accuracy < least)).collect();
    for report in short.iter() {
        say(format_args!("{} is below --min-accuracy, at {:.3}.", report.model, report.accuracy));
    }
    Ok(Ending::failed_if(!short.is_empty()))
}

fn read_labelled(path: &Path, most: usize) -> Result<Vec<(Job, Value)>, FileError> {
    let text = read_text(path, 10 * MAX_DOCUMENT_BYTES)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).take(most);
    let read = |(line, number): (&str, u64)| {
        labelled_job(line, path).map_err(|cause| FileError::new(path, format_args!("line {number}: {cause}")))
    };
    let rows: Vec<_> = lines.map(read).collect::<Result<_, _>>()?;
    if rows.is_empty() {
        Err(FileError::new(path, "holds no rows such as {\"id\": …, \"content\": …, \"gold\": {…}}"))
    } else {
        Ok(rows)
    }
}

/// A row's `file` may be a path from the labelled file's folder.
fn labelled_job(line: &str, labelled: &Path) -> Result<(Job, Value), String> {
    let mut row: Map<String, Value> =
        serde_json::from_str(line).map_err(|error| format!("not a JSON object: {error}"))?;
    let gold = row.shift_remove("gold").ok_or("has no `gold`")?;
    if let Some(name) = row.get("file").and_then(Value::as_str) {
        let path = labelled.with_file_name(name);
        let mut first = None;
        let keep_first = |row| {
            first = Some(row);
            ControlFlow::Break(())
        };
        Input::new(&[path], "", InputOptions { whole_files: true, ..InputOptions::default() }, None)
            .and_then(|input| input.read(keep_first))
            .map_err(|error| error.to_string())?;
        let Some(InputRow::Job { mut job, .. }) = first else { return Err(format!("{name} is not a document")) };
        job.base_url = row.get("url").and_then(Value::as_str).map(str::to_owned);
        if let Some(id) = row.get("id").and_then(Value::as_str) {
            job.subject.id = id.to_owned();
        }
        return Ok((job, gold));
    }
    Ok((
        Submission::from_row(&Value::from(row).to_string(), "the row").map_err(|refusal| refusal.failure.message)?.job,
        gold,
    ))
}

/// Whether the schema has a list anywhere on the way to `path`.
fn is_in_list(extractor: &Extractor, path: &str) -> bool {
    let Some(shapes) = extractor.output_schema().map(|schema| schema.shapes()) else { return true };
    let kind = |shape| shapes.kind(shapes.sole(shape).unwrap_or(shape));
    let last = path.split('.').try_fold(kind(&shapes.root), |outer, step| outer.member(step).map(kind).ok_or(outer));
    !matches!(
        last.unwrap_or_else(|outer| outer),
        Kind::String | Kind::Number | Kind::Integer | Kind::Boolean | Kind::Enum(_) | Kind::Record(_)
    )
}

fn judge(extractor: &Extractor, results: Vec<JobResult>, gold: &[Value]) -> Report {
    let mut scores = BTreeMap::new();
    let mut usage = Usage::default();
    let mut wrong = Vec::new();
    // A field that no label has, or that the extractor is not asked for, says nothing about it.
    let is_scored = |key: &String| {
        gold.iter().any(|gold| gold.get(key).is_some())
            && extractor.record().is_none_or(|record| record.field(key).is_some())
    };
    let scored = |record: &Value| match record {
        Value::Object(members) => {
            members.iter().filter(|(key, _)| is_scored(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
        }
        other => other.clone(),
    };
    for (result, gold) in results.into_iter().zip(gold) {
        usage += result.usage;
        let misses = score(
            &scored(&result.output.unwrap_or_default()),
            &scored(gold),
            |path| is_in_list(extractor, path),
            &mut scores,
        );
        if !misses.is_empty() || result.error.is_some() {
            wrong.push(Wrong { id: result.id, error: result.error.map(|failure| failure.message), misses });
        }
    }
    wrong.sort_by_key(|wrong| std::cmp::Reverse(wrong.misses.len()));
    let records = gold.len();
    let correct = gold.len() - wrong.len();
    let field =
        |counts: FieldScore| Field { counts, precision: counts.precision(), recall: counts.recall(), f1: counts.f1() };
    Report {
        model: trial::label(extractor),
        records,
        correct,
        failed: wrong.iter().filter(|wrong| wrong.error.is_some()).count(),
        accuracy: correct as f64 / records as f64,
        usage,
        cost_per_thousand_correct_usd: usage
            .cost_usd
            .filter(|_| correct > 0)
            .map(|cost| 1000.0 * f64::from(cost) / correct as f64),
        fields: scores.into_iter().map(|(name, counts)| (name, field(counts))).collect(),
        worst: wrong.into_iter().take(WORST_SHOWN).collect(),
    }
}

fn show(reports: &[Report]) -> std::io::Result<()> {
    let share = |share: Option<f64>| share.map_or("-".into(), |share| format!("{share:.3}"));
    let whole = |report: &Report| {
        let per_thousand = report.cost_per_thousand_correct_usd.map_or("-".into(), |cost| format!("${cost:.4}"));
        let correct = format!("{} of {}", report.correct, report.records);
        [
            report.model.clone(),
            correct,
            share(Some(report.accuracy)),
            report.failed.to_string(),
            report::cost(&report.usage),
            per_thousand,
        ]
    };
    print_table(["MODEL", "CORRECT", "ACCURACY", "FAILED", "COST", "PER 1,000 CORRECT"], reports.iter().map(whole))?;
    print("")?;
    let fields = reports.iter().flat_map(|report| {
        report.fields.iter().map(move |(name, field)| {
            [report.model.clone(), name.clone(), share(field.precision), share(field.recall), share(field.f1)]
        })
    });
    print_table(["MODEL", "FIELD", "PRECISION", "RECALL", "F1"], fields)?;
    let mut misses = Vec::new();
    for (report, wrong) in reports.iter().flat_map(|report| report.worst.iter().map(move |wrong| (report, wrong))) {
        let row = |field: &str, wanted: &str, given: &str| {
            [&report.model, &wrong.id, field, wanted, given].map(|text| excerpt(text, 60).into_owned())
        };
        match &wrong.error {
            Some(error) => misses.push(row("(failed)", "", error)),
            None => misses.extend(wrong.misses.iter().map(|miss| row(&miss.field, &miss.wanted, &miss.given))),
        }
    }
    if misses.is_empty() {
        Ok(())
    } else {
        print("").and_then(|()| print_table(["MODEL", "WORST", "FIELD", "WANTED", "GIVEN"], misses))
    }
}
