//! Rules across fields, written in CEL.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program, RuntimeOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ExtractorError, closest};
use crate::schema::shape::Kind;
use crate::{Document, Job, Problem, Schema, excerpt};

// A rule can arrive in a message. Each loop can multiply what the last one built by the number of its `+` signs.
const MAX_RULES: usize = 100;
const MAX_RULE_BYTES: usize = 1000;
const MAX_LOOPS: usize = 4;
const MAX_PLUSES: usize = 12;
const MAX_ITERATIONS: u64 = 1_000_000;

/// The functions that [`base_context`] adds, and those that the interpreter does not list in any table.
const ADDED: [&str; 4] = ["sum", "abs", "near", "in"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

/// A CEL expression that must be true of the record, alone or with what to tell the model when it is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a rule is an expression, or `{rule: …, message: …}`")]
pub enum Rule {
    Bare(String),
    Explained { rule: String, message: String },
}

#[derive(Debug, Default)]
pub(super) struct Rules(Vec<(Program, String)>);

impl Rules {
    pub fn compile(rules: &[Rule], schema: Option<&Schema>) -> Result<Self, ExtractorError> {
        if rules.len() > MAX_RULES {
            return Err(ExtractorError::new("rules", format!("there may be {MAX_RULES}")));
        }
        let compile = |(index, rule): (usize, &Rule)| {
            let (expression, complaint) = match rule {
                Rule::Bare(rule) => (rule, format!("it breaks the rule `{rule}`")),
                Rule::Explained { rule, message } => (rule, format!("{message} (the rule `{rule}`)")),
            };
            let program = compile(expression, schema);
            program
                .map(|program| (program, complaint))
                .map_err(|problem| ExtractorError::new(format!("rules[{index}]"), problem))
        };
        rules.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn reads_job(&self) -> bool {
        self.0
            .iter()
            .any(|(program, _)| ["input", "metadata"].iter().any(|name| program.references().has_variable(name)))
    }

    /// `records` are the output, or the items of a listing, each with its path.
    pub fn problems<'a>(&self, records: impl Iterator<Item = (String, &'a Value)>, job: &Job) -> Vec<Problem> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut shared = base_context();
        let mut problems = Vec::new();
        if self.reads_job() {
            let input = if let Document::Input(input) = &job.document { input.to_value() } else { Value::Null };
            let metadata = job.subject.metadata.as_ref().map(|metadata| metadata.to_value()).unwrap_or_default();
            shared.add_variable_from_value("input", to_cel(&input));
            shared.add_variable_from_value("metadata", to_cel(&metadata));
        }
        for (path, record) in records {
            let mut context = shared.new_inner_scope();
            for (name, value) in record.as_object().into_iter().flatten() {
                context.add_variable_from_value(name, to_cel(value));
            }
            context.add_variable_from_value("output", to_cel(record));
            for (program, complaint) in &self.0 {
                let reason = match program.execute(&context) {
                    Ok(cel::Value::Bool(true)) => continue,
                    Ok(_) => complaint.clone(),
                    Err(error) => format!("{complaint}: {}", excerpt(&error.to_string(), 200)),
                };
                problems.push(Problem { path: path.clone(), reason });
            }
        }
        problems
    }
}

fn compile(expression: &str, schema: Option<&Schema>) -> Result<Program, String> {
    let loops = ["map", "filter", "all", "exists"].iter().map(|name| expression.matches(name).count()).sum::<usize>();
    let is_explosive = loops > MAX_LOOPS || (loops > 0 && expression.matches('+').count() > MAX_PLUSES);
    if expression.len() > MAX_RULE_BYTES || (is_explosive && expression.contains('+')) {
        return Err(format!(
            "a rule may have {MAX_RULE_BYTES} bytes, and with `+` {MAX_LOOPS} loops and {MAX_PLUSES} additions: split it"
        ));
    }
    let program =
        ENV.compile(expression).map_err(|error| format!("not valid CEL: {}", excerpt(&error.to_string(), 400)))?;
    // A misspelt name would fail every job after all its corrections.
    let is_known =
        |name: &str| !name.starts_with(char::is_alphabetic) || ADDED.contains(&name) || ENV.function(name).is_some();
    if let Some(name) = program.references().functions().into_iter().find(|name| !is_known(name)) {
        return Err(format!(
            "there is no function `{name}`; compare ISO dates as text, and search text with `matches`"
        ));
    }
    if let Some(Kind::Record(record)) = schema.map(|schema| schema.shapes().kind(&schema.shapes().root)) {
        let fields = record.fields.iter().map(|field| field.name.as_str());
        let known: Vec<&str> = fields.chain(["output", "input", "metadata"]).collect();
        if let Some(name) = program.references().variables().into_iter().find(|name| !known.contains(name)) {
            return Err(format!("there is no field `{name}`; {}", closest(name, &known)));
        }
    }
    Ok(program)
}

fn base_context() -> Context<'static, 'static> {
    fn number(value: &cel::Value) -> Result<f64, ExecutionError> {
        match value {
            cel::Value::Float(number) => Ok(*number),
            cel::Value::Int(number) => Ok(*number as f64),
            other => Err(ExecutionError::function_error("a number was expected", format!("{other:?}"))),
        }
    }
    let mut context = Context::with_env(ENV.clone());
    let added = [
        context.add_function("sum", |items: Arc<Vec<cel::Value>>| items.iter().map(number).sum::<Result<f64, _>>()),
        context.add_function("abs", |value: cel::Value| number(&value).map(f64::abs)),
        // The tolerance is half a cent, plus a little for floating-point error.
        context.add_function("near", |a: cel::Value, b: cel::Value| {
            Ok::<_, ExecutionError>((number(&a)? - number(&b)?).abs() < 0.005_001)
        }),
    ];
    for added in added {
        added.expect("the names are free");
    }
    context
}

/// CEL never mixes integers and doubles in arithmetic, and JSON does not tell `2` from `2.0`, so all are doubles.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => number.as_f64().unwrap_or(f64::NAN).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}
