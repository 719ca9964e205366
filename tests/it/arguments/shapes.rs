//! Repair through enums, unions, maps, tuples and references.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_toolcall::{Tools, tool};

use super::fixture::{accepted, echo, refused, refused_at, taking, told, x};

#[derive(Serialize, Deserialize, JsonSchema)]
enum External {
    Stop,
    Wait(u8),
    Move { by: i8 },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
enum Internal {
    Stop,
    Move { by: i8 },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", content = "with")]
enum Adjacent {
    Stop,
    Wait(u8),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
enum Untagged {
    Count(u8),
    Range { from: u8, to: u8 },
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    size: u8,
    children: Vec<Tree>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct All {
    external: Vec<External>,
    internal: Vec<Internal>,
    adjacent: Vec<Adjacent>,
    untagged: Vec<Untagged>,
    map: BTreeMap<String, bool>,
    pair: (u8, String),
    tree: Option<Tree>,
}

/// Repeats its arguments.
#[tool(read_only)]
async fn all(#[args] all: All) -> All {
    all
}

#[tokio::test]
async fn every_shape_of_rust_type_is_repaired() {
    let given = json!({
        "external": ["stop", {"wait": "3"}, {"Move": {"By": "-1"}}],
        "internal": [{"type": "STOP"}, {"Type": "move", "by": "2"}],
        "adjacent": [{"type": "stop"}, {"type": "Wait", "with": "4"}],
        "untagged": ["5", {"from": "1", "to": 2.0}],
        "map": {"Some Key": "True"},
        "pair": ["1", 2],
        "tree": {"size": "1", "children": [r#"{"size": "2", "children": "[]"}"#]},
    });
    let meant = json!({
        "external": ["Stop", {"Wait": 3}, {"Move": {"by": -1}}],
        "internal": [{"type": "Stop"}, {"type": "Move", "by": 2}],
        "adjacent": [{"type": "Stop"}, {"type": "Wait", "with": 4}],
        "untagged": [5, {"from": 1, "to": 2}],
        "map": {"Some Key": true},
        "pair": [1, "2"],
        "tree": {"size": 1, "children": [{"size": 2, "children": []}]},
    });
    let tools = Tools::new().tool(all::tool()).tool(echo(all::tool().definition().parameters().clone()));
    for name in ["all", "echo"] {
        assert_eq!(tools.invoke::<Value>(name, &given).await.unwrap().into_data(), meant);
    }
}

#[test]
fn a_union_is_repaired_only_if_it_has_one_reading() {
    let holding = |kind| json!({"type": "array", "items": {"type": kind}});
    let lists = taking(json!({"anyOf": [holding("integer"), holding("string")]}));
    assert_eq!(accepted(&lists, &x(r#"["1"]"#)), json!({"x": ["1"]}));
    assert_eq!(accepted(&lists, &x(r#"[1, "a"]"#)), json!({"x": ["1", "a"]}));
    assert!(told(&lists, &x(r#"[1, "2"]"#)).contains("more than one way"));

    let agreeing = taking(json!({"anyOf": [{"type": "integer"}, {"type": "number"}]}));
    assert_eq!(accepted(&agreeing, &x(r#""3""#)), json!({"x": 3}));
}

#[test]
fn a_branch_with_two_readings_does_not_hand_the_value_to_another() {
    let (twins, third) = (json!({"enum": ["a_b", "a-b"], "minLength": 1}), json!({"enum": ["ab"], "minLength": 1}));
    let nested = json!({"anyOf": [{"const": "a_b", "minLength": 1}, {"const": "a-b"}]});
    for first in [twins.clone(), nested, json!({"anyOf": [{"type": "integer"}, twins], "minLength": 1})] {
        let tool = taking(json!({"anyOf": [first, third]}));
        refused(&tool, &x(r#""AB""#));
        assert_eq!(accepted(&tool, r#"{"X": "ab"}"#), json!({"x": "ab"}));
    }
    refused(&taking(json!({"anyOf": [{"items": twins}, {"items": third}]})), &x(r#"["AB"]"#));
}

#[test]
fn repairs_combine_and_a_sign_is_no_separator() {
    assert_eq!(accepted(&taking(json!({"enum": ["True", "False"]})), &x("true")), json!({"x": "True"}));
    refused(&taking(json!({"enum": ["-1", "1.5"]})), &x(r#""1""#));
    refused(&taking(json!({"enum": ["-1", "1.5"]})), &x("15"));
}

#[test]
fn a_repaired_value_must_still_pass_the_whole_schema() {
    refused(&taking(json!({"items": {"type": "integer"}, "uniqueItems": true})), &x(r#"[1, "1"]"#));
    refused(&taking(json!({"type": "integer", "not": {"const": 3}})), &x(r#""3""#));
    refused(&taking(json!({"oneOf": [{"type": "integer"}, {"type": "number"}]})), &x(r#""3""#));
}

#[test]
fn references_and_tuples_are_followed_in_each_draft() {
    let pair = json!([{"$ref": "#/definitions/small"}, {"type": "string"}]);
    let old = |small: Value| json!({"definitions": {"small": small}, "properties": {"x": {"items": pair, "additionalItems": false}}});
    let mut draft7 = old(json!({"type": "integer", "exclusiveMaximum": 5}));
    draft7["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    let undeclared = old(json!({"type": "integer", "maximum": 5, "exclusiveMaximum": true}));
    let mut draft4 = undeclared.clone();
    draft4["$schema"] = "http://json-schema.org/draft-04/schema#".into();
    let current = json!({
        "$defs": {"small": {"allOf": [{"type": "integer"}, {"exclusiveMaximum": 5}]}},
        "properties": {"x": {"prefixItems": [{"$ref": "#/$defs/small"}, {"type": "string"}], "items": false}},
    });
    for tool in [draft4, undeclared, draft7, current].map(echo) {
        assert_eq!(accepted(&tool, &x(r#"["4", 2]"#)), json!({"x": [4, "2"]}));
        assert_eq!(accepted(&tool, &x(r#"[4.0, "a"]"#)), json!({"x": [4, "a"]}));
        assert_eq!(refused_at(&tool, &x(r#"["5", "a", 1]"#)), ["/x/0", "/x/2"]);
    }
}

/// Were any of these to take a step for each path through the unions, the test would never end.
#[test]
fn a_deep_recursive_union_is_not_exponential() {
    let node = json!({"$ref": "#/$defs/node"});
    let wrapper =
        |tag| json!({"type": "object", "properties": {"arg": node, "op": {"const": tag}}, "required": ["arg", "op"]});
    let leaf = json!({"type": "integer", "not": {"const": 13}});
    let nested = |leaf: Value| json!({"x": (0..60).fold(leaf, |arg, _| json!({"arg": arg, "op": "c"}))});
    for union in ["anyOf", "oneOf"] {
        let branches = json!([wrapper("a"), wrapper("b"), wrapper("c"), leaf]);
        let tool = echo(json!({"$defs": {"node": {union: branches}}, "properties": {"x": node}}));
        for given in [json!(1), json!("1"), json!(1.0)] {
            assert_eq!(accepted(&tool, &nested(given).to_string()), nested(json!(1)));
        }
        assert_eq!(refused_at(&tool, &nested(json!("one")).to_string()), [format!("/x{}", "/arg".repeat(60))]);
        assert!(told(&tool, &nested(json!(13)).to_string()).contains("too deeply nested to say where"));
        assert_eq!(refused_at(&tool, &x(r#"{"arg": 13, "op": "c"}"#)), ["/x/arg"]);
    }
}
