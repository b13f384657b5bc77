//! Handles, which stand for outputs too large to pass around, and reading them a page at a time.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Digest, JobResult, PageOptions};

const PREFIX: &str = "oh_";
const BASE32: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const NAME_CHARS: usize = 12;
const PREVIEW_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OutputHandle {
    pub output_handle: String,
    pub mime_type: String,
    pub size_bytes: usize,
    /// It is given only for a list.
    pub item_count: Option<usize>,
    /// The start of the JSON.
    pub preview: String,
    /// `null` if it lasts as long as its batch.
    #[schemars(with = "Option<crate::TimestampSchema>")]
    pub expires_at: Option<Timestamp>,
    pub fetch_with: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PageFormat {
    /// Items for a list, else bytes.
    #[default]
    Auto,
    Items,
    Bytes,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageRequest {
    pub offset: usize,
    /// 200 items or 65,536 bytes unless given.
    pub limit: Option<std::num::NonZeroUsize>,
    pub format: PageFormat,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct OutputPage {
    pub output_handle: String,
    pub offset: usize,
    pub limit: usize,
    pub returned: usize,
    pub total: usize,
    pub next_offset: Option<usize>,
    /// Items, or bytes in Base64.
    pub content: Value,
    pub eof: bool,
}

impl OutputHandle {
    pub const UNKNOWN: &str = "OUTPUT_HANDLE_NOT_FOUND: there is no such handle, or it has expired";

    pub fn is_well_formed(name: &str) -> bool {
        name.strip_prefix(PREFIX)
            .is_some_and(|rest| rest.len() == NAME_CHARS && rest.bytes().all(|byte| BASE32.contains(&byte)))
    }
}

impl JobResult {
    /// The output, or the chunk that stands in its place.
    pub fn payload(&self) -> Option<Value> {
        self.output.clone().or_else(|| serde_json::to_value(self.details.chunk.as_ref()?).ok())
    }

    /// Adds a handle if `options` ask for one, and gives what it stands for. Equal payloads share one.
    pub fn add_handle(&mut self, options: &PageOptions, expires_at: Option<Timestamp>) -> Option<String> {
        let json = std::cell::LazyCell::new(|| self.payload().map(|payload| payload.to_string()));
        options.wants_handle(|| json.as_ref().map_or(0, String::len)).then_some(())?;
        let json = json.clone()?;
        let digest = Digest::of(&[json.as_bytes(), &[expires_at.is_some().into()]]);
        let name = digest.as_bytes()[..NAME_CHARS].iter().map(|byte| char::from(BASE32[usize::from(byte % 32)]));
        self.handle = Some(OutputHandle {
            output_handle: PREFIX.chars().chain(name).collect(),
            mime_type: "application/json".into(),
            size_bytes: json.len(),
            item_count: self.output.as_ref().and_then(Value::as_array).map(Vec::len),
            preview: json[..json.floor_char_boundary(PREVIEW_BYTES)].to_owned(),
            expires_at,
            fetch_with: "oc_output_fetch".into(),
        });
        Some(json)
    }

    /// Removes the payload, so that only the handle remains.
    pub fn drop_payload(&mut self) {
        (self.output, self.details.chunk) = (None, None);
    }
}

impl OutputPage {
    pub fn of(handle: &str, payload: &Value, request: PageRequest) -> Result<Self, &'static str> {
        let items = payload.as_array().filter(|_| request.format != PageFormat::Bytes);
        if items.is_none() && request.format == PageFormat::Items {
            return Err("INVALID_FORMAT_FOR_PAYLOAD: this output is not a list; read it as bytes");
        }
        let json = if items.is_none() { payload.to_string() } else { String::new() };
        let (total, usual_limit) = items.map_or((json.len(), 65_536), |items| (items.len(), 200));
        let limit = request.limit.map_or(usual_limit, usize::from);
        let range = request.offset.min(total)..request.offset.saturating_add(limit).min(total);
        Ok(Self {
            output_handle: handle.to_owned(),
            offset: request.offset,
            limit,
            returned: range.len(),
            total,
            next_offset: (range.end < total).then_some(range.end),
            eof: range.end == total,
            content: match items {
                Some(items) => items[range].into(),
                None => BASE64_STANDARD.encode(&json.as_bytes()[range]).into(),
            },
        })
    }
}
