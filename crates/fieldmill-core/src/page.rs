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

/// What a [`Mode`] means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strategy {
    pub answerer: Answerer,
    /// Fields are filled from what a page declares, and from `x-selector`.
    pub reads_markup: bool,
    /// A value is taken where it is only likely: from the layout, or from a text with several readings.
    pub guesses: bool,
    pub reads_label_pairs: bool,
}

/// What produces a job's final answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answerer {
    Model,
    /// The record is whatever the page itself gives.
    Page,
    /// There is no record, only the passages that match a query.
    Passages,
}

impl Mode {
    /// This is the only place that tells one mode from another.
    pub fn strategy(self) -> Strategy {
        let model =
            Strategy { answerer: Answerer::Model, reads_markup: false, guesses: false, reads_label_pairs: false };
        let page = Strategy { answerer: Answerer::Page, reads_markup: true, guesses: true, ..model };
        match self {
            Self::Model => model,
            Self::Auto => Strategy { reads_markup: true, ..model },
            Self::Fast => page,
            Self::Standard => Strategy { reads_label_pairs: true, ..page },
            Self::Semantic => Strategy { answerer: Answerer::Passages, ..model },
        }
    }

    pub fn may_call(self) -> bool {
        self.strategy().answerer == Answerer::Model
    }

    pub(crate) fn gives_passages(self) -> bool {
        self.strategy().answerer == Answerer::Passages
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
    /// Removes the page options from `keys` and parses them.
    pub(crate) fn take_from(keys: &mut Map<String, Value>) -> Result<Self, ExtractorError> {
        let own: Map<_, _> = Self::KEYS.iter().filter_map(|key| keys.shift_remove_entry(*key)).collect();
        serde_path_to_error::deserialize(Value::Object(own))
            .map_err(|error| ExtractorError::new(error.path().to_string(), excerpt(&error.inner().to_string(), 300)))
    }

    /// Merges these options over the extractor's. A scope here replaces the extractor's scope.
    pub fn over(&self, extractor: &Self) -> Self {
        let merged = self.or(extractor);
        if self.scopes() > 0 { Self { selector: self.selector.clone(), ..merged } } else { merged }
    }

    pub fn mode(&self) -> Mode {
        self.mode.unwrap_or_default()
    }

    /// Whether the document must be an HTML page.
    pub fn needs_page(&self) -> bool {
        self.selector.is_some() || self.mode().strategy().answerer == Answerer::Page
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

    /// Validates the options that are in force for one job.
    pub(crate) fn check_for_job(&self, has_schema: bool) -> Result<(), ExtractorError> {
        self.check(has_schema)?;
        if self.mode().gives_passages() && self.query().is_none() {
            return Err(ExtractorError::new("", "`mode: semantic` needs a `query`"));
        }
        Ok(())
    }

    /// Checks for mistakes that no other options could put right.
    pub(crate) fn check(&self, has_schema: bool) -> Result<(), ExtractorError> {
        let is_semantic = self.mode().gives_passages();
        ExtractorError::first_of([
            (self.scopes() > 1, "selector", "give only one of `selector`, `ref_id` and `backendNodeId`"),
            (is_semantic && self.is_multiple(), "multiple", "`mode: semantic` gives passages, not a list: remove one"),
            (!has_schema && self.mode().strategy().reads_markup, "mode", "this mode needs a `schema` to fill"),
            (self.max_chars == Some(0), "maxChars", "must be above zero"),
            (
                self.selector.as_ref().is_some_and(|selector| selector.len() > MAX_SELECTOR_BYTES),
                "selector",
                &format!("may take {MAX_SELECTOR_BYTES} bytes"),
            ),
        ])
    }
}
