//! An app's own router, offered through its OpenAPI document behind a gate, to an agent with a stored conversation.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use axum::{Json, Router, routing::post};
use http::StatusCode;
use serde_json::{Value, json};
use tower_toolcall::{
    Agent,
    agent::Chat,
    layer::{GateLayer, RetryLayer, gate::Operator},
};
use tower_toolcall_openapi::OpenApi;
use tower_toolcall_sql::SqlStore;
use tower_toolcall_test::ScriptedModel;

use crate::support::code_of;

const SHOP: &str = "
openapi: 3.1.0
info: {title: Shop, version: '1'}
paths:
  /refunds:
    post:
      operationId: refund
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {cents: {type: integer}, currency: {type: string, default: eur}}}
";

/// Its API fails after it has paid 13 cents, and a refund of over 100 needs a person.
struct Shop {
    store: SqlStore,
    operator: Operator,
    paid: Arc<AtomicU32>,
}

impl Shop {
    async fn new() -> Self {
        let store = SqlStore::open("sqlite::memory:").await.unwrap();
        Self { operator: Operator::new(store.clone()), store, paid: Arc::default() }
    }

    /// A model sends `body` in `conversation`, in a process of its own. Gives the code that it was told.
    async fn refund(&self, conversation: &str, body: Value) -> String {
        let paid = self.paid.clone();
        let pay = move |Json(body): Json<Value>| async move {
            let status = if body["cents"] == 13 { StatusCode::BAD_GATEWAY } else { StatusCode::OK };
            (status, Json(paid.fetch_add(1, SeqCst)))
        };
        let router: Router = Router::new().route("/refunds", post(pay));
        let api = OpenApi::from_text(SHOP).unwrap().transport(router);
        let gate = GateLayer::new().store(self.store.clone()).approval_when(|arguments, _| {
            arguments.get("body").and_then(|body| body["cents"].as_u64()).is_none_or(|cents| cents > 100)
        });
        let tools = api.base_url("http://localhost").tools().unwrap().layer(RetryLayer::new()).layer(gate);
        let model = ScriptedModel::new().call("refund", json!({"body": body})).say("Done.");
        let chat: Chat = Agent::new(model.clone(), tools.clone()).conversation(&self.store, "ada", conversation);
        chat.run("Refund it.").await.unwrap();
        tools.writes_finished().await;
        let prompt = model.prompts().pop().unwrap();
        let told = prompt.conversation.results().last().unwrap().envelope.clone();
        code_of(told.into_result()).to_owned()
    }
}

#[tokio::test]
async fn a_write_in_doubt_is_not_repeated_in_its_conversation_and_the_operator_sees_it() {
    let shop = Shop::new().await;
    assert_eq!(shop.refund("first", json!({"cents": 13})).await, "OUTCOME_UNKNOWN");
    assert_eq!(shop.refund("first", json!({"currency": "eur", "cents": "13"})).await, "OUTCOME_UNKNOWN");
    assert_eq!(shop.paid.load(SeqCst), 1);
    let [listed] = &shop.operator.unknown(10).await.unwrap()[..] else { panic!("not exactly one write is unknown") };
    assert!(listed.has_key);

    // It has its run's key, so another conversation's is another write.
    shop.refund("second", json!({"cents": 13})).await;
    assert_eq!(shop.paid.load(SeqCst), 2);
}

#[tokio::test]
async fn a_call_that_the_gate_holds_runs_once_in_a_later_message() {
    let shop = Shop::new().await;
    assert_eq!(shop.refund("first", json!({"cents": 500})).await, "APPROVAL_REQUIRED");
    shop.operator.approve(&shop.operator.waiting(1).await.unwrap()[0].id, "grace").await.unwrap();
    assert_eq!(shop.refund("first", json!({"cents": 500})).await, "OK");
    assert_eq!(shop.refund("first", json!({"cents": 500})).await, "APPROVAL_REQUIRED");
    assert_eq!(shop.refund("first", json!({"cents": 5})).await, "OK");
    assert_eq!(shop.paid.load(SeqCst), 2);
}
