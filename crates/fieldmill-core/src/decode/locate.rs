//! Finding the one JSON value in a reply that may also hold reasoning, fences and prose.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lenient::{Parsed, parse_prefix, parse_whole};
use super::{RepairKind, admission};
use crate::schema::shape::{Kind, Shapes};

const THINKING_TAGS: [&str; 5] = ["think", "thinking", "thought", "reasoning", "scratchpad"];
/// Each bracket that starts no JSON costs a parse attempt.
const MAX_BRACKETED_ASIDES: usize = 64;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static FENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^```(?:[A-Za-z][A-Za-z0-9]*\s)?(.*?)```$"));
/// Matches prose in brackets, such as `{as asked}` or `[see below]`.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^(?:\{[^{}\[\]:"']*\}|\[[^{}\[\]:"',]*\])"#));
/// Matches a closing bracket or a quoted key, which appear in the prose only if a record is broken.
static DEBRIS: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[}\]]|["'”][\w -]+["'”]\s*:"#));
/// Matches a comma after the value, followed by more data or nothing. It shows that the value was only the first part.
static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\s*,\s*(?:["'.…]|\w+\s*:|$)"#));
static LABEL: LazyLock<Regex> = LazyLock::new(|| pattern(r"([\w-]+)[*`]*\s*[:=]"));

pub(super) fn locate(reply: &str, shapes: Option<&Shapes>) -> Result<(Value, Vec<RepairKind>), String> {
    let mut text = reply.trim_start_matches('\u{feff}').trim();
    if let Some(parsed) = parse_whole(text) {
        return Ok((parsed.value, parsed.repairs));
    }
    let mut repairs = Vec::new();
    if let Some(answer) = after_thinking(text)? {
        repairs.push(RepairKind::Thinking);
        text = answer.trim();
    }
    if text.is_empty() {
        return Err("it is empty".into());
    }
    let fenced = || parse_whole(FENCE.captures(text)?.get(1)?.as_str());
    let parsed = if let Some(parsed) = parse_whole(text) {
        parsed
    } else if let Some(parsed) = fenced() {
        repairs.push(RepairKind::CodeFence);
        parsed
    } else {
        repairs.push(RepairKind::SurroundingText);
        among_prose(text, shapes)?
    };
    repairs.extend(parsed.repairs);
    Ok((parsed.value, repairs))
}

/// Returns the text after a reasoning block that comes before any JSON. Some servers drop the opening tag.
fn after_thinking(text: &str) -> Result<Option<&str>, String> {
    for tag in THINKING_TAGS {
        let is_opened = text.split_once(&format!("<{tag}>")).is_some_and(|(before, _)| !before.contains(['{', '[']));
        match text.split_once(&format!("</{tag}>")) {
            // Without an opening tag, a closing one counts only on a line of its own: it could be inside a string.
            Some((before, answer)) if is_opened || before.ends_with('\n') && !before.starts_with(['{', '[', '`']) => {
                return Ok(Some(answer));
            }
            None if is_opened => return Err("the reasoning never ends, so there is no answer".into()),
            _ => {}
        }
    }
    Ok(None)
}

/// Any sign of a broken record fails the whole reply, because whatever else parses may be a fragment of it.
fn among_prose(text: &str, shapes: Option<&Shapes>) -> Result<Parsed, String> {
    let mut rest = text;
    let mut asides = 0;
    let mut admitted = None;
    let mut answer: Option<Parsed> = None;
    loop {
        let (prose, from_bracket) = rest.split_at(rest.find(['{', '[']).unwrap_or(rest.len()));
        let names_field = |shapes: &Shapes| {
            LABEL.captures_iter(prose).any(|label| names_data(shapes, &label[1], prose, answer.is_some()))
        };
        if DEBRIS.is_match(prose)
            || (answer.is_some() && CONTINUATION.is_match(prose))
            || shapes.is_some_and(names_field)
        {
            return Err("parts of the record stand outside its brackets".into());
        }
        admitted = admitted.or_else(|| admission::in_prose(prose));
        match (from_bracket, admitted) {
            ("", Some(words)) if answer.is_some() => return Err(format!("its {words:?} puts the JSON in doubt")),
            ("", _) => return answer.ok_or_else(|| "it holds no JSON".into()),
            _ => {}
        }
        match parse_prefix(from_bracket) {
            Ok(parsed) => {
                rest = &from_bracket[parsed.length..];
                if is_citation(&parsed.value, shapes) {
                    continue;
                }
                if answer.as_ref().is_some_and(|first| first.value != parsed.value) {
                    return Err("it holds more than one JSON value".into());
                }
                answer = Some(parsed);
            }
            Err(problem) => {
                let aside = ASIDE.find(from_bracket).filter(|_| asides < MAX_BRACKETED_ASIDES);
                let aside = aside.ok_or_else(|| format!("it is not valid JSON: {problem}"))?;
                admitted = admitted.or_else(|| admission::in_prose(aside.as_str()));
                rest = &from_bracket[aside.end()..];
                asides += 1;
            }
        }
    }
}

/// Whether `label:` in the prose gives a field's value, as in `address: {…}` or `Correction, total: 5`.
/// A closing remark that starts with "Note:" does not, whatever the schema's fields are called.
fn names_data(shapes: &Shapes, label: &str, prose: &str, is_after_answer: bool) -> bool {
    let is_remark = is_after_answer && label == "Note";
    let ends_sentence = !is_after_answer
        && prose.lines().any(|line| line.contains(&format!(" {label}:")) && !line.contains(&format!("  {label}:")));
    shapes.has_field(label) && !is_remark && !ends_sentence
}

/// Whether `value` is a citation such as `[1]` in prose, when the answer should be an object.
fn is_citation(value: &Value, shapes: Option<&Shapes>) -> bool {
    let wants_object = shapes.is_none_or(|shapes| matches!(shapes.kind(&shapes.root), Kind::Record(_) | Kind::Map(_)));
    wants_object && value.as_array().is_some_and(|items| items.iter().all(Value::is_u64))
}
