//! Users' JSON Schemas: checked once, validated against, and translated for providers.

mod comments;
mod decimals;
pub(crate) mod derive;
mod dialect;
mod framing;
mod limits;
mod matcher;
pub mod shape;
mod shorthand;
mod tags;

use std::fmt::Write;

use jiff::civil::{Date, Time};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

pub use dialect::{Dialect, Untranslatable};
pub use framing::Framing;
pub(crate) use matcher::{MAX_NESTING, Matcher, fitting_branch};
use shape::Shapes;

use crate::excerpt;

/// Listing more problems would bury the first mistakes, which tend to cause the rest.
const MAX_PROBLEMS: usize = 10;
/// Patterns may use lookaround, as Zod's do, so matching needs a bound.
const MAX_BACKTRACKS: usize = 200_000;

/// Why a schema cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct SchemaError {
    /// A JSON Pointer into the schema.
    pub path: String,
    pub problem: String,
}

impl SchemaError {
    fn new(path: &str, problem: impl Into<String>) -> Self {
        Self { path: path.to_owned(), problem: problem.into() }
    }
}

/// One way in which a value breaks a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A JSON Pointer into the value.
    pub path: String,
    pub reason: String,
}

#[derive(Debug)]
pub struct Schema {
    source: Value,
    validator: Validator,
    shapes: Shapes,
    has_decimals: bool,
}

impl Schema {
    /// Takes JSON Schema, drafts 4 to 2020-12, or the field shorthand.
    pub fn new(written: Value) -> Result<Self, SchemaError> {
        limits::check_depth(&written)?;
        let source = shorthand::expand(comments::without_comments(written))?;
        limits::check_references(&source)?;
        let validator = compile(&source).map_err(|error| {
            let Problem { path, reason } = describe(&error);
            SchemaError::new(&path, format!("not valid JSON Schema: {reason}"))
        })?;
        let shapes = Shapes::new(&source);
        Ok(Self { has_decimals: shapes.any(|_, shape| shape.is_decimal), shapes, source, validator })
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    pub fn is_valid(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    pub fn problems(&self, value: &Value) -> Vec<Problem> {
        if self.is_valid(value) {
            return Vec::new();
        }
        self.validator.iter_errors(value).take(MAX_PROBLEMS).map(|error| describe(&error)).collect()
    }

    /// The path of every value that the schema does not take.
    pub fn refused_paths(&self, value: &Value) -> Vec<String> {
        self.validator.iter_errors(value).map(|error| error.instance_path().to_string()).collect()
    }

    pub fn shapes(&self) -> &Shapes {
        &self.shapes
    }
}

fn compile(source: &Value) -> Result<Validator, ValidationError<'static>> {
    let options = || {
        jsonschema::options()
            .offline()
            .should_validate_formats(true)
            .with_format("date-time-local", |text: &str| is_local("date-time", text))
            .with_format("time-local", |text: &str| is_local("time", text))
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
    };
    options().build(source).or_else(|error| {
        // TypeBox and Pydantic 1 name no draft, and write tuples as draft 7 does.
        let names_draft = source.get("$schema").is_some();
        if names_draft {
            Err(error)
        } else {
            options().with_draft(jsonschema::Draft::Draft7).build(source).or(Err(error))
        }
    })
}

/// Whether `text` would have the format `date-time` or `time`, but for its offset from UTC.
fn is_local(format: &str, text: &str) -> bool {
    let time = match format {
        "date-time" => text
            .split_once('T')
            .filter(|(date, _)| date.len() == 10 && date.parse::<Date>().is_ok())
            .map(|(_, time)| time),
        "time" => Some(text),
        _ => None,
    };
    let is_plain = |time: &str| time.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
    time.is_some_and(|time| time.matches(':').count() == 2 && is_plain(time) && time.parse::<Time>().is_ok())
}

fn describe(error: &ValidationError<'_>) -> Problem {
    Problem { path: error.instance_path().to_string(), reason: excerpt(&reason(error), 2000).into_owned() }
}

/// The validator's own wording hides an enum's later values and all that is wrong inside a union.
fn reason(error: &ValidationError<'_>) -> String {
    let value = excerpt(&error.instance().to_string(), 120).into_owned();
    match error.kind() {
        ValidationErrorKind::Enum { options } => format!("{value} is not one of {options}"),
        ValidationErrorKind::Format { format }
            if error.instance().as_str().is_some_and(|text| is_local(format, text)) =>
        {
            format!(
                "{value} lacks the offset from UTC that the format {format:?} needs, such as Z or +01:00; add the document's own zone, \
                 and make none up (a schema takes a time with no zone as \"{format}-local\")"
            )
        }
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let branches = context.iter().filter_map(|errors| errors.first()).map(|inner| {
                let deeper = inner.instance_path().as_str().strip_prefix(error.instance_path().as_str());
                format!("{} {}", deeper.unwrap_or_default(), excerpt(&reason(inner), 300)).trim_start().to_owned()
            });
            format!("{value} fits none of the alternatives: {}", branches.collect::<Vec<_>>().join("; or "))
        }
        _ => error.masked_with(value).to_string(),
    }
}

/// Lists the first few problems, one on each line.
pub(crate) fn list_problems(problems: &[Problem]) -> String {
    problems.iter().take(MAX_PROBLEMS).fold(String::new(), |mut text, Problem { path, reason }| {
        let _ = write!(text, "\n- {}: {reason}", if path.is_empty() { "/" } else { path });
        text
    })
}

#[cfg(test)]
mod tests;
