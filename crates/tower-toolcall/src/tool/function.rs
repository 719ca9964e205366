//! The service beneath every tool's layers. It keeps the promises that must hold under anyone's:
//! checked arguments, a timeout, and no repeated write.

use std::{
    future::poll_fn,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::{FutureExt, future::lazy};
use serde_json::Value;
use tokio::time::Instant;
use tower::{BoxError, Service};

use crate::{
    Arguments, Call, CallContext, Effect, Error, ErrorKind, Reply, ResponseFuture,
    call::Binding,
    check::Checker,
    kit::{Erased, Readiness},
    util::{Limit, Timed, after},
    write::Derivation,
};

pub(super) struct Function<S> {
    pub(super) body: S,
    /// Only then can it make calls of its own.
    pub(super) gets_context: bool,
    pub(super) checker: Arc<Checker>,
    /// Stands in if a layer hands on a call of its own making.
    pub(super) binding: Arc<Binding>,
}

impl<S> Erased<Arguments, Value> for Function<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    fn call(&self, call: Call) -> ResponseFuture {
        let (arguments, mut context) = call.into_parts();
        let is_routed_here = context.binding().is_some_and(|binding| binding.is_same_function(&self.binding));
        if !is_routed_here && !context.rejoin_function(&self.binding) {
            if self.binding.may_write.load(Ordering::Relaxed) {
                let mistake = "a layer replaced a write's call, whose attempts then cannot be counted: use `Call::map`";
                return ResponseFuture::failed(context.pass_on(Error::internal(mistake).not_started()));
            }
            context.bind(self.binding.clone());
        }
        let binding = context.binding().unwrap_or(&self.binding);
        let (effect, timeout) = (binding.definition.effect(), binding.timeout);
        match (context.ensure_may_start().and_then(|()| self.checker.check(arguments, binding)), effect) {
            (Err(error), _) => ResponseFuture::failed(context.pass_on(error)),
            (Ok(arguments), Effect::ReadOnly) => {
                read(self.body.clone(), arguments, context, timeout, self.gets_context)
            }
            (Ok(arguments), _) => {
                context.note_derivation(Derivation::NotOnItsWay);
                ResponseFuture::new(write(self.body.clone(), arguments, context, timeout, effect))
            }
        }
    }
}

fn read<S>(
    mut body: S,
    arguments: Arguments,
    context: CallContext,
    timeout: Duration,
    makes_calls: bool,
) -> ResponseFuture
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    ResponseFuture::new(async move {
        ready(&mut body, &context).await?;
        // A job or a hedge may overlap this run with another, and only one of them may write through a child.
        let call = Call::from_parts(arguments, if makes_calls { context.inside_attempt() } else { context.clone() });
        let result = run(body, call, Limit { wait: timeout, deadline: context.deadline() }).await;
        result.map(|reply| context.carry_mark(reply)).map_err(|error| context.pass_on(error))
    })
}

async fn write<S>(
    mut body: S,
    arguments: Arguments,
    context: CallContext,
    timeout: Duration,
    effect: Effect,
) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    ready(&mut body, &context).await?;
    context.ensure_wanted().await?;
    let write = context.begin_write(Some(effect))?;
    // The caller's deadline would stop the write's children half-way, so they get its timeout instead.
    let inside = write.context().clone().with_only_deadline(after(Instant::now(), timeout));
    let result = write.run(run(body, Call::from_parts(arguments, inside), Limit::of(timeout))).await;
    result.map(|reply| context.carry_mark(reply)).map_err(|error| context.carry_mark_of(error))
}

async fn ready<S>(body: &mut S, context: &CallContext) -> Result<(), Error>
where
    S: Service<Call, Error: Into<BoxError>>,
{
    let mut readiness = Readiness::default();
    let ready = AssertUnwindSafe(poll_fn(|cx| readiness.poll(body, context, cx))).catch_unwind();
    ready.await.map_err(|panic| context.pass_on(Error::from_panic(panic).not_started()))??;
    context.ensure_in_time()
}

/// Not an `async fn`, whose future would hold a second copy of the parameters while the call waits.
fn run<S>(mut body: S, call: Call, limit: Limit) -> impl Future<Output = Result<Reply, Error>>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>>,
{
    let running = lazy(move |_| body.call(call)).flatten();
    Timed::new(AssertUnwindSafe(running).catch_unwind(), limit).map(|outcome| match outcome {
        Some(Ok(result)) => result.map_err(Error::from_service),
        Some(Err(panic)) => Err(Error::from_panic(panic)),
        None => Err(ErrorKind::Timeout.into()),
    })
}
