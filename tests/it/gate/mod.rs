//! `GateLayer`: repeats without a key, and the approval of a single call.

mod approvals;
mod edges;
mod openapi;
mod repeats;
mod stores;
mod storm;

use tower_toolcall::{
    Call, Effect, Error, Reply, Tool,
    layer::{GateLayer, gate::Operator},
};

use crate::support::{Act, Upstream, call, send};

/// A write behind a gate.
struct Shop {
    upstream: Upstream,
    tool: Tool,
    operator: Operator,
}

impl Shop {
    fn new(acts: impl IntoIterator<Item = Act>) -> Self {
        Self::behind(GateLayer::new(), Effect::Writes, acts)
    }

    fn behind(gate: GateLayer, effect: Effect, acts: impl IntoIterator<Item = Act>) -> Self {
        let upstream = Upstream::new(acts);
        Self { operator: gate.operator(), tool: upstream.tool(effect).layer(gate), upstream }
    }

    async fn send(&self, call: Call) -> String {
        summary(send(&self.tool, call).await)
    }

    /// Sends the usual call.
    async fn order(&self) -> String {
        self.send(order()).await
    }

    async fn only_unknown(&self) -> String {
        let [write] = &self.operator.unknown(10).await.unwrap()[..] else { panic!("not exactly one write is unknown") };
        write.id.clone()
    }
}

fn order() -> Call {
    call(7).with_caller("support")
}

/// The number of the run that answered, or the error's code.
fn summary(result: Result<Reply, Error>) -> String {
    match result {
        Ok(reply) if reply.is_earlier() => format!("earlier {}", reply.data()),
        Ok(reply) => reply.data().to_string(),
        Err(error) => error.kind().code().into(),
    }
}
