//! Handing the tokenizer's output to the tree builder, without comments, styles and scripts other than JSON-LD.

use html5ever::LocalName;
use html5ever::tendril::StrTendril;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Doctype, Tag, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::TreeBuilder;
use html5gum::{Emitter, Error, State};

use super::attributes::Writer;
use super::tree::{NodeHandle, Sink};

const TAGS_BETWEEN_PAUSES: u32 = 256;
/// The tree builder opens these again after a block that left them open, but no more than three that are alike.
const FORMATTING: [&str; 13] =
    ["b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];

/// A chance for the caller to check its limits.
pub(super) struct Pause;

pub(super) struct Feed<'a> {
    builder: &'a TreeBuilder<NodeHandle, Sink>,
    attributes: &'a mut Writer,
    text: Vec<u8>,
    is_in_unwanted_code: bool,
    /// The name of the tag that is being read.
    name: Vec<u8>,
    kind: TagKind,
    is_self_closing: bool,
    /// The tag whose end closes the raw text that is being read.
    raw_tag: Vec<u8>,
    tags_since_pause: u32,
}

impl<'a> Feed<'a> {
    pub fn new(builder: &'a TreeBuilder<NodeHandle, Sink>, attributes: &'a mut Writer) -> Self {
        Self {
            builder,
            attributes,
            text: Vec::new(),
            is_in_unwanted_code: false,
            name: Vec::new(),
            kind: TagKind::StartTag,
            is_self_closing: false,
            raw_tag: Vec::new(),
            tags_since_pause: 0,
        }
    }

    fn send(&self, token: Token) -> TokenSinkResult<NodeHandle> {
        self.builder.process_token(token, 1)
    }

    fn send_text(&mut self) {
        if !self.text.is_empty() {
            let text = StrTendril::from_slice(whole(&self.text));
            let _ = self.send(Token::CharacterTokens(text));
            self.text.clear();
        }
    }

    fn start_tag(&mut self, kind: TagKind) {
        self.name.clear();
        self.attributes.start_tag();
        (self.kind, self.is_self_closing) = (kind, false);
    }

    fn opens_unwanted_code(&self) -> bool {
        let is_json_ld = |kind: &[u8]| kind.to_ascii_lowercase().windows(7).any(|part| part == b"ld+json");
        self.name == b"style"
            || (self.name == b"script" && !self.attributes.current_value("type").is_some_and(is_json_ld))
    }
}

fn whole(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("the tokenizer keeps a page's characters whole")
}

impl Emitter for Feed<'_> {
    type Token = Pause;

    fn pop_token(&mut self) -> Option<Pause> {
        (self.tags_since_pause >= TAGS_BETWEEN_PAUSES).then(|| {
            self.tags_since_pause = 0;
            Pause
        })
    }

    #[inline]
    fn emit_string(&mut self, piece: &[u8]) {
        if !self.is_in_unwanted_code && piece != [0] {
            self.text.extend_from_slice(piece);
        }
    }

    fn init_start_tag(&mut self) {
        self.start_tag(TagKind::StartTag);
    }

    fn init_end_tag(&mut self) {
        self.start_tag(TagKind::EndTag);
    }

    #[inline]
    fn push_tag_name(&mut self, piece: &[u8]) {
        self.name.extend_from_slice(piece);
    }

    fn set_self_closing(&mut self) {
        self.is_self_closing = true;
    }

    fn init_attribute(&mut self) {
        self.attributes.start_attribute();
    }

    #[inline]
    fn push_attribute_name(&mut self, piece: &[u8]) {
        self.attributes.push_name(piece);
    }

    #[inline]
    fn push_attribute_value(&mut self, piece: &[u8]) {
        self.attributes.push_value(piece);
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.send_text();
        (self.tags_since_pause, self.is_in_unwanted_code) = (self.tags_since_pause + 1, false);
        let name = whole(&self.name);
        let attrs = match self.kind {
            TagKind::EndTag => Vec::new(),
            TagKind::StartTag if FORMATTING.contains(&name) => self.attributes.current_shared().to_token(),
            TagKind::StartTag => self.attributes.current().to_token(),
        };
        let kind = self.kind;
        let name = LocalName::from(name);
        let self_closing = self.is_self_closing;
        let tag = Tag { kind, name, self_closing, attrs, had_duplicate_attributes: false };
        let state = match self.send(Token::TagToken(tag)) {
            TokenSinkResult::Plaintext => State::PlainText,
            TokenSinkResult::RawData(RawKind::Rcdata) => State::RcData,
            TokenSinkResult::RawData(RawKind::Rawtext) => State::RawText,
            TokenSinkResult::RawData(_) => State::ScriptData,
            _ => return None,
        };
        self.raw_tag.clone_from(&self.name);
        self.is_in_unwanted_code = self.opens_unwanted_code();
        Some(state)
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.kind == TagKind::EndTag && self.name == self.raw_tag
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.builder.adjusted_current_node_present_but_not_in_html_namespace()
    }

    /// The doctype decides only whether a table closes a paragraph, so any doctype is treated as HTML5's.
    fn emit_current_doctype(&mut self) {
        let _ = self.send(Token::DoctypeToken(Doctype { name: Some("html".into()), ..Doctype::default() }));
    }

    fn emit_eof(&mut self) {
        self.send_text();
        let _ = self.send(Token::EOFToken);
        self.tags_since_pause = TAGS_BETWEEN_PAUSES;
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn emit_error(&mut self, _: Error) {}
    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn init_comment(&mut self) {}
    fn push_comment(&mut self, _: &[u8]) {}
    fn emit_current_comment(&mut self) {}
    fn init_doctype(&mut self) {}
    fn set_force_quirks(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}
