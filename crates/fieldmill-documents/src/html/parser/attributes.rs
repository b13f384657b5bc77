//! All of a page's attributes in one string. They are most of its markup, and the tree builder needs none of them.

use std::collections::HashMap;

use html5ever::tendril::StrTendril;
use html5ever::{Attribute, QualName, local_name, ns};

pub(in crate::html) struct Attributes {
    text: String,
    spans: Vec<Span>,
}

/// Where a name and its value stand in the text. A page's size limit keeps these within 32 bits.
#[derive(Clone, Copy)]
struct Span {
    name: u32,
    value: u32,
    end: u32,
}

/// The attributes of one tag.
#[derive(Clone, Copy, Default)]
pub(in crate::html) struct AttributeSet {
    first: u32,
    count: u16,
}

impl Attributes {
    pub fn of(&self, set: AttributeSet) -> impl Iterator<Item = (&str, &str)> {
        let piece = |start: u32, end: u32| &self.text[start as usize..end as usize];
        set.among(&self.spans).iter().map(move |span| (piece(span.name, span.value), piece(span.value, span.end)))
    }

    /// Returns an attribute's value. If two attributes have the same name, the first counts.
    #[inline]
    pub fn get(&self, set: AttributeSet, name: &str) -> Option<&str> {
        let span = set.among(&self.spans).iter().find(|span| span.is_named(name, self.text.as_bytes()))?;
        Some(&self.text[span.value as usize..span.end as usize])
    }
}

impl Span {
    #[inline]
    fn is_named(&self, name: &str, text: &[u8]) -> bool {
        (self.value - self.name) as usize == name.len() && text[self.name as usize..].starts_with(name.as_bytes())
    }
}

impl AttributeSet {
    pub(super) fn is_empty(self) -> bool {
        self.count == 0
    }

    fn among(self, spans: &[Span]) -> &[Span] {
        &spans[self.first as usize..][..self.count.into()]
    }

    /// One attribute that stands for the set on its way through the tree builder. Seven bytes need no allocation.
    pub(super) fn to_token(self) -> Vec<Attribute> {
        let number = u64::from(self.first) << 16 | u64::from(self.count);
        let digits: [u8; 7] = std::array::from_fn(|digit| (number >> (7 * digit)) as u8 & 0x7f);
        let value = StrTendril::from_slice(str::from_utf8(&digits).expect("seven bits are ASCII"));
        let name = QualName::new(None, ns!(), local_name!("id"));
        if self.is_empty() { Vec::new() } else { vec![Attribute { name, value }] }
    }

    pub(super) fn from_token(token: &[Attribute]) -> Self {
        let digits = token.first().map_or("", |attribute| &attribute.value).bytes();
        let number = digits.rev().fold(0, |number, digit| number << 7 | u64::from(digit));
        Self { first: (number >> 16) as u32, count: number as u16 }
    }
}

#[derive(Default)]
pub(super) struct Writer {
    text: Vec<u8>,
    spans: Vec<Span>,
    /// The first span of the tag that is being read.
    first: usize,
    shared: HashMap<Vec<u8>, AttributeSet>,
}

impl Writer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), spans: Vec::with_capacity(bytes / 24), ..Self::default() }
    }

    pub fn start_tag(&mut self) {
        self.first = self.spans.len();
    }

    pub fn start_attribute(&mut self) {
        let at = self.text.len() as u32;
        self.spans.push(Span { name: at, value: at, end: at });
    }

    pub fn push_name(&mut self, piece: &[u8]) {
        self.push_value(piece);
        if let Some(span) = self.spans.last_mut() {
            span.value = span.end;
        }
    }

    pub fn push_value(&mut self, piece: &[u8]) {
        self.text.extend_from_slice(piece);
        if let Some(span) = self.spans.last_mut() {
            span.end = self.text.len() as u32;
        }
    }

    pub fn current(&self) -> AttributeSet {
        AttributeSet { first: self.first as u32, count: (self.spans.len() - self.first).try_into().unwrap_or(u16::MAX) }
    }

    /// Returns the current tag's attributes as a set that all tags with the same attributes share.
    pub fn current_shared(&mut self) -> AttributeSet {
        let set = self.current();
        let spans = &self.spans[self.first..];
        let Some(first) = spans.first() else { return set };
        let lengths = spans.iter().flat_map(|span| [span.value - span.name, span.end - span.value]);
        let key = self.text[first.name as usize..].iter().copied().chain(lengths.flat_map(u32::to_le_bytes));
        *self.shared.entry(key.collect()).or_insert(set)
    }

    pub fn current_value(&self, name: &str) -> Option<&[u8]> {
        let span = self.spans[self.first..].iter().find(|span| span.is_named(name, &self.text))?;
        Some(&self.text[span.value as usize..span.end as usize])
    }

    pub fn finish(self) -> Attributes {
        let text = String::from_utf8(self.text).expect("the tokenizer keeps a page's characters whole");
        Attributes { text, spans: self.spans }
    }
}
