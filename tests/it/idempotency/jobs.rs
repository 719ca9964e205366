//! A keyed write that goes on as a job.

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::{ServiceExt, limit::ConcurrencyLimitLayer};
use tower_toolcall::{Call, Effect::Writes, ErrorKind::*, Invocation, Tool, background::Jobs, layer::IdempotencyLayer};

use super::fixture::*;
use crate::support::*;

/// A write that runs one at a time, with the job layer inside the idempotency layer and with it outside.
fn both_orders(jobs: &Jobs, acts: impl IntoIterator<Item = Act> + Clone) -> [(Upstream, Tool); 2] {
    [true, false].map(|is_inside| {
        let (upstream, keys, jobs) = (Upstream::new(acts.clone()), IdempotencyLayer::new(), jobs.layer(secs(1)));
        let tool = upstream.tool(Writes).layer(ConcurrencyLimitLayer::new(1));
        (upstream, if is_inside { tool.layer(jobs).layer(keys) } else { tool.layer(keys).layer(jobs) })
    })
}

async fn start(tool: &Tool, key: &str) -> String {
    send(tool, keyed(key, 0)).await.unwrap_err().job_id().unwrap().to_owned()
}

async fn follow(jobs: &Jobs, name: &str, job: &str) -> Value {
    let call = Call::new(Invocation::new(name, json!({"job_id": job}))).with_caller("acme/ada");
    envelope(jobs.tools().oneshot(call).await)
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_job_that_is_cancelled_or_expires_before_it_starts_can_run() {
    for cancels in [true, false] {
        let jobs = Jobs::new().expire_after(secs(10));
        for (upstream, tool) in both_orders(&jobs, [after(secs(20), Act::Answer), Act::Answer]) {
            start(&tool, "ahead").await;
            let queued = start(&tool, "k").await;
            let (name, code) = if cancels { ("cancel_job", "NOT_RUN") } else { ("get_job", "TIMEOUT") };
            assert_eq!(follow(&jobs, name, &queued).await["data"]["outcome"]["error"]["code"], code);
            tool.writes_finished().await;
            assert_eq!(upstream.runs(), 1);
            assert_eq!([again(&tool).await, again(&tool).await], ["2", "2"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_key_of_a_job_has_its_outcome_after_the_job_has_expired() {
    for (act, expected) in [
        (Act::Answer, ("1", 1)),
        (fail(NotFound), ("NOT_FOUND", 1)),
        (fail(Transient), ("OUTCOME_UNKNOWN", 1)),
        (unwritten(Transient), ("2", 2)),
    ] {
        let jobs = Jobs::new().expire_after(secs(10));
        for (upstream, tool) in both_orders(&jobs, [after(secs(20), act.clone()), Act::Answer]) {
            let job = start(&tool, "k").await;
            assert_eq!(follow(&jobs, "cancel_job", &job).await["data"]["status"], "running");
            sleep(secs(600)).await;
            assert_eq!(follow(&jobs, "get_job", &job).await["error"]["code"], "NOT_FOUND");
            assert_eq!((again(&tool).await.as_str(), upstream.runs()), expected);
        }
    }
}
