use serde_json::json;

use super::{Effort, Extractor, ModelChoice};
use crate::{Document, Job};

fn parse(text: &str) -> Extractor {
    Extractor::parse(text, Some("stem")).unwrap()
}

#[test]
fn spelling_and_layout_do_not_change_the_version() {
    let yaml = parse("prompt: Find the city.\noutputRetries: 1\nschema:\n  city: {type: string}\n");
    let json =
        parse(r#"{"outputSchema": {"city": {"type": "string"}}, "maxRetries": 1, "systemPrompt": "Find the city."}"#);
    assert_eq!(yaml.reference(), json.reference());
    assert_eq!(yaml.reference().id, "stem");
    assert_ne!(yaml.reference(), parse("prompt: Find the town.\noutputRetries: 1\nschema: {city: string}").reference());
    assert_eq!(Extractor::from_value(yaml.definition().to_value(), None).unwrap().reference(), yaml.reference());
}

#[test]
fn the_version_of_a_stored_extractor_never_changes() {
    assert_eq!(parse("prompt: Find the city.\nschema: {city: string}").reference().version, "636c18ee8e118b6d");
}

#[test]
fn yaml_words_and_codes_stay_text() {
    let extractor = parse("schema:\n  country: {enum: [no, se, on, 007]}");
    assert_eq!(
        extractor.output_schema().unwrap().source()["properties"]["country"]["enum"],
        json!(["no", "se", "on", "007"])
    );
}

#[test]
fn a_drover_spec_loads_as_it_stands() {
    let extractor = parse(
        r#"{"id": "parcel", "description": "Route a parcel.", "systemPrompt": "Route it.", "tools": [], "outputRetries": 2,
            "model": {"name": "openai/gpt-5-mini", "reasoning": "low", "temperature": 0, "cacheRetention": "long"},
            "inputSchema": {"type": "object", "required": ["label"], "properties": {"label": {"type": "string"}}},
            "outputSchema": {"type": "object", "properties": {"lane": {"anyOf": [{"const": "air"}, {"const": "sea"}]}}},
            "quota": {"maxTurns": 2}}"#,
    );
    let definition = extractor.definition();
    assert_eq!(
        (definition.max_retries, definition.quota.max_turns, definition.model.first().reasoning),
        (2, Some(2), Some(Effort::Low))
    );
}

#[test]
fn a_minded_flow_node_loads_as_it_stands() {
    let bare = parse("- id: findPet\n  type: tool\n  toolName: minded-extraction\n  prompt: Find the pet's name\n");
    assert_eq!((bare.reference().id.as_str(), bare.output_schema().is_none()), ("findPet", true));

    let full = parse(
        "- name: Find pet\n  type: tool\n  toolName: minded-extraction\n  parameters:\n    content: '{state.memory.letter}'\n    \
         schema: {pet: {type: string}, age: {type: number, required: false}}\n    systemPrompt: Find the pet\n    maxRetries: 1\n",
    );
    assert!(full.output_schema().unwrap().is_valid(&json!({"pet": "Rex"})));
    assert_eq!(full.definition().max_retries, 1);
    assert!(full.notes()[0].contains("`content`"));
}

#[test]
fn only_a_known_effort_is_split_from_a_model_name() {
    for (text, name, effort) in [
        ("mini:high", "mini", Some(Effort::High)),
        ("mine:llama3:8b", "mine:llama3:8b", None),
        ("a:b:xhigh", "a:b", Some(Effort::XHigh)),
    ] {
        let choice = ModelChoice::from(text);
        assert_eq!((choice.name.as_str(), choice.reasoning), (name, effort));
    }
}

#[test]
fn a_bad_extractor_is_refused_with_its_key_and_the_fix() {
    for (text, key, fix) in [
        ("promt: x", "promt", "did you mean `prompt`"),
        ("prompt: x\nquota: {maxturns: 1}", "quota.maxturns", "did you mean `maxTurns`"),
        ("prompt: x\nsystemPrompt: y", "prompt", "keep one"),
        ("prompt: x\nmaxRetries: many", "maxRetries", "expected u32"),
        ("prompt: x\nmaxRetries: 500", "maxRetries", "at most"),
        ("prompt: x\nquota: {maxCostUsd: -1}", "quota.maxCostUsd", "above zero"),
        ("prompt: x\nmodel: {name: a, reasoning: hard}", "model", "`high`"),
        ("prompt: x\ntools: [grep]", "tools", "no tools"),
        ("prompt: 'Hello {{ inptu.name }}'", "systemPrompt", "{{ input.field }}"),
        ("description: nothing to do", "outputSchema", "systemPrompt"),
        ("schema: {a: {type: text}}", "outputSchema.a.type", "string"),
        ("schema: {a: string}\ndefaultValue: {a: 1}", "defaultValue", "/a"),
        ("schema: {a: string}\nexamples: [{input: x, output: {}}]", "examples[0].output", "required"),
        ("prompt: x\nprompt: y", "", "duplicate"),
        ("", "", "mapping"),
    ] {
        let error = Extractor::parse(text, None).unwrap_err();
        assert_eq!(error.key, key, "{error}");
        assert!(error.problem.contains(fix), "{error}");
    }
}

#[test]
fn placeholders_are_filled_once_and_a_documents_text_is_not_evaluated() {
    let extractor = parse(r#"prompt: 'To {{ input.to[1] }} in {{metadata.lang}}, no. {{ input.n }}; like {{"a": 1}}'"#);
    let input =
        crate::ExactJson::parse(r#"{"to": ["x", "{{ metadata.secret }}"], "n": 123456789012345678901}"#).unwrap();
    let job = Job::new(None, Document::Input(input), Some(json!({"lang": "sv", "secret": "s"}).into()));
    assert_eq!(
        extractor.instructions(&job).unwrap(),
        r#"To {{ metadata.secret }} in sv, no. 123456789012345678901; like {{"a": 1}}"#
    );
    assert!(extractor.instructions(&"text".into()).unwrap_err().contains("`input.to[1]`"));
}

#[test]
fn a_rule_with_a_function_that_does_not_exist_is_refused() {
    let with_rule =
        |rule: &str| Extractor::parse(&format!("schema: {{a: string, n: {{type: array}}}}\nrules: [{rule:?}]"), None);
    assert!(with_rule("a.substring(1) == ''").unwrap_err().to_string().contains("no function `substring`"));
    for rule in [
        "size(a) > 1 && a.size() < 9 && a.matches('^x') && a.startsWith('x') && a.contains('y')",
        "a in ['x'] || has(output.a) || n.exists(x, x > 1) || n.all(x, near(abs(x), sum(n))) || n[0] == -1",
        "double(a) > 1.0 ? string(int(a)) == a : type(a) == type('')",
    ] {
        with_rule(rule).unwrap();
    }
}
