//! The command line.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};
use encoding_rs::Encoding;
use fieldmill_core::{BatchName, ErrorTag, EventLevel, MAX_ID_BYTES, Models, Tier, Usd};
use fieldmill_fleet::{BatchOptions, Cursor, LetterFilter};
use serde::de::{DeserializeOwned, IntoDeserializer};

/// Turns documents into schema-valid records, and accounts for every document and every dollar.
#[derive(Parser)]
#[command(
    name = "fieldmill",
    version,
    after_help = "Exit status: 0 every job succeeded, 1 some job did not, 2 could not start or continue."
)]
pub struct Args {
    /// A TOML settings file
    #[arg(long, global = true, value_name = "FILE", env = "FIELDMILL_CONFIG")]
    pub config: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Extract in this process, with no broker and no Redis
    Run(Run),
    /// Enqueue documents for the workers; safe to repeat
    Submit(Submit),
    /// Take jobs from the broker until SIGTERM
    Worker,
    /// Export what has finished, each job once, failures included
    Results(Results),
    /// Show one batch, or all of them
    Status {
        batch: Option<BatchName>,
        #[arg(long)]
        json: bool,
    },
    /// Start no new call for a batch or one job
    Pause(Target),
    /// Go on with a paused batch or job
    Resume(Resume),
    /// Give every unfinished job of a batch, or one job, a `cancelled` result
    Cancel(Target),
    /// Remove a batch with its jobs, results, dead letters and ledger
    Delete { batch: BatchName },
    /// Change a batch's options
    #[command(subcommand)]
    Batch(Batch),
    /// Look at, replay or purge dead letters
    #[command(subcommand)]
    Dlq(Dlq),
    /// Keep the extractors that producers' messages name
    #[command(subcommand)]
    Extractors(Extractors),
    /// Check an extractor, and any input, and show what each provider would be sent; makes no call
    Check(Check),
    /// Forecast documents, tokens, dollars and hours; makes no call without --sample
    Estimate(Estimate),
    /// Score models against labelled documents
    Eval(Eval),
    /// Print the output behind a handle
    Output { handle: String },
    /// Serve the HTTP API and the console
    Serve,
    /// Serve MCP tools on standard input and output
    Mcp,
    /// Write an extractor and sample documents to start from
    Init {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Print a published JSON Schema, or the OpenAPI document
    Schema { of: Published },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Check the broker, Redis, keys and models; makes one tiny call to each model
    Doctor {
        /// Check this model in place of those in the settings; may be repeated
        #[arg(long)]
        model: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Work {
    /// An extractor's YAML or JSON file; for `submit`, also a registered id
    pub extractor: String,
    /// Tables, documents, directories, globs, s3:// prefixes, or `-` for standard input
    #[arg(required = true)]
    pub input: Vec<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub columns: Columns,
    /// Take only the first N documents; the same command without it does the rest
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroU64>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Overrides {
    /// Use this model in place of the extractor's; with commas, a cascade
    #[arg(long, value_parser = model)]
    pub model: Option<Models>,
    /// Use this tier in place of the extractor's: standard, flex or batch
    #[arg(long, value_parser = by_name::<Tier>)]
    pub tier: Option<Tier>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Columns {
    /// The column that holds each row's id [default: id]
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// The column that holds each row's document, or several with commas between [default: content]
    #[arg(long, value_name = "NAME")]
    pub content_column: Vec<String>,
    /// The column that holds each row's version [default: version, beside `content` or `url`]
    #[arg(long, value_name = "NAME")]
    pub version_column: Option<String>,
    /// The version of every document that has none of its own, so that its id can be used again
    #[arg(long, value_name = "LABEL", value_parser = version)]
    pub version: Option<String>,
    /// Carry these columns into each result's metadata
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// The sheet of a workbook to read
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// How many rows a table's header takes: 0, 1 or 2 [default: found from the table]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=2))]
    pub header_rows: Option<u8>,
    /// The encoding of text that is not UTF-8, such as windows-1252 or shift_jis
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// Read each table, workbook, archive or mailbox as one document
    #[arg(long, conflicts_with_all = ["id_column", "content_column", "version_column", "keep", "sheet", "header_rows"])]
    pub whole_files: bool,
}

#[derive(clap::Args)]
pub struct Comparison {
    /// An extractor's YAML or JSON file
    pub extractor: PathBuf,
    /// Use this model in place of the extractor's; repeat it to compare
    #[arg(long, value_parser = model)]
    pub model: Vec<Models>,
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Estimate {
    #[command(flatten)]
    pub comparison: Comparison,
    /// As for `run`
    #[arg(required = true)]
    pub input: Vec<PathBuf>,
    /// Use this tier in place of the extractor's: standard, flex or batch
    #[arg(long, value_parser = by_name::<Tier>)]
    pub tier: Option<Tier>,
    /// Run this many documents for real, chosen at random, and give an interval
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    pub sample: Option<u16>,
    #[command(flatten)]
    pub columns: Columns,
}

#[derive(clap::Args)]
pub struct Eval {
    #[command(flatten)]
    pub comparison: Comparison,
    /// A JSONL file of jobs, each with its right record as `gold`
    pub labelled: PathBuf,
    /// Exit with 1 if a model gets a smaller share of the records wholly right
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub min_accuracy: Option<f64>,
    /// Take only the first N documents
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Published {
    Extractor,
    Job,
    Result,
    Event,
    Openapi,
}

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub work: Work,
    /// Write to this .jsonl, .csv, .tsv, .xlsx or .parquet file, skipping the jobs that it already holds
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Give a row for each item of this list field; `.` for a listing
    #[arg(long, value_name = "FIELD")]
    pub explode: Option<String>,
    /// Write every event to this JSONL file
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,
    #[command(flatten)]
    pub brakes: Brakes,
}

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    pub work: Work,
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub batch: BatchName,
    /// Show progress until the batch is done or pauses
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(clap::Args)]
pub struct Results {
    pub batch: BatchName,
    /// Write this .jsonl, .csv, .tsv, .xlsx or .parquet file, on disk or at s3://, replacing it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Give a row for each item of this list field; `.` for a listing
    #[arg(long, value_name = "FIELD")]
    pub explode: Option<String>,
    /// Keep exporting until the batch is done
    #[arg(long, conflicts_with = "latest")]
    pub follow: bool,
    /// Only what has finished since the export that printed this cursor
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<Cursor>,
    /// Like --after, with the cursor read from this file and written back to it
    #[arg(long, value_name = "FILE", conflicts_with = "after")]
    pub cursor_file: Option<PathBuf>,
    /// Only each id's highest version
    #[arg(long)]
    pub latest: bool,
}

#[derive(clap::Args)]
pub struct Target {
    pub batch: BatchName,
    /// Only the job with this id
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
}

#[derive(clap::Args)]
pub struct Resume {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub brakes: Brakes,
}

#[derive(clap::Args)]
pub struct Brakes {
    /// A hard cap on the total spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub budget: Option<Usd>,
    /// Stop when more than this share of the last 200 jobs has failed; 1 never stops [default: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub max_failure_rate: Option<f64>,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub brakes: Brakes,
    /// A hard cap on each UTC day's spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub daily_budget: Option<Usd>,
    /// Each step above another batch doubles this one's share of the fleet [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i8>,
    /// Remove results after this long, such as 12h or 30d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    pub retention: Option<u64>,
    /// Which events to publish: none, summary or all [default: the workers' setting]
    #[arg(long, value_name = "LEVEL", value_parser = by_name::<EventLevel>)]
    pub events: Option<EventLevel>,
}

#[derive(Subcommand)]
pub enum Batch {
    /// Set a batch's options, making the batch if there is none
    Set {
        batch: BatchName,
        #[command(flatten)]
        options: Options,
        /// Remove a limit; may be repeated
        #[arg(long, value_name = "LIMIT")]
        clear: Vec<Limit>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Limit {
    Budget,
    DailyBudget,
    Retention,
}

#[derive(Subcommand)]
pub enum Dlq {
    /// Count dead letters by cause
    List {
        #[command(flatten)]
        filter: Filter,
        #[arg(long)]
        json: bool,
    },
    /// Print dead letters as JSONL, with their jobs and last replies
    Show {
        /// Only the job with this id
        #[arg(conflicts_with = "job")]
        id: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Run dead jobs again, with retries and quotas afresh; safe to interrupt and repeat
    Replay {
        #[command(flatten)]
        filter: Filter,
        /// Use this model
        #[arg(long, value_parser = model)]
        model: Option<Models>,
        /// Use this extractor: a file or a registered id
        #[arg(long)]
        extractor: Option<String>,
        /// Only count what would be replayed
        #[arg(long)]
        dry_run: bool,
    },
    /// Discard dead letters; their failures stay in the results
    Purge {
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(clap::Args)]
pub struct Filter {
    #[arg(long, value_name = "NAME")]
    batch: Option<BatchName>,
    /// An error tag, such as OutputValidationError
    #[arg(long, value_parser = by_name::<ErrorTag>)]
    tag: Option<ErrorTag>,
    /// Only the job with this id
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// Jobs that got the extractor's defaultValue, in place of those that failed
    #[arg(long)]
    defaulted: bool,
}

#[derive(Subcommand)]
pub enum Extractors {
    /// Make each file the current version of its id
    Add {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// List the registered extractors
    List {
        #[arg(long)]
        json: bool,
    },
    /// Print an extractor as JSON
    Show {
        /// An id, or ID@VERSION for any version that has been stored
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Check {
    /// An extractor's YAML or JSON file
    pub extractor: PathBuf,
    /// Documents to check against it
    pub input: Vec<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
    #[command(flatten)]
    pub columns: Columns,
    #[arg(long)]
    pub json: bool,
}

impl From<&Brakes> for BatchOptions {
    fn from(brakes: &Brakes) -> Self {
        Self { budget: brakes.budget, max_failure_rate: brakes.max_failure_rate, ..Self::default() }
    }
}

impl From<&Options> for BatchOptions {
    fn from(options: &Options) -> Self {
        let Options { ref brakes, daily_budget, priority, retention, events } = *options;
        Self { daily_budget, priority, retention_seconds: retention, events, ..brakes.into() }
    }
}

impl From<Filter> for LetterFilter {
    fn from(Filter { batch, tag, job, defaulted }: Filter) -> Self {
        Self { batch, tag, id: job, defaulted }
    }
}

fn model(text: &str) -> Result<Models, std::convert::Infallible> {
    Ok(text.into())
}

fn dollars(text: &str) -> Result<Usd, &'static str> {
    let amount = text.trim_start_matches('$').parse::<f64>().ok().filter(|amount| (0.0..1e9).contains(amount));
    amount.map(Usd::from).ok_or("give US dollars, such as 25 or 0.50")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("give a share from 0 to 1, such as 0.2")
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    fieldmill_core::parse_duration(text).map(|duration| duration.as_secs().max(1))
}

/// An enum by the name that it has in JSON.
fn by_name<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    fieldmill_tables::encoding_named(label).ok_or("give a name such as windows-1252, shift_jis or utf-16le")
}

fn version(label: &str) -> Result<String, String> {
    if (1..=MAX_ID_BYTES).contains(&label.len()) {
        Ok(label.into())
    } else {
        Err(format!("give 1 to {MAX_ID_BYTES} bytes"))
    }
}
