use std::sync::Arc;

use serde_json::json;
use tokio::time::advance;
use tower::{ServiceBuilder, ServiceExt};
use tower_toolcall::{
    Call, CallKey,
    Effect::*,
    ErrorKind::*,
    Tool,
    kit::ToCallKey,
    layer::{FallbackLayer, StaleLayer},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_last_answer_to_the_same_input_is_given_with_its_age_until_it_is_too_old() {
    let upstream = Upstream::new([Act::Answer, Act::Answer, fail(Transient)]);
    let tool = upstream.tool(ReadOnly).layer(StaleLayer::across_callers(secs(600)));
    code(&tool).await;
    code(&tool).await;
    advance(secs(600)).await;
    let stale = json!({"success": true, "data": 2, "source": "stale", "ageSeconds": 600});
    assert_eq!(envelope(send(&tool, call(0)).await), stale);
    assert!(send(&tool, call(1)).await.is_err());
    advance(secs(1)).await;
    assert_eq!(code(&tool).await, "TRANSIENT");
}

#[tokio::test]
async fn one_callers_answer_never_reaches_another_or_nobody() {
    let upstream = Upstream::new([Act::Answer, Act::Answer, fail(Transient)]);
    let tool = upstream.tool(ReadOnly).layer(StaleLayer::per_caller(secs(600)));
    send(&tool, call(0).with_caller("a")).await.unwrap();
    send(&tool, call(0)).await.unwrap();
    assert_eq!(send(&tool, call(0).with_caller("a")).await.unwrap().data(), 1);
    assert!(send(&tool, call(0).with_caller("b")).await.is_err());
    assert!(send(&tool, call(0)).await.is_err());
}

#[tokio::test]
async fn writes_are_never_answered_stale() {
    for effect in [Idempotent, Writes] {
        let unwritten = Act::Fail(tower_toolcall::Error::from(Transient).nothing_written());
        let tool = Upstream::new([Act::Answer, unwritten]).tool(effect).layer(StaleLayer::across_callers(secs(600)));
        assert_eq!([code(&tool).await, code(&tool).await], ["OK", "TRANSIENT"]);
    }
}

#[tokio::test]
async fn only_live_replies_are_kept() {
    let fallback = FallbackLayer::json(0).when(|error| error.kind() == Timeout);
    let stack = ServiceBuilder::new().layer(StaleLayer::across_callers(secs(600))).layer(fallback);
    let tool = Upstream::new([fail(Timeout), fail(Transient)]).tool(ReadOnly).layer(stack);
    assert_eq!([code(&tool).await, code(&tool).await], ["OK", "TRANSIENT"]);
}

#[tokio::test]
async fn what_is_gone_or_forbidden_does_not_come_back_in_an_outage() {
    for kind in [NotFound, Denied] {
        let tool = Upstream::new([Act::Answer, fail(kind), fail(Transient)])
            .tool(ReadOnly)
            .layer(StaleLayer::across_callers(secs(600)));
        assert_eq!([code(&tool).await, code(&tool).await, code(&tool).await], ["OK", kind.code(), "TRANSIENT"]);
    }
}

#[tokio::test]
async fn the_store_is_bounded() {
    let upstream = Upstream::new([Act::Answer]);
    let tool = upstream.tool(ReadOnly).layer(StaleLayer::across_callers(secs(600)).capacity(10));
    for n in 0..200 {
        send(&tool, call(n)).await.unwrap();
    }
    upstream.then([fail(Transient)]);
    let mut kept = 0;
    for n in 0..200 {
        kept += usize::from(send(&tool, call(n)).await.is_ok());
    }
    assert!((1..=10).contains(&kept), "{kept}");
}

/// How many of `calls` answers of `bytes` each are there in an outage.
async fn kept(layer: StaleLayer, calls: i64, bytes: usize) -> usize {
    let upstream = Upstream::new([Act::Answer]);
    let played = upstream.clone();
    let tool = Tool::from_fn(definition(ReadOnly), move |_, _| {
        let answer = played.clone().play();
        async move { answer.await.map(|_| "x".repeat(bytes)) }
    });
    let (tool, mut kept) = (tool.layer(layer), 0);
    for n in 0..calls {
        send(&tool, call(n)).await.unwrap();
    }
    upstream.then([fail(Transient)]);
    for n in 0..calls {
        kept += usize::from(send(&tool, call(n)).await.is_ok());
    }
    kept
}

#[tokio::test]
async fn the_store_is_bounded_in_bytes_at_64_mib_by_default() {
    let layer = || StaleLayer::across_callers(secs(600));
    for (layer, calls, bytes) in [(layer(), 100, 1 << 20), (layer().max_bytes(64 << 10), 1024, 1 << 10)] {
        let kept = kept(layer, calls, bytes).await;
        assert!((32..=64).contains(&kept), "{kept}");
    }
    assert_eq!(kept(layer().max_bytes(64 << 10), 1, 9 << 10).await, 0);
}

#[tokio::test]
async fn an_input_is_not_kept_with_its_answer_and_takes_no_room() {
    #[derive(Clone)]
    struct Document(Arc<str>);

    impl ToCallKey for Document {
        fn key(&self, function: &str) -> Option<CallKey> {
            Some(CallKey::new(function, &json!({"text": &*self.0}).into()))
        }
    }
    let (upstream, text) = (Upstream::new([Act::Answer, fail(Transient)]), Arc::<str>::from("x".repeat(1_000_000)));
    let stack = ServiceBuilder::new()
        .layer(StaleLayer::across_callers(secs(600)).max_bytes(64 << 10))
        .map_request(|call: Call<Document>| call.map(|_| json!({}).into()))
        .service(upstream.tool(ReadOnly));
    for _ in 0..2 {
        assert_eq!(stack.clone().oneshot(Call::new(Document(text.clone()))).await.unwrap().data(), 1);
        assert_eq!(Arc::strong_count(&text), 1);
    }
}
