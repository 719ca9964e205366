use std::{future::poll_fn, pin::Pin, sync::Arc, task::Poll, time::Duration};

use futures_util::future::maybe_done;

use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply, ResponseFuture, Source,
    util::{Limit, Route, Timed},
};

type Answer<T, U> = dyn Fn(&Call<T>, &Error) -> Result<U, Error> + Send + Sync;

/// Where a fallback gets its answer.
pub(super) enum Alternative<T, U> {
    Answer(Arc<Answer<T, U>>),
    Service(Route<T, U>),
}

impl<T: Send + 'static, U: Send + 'static> Alternative<T, U> {
    /// Answers a call that failed with `first` and wrote nothing. `effect` is what is known of it.
    pub(super) fn answer(&self, call: Call<T>, effect: Option<Effect>, first: Error) -> ResponseFuture<U> {
        call.settle_text("");
        match self {
            Self::Answer(answer) if effect == Some(Effect::ReadOnly) => {
                let reply = match answer(&call, &first) {
                    Ok(data) => Ok(degraded(Reply::new(data), &call, &first)),
                    Err(error) => Err(first.add_fallback_error(error)),
                };
                ResponseFuture::new(std::future::ready(reply))
            }
            Self::Answer(_) => {
                if effect.is_none() {
                    tracing::warn!(
                        "no fixed fallback, as the call is not known to be read-only: see `Call::with_effect`"
                    );
                }
                ResponseFuture::failed(first)
            }
            Self::Service(backup) => {
                let (backup, context) = (backup.clone(), call.context().clone());
                ResponseFuture::new(async move {
                    match call_backup(&backup, call, effect).await {
                        Ok(reply) => Ok(degraded(reply, &context, &first)),
                        // Where nothing is known of the effect, the backup may have written.
                        Err(error) if effect.is_none() => {
                            Err(context.settle(first.add_fallback_error(error).spend_retries()))
                        }
                        Err(error) => Err(context.settle(first.add_fallback_error(error))),
                    }
                })
            }
        }
    }
}

async fn call_backup<T, U: Send + 'static>(
    backup: &Route<T, U>,
    call: Call<T>,
    effect: Option<Effect>,
) -> Result<Reply<U>, Error> {
    let (input, context) = call.into_parts();
    let timeout = context.binding().map_or(Duration::MAX, |binding| binding.timeout);
    let context = context.begin_backup()?;
    let (attempt, inside) = match effect {
        Some(effect @ (Effect::Idempotent | Effect::Writes)) => {
            context.begin_write(effect).map(|(attempt, inside)| (Some(attempt), inside))?
        }
        _ => (None, context.clone()),
    };
    effect.into_iter().for_each(|effect| inside.ledger().declare(effect));
    let mut reply = maybe_done(backup.send(Call::from_parts(input, inside.clone())));
    // The first poll shows whether the backup is a tool, which counts, times and finishes its own
    // writes. For any other service that has to be done here.
    poll_fn(|cx| Poll::Ready(Pin::new(&mut reply).poll(cx).is_ready())).await;
    let reply = async move {
        (&mut reply).await;
        Pin::new(&mut reply).take_output().expect("the future has just ended")
    };
    if inside.ledger().is_counted() {
        let result = reply.await;
        if let (Some(attempt), Err(_)) = (attempt, &result) {
            attempt.withdraw();
        }
        return result;
    }
    let reply =
        async move { Timed::new(reply, Limit::of(timeout)).await.unwrap_or_else(|| Err(ErrorKind::Timeout.into())) };
    match attempt {
        Some(attempt) => context.finish_write(attempt, reply).await,
        None => reply.await,
    }
}

fn degraded<U>(reply: Reply<U>, context: &CallContext, cause: &Error) -> Reply<U> {
    crate::telemetry::fell_back(context, Source::Fallback, cause.kind());
    if reply.source() == Source::Live { reply.with_source(Source::Fallback) } else { reply }
}

impl<T, U> Clone for Alternative<T, U> {
    fn clone(&self) -> Self {
        match self {
            Self::Answer(answer) => Self::Answer(answer.clone()),
            Self::Service(backup) => Self::Service(backup.clone()),
        }
    }
}
