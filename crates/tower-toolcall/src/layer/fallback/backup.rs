//! Hands a call to another service, and counts and times what that service does not.

use std::{pin::Pin, task::Poll, time::Duration};

use futures_util::{
    FutureExt,
    future::{lazy, poll_fn},
};
use tower::{BoxError, Service, load_shed::error::Overloaded, service_fn};

use crate::{
    Call, Effect, Error, ErrorKind, Reply, ResponseFuture,
    kit::{Contained, Readiness, Route},
    util::{Limit, Timed},
};

/// A service that takes the calls of another. Each comes with what is known of its effect.
pub(super) struct Backup<T, U>(Route<(T, Option<Effect>), U>);

impl<T: Send + 'static, U: Send + 'static> Backup<T, U> {
    pub(super) fn new<S>(service: S) -> Self
    where
        S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(Route::new(service_fn(move |call| hand_over(service.clone(), call))))
    }

    pub(super) fn send(&self, call: Call<T>, effect: Option<Effect>) -> ResponseFuture<U> {
        self.0.send(call.map(|input| (input, effect)))
    }
}

impl<T, U> Clone for Backup<T, U> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

async fn hand_over<S, T, U>(mut service: S, call: Call<(T, Option<Effect>)>) -> Result<Reply<U>, Error>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Send + 'static,
    T: Send + 'static,
    U: Send + 'static,
{
    let ((input, effect), context) = call.into_parts();
    let (limit, context) = (Limit::of(context.timeout().unwrap_or(Duration::MAX)), context.begin_backup()?);

    // A write is counted only once it can start, so that a wait which ends without it leaves no doubt.
    let mut readiness = Readiness::default();
    let ready = Timed::new(poll_fn(|cx| readiness.poll(&mut service, &context, cx)), limit).await;
    ready.unwrap_or_else(|| Err(Error::from(ErrorKind::Timeout).not_started()))?;
    let write = match effect {
        Some(Effect::ReadOnly) => None,
        _ => {
            context.ensure_wanted().await?;
            Some(context.ensure_in_time().and_then(|()| context.begin_write(effect))?.delegated())
        }
    };
    let inside = write.as_ref().map_or(&context, |write| write.context()).clone();
    let call = effect.into_iter().fold(Call::from_parts(input, inside.clone()), Call::with_effect);
    let mut is_first_poll = true;
    let mut reply = Box::pin(lazy(move |_| service.call(call)).flatten());
    let reply = poll_fn(move |cx| {
        let is_at_once = std::mem::take(&mut is_first_poll);
        reply.as_mut().poll(cx).map_err(|error| classified(error.into(), is_at_once))
    });
    let mut reply = ResponseFuture::new(Contained::new(reply, inside.clone()));

    // The first poll shows whether the backup is a tool, which counts, times and finishes its own
    // writes, or says that it only reads, as a model does. For any other service that has to be done here.
    let first_poll = poll_fn(|cx| Poll::Ready(Pin::new(&mut reply).poll(cx))).await;
    let needs_counting = !inside.is_counted() && inside.effect() != Some(Effect::ReadOnly);
    let reply = async move {
        if let Poll::Ready(result) = first_poll {
            return result;
        }
        match Timed::new(&mut reply, limit).await {
            Some(result) => result,
            // Behind a buffer, a tool shows itself only after the first poll.
            None if inside.is_counted() => reply.await,
            None => Err(ErrorKind::Timeout.into()),
        }
    };
    match write {
        Some(write) if needs_counting => write.run(reply).await,
        write => {
            write.into_iter().for_each(|write| write.withdraw());
            reply.await
        }
    }
}

/// tower's `LoadShed` turns a call away at once. Later, its error may be from a client that the service uses.
fn classified(error: BoxError, is_at_once: bool) -> Error {
    if is_at_once && error.is::<Overloaded>() { Error::from(error).not_started() } else { error.into() }
}
