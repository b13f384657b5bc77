//! What is wrong with an extractor.

use std::fmt;

/// What is wrong with an extractor, and under which key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", if key.is_empty() { String::new() } else { format!("`{key}`: ") })]
pub struct ExtractorError {
    pub key: String,
    pub problem: String,
}

impl ExtractorError {
    pub fn new(key: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    /// Fails with the first fault that applies. Each fault is a condition, a key and a problem.
    pub(crate) fn first_of<const N: usize>(faults: [(bool, &str, &str); N]) -> Result<(), Self> {
        faults.into_iter().find(|(is_so, ..)| *is_so).map_or(Ok(()), |(_, key, problem)| Err(Self::new(key, problem)))
    }
}

/// Suggests the likeliest of the `known` names for an unknown `name`, or else lists all of them.
pub fn closest(name: &str, known: &[&str]) -> String {
    let name: String = name.chars().take(80).collect::<String>().to_lowercase();
    let scored = known.iter().map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, candidate)) if score > 0.85 => format!("did you mean `{candidate}`?"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}
