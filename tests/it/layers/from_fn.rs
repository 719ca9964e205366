use std::sync::{Arc, Mutex};

use serde_json::json;
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Effect::*, Invocation, Tools, layer::from_fn};

use crate::support::*;

#[tokio::test]
async fn it_sees_the_name_effect_caller_checked_arguments_and_outcome() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let tool = Upstream::new([Act::Answer]).tool(Idempotent).layer(from_fn(move |call, next| {
        let log = log.clone();
        async move {
            let before =
                json!([call.function().unwrap().name(), call.effect(), call.caller(), call.input().as_value()]);
            let outcome = next.run(call).await;
            log.lock().unwrap().push(json!([before, outcome.is_ok()]));
            outcome
        }
    }));
    let tools = Tools::new().nest("crm", Tools::new().tool(tool));
    for arguments in [r#"{"n": 4}"#, r#"{"n": "x"}"#] {
        let call = Call::new(Invocation::new("crm-probe", Arguments::from_text(arguments)));
        let _ = tools.clone().oneshot(call.with_caller("acme/7")).await;
    }
    assert_eq!(*seen.lock().unwrap(), [json!([["crm-probe", "idempotent", "acme/7", {"n": 4}], true])]);
}

#[tokio::test]
async fn arguments_that_a_layer_replaces_are_checked_again() {
    let upstream = Upstream::new([Act::Answer]);
    let tool = upstream.tool(ReadOnly).layer(from_fn(|call, next| next.run(call.map(|_| json!({"n": "x"}).into()))));
    assert_eq!((code(&tool).await, upstream.runs()), ("INVALID_ARGUMENTS", 0));
}

#[tokio::test]
async fn a_panic_in_a_layer_stays_in_its_call() {
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly).layer(from_fn(|call, next| {
        assert_ne!(call.input().get("n").unwrap(), 0);
        next.run(call)
    }));
    assert_eq!(code(&tool).await, "INTERNAL");
    assert!(send(&tool, call(1)).await.is_ok());
}

#[tokio::test]
async fn a_panic_in_a_layer_does_not_end_the_worker_of_a_buffer() {
    let stack = tower::ServiceBuilder::new().buffer(1).layer(from_fn(|call, next| {
        assert_ne!(call.input().get("n").unwrap(), 0);
        next.run(call)
    }));
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly).layer(stack);
    assert_eq!(code(&tool).await, "INTERNAL");
    assert!(send(&tool, call(1)).await.is_ok());
}
