use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tower::{BoxError, Layer, Service, service_fn};

use super::{GateLayer, approval, records::CallRecords};
use crate::{
    Call, Effect, Error, ErrorKind, Reply,
    kit::WhenReady,
    layer::{idempotency::misconfigured, recorded::ResponseFuture},
    util::random_id,
    write::{RecordKeepers, Records},
};

/// How long a repeat without a key waits for a write whose process is alive.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

/// Stops repeated writes, and holds calls for approval. It is always ready. See [`GateLayer`].
///
/// It has to be inside a [`Tool`](crate::Tool), where it knows the function. Anywhere else it refuses every call:
///
/// ```
/// use serde_json::json;
/// use tower::{Layer, ServiceExt};
/// use tower_toolcall::{Call, Definition, ErrorKind, Tool, layer::gate::{Gate, GateLayer}};
///
/// # #[tokio::main] async fn main() {
/// let definition = Definition::new("refund", "Pays an order back.", json!({"type": "object"}));
/// let outside: Gate<Tool> = GateLayer::new().layer(Tool::from_fn(definition, |_, _| async { Ok("refunded") }));
///
/// let call: Call = Call::new(json!({}).into()).with_caller("support");
/// assert_eq!(outside.oneshot(call).await.unwrap_err().kind(), ErrorKind::Misconfigured);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Gate<S> {
    inner: S,
    gate: Arc<GateLayer>,
    for_outer_layers: RecordKeepers,
}

impl<S> Gate<S> {
    pub(super) fn new(inner: S, gate: Arc<GateLayer>) -> Self {
        Self { inner, for_outer_layers: RecordKeepers::new(Arc::new(Kept(gate.clone()))), gate }
    }
}

inner_accessors!(Gate<S>);

/// What a call needs of the gate.
#[derive(Clone, Copy)]
struct Needs {
    record: Option<Filing>,
    approval: bool,
}

/// What a write's record goes by.
#[derive(Clone, Copy)]
enum Filing {
    Key,
    SameCall,
}

impl GateLayer {
    /// The error is what to do about a call that cannot be recorded as things are set up.
    fn needs_of(&self, call: &Call) -> Result<Needs, &'static str> {
        let function = call.function().filter(|_| call.is_counted());
        let function = function.ok_or("give `GateLayer` to `Tool::layer` or `Tools::layer`")?;
        let record = match function.effect() {
            Effect::ReadOnly => None,
            _ if self.keeper.key_of(function.name(), call).is_some() => Some(Filing::Key),
            Effect::Idempotent => None,
            _ if call.model_may_repeat() => None,
            _ => Some(Filing::SameCall),
        };
        let approval = self.needs_approval.as_ref().filter(|_| call.approved_by().is_none()).is_some_and(|needs| {
            catch_unwind(AssertUnwindSafe(|| needs(&call.checked_input().with_defaults(), call))).unwrap_or(true)
        });
        if (record.is_some() || approval) && call.caller().is_none() && !self.settings.allow_anonymous {
            return Err("a write or an approval needs a caller, or `GateLayer::allow_anonymous`");
        }
        Ok(Needs { record, approval })
    }
}

impl<S> Service<Call> for Gate<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture<S>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> Self::Future {
        self.for_outer_layers.show_to(&call);
        let (gate, inner) = (&self.gate, self.inner.clone());
        let future = match gate.needs_of(&call) {
            Ok(Needs { record: None, approval: false }) => return ResponseFuture::passing(inner, call),
            Ok(Needs { record: None, .. }) => crate::ResponseFuture::new(approval::run(gate.clone(), inner, call)),
            Ok(Needs { record: Some(filing), approval: false }) => recorded(gate, filing, inner, call),
            // Beneath the record, so that a repeat gets its outcome and asks nobody.
            Ok(Needs { record: Some(filing), approval: true }) => {
                let shared = gate.clone();
                let approved =
                    move |call| crate::ResponseFuture::new(approval::run(shared.clone(), inner.clone(), call));
                recorded(gate, filing, service_fn(approved), call)
            }
            Err(remedy) => crate::ResponseFuture::failed(call.pass_on(misconfigured(remedy))),
        };
        ResponseFuture::handled(future)
    }
}

fn recorded<S>(gate: &Arc<GateLayer>, filing: Filing, inner: S, call: Call) -> crate::ResponseFuture
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    if matches!(filing, Filing::Key) {
        return crate::ResponseFuture::new(
            gate.keeper.through(CallRecords::keyed(gate, &call)).layer(inner).call(call),
        );
    }
    let (records, context) = (Arc::new(CallRecords::unkeyed(gate, &call)), call.context().clone());
    let keeper = gate.keeper.through(records.clone()).wait(LONGEST_WAIT);
    let noting = records.clone();
    let inner = service_fn(move |call: Call| {
        let (records, context) = (noting.clone(), call.context().clone());
        WhenReady::new(inner.clone(), call).inspect(move |result| match result {
            // A layer beneath may have reworded the error, and left the mark on this call alone.
            Err(error) if context.is_untrusted() => records.note_failure(&error.clone().untrusted()),
            Err(error) => records.note_failure(error),
            Ok(_) if context.is_unawaited() => records.leave(),
            Ok(_) => {}
        })
    });
    // The function may pass its key upstream, where one made from the arguments would swallow a deliberate second write.
    let reply = keeper.layer(inner).call(call.with_idempotency_key(random_id()));
    let caller = Present(records);
    crate::ResponseFuture::new(async move {
        let result = reply.await;
        if result.as_ref().is_err_and(|error| error.kind() != ErrorKind::ResultLost) {
            return result;
        }
        if !context.is_unawaited() {
            caller.0.clone().answer(context.keep_running());
        }
        if !caller.0.is_repeat() {
            return result;
        }
        result.map(Reply::earlier).map_err(|error| {
            let message = format!("{} {}", error.message(), Reply::EARLIER);
            error.with_message(message)
        })
    })
}

/// Lives for as long as the caller waits.
struct Present(Arc<CallRecords>);

impl Drop for Present {
    fn drop(&mut self) {
        self.0.leave();
    }
}

/// The records of keyed writes, as the layers further out see them.
struct Kept(Arc<GateLayer>);

impl Kept {
    fn of(&self, call: &Call) -> impl Records {
        self.0.keeper.through(CallRecords::keyed(&self.0, call)).into_records()
    }
}

impl Records for Kept {
    fn derives_keys(&self) -> bool {
        true
    }

    fn has_record<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        async { self.of(call).has_record(call).await }.boxed()
    }

    fn has_used_key<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        async { self.of(call).has_used_key(call).await }.boxed()
    }

    fn settle<'a>(&'a self, call: &'a Call, result: Option<&'a Value>) -> BoxFuture<'a, Result<(), Error>> {
        async move { self.of(call).settle(call, result).await }.boxed()
    }
}
