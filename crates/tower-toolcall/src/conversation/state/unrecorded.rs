//! Calls with no entry for their start or no record of their end, as in format version 1 and in a conversation that was
//! put together by hand. Nothing says which of them are writes, so each doubt is judged when its repeat comes.

use super::{State, repeats::unchecked_key};
use crate::{
    Arguments, ErrorKind,
    plan::{Approval, CallRecord, Doubt, ToolCall, ToolResult},
    util::Timestamp,
    write::WriteState,
};

impl State {
    pub(super) fn add_unrecorded(&mut self, place: usize, result: &ToolResult) {
        let error = result.envelope.result().err();
        if error.is_some_and(|error| !error.is_open_ended()) {
            return;
        }
        let Some(batch) = self.progress.open_batch().filter(|batch| batch.lacks_result(&result.id)) else { return };
        let Some(text) = batch.place_of(&result.id).map(|place| batch.arguments_of(&batch.steps[place])) else {
            return;
        };
        let (key, arguments) = (unchecked_key(&result.name, text), Arguments::from_text(text));
        let mut record = CallRecord::new(key.clone(), arguments.clone(), &result.envelope, WriteState::Unwritten);
        record.follows_jobs = true;
        if let Some(error) = error {
            // A repeat that was held back while its job ran is settled with that job.
            let is_the_job =
                |job: &Doubt| job.job.is_some() && unchecked_key(&job.function, &job.arguments.to_string()) == key;
            if error.kind() == ErrorKind::OutcomeUnknown && self.history.doubts().iter().any(is_the_job) {
                return;
            }
            let mut doubt = Doubt::as_written(&id_at(place, &result.id), &result.name, arguments);
            doubt.job = error.job_id().map(str::to_owned);
            (record.write, record.write_state) = (Some(doubt.id.clone()), WriteState::Written);
            self.add_past(result, record);
            return self.history.add_doubt(doubt);
        }
        // Only a repeat that a person approved can have succeeded.
        if batch.edits.contains_key(&result.id) {
            self.history.release(&result.name, &arguments);
        }
        self.add_past(result, record);
    }

    pub(super) fn add_unsettled(&mut self, place: usize, call: &ToolCall) {
        let doubt = Doubt::as_written(&id_at(place, &call.id), &call.name, Arguments::from_text(&call.arguments));
        self.history.add_doubt(doubt);
    }

    /// Notes the arguments that an approved call ran with.
    pub(super) fn note_approval(&mut self, approval: &Approval) {
        let batch = std::sync::Arc::make_mut(&mut self.progress).batch.as_mut();
        if let Some(batch) = batch.filter(|_| approval.denial().is_none()) {
            batch.edits.insert(approval.id.clone(), approval.edit().unwrap_or_else(|| approval.arguments.to_string()));
        }
    }

    /// Leaves a turn whose calls do not all have results, as the model has replied again.
    pub(super) fn leave_turn(&mut self, place: usize, time: Option<Timestamp>) {
        let progress = self.progress.clone();
        let Some(turn) = progress.open_batch().filter(|batch| !batch.is_plan) else { return };
        for call in turn.open_steps().filter(|_| !turn.is_tracked) {
            self.add_unsettled(place, &ToolCall::new(&call.id, &call.function, turn.arguments_of(call)));
        }
        self.view.end_turn(time, turn);
    }

    fn add_past(&mut self, result: &ToolResult, record: CallRecord) {
        self.end_call(&result.clone().with_record(record), false);
    }
}

/// The ids of calls and steps may recur, and those of doubts must not.
fn id_at(place: usize, call: &str) -> String {
    format!("{call}@{place}")
}
