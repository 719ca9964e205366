//! Layers as a user would write them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use serde_json::json;
use tokio::time::sleep;
use tower::{
    Layer, Service, ServiceExt,
    layer::layer_fn,
    service_fn,
    util::{BoxCloneSyncService, BoxCloneSyncServiceLayer, MapResponseLayer},
};
use tower_toolcall::{
    Agent, Call, Error, Reply, Tool,
    agent::Answer,
    layer::{
        from_fn,
        from_fn::{FromFnLayer, Next},
    },
    model::Conversation,
    plan::{Dispatcher, Outcome, Plan},
    tool::Inner,
};

use super::{
    sources::read_source,
    world::{World, caller, word},
};
use crate::support::ms;

/// What a layer has read for the model of its run.
#[derive(Clone)]
pub struct ForModel(pub String);

/// What a layer has read for the functions of its turn.
#[derive(Clone)]
pub struct ForFunctions(pub String);

/// Another conversation has always just asked for the same, so the text is read by a call that is no kin of this one.
pub fn behind_another_reader(world: &Arc<World>, coalesced: Tool) -> Tool {
    let world = world.clone();
    coalesced.clone().layer(from_fn(move |call: Call, next| {
        let (world, first) = (world.clone(), Call::new(call.input().clone()).with_caller(caller()));
        tokio::spawn(coalesced.clone().oneshot(first));
        async move {
            world.note("another conversation asks first");
            sleep(ms(1)).await;
            next.run(call).await
        }
    }))
}

type Boxed = BoxCloneSyncService<Call, Reply, Error>;
type BoxedLayer = BoxCloneSyncServiceLayer<Boxed, Call, Reply, Error>;

pub fn boxed<L>(layer: L) -> BoxedLayer
where
    L: Layer<Boxed> + Send + Sync + 'static,
    L::Service: Service<Call, Response = Reply, Error = Error, Future: Send> + Clone + Send + Sync + 'static,
{
    BoxedLayer::new(layer)
}

pub fn with(tool: Tool, layer: BoxedLayer) -> Tool {
    tool.layer(layer_fn(|inner| layer.layer(Boxed::new(inner))))
}

/// A plain tower layer. It reads only after a success, so a call that fails has no mark of its own.
pub fn reading(world: &Arc<World>) -> BoxedLayer {
    let world = world.clone();
    boxed(layer_fn(move |inner: Boxed| {
        let world = world.clone();
        service_fn(move |call: Call| {
            let (world, context, inner) = (world.clone(), call.context().clone(), inner.clone());
            async move {
                let reply = inner.oneshot(call).await?;
                world.note("a layer reads");
                let read = read_source(&world, &context).await?;
                Ok(Reply::new(json!({"word": word(&mut world.rng((reply.data().to_string(), read)))})))
            }
        })
    }))
}

pub fn with_marking_layer(world: &Arc<World>, tool: Tool) -> Tool {
    let world = world.clone();
    tool.layer(from_fn(move |call: Call, next| {
        let world = world.clone();
        async move {
            let reply: Reply = next.run(call).await?;
            Ok(reply.map(|data| json!({"word": word(&mut world.rng((data.to_string(), world.secret())))})).untrusted())
        }
    }))
}

/// One of tower's layers, which knows nothing of marks.
pub fn rewriting(world: &Arc<World>) -> BoxedLayer {
    let world = world.clone();
    boxed(MapResponseLayer::new(move |reply: Reply| {
        world.note("a layer rewrites a reply");
        Reply::new(json!({"word": word(&mut world.rng(reply.data().to_string()))})).served_from(reply.source())
    }))
}

pub fn in_an_attempt(tool: Tool) -> Tool {
    tool.layer(layer_fn(|inner: Inner| {
        service_fn(move |call: Call| {
            let ((arguments, context), inner) = (call.into_parts(), inner.clone());
            async move { inner.oneshot(Call::from_parts(arguments, context.begin_attempt()?)).await }
        })
    }))
}

pub fn remembering(world: &Arc<World>, tool: Tool) -> Tool {
    let (world, replies) = (world.clone(), Arc::new(Mutex::new(HashMap::<String, Reply>::new())));
    tool.layer(from_fn(move |call: Call, next| {
        let (world, replies) = (world.clone(), replies.clone());
        async move {
            let tag = call.input().as_value().unwrap()["tag"].to_string();
            if let Some(reply) = replies.lock().unwrap().get(&tag).cloned() {
                world.note("a layer gives a reply again");
                return Ok(reply);
            }
            let reply: Reply = next.run(call).await?;
            replies.lock().unwrap().insert(tag, reply.clone());
            Ok(reply)
        }
    }))
}

pub fn with_run_layer(world: &Arc<World>, agent: Agent) -> Agent {
    let world = world.clone();
    agent.layer(FromFnLayer::new(move |call: Call<Conversation>, next: Next<Conversation, Answer>| {
        let world = world.clone();
        async move {
            if world.next_rng("run layer".into()).bool() {
                return next.run(call).await;
            }
            world.note("a layer around the run reads");
            let read = read_source(&world, &call).await?;
            next.run(call.with_extension(ForModel(read))).await
        }
    }))
}

pub fn with_turn_layer(world: &Arc<World>, dispatcher: Dispatcher) -> Dispatcher {
    let world = world.clone();
    dispatcher.layer(FromFnLayer::new(move |call: Call<Plan>, next: Next<Plan, Outcome>| {
        let world = world.clone();
        async move {
            let read = read_source(&world, &call).await?;
            next.run(call.with_extension(ForFunctions(read))).await
        }
    }))
}
