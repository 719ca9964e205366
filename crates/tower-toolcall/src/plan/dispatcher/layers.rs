//! How a plan passes through a dispatcher's layers.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Layer, Service};

use super::Dispatcher;
use crate::{
    Call, Error, Reply, ResponseFuture,
    kit::Route,
    plan::{CheckedPlan, Outcome, Plan, Setting},
};

impl Dispatcher {
    /// Wraps each turn and each plan in a layer, which sees it before it is checked. A later call wraps the earlier
    /// ones.
    ///
    /// Rules hold whether they are added before the layers or after. A single call is a plan of one step.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use tower::{ServiceBuilder, limit::ConcurrencyLimitLayer};
    /// use tower_toolcall::{Tools, layer::DeadlineLayer, plan::Dispatcher};
    ///
    /// let deadline = DeadlineLayer::new(Duration::from_secs(20));
    /// let turns = ServiceBuilder::new().layer(ConcurrencyLimitLayer::new(64)).layer(deadline);
    /// let dispatcher = Dispatcher::new(Tools::new()).layer(turns);
    /// ```
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Checks>,
        L::Service: Service<Call<Plan>, Response = Reply<Outcome>> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call<Plan>>>::Error: Into<BoxError>,
        <L::Service as Service<Call<Plan>>>::Future: Send,
    {
        self.layers = Some(Route::new(layer.layer(Checks(self.layers))));
        self
    }

    /// Wraps the executor in a layer, which sees only what has passed every check, and has its approvals.
    pub fn executor_layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Steps>,
        L::Service: Service<Call<CheckedPlan>, Response = Reply<Outcome>> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call<CheckedPlan>>>::Error: Into<BoxError>,
        <L::Service as Service<Call<CheckedPlan>>>::Future: Send,
    {
        (self.executor, self.has_plain_executor) = (Route::new(layer.layer(Steps(self.executor))), false);
        self
    }

    /// Sends a plan through the layers, the checks and the executor.
    ///
    /// Once the executor has begun there is an outcome, whatever a layer does, so that each step is reported truly.
    pub(crate) async fn run(&self, plan: Call<Plan>) -> Result<Outcome, Error> {
        let (watch, context) = (plan.input().setting.watch.clone(), plan.context().clone());
        context.ensure_may_start()?;
        let reply = match &self.layers {
            None => self.check_and_run(plan).await,
            Some(layers) => {
                let turn = Turn { dispatcher: self.clone(), setting: plan.input().setting.clone() };
                layers.send(plan.with_extension(Arc::new(turn))).await
            }
        };
        let outcome = reply.map(Reply::into_data).or_else(|error| watch.and_then(|watch| watch.abandon()).ok_or(error));
        outcome.map_err(|error| context.pass_on(error))
    }

    async fn check_and_run(&self, plan: Call<Plan>) -> Result<Reply<Outcome>, Error> {
        let context = plan.context().clone();
        let checked = self.checks.check(plan).await?;
        // A layer around the executor may quote the arguments that it finds.
        let may_quote = checked.proposal.shows_untrusted_values();
        let reply = self.executor.send(Call::from_parts(checked, context)).await;
        reply.map_err(|error| if may_quote { error.untrusted() } else { error })
    }
}

/// What travels with a call, so that it holds beneath the layers even if one of them makes another plan.
struct Turn {
    dispatcher: Dispatcher,
    setting: Setting,
}

/// The service that [`Dispatcher::layer`] wraps: the checks and the executor, with the layers that they already have.
#[derive(Clone, Debug)]
pub struct Checks(Option<Route<Plan, Outcome>>);

impl Service<Call<Plan>> for Checks {
    type Response = Reply<Outcome>;
    type Error = Error;
    type Future = ResponseFuture<Outcome>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Plan>) -> Self::Future {
        if let Some(layers) = &self.0 {
            return layers.send(call);
        }
        let Some(turn) = call.extension::<Arc<Turn>>().cloned() else {
            let mistake = "a layer replaced a turn's call, and its rules with it: use `Call::map`";
            return ResponseFuture::failed(call.pass_on(Error::internal(mistake).not_started()));
        };
        let plan = call.map(|plan| Plan { setting: turn.setting.clone(), ..plan });
        ResponseFuture::new(async move { turn.dispatcher.check_and_run(plan).await })
    }
}

/// The service that [`Dispatcher::executor_layer`] wraps: the executor, with the layers that it already has.
#[derive(Clone, Debug)]
pub struct Steps(Route<CheckedPlan, Outcome>);

impl Service<Call<CheckedPlan>> for Steps {
    type Response = Reply<Outcome>;
    type Error = Error;
    type Future = ResponseFuture<Outcome>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<CheckedPlan>) -> Self::Future {
        self.0.send(call)
    }
}

impl Service<Call<Plan>> for Dispatcher {
    type Response = Reply<Outcome>;
    type Error = Error;
    type Future = ResponseFuture<Outcome>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Plan>) -> Self::Future {
        let dispatcher = self.clone();
        ResponseFuture::new(async move { dispatcher.run(call).await.map(Reply::new) })
    }
}
