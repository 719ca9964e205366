use std::{sync::Arc, task::Poll, time::Duration};

use futures_util::{FutureExt, future::poll_fn};

use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply, ResponseFuture, Source,
    kit::Route,
    util::{Limit, Timed},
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
        call.discard_text();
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
                        Err(error) => Err(context.pass_on(first.add_fallback_error(error))),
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
    let (limit, context) = (Limit::of(context.timeout().unwrap_or(Duration::MAX)), context.begin_backup()?);
    let write = (effect != Some(Effect::ReadOnly)).then(|| context.begin_write(effect)).transpose()?;
    let inside = write.as_ref().map_or(&context, |write| write.context()).clone();
    let mut reply = backup.send(effect.into_iter().fold(Call::from_parts(input, inside.clone()), Call::with_effect));

    // The first poll shows whether the backup is a tool, which counts, times and finishes its own
    // writes, or says that it only reads, as a model does. For any other service that has to be done here.
    let first_poll = poll_fn(|cx| Poll::Ready(reply.poll_unpin(cx))).await;
    let is_a_tool = inside.is_counted();
    let reply = async move {
        match first_poll {
            Poll::Ready(result) => result,
            Poll::Pending if is_a_tool => reply.await,
            Poll::Pending => Timed::new(reply, limit).await.unwrap_or_else(|| Err(ErrorKind::Timeout.into())),
        }
    };
    match write {
        Some(write) if !is_a_tool && inside.effect() != Some(Effect::ReadOnly) => write.run(reply).await,
        write => {
            write.into_iter().for_each(|write| write.withdraw());
            reply.await
        }
    }
}

fn degraded<U>(reply: Reply<U>, context: &CallContext, cause: &Error) -> Reply<U> {
    context.report_degraded(Source::Fallback, cause.kind());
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
