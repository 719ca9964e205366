//! Runs the call that holds the key, and sees it through if its caller leaves mid-write.

use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll};

use tokio::runtime::Handle;
use tower::{BoxError, Service};
use tracing::Instrument;

use super::{
    keeper::{Ending, Held},
    outcome,
};
use crate::{
    Call, CallContext, Error, ErrorKind, Reply, ResponseFuture,
    call::Hold,
    util::{Contained, Limit, Timed, WhenReady},
};

pub(super) async fn run<S>(mut held: Held, inner: S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    let (arguments, context) = call.into_parts();
    let (hold, inside) = (held.hold.clone(), context.begin_held(held.hold.clone())?);
    held.if_dropped = Ending::Failed(inside.clone());
    let reply = Contained::new(WhenReady::new(inner, Call::from_parts(arguments, inside.clone())), inside.clone());
    let work = {
        let inside = inside.clone();
        ResponseFuture::new(async move {
            let result = reply.await;
            held.end(ending(&result, inside)).await;
            result
        })
    };
    let mut attended = Attended { work: Some(work), inside, hold };
    let result = Timed::new(attended.finish(), Limit::until(context.deadline())).await;
    drop(attended);
    result.unwrap_or_else(|| Err(ErrorKind::Timeout.into())).map_err(|error| context.settle(error))
}

fn ending(result: &Result<Reply, Error>, inside: CallContext) -> Ending {
    match result.as_ref().map_err(Error::kind) {
        Err(ErrorKind::OutcomeUnknown) => Ending::Unknown,
        Err(kind) if kind != ErrorKind::InProgress && !inside.has_written() => Ending::Failed(inside),
        _ => Ending::Finished(outcome::write(result.clone())),
    }
}

/// Work that its caller polls, so that until something is written, dropping it cancels it at once.
struct Attended {
    work: Option<ResponseFuture>,
    inside: CallContext,
    hold: Arc<Hold>,
}

impl Attended {
    async fn finish(&mut self) -> Result<Reply, Error> {
        let result = self.work.as_mut().expect("the work is finished once").await;
        self.work = None;
        result
    }
}

impl Drop for Attended {
    fn drop(&mut self) {
        let Some(mut work) = self.work.take() else { return };
        // The attempt that has started goes on. No other starts, as nobody waits for it.
        self.hold.close();
        let inside = self.inside.clone();
        let has_begun = move || inside.has_written() || inside.may_have_written();
        if has_begun()
            && let Ok(runtime) = Handle::try_current()
        {
            let rest = poll_fn(move |cx| {
                if Pin::new(&mut work).poll(cx).is_pending() && has_begun() { Poll::Pending } else { Poll::Ready(()) }
            });
            runtime.spawn(rest.in_current_span());
        }
    }
}
