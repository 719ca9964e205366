//! OpenAPI 3.0's `"nullable": true`.

use serde_json::json;
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Definition, Effect, Tool, Tools, plan::ValidatePlanLayer};

use super::fixture::{accepted, echo, refused, taking, x};

#[tokio::test]
async fn the_function_gets_the_null() {
    let tool = echo(json!({"properties": {"note": {"type": "string", "nullable": true}}}));
    assert_eq!(tool.definition().parameters()["properties"]["note"], json!({"type": ["string", "null"]}));
    let reply = tool.oneshot(Call::new(Arguments::from_text(r#"{"note": null}"#))).await.unwrap();
    assert_eq!((reply.data(), reply.repairs()), (&json!({"note": null}), &[][..]));
}

#[test]
fn null_is_allowed_beside_any_keyword_and_nothing_else_changes() {
    let name = json!({"$ref": "#/components/schemas/Name"});
    for mut schema in [
        json!({"type": "string"}),
        json!({"type": ["string", "null"]}),
        json!({"type": "string", "enum": ["a"]}),
        json!({"const": "a"}),
        name.clone(),
        json!({"allOf": [name]}),
        json!({"type": "string", "anyOf": [name, {"type": "boolean"}]}),
        json!({"oneOf": [{"type": "string", "nullable": true}, {"type": "boolean", "nullable": true}]}),
        json!({"not": {"maxLength": 0}}),
    ] {
        schema["nullable"] = true.into();
        let components = json!({"schemas": {"Name": {"type": "string"}}});
        let tool = echo(json!({"properties": {"x": schema}, "components": components}));
        assert_eq!(accepted(&tool, &x("null")), json!({"x": null}), "{schema}");
        assert_eq!(accepted(&tool, &x(r#""a""#)), json!({"x": "a"}), "{schema}");
        refused(&tool, &x("[]"));
    }
    let beside = taking(json!({"allOf": [{"type": "string"}, {"nullable": true, "description": "Who."}]}));
    assert_eq!(accepted(&beside, &x("null")), json!({"x": null}));
}

#[test]
fn it_holds_at_any_depth_and_wherever_a_reference_leads() {
    let text = json!({"type": "string", "nullable": true});
    let row = json!({"properties": {"a": text}, "additionalProperties": {"items": text}});
    let tool = echo(json!({
        "properties": {"rows": {"items": {"$ref": "#/components/schemas/Row"}}},
        "components": {"schemas": {"Row": row}},
    }));
    let given = json!({"rows": [{"a": null, "b": [null]}]});
    assert_eq!(accepted(&tool, &given.to_string()), given);
}

#[test]
fn a_reference_into_a_nullable_union_still_finds_its_branch() {
    let either = json!({"anyOf": [{"type": "boolean"}, {"type": "integer"}], "nullable": true});
    let tool = echo(json!({"properties": {"a b": either, "x": {"$ref": "#/properties/a%20b/anyOf/1"}}}));
    assert_eq!(accepted(&tool, &x("1")), json!({"x": 1}));
    refused(&tool, &x("true"));
}

#[test]
fn the_word_means_nothing_where_it_is_not_a_keyword_or_is_false() {
    let flag = json!({"nullable": true, "type": "text"});
    let tool = echo(json!({"properties": {"nullable": true, "type": {"const": flag}}, "nullable": true}));
    let given = json!({"nullable": 1, "type": flag});
    assert_eq!(accepted(&tool, &given.to_string()), given);
    assert_eq!(accepted(&tool, "null"), json!({}));
    refused(&taking(json!({"type": "string", "nullable": false})), &x("null"));
}

#[tokio::test]
async fn a_plan_knows_that_a_result_may_be_null() {
    for nullable in [true, false] {
        let returns = json!({"properties": {"note": {"type": "string", "nullable": nullable}}});
        let give = Definition::new("give", "Gives.", json!({})).with_effect(Effect::ReadOnly).with_returns(returns);
        let tools =
            Tools::new().tool(Tool::from_fn(give, |_, _| async { Ok(()) })).tool(taking(json!({"type": "null"})));
        let steps = json!([
            {"id": "g", "function": "give"},
            {"id": "e", "function": "echo", "arguments": {"x": {"$from": "g/note"}}},
        ]);
        let plan = json!({"steps": steps}).to_string().parse().unwrap();
        assert_eq!(ValidatePlanLayer::new(tools).check(Call::new(plan)).await.is_ok(), nullable);
    }
}
