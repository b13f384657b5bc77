//! JSON that belongs to users: carried without rounding, and fingerprinted whatever its key order.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use serde_json::value::RawValue;

/// A double holds 15 decimal digits for certain.
const EXACT_DIGITS: usize = 15;

static STRING_OR_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid"));

/// A JSON value on one line whose numbers keep every digit, such as a 24-digit account number.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct ExactJson(#[schemars(with = "Value")] Box<RawValue>);

impl ExactJson {
    /// Fails on anything but JSON, and on nesting deeper than 127 levels.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let value: Value = serde_json::from_str(text)?;
        if long_numbers(text).next().is_none() {
            return Ok(value.into());
        }
        // JSON allows line breaks only between tokens.
        RawValue::from_string(text.replace(['\n', '\r'], "")).map(Self)
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or(Value::Null)
    }

    pub fn to_value_quoting_long_numbers(&self) -> Value {
        let long: Vec<&str> = long_numbers(self.text()).collect();
        if long.is_empty() {
            return self.to_value();
        }
        let quote = |found: &regex::Captures<'_>| {
            if long.contains(&&found[0]) { format!("\"{}\"", &found[0]) } else { found[0].to_owned() }
        };
        serde_json::from_str(&STRING_OR_NUMBER.replace_all(self.text(), quote)).unwrap_or(Value::Null)
    }

    /// A string's own text, or the JSON of any other value.
    pub fn plain_text(&self) -> Cow<'_, str> {
        serde_json::from_str::<String>(self.text()).map_or(Cow::Borrowed(self.text()), Cow::Owned)
    }

    /// Returns a text that is equal for values that differ only in spacing, escapes or key order.
    pub(crate) fn canonical(&self) -> String {
        let mut numbers: Vec<&str> = long_numbers(self.text()).collect();
        numbers.sort_unstable();
        canonical(self.to_value()) + &numbers.join(",")
    }
}

impl From<Value> for ExactJson {
    fn from(value: Value) -> Self {
        Self(serde_json::value::to_raw_value(&value).expect("a JSON value always serialises"))
    }
}

impl PartialEq for ExactJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl<'de> Deserialize<'de> for ExactJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

/// The numbers in `json` that parsing would round.
fn long_numbers(json: &str) -> impl Iterator<Item = &str> {
    let mut runs = json.as_bytes().split(|byte| !byte.is_ascii_digit() && *byte != b'.');
    let worth_scanning = runs.any(|run| run.len() > EXACT_DIGITS);
    let tokens = STRING_OR_NUMBER.find_iter(if worth_scanning { json } else { "" }).map(|found| found.as_str());
    tokens.filter(|token| {
        !token.starts_with('"')
            && token.len() > EXACT_DIGITS
            && token.parse::<serde_json::Number>().is_ok_and(|number| number.to_string() != *token)
    })
}

pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// Returns `text` if it fits in `max_bytes`, or else its start, marked as cut.
pub fn excerpt(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let end = text.floor_char_boundary(max_bytes);
    Cow::Owned(format!("{}… ({} more bytes)", &text[..end], text.len() - end))
}

/// Reads a field that is present as `Some`, even when it is `null`.
pub(crate) fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Serialises bytes as Base64 text. Use it with `#[serde(with)]`.
pub(crate) mod base64 {
    use base64::display::Base64Display;
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?.replace(['\r', '\n'], ""));
        decoded.map_err(|error| de::Error::custom(format!("not Base64: {error}")))
    }
}

/// Escapes a key as one step of a JSON Pointer.
pub fn pointer_step(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The JSON Pointer for these keys.
pub(crate) fn pointer(keys: &[String]) -> String {
    keys.iter().map(|key| pointer_step(key)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_numbers_keep_every_digit() {
        let json = ExactJson::parse("{\n\"iban\": 123456789012345678901234}").unwrap();
        assert_eq!(json.text(), r#"{"iban": 123456789012345678901234}"#);
        let neighbour = ExactJson::parse(r#"{"iban": 123456789012345678901235}"#).unwrap();
        assert_ne!(json.canonical(), neighbour.canonical());
    }

    #[test]
    fn spelling_and_key_order_do_not_change_the_canonical_form() {
        let one = ExactJson::parse(r#"{"b": "caf\u00e9", "a": [1, "12345678901234567890123"]}"#).unwrap();
        let other = ExactJson::parse(r#"{"a":[1,"12345678901234567890123"],"b":"café"}"#).unwrap();
        assert_eq!(one.canonical(), other.canonical());
        assert!(one.text().contains("café"));
    }
}
