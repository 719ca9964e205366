//! A result of which a guarded planner is told only how it ended.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ResultLimits, ToolResult};
use crate::{Envelope, Error, ErrorKind, util::text::quoted};

const RESULT: &str = "The result is untrusted, so you are not shown it. Refer to it by its step's id.";
const FAILURE: &str = "The error's text is untrusted, so you are not shown it.";

impl ToolResult {
    /// Whether it is untrusted, and its [text](Self::text) says only whether it succeeded and with which code it failed.
    pub fn is_hidden(&self) -> bool {
        self.is_hidden
    }

    /// Nothing in the text depends on the content, not even its size.
    pub(super) fn hidden(self) -> Self {
        let mut told = how_it_ended(&self.envelope);
        told["hidden"] = if self.envelope.is_success() { RESULT } else { FAILURE }.into();
        // A poll succeeds whatever has become of its job, and a planner that could not tell might make the write again.
        let is_poll = self.record.as_ref().is_some_and(|record| record.follows_jobs);
        if let Some(job) =
            self.envelope.result().ok().filter(|_| is_poll).and_then(|report| state_of_job(report.data()))
        {
            told["job"] = job;
        }
        Self { is_hidden: true, ..self.replaced_by(told.to_string()) }
    }

    /// Where a model that is shown it has read untrusted text, for an approver.
    pub(crate) fn exposure(&self) -> Arc<str> {
        format!("from {}", quoted(&self.name)).into()
    }

    /// The whole result again, within `limits`.
    pub(crate) fn revealed(&self, limits: ResultLimits) -> Self {
        Self::of(&self.id, &self.name, self.envelope.clone()).cut_to(ResultLimits { hides_untrusted: false, ..limits })
    }
}

fn how_it_ended(envelope: &Envelope) -> Value {
    let Err(error) = envelope.result() else { return json!({"success": true}) };
    let mut told = json!({"code": error.kind()});
    // These say what the model must not send again.
    if error.is_open_ended() || error.kind() == ErrorKind::ResultLost {
        told["message"] = Error::from(error.kind()).message().into();
    }
    if let Some(job) = error.job_id().filter(|id| is_of_our_making(id)) {
        told["jobId"] = job.into();
    }
    json!({"success": false, "error": told})
}

fn state_of_job(report: &Value) -> Option<Value> {
    match report["status"].as_str()? {
        "running" => Some(json!({"status": "running"})),
        "ended" => {
            let outcome = Envelope::deserialize(&report["outcome"]).ok()?;
            Some(json!({"status": "ended", "outcome": how_it_ended(&outcome)}))
        }
        _ => None,
    }
}

/// An error from a remote server may name a job in any words.
fn is_of_our_making(job: &str) -> bool {
    job.strip_prefix("job_").is_some_and(|id| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
