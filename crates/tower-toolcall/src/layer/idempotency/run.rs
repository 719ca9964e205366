//! Runs the call that holds the key, and sees it through if its caller leaves mid-write.

use std::{future::poll_fn, pin::Pin, task::Poll};

use tokio::runtime::Handle;
use tower::{BoxError, Service};
use tracing::Instrument;

use super::keeper::{Ending, Held};
use crate::{
    Call, Effect, Error, ErrorKind, Reply, ResponseFuture,
    kit::{Contained, WhenReady},
    util::{Limit, Timed},
    write::{Hold, WriteState},
};

pub(super) async fn under<S>(mut held: Held, inner: S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    let (arguments, context) = call.into_parts();
    let (hold, inside) = (held.hold.clone(), held.hold.context().clone());
    if inside.function().is_some_and(|function| function.effect() == Effect::Idempotent) {
        // Its failures free the key, so an earlier call may have written and left no record.
        inside.declare_keyed();
    }
    held.if_dropped = Ending::Open;
    let call = Call::from_parts(arguments, inside.clone());
    let reply = Contained::new(WhenReady::new(inner, call), inside.clone());
    let work = ResponseFuture::new(async move {
        let result = reply.await;
        held.end(Ending::of(&result, inside.write_state())).await;
        result
    });
    let mut attended = Attended { work: Some(work), hold };
    let result = Timed::new(attended.finish(), Limit::until(context.deadline())).await;
    drop(attended);
    result.unwrap_or_else(|| Err(ErrorKind::Timeout.into())).map_err(|error| context.pass_on(error))
}

/// Work that its caller polls, so that until something is written, dropping it cancels it at once.
struct Attended {
    work: Option<ResponseFuture>,
    hold: Hold,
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
        let inside = self.hold.context().clone();
        let has_begun = move || inside.write_state() > WriteState::Keyed;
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
