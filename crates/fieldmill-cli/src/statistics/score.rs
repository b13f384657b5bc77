//! Comparing records with labelled ones.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use fieldmill_core::excerpt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FieldScore {
    pub right: u64,
    /// How many values the outputs have.
    pub given: u64,
    /// How many values the labels have.
    pub wanted: u64,
}

impl FieldScore {
    pub fn precision(&self) -> Option<f64> {
        (self.given > 0).then(|| self.right as f64 / self.given as f64)
    }

    pub fn recall(&self) -> Option<f64> {
        (self.wanted > 0).then(|| self.right as f64 / self.wanted as f64)
    }

    pub fn f1(&self) -> Option<f64> {
        (self.given + self.wanted > 0).then(|| 2.0 * self.right as f64 / (self.given + self.wanted) as f64)
    }
}

/// A field of one record that does not fully match its label.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Miss {
    pub field: String,
    pub wanted: String,
    pub given: String,
}

/// Adds one record to `scores`, and gives what was wrong with it. Lists are compared whatever their order.
/// Where the record has one value and the label a list, any of the list is right.
pub fn score(
    output: &Value,
    gold: &Value,
    is_list: impl Fn(&str) -> bool,
    scores: &mut BTreeMap<String, FieldScore>,
) -> Vec<Miss> {
    let mut fields: BTreeMap<String, [Vec<&Value>; 2]> = BTreeMap::new();
    for (side, record) in [output, gold].into_iter().enumerate() {
        let mut open = vec![(String::new(), record)];
        while let Some((path, value)) = open.pop() {
            match value {
                Value::Object(members) => {
                    open.extend(members.iter().map(|(key, value)| (format!("{path}.{key}"), value)))
                }
                Value::Array(items) => open.extend(items.iter().rev().map(|item| (path.clone(), item))),
                _ if value.is_null() || *value == "" => {}
                _ => fields.entry(path.strip_prefix('.').unwrap_or("value").to_owned()).or_default()[side].push(value),
            }
        }
    }
    let judge = |(field, [given, wanted]): (String, [Vec<&Value>; 2])| {
        let mut open = wanted.clone();
        let right = given.iter().filter(|value| {
            open.iter().position(|gold| is_equal(value, gold)).map(|at| open.swap_remove(at)).is_some()
        });
        let right = right.count();
        let wanted_count = if is_list(&field) { wanted.len() } else { wanted.len().min(1) };
        let total = scores.entry(field.clone()).or_default();
        (total.right, total.given, total.wanted) =
            (total.right + right as u64, total.given + given.len() as u64, total.wanted + wanted_count as u64);
        let shown = |values: &[&Value]| {
            excerpt(&values.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), 120).into_owned()
        };
        (right < given.len().max(wanted_count)).then(|| Miss { field, wanted: shown(&wanted), given: shown(&given) })
    };
    fields.into_iter().filter_map(judge).collect()
}

/// Compares text ignoring case and spacing. A number also matches a label that has it in quotes.
fn is_equal(given: &Value, gold: &Value) -> bool {
    let words = |text: &str| text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    match (given, gold) {
        (Value::Number(number), gold) => {
            number.as_f64() == gold.as_f64().or_else(|| gold.as_str()?.trim().parse().ok())
        }
        (Value::String(text), gold) => {
            words(text) == words(&gold.as_str().map_or_else(|| gold.to_string(), str::to_owned))
        }
        _ => given == gold,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_value_costs_both_precision_and_recall_and_a_missing_one_only_recall() {
        let gold = json!({"name": "Ann  Lee", "total": ["9.50", "12"], "city": "Oslo", "zip": "007", "lines": [{"n": 1}, {"n": 2}]});
        let output = json!({"name": "ann lee", "total": 9.5, "city": null, "zip": "7", "lines": [{"n": 2}, {"n": 2}]});
        let mut scores = BTreeMap::new();
        let misses = score(&output, &gold, |field| field.starts_with("lines"), &mut scores);
        assert_eq!(misses.iter().map(|miss| &*miss.field).collect::<Vec<_>>(), ["city", "lines.n", "zip"]);
        let counts = |field: &str| (scores[field].right, scores[field].given, scores[field].wanted);
        assert_eq!(
            ["name", "total", "city", "zip", "lines.n"].map(counts),
            [(1, 1, 1), (1, 1, 1), (0, 0, 1), (0, 1, 1), (1, 2, 2)]
        );
    }
}
