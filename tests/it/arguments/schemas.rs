//! Schemas that are given at run time.

use serde_json::{Value, json};
use tower_toolcall::{Call, Definition, DefinitionError, Error, Reply, Tool};

use super::fixture::{accepted, echo, refused_at, taking, x};

fn register(schema: Value) -> Result<Tool, DefinitionError> {
    let function = tower::service_fn(|_: Call| async { Ok::<_, Error>(Reply::new(Value::Null)) });
    Tool::try_new(Definition::new("f", "Does nothing.", schema), function)
}

#[test]
fn an_unusable_schema_is_refused_when_it_is_registered() {
    let of_x = |schema| json!({"properties": {"x": schema}});
    let schemas = [
        json!(true),
        json!({"type": "array"}),
        json!({"required": "x"}),
        of_x(json!({"type": "int"})),
        of_x(json!({"pattern": "("})),
        of_x(json!({"$ref": "#/$defs/absent"})),
        of_x(json!({"$ref": "other.json"})),
        of_x(json!({"$ref": "urn:example:other"})),
        json!({"$ref": "#"}),
        json!({"anyOf": [{"required": ["x"]}, {"$ref": "#"}]}),
        json!({"not": {"$ref": "#"}}),
        json!({"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"allOf": [{"$ref": "#/$defs/a"}]}}, "$ref": "#/$defs/a"}),
    ];
    for schema in schemas {
        assert!(matches!(register(schema.clone()), Err(DefinitionError::Schema { .. })), "{schema}");
    }
}

#[tokio::test]
async fn a_reference_is_never_fetched() {
    let server = wiremock::MockServer::start().await;
    assert!(register(json!({"properties": {"x": {"$ref": server.uri()}}})).is_err());
    assert!(server.received_requests().await.unwrap().is_empty());
}

#[test]
fn only_the_top_level_is_closed_and_the_model_is_shown_that() {
    let tool = taking(json!({"properties": {"a": {}}}));
    assert_eq!(tool.definition().parameters()["additionalProperties"], false);
    assert_eq!(refused_at(&tool, r#"{"x": {"b": 1}, "y": 1}"#), ["/y"]);
}

#[test]
fn a_schema_that_may_mean_other_properties_stays_open() {
    let others = [
        ("additionalProperties", json!(true)),
        ("allOf", json!([{}])),
        ("patternProperties", json!({"^z": {}})),
        ("required", json!(["y"])),
        ("dependentRequired", json!({"x": ["y"]})),
        ("dependentSchemas", json!({"x": {"required": ["y"]}})),
    ];
    for (keyword, value) in others {
        let tool = echo(json!({"properties": {"x": {}}, keyword: value}));
        assert_eq!(accepted(&tool, r#"{"x": 1, "y": 2}"#), json!({"x": 1, "y": 2}), "{keyword}");
    }
}

#[test]
fn a_format_is_not_asserted() {
    assert_eq!(accepted(&taking(json!({"format": "date"})), &x(r#""soon""#)), json!({"x": "soon"}));
}
