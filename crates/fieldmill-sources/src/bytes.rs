//! A document as it was got, before it is parsed.

use std::borrow::Cow;

/// A document's bytes, and what is known of their kind and place.
#[derive(Clone)]
pub(crate) struct Bytes<'a> {
    pub data: Cow<'a, [u8]>,
    pub name: String,
    pub content_type: Option<String>,
    pub url: Option<String>,
}
