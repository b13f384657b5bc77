//! The outline of a schema: which types stand where.
//!
//! Translation and repair work on this outline. It may accept more than the schema does, never decides validity,
//! and gives up to [`Kind::Any`] where a schema is too involved.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::limits::{find_subschema, subschemas};

/// Keywords that narrow a value without changing its outline.
const CONSTRAINTS: [&str; 15] = [
    "format",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "propertyNames",
];
const STRUCTURE: [&str; 11] = [
    "type",
    "enum",
    "const",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "prefixItems",
    "allOf",
    "anyOf",
    "oneOf",
];
/// Merging `allOf` into unions multiplies; past this much work or depth the outline says `Any`.
const MAX_STEPS: u32 = 200_000;
const MAX_NESTING: u32 = 150;

#[derive(Debug)]
pub struct Shapes {
    pub root: Shape,
    /// What [`Kind::Ref`] points at, with a name for each.
    pub definitions: Vec<(String, Shape)>,
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub kind: Kind,
    pub description: Option<String>,
    pub constraints: Map<String, Value>,
    /// The value of `x-grounded`.
    pub grounded: Option<bool>,
    /// The value of `x-selector`.
    pub selector: Option<String>,
    /// Whether the value is a number or the text of one, which is how Pydantic writes a `Decimal`.
    pub is_decimal: bool,
    /// The field that a union names as its tag.
    pub(super) discriminator: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub enum Kind {
    #[default]
    Any,
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Enum(Vec<Value>),
    List(Box<Shape>),
    Tuple(Vec<Shape>),
    Record(Record),
    /// An object whose keys are data.
    Map(Box<Shape>),
    Union(Vec<Shape>),
    Ref(usize),
}

#[derive(Clone, Debug)]
pub struct Record {
    pub fields: Vec<Field>,
    pub others: Others,
}

/// What a record says about keys that it does not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Forbidden,
    Tolerated,
    /// The other keys have a schema, so they are part of the answer.
    Wanted,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
    /// Whether the field tells a union's records apart. A tag counts as required, even if it has a default.
    pub is_tag: bool,
}

impl Record {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Kind {
    /// The shape of an object's member.
    pub fn member(&self, key: &str) -> Option<&Shape> {
        match self {
            Self::Record(record) => record.field(key).map(|field| &field.shape),
            Self::Map(shape) => Some(shape),
            _ => None,
        }
    }
}

impl From<Kind> for Shape {
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

impl Shapes {
    pub(crate) fn new(schema: &Value) -> Self {
        let mut builder =
            Builder { root: schema, definitions: Vec::new(), indices: HashMap::new(), steps: 0, nesting: 0 };
        let root = builder.shape(schema);
        let mut shapes = Self { root, definitions: builder.definitions };
        super::tags::mark(&mut shapes);
        shapes
    }

    /// The shape behind any references.
    pub fn resolved<'a>(&'a self, mut shape: &'a Shape) -> &'a Shape {
        for _ in 0..=self.definitions.len() {
            let Kind::Ref(index) = shape.kind else { break };
            shape = &self.definitions[index].1;
        }
        shape
    }

    pub fn kind<'a>(&'a self, shape: &'a Shape) -> &'a Kind {
        match &self.resolved(shape).kind {
            Kind::Ref(_) => &Kind::Any,
            kind => kind,
        }
    }

    /// The shapes that `shape` allows, with unions flattened.
    pub fn variants<'a>(&'a self, shape: &'a Shape) -> Vec<&'a Shape> {
        let mut found = Vec::new();
        let mut seen = Vec::new();
        let mut open = vec![shape];
        while let Some(shape) = open.pop().map(|shape| self.resolved(shape)) {
            match &shape.kind {
                _ if seen.contains(&std::ptr::from_ref(shape)) => {}
                Kind::Union(branches) => {
                    seen.push(shape);
                    open.extend(branches.iter().rev());
                }
                _ => found.push(shape),
            }
        }
        found
    }

    pub fn alternatives<'a>(&'a self, shape: &'a Shape) -> Vec<&'a Kind> {
        self.variants(shape).into_iter().map(|shape| self.kind(shape)).collect()
    }

    /// The one shape that `shape` allows besides `null`, if there is just one.
    pub fn sole<'a>(&'a self, shape: &'a Shape) -> Option<&'a Shape> {
        let mut variants = self.variants(shape).into_iter().filter(|shape| !matches!(shape.kind, Kind::Null));
        variants.next().filter(|_| variants.next().is_none())
    }

    /// The shape of the member that the keys of `path` lead to from the root.
    pub fn at_path(&self, path: &[String]) -> Option<&Shape> {
        path.iter().try_fold(&self.root, |shape, key| self.sole(shape)?.kind.member(key))
    }

    pub fn is_decimal(&self, shape: &Shape) -> bool {
        let shape = self.resolved(shape);
        match &shape.kind {
            Kind::Union(branches) if !shape.is_decimal => {
                let mut others = branches
                    .iter()
                    .map(|branch| self.resolved(branch))
                    .filter(|branch| !matches!(branch.kind, Kind::Null));
                others.next().is_some_and(|only| only.is_decimal) && others.next().is_none()
            }
            _ => shape.is_decimal,
        }
    }

    pub fn format<'a>(&'a self, shape: &'a Shape) -> Option<&'a str> {
        self.variants(shape).into_iter().find_map(|shape| shape.constraints.get("format")?.as_str())
    }

    /// Whether `test` holds anywhere in the schema. It gets each shape, with its name if it is a field's.
    pub fn any(&self, mut test: impl FnMut(&str, &Shape) -> bool) -> bool {
        let definitions = self.definitions.iter().map(|(_, shape)| shape);
        let mut open: Vec<(&str, &Shape)> = definitions.chain([&self.root]).map(|shape| ("", shape)).collect();
        while let Some((name, shape)) = open.pop() {
            match &shape.kind {
                _ if test(name, shape) => return true,
                Kind::Record(record) => open.extend(record.fields.iter().map(|field| (&*field.name, &field.shape))),
                Kind::List(inner) | Kind::Map(inner) => open.push(("", inner)),
                Kind::Tuple(inner) | Kind::Union(inner) => open.extend(inner.iter().map(|inner| ("", inner))),
                _ => {}
            }
        }
        false
    }

    pub fn allows_null(&self, shape: &Shape) -> bool {
        self.alternatives(shape).into_iter().any(|kind| match kind {
            Kind::Enum(values) => values.contains(&Value::Null),
            kind => matches!(kind, Kind::Null | Kind::Any),
        })
    }

    /// Whether any record in the schema has a field of this name.
    pub fn has_field(&self, name: &str) -> bool {
        self.any(|field, _| !field.is_empty() && field.eq_ignore_ascii_case(name))
    }
}

/// The part of `root` that a reference names: by pointer, by anchor, or by `$id` as TypeBox writes it.
pub(super) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let named = |within, keys: &[&str], name: &str| {
        find_subschema(within, &|schema| keys.iter().any(|key| schema.get(key).is_some_and(|value| value == name)))
    };
    let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let document = if id.is_empty() { root } else { named(root, &["$id", "id"], id)? };
    let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?;
    document
        .pointer(&pointer)
        .or_else(|| named(document, &["$anchor", "$dynamicAnchor"], fragment))
        .or_else(|| named(document, &["$id", "id"], reference))
}

struct Builder<'a> {
    root: &'a Value,
    definitions: Vec<(String, Shape)>,
    indices: HashMap<*const Value, usize>,
    steps: u32,
    nesting: u32,
}

impl Builder<'_> {
    fn shape(&mut self, schema: &Value) -> Shape {
        self.steps += 1;
        let Some(keys) = schema.as_object().filter(|_| self.steps < MAX_STEPS && self.nesting < MAX_NESTING) else {
            return Shape::default();
        };
        self.nesting += 1;
        let shape = self.shape_of(keys);
        self.nesting -= 1;
        Shape {
            grounded: keys.get("x-grounded").and_then(Value::as_bool).or(shape.grounded),
            selector: keys.get("x-selector").and_then(Value::as_str).map(str::to_owned).or(shape.selector),
            ..shape
        }
    }

    fn shape_of(&mut self, keys: &Map<String, Value>) -> Shape {
        let description = keys.get("description").and_then(Value::as_str).map(str::to_owned);
        let without = |key: &str| {
            let mut rest = keys.clone();
            rest.shift_remove(key);
            rest
        };
        if let Some(reference) = keys.get("$ref").and_then(Value::as_str) {
            let Some(target) = resolve(self.root, reference) else { return Shape::default() };
            if STRUCTURE.iter().chain(&CONSTRAINTS).any(|key| keys.contains_key(*key)) {
                return self.shape(&merge(without("$ref"), target));
            }
            return Shape { description, ..Kind::Ref(self.define(reference, target)).into() };
        }
        if let Some(Value::Array(parts)) = keys.get("allOf") {
            let mut merged = Value::Object(without("allOf"));
            for part in parts {
                let Value::Object(so_far) = merged else { break };
                merged = merge(so_far, part);
            }
            return self.shape(&merged);
        }
        for keyword in ["anyOf", "oneOf"] {
            let Some(Value::Array(branches)) = keys.get(keyword) else { continue };
            let mut shared = without(keyword);
            shared.retain(|key, _| STRUCTURE.contains(&key.as_str()) || CONSTRAINTS.contains(&key.as_str()));
            let branches: Vec<Shape> =
                branches.iter().map(|branch| self.shape(&merge(shared.clone(), branch))).collect();
            let discriminator = keys.get("discriminator").and_then(|named| named["propertyName"].as_str());
            let is_decimal = is_decimal(&branches);
            let discriminator = discriminator.map(str::to_owned);
            return Shape { description, is_decimal, discriminator, ..union(branches) };
        }
        if let Some(values) =
            keys.get("const").map(|value| vec![value.clone()]).or_else(|| keys.get("enum")?.as_array().cloned())
        {
            return Shape { description, ..Kind::Enum(values).into() };
        }
        let types: Vec<&str> = match keys.get("type") {
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            Some(name) => Vec::from_iter(name.as_str()),
            None if keys.contains_key("properties") => vec!["object"],
            None if keys.contains_key("items") || keys.contains_key("prefixItems") => vec!["array"],
            None => vec!["any"],
        };
        Shape { description, ..union(types.into_iter().map(|name| self.typed(name, keys)).collect()) }
    }

    fn define(&mut self, reference: &str, target: &Value) -> usize {
        if let Some(index) = self.indices.get(&std::ptr::from_ref(target)) {
            return *index;
        }
        let index = self.definitions.len();
        let last_step = reference.rsplit('/').next().unwrap_or_default();
        let name: String = last_step.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        self.indices.insert(target, index);
        self.definitions.push((format!("{name}_{index}"), Shape::default()));
        self.definitions[index].1 = self.shape(target);
        index
    }

    fn typed(&mut self, name: &str, keys: &Map<String, Value>) -> Shape {
        let (kind, constraints) = match name {
            "null" => (Kind::Null, &CONSTRAINTS[..0]),
            "boolean" => (Kind::Boolean, &CONSTRAINTS[..0]),
            "string" => (Kind::String, &CONSTRAINTS[..4]),
            "integer" => (Kind::Integer, &CONSTRAINTS[4..9]),
            "number" => (Kind::Number, &CONSTRAINTS[4..9]),
            "array" => (self.array(keys), &CONSTRAINTS[9..12]),
            "object" => (self.object(keys), &CONSTRAINTS[12..]),
            _ => (Kind::Any, &CONSTRAINTS[..0]),
        };
        let constraints = constraints.iter().filter_map(|key| Some(((*key).to_owned(), keys.get(*key)?.clone())));
        Shape { constraints: constraints.collect(), ..kind.into() }
    }

    fn array(&mut self, keys: &Map<String, Value>) -> Kind {
        match keys.get("prefixItems").or(keys.get("items")) {
            Some(Value::Array(positions)) => {
                Kind::Tuple(positions.iter().map(|position| self.shape(position)).collect())
            }
            items => Kind::List(Box::new(items.map(|items| self.shape(items)).unwrap_or_default())),
        }
    }

    fn object(&mut self, keys: &Map<String, Value>) -> Kind {
        let required: Vec<&str> =
            keys.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect();
        let declared = keys.get("properties").and_then(Value::as_object);
        let mut fields: Vec<Field> = (declared.into_iter().flatten())
            .filter(|(_, schema)| **schema != Value::Bool(false))
            .map(|(name, schema)| Field {
                name: name.clone(),
                shape: self.shape(schema),
                required: required.contains(&name.as_str()),
                is_tag: false,
            })
            .collect();

        // Fields that only `required` or a condition names must not be shut out of the answer.
        let whole = Value::Object(
            keys.iter().filter(|(key, _)| *key != "properties").map(|(k, v)| (k.clone(), v.clone())).collect(),
        );
        let conditional = subschemas(&whole, &["then", "else", "dependentSchemas", "dependencies"])
            .flat_map(|schema| schema.get("properties").and_then(Value::as_object).into_iter().flat_map(Map::keys));
        for name in required.iter().copied().chain(conditional.map(String::as_str)) {
            if !declared.is_some_and(|declared| declared.contains_key(name))
                && !fields.iter().any(|field| field.name == name)
            {
                fields.push(Field {
                    name: name.to_owned(),
                    shape: Shape::default(),
                    required: required.contains(&name),
                    is_tag: false,
                });
            }
        }

        let rest = keys.get("additionalProperties").or(keys.get("unevaluatedProperties"));
        let has_content = |schema: &&Value| schema.as_object().is_some_and(|keys| !keys.is_empty());
        let values: Vec<&Value> = subschemas(&whole, &["patternProperties"]).chain(rest.filter(has_content)).collect();
        let others = match rest {
            _ if !values.is_empty() => Others::Wanted,
            Some(Value::Bool(false)) => Others::Forbidden,
            _ => Others::Tolerated,
        };
        if fields.is_empty() && others != Others::Forbidden {
            return Kind::Map(Box::new(union(values.into_iter().map(|schema| self.shape(schema)).collect())));
        }
        Kind::Record(Record { fields, others })
    }
}

fn is_decimal(branches: &[Shape]) -> bool {
    let is_plain_text = |text: &Shape| matches!(text.kind, Kind::String) && !text.constraints.contains_key("format");
    match branches {
        [number, text, rest @ ..] => {
            matches!(number.kind, Kind::Number)
                && is_plain_text(text)
                && rest.iter().all(|other| matches!(other.kind, Kind::Null))
        }
        _ => false,
    }
}

/// A union of literals, as TypeBox and schemars write an enum, becomes one enum.
fn union(mut branches: Vec<Shape>) -> Shape {
    if branches.len() <= 1 {
        return branches.pop().unwrap_or_default();
    }
    let literals = branches.iter().map(|branch| match &branch.kind {
        Kind::Enum(values) if branch.description.is_none() => Some(values.clone()),
        _ => None,
    });
    match literals.collect::<Option<Vec<_>>>() {
        Some(values) => Kind::Enum(values.concat()).into(),
        None => Kind::Union(branches).into(),
    }
}

/// Merges two schemas into one that requires what both do, as far as the outline is concerned.
fn merge(mut into: Map<String, Value>, other: &Value) -> Value {
    let mut deferred = Vec::new();
    for (key, theirs) in other.as_object().into_iter().flatten() {
        match (key.as_str(), into.get_mut(key), theirs) {
            (_, None, _) => drop(into.insert(key.clone(), theirs.clone())),
            ("required" | "allOf", Some(Value::Array(mine)), Value::Array(theirs)) => {
                mine.extend(theirs.iter().cloned())
            }
            ("properties", Some(Value::Object(mine)), Value::Object(theirs)) => {
                for (name, schema) in theirs {
                    let both = mine
                        .get(name)
                        .map_or(Cow::Borrowed(schema), |first| Cow::Owned(json!({"allOf": [first, schema]})));
                    mine.insert(name.clone(), both.into_owned());
                }
            }
            ("items", Some(mine @ Value::Object(_)), _) => *mine = json!({"allOf": [mine, theirs]}),
            ("type", Some(mine @ Value::Array(_)), Value::String(_)) | ("enum", Some(mine), _) => {
                *mine = theirs.clone()
            }
            ("$ref", Some(_), _) => deferred.push(json!({"$ref": theirs})),
            _ => {}
        }
    }
    if !deferred.is_empty()
        && let Value::Array(parts) = into.entry("allOf").or_insert(json!([]))
    {
        parts.extend(deferred);
    }
    Value::Object(into)
}
