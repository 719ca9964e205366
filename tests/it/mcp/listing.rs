use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Effect, Tools, tool};

use super::fixture::{Wire, one, request};
use crate::support::{Act, Upstream};

#[derive(Debug, Deserialize, JsonSchema)]
struct Stop {
    city: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Pace {
    Slow,
    Fast,
}

#[derive(Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[derive(Deserialize, JsonSchema)]
struct Instant(#[schemars(extend("format" = "date-time"))] String);

/// Plans a trip.
#[tool(writes)]
async fn trip(stops: Vec<Stop>, note: Option<String>, pace: Option<Pace>, scenic: Option<bool>) -> String {
    format!("{} {note:?} {pace:?} {scenic:?}", stops[0].city)
}

/// Measures.
#[tool(read_only)]
async fn measure(id: u64, count: usize, ratio: f64, at: Instant, format: String) -> String {
    format!("{id} {count} {ratio} {} {format}", at.0)
}

/// Counts a tree's children.
#[tool(read_only)]
async fn count(tree: Tree) -> usize {
    tree.children.len()
}

/// Greets.
#[tool(read_only)]
async fn greet() -> String {
    "Hello".into()
}

fn has_plain_types(schema: &Value) -> bool {
    let properties = schema["properties"].as_object().into_iter().flat_map(|all| all.values());
    schema["type"].is_string()
        && ["$ref", "anyOf", "nullable"].iter().all(|keyword| schema.get(keyword).is_none())
        && properties.chain(schema.get("items")).all(has_plain_types)
}

#[tokio::test]
async fn an_optional_parameter_has_its_plain_type_and_still_takes_null() {
    let mut wire = Wire::to(one(trip::tool()));
    let schema = &wire.list().await["tools"][0]["inputSchema"];
    assert_eq!(schema["properties"]["note"], json!({"type": "string"}));
    assert_eq!(schema["required"], json!(["stops"]));

    let result = wire.call("trip", json!({"stops": [{"city": "Oslo"}], "note": null, "pace": null})).await;
    assert_eq!(result["content"][0]["text"], "Oslo None None None");
}

#[tokio::test]
async fn every_node_has_a_type_and_no_reference() {
    let schema = &Wire::to(one(trip::tool())).list().await["tools"][0]["inputSchema"];
    assert!(has_plain_types(schema), "{schema}");
    assert_eq!(schema["properties"]["pace"]["enum"], json!(["Slow", "Fast"]));
}

#[tokio::test]
async fn a_recursive_type_ends_in_a_reference_that_resolves() {
    let schema = &Wire::to(one(count::tool())).list().await["tools"][0]["inputSchema"];
    let validator = jsonschema::validator_for(schema).unwrap();
    let nested = |leaf| json!({"tree": {"children": [{"children": [{"children": [{"children": leaf}]}]}]}});
    assert!(validator.is_valid(&nested(json!([]))));
    assert!(!validator.is_valid(&nested(json!(1))));
}

#[tokio::test]
async fn only_numeric_formats_are_left_out() {
    let properties = &Wire::to(one(measure::tool())).list().await["tools"][0]["inputSchema"]["properties"];
    for name in ["id", "count", "ratio"] {
        assert!(properties[name]["type"].is_string() && properties[name].get("format").is_none(), "{properties}");
    }
    assert_eq!(properties["id"]["minimum"], 0);
    assert_eq!(properties["at"]["format"], "date-time");
    assert_eq!(properties["format"]["type"], "string");
}

#[tokio::test]
async fn no_parameters_are_an_object_and_text_has_no_output_schema() {
    let tool = &Wire::to(one(greet::tool())).list().await["tools"][0];
    assert_eq!(tool["inputSchema"]["type"], "object");
    assert_eq!(tool.get("outputSchema"), None);
}

#[tokio::test]
async fn annotations_follow_effects() {
    for (effect, reads, repeats) in
        [(Effect::ReadOnly, true, true), (Effect::Idempotent, false, true), (Effect::Writes, false, false)]
    {
        let list = Wire::to(one(Upstream::new([Act::Answer]).tool(effect))).list().await;
        assert_eq!(list["tools"][0]["annotations"], json!({"readOnlyHint": reads, "idempotentHint": repeats}));
    }
}

#[tokio::test]
async fn the_newest_revision_gets_cache_hints_and_an_unknown_one_is_not_agreed_to() {
    let list = Wire::to(Tools::new()).list().await;
    assert_eq!((&list["ttlMs"], &list["cacheScope"]), (&json!(0), &json!("private")));

    let mut future = request("tools/list", json!({}));
    future["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2099-01-01".into();
    assert!(Wire::to(Tools::new()).ask(future).await["error"].is_object());

    for asked in ["2099-01-01", "2026-07-28"] {
        let params = json!({"protocolVersion": asked, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params});
        assert_eq!(Wire::to(Tools::new()).ask(initialize).await["result"]["protocolVersion"], "2025-11-25");
    }
}
