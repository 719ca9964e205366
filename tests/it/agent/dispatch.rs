//! A turn's calls, without the client or the loop.

use serde_json::json;
use tower_toolcall::{
    Call,
    model::Dialect,
    plan::{Dispatcher, ToolCall},
};

use super::fixture::{Shop, call, codes, envelope, order_schema};

#[test]
fn definitions_are_ready_for_a_provider() {
    let tools = Dialect::ChatCompletions.tools(&Shop::default().tools().manifest());

    let look =
        json!({"name": "look", "description": "Acts on an order.", "parameters": order_schema(), "strict": true});
    assert_eq!(tools.len(), 2);
    assert_eq!(tools[0], json!({"type": "function", "function": look}));
}

#[tokio::test(start_paused = true)]
async fn results_keep_the_order_and_the_ids_of_the_calls() {
    let calls = vec![call("z", "refund", 1), call("a", "look", 2), call("a", "look", 3)];

    let results = Dispatcher::new(Shop::default().tools()).dispatch(Call::new(calls)).await;

    let seen: Vec<_> = results.iter().map(|result| json!([result.id, envelope(result)["data"]])).collect();
    assert_eq!(json!(seen), json!([["z", {"refund": 1}], ["a", {"look": 2}], ["a", {"look": 3}]]));
}

#[tokio::test(start_paused = true)]
async fn each_refused_call_is_told_its_own_problem_and_nothing_runs() {
    let shop = Shop::default();
    let calls = vec![call("a", "refund", 1), call("b", "look", -1), ToolCall::new("c", "look", r#"{"order": 1"#)];

    let results = Dispatcher::new(shop.tools()).dispatch(Call::new(calls)).await;

    assert_eq!(codes(&results), ["NOT_RUN", "INVALID_ARGUMENTS", "INVALID_ARGUMENTS"]);
    assert_eq!(envelope(&results[0])["error"]["retryable"], true);
    let problems = results[1].envelope.result().unwrap_err().problems();
    assert_eq!(problems.iter().map(|problem| problem.path()).collect::<Vec<_>>(), ["/order"]);
    assert!(shop.log().is_empty());
}
