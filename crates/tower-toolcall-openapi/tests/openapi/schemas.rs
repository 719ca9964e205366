use serde_json::{Value, json};
use tower_toolcall::model::Dialect;

use crate::support::*;

fn to(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn taking(schema: Value, schemas: Value) -> tower_toolcall_openapi::OpenApi {
    with_schemas("post", "/", with_body("application/json", json!({"schema": schema})), schemas)
}

/// Repairs are off, so that this is what the schema itself says.
#[track_caller]
fn assert_takes(api: &Api, fitting: &[Value], others: &[Value]) {
    let tool = api.tools.get("op").unwrap().clone().strict();
    for (body, fits) in fitting.iter().map(|body| (body, true)).chain(others.iter().map(|body| (body, false))) {
        assert_eq!(tool.check(json!({"body": body}).into()).is_ok(), fits, "{body} for {}", api.schema());
    }
    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini, Dialect::Mcp] {
        let sent = dialect.tools(&api.tools.manifest())[0].to_string();
        assert!(
            ["nullable\"", "discriminator", "\"example\"", "#/components"].iter().all(|it| !sent.contains(it)),
            "{sent}"
        );
    }
}

#[test]
fn a_cycle_stays_a_reference_and_is_checked_at_any_depth() {
    let schemas = json!({
        "Folder": {"type": "object", "properties": {"files": {"type": "array", "items": to("File")}, "$ref": {"type": "integer"}}},
        "File": {"type": "object", "properties": {"parent": {"allOf": [to("Folder")], "nullable": true}}},
        "Unused": {"properties": {"next": to("Unused")}},
    });
    let api = Api::new(taking(to("Folder"), schemas));
    assert_eq!(Vec::from_iter(api.schema()["$defs"].as_object().unwrap().keys()), ["Folder"]);
    let nested = |leaf| (0..5).fold(leaf, |inner, _| json!({"files": [{"parent": inner}]}));
    assert_takes(&api, &[nested(json!({"$ref": 1})), nested(json!(null))], &[nested(json!({"$ref": "x"}))]);
}

#[test]
fn the_keywords_of_3_0_keep_their_meaning() {
    let properties = json!({
        "note": {"type": "string", "nullable": true, "enum": ["a"], "example": "a"},
        "price": {"type": "number", "minimum": 0, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false},
    });
    let api = Api::new(taking(json!({"properties": properties}), json!({})));
    assert_takes(&api, &[json!({"note": null, "price": 9})], &[json!({"price": 0}), json!({"note": "b"}), json!(1)]);
    assert_eq!(api.schema()["properties"]["body"]["properties"]["note"]["examples"], json!(["a"]));
}

#[test]
fn all_of_is_one_object_without_its_read_only_properties() {
    let schemas = json!({
        "Id": {"type": "string", "readOnly": true},
        "Base": {"additionalProperties": false, "properties": {"id": to("Id"), "n": {"type": "number", "maximum": 5}}},
    });
    let more = json!({"required": ["id", "name"], "properties": {"name": {"type": "string"}, "n": {"type": "integer", "maximum": 9}}});
    let api = Api::new(taking(json!({"allOf": [to("Base"), more]}), schemas));
    let others =
        [json!({}), json!({"name": "a", "id": "1"}), json!({"name": "a", "n": 6}), json!({"name": "a", "n": 0.5})];
    assert_takes(&api, &[json!({"name": "a", "n": 5})], &others);
}

#[test]
fn a_discriminator_picks_the_branch() {
    let pet = |more: Value| json!({"allOf": [to("Pet"), {"properties": more}]});
    let discriminator = json!({"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat", "Dog": "Dog"}});
    let parent = json!({"type": "object", "properties": {"kind": {"type": "string"}}, "discriminator": discriminator});
    let mut listing = parent.clone();
    listing["oneOf"] = json!([to("Cat"), to("Dog")]);
    for parent in [parent, listing] {
        let schemas = json!({"Pet": parent, "Cat": pet(json!({"lives": {"maximum": 9}})), "Dog": pet(json!({}))});
        let fitting = [json!({"kind": "cat", "lives": 9}), json!({"kind": "Dog", "lives": 10})];
        let others = [json!({"kind": "cat", "lives": 10}), json!({"kind": "fish"}), json!({})];
        assert_takes(&Api::new(taking(to("Pet"), schemas.clone())), &fitting, &others);
        assert_takes(&Api::new(taking(to("Cat"), schemas)), &fitting[..1], &others[..1]);
    }
}

#[test]
fn common_slips_are_read_as_they_were_meant() {
    for (schema, fitting, other) in [
        (json!({"type": "int", "maximum": "5"}), json!(5), json!(6)),
        (json!({"type": "String", "enum": [1, true]}), json!("1"), json!(1)),
        (json!({"type": "integer", "enum": ["1"], "default": "x"}), json!(1), json!(2)),
        (json!({"type": "array", "items": {"type": "string"}, "enum": ["a"]}), json!(["a"]), json!(["b"])),
        (json!({"type": "array", "items": [{"type": "integer"}], "minItems": -1}), json!([1, 2]), json!([1, "a"])),
        (json!({"properties": {"a": {"required": true}}, "required": false}), json!({"a": 1}), json!({})),
        (json!({"type": "string", "pattern": "(unclosed", "enum": [], "description": 7}), json!("a"), json!(1)),
        (json!({"type": "string", "pattern": "/^a+$/"}), json!("aa"), json!("b")),
        (json!({"type": "string", "x-nullable": true, "$id": "urn:a", "$schema": "b"}), json!(null), json!(1)),
        (json!({"oneOf": [{"type": "string"}, {"type": "string"}]}), json!("a"), json!(1)),
        (json!({"$ref": "#/definitions/Text"}), json!("a"), json!(1)),
        (json!({"properties": to("Map")}), json!({"a": "b"}), json!({"a": 1})),
        (to("Loop"), json!("a"), json!(1)),
    ] {
        let schemas = json!({"Text": {"type": "string"}, "Map": {"a": to("Text")}, "Loop": {"type": "string", "allOf": [to("Loop")]}});
        assert_takes(&Api::new(taking(schema, schemas)), &[fitting], &[other]);
    }
}

#[test]
fn a_large_schema_loses_its_words_before_its_checks() {
    let field = json!({"type": "integer", "maximum": 5, "description": "Many words about it. ".repeat(25)});
    let fields: Value = (0..200).map(|n| (format!("f{n}"), field.clone())).collect();
    let api = Api::new(taking(json!({"properties": {"inner": {"properties": fields}}}), json!({})));
    assert!(api.schema().to_string().len() < 32 * 1024);
    assert_takes(&api, &[json!({"inner": {"f199": 5}})], &[json!({"inner": {"f199": 6}})]);
}

#[test]
fn a_schema_that_multiplies_is_shared_or_else_cut() {
    let level = |n: usize| {
        let next = json!({"oneOf": [to(&format!("L{}", n + 1)), {"required": ["z"], "type": "object"}]});
        json!({"type": "object", "properties": {"a": next, "b": next, "c": next, "n": {"maximum": 5}}, "required": ["n"]})
    };
    let deep = |n: u8| (0..12).fold(json!({"n": n}), |inner, _| json!({"a": inner, "n": 1}));
    for (levels, is_cut) in [(30, false), (600, true)] {
        let schemas = (0..=levels).map(|n| (format!("L{n}"), if n < levels { level(n) } else { json!({}) }));
        let api = Api::new(taking(to("L0"), schemas.collect()));
        assert!(api.schema().to_string().len() < 40 * 1024, "{}", api.schema().to_string().len());
        assert_takes(&api, &[deep(1)], &[json!({"n": 1, "a": {"n": 6}})]);
        assert_eq!(api.tools.get("op").unwrap().check(json!({"body": deep(6)}).into()).is_ok(), is_cut);
    }
}

#[test]
fn a_branch_in_a_cycle_keeps_its_own_tag() {
    let schemas = json!({
        "Term": {"oneOf": [to("Sum"), to("One")], "discriminator": {"propertyName": "op"}},
        "Sum": {"properties": {"op": {"enum": ["+"]}, "of": {"items": to("Term")}}},
        "One": {"properties": {"op": {"enum": ["1"]}}},
    });
    let sum = |op: &str| json!({"op": "+", "of": [{"op": op, "of": [{"op": "1"}]}]});
    assert_takes(&Api::new(taking(to("Sum"), schemas)), &[sum("+")], &[sum("Sum")]);
}

#[test]
fn a_one_of_is_strict_unless_a_branch_could_never_be_used() {
    let subtype =
        |own: &str| json!({"required": ["kind"], "properties": {"kind": {"type": "string"}, own: {"type": "integer"}}});
    let text = |format: &str| json!({"type": "string", "format": format});
    for (branches, fitting, other) in [
        (json!([subtype("lives"), subtype("tricks")]), json!({"kind": "cat", "lives": 9}), json!({"lives": 9})),
        (json!([text("ipv4"), text("ipv6")]), json!("::1"), json!(1)),
        (json!([{"type": "integer"}, {"type": "number"}]), json!(1), json!("a")),
        (json!([{"required": ["a"]}, {"required": ["b"]}]), json!({"a": 1}), json!({"a": 1, "b": 1})),
    ] {
        assert_takes(&Api::new(taking(json!({"oneOf": branches}), json!({}))), &[fitting], &[other]);
    }
}

#[test]
fn each_condition_of_an_all_of_keeps_its_own_branches() {
    let has = |name: &str| json!({"required": [name]});
    let parts = json!([{"if": has("a"), "then": has("x")}, {"if": has("b"), "then": has("x"), "else": has("z")}]);
    let api = Api::new(taking(json!({"allOf": parts}), json!({})));
    assert_takes(&api, &[json!({"b": 1, "x": 1}), json!({"z": 1})], &[json!({"b": 1, "z": 1}), json!({})]);
}
