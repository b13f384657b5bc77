//! Lengths of time as people write them.

use std::time::Duration;

/// Parses a duration of at least a second and at most a century.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    let seconds = span.ok().map(|span| span.as_secs()).filter(|seconds| (1..3_200_000_000).contains(seconds));
    seconds.map(|seconds| Duration::from_secs(seconds as u64)).ok_or("give a duration such as 90s, 12h or 30d")
}
