//! A run does not depend on whoever reads its events.

use http_body_util::BodyExt;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tower::limit::ConcurrencyLimitLayer;
use tower_toolcall::{
    Agent, Effect, Event, Progress, Tool, Tools,
    layer::{CircuitBreakerLayer, IdempotencyLayer},
    serve::Sse,
};

use super::fixture::*;
use crate::support::{Act, Upstream, call, code, definition, fail, send};

/// Reports progress without end, for two seconds.
fn chatty(effect: Effect) -> Tool {
    Tool::from_fn(definition(effect), |_, context| async move {
        for done in 0..2000 {
            context.report_progress(Progress::new(done)).await;
            sleep(ms(1)).await;
        }
        Ok(json!("done"))
    })
}

fn calling(tool: &Tool) -> Agent {
    Agent::new(script().call("probe", json!({"n": 0})).say("Done."), Tools::new().tool(tool.clone()))
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_not_read_holds_no_permit_and_no_key() {
    for effect in [Effect::ReadOnly, Effect::Writes] {
        let keys = IdempotencyLayer::new().keyed_by_arguments().allow_anonymous();
        let (tool, start) = (chatty(effect).layer(ConcurrencyLimitLayer::new(1)).layer(keys), Instant::now());
        let mut unread = calling(&tool).run("Go.").stream();
        unread.next().await.unwrap();
        assert_eq!(send(&tool, call(0)).await.unwrap().data(), "done");
        tool.writes_finished().await;
        assert!(start.elapsed() <= secs(4), "{:?}", start.elapsed());

        let mut kinds = Vec::new();
        while let Some(event) = unread.next().await {
            kinds.push(std::mem::discriminant(&event));
            assert!(!matches!(event, Event::Done { error: Some(_), .. }));
        }
        let count = kinds.len();
        kinds.dedup();
        assert!(count < 2000 && kinds.len() == 4, "progress is lost, but not the result, the text or the end");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_not_read_holds_no_probe_and_its_timeouts_fire() {
    let upstream = Upstream::new(vec![fail(tower_toolcall::ErrorKind::Transient); 50]);
    let breaker = CircuitBreakerLayer::new().shared();
    let failing = upstream.tool(Effect::ReadOnly).layer(breaker.clone());
    while code(&failing).await != "CIRCUIT_OPEN" {
        sleep(secs(1)).await;
    }
    sleep(secs(600)).await;
    let mut unread = calling(&chatty(Effect::ReadOnly).layer(breaker.clone())).run("Go.").stream();
    unread.next().await.unwrap();
    sleep(secs(3)).await;
    assert_eq!(code(&Upstream::new([Act::Answer]).tool(Effect::ReadOnly).layer(breaker)).await, "OK");

    let chat = chat(&calling(&Upstream::new([Act::Hang]).tool(Effect::ReadOnly)), &store());
    let mut unread = chat.run("Go.").stream();
    unread.next().await.unwrap();
    sleep(secs(31)).await;
    assert_eq!(codes(&chat.transcript().await.unwrap()), ["TIMEOUT"]);
}

#[tokio::test(start_paused = true)]
async fn the_hook_gets_the_write_of_a_run_whose_browser_has_left() {
    let bank = Bank::default();
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(5)));
    let agent = Agent::new(script().calls([("pay", order(1)), ("pay", order(2))]), tools.clone());
    let (keep, mut kept) = tokio::sync::oneshot::channel();
    let response = Sse::new().respond_then(agent.run("Pay."), |ended| async move {
        sleep(secs(1)).await;
        keep.send(ended.unwrap_err().into_conversation()).unwrap();
    });
    timeout(secs(1), response.into_body().collect()).await.unwrap_err();
    tools.writes_finished().await;
    assert_eq!(codes(&kept.try_recv().unwrap()), ["OK", "NOT_RUN"]);
}
