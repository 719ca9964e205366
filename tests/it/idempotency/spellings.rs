//! A repeat that the function could not tell from the first call.

use serde_json::{Value, json};
use tower_toolcall::{Arguments, Error, State, Tool, layer::IdempotencyLayer, tool};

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
