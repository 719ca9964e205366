use std::sync::{Arc, Mutex};

use serde_json::json;
use tower::Layer;
use tower_toolcall::{
    Arguments, Call, Definition,
    Effect::*,
    Error,
    ErrorKind::*,
    Tool,
    layer::{IdempotencyLayer, RetryLayer},
};

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_model_that_repeats_itself_under_a_new_id_gets_the_first_outcome() {
    let by_order = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("n")?.to_string()));
    for layer in [by_order, IdempotencyLayer::new().keyed_by_arguments()] {
        let (upstream, tool) = guarded([Act::Answer, fail(Timeout), Act::Answer], &layer);
        for (order, expected) in [(7, "1"), (8, "OUTCOME_UNKNOWN")] {
            for id in ["call_1", "call_2"] {
                assert_eq!(shown(send(&tool, keyed(id, order).with_id(id)).await), expected);
            }
        }
        assert_eq!(upstream.runs(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_used_for_other_arguments_is_a_conflict() {
    let (upstream, tool) = guarded([Act::Answer], &IdempotencyLayer::new());
    send(&tool, keyed("k1", 500)).await.unwrap();
    let refused = envelope(send(&tool, keyed("k1", 900)).await);
    assert_eq!((&refused["error"]["code"], &refused["error"]["retryable"]), (&json!("KEY_CONFLICT"), &json!(false)));
    assert_eq!((shown(send(&tool, keyed("k1", 500)).await).as_str(), upstream.runs()), ("1", 1));
}

#[tokio::test(start_paused = true)]
async fn arguments_are_compared_by_what_they_mean() {
    for (first, second, expected) in [
        (r#"{"a": 500, "b": {"x": 1, "y": -0.0}}"#, r#"{"b": {"y": 0, "x": 1e0}, "a": 500.0}"#, "1"),
        (r#"{"n": 5}"#, "{n: '5'}", "1"),
        (r#"{"a": 500}"#, r#"{"a": "500"}"#, "KEY_CONFLICT"),
        (r#"{"a": 0.5}"#, r#"{"a": 0.25}"#, "KEY_CONFLICT"),
        (r#"{"a": 9007199254740992}"#, r#"{"a": 9007199254740993}"#, "KEY_CONFLICT"),
        (r#"{"a": [[1], 2]}"#, r#"{"a": [[1, 2]]}"#, "KEY_CONFLICT"),
        (r#"{"a": [1, 2]}"#, r#"{"a": [2, 1]}"#, "KEY_CONFLICT"),
    ] {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": true});
        let tool = Tool::from_fn(Definition::new("any", "Takes anything.", schema), |_, _| async { Ok(1) });
        let tool = tool.layer(IdempotencyLayer::new());
        send(&tool, keyed("k", 0).map(|_| Arguments::from_text(first))).await.unwrap();
        assert_eq!(shown(send(&tool, keyed("k", 0).map(|_| Arguments::from_text(second))).await), expected, "{second}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_scoped_to_its_caller_and_function() {
    let (_, tool) = guarded([Act::Answer], &IdempotencyLayer::new().allow_anonymous());
    let anonymous = || call(0).with_idempotency_key("k");
    for _ in 0..2 {
        assert_eq!(again(&tool).await, "1");
        assert_eq!(again(&tool.clone().named("other")).await, "2");
        assert_eq!(shown(send(&tool, anonymous().with_caller("acme/bob")).await), "3");
        assert_eq!(shown(send(&tool, anonymous().with_caller("")).await), "4");
        assert_eq!(shown(send(&tool, anonymous()).await), "5");
    }
}

#[tokio::test(start_paused = true)]
async fn every_attempt_and_process_passes_the_same_key_upstream() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    for id in ["call_1", "call_2"] {
        let seen = seen.clone();
        let tool = Tool::from_fn(definition(Writes), move |_, context| {
            seen.lock().unwrap().push(context.idempotency_key().unwrap().to_owned());
            async { Err::<(), _>(Error::from(NetworkError).nothing_written()) }
        });
        let tool = tool.layer(RetryLayer::new()).layer(IdempotencyLayer::new());
        send(&tool, keyed("k", 0).with_id(id)).await.unwrap_err();
    }
    // Stored records are found by this value, so it must stay the same in every release.
    assert_eq!(*seen.lock().unwrap(), ["8ae8399f161876f1ce2611eaa5518540"; 6]);
    assert_eq!(IdempotencyLayer::new().key_of("probe", &keyed("k", 0)).unwrap(), seen.lock().unwrap()[0]);
}

#[tokio::test(start_paused = true)]
async fn reads_and_calls_without_a_key_pass_through() {
    let read = Upstream::new([Act::Answer]).tool(ReadOnly).layer(IdempotencyLayer::new().keyed_by_arguments());
    assert_eq!([again(&read).await, again(&read).await], ["1", "2"]);
    let (upstream, write) = guarded([Act::Answer], &IdempotencyLayer::new());
    assert_eq!(([code(&write).await, code(&write).await], upstream.runs()), (["OK"; 2], 2));
}

#[tokio::test(start_paused = true)]
async fn a_keyed_call_that_cannot_be_scoped_does_not_run() {
    let (upstream, tool) = guarded([Act::Answer], &IdempotencyLayer::new());
    let around = IdempotencyLayer::new().layer(upstream.tool(Writes));
    let as_the_function = Tool::new(definition(Writes), IdempotencyLayer::new().layer(upstream.service()));
    let anonymous: Call = call(0).with_idempotency_key("k");
    assert_eq!(shown(send(&tool, anonymous).await), "MISCONFIGURED");
    assert_eq!(shown(send(&around, keyed("k", 0)).await), "MISCONFIGURED");
    assert_eq!((again(&as_the_function).await.as_str(), upstream.runs()), ("MISCONFIGURED", 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_wait_for_itself_under_two_layers() {
    for layer in [IdempotencyLayer::new(), IdempotencyLayer::new().keyed_by_arguments()] {
        let tool = guarded([Act::Answer], &layer).1.layer(layer);
        assert_eq!([again(&tool).await, again(&tool).await], ["1"; 2]);
    }
}
