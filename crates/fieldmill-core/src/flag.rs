//! Why a person should look at a record that is valid.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Details, Failure, FieldSource, excerpt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Flag {
    pub kind: FlagKind,
    /// A JSON Pointer into the output, unless the flag is about all of it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FlagKind {
    /// The document holds something that the model was not given.
    Unread,
    /// A value that should have been copied is not in the document.
    Ungrounded,
    /// The chunks of a long document gave different values, and the model chose.
    Conflict,
    /// The chunks' answers could not be shown to fit together.
    Merge,
    /// The output is the extractor's default value.
    Default,
    /// A value was guessed from a page's layout.
    Guess,
}

impl FlagKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unread => "unread",
            Self::Ungrounded => "ungrounded",
            Self::Conflict => "conflict",
            Self::Merge => "merge",
            Self::Default => "default",
            Self::Guess => "guess",
        }
    }
}

impl Flag {
    pub(crate) fn at(kind: FlagKind, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind, path: path.into(), message: message.into() }
    }

    /// The flags that follow from a result's other keys. `default_cause` is the error of a defaulted result.
    pub(crate) fn all_of(details: &Details, default_cause: Option<&Failure>) -> Vec<Self> {
        let mut flags = Vec::new();
        if let Some(cause) = default_cause {
            flags.push(Self::at(FlagKind::Default, "", format!("this is the default value, after {}", cause.tag)));
        }
        for part in &details.unread {
            flags.push(Self::at(FlagKind::Unread, "", format!("not read: {part}")));
        }
        for path in &details.ungrounded {
            flags.push(Self::at(FlagKind::Ungrounded, path, "the value is not in the document"));
        }
        for conflict in &details.conflicts {
            let values = serde_json::Value::from(conflict.values.clone()).to_string();
            let message = format!("the model settled what several chunks gave: {}", excerpt(&values, 200));
            flags.push(Self::at(FlagKind::Conflict, &conflict.path, message));
        }
        // A listing may have thousands of guesses, and `sources` names them all.
        let mut guesses = details.sources.iter().filter(|(_, source)| **source == FieldSource::CssHeuristic);
        if let Some((path, _)) = guesses.next() {
            let message = match guesses.count() {
                0 => "the value was guessed from the page's layout".to_owned(),
                others => format!("this value and {others} more were guessed from the page's layout"),
            };
            flags.push(Self::at(FlagKind::Guess, path, message));
        }
        flags
    }
}
