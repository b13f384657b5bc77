//! The options for web pages, which an extractor sets and a job may override.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ExtractorError, excerpt};

const MAX_CHUNK_CHARS: usize = 50_000;
const MAX_SELECTOR_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The model reads the page.
    #[default]
    Model,
    /// Declared markup first, then the model for what is missing.
    Auto,
    /// Markup, then guesses from the page's layout. No model.
    Fast,
    /// As `fast`, and also label and value pairs.
    Standard,
    /// The passages that match `query`, as Markdown. No model.
    Semantic,
}

impl Mode {
    pub fn may_call(self) -> bool {
        matches!(self, Self::Model | Self::Auto)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputMode {
    #[default]
    Inline,
    Handle,
    Auto,
}

macro_rules! page_options {
    ($($(#[doc = $doc:literal])* $key:literal $field:ident: $type:ty,)+) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct PageOptions {
            $(
                $(#[doc = $doc])*
                #[serde(rename = $key, default, skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )+
        }

        impl PageOptions {
            pub(crate) const KEYS: &[&str] = &[$($key),+];

            fn or(&self, other: &Self) -> Self {
                Self { $($field: self.$field.clone().or_else(|| other.$field.clone()),)+ }
            }
        }
    };
}

page_options! {
    "mode" mode: Mode,
    /// The schema describes one item, and the output is the list of them.
    "multiple" multiple: bool,
    /// A hint at what is wanted, such as "product details".
    "instruction" instruction: String,
    /// A CSS selector for the region to read.
    "selector" selector: String,
    /// The region to read, from `read_page`. Only for a tab.
    "ref_id" ref_id: String,
    /// The region to read, as Chromium numbers it. Only for a tab.
    "backendNodeId" backend_node_id: u64,
    /// What to look for: it ranks passages in `semantic` mode, and cuts what a model is sent.
    "query" query: String,
    /// The most characters of ranked passages: 12,000 unless given, and never over 50,000.
    "maxChars" max_chars: usize,
    /// Where to go on from: the last chunk's `nextStartChar`.
    "startFromChar" start_from_char: usize,
    "includeLinks" include_links: bool,
    "includeImages" include_images: bool,
    /// Values that the caller has already; passages that say no more are left out.
    "alreadyCollected" already_collected: Vec<Value>,
    /// Load the `url` in the browser, for a page that scripts build.
    "render" render: bool,
    "output_mode" output_mode: OutputMode,
    /// With `output_mode: auto`, a larger output becomes a handle. 32,768 unless given.
    "output_inline_limit_bytes" output_inline_limit_bytes: usize,
}

impl PageOptions {
    /// Takes its own keys out of `keys`.
    pub(crate) fn take_from(keys: &mut Map<String, Value>) -> Result<Self, ExtractorError> {
        let own: Map<_, _> = Self::KEYS.iter().filter_map(|key| keys.shift_remove_entry(*key)).collect();
        serde_path_to_error::deserialize(Value::Object(own))
            .map_err(|error| ExtractorError::new(error.path().to_string(), excerpt(&error.inner().to_string(), 300)))
    }

    /// These options, and the extractor's where they say nothing. A scope here replaces the extractor's.
    pub fn over(&self, extractor: &Self) -> Self {
        let merged = self.or(extractor);
        if self.scopes() > 0 { Self { selector: self.selector.clone(), ..merged } } else { merged }
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    pub fn is_multiple(&self) -> bool {
        self.multiple == Some(true)
    }

    pub fn query(&self) -> Option<&str> {
        self.query.as_deref().filter(|query| !query.trim().is_empty())
    }

    pub fn max_chars(&self) -> usize {
        self.max_chars.unwrap_or(12_000).min(MAX_CHUNK_CHARS)
    }

    pub fn wants_handle(&self, payload_bytes: impl FnOnce() -> usize) -> bool {
        match self.output_mode.unwrap_or_default() {
            OutputMode::Inline => false,
            OutputMode::Handle => true,
            OutputMode::Auto => payload_bytes() > self.output_inline_limit_bytes.unwrap_or(32_768),
        }
    }

    pub fn scopes(&self) -> usize {
        [self.selector.is_some(), self.ref_id.is_some(), self.backend_node_id.is_some()].map(usize::from).iter().sum()
    }

    /// What is wrong with these options whatever else is given.
    pub(crate) fn check(&self, has_schema: bool) -> Result<(), ExtractorError> {
        let is_semantic = self.mode() == Mode::Semantic;
        ExtractorError::first_of([
            (self.scopes() > 1, "selector", "give only one of `selector`, `ref_id` and `backendNodeId`"),
            (is_semantic && self.is_multiple(), "multiple", "`mode: semantic` gives passages, not a list: remove one"),
            (!has_schema && !is_semantic && self.mode() != Mode::Model, "mode", "this mode needs a `schema` to fill"),
            (self.max_chars == Some(0), "maxChars", "must be above zero"),
            (
                self.selector.as_ref().is_some_and(|selector| selector.len() > MAX_SELECTOR_BYTES),
                "selector",
                &format!("may take {MAX_SELECTOR_BYTES} bytes"),
            ),
        ])
    }
}
