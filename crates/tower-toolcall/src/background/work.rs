//! A call that may become a job: first with its caller, and then in a task of its own.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use tokio::time::Instant;
use tower::{BoxError, Service};
use tracing::Instrument;

use super::table::Job;
use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Event, Progress, Reply, ResponseFuture,
    kit::{Contained, Relay, WhenReady},
    util::{Limit, Timed, after},
};

pub(super) struct Work {
    reply: ResponseFuture,
    relay: Relay,
    progress: Option<Progress>,
    caller: CallContext,
}

impl Work {
    pub(super) fn start<S>(inner: S, call: Call) -> Self
    where
        S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
    {
        let (arguments, caller) = call.into_parts();
        let (context, relay) = caller.detach();
        Self { reply: send(inner, Call::from_parts(arguments, context)), relay, progress: None, caller }
    }

    pub(super) fn caller(&self) -> &CallContext {
        &self.caller
    }

    pub(super) async fn in_the_foreground(&mut self) -> Result<Reply, Error> {
        let Self { reply, relay, progress, caller } = self;
        let result =
            while_polling(reply, relay.forward(|event| *progress = own_progress(event, caller).or(progress.take())))
                .await;
        relay.flush();
        result
    }

    pub(super) fn continue_as(mut self, job: Arc<Job>, expiry: Duration) {
        self.relay.end();
        job.state.send_modify(|state| {
            (state.progress, state.is_untrusted) = (self.progress.take(), self.caller.is_untrusted())
        });
        // The caller is told that the write goes on, so it counts as running even if it has yet to start.
        let running = self.is_write().then(|| self.caller.keep_running());
        let ongoing = self.caller.declare_ongoing();
        let task = async move {
            let result = self.in_the_background(&job, expiry).await;
            self.caller.report_job_ended(result.as_ref().err().map(Error::kind));
            job.state.send_modify(|state| state.is_untrusted = self.caller.is_untrusted());
            drop((self, ongoing));
            job.state.send_modify(|state| state.ended = Some((after(Instant::now(), expiry), result.clone().into())));
            running.into_iter().for_each(|running| running.end(&result));
        };
        tokio::spawn(task.in_current_span());
    }

    async fn in_the_background(&mut self, job: &Job, expiry: Duration) -> Result<Reply, Error> {
        let stoppable = job.cancel.run_until_cancelled(self.keeping_progress(job));
        let stopped = match Timed::new(stoppable, Limit::of(expiry)).await {
            Some(Some(result)) => return result,
            Some(None) => Error::new(ErrorKind::NotRun, "The job was cancelled, and changed nothing."),
            None => Error::new(ErrorKind::Timeout, "The job ran too long, and changed nothing."),
        };
        // Where no function keeps the count, a write has to be taken to have started.
        if self.caller.may_have_written() || (self.is_write() && !self.caller.is_counted()) {
            job.state.send_modify(|state| state.cannot_stop = true);
            return self.keeping_progress(job).await;
        }
        Err(self.caller.pass_on(stopped.not_started()))
    }

    async fn keeping_progress(&mut self, job: &Job) -> Result<Reply, Error> {
        let keeping = async {
            while let Some(event) = self.relay.next().await {
                if let Some(progress) = own_progress(&event, &self.caller) {
                    job.state.send_modify(|state| {
                        (state.progress, state.is_untrusted) = (Some(progress), self.caller.is_untrusted())
                    });
                }
            }
        };
        while_polling(&mut self.reply, keeping).await
    }

    fn is_write(&self) -> bool {
        self.caller.effect().is_some_and(|effect| effect != Effect::ReadOnly)
    }
}

pub(super) fn send<S>(inner: S, call: Call) -> ResponseFuture
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    let context = call.context().clone();
    ResponseFuture::new(Contained::new(WhenReady::new(inner, call), context))
}

/// Waits for `reply`, and meanwhile does `chore`.
async fn while_polling(reply: &mut ResponseFuture, chore: impl Future<Output = ()>) -> Result<Reply, Error> {
    match select(pin!(chore), reply).await {
        Either::Left(((), reply)) => reply.await,
        Either::Right((result, _)) => result,
    }
}

/// A child's progress is in another unit, and says nothing of the whole.
fn own_progress(event: &Event, call: &CallContext) -> Option<Progress> {
    match event {
        Event::Progress { id, progress, .. } if id == call.id() => Some(progress.clone()),
        _ => None,
    }
}
