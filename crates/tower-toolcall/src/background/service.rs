use std::{
    task::{Context, Poll},
    time::Duration,
};

use serde_json::Value;
use tower::{BoxError, Layer, Service};

use super::{Jobs, work::Work};
use crate::{
    Arguments, Call, Error, ErrorKind, Reply, ResponseFuture,
    kit::Route,
    util::{Limit, Timed},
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
        // A job for the poll of a job would never be the end of it.
        if call.binding().is_some_and(|binding| binding.follows_jobs) {
            return inner.send(call);
        }
        ResponseFuture::new(async move {
            let (arguments, caller) = call.into_parts();
            caller.ensure_in_time()?;
            let mut work = Work::start(&inner, arguments, caller);
            let limit = Limit { wait, deadline: work.caller().deadline() };
            if let Some(result) = Timed::new(work.in_the_foreground(), limit).await {
                return result;
            }
            let Some(job) = jobs.add(work.caller()) else {
                let limit = Limit::until(work.caller().deadline());
                let result = Timed::new(work.in_the_foreground(), limit).await;
                return result.unwrap_or_else(|| Err(work.caller().pass_on(ErrorKind::Timeout)));
            };
            let error = Error::in_progress(&job.id);
            work.go_on_as(job, jobs.expiry);
            Err(error)
        })
    }
}
