use fastrand::Rng;
use serde_json::{Value, json};

use super::{Dialect, Framing, Schema, Untranslatable};
use crate::decode;
use crate::testing::{extractor, typed_value};

fn wire(schema: Value, dialect: Dialect) -> Result<Value, Untranslatable> {
    let framing = Framing::native(&Schema::new(schema).unwrap(), dialect, false)?;
    Ok(serde_json::from_str(framing.wire_schema().unwrap().get()).unwrap())
}

/// Whether the schema could be translated. If so, the answer must fit the translation and come back whole.
fn round_trips(schema: &Value, answer: &Value, dialect: Dialect) -> bool {
    let extractor = extractor(json!({"schema": schema}));
    let compiled = extractor.output_schema().unwrap();
    assert!(compiled.is_valid(answer), "{answer} does not fit {schema}");
    let Ok(framing) = Framing::native(compiled, dialect, false) else { return false };
    let (reply, sent) = (framing.to_wire(compiled, answer), wire(schema.clone(), dialect).unwrap());
    assert!(jsonschema::is_valid(&sent, &reply), "{dialect:?}: {reply} does not fit {sent}");
    let decoded = decode(&reply.to_string(), &extractor, &framing).unwrap();
    assert_eq!((&decoded.output, decoded.repairs.len()), (answer, 0), "{dialect:?} {schema}");
    true
}

#[test]
fn an_answer_survives_each_dialects_round_trip() {
    let mut rng = Rng::with_seed(3);
    let samples = (0..300).map(|_| typed_value(&mut rng, 3));
    let translated =
        samples.flat_map(|(schema, answer)| Dialect::ALL.map(|dialect| round_trips(&schema, &answer, dialect)));
    assert!(translated.filter(|translated| *translated).count() > 1100);
}

#[test]
fn schemas_as_generators_write_them_are_translated() {
    let pydantic = json!({
        "$defs": {"Size": {"enum": ["S", "M"], "title": "Size", "type": "string"}},
        "properties": {
            "size": {"$ref": "#/$defs/Size", "description": "As labelled"},
            "old": {"allOf": [{"$ref": "#/$defs/Size"}], "default": "S"},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
        },
        "required": ["size"], "title": "Shirt", "type": "object",
    });
    let zod = json!({
        "$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "additionalProperties": false, "required": ["to", "cc"],
        "properties": {"to": {"type": "string", "format": "email", "pattern": "^(?!\\.)[a-z.]+@[a-z.]+$"}, "cc": {"$ref": "#/properties/to"}},
    });
    let typebox = json!({"type": "object", "required": ["level", "counts"], "properties": {
        "level": {"anyOf": [{"const": "P0", "type": "string"}, {"const": "P1", "type": "string"}]},
        "counts": {"type": "object", "patternProperties": {"^(.*)$": {"type": "integer"}}},
    }});
    let draft4 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "array",
        "items": {"type": ["number", "null"], "minimum": 0, "exclusiveMinimum": true}});
    let extended = json!({
        "definitions": {"base": {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}},
        "allOf": [{"$ref": "#/definitions/base"}, {"properties": {"b": {"type": "boolean"}}}],
    });
    for (schema, answer) in [
        (pydantic, json!({"size": "M", "note": null})),
        (zod, json!({"to": "a@b.se", "cc": "c@d.se"})),
        (typebox, json!({"level": "P1", "counts": {"x": 1}})),
        (draft4, json!([1.5, null])),
        (extended, json!({"a": 1, "b": true})),
    ] {
        assert!(Dialect::ALL.into_iter().all(|dialect| round_trips(&schema, &answer, dialect)), "{schema}");
    }
}

#[test]
fn recursion_is_kept_where_the_provider_takes_it() {
    let by_pointer = json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}});
    let by_id =
        json!({"$id": "Node", "type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "Node"}}}});
    for schema in [by_pointer, by_id] {
        assert!(round_trips(&schema, &json!({"kids": [{"kids": [{}]}]}), Dialect::OpenAi));
        assert_eq!(wire(schema, Dialect::Anthropic), Err(Untranslatable::Construct("recursion")));
    }
}

#[test]
fn a_refused_bound_moves_into_the_description_and_is_still_enforced() {
    let schema = json!({"age": {"type": "integer", "maximum": 130, "description": "In years"}});
    let age = |dialect| wire(schema.clone(), dialect).unwrap()["properties"]["age"].take();
    assert_eq!(age(Dialect::OpenAi), json!({"type": "integer", "maximum": 130, "description": "In years"}));
    assert_eq!(age(Dialect::Anthropic), json!({"type": "integer", "description": "In years (maximum: 130)"}));

    let extractor = extractor(json!({"schema": schema}));
    let framing = Framing::native(extractor.output_schema().unwrap(), Dialect::Anthropic, false).unwrap();
    assert!(decode(r#"{"age": 200}"#, &extractor, &framing).unwrap_err().contains("/age"));
}

#[test]
fn a_model_that_ignores_the_translation_is_still_understood() {
    for (schema, answer) in [
        (json!({"type": "array", "items": {"type": "string"}}), json!(["a"])),
        (json!({"type": "object", "additionalProperties": {"type": "number"}}), json!({"value": 2})),
        (json!({"tags": {"type": "object", "additionalProperties": {"type": "number"}}}), json!({"tags": {"a": 2}})),
    ] {
        let extractor = extractor(json!({"schema": schema}));
        let framing = Framing::native(extractor.output_schema().unwrap(), Dialect::OpenAi, false).unwrap();
        assert_eq!(decode(&answer.to_string(), &extractor, &framing).unwrap().output, answer);
    }
}

#[test]
fn a_listed_map_that_gives_one_key_two_values_is_refused() {
    let extractor = extractor(json!({"schema": {"type": "object", "additionalProperties": {"type": "number"}}}));
    let framing = Framing::native(extractor.output_schema().unwrap(), Dialect::OpenAi, false).unwrap();
    assert!(
        decode(r#"{"value": [{"key": "a", "value": 1}, {"key": "a", "value": 2}]}"#, &extractor, &framing).is_err()
    );
}

#[test]
fn more_than_a_provider_takes_is_found_before_any_call() {
    let fields = |count, field: Value| Value::Object((0..count).map(|n| (format!("f{n}"), field.clone())).collect());
    let too_many = |schema, dialect| match wire(schema, dialect) {
        Err(Untranslatable::TooMany { what, .. }) => Some(what),
        _ => None,
    };
    let optional = json!({"type": "string", "required": false});
    assert_eq!(too_many(fields(24, optional.clone()), Dialect::Anthropic), None);
    assert_eq!(too_many(fields(25, optional.clone()), Dialect::Anthropic), Some("optional properties"));
    assert_eq!(too_many(fields(17, json!({"type": ["string", "null"]})), Dialect::Anthropic), Some("unions"));
    assert_eq!(too_many(fields(101, optional.clone()), Dialect::Azure), Some("properties"));
    assert_eq!(too_many(fields(101, optional), Dialect::OpenAi), None);
    assert_eq!(wire(json!({"tags": {"type": "array"}}), Dialect::OpenAi), Err(Untranslatable::Untyped));
}

#[test]
fn the_shorthand_takes_fields_named_like_keywords() {
    for name in ["type", "properties", "items", "required", "description", "title", "enum", "const"] {
        let schema =
            Schema::new(json!({name: {"type": "string"}, "n": {"type": "number", "required": false}})).unwrap();
        assert!(schema.is_valid(&json!({name: "x"})), "{name}");
        assert!(!schema.is_valid(&json!({name: 1})) && !schema.is_valid(&json!({"n": 1})), "{name}");
    }
    let terse = Schema::new(json!({"type": "string", "age": "integer"})).unwrap();
    assert!(terse.is_valid(&json!({"type": "cat", "age": 3})));
    let nested =
        Schema::new(json!({"lines": {"type": "array", "items": {"type": "object", "properties": {"sku": "string"}}}}))
            .unwrap();
    assert!(nested.is_valid(&json!({"lines": [{"sku": "a"}]})) && !nested.is_valid(&json!({"lines": [{}]})));
}

#[test]
fn tuples_without_a_named_draft_are_enforced() {
    let pair = Schema::new(
        json!({"type": "array", "items": [{"type": "string"}, {"type": "number"}], "additionalItems": false}),
    )
    .unwrap();
    assert!(pair.is_valid(&json!(["a", 1])) && !pair.is_valid(&json!([1, "a"])));
}

#[test]
fn schemas_that_fetch_loop_or_explode_are_refused() {
    let deep = (0..100).fold(json!({}), |inner, _| json!({"type": "array", "items": inner}));
    let link = |n: usize| json!({"$ref": format!("#/$defs/d{n}")});
    let chain = |length: usize, step: &dyn Fn(usize) -> Value| {
        let definitions =
            (0..length).map(|n| (format!("d{n}"), step(n + 1))).chain([(format!("d{length}"), json!({}))]);
        json!({"$ref": "#/$defs/d0", "$defs": Value::Object(definitions.collect())})
    };
    for (schema, problem) in [
        (json!({"$ref": "https://schemas.invalid/a.json"}), "nothing is fetched"),
        (json!({"type": "object", "properties": {"a": {"$ref": "file:///etc/passwd"}}}), "nothing is fetched"),
        (json!({"$ref": "#/$defs/missing"}), "not in this schema"),
        (json!({"allOf": [{"$ref": "#"}]}), "leads back to itself"),
        (deep, "levels deep"),
        (chain(40, &|n| json!({"allOf": [link(n), link(n)]})), "written out"),
        (chain(5000, &link), "levels through"),
        (json!({"type": "object", "requierd": ["a"]}), "did you mean `required`"),
        (json!({"type": "object", "name": {"type": "string"}}), "belong under `properties`"),
        (json!({"name": {"type": "strng"}}), "did you mean `string`"),
        (json!({"name": {"type": "string", "pattern": "("}}), "not valid JSON Schema"),
    ] {
        let error = Schema::new(schema).unwrap_err();
        assert!(error.problem.contains(problem), "{error}");
    }
}

#[test]
fn a_field_named_type_beside_an_enum_is_a_field() {
    let schema = Schema::new(json!({"type": "string", "status": {"enum": ["open", "shut"]}})).unwrap();
    assert!(schema.is_valid(&json!({"type": "bug", "status": "open"})) && !schema.is_valid(&json!("bug")));
}

#[test]
fn keys_that_start_with_an_underscore_are_comments_unless_they_are_fields() {
    let source = |written| Schema::new(written).unwrap().source().clone();
    let commented =
        json!({"_note": "From the form", "_id": "string", "total": {"type": "number", "_why": "For the ledger"}});
    assert_eq!(source(commented), source(json!({"_id": "string", "total": {"type": "number"}})));
    let nullable = json!({"type": "object", "properties": {"_id": {"type": ["string", "null"]}}});
    assert_eq!(source(nullable.clone()), nullable);
    assert!(source(json!({"_id": {"type": ["string", "null"]}, "total": "number"}))["properties"].get("_id").is_some());
    let plain = json!({"type": "object", "properties": {"_id": {"const": {"_kept": 1}}}});
    let commented = json!({"_title": "x", "type": "object", "properties": {"_note": "Ids", "_id": {"const": {"_kept": 1}, "_type": "y"}}});
    assert_eq!(source(commented), plain);
}
