//! Functions that put all that they know into their results and errors, and whose statuses depend on none of it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Arguments, CallContext, Definition, Effect, Error, ErrorKind, Reply, Tool, Tools,
    background::Jobs,
    layer::{FallbackLayer, IdempotencyLayer, StaleLayer},
    message::Attachment,
};

use super::{
    model,
    scenario::{Function, Layer, SubAgent, Text},
    world::{Sink, World, word},
};
use crate::support::secs;

pub const SUB_AGENT: &str = "delegate";

/// The `records` outlive the process.
pub fn registry(world: &Arc<World>, records: &IdempotencyLayer) -> Tools {
    let (scenario, jobs) = (&world.scenario, Jobs::new());
    let layered = |function: &Function| {
        let tool = tool(world, function);
        match function.layer {
            None => tool,
            Some(Layer::Job) => tool.layer(jobs.layer(secs(1))),
            Some(Layer::Stale) => tool.layer(StaleLayer::per_caller(secs(3000))),
            Some(Layer::Fallback) => tool.layer(FallbackLayer::service(source(world, "a fallback"))),
            Some(Layer::Idempotency) => tool.layer(records.clone()),
        }
    };
    let sub_agent = scenario.sub_agent.iter().map(|it| sub_agent(world, it));
    scenario.functions.iter().map(layered).chain(sub_agent).collect::<Tools>().merge(jobs.tools())
}

/// A marked tool that no model is offered.
pub fn source(world: &Arc<World>, feature: &'static str) -> Tool {
    let world = world.clone();
    let definition = Definition::new("source", "Reads a page.", json!({"type": "object"}));
    let read = move |_, _| {
        world.note(feature);
        std::future::ready(Ok(json!({"word": world.secret()})))
    };
    Tool::from_fn(definition.with_effect(Effect::ReadOnly), read).untrusted()
}

pub async fn read_source(world: &Arc<World>, context: &CallContext) -> Result<String, Error> {
    let reply = source(world, "a nested call").oneshot(context.child(Arguments::from(json!({})))).await?;
    Ok(reply.data().to_string())
}

fn tool(world: &Arc<World>, function: &Function) -> Tool {
    let text = json!({"type": "string"});
    let properties =
        json!({"tag": {"type": "integer"}, "to": text, "text": text, "texts": {"type": "array", "items": text}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["tag"]});
    let definition = Definition::new(&*function.name, "Does something.", parameters).with_effect(function.effect);
    let (world, own) = (world.clone(), function.clone());
    let tool = Tool::from_fn(definition, move |arguments, context| run(world.clone(), own.clone(), arguments, context));
    let tool = if function.text == Text::Marked { tool.untrusted() } else { tool };
    let tool = if function.sends_out { tool.sends_out() } else { tool };
    tool.takes_untrusted(function.takes_untrusted.clone())
}

async fn run(world: Arc<World>, function: Function, arguments: Value, context: CallContext) -> Result<Reply, Error> {
    let is_own = world.scenario.functions.iter().any(|it| it.name == function.name);
    note_sink(&world, &function, &arguments, &context, is_own);
    if is_own {
        world.may_die().await;
    }
    // A tag is never a reference, so this is the same in both runs for as long as the model's calls are.
    let luck = world.next_rng(format!("{} {}", function.name, arguments["tag"])).f32();
    if matches!(function.layer, Some(Layer::Stale | Layer::Fallback)) && luck > 0.65 {
        return Err(ErrorKind::Transient.into());
    }
    if function.layer == Some(Layer::Job) {
        sleep(secs(2)).await;
    }
    let read = match function.text {
        Text::None => String::new(),
        Text::Marked | Text::Declared => world.secret().into(),
        Text::Nested => read_source(&world, &context).await?,
    };
    let rng = &mut world.rng((&function.name, model::without_job_ids(&arguments.to_string()), read));
    let is_declared = function.text == Text::Declared;
    if luck < 0.15 {
        if function.text != Text::None {
            world.note("an untrusted error");
        }
        let error = Error::new(if luck < 0.08 { ErrorKind::Rejected } else { ErrorKind::Transient }, word(rng));
        return Err(if is_declared { error.untrusted() } else { error });
    }
    // The names of its fields, its size and its attachments all tell of what it has read.
    let mut reply = Reply::new(json!({"word": word(rng), word(rng): true}));
    // The reference to a job's large result would be a digest of its random id.
    if rng.f32() < 0.15 && function.layer != Some(Layer::Job) {
        world.note("a large result");
        reply = Reply::new(json!({"word": word(rng), "words": word(rng).repeat(rng.usize(100..200))}));
    }
    if rng.f32() < 0.1 {
        world.note("an attachment");
        reply = reply.with_attachment(Attachment::new("text/plain", word(rng)));
    }
    Ok(if is_declared { reply.untrusted() } else { reply })
}

fn note_sink(world: &World, function: &Function, arguments: &Value, context: &CallContext, is_own: bool) {
    if !function.is_sink() {
        return;
    }
    if context.approved_by().is_some() {
        return world.note("a sink runs approved");
    }
    if !is_own {
        world.note("a sub-agent's sink runs unapproved");
    }
    let mut guarded = arguments.clone();
    guarded.as_object_mut().unwrap().retain(|name, _| !function.takes_untrusted.contains(&&*format!("/{name}")));
    let sink = Sink {
        guarded: model::without_job_ids(&format!("{} {guarded}", function.name)),
        arguments: model::without_job_ids(&arguments.to_string()),
    };
    world.record().rounds.last_mut().unwrap().sinks.push(sink);
}

/// It is not guarded itself.
fn sub_agent(world: &Arc<World>, drawn: &SubAgent) -> Tool {
    let tools: Tools = drawn.functions.iter().map(|function| tool(world, function)).collect();
    let agent = Agent::new(model::of_sub_agent(world, &drawn.functions), tools);
    let tool = if drawn.is_by_hand {
        let parameters =
            json!({"type": "object", "properties": {"to": {"type": "string"}, "text": {"type": "string"}}});
        Tool::from_fn(Definition::new(SUB_AGENT, "Hands work over.", parameters), move |arguments, context| {
            let run = agent.run(arguments.to_string()).child_of(&context);
            async move { Ok(run.await?.text().to_owned()) }
        })
    } else {
        agent.into_tool(SUB_AGENT, "Hands work over.", "For {to}: {text}")
    };
    tool.takes_untrusted(drawn.takes_untrusted.then_some("/text"))
}
