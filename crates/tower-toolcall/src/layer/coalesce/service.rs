use std::task::{Context, Poll};

use serde_json::Value;
use tower::{BoxError, Service};
use tracing::Instrument;

use super::flight::{Flights, Key, Place};
use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply, ResponseFuture,
    kit::{Contained, ToCallKey, WhenReady},
    layer::{count, function_of},
    util::{Limit, Timed},
    write::WriteState,
};

/// Joins equal reads. It is always ready. See [`CoalesceLayer`](super::CoalesceLayer).
pub struct Coalesce<S, U = Value> {
    pub(super) inner: S,
    pub(super) per_caller: bool,
    pub(super) flights: Flights<U>,
}

inner_accessors!(Coalesce<S, U>);

impl<S, U> Coalesce<S, U> {
    /// The key of a call that may share a read.
    fn key_of(&self, call: &Call<impl ToCallKey>) -> Option<Key> {
        let only_reads = call.effect() == Some(Effect::ReadOnly) && call.write_state() == WriteState::Unwritten;
        only_reads.then_some(())?;
        Some(Key {
            caller: if self.per_caller { Some(call.caller()?.clone()) } else { None },
            call: call.input().key(function_of(call))?,
            is_approved: call.approved_by().is_some(),
        })
    }
}

impl<S, T, U> Service<Call<T>> for Coalesce<S, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    T: ToCallKey + Clone + Send + 'static,
    U: Clone + Send + Sync + 'static,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<U>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> ResponseFuture<U> {
        let (inner, context) = (self.inner.clone(), call.context().clone());
        let Some(key) = self.key_of(&call) else {
            return ResponseFuture::new(async move {
                let passing = Passing(context);
                WhenReady::new(inner, call).await.map_err(|error| passing.0.pass_on(error))
            });
        };
        if let Err(error) = call.ensure_in_time() {
            return ResponseFuture::failed(error);
        }
        let place = Place::take(&self.flights, key, &call, |read| {
            // All who wait have to learn of a panic, and of untrusted text that a layer beneath has read.
            ResponseFuture::new(Contained::new(WhenReady::new(inner.clone(), read), context.clone()).in_current_span())
        });
        match place {
            Place::Leader(leader) => within_deadline(leader.result(), context),
            Place::Follower(follower) => {
                let result = async move {
                    match follower.result().await {
                        Some(result) => {
                            count("tower_toolcall.coalesced", &call);
                            result.map(|reply| call.carry_mark(reply))
                        }
                        None => WhenReady::new(inner, call).await,
                    }
                };
                within_deadline(result, context)
            }
        }
    }
}

fn within_deadline<U>(
    result: impl Future<Output = Result<Reply<U>, Error>> + Send + 'static,
    call: CallContext,
) -> ResponseFuture<U> {
    ResponseFuture::new(async move {
        let result = Timed::new(result, Limit::until(call.deadline())).await;
        result.unwrap_or_else(|| Err(ErrorKind::Timeout.into())).map_err(|error| call.pass_on(error))
    })
}

/// A call that shares nothing. If it is a plain service's write, nobody else has noted it.
struct Passing(CallContext);

impl Drop for Passing {
    fn drop(&mut self) {
        if self.0.effect() != Some(Effect::ReadOnly) {
            self.0.note_write();
        }
    }
}

impl<S: Clone, U> Clone for Coalesce<S, U> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), per_caller: self.per_caller, flights: self.flights.clone() }
    }
}

opaque_debug!(Coalesce<S, U>);
