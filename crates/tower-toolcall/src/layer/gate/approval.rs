//! Runs a call only with a person's approval, which it uses up.

use std::{sync::Arc, time::Duration};

use tokio::{runtime::Handle, task::JoinHandle, time::Instant};
use tower::{BoxError, Service};
use tracing::Instrument;

use super::{
    GateLayer,
    request::{self, Request, State},
    table::{Entry, Subject, key_in, key_of, new_id},
};
use crate::{
    Arguments, Call, CallContext, CallKey, Error, ErrorKind, Reply,
    kit::WhenReady,
    layer::idempotency::{store_failed, within},
    util::{Limit, Timed},
    write::WriteState,
};

/// How long a request to the store is followed after its caller has stopped waiting.
const PERSISTENCE: Duration = Duration::from_secs(30);

pub(super) async fn run<S>(gate: Arc<GateLayer>, inner: S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>>,
{
    let context = call.context().clone();
    context.ensure_may_start()?;
    let limit = Limit { wait: gate.settings.store_timeout, deadline: context.deadline() };
    // In a task of its own, so that an approval which is taken after the caller has left is given back.
    let taken = match Timed::new(tokio::spawn(take(gate, &call).in_current_span()), limit).await {
        Some(Ok(taken)) => taken,
        Some(Err(cancelled)) => Err(Error::unrecorded(cancelled)),
        None => Err(Error::unrecorded("the store of approvals did not answer in time")),
    };
    let (mut approval, call) = taken.map_err(|error| context.pass_on(error))?;
    let result = WhenReady::new(inner, call).await.map_err(|error| context.pass_on(error));
    if !result.as_ref().is_err_and(|error| is_without_effect(error, context.write_state())) {
        approval.unused = None;
    } else if let Some(giving_back) = approval.give_back() {
        // The model may send the call again at once.
        Timed::new(giving_back, limit).await;
    }
    result
}

/// A write that failed in its own words, such as an MCP tool's error, may have got part of the way.
fn is_without_effect(error: &Error, state: WriteState) -> bool {
    let is_turned_down = state == WriteState::Refused && error.kind() != ErrorKind::UpstreamError;
    !error.is_open_ended() && (state <= WriteState::Keyed || is_turned_down)
}

/// Gives the approval, and the call as the person saw it.
fn take(gate: Arc<GateLayer>, call: &Call) -> impl Future<Output = Result<(Approval, Call), Error>> + use<> {
    let (key, context) = (key_of(call), call.context().clone());
    let definition = call.function().map(CallKey::of_definition);
    let new = Request { id: new_id(&key), call: Subject::of(call), definition, state: State::Waiting };
    let running = context.keep_running();
    async move {
        let (_running, taken) = (running, Instant::now());
        let asking = gate.table.update(&key, context.caller(), |found| request::ask(found, &new));
        let entry = within(PERSISTENCE.max(gate.settings.store_timeout), asking).await.map_err(store_failed)?;
        let Request { id, call: seen, state, .. } = &entry.record;
        let by = match state {
            State::Approved { by } => by.clone(),
            State::Denied { reason } => return Err(denied(reason)),
            State::Waiting => {
                tracing::info!(id, function = seen.function, "a call waits for approval");
                return Err(Error::awaiting_approval(id).not_started());
            }
        };
        let call = Call::from_parts(Arguments::from_text(&seen.arguments), context.clone()).with_approval(by);
        let arguments = call.checked_input();
        Ok((Approval { gate, context, taken, unused: Some(entry) }, call.map(|_| arguments)))
    }
}

fn denied(reason: &str) -> Error {
    let reason = if reason.trim().is_empty() { String::new() } else { format!(" The reason: {reason}") };
    Error::denied(format!("A person denied this call, so it did not run. Do not send it again.{reason}")).not_started()
}

/// An approval that is out of the store, so that a process which dies with it has used it up.
struct Approval {
    gate: Arc<GateLayer>,
    context: CallContext,
    taken: Instant,
    unused: Option<Entry<Request>>,
}

impl Approval {
    fn give_back(&mut self) -> Option<JoinHandle<()>> {
        let (approval, runtime) = (self.unused.take()?, Handle::try_current().ok()?);
        let (gate, taken, running) = (self.gate.clone(), self.taken, self.context.keep_running());
        let task = async move {
            let (_running, Request { id, call, .. }) = (running, &approval.record);
            let put_back = |found: Option<&Entry<Request>>| (request::give_back(found, &approval, taken.elapsed()), ());
            if let Err(error) = within(PERSISTENCE, gate.table.update(key_in(id), call.caller.as_ref(), put_back)).await
            {
                tracing::warn!(id, %error, "an unused approval was lost, so the call will ask again");
            }
        };
        Some(runtime.spawn(task.in_current_span()))
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        if self.context.write_state() <= WriteState::Keyed {
            self.give_back();
        }
    }
}
