//! Words by which a model says, beside its JSON, that it left something out, made something up or took it back.

use std::sync::LazyLock;

use regex::Regex;

/// Words that start with one of these count as an admission wherever they appear.
const ANYWHERE: &str = "trunc|omit|for brevity|incomplete|partial|placeholder|guess|assum|estimat|made.up|fiction|hypothetic|\
    example|sample|dummy|cannot|can.t|could.?n.t|could not|unable|unreadable|illegible|correction|actually|mistake|should be|\
    not (?:stated|given|specified|provided|found|mentioned|available)|[0-9]+ (?:more|further|other|additional)|only the first";
/// These words are ordinary in prose, so they count as an admission only in a comment inside the record.
const IN_COMMENT: &str =
    "more|rest |remain|continu|etc|and so on|further|additional|todo|unknown|unclear|missing|approx|default|maybe|n/a";

fn pattern(beginnings: &str, others: &str) -> Regex {
    Regex::new(&format!(r"(?i)(?-u:\b)(?:{beginnings}){others}")).expect("the pattern is valid")
}

pub(super) fn in_prose(text: &str) -> Option<&str> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern(ANYWHERE, "[a-z]*"));
    WORDS.find(text).map(|found| found.as_str())
}

pub(super) fn is_in_comment(text: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern(IN_COMMENT, r"|other|\.\.\.|…|\?"));
    in_prose(text).is_some() || WORDS.is_match(text)
}
