//! What a person does about a write of unknown outcome.

use super::Chat;
use crate::{
    Call, CallKey, Envelope, Error, ErrorKind, Reply, Tool,
    conversation::{Entry, Settled, State, UnknownWrite},
    layer::idempotency::Settlement,
    plan::{CallRecord, Doubt, ResultLimits, Status, ToolResult},
    util::Timestamp,
    write::WriteState,
};

impl Chat {
    /// Lists the writes that may or may not have taken effect.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such conversation, and `TRANSIENT` if the store does not answer.
    pub async fn unknown_writes(&self) -> Result<Vec<UnknownWrite>, Error> {
        Ok(self.open().await?.read(|state| state.unknown_writes()))
    }

    /// Records what a person found out about an [unknown write](Self::unknown_writes), here and in its function's
    /// idempotency layer. The model is told at its next turn.
    ///
    /// # Errors
    ///
    /// `REJECTED` while the write [may still be running](UnknownWrite::may_run_until), and `NOT_FOUND` if it is not in
    /// doubt. `OVERLOADED` if that layer's store fails, and then the write is still in doubt.
    pub async fn settle(&self, write: &str, by: impl Into<String>, settlement: Settlement) -> Result<(), Error> {
        let (by, journal) = (Some(by.into()), self.open().await?);
        let (doubt, start) = journal.read(|state| (ended_doubt(state, write).cloned(), state.start_of(write).cloned()));
        let Doubt { function, arguments, .. } = doubt?;
        let untrusted_from = start.as_ref().and_then(|start| start.untrusted_from.clone());
        let was_untrusted =
            journal.read(|state| state.history().call_of(write).is_some_and(|call| call.envelope.is_untrusted()));
        let (found, status, write_state) = match settlement {
            Settlement::Happened(result) => (Some(result), Status::Done, WriteState::Written),
            Settlement::DidNotHappen => (None, Status::NotRun, WriteState::Unwritten),
            Settlement::Unknown => return Ok(()),
        };
        let registry = self.agent.dispatcher.registry();
        let tool = registry.resolve(&function).ok();
        let function = tool.map_or(&*function, |tool| tool.definition().name());
        let arguments = tool.and_then(|tool| tool.recheck(arguments.clone())).unwrap_or(arguments);
        // The layer is told first, as a write that is settled here cannot be settled again.
        if let Some(tool) = tool {
            let call = Call::new(arguments.clone()).with_caller(self.id().caller().clone());
            let key = start.and_then(|start| start.idempotency_key.clone());
            tool.settle(key.into_iter().fold(call, Call::with_idempotency_key), found.as_ref()).await?;
        }

        let not_run = || Error::new(ErrorKind::NotRun, "A person found that this call did not take effect.");
        // A function that is not here is a sub-agent's, or has gone, so its marks are not known.
        let is_untrusted = found.is_some() && (was_untrusted || tool.is_none_or(Tool::is_untrusted));
        let envelope = Envelope::from(found.map(Reply::new).ok_or_else(not_run));
        let record = CallRecord::new(CallKey::new(function, &arguments), arguments, &envelope, write_state);
        let record = CallRecord { status, write: Some(write.into()), untrusted_from, ..record };
        let envelope = if is_untrusted { envelope.untrusted() } else { envelope };
        let limits =
            ResultLimits { hides_untrusted: self.agent.is_guarded_planner(), ..self.agent.dispatcher.result_limits };
        let result = ToolResult::of(write, function, envelope).with_record(record).cut_to(limits);
        let entries = Entry::Settled(Settled { write: write.into(), by, result }).with_notice();
        self.change(|state| ended_doubt(state, write).map(|_| entries.clone())).await
    }
}

/// The doubt about `write`, if that can no longer be running.
fn ended_doubt<'s>(state: &'s State, write: &str) -> Result<&'s Doubt, Error> {
    let doubt = state.history().doubt(write).filter(|doubt| !doubt.is_result_lost);
    let doubt = doubt.ok_or_else(|| Error::not_found("No write with this id is in doubt."))?;
    let left = doubt.may_run_until.since(Timestamp::now());
    if !left.is_zero() || state.progress().unended_writes().any(|running| running.id == write) {
        return Err(Error::rejected("The write may still be running.").with_retry_after(left));
    }
    Ok(doubt)
}
