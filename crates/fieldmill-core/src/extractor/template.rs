//! `{{ input.x }}` and `{{ metadata.x }}` in a prompt.
//!
//! Placeholders are paths and nothing more. A prompt can arrive in a message, so it gets no loops or expressions,
//! and what a placeholder brings in is never read again.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

use crate::{Document, ExactJson, Job, MAX_JOB_BYTES, excerpt};

/// Matches double braces before a word. JSON such as `{{"a": 1}}` is ordinary text.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(\w[^{}]*?)\s*\}\}").expect("the pattern is valid"));
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(input|metadata)(\.[\w-]+|\[\d+\])*$").expect("the pattern is valid"));

#[derive(Debug)]
pub(super) struct PromptTemplate {
    text: String,
    placeholders: Vec<(Range<usize>, String)>,
}

impl PromptTemplate {
    pub fn parse(text: &str) -> Result<Self, String> {
        let placeholders = PLACEHOLDER.captures_iter(text).map(|found| match &found[1] {
            path if PATH.is_match(path) => Ok((found.get_match().range(), path.to_owned())),
            _ => Err(format!(
                "{} is not a placeholder: write {{{{ input.field }}}} or {{{{ metadata.field }}}}, without filters",
                excerpt(&found[0], 80)
            )),
        });
        Ok(Self { text: text.to_owned(), placeholders: placeholders.collect::<Result<_, _>>()? })
    }

    pub fn has_placeholders(&self) -> bool {
        !self.placeholders.is_empty()
    }

    pub fn reads_input_fields(&self) -> bool {
        self.placeholders.iter().any(|(_, path)| path.starts_with("input."))
    }

    pub fn render(&self, job: &Job) -> Result<Cow<'_, str>, String> {
        if !self.has_placeholders() {
            return Ok(Cow::Borrowed(&self.text));
        }
        let mut rendered = String::new();
        let mut copied = 0;
        for (range, path) in &self.placeholders {
            let value = look_up(job, path).ok_or_else(|| format!("the prompt needs `{path}`, which this job lacks"))?;
            rendered.extend([&self.text[copied..range.start], &value]);
            copied = range.end;
            if rendered.len() > MAX_JOB_BYTES {
                return Err(format!("the filled prompt is larger than the limit of {MAX_JOB_BYTES} bytes"));
            }
        }
        Ok(Cow::Owned(rendered + &self.text[copied..]))
    }
}

fn look_up(job: &Job, path: &str) -> Option<String> {
    let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    let root = match (steps.next()?, &job.document) {
        ("metadata", _) => job.subject.metadata.as_ref()?,
        (_, Document::Input(input)) => input,
        (_, Document::Content(text)) => return steps.next().is_none().then(|| text.clone()),
        _ => return None,
    };
    // Walking the text, not a parsed value, keeps long numbers whole.
    let found = steps.try_fold(root.text(), |json, step| {
        let member = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok()?.remove(step);
        let item = || serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(step.parse::<usize>().ok()?).copied();
        member().or_else(item).map(RawValue::get)
    })?;
    Some(ExactJson::parse(found).ok()?.plain_text().into_owned())
}
