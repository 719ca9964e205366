//! Functions that stream, report progress, or go on as jobs.

mod jobs;
mod jobs_in_stacks;
mod reports;
mod streams;

use futures_util::{StreamExt, future::join};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Call, Event, Invocation, Tool, Tools, background::Jobs};

use crate::support::{envelope, secs, send};

/// The envelope of a call, and its events as a reader who keeps up gets them.
async fn watch(tool: &Tool, call: Call) -> (Value, Vec<Event>) {
    let (call, events) = call.with_events();
    let (result, events) = join(send(tool, call), events.collect()).await;
    (envelope(result), events)
}

fn items(events: &[Event]) -> Vec<Value> {
    events
        .iter()
        .filter_map(|event| if let Event::Item { item, .. } = event { Some(item.clone()) } else { None })
        .collect()
}

/// `tool` as a job after a second, beside the functions that follow it.
fn slow(tool: Tool, jobs: &Jobs) -> Tools {
    Tools::new().tool(tool.timeout(secs(1800)).layer(jobs.layer(secs(1)))).merge(jobs.tools())
}

async fn ask(tools: &Tools, caller: &str, name: &str, arguments: Value) -> Value {
    envelope(tools.clone().oneshot(Call::new(Invocation::new(name, arguments)).with_caller(caller)).await)
}

/// The arguments that name the job which a call to `probe` became.
async fn start(tools: &Tools, caller: &str) -> Value {
    let started = ask(tools, caller, "probe", json!({})).await;
    assert_eq!((&started["error"]["code"], &started["error"]["retryable"]), (&json!("IN_PROGRESS"), &json!(false)));
    json!({"job_id": started["error"]["jobId"]})
}

/// What `get_job` or `cancel_job` says to the job's owner.
async fn follow(tools: &Tools, name: &str, job: &Value) -> Value {
    ask(tools, "ann", name, job.clone()).await["data"].take()
}
