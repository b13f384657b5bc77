//! Random long documents, read by a model that lists what it is shown and follows no instruction.
//! The right answer is what that model gives for the whole text at once.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::long_tests::answer;
use super::tests::converse;
use crate::JobResult;
use crate::testing::extractor;

/// The word that opens a group at each depth.
const GROUPS: [&str; 3] = ["Account", "Month", "Card"];
const LABELS: [&str; 3] = ["low", "middle", "high"];

/// What a model does with entries whose heading it is not shown.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Orphans {
    Dropped,
    /// They go into a group that has no name.
    Unnamed,
    /// They go into a group with a name that the model makes up.
    Invented,
}

/// One kind of document, and the model that reads it.
#[derive(Clone, Copy, Debug)]
struct Case {
    depth: usize,
    /// With few names, many neighbours are alike.
    names: usize,
    /// An entry is only a label, which the text does not have.
    is_unquoted: bool,
    /// An entry has its amount on a line of its own.
    has_two_lines: bool,
    /// A group ends with a line that gives its total.
    has_totals: bool,
    /// Other lines look just like the headings, so that the text alone does not show which are which.
    has_decoys: bool,
    largest_group: usize,
    orphans: Orphans,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        Self {
            depth: rng.usize(..=GROUPS.len()),
            names: [1, 3, 100_000][rng.usize(..3)],
            is_unquoted: rng.u32(..3) == 0,
            has_two_lines: rng.bool(),
            has_totals: rng.bool(),
            has_decoys: rng.u32(..3) == 0,
            largest_group: [3, 12, 200][rng.usize(..3)],
            orphans: [Orphans::Dropped, Orphans::Unnamed, Orphans::Invented][rng.usize(..3)],
        }
    }

    fn schema(&self) -> Value {
        let mut item = match self.is_unquoted {
            true => json!({"type": "object", "required": ["label"], "properties": {"label": {"enum": LABELS}}}),
            false => json!({"type": "object", "required": ["name", "amount"],
                "properties": {"name": {"type": "string"}, "amount": {"type": "integer"}}}),
        };
        for _ in 0..self.depth {
            let required = if self.has_totals { json!(["name", "items", "total"]) } else { json!(["name", "items"]) };
            let items = json!({"type": "array", "items": item});
            item = json!({"type": "object", "required": required,
                "properties": {"name": {"type": "string"}, "items": items, "total": {"type": "integer"}}});
        }
        json!({"type": "object", "required": ["items"], "properties": {"items": {"type": "array", "items": item}}})
    }

    fn write(&self, rng: &mut Rng, text: &mut String, depth: usize, bytes: usize) {
        let count = if depth == 0 { usize::MAX } else { rng.usize(..=self.largest_group) };
        for _ in 0..count {
            if text.len() >= bytes {
                break;
            }
            if depth < self.depth {
                *text += &format!("{} N{}\n", GROUPS[depth], rng.u32(..));
                self.write(rng, text, depth + 1, bytes);
                if self.has_totals {
                    *text += &format!("Total{depth} {}\n", rng.u32(..));
                }
                continue;
            }
            let name = rng.usize(..self.names);
            let separator = if self.has_two_lines { "\ncosts" } else { "" };
            *text += &format!("Entry widget-{name}{separator} {}\n", name % 7);
            *text += ["", "", "", "", "\n", "page 1 of 2\n"][rng.usize(..6)];
            if self.has_decoys && rng.u32(..8) == 0 {
                *text += &format!("{} X{}\n", GROUPS[rng.usize(..GROUPS.len())], rng.u32(..));
            }
        }
    }

    fn read(&self, text: &str) -> Value {
        let mut record = json!({"items": []});
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            let words: Vec<&str> = line.split(' ').collect();
            let heading = GROUPS[..self.depth].iter().position(|group| *group == words[0]);
            match (heading, &words[..]) {
                (Some(depth), [_, name]) if name.starts_with('N') => {
                    self.add(&mut record, depth, json!({"name": name, "items": []}));
                }
                (_, ["Entry", name, rest @ ..]) => {
                    let on_next_line = lines.peek().and_then(|line| line.strip_prefix("costs "));
                    let amount = rest.first().copied().or(on_next_line).map(|amount| amount.parse::<u32>().unwrap());
                    let mut entry = Map::new();
                    if self.is_unquoted {
                        entry.insert("label".into(), LABELS[name.bytes().map(usize::from).sum::<usize>() % 3].into());
                    } else {
                        entry.insert("name".into(), (*name).into());
                        entry.extend(amount.map(|amount| ("amount".into(), amount.into())));
                    }
                    self.add(&mut record, self.depth, entry.into());
                }
                (_, [word, total]) if word.starts_with("Total") => {
                    let depth: usize = word["Total".len()..].parse().unwrap();
                    if let Some(group) = self.open_group(&mut record, depth + 1) {
                        group["total"] = total.parse::<u32>().unwrap().into();
                    }
                }
                _ => {}
            }
        }
        record
    }

    fn add(&self, record: &mut Value, depth: usize, item: Value) {
        if let Some(group) = self.open_group(record, depth) {
            group["items"].as_array_mut().unwrap().push(item);
        }
    }

    fn open_group<'v>(&self, mut group: &'v mut Value, depth: usize) -> Option<&'v mut Value> {
        for _ in 0..depth {
            let items = group["items"].as_array_mut()?;
            if items.last().is_none_or(|last| last.get("total").is_some()) {
                match self.orphans {
                    Orphans::Dropped => return None,
                    Orphans::Unnamed => items.push(json!({"items": []})),
                    Orphans::Invented => items.push(json!({"name": "unknown", "items": []})),
                }
            }
            group = items.last_mut()?;
        }
        Some(group)
    }
}

/// The result, the right answer, and how many calls were made.
fn read_in_chunks(seed: u64) -> (Case, JobResult, Value, usize) {
    let mut rng = Rng::with_seed(seed);
    let case = Case::random(&mut rng);
    let chunk_tokens = rng.usize(100..600);
    let mut text = String::new();
    let bytes = 4 * chunk_tokens * rng.usize(2..9);
    case.write(&mut rng, &mut text, 0, bytes);
    let extractor = extractor(json!({"schema": case.schema(), "chunkTokens": chunk_tokens}));
    let restarts = rng.u32(..3);
    let model = |_, shown: &str| answer(case.read(shown));
    let trace = converse(&extractor, &text.as_str().into(), model, || rng.u32(..4) < restarts);
    (case, trace.result, case.read(&text), trace.calls.len())
}

#[test]
fn lists_are_exact_for_any_nesting_repeats_labels_and_chunk_size_with_a_restore_at_any_step() {
    let mut chunks = 0;
    let mut calls = 0;
    for seed in 0..std::env::var("SEEDS").map_or(100, |seeds| seeds.parse().unwrap()) {
        let (case, result, right, made) = read_in_chunks(seed);
        assert_eq!((result.error, result.flags), (None, Vec::new()), "seed {seed}: {case:?}");
        assert!(result.output == Some(right), "seed {seed}: {case:?}");
        chunks += result.details.parts;
        calls += made;
    }
    // A chunk takes two calls, and few are read again.
    assert!(calls * 10 < chunks * 21, "{calls} calls for {chunks} chunks");
}
