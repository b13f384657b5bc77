//! Turning a JSONL file of results into a table, or into JSONL of another shape.

mod decimal;
mod layout;
mod parquet;
mod sheets;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use fieldmill_core::{JobResult, Schema};
use layout::Layout;
use serde_json::Value;

use crate::FileError;
use crate::compression::{Compression, without_compression};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jsonl,
    Delimited(u8),
    Xlsx,
    Parquet,
}

pub struct Conversion {
    pub format: Format,
    compression: Option<Compression>,
    /// The path of the list that gives a row for each item.
    explode: Option<Vec<String>>,
}

/// A writer that takes one row at a time.
trait Sink {
    fn write(&mut self, cells: Vec<Value>) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

impl Conversion {
    /// Chooses the format by `destination`'s ending. `explode` is a field such as `lines` or `order.lines`, or `.` for
    /// a listing.
    pub fn new(destination: &Path, explode: Option<&str>) -> Result<Self, FileError> {
        let name = destination.to_string_lossy().to_lowercase();
        let (name, compression) = without_compression(&name);
        let format = match Path::new(name).extension().and_then(|ending| ending.to_str()) {
            Some("csv") => Format::Delimited(b','),
            Some("tsv") => Format::Delimited(b'\t'),
            Some("xlsx") => Format::Xlsx,
            Some("parquet") => Format::Parquet,
            Some("jsonl" | "ndjson") | None => Format::Jsonl,
            Some(other) => {
                let problem =
                    format!("cannot write a .{other} file: end the name in .jsonl, .csv, .tsv, .xlsx or .parquet");
                return Err(FileError::new(destination, problem));
            }
        };
        let explode =
            explode.map(|field| field.split('.').filter(|step| !step.is_empty()).map(str::to_owned).collect());
        Ok(Self { format, compression, explode })
    }

    /// Whether results can be written as they come.
    pub fn is_plain(&self) -> bool {
        self.format == Format::Jsonl && self.compression.is_none() && self.explode.is_none()
    }

    /// Refuses a field to explode that the schema does not have as a list.
    pub fn check(&self, schema: Option<&Schema>) -> Result<(), String> {
        Layout::new(schema, self.explode.clone()).map(drop)
    }

    pub fn write(&self, results: &Path, schema: Option<&Schema>, out: &mut (dyn Write + Send)) -> io::Result<()> {
        match self.compression {
            None => self.write_plain(results, schema, out),
            Some(Compression::Gzip) => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                self.write_plain(results, schema, &mut encoder).and_then(|()| encoder.try_finish())
            }
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(out, 0)?;
                self.write_plain(results, schema, &mut encoder).and_then(|()| encoder.do_finish())
            }
        }
    }

    fn write_plain(&self, results: &Path, schema: Option<&Schema>, out: &mut (dyn Write + Send)) -> io::Result<()> {
        let mut layout = Layout::new(schema, self.explode.clone()).map_err(io::Error::other)?;
        if self.format == Format::Jsonl {
            let mut out = io::BufWriter::new(out);
            return match &self.explode {
                None => io::copy(&mut File::open(results)?, &mut out).map(drop),
                Some(path) => each_result(results, |result| explode_json(result, path, &mut out)),
            }
            .and_then(|()| out.flush());
        }
        // Results may be of several extractors, and their metadata has no schema, so the columns take a pass to find.
        each_result(results, |result| layout.widen(&result))?;
        let columns = layout.columns();
        let mut sink: Box<dyn Sink + '_> = match self.format {
            Format::Delimited(separator) => Box::new(sheets::Delimited::new(out, separator, &columns)?),
            Format::Xlsx => Box::new(sheets::Workbook::new(out, &columns)),
            _ => Box::new(parquet::Parquet::new(out, &columns)?),
        };
        each_result(results, |result| layout.rows(&result).try_for_each(|cells| sink.write(cells)))?;
        sink.finish()
    }
}

fn each_result(path: &Path, mut take: impl FnMut(JobResult) -> io::Result<()>) -> io::Result<()> {
    for line in BufReader::with_capacity(1 << 16, File::open(path)?).lines() {
        let line = line?;
        let json = line.trim_start_matches('\u{feff}').trim();
        if !json.is_empty() {
            take(JobResult::from_json(json.as_bytes())?)?;
        }
    }
    Ok(())
}

/// Each row has one item in the list's place, and its `item` number. Only the first has the job's usage.
fn explode_json(mut result: JobResult, path: &[String], out: &mut impl Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Row<'a> {
        #[serde(flatten)]
        result: &'a JobResult,
        item: Option<usize>,
    }
    fn place<'a>(result: &'a mut JobResult, path: &[String]) -> Option<&'a mut Value> {
        path.iter().try_fold(result.output.as_mut()?, |value, step| value.get_mut(step))
    }
    let items = match place(&mut result, path).map(Value::take) {
        Some(Value::Array(items)) => items,
        // With no schema, a model may give one item without its list.
        lone => Vec::from_iter(lone.filter(|lone| !lone.is_null())),
    };
    let mut items = items.into_iter().enumerate().peekable();
    loop {
        let (item, value) = items.next().unzip();
        if let Some(place) = place(&mut result, path) {
            *place = value.unwrap_or_default();
        }
        serde_json::to_writer(&mut *out, &Row { result: &result, item })?;
        out.write_all(b"\n")?;
        (result.usage, result.details) = Default::default();
        if items.peek().is_none() {
            return Ok(());
        }
    }
}
