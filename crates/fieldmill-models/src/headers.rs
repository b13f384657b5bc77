//! What response headers say about waiting and limits.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::HeaderMap;

use crate::StatedLimits;

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

pub(crate) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

pub(crate) fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let until = |moment: Timestamp| moment.duration_since(now).try_into().ok();
    let header = |name| text(headers, name);
    (header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000))
        .or_else(|| header("retry-after").and_then(seconds))
        .or_else(|| until(DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?))
        .or_else(|| until(Timestamp::from_millisecond(header("x-ratelimit-reset")?.parse().ok()?).ok()?))
}

pub(crate) fn stated_limits(headers: &HeaderMap) -> StatedLimits {
    let first = |names: &[&str]| names.iter().find_map(|name| text(headers, name)?.parse().ok());
    StatedLimits {
        requests_per_minute: first(&["x-ratelimit-limit-requests", "anthropic-ratelimit-requests-limit"]),
        tokens_per_minute: first(&["x-ratelimit-limit-tokens", "anthropic-ratelimit-tokens-limit"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn every_spelling_of_a_delay_is_read() {
        let now = "2027-01-02T10:00:00Z".parse().unwrap();
        for (pairs, millis) in [
            (&[("retry-after", "9"), ("retry-after-ms", "250")][..], Some(250)),
            (&[("retry-after", "1.5")], Some(1500)),
            (&[("retry-after", "Sat, 02 Jan 2027 10:00:07 GMT")], Some(7000)),
            (&[("x-ratelimit-reset", "1798884002000")], Some(2000)),
            (&[("retry-after", "-1")], None),
        ] {
            assert_eq!(retry_after(&headers(pairs), now), millis.map(Duration::from_millis), "{pairs:?}");
        }
    }

    #[test]
    fn a_limit_of_minus_one_is_no_limit() {
        let stated =
            stated_limits(&headers(&[("x-ratelimit-limit-requests", "-1"), ("x-ratelimit-limit-tokens", "900")]));
        assert_eq!((stated.requests_per_minute, stated.tokens_per_minute.map(u64::from)), (None, Some(900)));
    }
}
