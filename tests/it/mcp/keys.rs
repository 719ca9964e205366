//! Idempotency keys, at both ends.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower_toolcall::{
    Caller, Effect, Tools,
    layer::{CircuitBreakerLayer, IdempotencyLayer},
};
use tower_toolcall_mcp::{HttpService, Server};

use super::{
    fixture::{Wire, call, client_of, client_of_script, listed, one, request, text},
    http::{answer, post},
};
use crate::support::{self, Act, Upstream, send};

fn guarded() -> (Upstream, Tools) {
    let upstream = Upstream::new([Act::Answer]);
    let tools = one(upstream.tool(Effect::Writes))
        .tool(upstream.tool(Effect::Writes).named("other"))
        .tool(upstream.tool(Effect::ReadOnly).named("look"));
    (upstream, tools.layer(IdempotencyLayer::new().allow_anonymous()))
}

fn keyed(key: impl Into<Value>) -> Value {
    let mut message = call("probe", json!({"n": 1}));
    message["params"]["_meta"]["idempotencyKey"] = key.into();
    message
}

async fn ask(service: &HttpService, headers: &[&str], message: Value) -> Value {
    let mut request = post(&message);
    request.extensions_mut().insert(Caller::from("ada"));
    for key in headers {
        request.headers_mut().append("idempotency-key", key.parse().unwrap());
    }
    answer(service, request).await
}

#[tokio::test]
async fn one_key_is_one_write_in_the_header_or_in_meta() {
    let (upstream, tools) = guarded();
    let (service, plain) = (Server::new(tools).into_http(), call("probe", json!({"n": 1})));
    for (headers, message) in
        [(&["k1"][..], plain.clone()), (&[r#""k1""#], keyed(Value::Null)), (&[], keyed("k1")), (&["k1"], keyed("k1"))]
    {
        assert_eq!(text(&ask(&service, headers, message).await["result"]), 1);
    }
    assert_eq!(text(&ask(&service, &[], keyed("k2")).await["result"]), 2);
    assert_eq!(text(&ask(&service, &[], plain).await["result"]), 3);
    assert_eq!(upstream.runs(), 3);
}

#[tokio::test]
async fn a_key_in_meta_works_without_http() {
    let (upstream, tools) = guarded();
    let mut wire = Wire::to(tools);
    for _ in 0..2 {
        assert_eq!(text(&wire.ask(keyed("k1")).await["result"]), 1);
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test]
async fn a_malformed_key_or_two_that_differ_run_nothing() {
    let (upstream, tools) = guarded();
    let service = Server::new(tools).into_http();
    let in_meta = [json!(""), json!(7), json!(["k"]), json!("é"), json!("a\nb"), json!("k".repeat(256))];
    let others = [(&["a, b"][..], Value::Null), (&["a", "b"], Value::Null), (&[""], json!("a")), (&["a"], json!("b"))];
    for (headers, key) in in_meta.map(|key| (&[][..], key)).into_iter().chain(others) {
        assert_eq!(ask(&service, headers, keyed(key.clone())).await["error"]["code"], -32602, "{headers:?} {key}");
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test]
async fn a_header_that_never_changes_gives_no_call_the_result_of_another() {
    let service = Server::new(guarded().1).into_http();
    let ask = async |message| ask(&service, &["fixed"], message).await["result"].take();
    assert_eq!(ask(request("tools/list", json!({}))).await["tools"].as_array().unwrap().len(), 3);
    for (name, run) in [("look", 1), ("look", 2), ("probe", 3), ("other", 4)] {
        assert_eq!(text(&ask(call(name, json!({"n": 1}))).await), run);
    }
    let error = text(&ask(call("probe", json!({"n": 2}))).await)["error"].take();
    assert_eq!(error["code"], "KEY_CONFLICT");
    assert!(error["message"].as_str().unwrap().contains("one Idempotency-Key header with every call"));
}

#[tokio::test]
async fn the_client_passes_a_key_on() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let client = client_of_script(move |method, params| {
        if method == "tools/list" {
            return Some(json!({"tools": [listed("probe")]}));
        }
        noted.lock().unwrap().push(params["_meta"]["idempotencyKey"].clone());
        Some(json!({"content": []}))
    });
    let tools = client.connect().await.unwrap().tools;
    for call in [support::call(1).with_idempotency_key("k1"), support::call(1)] {
        send(tools.get("probe").unwrap(), call).await.unwrap();
    }
    assert_eq!(*seen.lock().unwrap(), [json!("k1"), Value::Null]);
}

#[tokio::test]
async fn the_clients_callers_do_not_share_a_key_at_the_server() {
    let tools = client_of(guarded().1).connect().await.unwrap().tools;
    let calls = [(Some("ada"), "k1", 1), (Some("bob"), "k1", 2), (None, "k1", 3), (None, "clé", 4)];
    for (caller, key, run) in calls.into_iter().chain(calls) {
        let call = caller.into_iter().fold(support::call(1).with_idempotency_key(key), |call, by| call.with_caller(by));
        assert_eq!(send(tools.get("probe").unwrap(), call).await.unwrap().into_data(), run);
    }
}

#[tokio::test]
async fn a_write_that_a_trusted_server_turns_away_leaves_its_key_free() {
    for (is_trusted, expected) in [(true, ["CIRCUIT_OPEN", "OUTCOME_UNKNOWN"]), (false, ["OUTCOME_UNKNOWN"; 2])] {
        let upstream = Upstream::new([support::fail(tower_toolcall::ErrorKind::Transient)]);
        let breaker = CircuitBreakerLayer::new().shared();
        let client = client_of(one(upstream.tool(Effect::Writes).layer(breaker.clone())));
        let remote = if is_trusted { client.trust_annotations() } else { client }.connect().await.unwrap();
        let tool = remote.tools.get("probe").unwrap().clone();
        let tool = tool.layer(IdempotencyLayer::new().keyed_by_arguments().allow_anonymous());
        breaker.force_open();
        let first = support::code(&tool).await;
        breaker.reset();
        assert_eq!([first, support::code(&tool).await], expected);
        assert_eq!((support::code(&tool).await, upstream.runs()), ("OUTCOME_UNKNOWN", usize::from(is_trusted)));
    }
}
