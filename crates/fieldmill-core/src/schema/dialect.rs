//! Writing a schema as each provider's structured output takes it.
//!
//! A constraint that a provider refuses moves into the description, where the model still reads it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::shape::{Kind, Others, Record, Shape, Shapes};

/// The key that holds an answer which is not an object.
pub(crate) const WRAPPER_KEY: &str = "value";

const COMMON_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// vLLM, llama.cpp and Ollama are sent this dialect too.
    OpenAi,
    Azure,
    Anthropic,
    Gemini,
}

/// Why a provider's structured output cannot carry a schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Untranslatable {
    #[error("the schema has a value of any type; give it a `type`, `items` or `properties`")]
    Untyped,
    #[error("the schema has {0}")]
    Construct(&'static str),
    #[error("the schema has {count} {what}, and the provider takes {limit}")]
    TooMany { what: &'static str, count: usize, limit: usize },
}

impl Dialect {
    pub const ALL: [Self; 4] = [Self::OpenAi, Self::Azure, Self::Anthropic, Self::Gemini];

    /// Every field must be written, so `null` stands for one that is absent.
    pub(crate) fn requires_every_field(self) -> bool {
        matches!(self, Self::OpenAi | Self::Azure)
    }

    /// Objects must name their keys, so a map travels as a list of `{key, value}`.
    pub(crate) fn lists_maps(self) -> bool {
        self != Self::Gemini
    }

    /// No dialect is sent `maxLength` or `maxItems`: constrained decoding obeys them by cutting a value short.
    fn takes(self, keyword: &str, value: &Value) -> bool {
        let text = value.as_str().unwrap_or_default();
        match (self, keyword) {
            (Self::Azure, _) => false,
            (_, "format") => COMMON_FORMATS.contains(&text) || (self == Self::Anthropic && text == "uri"),
            (Self::OpenAi | Self::Anthropic, "pattern") => is_plain_pattern(text),
            (Self::Anthropic, "minItems") => value.as_u64().is_some_and(|count| count <= 1),
            (Self::OpenAi | Self::Gemini, "minimum" | "maximum" | "minItems") => true,
            (Self::OpenAi, "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf") => value.is_number(),
            _ => false,
        }
    }

    fn limits(self, size: &Size) -> Vec<(&'static str, usize, usize)> {
        let names = [
            ("enum values", size.enum_values, 1000),
            ("characters of names", size.name_chars, 120_000),
            ("characters in one long enum", size.long_enum_chars, 15_000),
        ];
        match self {
            Self::OpenAi => {
                [("properties", size.properties, 5000), ("levels", size.levels, 10)].into_iter().chain(names).collect()
            }
            Self::Azure => {
                [("properties", size.properties, 100), ("levels", size.levels, 5)].into_iter().chain(names).collect()
            }
            Self::Anthropic => vec![("optional properties", size.optional, 24), ("unions", size.unions, 16)],
            Self::Gemini => Vec::new(),
        }
    }
}

/// Whether the pattern is anchored, as llama.cpp needs, and avoids the lookaround, word boundaries and backreferences
/// that grammars lack.
fn is_plain_pattern(pattern: &str) -> bool {
    let has_backreference = pattern.as_bytes().windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_digit());
    let is_fancy = ["(?=", "(?!", "(?<", "\\b", "\\B", "\\p", "\\P"].iter().any(|syntax| pattern.contains(syntax));
    pattern.starts_with('^') && pattern.ends_with('$') && !has_backreference && !is_fancy
}

/// Whether the answer must be put under [`WRAPPER_KEY`] to be an object.
pub(super) fn needs_wrapper(shapes: &Shapes, dialect: Dialect) -> bool {
    match shapes.kind(&shapes.root) {
        Kind::Record(_) => false,
        Kind::Map(_) => dialect.lists_maps(),
        _ => true,
    }
}

pub(super) fn translate(shapes: &Shapes, dialect: Dialect) -> Result<Value, Untranslatable> {
    let mut writer =
        Writer { shapes, dialect, size: Size::default(), level: 0, inlining: Vec::new(), recursive: Vec::new() };
    let mut root = if needs_wrapper(shapes, dialect) {
        writer.size.properties += 1;
        closed_object(Map::from_iter([(WRAPPER_KEY.into(), writer.nested(&shapes.root)?)]), vec![WRAPPER_KEY])
    } else {
        writer.write(&shapes.root)?
    };
    let mut definitions = Map::new();
    while let Some(&index) = writer.recursive.get(definitions.len()) {
        let definition = writer.write(&Kind::Ref(index).into())?;
        definitions.insert(shapes.definitions[index].0.clone(), definition);
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    writer.check_size().map(|()| root)
}

#[derive(Default)]
struct Size {
    parts: usize,
    properties: usize,
    optional: usize,
    unions: usize,
    levels: usize,
    enum_values: usize,
    name_chars: usize,
    long_enum_chars: usize,
}

/// Writes references out in place, which every provider takes and counts alike; only recursion keeps a `$ref`.
struct Writer<'a> {
    shapes: &'a Shapes,
    dialect: Dialect,
    size: Size,
    level: usize,
    inlining: Vec<usize>,
    recursive: Vec<usize>,
}

impl Writer<'_> {
    /// This is far beyond what any provider compiles. It stops definitions that refer to each other from multiplying.
    const MAX_PARTS: usize = 20_000;
    const MAX_LEVELS: usize = 40;

    fn check_size(&self) -> Result<(), Untranslatable> {
        let own = [("parts", self.size.parts, Self::MAX_PARTS), ("levels", self.size.levels, Self::MAX_LEVELS)];
        match self.dialect.limits(&self.size).into_iter().chain(own).find(|(_, count, limit)| count > limit) {
            Some((what, count, limit)) => Err(Untranslatable::TooMany { what, count, limit }),
            None => Ok(()),
        }
    }

    fn nested(&mut self, shape: &Shape) -> Result<Value, Untranslatable> {
        self.level += 1;
        self.size.levels = self.size.levels.max(self.level);
        let written = self.write(shape);
        self.level -= 1;
        written
    }

    fn write(&mut self, shape: &Shape) -> Result<Value, Untranslatable> {
        self.size.parts += 1;
        if self.size.parts > Self::MAX_PARTS || self.level > Self::MAX_LEVELS {
            self.check_size()?;
        }
        let mut written = match &shape.kind {
            Kind::Any => return Err(Untranslatable::Untyped),
            Kind::Null => json!({"type": "null"}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Number => json!({"type": "number"}),
            Kind::String => json!({"type": "string"}),
            Kind::Enum(values) => self.enumeration(values)?,
            Kind::List(items) => json!({"type": "array", "items": self.nested(items)?}),
            Kind::Tuple(_) => return Err(Untranslatable::Construct("a tuple")),
            Kind::Record(record) => self.record(record)?,
            Kind::Map(values) => self.map(values)?,
            Kind::Union(branches) => self.union(branches)?,
            Kind::Ref(index) => self.reference(*index)?,
        };
        let mut notes = Vec::new();
        for (keyword, value) in &shape.constraints {
            if self.dialect.takes(keyword, value) {
                written[keyword] = value.clone();
            } else {
                notes.push(format!("{keyword}: {value}"));
            }
        }
        let own = shape.description.as_deref().or(written["description"].as_str()).map(str::to_owned);
        let notes = (!notes.is_empty()).then(|| format!("({})", notes.join(", ")));
        let description = own.into_iter().chain(notes).collect::<Vec<_>>().join(" ");
        if !description.is_empty() && written.get("$ref").is_none() {
            written["description"] = description.into();
        }
        Ok(written)
    }

    fn reference(&mut self, index: usize) -> Result<Value, Untranslatable> {
        let (name, shape) = &self.shapes.definitions[index];
        if self.inlining.contains(&index) {
            if !self.dialect.requires_every_field() {
                return Err(Untranslatable::Construct("recursion"));
            }
            if !self.recursive.contains(&index) {
                self.recursive.push(index);
            }
            return Ok(json!({"$ref": format!("#/$defs/{name}")}));
        }
        self.inlining.push(index);
        let written = self.write(shape);
        self.inlining.pop();
        written
    }

    /// Writes one typed enum for each JSON type among the values.
    fn enumeration(&mut self, values: &[Value]) -> Result<Value, Untranslatable> {
        let chars: usize = values.iter().map(|value| value.as_str().map_or(1, str::len)).sum();
        self.size.enum_values += values.len();
        self.size.name_chars += chars;
        if values.len() > 250 {
            self.size.long_enum_chars = self.size.long_enum_chars.max(chars);
        }
        if values.is_empty() || values.iter().any(|value| value.is_array() || value.is_object()) {
            return Err(Untranslatable::Construct("an enum of lists or objects"));
        }
        let of_type = |name: &str, has_type: fn(&Value) -> bool| {
            let values: Vec<&Value> = values.iter().filter(|value| has_type(value)).collect();
            let is_listed = name != "null" && (name != "boolean" || self.dialect != Dialect::Gemini);
            (!values.is_empty())
                .then(|| if is_listed { json!({"type": name, "enum": values}) } else { json!({"type": name}) })
        };
        let groups = [
            of_type("string", Value::is_string),
            of_type("number", Value::is_number),
            of_type("boolean", Value::is_boolean),
            of_type("null", Value::is_null),
        ];
        Ok(self.any_of(groups.into_iter().flatten().collect()))
    }

    fn union(&mut self, branches: &[Shape]) -> Result<Value, Untranslatable> {
        let whole = Kind::Union(branches.to_vec()).into();
        let kinds = self.shapes.alternatives(&whole);
        let maps = kinds.iter().filter(|kind| matches!(kind, Kind::Map(_))).count();
        // A map is sent as a list, so an empty list could be either.
        if self.dialect.lists_maps() && maps > 0 && kinds.iter().any(|kind| matches!(kind, Kind::List(_))) {
            return Err(Untranslatable::Construct("a choice between a map and a list"));
        }
        let written = branches.iter().map(|branch| self.write(branch)).collect::<Result<_, _>>()?;
        Ok(self.any_of(written))
    }

    fn any_of(&mut self, mut branches: Vec<Value>) -> Value {
        if branches.len() == 1 {
            return branches.remove(0);
        }
        self.size.unions += 1;
        json!({"anyOf": branches})
    }

    fn record(&mut self, record: &Record) -> Result<Value, Untranslatable> {
        if record.others == Others::Wanted {
            return Err(Untranslatable::Construct("an object with both named and free keys"));
        }
        let mut properties = Map::new();
        let mut required = Vec::new();
        for field in &record.fields {
            self.size.properties += 1;
            self.size.name_chars += field.name.len();
            let mut written = self.nested(&field.shape)?;
            if field.required || self.dialect.requires_every_field() {
                required.push(field.name.as_str());
            } else {
                self.size.optional += 1;
            }
            if !field.required && self.dialect.requires_every_field() && !self.shapes.allows_null(&field.shape) {
                written = json!({"anyOf": [written, {"type": "null"}]});
            }
            properties.insert(field.name.clone(), written);
        }
        Ok(closed_object(properties, required))
    }

    fn map(&mut self, values: &Shape) -> Result<Value, Untranslatable> {
        if !self.dialect.lists_maps() {
            return Ok(json!({"type": "object", "additionalProperties": self.nested(values)?}));
        }
        self.size.properties += 2;
        self.level += 1;
        let value = self.nested(values);
        self.level -= 1;
        let entry = Map::from_iter([("key".into(), json!({"type": "string"})), ("value".into(), value?)]);
        Ok(json!({"type": "array", "items": closed_object(entry, vec!["key", "value"])}))
    }
}

fn closed_object(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
