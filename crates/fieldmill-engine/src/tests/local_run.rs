//! Many jobs, with a budget and with files to go on from.

use std::time::Duration;

use fieldmill_core::{Job, JobResult};
use futures_util::stream;
use serde_json::json;

use super::long_documents::{LISTER, listed, long_text};
use super::support::{COUNTER, Scripted, ScriptedModel};
use crate::{LocalRun, Prepared, RunOptions, RunSummary};

fn tickets(count: usize) -> Vec<Job> {
    (0..count).map(|number| format!("ticket {number}").into()).collect()
}

async fn work(prepared: &Prepared, options: RunOptions, jobs: Vec<Job>) -> (RunSummary, Vec<JobResult>) {
    let mut results = Vec::new();
    let mut keep = |result: &JobResult| results.push(result.clone());
    let summary = LocalRun::open(prepared, options).unwrap().work(stream::iter(jobs), &mut keep).await.unwrap();
    (summary, results)
}

#[tokio::test(start_paused = true)]
async fn a_budget_holds_across_runs_and_a_higher_one_finishes_the_rest() {
    let model = ScriptedModel::new(|_, _| Scripted::Reply(json!({"n": 1})));
    let prepared = model.prepare(&format!("model: {{maxTokens: 100}}\n{COUNTER}"), "");
    let folder = tempfile::tempdir().unwrap();
    let with_budget = |dollars: f64| RunOptions {
        results: Some(folder.path().join("out.jsonl")),
        budget: Some(dollars.into()),
        ..RunOptions::default()
    };
    let (first, _) = work(&prepared, with_budget(0.005), tickets(100)).await;
    assert!(first.stopped.unwrap().contains("budget") && first.progress.spent.exposure() <= 0.005.into());
    assert!(first.progress.tally.succeeded > 20);
    let (second, _) = work(&prepared, with_budget(0.005), tickets(100)).await;
    assert_eq!(second.progress.tally.finished(), 0);
    let (third, _) = work(&prepared, with_budget(1.0), tickets(100)).await;
    assert_eq!((third.stopped, third.input.done, model.calls().len()), (None, first.progress.tally.succeeded, 100));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_dies_goes_on_from_its_chunks_and_counts_each_lost_call() {
    let model = ScriptedModel::new(|shown, _| Scripted::Reply(listed(shown)));
    let prepared = model.prepare(LISTER, "");
    let folder = tempfile::tempdir().unwrap();
    let options = RunOptions { results: Some(folder.path().join("out.jsonl")), ..RunOptions::default() };
    let dying = work(&prepared, options.clone(), vec![long_text().into()]);
    assert!(tokio::time::timeout(Duration::from_millis(2500), dying).await.is_err());
    tokio::task::yield_now().await;

    let (_, results) = work(&prepared, options, vec![long_text().into()]).await;
    assert_eq!((results[0].turns, &results[0].output), (69, &Some(listed(&long_text()))));
    assert_eq!((results[0].usage.unconfirmed_calls, model.calls().len()), (32, 69 + 32));
}

#[tokio::test(start_paused = true)]
async fn too_many_failures_stop_the_run() {
    let model = ScriptedModel::new(|_, _| Scripted::Refusal);
    let (summary, results) = work(&model.prepare(COUNTER, ""), RunOptions::default(), tickets(2000)).await;
    assert!(summary.stopped.unwrap().contains("RefusalError") && results.len() < 1000, "{}", results.len());
}
