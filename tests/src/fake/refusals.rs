//! The requests that each provider documents as refused.
//!
//! A model named `reasoner` has the rules of a reasoning model, and one named `haiku-4` those of Claude Haiku 4.5.

use axum::http::HeaderMap;
use serde_json::Value;

use super::{Api, Call};

const NEVER: [&str; 8] =
    ["allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "uniqueItems", "patternProperties"];
const BOUNDS: [&str; 8] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems"];
const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

pub(super) fn check(call: &Call, headers: &HeaderMap) -> Result<(), String> {
    let (body, is_reasoner) = (&call.body, call.model == "reasoner");
    let has = |pointer: &str| body.pointer(pointer).is_some();
    require(body.as_object().is_some_and(|keys| !keys.values().any(Value::is_null)), "null is not a valid parameter")?;
    match call.api {
        Api::OpenAi | Api::Azure => {
            require(
                !(is_reasoner && has("/max_tokens")),
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            )?;
            require(!(is_reasoner && has("/temperature")), "Unsupported value: 'temperature' takes only its default.")?;
            require(!has("/reasoning") && !has("/provider") && !has("/plugins"), "Unrecognized request argument")?;
        }
        Api::OpenRouter => require(!has("/reasoning_effort"), "use reasoning.effort")?,
        Api::Anthropic => {
            let turns = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
            require(
                headers.contains_key("anthropic-version") && has("/max_tokens"),
                "anthropic-version and max_tokens are required",
            )?;
            require(
                turns.iter().all(|turn| turn["role"] != "system" && turn["content"] != ""),
                "messages: bad role or empty content",
            )?;
            require(turns.last().is_some_and(|turn| turn["role"] == "user"), "assistant prefill is not supported")?;
            require(!(has("/temperature") && (is_reasoner || has("/thinking"))), "temperature may not be set")?;
            let budget = body["thinking"]["budget_tokens"].as_u64();
            require(
                budget.is_none_or(|budget| budget >= 1024 && Some(budget) < call.output_cap() && !is_reasoner),
                "bad thinking budget",
            )?;
            require(
                call.model != "haiku-4" || (body["thinking"]["type"] != "adaptive" && !has("/output_config/effort")),
                "adaptive thinking is not supported",
            )?;
        }
        Api::Gemini => {
            let thinking = &body["generationConfig"]["thinkingConfig"];
            require(
                thinking["thinkingLevel"].is_null() || thinking["thinkingBudget"].is_null(),
                "set a level or a budget, not both",
            )?;
        }
    }
    let Some(schema) = call.schema() else { return Ok(()) };
    let mut size = Size::default();
    let checked = require(schema["type"] == "object" || call.api == Api::Gemini, "the root must be an object")
        .and_then(|()| walk(call.api, schema, 0, &mut size));
    let is_small = match call.api {
        Api::Azure => size.properties <= 100 && size.levels <= 5,
        Api::OpenAi | Api::OpenRouter => size.properties <= 5000 && size.levels <= 10,
        Api::Anthropic => size.optional <= 24 && size.unions <= 16,
        Api::Gemini => true,
    };
    checked.and(require(is_small, "too complex")).map_err(|complaint| format!("Invalid schema: {complaint}"))
}

#[derive(Default)]
struct Size {
    properties: usize,
    optional: usize,
    unions: usize,
    levels: usize,
}

fn walk(api: Api, schema: &Value, level: usize, size: &mut Size) -> Result<(), String> {
    let Some(keys) = schema.as_object() else { return Ok(()) };
    let has_any = |names: &[&str]| names.iter().any(|name| keys.contains_key(*name));
    let properties = schema["properties"].as_object();
    let count = properties.map_or(0, serde_json::Map::len);
    let optional = count - schema["required"].as_array().map_or(0, Vec::len);
    size.properties += count;
    size.optional += optional;
    size.unions += usize::from(has_any(&["anyOf"]) || schema["type"].is_array());
    size.levels = size.levels.max(level);

    require(!has_any(&["$ref"]) || keys.len() == 1, "$ref has siblings")?;
    if api != Api::Gemini {
        require(!has_any(&NEVER), "a keyword is not permitted")?;
        require(has_any(&["type", "anyOf", "$ref"]), "a schema needs a type")?;
        require(
            schema["type"] != "object" || schema["additionalProperties"] == false,
            "additionalProperties must be false",
        )?;
        require(
            schema["format"]
                .as_str()
                .is_none_or(|format| FORMATS.contains(&format) || (api == Api::Anthropic && format == "uri")),
            "unknown format",
        )?;
    }
    match api {
        Api::Anthropic => {
            require(
                !has_any(&BOUNDS) && schema["minItems"].as_u64().unwrap_or(0) <= 1 && !has_any(&["$ref"]),
                "bounds and recursion are not supported",
            )?;
            require(
                !schema["pattern"].as_str().is_some_and(|pattern| pattern.contains("(?")),
                "lookaround is not supported",
            )?;
        }
        Api::Azure if has_any(&BOUNDS) || has_any(&["pattern", "format", "minItems"]) => {
            return Err("constraints are not supported".into());
        }
        Api::OpenAi | Api::Azure | Api::OpenRouter => require(optional == 0, "every property must be required")?,
        Api::Gemini => {}
    }
    let deeper = properties
        .into_iter()
        .flat_map(serde_json::Map::values)
        .chain([&schema["items"], &schema["additionalProperties"]]);
    let beside = schema["anyOf"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema["$defs"].as_object().into_iter().flat_map(serde_json::Map::values));
    deeper
        .map(|inner| (inner, level + 1))
        .chain(beside.map(|inner| (inner, level)))
        .try_for_each(|(inner, level)| walk(api, inner, level, size))
}
