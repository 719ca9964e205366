use std::{
    task::{Context, Poll},
    time::Duration,
};

use tower::{BoxError, Layer, Service};

use super::{
    Jobs,
    work::{Work, send},
};
use crate::{
    Call, Error, ErrorKind, Reply, ResponseFuture,
    util::{Limit, Timed},
};

/// A layer that turns slow calls into jobs. [`Jobs::layer`] makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct BackgroundLayer {
    pub(super) jobs: Jobs,
    pub(super) wait: Duration,
}

impl<S> Layer<S> for BackgroundLayer {
    type Service = Background<S>;

    fn layer(&self, inner: S) -> Background<S> {
        Background { inner, settings: self.clone() }
    }
}

/// The service that a [`BackgroundLayer`] makes. It is always ready.
///
/// ```
/// use std::time::Duration;
///
/// use tower::Layer;
/// use tower_toolcall::{Tool, background::{Background, Jobs}};
///
/// fn in_background(report: Tool, jobs: &Jobs) -> Background<Tool> {
///     jobs.layer(Duration::from_secs(10)).layer(report)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Background<S> {
    inner: S,
    settings: BackgroundLayer,
}

inner_accessors!(Background<S>);

impl<S> Service<Call> for Background<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> ResponseFuture {
        let Self { inner, settings: BackgroundLayer { jobs, wait } } = self.clone();
        // A job for the poll of a job would never be the end of it.
        if call.follows_jobs() {
            return send(inner, call);
        }
        ResponseFuture::new(async move {
            call.ensure_in_time()?;
            let mut work = Work::start(inner, call);
            let limit = Limit { wait, deadline: work.caller().deadline() };
            if let Some(result) = Timed::new(work.in_the_foreground(), limit).await {
                return result;
            }
            let Some(job) = jobs.add(work.caller()) else {
                let limit = Limit::until(work.caller().deadline());
                let result = Timed::new(work.in_the_foreground(), limit).await;
                return result.unwrap_or_else(|| Err(work.caller().pass_on(ErrorKind::Timeout)));
            };
            let error = work.caller().pass_on(Error::in_progress(&job.id));
            work.continue_as(job, jobs.expiry);
            Err(error)
        })
    }
}
