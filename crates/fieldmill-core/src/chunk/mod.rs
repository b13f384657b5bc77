//! Reading a long document in chunks, so that its lists come out exact.
//!
//! Each chunk is shown after a context: the headings that it may stand under, and an overlap with the chunk before.
//! The model is also asked about the context alone. That answer says which items are repeats (`join`), and whether the
//! context was enough (`overlap`). Nothing here relies on the model to follow an instruction.
//!
//! Everything follows from the text and the stored answers, so another process comes to the same state.

pub(crate) mod absent;
pub(crate) mod cut;
mod excerpt;
mod headings;
mod item;
mod join;
mod merge;
mod overlap;
mod plan;
mod record;
mod repeats;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

pub use excerpt::Excerpt;
use item::{Path, data_keys, is_group, items, list_at, lists, members};
use join::Joiner;
pub(crate) use merge::Dispute;
use overlap::{Previous, Width, is_dense};
use plan::Plan;
pub(crate) use record::Merged;
use serde_json::Value;

use crate::checkpoint::Answer;
use crate::ground::Locator;
use crate::schema::shape::Shapes;
use crate::{CallId, Extractor, ParsedDocument};

pub(crate) struct Chunks<'a> {
    document: &'a ParsedDocument<'a>,
    shapes: &'a Shapes,
    plan: Plan<'a>,
    answers: HashMap<CallId, Arc<Answer>>,
    /// Calls about contexts alone, whose chunks have been answered.
    due_overlaps: VecDeque<CallId>,
    /// The chunks that are joined, from the first on.
    joined: Vec<ChunkReading>,
    lists: BTreeMap<Path, JoinedList>,
    /// The answer that joining cannot go on without.
    awaited: Option<CallId>,
}

/// One chunk, with the model's answers for it and for its context alone.
struct ChunkReading {
    excerpt: Excerpt,
    chunk: Arc<Answer>,
    context: Option<Arc<Answer>>,
}

#[derive(Default)]
struct JoinedList {
    items: Vec<Value>,
    /// For each item, the number of the chunk that it began in.
    origins: Vec<usize>,
    has_repeats_in_one_answer: bool,
    /// Some answer has a group with an entry twice, so the model counts occurrences there too.
    has_repeats_in_one_group: bool,
    /// A later chunk has given a group entries that it had already.
    has_repeated_entries: bool,
    /// The number of the last chunk that added to the list, if the list was dense there.
    last_dense_chunk: Option<usize>,
    /// Some answer has had items in it.
    was_given: bool,
    /// The cuts at which the join could not be shown to be right, as the first item after each.
    doubts: Vec<usize>,
    /// Set once even the widest context has not helped. The list is flagged, so no more is spent on it.
    is_beyond_repair: bool,
}

/// The call whose answer is needed first.
struct Awaited(CallId);

impl ChunkReading {
    fn before(&self, path: &[String]) -> &[Value] {
        self.context.as_deref().map_or(&[], |answer| list_at(&answer.output, path))
    }
}

impl<'a> Chunks<'a> {
    /// `open` are the calls that had no answer yet when `answers` were stored.
    pub fn new<'c>(
        document: &'a ParsedDocument<'a>,
        extractor: &'a Extractor,
        answers: &[Arc<Answer>],
        open: impl Iterator<Item = &'c CallId>,
    ) -> Self {
        let mut chunks = Self {
            document,
            shapes: extractor.shapes(),
            plan: Plan::new(document, extractor.may_have_lists()),
            answers: HashMap::new(),
            due_overlaps: VecDeque::new(),
            joined: Vec::new(),
            lists: BTreeMap::new(),
            awaited: None,
        };
        for answer in answers {
            chunks.add(answer.clone());
        }
        for call in open {
            if let CallId::Chunk(excerpt) = call {
                chunks.plan.restore(excerpt);
            }
        }
        chunks
    }

    pub fn add(&mut self, answer: Arc<Answer>) {
        if let CallId::Chunk(excerpt) = &answer.call {
            self.plan.restore(excerpt);
            if self.needs_context_answer(excerpt, &answer) {
                self.due_overlaps.push_back(CallId::Overlap(excerpt.clone()));
            }
        }
        self.awaited.take_if(|awaited| *awaited == answer.call);
        self.answers.insert(answer.call.clone(), answer);
        self.join_what_is_answered();
    }

    /// The next call to make that `is_open` does not know. A new chunk takes about `size` bytes.
    pub fn next_call(&mut self, size: usize, is_open: impl Fn(&CallId) -> bool) -> Option<CallId> {
        if let Some(awaited) = self.awaited.as_ref().filter(|awaited| !is_open(awaited)) {
            return Some(awaited.clone());
        }
        // Chunks go first, since each takes longer than an overlap and is followed by one.
        if let Some(chunk) = self.plan.cut_next(size) {
            return Some(CallId::Chunk(chunk));
        }
        while let Some(call) = self.due_overlaps.pop_front() {
            if !self.answers.contains_key(&call) && !is_open(&call) {
                return Some(call);
            }
        }
        None
    }

    /// Whether the record cannot do without this call's answer. The other calls only check or mend a join.
    pub fn is_essential(&self, call: &CallId) -> bool {
        match call {
            CallId::Chunk(excerpt) => self.plan.starting_at(excerpt.start) == Some(excerpt),
            CallId::Whole | CallId::Disputes => true,
            CallId::Overlap(_) | CallId::Repeats => false,
        }
    }

    /// Gives up a chunk that was too large, so that its text is cut again.
    pub fn remove(&mut self, chunk: &Excerpt) {
        self.plan.remove(chunk);
        self.awaited.take_if(|awaited| matches!(awaited, CallId::Chunk(excerpt) if excerpt == chunk));
    }

    fn joined_to(&self) -> usize {
        self.joined.last().map_or(0, |last| last.excerpt.end)
    }

    /// Without items in a chunk's answer there is nothing to take off it.
    fn needs_context_answer(&self, excerpt: &Excerpt, chunk: &Answer) -> bool {
        lists(self.shapes, &chunk.output).iter().any(|(_, items)| !items.is_empty())
            && !excerpt.context(&self.document.text).trim().is_empty()
    }

    fn answer(&self, call: CallId) -> Result<Arc<Answer>, Awaited> {
        self.answers.get(&call).cloned().ok_or(Awaited(call))
    }

    fn join_what_is_answered(&mut self) {
        while self.awaited.is_none()
            && let Some(excerpt) = self.plan.starting_at(self.joined_to())
        {
            match self.best_reading(excerpt) {
                Ok((reading, unseen)) => {
                    let was_widened = reading.excerpt != *excerpt;
                    self.learn_headings(&reading, was_widened);
                    self.join(reading, &unseen);
                }
                Err(Awaited(call)) => self.awaited = Some(call),
            }
        }
    }

    /// The chunk's answers with a context that is wide enough, and the lists for which none was.
    fn best_reading(&self, excerpt: &Excerpt) -> Result<(ChunkReading, Vec<Path>), Awaited> {
        let chunk = self.answer(CallId::Chunk(excerpt.clone()))?;
        let mut reading = ChunkReading { excerpt: excerpt.clone(), chunk, context: None };
        if self.needs_context_answer(excerpt, &reading.chunk) {
            reading.context = Some(self.answer(CallId::Overlap(excerpt.clone()))?);
        }
        let Some(last) = self.joined.last() else { return Ok((reading, Vec::new())) };

        // A list to which the last chunk added nothing has ended.
        let mut unseen = lists(self.shapes, &last.chunk.output);
        unseen.retain(|(path, list)| *list != last.before(path));
        if !last.excerpt.scans(self.document).is_empty() {
            // No context can show a scan. A row ends with its page, but a group of rows need not.
            unseen.retain(|(_, list)| list.last().is_some_and(has_rows));
            return Ok((reading, unseen.into_iter().map(|(path, _)| path).collect()));
        }
        let previous = Previous::new(&self.document.text, &last.excerpt);
        unseen.retain(|(path, list)| !previous.is_seen(list, reading.before(path), excerpt));

        for width in [Width::LastItem, Width::WholeChunk] {
            let repairable = unseen.iter().filter(|(path, _)| !self.lists[path].is_beyond_repair);
            let keys: Vec<&String> = repairable.clone().flat_map(|(path, _)| data_keys(self.shapes, path)).collect();
            let repairable: Vec<&[Value]> = repairable.map(|(_, list)| *list).collect();
            if repairable.is_empty() {
                break;
            }
            let wider = previous.widen(&reading.excerpt, &keys, &repairable, width);
            // The context alone is cheap, and shows whether the chunk is worth reading again.
            let context = self.answer(CallId::Overlap(wider.clone()))?;
            let mut still_unseen = unseen.clone();
            still_unseen.retain(|(path, list)| !previous.is_seen(list, list_at(&context.output, path), &wider));
            if still_unseen.len() < unseen.len() {
                let chunk = self.answer(CallId::Chunk(wider.clone()))?;
                if !chunk.is_missing {
                    reading = ChunkReading { excerpt: wider, chunk, context: Some(context) };
                    unseen = still_unseen;
                }
            }
        }
        Ok((reading, unseen.into_iter().map(|(path, _)| path).collect()))
    }

    /// A list's first items show which headings matter, and so do those that needed a wider context.
    fn learn_headings(&mut self, reading: &ChunkReading, was_widened: bool) {
        let chunk = Previous::new(&self.document.text, &reading.excerpt);
        for (path, list) in lists(self.shapes, &reading.chunk.output) {
            if !list.is_empty() && (was_widened || self.lists.get(&path).is_none_or(|known| !known.was_given)) {
                for at in chunk.heading_places(&data_keys(self.shapes, &path), list) {
                    self.plan.learn_heading(at);
                }
            }
        }
    }

    fn join(&mut self, reading: ChunkReading, unseen: &[Path]) {
        for path in unseen {
            let list = self.lists.entry(path.clone()).or_default();
            list.is_beyond_repair = true;
            list.doubts.push(list.items.len());
        }
        let text = &*self.document.text;
        let context = reading.excerpt.context(text);
        let context = Locator::new(&context);
        let unbroken = Locator::new(&text[reading.excerpt.overlap..reading.excerpt.end]);
        let lacks_context_answer = reading.context.as_ref().is_some_and(|answer| answer.is_missing);
        for (path, after) in lists(self.shapes, &reading.chunk.output) {
            let before = reading.before(&path);
            let list = self.lists.entry(path).or_default();
            let first_new = list.items.len();
            let number = self.joined.len();
            let mut joiner = Joiner::new(&context, &unbroken);
            joiner.join(&mut list.items, before, after);
            list.origins.resize(list.items.len(), number);
            list.was_given |= !after.is_empty();
            list.has_repeated_entries |= joiner.has_repeated_entries;
            list.has_repeats_in_one_answer = list.has_repeats_in_one_answer || !repeats::find(after).is_empty();
            list.has_repeats_in_one_group = list.has_repeats_in_one_group || repeats::has_repeats_in_groups(after);

            // If a dense list goes on after a chunk that gave nothing, that chunk may hold an item that none saw whole.
            let mut follows_gap = false;
            if before != after {
                follows_gap = list.last_dense_chunk.is_some_and(|last| last + 1 < number);
                list.last_dense_chunk = is_dense(after.len(), &reading.excerpt).then_some(number);
            }
            let is_unchecked = lacks_context_answer && !after.is_empty();
            if !joiner.is_exact
                || is_unchecked
                || follows_gap
                || joiner.has_hole(&list.items[..first_new], before, after)
            {
                list.doubts.push(first_new);
            }
        }
        self.joined.push(reading);
    }
}

/// Whether the item has a list of records.
fn has_rows(item: &Value) -> bool {
    is_group(item) && members(item).into_iter().flat_map(items).any(Value::is_object)
}
