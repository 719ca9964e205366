use serde_json::{Map, json};
use tower_toolcall::{Definition, model::Dialect::Responses};

use super::{DIALECTS, rules, send, strictness, tool, with_x};

#[test]
fn a_union_at_the_root_is_merged_and_described() {
    let case = |kind, name: &str| json!({"properties": {"kind": {"const": kind}, name: {"type": "integer"}}, "required": ["kind", name]});
    let tool = tool(json!({"oneOf": [case("circle", "radius"), case("square", "side")]}));

    for dialect in DIALECTS {
        let sent = send(dialect, &tool);
        assert!(!sent.is_strict);
        assert_eq!(sent.schema["required"], json!(["kind"]));
        assert_eq!(sent.schema["properties"]["side"], json!({"type": "integer"}));
        assert_eq!(sent.schema["properties"]["kind"]["anyOf"][1]["enum"], json!(["square"]));
        assert_eq!(
            sent.description,
            r#"Does it. The arguments must be: one of (`kind` = "circle", `radius`) or (`kind` = "square", `side`)."#
        );
    }
}

#[test]
fn a_refusal_at_the_root_is_described() {
    let sent = send(Responses, &tool(json!({"properties": {"a": {}, "b": {}}, "not": {"required": ["a", "b"]}})));

    assert_eq!(sent.description, "Does it. The arguments must be: not (`a`, `b`).");
}

#[test]
fn older_drafts_become_2020_12() {
    let properties = json!({
        "above": {"type": "number", "minimum": 0, "exclusiveMinimum": true},
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}], "additionalItems": false},
        "name": {"$ref": "#/definitions/a%20name", "maxLength": 1, "description": "Who."},
    });
    let tool = tool(json!({
        "$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"a name": {"type": ["string", "null"]}},
        "properties": properties,
        "dependencies": {"above": ["pair"]},
    }));

    let properties = json!({
        "above": {"type": "number", "exclusiveMinimum": 0},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}], "items": {}, "maxItems": 2},
        "name": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": "Who."},
    });
    assert_eq!(
        send(Responses, &tool).schema,
        json!({"type": "object", "properties": properties, "dependentRequired": {"above": ["pair"]}})
    );
}

#[test]
fn references_are_found_by_anchor_and_by_id() {
    let inner = json!({"$id": "urn:inner", "$defs": {"n": {"type": "integer"}}, "$ref": "#/$defs/n"});
    let tool = tool(json!({
        "$defs": {"n": {"$anchor": "text", "type": "string"}, "inner": inner},
        "properties": {"a": {"$ref": "#text"}, "b": {"$ref": "urn:inner"}},
        "required": ["a", "b"],
    }));

    assert_eq!(send(Responses, &tool).schema["properties"], json!({"a": {"type": "string"}, "b": {"type": "integer"}}));
}

#[test]
fn a_doubling_chain_of_references_stays_small() {
    let link = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/d{}", n + 1)});
        (format!("d{n}"), json!({"type": "object", "properties": {"a": next, "b": next}}))
    };
    let mut definitions: Map<_, _> = (0..60).map(link).collect();
    definitions.insert("d60".into(), json!({"type": "string"}));
    let manifest = [Definition::new("f", "", json!({"$defs": definitions, "$ref": "#/$defs/d0"}))];

    for dialect in DIALECTS {
        let tools = dialect.tools_with(&manifest, true, None);
        assert_eq!(rules::check(dialect, &tools, None), Ok(()));
        assert!(tools[0].to_string().len() < 100_000);
    }
}

#[test]
fn recursion_through_the_root_stays_a_reference() {
    let tool = tool(with_x(json!({"type": "array", "items": {"$ref": "#"}})));

    assert_eq!(strictness(&tool), (true, false));
    for dialect in DIALECTS {
        let validator = jsonschema::validator_for(&send(dialect, &tool).schema).unwrap();
        assert!(validator.is_valid(&json!({"x": [{"x": [{"x": []}]}]})));
        assert!(!validator.is_valid(&json!({"x": [{"x": [{"x": 1}]}]})));
    }
}

#[test]
fn a_definition_that_was_never_registered_is_still_sent() {
    let broken =
        [json!(null), json!(false), json!({"$ref": "#"}), json!({"anyOf": 1}), with_x(json!({"$ref": "#/gone"}))];
    for (schema, dialect) in broken.iter().flat_map(|schema| DIALECTS.map(|dialect| (schema, dialect))) {
        let tools = dialect.tools_with(&[Definition::new("f", "", schema.clone())], true, None);
        assert_eq!(rules::check(dialect, &tools, None), Ok(()), "{schema}");
        assert!(!rules::is_strict(dialect, &tools[0]));
    }
}
