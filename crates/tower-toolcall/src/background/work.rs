//! A call that may become a job: first with its caller, and then in a task of its own.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::table::Job;
use crate::{
    Arguments, Call, CallContext, Effect, Error, ErrorKind, Event, Events, Progress, Reply, ResponseFuture,
    kit::Route,
    telemetry,
    util::{Limit, Timed, after},
};

pub(super) struct Work {
    reply: ResponseFuture,
    events: Events,
    /// An event for which the caller's reader has no room yet.
    held: Option<Event>,
    progress: Option<Progress>,
    caller: CallContext,
}

impl Work {
    pub(super) fn start(inner: &Route<Arguments, Value>, arguments: Arguments, caller: CallContext) -> Self {
        // A job outlives its caller, so it has neither that one's deadline nor its reader.
        let mut context = caller.clone().without_deadline();
        let events = Events::divert(&mut context);
        Self { reply: inner.send(Call::from_parts(arguments, context)), events, held: None, progress: None, caller }
    }

    pub(super) fn caller(&self) -> &CallContext {
        &self.caller
    }

    /// Passes events on beside the call, so that a reader who stalls does not stop the call's timers.
    pub(super) async fn in_the_foreground(&mut self) -> Result<Reply, Error> {
        let Self { reply, events, held, progress, caller } = self;
        let passing_on = async {
            loop {
                if held.is_none() {
                    let Some(event) = events.next().await else { return };
                    *progress = own_progress(&event, caller).or(progress.take());
                    *held = Some(event);
                }
                caller.emit(|| held.take().expect("an event is held")).await;
                *held = None;
            }
        };
        let result = beside(reply, passing_on).await;
        while let Some(event) = held.take().or_else(|| events.try_next()) {
            caller.notify(|| event);
        }
        result
    }

    pub(super) fn go_on_as(mut self, job: Arc<Job>, expiry: Duration) {
        self.caller.end_events();
        job.state.send_modify(|state| state.progress = self.progress.take());
        // The caller is told that the write goes on, so it counts as running even if it has yet to start.
        let running = self.is_write().then(|| self.caller.keep_running());
        let ongoing = self.caller.declare_ongoing();
        let task = async move {
            let result = self.in_the_background(&job, expiry).await;
            telemetry::job_ended(&self.caller, result.as_ref().err().map(Error::kind));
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
        if self.caller.write_state().may_have_written() || (self.is_write() && !self.caller.is_counted()) {
            job.state.send_modify(|state| state.cannot_stop = true);
            return self.keeping_progress(job).await;
        }
        Err(self.caller.pass_on(stopped.not_started()))
    }

    async fn keeping_progress(&mut self, job: &Job) -> Result<Reply, Error> {
        let keeping = async {
            while let Some(event) = self.events.next().await {
                if let Some(progress) = own_progress(&event, &self.caller) {
                    job.state.send_modify(|state| state.progress = Some(progress));
                }
            }
        };
        beside(&mut self.reply, keeping).await
    }

    fn is_write(&self) -> bool {
        self.caller.effect().is_some_and(|effect| effect != Effect::ReadOnly)
    }
}

/// Waits for `reply`, and meanwhile does `chore`.
async fn beside(reply: &mut ResponseFuture, chore: impl Future<Output = ()>) -> Result<Reply, Error> {
    match select(pin!(chore), reply).await {
        Either::Left(((), reply)) => reply.await,
        Either::Right((result, _)) => result,
    }
}

/// A child's progress is in another unit, and says nothing of the whole.
fn own_progress(event: &Event, call: &CallContext) -> Option<Progress> {
    match event {
        Event::Progress { id, progress } if id == call.id() => Some(progress.clone()),
        _ => None,
    }
}
