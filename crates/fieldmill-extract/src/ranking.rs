//! Ranking a text's passages by a query, in any script.

use std::sync::LazyLock;

use fieldmill_core::spelling::is_unspaced;
use fieldmill_core::{Chunk, ContentStats, PageOptions, ParsedDocument};
use regex::Regex;
use serde_json::Value;
use unicode_normalization::{UnicodeNormalization, is_nfc};

const MAX_TERMS: usize = 64;
/// A longer block, such as a table, is ranked in pieces.
const PASSAGE_BYTES: usize = 1200;
/// Two words that share this many first letters, and differ only in a short ending, are one word.
const STEM_CHARS: usize = 4;
const COMMON_WORDS: &str = "a an and are as at be by do does for from how i in is it me of on or the this to what when \
    where which who with der die das und ein eine von le la les de des du et el los las y";

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u:(api[_-]?key|secret|token|password|passwd)["']?\s*[:=]\s*["']?)[A-Za-z0-9_./+=-]{8,}"#)
        .expect("the pattern is valid")
});

struct Passage<'a> {
    heading: &'a str,
    text: &'a str,
    place: usize,
    score: f64,
}

/// The text cut to its best passages, if there is a query and the text is too long.
pub(crate) fn cut_to_query<'a>(parsed: ParsedDocument<'a>, options: &PageOptions) -> ParsedDocument<'a> {
    let Some(query) = options.query() else { return parsed };
    if !parsed.scans.is_empty() || parsed.text.chars().count() <= options.max_chars() {
        return parsed;
    }
    let mut best = rank(&parsed.text, query);
    let mut room = options.max_chars();
    let fitting = best.iter().take_while(|passage| {
        let has_room = room > 0;
        room = room.saturating_sub(passage.text.chars().count() + passage.heading.chars().count());
        has_room
    });
    best.truncate(fitting.count());
    best.sort_by_key(|passage| passage.place);
    // With no match the query says nothing about what to leave out.
    if best.is_empty() {
        return parsed;
    }
    ParsedDocument { text: join(&best).into(), page_starts: Vec::new(), words: Vec::new(), ..parsed }
}

/// The passages that match the query, from `startFromChar` on.
pub(crate) fn passages_of(markdown: &str, options: &PageOptions) -> Chunk {
    let query = options.query().unwrap_or_default();
    let known = options.already_collected.iter().flatten();
    let known: Vec<Vec<String>> =
        known.map(|value| terms(&value.as_str().map_or_else(|| Value::to_string(value), str::to_owned))).collect();
    let mut passages = rank(markdown, query);
    passages.retain(|passage| known.is_empty() || !is_known(&terms(passage.text), &known));
    let matching = join(&passages);
    let redactions = SECRET.find_iter(&matching).count();
    let matching = SECRET.replace_all(&matching, "$1=[redacted]");

    let start = options.start_from_char.unwrap_or(0);
    let max_chars = options.max_chars();
    let total = matching.chars().count();
    let text: String = matching.chars().skip(start).take(max_chars).collect();
    Chunk {
        chunk_index: start / max_chars,
        total_chunks: total.div_ceil(max_chars),
        next_start_char: Some(start.saturating_add(max_chars)).filter(|next| *next < total),
        content_stats: ContentStats {
            raw_chars: markdown.chars().count(),
            filtered_chars: total,
            chunk_chars: text.chars().count(),
            max_chars,
            start_from_char: start,
            redactions,
        },
        text,
    }
}

/// Whether the passage is one of the `known` values, or starts with a long one.
fn is_known(passage: &[String], known: &[Vec<String>]) -> bool {
    known.iter().any(|value| passage == value || (value.len() >= 12 && passage.starts_with(value)))
}

fn join(passages: &[Passage<'_>]) -> String {
    let mut blocks = Vec::new();
    let mut last_heading = "";
    for Passage { heading, text, .. } in passages {
        if std::mem::replace(&mut last_heading, heading) != *heading && !heading.is_empty() && heading != text {
            blocks.push(*heading);
        }
        blocks.push(text);
    }
    blocks.join("\n\n")
}

/// Splits a text into lower-case words, or in scripts without spaces into single characters and their pairs.
fn terms(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let chars: Vec<char> = if is_nfc(&lower) { lower.chars().collect() } else { lower.nfc().collect() };
    // Marks that combine with a letter, as Hindi's vowels do, are part of its word.
    let is_letter = |c: &char| c.is_alphanumeric() || matches!(c, '\u{300}'..='\u{36f}' | '\u{900}'..='\u{eff}');
    let runs = chars.split(|c| !is_letter(c)).flat_map(|run| run.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)));
    let pieces = runs.flat_map(|run| run.windows(if is_unspaced(run[0]) { run.len().min(2) } else { run.len() }));
    pieces.map(String::from_iter).collect()
}

fn is_match(term: &str, word: &str) -> bool {
    let shared = term.chars().zip(word.chars()).take_while(|(a, b)| a == b).count();
    term == word
        || (term.starts_with(is_unspaced) && word.contains(term))
        || (shared >= STEM_CHARS && shared + 2 >= term.chars().count() && shared + 4 >= word.chars().count())
}

fn passages(text: &str) -> Vec<Passage<'_>> {
    let mut passages = Vec::<Passage<'_>>::new();
    let mut heading = "";
    for mut block in text.split("\n\n").map(str::trim).filter(|block| !block.is_empty()) {
        // A heading stands alone only if nothing comes under it.
        passages.pop_if(|last| last.text == last.heading && !block.starts_with('#'));
        if block.starts_with('#') {
            heading = block.lines().next().unwrap_or_default();
        }
        while !block.is_empty() {
            let head = &block[..block.floor_char_boundary(PASSAGE_BYTES)];
            let cut = ["\n", ". ", "。", " "].into_iter().find_map(|mark| Some(head.rfind(mark)? + mark.len()));
            let (text, rest) = block.split_at(cut.filter(|_| head.len() < block.len()).unwrap_or(head.len()));
            passages.push(Passage { heading, text: text.trim_end(), place: passages.len(), score: 0.0 });
            block = rest;
        }
    }
    passages
}

/// The passages that match at all, best first, by BM25. A passage's heading counts as part of it.
fn rank<'a>(text: &'a str, query: &str) -> Vec<Passage<'a>> {
    let mut wanted = terms(query);
    let is_common = |term: &String| COMMON_WORDS.split(' ').any(|word| word == term);
    if !wanted.iter().all(is_common) {
        wanted.retain(|term| !is_common(term));
    }
    wanted.truncate(MAX_TERMS);
    let mut passages = passages(text);
    let count = |passage: &Passage<'_>| {
        let words: Vec<String> = [passage.heading, passage.text].into_iter().flat_map(terms).collect();
        wanted.iter().map(|term| words.iter().filter(|word| is_match(term, word)).count() as f64).collect::<Vec<_>>()
    };
    let counts: Vec<Vec<f64>> = passages.iter().map(count).collect();
    let total = passages.len() as f64;
    let usual_length = text.len() as f64 / passages.len() as f64;
    for term in 0..wanted.len() {
        let holders = counts.iter().filter(|counts| counts[term] > 0.0).count() as f64;
        let rarity = (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln();
        for (passage, counts) in passages.iter_mut().zip(&counts) {
            let length = 0.6 + 0.4 * passage.text.len() as f64 / usual_length;
            passage.score += rarity * counts[term] / (counts[term] + 1.2 * length);
        }
    }
    passages.retain(|passage| passage.score > 0.0);
    passages.sort_by(|a, b| b.score.total_cmp(&a.score));
    passages
}
