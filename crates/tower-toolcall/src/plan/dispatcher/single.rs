//! One call by itself, as HTTP and MCP make it.

use std::task::{Context, Poll};

use tower::Service;

use super::{Dispatcher, share_of};
use crate::{
    Call, Error, Invocation, Reply, ResponseFuture,
    plan::{Keys, Plan, Setting, Step},
};

impl Dispatcher {
    async fn run_alone(self, call: Call<Invocation>) -> Result<Reply, Error> {
        let (invocation, context) = call.into_parts();
        context.ledger().declare_registry();
        let step = Step::new(context.id(), invocation.name(), invocation.arguments().clone());
        let setting = Setting { is_turn: true, keys: Keys::Same, ..Setting::default() };
        let plan = Call::from_parts(Plan { steps: vec![step], setting }, context.clone());
        let refused = |refusal| self.offered().refused(invocation.name(), share_of(&refusal, context.id(), |_| false));
        if !self.has_layers() {
            let checked = self.checks.check(plan).await.map_err(refused)?;
            let step = &checked.steps()[0];
            return step.send(Call::from_parts(step.arguments.clone(), context)).await;
        }
        match self.run(plan).await.map_err(refused)?.steps.pop() {
            Some(step) => step.envelope.into_result(),
            None => Err(context.pass_on(Error::internal("a layer took the call out of its plan").not_started())),
        }
    }

    fn has_layers(&self) -> bool {
        self.layers.is_some() || !self.has_plain_executor
    }
}

impl Service<Call<Invocation>> for Dispatcher {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Invocation>) -> ResponseFuture {
        if self.checks.rules.is_empty() && !self.has_layers() {
            return self.offered().send(call);
        }
        ResponseFuture::new(self.clone().run_alone(call))
    }
}
