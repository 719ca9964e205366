//! The functions with which a model follows its jobs.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Jobs, table::Job};
use crate::{Call, CallContext, Definition, Effect, Error, Reply, Source, Tool, Tools};

/// Waiting saves the model turns.
const LONG_POLL: Duration = Duration::from_secs(20);

impl Jobs {
    /// The functions `get_job` and `cancel_job`, to register beside the slow ones.
    pub fn tools(&self) -> Tools {
        let get = "Waits up to 20 seconds for a job that a call left running, and gives its outcome or its progress.";
        let cancel = "Stops a job that a call left running. One that has started to make changes runs on.";
        Tools::new().tool(self.tool("get_job", get, false)).tool(self.tool("cancel_job", cancel, true))
    }

    fn tool(&self, name: &str, description: &str, cancels: bool) -> Tool {
        let id = json!({"type": "string", "description": "The `jobId` of an IN_PROGRESS error."});
        let parameters = json!({"type": "object", "properties": {"job_id": id}, "required": ["job_id"]});
        let effect = if cancels { Effect::Idempotent } else { Effect::ReadOnly };
        let jobs = self.clone();
        let service = tower::service_fn(move |call: Call| {
            let job = jobs.find(call.input().get("job_id").and_then(Value::as_str).unwrap_or_default(), &call);
            let wait = longest_wait(&call);
            async move {
                let job = job?;
                if cancels {
                    job.cancel.cancel();
                }
                let mut state = job.state.subscribe();
                let _ = timeout(wait, state.wait_for(|state| state.ended.is_some() || (cancels && state.cannot_stop)))
                    .await;
                Ok::<_, Error>(report(&job, &call))
            }
        });
        Tool::new(Definition::new(name, description, parameters).with_effect(effect), service).following_jobs()
    }
}

/// How long a poll can wait and still answer within its timeout and its deadline.
fn longest_wait(context: &CallContext) -> Duration {
    let left = context.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()));
    context.timeout().into_iter().chain(left).map(|limit| limit - limit / 4).fold(LONG_POLL, Duration::min)
}

fn report(job: &Job, context: &CallContext) -> Reply {
    job.state.send_modify(|state| state.was_read = state.ended.is_some());
    let state = job.state.borrow();
    if state.is_untrusted {
        context.declare_untrusted();
    }
    let Some((_, envelope)) = &state.ended else {
        let mut running = json!({"status": "running", "seconds": job.since.elapsed().as_secs()});
        if let Some(progress) = &state.progress {
            running["progress"] = json!(progress);
        }
        if state.cannot_stop {
            running["note"] = "It has started to make changes, so it cannot be stopped.".into();
        }
        return Reply::new(running);
    };
    Reply::new(json!({"status": "ended", "jobId": job.id, "outcome": envelope.to_model_json()}))
        .with_attachments(envelope.attachments())
        .served_from(envelope.result().map_or(Source::Live, Reply::source))
}
