//! A repeat that the function could not tell from the first call.

use serde_json::{Value, json};
use tower_toolcall::{
    Arguments, CallKey, Definition, Error, State, Tool,
    layer::{IdempotencyLayer, from_fn},
    tool,
};

use super::fixture::*;
use crate::support::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[expect(dead_code)]
struct Delivery {
    #[serde(default)]
    express: bool,
    floor: Option<u8>,
}

/// Places an order.
#[tool(writes)]
async fn place(
    State(upstream): State<Upstream>,
    order: u32,
    #[arg(default = 1)] count: u32,
    note: Option<String>,
    delivery: Delivery,
) -> Result<Value, Error> {
    let _ = (order, count, note, delivery);
    upstream.play().await
}

const SPELLINGS: [&str; 5] = [
    r#"{"order": 7, "delivery": {}}"#,
    r#"{"order": 7, "delivery": {}, "note": null}"#,
    r#"{"order": 7, "delivery": {}, "count": 1}"#,
    r#"{"order": 7, "delivery": {"express": false, "floor": null}}"#,
    "{count: '1', note: null, delivery: {}, Order: 7.0}",
];

/// Each with what another call for the same order gets.
fn layers() -> [(IdempotencyLayer, &'static str); 4] {
    let layer = IdempotencyLayer::new;
    [
        (layer().keyed_by_arguments(), "2"),
        (layer().key_from(|given| Some(json!([given.get("order"), given.get("count")]).to_string())), "2"),
        (layer().key_from(|given| Some(given.get("order")?.to_string())), "KEY_CONFLICT"),
        (layer(), "KEY_CONFLICT"),
    ]
}

async fn order(tool: &Tool, text: &str) -> String {
    shown(send(tool, keyed("k", 0).map(|_| Arguments::from_text(text))).await)
}

#[tokio::test(start_paused = true)]
async fn a_null_or_a_default_that_is_spelt_out_makes_no_second_write_and_no_conflict() {
    for first in SPELLINGS {
        for (layer, of_another_call) in layers() {
            let tool = place::with_state(Upstream::new([Act::Answer])).layer(layer);
            for text in [first].into_iter().chain(SPELLINGS) {
                assert_eq!(order(&tool, text).await, "1", "{text} after {first}");
            }
            assert_eq!(order(&tool, r#"{"order": 7, "delivery": {}, "count": 2}"#).await, of_another_call);
        }
    }
}

/// With no key of its own, which would stand in where the closure finds none.
async fn unkeyed(tool: &Tool, text: &str) -> String {
    shown(send(tool, call(0).with_caller("ada").map(|_| Arguments::from_text(text))).await)
}

#[tokio::test(start_paused = true)]
async fn a_key_can_be_made_from_a_parameter_that_has_a_default() {
    let closures: [fn(&Arguments) -> Option<String>; 5] = [
        |given| Some(format!("{}:{}", given.get("order")?, given.get("count")?)),
        |given| Some(format!("{}:{}", given.get("count")?, given.get("delivery")?.get("express")?)),
        |given| Some(given.as_value()?.get("count")?.to_string()),
        |given| Some(given.get("count").unwrap().to_string()),
        |given| Some(given.as_value()?.to_string()),
    ];
    for (at, closure) in closures.into_iter().enumerate() {
        for first in SPELLINGS {
            let tool = place::with_state(Upstream::new([Act::Answer])).layer(IdempotencyLayer::new().key_from(closure));
            for text in [first].into_iter().chain(SPELLINGS).chain([r#"{"delivery": {}, "order": 7}"#]) {
                assert_eq!(unkeyed(&tool, text).await, "1", "closure {at}: {text} after {first}");
            }
            assert_eq!(unkeyed(&tool, r#"{"order": 7, "delivery": {}, "count": 2}"#).await, "2");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_option_that_is_none_gives_no_key_in_any_spelling() {
    let by_note = IdempotencyLayer::new().key_from(|given| Some(given.get("note")?.to_string()));
    let tool = place::with_state(Upstream::new([Act::Answer])).layer(by_note);
    for (text, expected) in [
        (r#"{"order": 7, "delivery": {}, "note": null}"#, "1"),
        (r#"{"order": 8, "delivery": {}, "note": null}"#, "2"),
        (r#"{"order": 9, "delivery": {}}"#, "3"),
    ] {
        assert_eq!(unkeyed(&tool, text).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_optional_parameter_changes_no_key_that_is_made_from_all_of_the_arguments() {
    let closures: [fn(&Arguments) -> Option<String>; 3] = [
        |given| Some(given.to_string()),
        |given| Some(given.canonical().to_string()),
        |given| Some(CallKey::new("pay", given).to_string()),
    ];
    for closure in closures {
        let (upstream, layer) = (Upstream::new([Act::Answer]), IdempotencyLayer::new().key_from(closure));
        let taking = |properties: Value| {
            let definition = Definition::new("pay", "Pays.", json!({"properties": properties}));
            Tool::new(definition, upstream.service()).layer(layer.clone())
        };
        let before = taking(json!({"order": {}, "to": {}, "currency": {"default": "EUR"}}));
        let after = taking(json!({"order": {}, "to": {}, "currency": {"default": "EUR"}, "tip": {"default": 0}}));
        assert_eq!(unkeyed(&before, r#"{"to": "bo", "order": 7}"#).await, "1");
        for text in [r#"{"order": 7, "to": "bo"}"#, r#"{"tip": 0, "to": "bo", "currency": "EUR", "order": 7}"#] {
            assert_eq!(unkeyed(&after, text).await, "1", "{text}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_that_a_layer_has_rebuilt_are_the_same_call() {
    for (layer, _) in layers() {
        let rebuilding = from_fn(|call, next| next.run(call.map(|given| Arguments::from_text(given.to_string()))));
        let tool = place::with_state(Upstream::new([Act::Answer])).layer(layer).layer(rebuilding);
        for text in SPELLINGS {
            assert_eq!(order(&tool, text).await, "1", "{text}");
        }
    }
}
