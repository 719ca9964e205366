use std::sync::Arc;

use super::backup::Backup;
use crate::{Call, CallContext, Effect, Error, Reply, ResponseFuture, Source};

type Answer<T, U> = dyn Fn(&Call<T>, &Error) -> Result<U, Error> + Send + Sync;

/// Where a fallback gets its answer.
pub(super) enum Alternative<T, U> {
    Answer(Arc<Answer<T, U>>),
    Service(Backup<T, U>),
}

impl<T: Send + 'static, U: Send + 'static> Alternative<T, U> {
    /// Answers a call that failed with `first` and wrote nothing. `effect` is what is known of it.
    pub(super) fn answer(&self, call: Call<T>, effect: Option<Effect>, first: Error) -> ResponseFuture<U> {
        match self {
            Self::Answer(answer) if effect == Some(Effect::ReadOnly) => {
                let reply = match answer(&call, &first) {
                    Ok(data) => Ok(degraded(call.carry_mark(Reply::new(data)), &call, &first)),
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
                let context = call.context().clone();
                let reply = backup.send(call, effect);
                ResponseFuture::new(async move {
                    match reply.await {
                        Ok(reply) => Ok(degraded(reply, &context, &first)),
                        Err(error) => Err(context.pass_on(first.add_fallback_error(error))),
                    }
                })
            }
        }
    }
}

fn degraded<U>(reply: Reply<U>, context: &CallContext, cause: &Error) -> Reply<U> {
    context.report_degraded(Source::Fallback, cause.kind());
    if reply.source() == Source::Live { reply.served_from(Source::Fallback) } else { reply }
}

impl<T, U> Clone for Alternative<T, U> {
    fn clone(&self) -> Self {
        match self {
            Self::Answer(answer) => Self::Answer(answer.clone()),
            Self::Service(backup) => Self::Service(backup.clone()),
        }
    }
}
