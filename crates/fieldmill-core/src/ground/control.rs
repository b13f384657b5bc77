//! Control characters in a record. They come from a broken escape, or from a backslash that was not doubled.

use serde_json::Value;

use super::Leaf;
use crate::Problem;

/// What each of JSON's escapes stands for.
const ESCAPES: [(char, char); 5] = [('\n', 'n'), ('\t', 't'), ('\r', 'r'), ('\u{8}', 'b'), ('\u{c}', 'f')];
/// If this many characters after a backslash in the document match a value, the value was copied from there.
const COMPARED_CHARS: usize = 3;

pub(crate) fn has_control_characters(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(char::is_control),
        Value::Array(items) => items.iter().any(has_control_characters),
        Value::Object(members) => {
            members.iter().any(|(key, value)| key.contains(char::is_control) || has_control_characters(value))
        }
        _ => false,
    }
}

/// Reports each value with a control character that `document` does not account for. A model may add line breaks.
pub(crate) fn control_problems(leaves: &[Leaf<'_>], document: &str) -> Vec<Problem> {
    let has_backslash = document.contains('\\');
    let reason = |text: &str| {
        text.char_indices().filter(|(_, c)| c.is_control()).find_map(|(at, c)| {
            let following: String =
                text[at + c.len_utf8()..].chars().take_while(|c| !c.is_control()).take(COMPARED_CHARS).collect();
            let escape =
                ESCAPES.iter().find(|(meant, _)| *meant == c).map(|(_, letter)| format!("\\{letter}{following}"));
            let is_in_document = |written: &str| document.contains(written);
            if let Some(written) =
                escape.filter(|written| has_backslash && !following.is_empty() && is_in_document(written))
                && !is_in_document(&format!("{c}{following}"))
            {
                return Some(format!("the document has `{written}`; write each backslash twice in JSON"));
            }
            (c != '\n' && !document.contains(c)).then(|| {
                format!(
                    "it holds the control character U+{:04X}, which the document lacks; write the text itself",
                    u32::from(c)
                )
            })
        })
    };
    let problem = |leaf: &Leaf<'_>| {
        // The keys of a map are the model's own words too.
        let reason = leaf.value.as_str().and_then(reason).or_else(|| reason(&leaf.path))?;
        Some(Problem { path: leaf.path.clone(), reason })
    };
    leaves.iter().filter_map(problem).collect()
}
