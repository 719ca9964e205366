use std::sync::Arc;

use crate::{Call, Effect, Error, Reply, ResponseFuture, Source, util::Route};

type Answer<T, U> = dyn Fn(&Call<T>, &Error) -> Result<U, Error> + Send + Sync;

/// Where a fallback gets its answer.
pub(super) enum Alternative<T, U> {
    Answer(Arc<Answer<T, U>>),
    Service(Route<T, U>),
}

impl<T: Send + 'static, U: Send + 'static> Alternative<T, U> {
    /// Answers a call that failed with `first` and wrote nothing. `effect` is what is known of it.
    pub(super) fn answer(&self, call: Call<T>, effect: Option<Effect>, first: Error) -> ResponseFuture<U> {
        match self {
            Self::Answer(answer) if effect == Some(Effect::ReadOnly) => {
                let reply = match answer(&call, &first) {
                    Ok(data) => Ok(degraded(Reply::new(data), &first)),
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
                        Ok(reply) => Ok(degraded(reply, &first)),
                        Err(error) => Err(context.settle(first.add_fallback_error(error))),
                    }
                })
            }
        }
    }
}

async fn call_backup<T, U>(backup: &Route<T, U>, call: Call<T>, effect: Option<Effect>) -> Result<Reply<U>, Error> {
    let Some(effect @ (Effect::Idempotent | Effect::Writes)) = effect else {
        return backup.send(call).await;
    };
    // The backup may be a plain service that counts nothing, so its attempt is counted here.
    let (input, context) = call.into_parts();
    let (attempt, inside) = context.begin_write(effect)?;
    match backup.send(Call::from_parts(input, inside.clone())).await {
        Err(error) if inside.ledger().is_counted() => {
            attempt.withdraw();
            Err(error)
        }
        result => result.map_err(|error| attempt.fail(error)),
    }
}

fn degraded<U>(reply: Reply<U>, cause: &Error) -> Reply<U> {
    tracing::debug!(code = cause.kind().code(), "answered by a fallback");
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
