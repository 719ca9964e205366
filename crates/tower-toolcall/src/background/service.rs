use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{Either, select};
use serde_json::Value;
use tokio::time::Instant;
use tower::{BoxError, Layer, Service};
use tracing::Instrument;

use super::{Jobs, table::Job};
use crate::{
    Arguments, Call, CallContext, Error, ErrorKind, Event, Events, Reply, ResponseFuture,
    util::{Limit, Route, Timed},
};

/// Applies [`Background`]. See [`Jobs::layer`].
#[derive(Clone, Debug)]
pub struct BackgroundLayer {
    pub(super) jobs: Jobs,
    pub(super) wait: Duration,
}

impl<S> Layer<S> for BackgroundLayer
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    type Service = Background;

    fn layer(&self, inner: S) -> Background {
        Background { inner: Route::new(inner), settings: self.clone() }
    }
}

/// Turns a slow call into a job. It is always ready.
#[derive(Clone, Debug)]
pub struct Background {
    inner: Route<Arguments, Value>,
    settings: BackgroundLayer,
}

impl Service<Call> for Background {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> ResponseFuture {
        let Self { inner, settings: BackgroundLayer { jobs, wait } } = self.clone();
        ResponseFuture::new(async move {
            let (arguments, caller) = call.into_parts();
            if caller.is_past_deadline() {
                return Err(caller.settle_by_count(Error::too_late()));
            }
            // A job outlives its caller, so it has neither that one's deadline nor its reader.
            let (call, events) = Call::from_parts(arguments, caller.clone().without_deadline()).with_events();
            let mut work = Work { reply: inner.send(call), events, caller };
            let limit = Limit { wait, deadline: work.caller.deadline() };
            if let Some(result) = Timed::new(work.in_the_foreground(), limit).await {
                return result;
            }
            let Some(job) = jobs.add(&work.caller) else {
                let limit = Limit::until(work.caller.deadline());
                let result = Timed::new(work.in_the_foreground(), limit).await;
                return result.unwrap_or_else(|| Err(work.caller.settle(ErrorKind::Timeout.into())));
            };
            let error = Error::in_progress(&job.id);
            tokio::spawn(work.in_the_background(job, jobs.expiry).in_current_span());
            Err(error)
        })
    }
}

struct Work {
    reply: ResponseFuture,
    events: Events,
    caller: CallContext,
}

impl Work {
    async fn next(&mut self) -> Either<Event, Result<Reply, Error>> {
        match select(pin!(self.events.next()), &mut self.reply).await {
            Either::Left((Some(event), _)) => Either::Left(event),
            Either::Left((None, reply)) => Either::Right(reply.await),
            Either::Right((result, _)) => Either::Right(result),
        }
    }

    async fn in_the_foreground(&mut self) -> Result<Reply, Error> {
        loop {
            match self.next().await {
                Either::Left(event) => self.caller.emit(|| event).await,
                Either::Right(result) => {
                    while let Some(event) = self.events.try_next() {
                        self.caller.notify(|| event);
                    }
                    return result;
                }
            }
        }
    }

    async fn in_the_background(mut self, job: Arc<Job>, expiry: Duration) {
        self.caller.set_sink(None);
        let stoppable = Timed::new(job.cancel.run_until_cancelled(self.keeping_progress(&job)), Limit::of(expiry));
        let result = match stoppable.await.flatten() {
            Some(result) => result,
            None if self.caller.may_have_written() => {
                job.state.send_modify(|state| state.cannot_stop = true);
                self.keeping_progress(&job).await
            }
            None => Err(Error::new(ErrorKind::NotRun, "The job was cancelled or ran too long, and changed nothing.")),
        };
        drop(self);
        job.state.send_modify(|state| state.ended = Some((Instant::now(), result.into())));
    }

    async fn keeping_progress(&mut self, job: &Job) -> Result<Reply, Error> {
        loop {
            match self.next().await {
                Either::Left(Event::Progress { progress, .. }) => {
                    job.state.send_modify(|state| state.progress = Some(progress))
                }
                Either::Left(_) => {}
                Either::Right(result) => return result,
            }
        }
    }
}
