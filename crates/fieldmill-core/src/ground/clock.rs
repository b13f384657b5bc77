//! Finding a time of day in a document.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches an hour with its minutes, an hour with a word such as "pm", or the compact form that follows a date.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let minutes =
        r"(?:[:.]|h| h |時|时|点|시 ?)(?<minute>[0-9]{1,2})(?::[0-9]{2})?(?: ?(?<half>(?i-u:[ap]))(?i-u:\.?m\b))?";
    let word = r" ?(?:(?<hour_half>(?i-u:[ap]))(?i-u:\.?m\b)|(?i-u:(?:uhr|h|o'clock)\b))|時|时|点|시";
    let compact = r"[0-9]T(?<compact_hour>[0-9]{2})(?<compact_minute>[0-9]{2})";
    // The first hour of "2-4pm" has no "pm" of its own.
    let range = r"(?:^|[ (])(?<start>[0-9]{1,2}) ?[-–] ?";
    Regex::new(&format!("{compact}|(?:{range})?(?<hour>[0-9]{{1,2}})(?:{minutes}|{word})"))
        .expect("the pattern is valid")
});

/// Whether `text`, which has ASCII digits, has the hour and minute that `time` starts with. Midnight stands for no
/// time.
pub(super) fn has_time(text: &str, time: &str) -> bool {
    let number = |digits: Option<&str>| digits.and_then(|digits| digits.parse::<u8>().ok()).unwrap_or(0);
    let hour = number(time.get(..2));
    let minute = number(time.get(3..5));
    let is_it = |clock: Captures<'_>| {
        let part = |names: [&str; 2]| names.into_iter().find_map(|name| clock.name(name)).map(|part| part.as_str());
        let written = number(part(["hour", "compact_hour"]));
        let is_hour = match part(["half", "hour_half"]) {
            _ if written > 12 => written == hour,
            Some(half) => written % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 } == hour,
            None => written % 12 == hour % 12,
        };
        let is_start =
            clock.name("start").is_some_and(|start| number(Some(start.as_str())) % 12 == hour % 12 && minute == 0);
        is_start || (is_hour && number(part(["minute", "compact_minute"])) == minute)
    };
    (hour, minute) == (0, 0)
        || CLOCK.captures_iter(text).any(is_it)
        || ((hour, minute) == (12, 0) && text.contains(" noon"))
}
