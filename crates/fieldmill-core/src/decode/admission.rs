//! Words by which a model says, beside its JSON, that it left something out, made something up or took it back.

use std::sync::LazyLock;

use regex::Regex;

/// Word beginnings that admit it wherever they stand.
const ANYWHERE: &str = "trunc|omit|for brevity|incomplete|partial|placeholder|guess|assum|estimat|made.up|fiction|hypothetic|\
    example|sample|dummy|cannot|can.t|could.?n.t|could not|unable|unreadable|illegible|correction|actually|mistake|should be|\
    not (?:stated|given|specified|provided|found|mentioned|available)|[0-9]+ (?:more|further|other|additional)|only the first";
/// These are ordinary in a sentence, but a comment inside the record has no other use for them.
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
