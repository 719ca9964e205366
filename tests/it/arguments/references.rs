//! The validator, repair, the dialects and the lint all follow a `$ref` to the same place.

use serde_json::json;
use tower_toolcall::{Tools, model::Dialect, schema::References};
use tower_toolcall_test::{FindingKind, lint};

use super::fixture::{accepted, echo, x};

#[test]
fn every_way_to_refer_leads_to_the_same_subschema() {
    let count = |key: &str, name: &str| json!({key: name, "type": "integer", "description": "How many."});
    let other = json!({"$id": "urn:other", "$defs": {"n": {"$anchor": "n", "type": "boolean"}}});
    let relative = json!({"$id": "parts/list.json", "$ref": "count.json", "description": "How many."});
    for (reference, definitions) in [
        ("#/$defs/a%20b~1c", json!({"a b/c": count("$comment", "")})),
        ("#n", json!({"a": other, "b": count("$anchor", "n"), "c": {"$id": "urn:c", "$anchor": "n"}})),
        ("https://example.com/count.json", json!({"a": count("$id", "count.json")})),
        ("parts/list.json", json!({"a": relative, "b": count("$id", "parts/count.json")})),
    ] {
        let properties = json!({"x": {"$ref": reference}});
        let tool = echo(json!({"$id": "https://example.com/f.json", "properties": properties, "$defs": definitions}));
        assert_eq!(accepted(&tool, &x(r#""3""#)), json!({"x": 3}), "{reference}");
        let sent = Dialect::Mcp.tools(std::slice::from_ref(tool.definition()));
        assert_eq!(sent[0]["inputSchema"]["properties"]["x"]["type"], "integer", "{reference}");
        let findings = lint(&Tools::new().tool(tool), Dialect::Anthropic);
        assert!(findings.iter().all(|finding| finding.kind != FindingKind::Undescribed), "{findings:?}");
    }
}

#[test]
fn a_reference_that_leads_nowhere_spoils_no_other() {
    for dialect in ["https://json-schema.org/draft/2020-12/schema", "https://example.com/own-dialect"] {
        for lost in ["#/gone", "#gone", "other.json#/a/b", "http://json-schema.org/draft-07/schema#"] {
            let schema =
                json!({"$schema": dialect, "allOf": [{"$ref": lost}, {"$ref": "#/$defs/a"}], "$defs": {"a": {}}});
            let references = References::new(&schema);
            assert_eq!(references.target(&schema["allOf"][0]), None, "{lost}");
            assert_eq!(references.target(&schema["allOf"][1]), Some(&json!({})), "{lost} in {dialect}");
        }
    }
}

#[test]
fn a_schema_with_a_malformed_uri_has_no_targets() {
    let schema = json!({"allOf": [{"$ref": "not a uri"}, {"$ref": "#/$defs/a"}], "$defs": {"a": {}}});
    assert_eq!(References::new(&schema).target(&schema["allOf"][1]), None);
}
