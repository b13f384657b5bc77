//! A record that was read from a reply, and what was mended on the way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub output: Value,
    pub repairs: Vec<Repair>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    pub kind: RepairKind,
    /// A JSON Pointer to the value that changed; empty for repairs of syntax.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RepairKind {
    Thinking,
    CodeFence,
    SurroundingText,
    Comment,
    TrailingComma,
    MissingComma,
    BareKey,
    Quotes,
    ControlCharacter,
    Literal,
    RepeatedKey,
    Envelope,
    JsonInString,
    SingleItem,
    KeySpelling,
    UnknownKey,
    NullForAbsent,
    EnumSpelling,
    NumberFromText,
    BooleanSpelling,
    /// A number with more digits than a double holds was kept as text.
    LongNumber,
}
