//! What the model is told, in no provider's format.
//!
//! Instructions and examples come first, then the document, then corrections, so that a provider's prompt cache
//! sees the same prefix for every job of an extractor.

use std::borrow::Cow;

use crate::{Extractor, Framing, RejectedReply, Scan};

pub(crate) const USUAL_INSTRUCTIONS: &str =
    "Extract the requested fields from the user's document. Use only what it says.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message<'a> {
    pub role: Role,
    pub text: Cow<'a, str>,
    pub scans: &'a [Scan],
}

impl<'a> Message<'a> {
    fn new(role: Role, text: impl Into<Cow<'a, str>>) -> Self {
        Self { role, text: text.into(), scans: &[] }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prompt<'a> {
    pub system: String,
    pub messages: Vec<Message<'a>>,
}

impl<'a> Prompt<'a> {
    /// The smallest cap that every provider takes.
    pub const PROBE_OUTPUT_TOKENS: u32 = 16;

    pub(crate) fn new(
        extractor: &Extractor,
        instructions: &str,
        framing: &Framing,
        document: Cow<'a, str>,
        scans: &'a [Scan],
        rejected: &'a [RejectedReply],
    ) -> Self {
        let mut messages = vec![Message { scans, ..Message::new(Role::User, document) }];
        for RejectedReply { reply, reason } in rejected {
            // Providers refuse a turn with no text.
            let reply = if reply.trim().is_empty() { "(no reply)" } else { reply.trim_end() };
            let correction =
                format!("That reply cannot be used: {reason}\nReply again with the whole JSON and nothing else.");
            messages.push(Message::new(Role::Assistant, reply));
            messages.push(Message::new(Role::User, correction));
        }
        Self { system: system_text(extractor, instructions, framing), messages }
    }

    /// A first call's prompt, with its placeholders unfilled and a stand-in for the document.
    pub fn sample(extractor: &Extractor, framing: &Framing) -> Self {
        let instructions = extractor.definition().system_prompt.as_deref().unwrap_or_default();
        Self::new(extractor, instructions, framing, "(the document)".into(), &[], &[])
    }

    /// The cheapest request that shows whether a model answers at all.
    pub fn probe() -> Self {
        Self { system: "Reply with OK.".into(), messages: vec![Message::new(Role::User, "OK?")] }
    }
}

/// The system prompt: `instructions`, the form of the answer, and the extractor's examples.
fn system_text(extractor: &Extractor, instructions: &str, framing: &Framing) -> String {
    let mut text = match instructions.trim() {
        "" => USUAL_INSTRUCTIONS.to_owned(),
        instructions => instructions.to_owned(),
    };
    if !extractor.guidance().is_empty() {
        text.extend(["\n\n", extractor.guidance()]);
    }
    match framing.schema_for_prompt() {
        Some(schema) => text.extend(["\n\nReply with only JSON that fits this JSON Schema:\n", schema]),
        None if extractor.output_schema().is_some() => text.push_str("\n\nReply with only JSON."),
        None => text.push_str("\n\nReply with only a JSON object."),
    }
    for example in &extractor.definition().examples {
        let input = example.input.as_str().map_or_else(|| example.input.to_string(), str::to_owned);
        text.extend(["\n\nExample document:\n", &input]);
        if let Some(output) = &example.output {
            let output =
                extractor.output_schema().map_or_else(|| output.clone(), |schema| framing.to_wire(schema, output));
            text.extend(["\nExample reply:\n", &output.to_string()]);
        }
    }
    text
}
