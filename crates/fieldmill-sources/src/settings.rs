//! The `[fetch]`, `[browser]`, `[store]` and `[documents]` settings.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Default)]
pub struct SourceSettings {
    pub fetch: FetchSettings,
    pub browser: BrowserSettings,
    pub store: StoreSettings,
    pub documents: DocumentSettings,
}

// It may hold passwords, so it does not derive `Debug`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FetchSettings {
    pub user_agent: String,
    /// The headers that are sent to every host that a job names.
    pub headers: BTreeMap<String, String>,
    /// The headers that are sent only to one host, keyed by its name.
    pub host_headers: BTreeMap<String, BTreeMap<String, String>>,
    pub proxy: Option<String>,
    /// The rate limit for each host, shared by the whole fleet.
    pub requests_per_minute: NonZeroU64,
    pub timeout_seconds: NonZeroU32,
    /// How long a page that answers 429 or 5xx, or not at all, is tried.
    pub deadline_seconds: u32,
    pub max_bytes: usize,
    /// The hosts that may be at private addresses, with commas between; `*` for any.
    pub private_hosts: String,
}

impl Default for FetchSettings {
    fn default() -> Self {
        Self {
            user_agent: concat!("fieldmill/", env!("CARGO_PKG_VERSION")).into(),
            headers: BTreeMap::new(),
            host_headers: BTreeMap::new(),
            proxy: None,
            requests_per_minute: const { NonZeroU64::new(120).unwrap() },
            timeout_seconds: const { NonZeroU32::new(30).unwrap() },
            deadline_seconds: 120,
            max_bytes: 32 * 1024 * 1024,
            private_hosts: String::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrowserSettings {
    /// A Chromium's debugging address, such as `http://127.0.0.1:9222`.
    pub url: Option<String>,
    /// Whether jobs may have the browser load their `url`.
    pub render: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// The folders and `s3://` prefixes that a job's `source` may be in, with commas between.
    pub locations: String,
    /// Where `submit` puts documents that are too large for a message.
    pub payloads: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DocumentSettings {
    pub timeout_seconds: NonZeroU32,
    pub memory_mb: NonZeroU32,
    /// A `fieldmill` binary to parse PDFs, Office files, mail and archives in. Without one they are parsed in this process,
    /// with no limit on time or memory.
    pub parser: Option<PathBuf>,
}

impl Default for DocumentSettings {
    fn default() -> Self {
        Self {
            timeout_seconds: const { NonZeroU32::new(60).unwrap() },
            memory_mb: const { NonZeroU32::new(1024).unwrap() },
            parser: None,
        }
    }
}
