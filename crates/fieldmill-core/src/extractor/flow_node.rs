//! Reading a `minded-extraction` flow node as an extractor.

use serde_json::{Map, Value};

use super::ExtractorError;
use super::definition::only_known;

const TOOL_NAME: &str = "minded-extraction";

/// Gives the extractor keys of a flow node, or of a list with one such node. Anything else passes through.
pub(super) fn unwrap(value: Value, notes: &mut Vec<String>) -> Result<Value, ExtractorError> {
    let mut keys = match value {
        Value::Array(nodes) => from_node(only_extraction_node(nodes)?)?,
        Value::Object(node) if node.contains_key("toolName") => from_node(node)?,
        Value::Object(keys) => keys,
        other => return Ok(other),
    };
    if keys.shift_remove("content").is_some() {
        notes.push("`content` is ignored here: each job brings its own".into());
    }
    Ok(Value::Object(keys))
}

fn only_extraction_node(nodes: Vec<Value>) -> Result<Map<String, Value>, ExtractorError> {
    let mut extractions = nodes.into_iter().filter(|node| node["toolName"] == TOOL_NAME);
    match (extractions.next(), extractions.next()) {
        (Some(Value::Object(node)), None) => Ok(node),
        _ => Err(ExtractorError::new("", format!("a list must hold exactly one node with `toolName: {TOOL_NAME}`"))),
    }
}

fn from_node(mut node: Map<String, Value>) -> Result<Map<String, Value>, ExtractorError> {
    only_known("", &node, &["id", "name", "type", "toolName", "prompt", "parameters"])?;
    if node["toolName"] != TOOL_NAME {
        return Err(ExtractorError::new("toolName", format!("must be `{TOOL_NAME}`")));
    }
    let mut keys = match node.shift_remove("parameters") {
        Some(Value::Object(parameters)) => parameters,
        None => Map::new(),
        Some(_) => return Err(ExtractorError::new("parameters", "must be a mapping")),
    };
    for (node_key, key) in [("id", "id"), ("name", "description")] {
        if let Some(value) = node.shift_remove(node_key) {
            keys.entry(key).or_insert(value);
        }
    }
    // On a node, `prompt` is the task and `systemPrompt` adds to it: they are not two spellings of one key.
    if let Some(task) = node.shift_remove("prompt") {
        let prompt = match (keys.get("systemPrompt"), task) {
            (Some(Value::String(system)), Value::String(task)) => format!("{system}\n\n{task}").into(),
            (_, task) => task,
        };
        keys.insert("systemPrompt".into(), prompt);
    }
    Ok(keys)
}
