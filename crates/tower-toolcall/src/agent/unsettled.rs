//! Finds the writes in a conversation whose outcome is still unknown.

use std::collections::HashMap;

use crate::{
    Effect, ErrorKind, Tools,
    background::job_settled_by,
    model::{Conversation, Entry},
    plan::UnsettledWrite,
};

pub(super) fn unsettled_writes(conversation: &Conversation, registry: &Tools) -> Vec<UnsettledWrite> {
    let writer = |name: &str| registry.resolve(name).ok().filter(|tool| tool.definition().effect() == Effect::Writes);
    let (mut asked, mut unsettled) = (HashMap::new(), Vec::new());
    let mut jobs: HashMap<_, UnsettledWrite> = HashMap::new();
    for entry in conversation.entries() {
        match entry {
            Entry::Model(turn) => asked = turn.calls.iter().map(|call| (&call.id, call.arguments.clone())).collect(),
            Entry::Approval(approval) => asked.extend(approval.edit().map(|arguments| (&approval.id, arguments))),
            Entry::Unsettled(step) => {
                unsettled.extend(writer(&step.name).and_then(|tool| UnsettledWrite::of_step(tool, &step.arguments)));
            }
            Entry::Result(result) => {
                if let Some(job) = job_settled_by(&result.envelope) {
                    jobs.remove(job);
                }
                let Some(tool) = writer(&result.name) else { continue };
                let write = || UnsettledWrite::of_call(tool, asked.get(&result.id)?);
                match result.envelope.result() {
                    // A repeat that was held back while its job ran is settled with that job.
                    Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                        let is_a_job = |write: &UnsettledWrite| jobs.values().any(|job| job == write);
                        unsettled.extend(write().filter(|write| !is_a_job(write)));
                    }
                    Err(error) => jobs.extend(error.job_id().and_then(|job| Some((job, write()?)))),
                    // Only a repeat that a person approved can have succeeded.
                    Ok(_) if !unsettled.is_empty() => {
                        let Some(done) = write() else { continue };
                        unsettled.retain(|earlier| *earlier != done);
                    }
                    _ => {}
                }
            }
            Entry::User(_) | Entry::Feedback(_) => {}
        }
    }
    unsettled.extend(jobs.into_values());
    unsettled
}
