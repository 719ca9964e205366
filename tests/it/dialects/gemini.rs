//! Gemini's few keywords.

use serde_json::{Value, json};
use tower_toolcall::model::Dialect::Gemini;

use super::{rules, send, tool, with_x};

fn x_as_sent(x: Value) -> Value {
    send(Gemini, &tool(with_x(x))).schema["properties"]["x"].take()
}

#[test]
fn a_keyword_that_it_lacks_is_said_in_words() {
    for (x, sent) in [
        (json!({"type": "integer", "maximum": 9}), json!({"type": "integer", "maximum": 9})),
        (json!({"const": "a"}), json!({"type": "string", "enum": ["a"]})),
        (json!({"const": true}), json!({"type": "boolean", "description": "One of [true]."})),
        (
            json!({"type": "string", "description": "A code.", "maxLength": 3, "pattern": "^a"}),
            json!({"type": "string", "description": "A code. At most 3 characters. Matches the regular expression `^a`."}),
        ),
        (
            json!({"type": "string", "not": {"enum": ["a"]}}),
            json!({"type": "string", "description": r#"Also fits the JSON Schema {"not":{"enum":["a"],"type":"string"}}."#}),
        ),
    ] {
        assert_eq!(x_as_sent(x), sent);
    }
}

#[test]
fn an_object_is_not_closed_to_the_properties_that_its_patterns_allow() {
    let x = json!({"type": "object", "patternProperties": {"^a": {"type": "integer"}}, "additionalProperties": false});
    assert!(jsonschema::is_valid(&x_as_sent(x.clone()), &json!({"a1": 1})));
    assert_eq!(Gemini.output_schema(&with_x(x)), None);
}

#[test]
fn a_cycle_passes_through_an_optional_property_and_allows_what_it_did() {
    let node = json!({"$ref": "#/$defs/node", "description": "A node."});
    let parent = json!({"type": "object", "properties": {"children": {"type": "array", "items": node}}, "required": ["children"]});
    let lists = json!({"anyOf": [{"type": "integer"}, {"type": "array", "items": node}]});
    for (definition, x) in
        [(parent, json!({"children": [{"children": [{"children": []}]}]})), (lists, json!([[[1]], 2]))]
    {
        let mut schema = with_x(node.clone());
        schema["$defs"] = json!({"node": definition});
        let output = Gemini.output_schema(&schema).unwrap();
        assert_eq!(rules::check(Gemini, &[], Some(&output)), Ok(()));
        for sent in [send(Gemini, &tool(schema)).schema, output] {
            assert!(jsonschema::is_valid(&sent, &json!({"x": x})) && !jsonschema::is_valid(&sent, &json!({"x": "a"})));
        }
    }

    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}, "required": ["next"]});
    let endless = json!({"$ref": "#/$defs/node", "$defs": {"node": node}});
    assert_eq!(rules::check(Gemini, &[], Some(&endless)), Err("a cycle through required properties".into()));
}
