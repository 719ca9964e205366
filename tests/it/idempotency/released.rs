//! Records that commit `c51458e` stored still stop their repeats.
//!
//! Each line of `records-v1.jsonl` is what that commit left in its store after one `send_by` to this `charge`.

use serde::Deserialize;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Agent, Arguments, Call, Error, State, Tools,
    layer::{
        IdempotencyLayer,
        idempotency::{IdempotencyStore, Lease, MemoryStore},
    },
    plan::{Executor, Plan, ValidatePlanLayer},
    tool,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::shown;
use crate::support::*;

/// Charges for an order.
#[tool(writes)]
async fn charge(
    State(upstream): State<Upstream>,
    order: u32,
    #[arg(default = 1)] count: u32,
    note: Option<String>,
) -> Result<String, Error> {
    let _ = (count, note);
    upstream.play().await.map(|_| format!("order {order}"))
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum KeyFrom {
    AllArguments,
    Order,
    OrderAndCount,
    Call,
    Plan,
    Run,
}

async fn send_by(source: KeyFrom, store: impl IdempotencyStore, upstream: &Upstream, arguments: &Value) -> String {
    let layer = IdempotencyLayer::new().store(store);
    let tool = charge::with_state(upstream.clone()).layer(match source {
        KeyFrom::AllArguments => layer.keyed_by_arguments(),
        KeyFrom::Order => layer.key_from(|arguments| Some(arguments.get("order")?.to_string())),
        KeyFrom::OrderAndCount => {
            layer.key_from(|given| Some(json!([given.get("order"), given.get("count")]).to_string()))
        }
        KeyFrom::Call | KeyFrom::Plan | KeyFrom::Run => layer,
    });
    match source {
        KeyFrom::Plan => {
            let plan = json!({"steps": [{"id": "pay", "function": "charge", "arguments": arguments}]});
            let call =
                Call::new(plan.to_string().parse::<Plan>().unwrap()).with_caller("ada").with_idempotency_key("k");
            let plans = ValidatePlanLayer::new(Tools::new().tool(tool)).layer(Executor::new());
            shown(plans.oneshot(call).await.unwrap().data().steps()[0].envelope().clone().into_result())
        }
        KeyFrom::Run => {
            let model = ScriptedModel::new().call("charge", arguments.to_string()).say("Done.");
            let answer = Agent::new(model, Tools::new().tool(tool)).run("Pay.").caller("ada").id("k").await.unwrap();
            shown(answer.into_conversation().results().next().unwrap().envelope.clone().into_result())
        }
        _ => {
            let call = Call::new(Arguments::from(arguments.clone())).with_caller("ada").with_idempotency_key("k");
            shown(send(&tool, call).await)
        }
    }
}

#[derive(Debug, Deserialize)]
struct Sample {
    key_from: KeyFrom,
    arguments: Value,
    key: String,
    fingerprint: String,
    /// There is none if it was unknown.
    outcome: Option<String>,
}

impl Sample {
    fn all() -> Vec<Self> {
        let lines = include_str!("records-v1.jsonl").lines();
        let samples: Vec<_> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(samples.len(), 36);
        samples
    }

    async fn assert_stops(&self, repeat: &Value) {
        let (store, upstream) = (MemoryStore::new(), Upstream::new([Act::Answer]));
        let lapsed = Lease { owner: "old", duration: secs(0), keep: secs(3600) };
        store.claim(&self.key, &self.fingerprint, lapsed).await.unwrap();
        if let Some(outcome) = &self.outcome {
            store.finish(&self.key, "old", outcome, secs(3600)).await.unwrap();
        }
        let expected = if self.outcome.is_some() { r#""order 7""# } else { "OUTCOME_UNKNOWN" };
        for _ in 0..2 {
            let outcome = send_by(self.key_from, store.clone(), &upstream, repeat).await;
            assert_eq!((outcome.as_str(), upstream.runs()), (expected, 0), "{repeat} after {self:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_of_version_1_stops_its_repeat_under_every_kind_of_key() {
    for sample in Sample::all() {
        sample.assert_stops(&sample.arguments).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_of_version_1_stops_a_repeat_that_adds_a_null_or_a_default() {
    for sample in Sample::all().iter().filter(|sample| sample.arguments == json!({"order": 7})) {
        for repeat in [json!({"order": 7, "note": null}), json!({"order": 7.0, "count": 1})] {
            sample.assert_stops(&repeat).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_of_version_1_stops_its_repeat_although_that_has_no_key_now() {
    let arguments = json!({"order": 7, "note": null});
    let is_it = |sample: &Sample| matches!(sample.key_from, KeyFrom::Order) && sample.arguments == arguments;
    let Sample { key, fingerprint, .. } = Sample::all().into_iter().find(is_it).unwrap();
    let (store, upstream) = (MemoryStore::new(), Upstream::new([Act::Answer]));
    store.claim(&key, &fingerprint, Lease { owner: "old", duration: secs(0), keep: secs(3600) }).await.unwrap();
    let layer = IdempotencyLayer::new()
        .store(store)
        .key_from(|given| Some(given.get("note").and(given.get("order"))?.to_string()));
    let tool = charge::with_state(upstream.clone()).layer(layer);
    let repeat = Call::new(Arguments::from(arguments)).with_caller("ada");
    assert_eq!((shown(send(&tool, repeat).await).as_str(), upstream.runs()), ("OUTCOME_UNKNOWN", 0));
}
