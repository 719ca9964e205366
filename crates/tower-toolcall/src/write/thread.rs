//! A plain function's thread, which no timeout can stop.

use std::sync::{Arc, Mutex};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use crate::{CallContext, Effect, Error, util::lock};

/// What is left of a write whose future was dropped.
pub(super) enum Leftover {
    /// Its function was still waiting for a thread, and will never get one.
    NeverStarted,
    /// It ends with its thread.
    Running(BoxFuture<'static, Result<(), Error>>),
}

/// Leaves the rest of a write in its ledger, if it is dropped before the function has returned.
struct Thread<'a, F, R: Send + 'static> {
    call: &'a CallContext,
    queued: Arc<Mutex<Option<F>>>,
    task: Option<JoinHandle<Option<R>>>,
    verdict: fn(R) -> Result<(), Error>,
}

impl CallContext {
    /// Runs the call's function on the blocking pool, unless the future is dropped while it is queued.
    ///
    /// A write that outlives its timeout stays in flight, and `verdict` says from what it returns how it ended.
    #[cfg_attr(not(feature = "macros"), allow(dead_code, reason = "only `#[tool]` makes a plain function a tool"))]
    pub(crate) async fn on_a_thread<F, R>(&self, function: F, verdict: fn(R) -> Result<(), Error>) -> Result<R, Error>
    where
        F: FnOnce() -> R + Send + 'static,
        R: Send + 'static,
    {
        let queued = Arc::new(Mutex::new(Some(function)));
        let (span, its_turn) = (tracing::Span::current(), queued.clone());
        let task = spawn_blocking(move || {
            let function = lock(&its_turn).take();
            function.map(|function| span.in_scope(function))
        });
        let mut thread = Thread { call: self, queued, task: None, verdict };
        let joined = thread.task.insert(task).await;
        thread.task = None;
        returned(joined)
    }
}

fn returned<R>(joined: Result<Option<R>, JoinError>) -> Result<R, Error> {
    let returned = joined.map_err(|error| error.try_into_panic().map_or_else(Error::internal, Error::from_panic))?;
    Ok(returned.expect("nobody waits for a function that was taken off the queue"))
}

impl<F, R: Send + 'static> Drop for Thread<'_, F, R> {
    fn drop(&mut self) {
        let Some(task) = self.task.take() else { return };
        let (unstarted, verdict) = (lock(&self.queued).take(), self.verdict);
        if self.call.function().is_some_and(|function| function.effect() != Effect::ReadOnly) {
            self.call.ledger().leave(match unstarted {
                Some(_) => Leftover::NeverStarted,
                None => Leftover::Running(task.map(move |joined| returned(joined).and_then(verdict)).boxed()),
            });
        }
    }
}
