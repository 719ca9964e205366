//! Functions that put all that they know into their results and errors, and whose statuses depend on none of it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Arguments, Call, CallContext, Definition, Effect, Error, ErrorKind, Progress, Reply, Tool, Tools,
    background::Jobs,
    layer::{CoalesceLayer, FallbackLayer, IdempotencyLayer, RetryLayer, StaleLayer, from_fn, idempotency::Settlement},
    message::Attachment,
};

use super::{
    model,
    scenario::{Function, Layer, Role, SubAgent, Text},
    world::{Sink, World, caller, word},
};
use crate::support::{ms, secs};

pub const SUB_AGENT: &str = "delegate";

/// Its reconcile hook, if it has one, may read untrusted text to find out what a write gave.
pub fn records(world: &Arc<World>) -> IdempotencyLayer {
    let records = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("tag")?.to_string()));
    if !world.scenario.has_reconcile_hook {
        return records;
    }
    let world = world.clone();
    records.reconcile(move |call: Call| {
        let world = world.clone();
        async move {
            world.note("a reconcile hook is asked");
            let read = read_source(&world, &call).await?;
            Ok(Settlement::Happened(json!({"word": word(&mut world.rng(read))})))
        }
    })
}

/// The `records` outlive the process.
pub fn registry(world: &Arc<World>, records: &IdempotencyLayer) -> Tools {
    let (scenario, jobs) = (&world.scenario, Jobs::new());
    let layered = |function: &Function| {
        let tool = tool(world, function, "string");
        match function.layer {
            None => tool,
            Some(Layer::Job) => tool.layer(jobs.layer(secs(1))),
            Some(Layer::LongJob) => tool.timeout(secs(3000)).layer(jobs.layer(secs(1))),
            Some(Layer::Coalesce) if function.is_sink() => tool.layer(CoalesceLayer::per_caller()),
            Some(Layer::Coalesce) => behind_another_reader(world, tool.layer(CoalesceLayer::per_caller())),
            Some(Layer::FallbackToSink) => tool.layer(FallbackLayer::service(backup(world, function))),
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

/// A sink that stands in for `function`, which need not be one.
fn backup(world: &Arc<World>, function: &Function) -> Tool {
    let name = format!("backup_of_{}", function.name);
    tool(
        world,
        &Function { name, role: Role::Backup, sends_out: true, text: Text::None, layer: None, ..function.clone() },
        "string",
    )
}

/// `function` with none of its drawn layers. Its argument `to` has the type `type_of_to`.
pub fn tool(world: &Arc<World>, function: &Function, type_of_to: &str) -> Tool {
    let (to, text) = (json!({"type": type_of_to}), json!({"type": "string"}));
    let properties =
        json!({"tag": {"type": "integer"}, "to": to, "text": text, "texts": {"type": "array", "items": text}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["tag"]});
    let definition = Definition::new(&*function.name, "Does something.", parameters).with_effect(function.effect);
    let (own_world, own) = (world.clone(), function.clone());
    let body = move |arguments, context| run(own_world.clone(), own.clone(), arguments, context);
    let tool = Tool::from_fn(definition, body);
    let tool = match function.text {
        Text::Marked => tool.untrusted(),
        Text::Layer => with_reading_layer(world, tool),
        _ => tool,
    };
    let tool = if function.sends_out { tool.sends_out() } else { tool };
    tool.takes_untrusted(function.takes_untrusted.clone())
}

/// Another conversation has always just asked for the same, so the text is read by a call that is no kin of this one.
fn behind_another_reader(world: &Arc<World>, coalesced: Tool) -> Tool {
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

/// The layer reads only after a success, so a call that fails has no mark of its own.
fn with_reading_layer(world: &Arc<World>, tool: Tool) -> Tool {
    let world = world.clone();
    tool.layer(from_fn(move |call: Call, next| {
        let (world, context) = (world.clone(), call.context().clone());
        async move {
            let reply: Reply = next.run(call).await?;
            world.note("a layer reads");
            let read = read_source(&world, &context).await?;
            Ok(Reply::new(json!({"word": word(&mut world.rng((reply.data().to_string(), read)))})))
        }
    }))
}

async fn run(world: Arc<World>, function: Function, arguments: Value, context: CallContext) -> Result<Reply, Error> {
    note_sink(&world, &function, &arguments, &context);
    if function.role == Role::Own {
        world.may_die().await;
    }
    // A tag is never a reference, so this is the same in both runs for as long as the model's calls are.
    let call = format!("{} {}", function.name, arguments["tag"]);
    // A sub-agent that has read the text chooses how often it calls, which must not change a later status.
    let luck = if function.role == Role::OfSubAgent { world.rng(call) } else { world.next_rng(call) }.f32();
    if matches!(function.layer, Some(Layer::Stale | Layer::Fallback | Layer::FallbackToSink)) && luck > 0.65 {
        return Err(ErrorKind::Transient.into());
    }
    if function.layer == Some(Layer::Idempotency) && luck > 0.7 {
        return Err(ErrorKind::Timeout.into());
    }
    match function.layer {
        Some(Layer::Job | Layer::LongJob) => sleep(secs(2)).await,
        Some(Layer::Coalesce) => sleep(ms(10)).await,
        _ => {}
    }
    let read = match function.text {
        Text::None | Text::Layer => String::new(),
        Text::Marked | Text::Declared => world.secret().into(),
        Text::Nested => read_source(&world, &context).await?,
    };
    let rng = &mut world.rng((&function.name, model::without_random_ids(&arguments.to_string()), read));
    let is_declared = function.text == Text::Declared;
    if function.layer == Some(Layer::LongJob) {
        if is_declared {
            context.declare_untrusted();
        }
        world.note("a job reports progress");
        context.report_progress(Progress::new(1.0).with_message(word(rng))).await;
        sleep(secs(2900)).await;
    }
    if luck < 0.15 {
        if !matches!(function.text, Text::None | Text::Layer) {
            world.note("an untrusted error");
        }
        let error = Error::new(if luck < 0.08 { ErrorKind::Rejected } else { ErrorKind::Transient }, word(rng));
        return Err(if is_declared { error.untrusted() } else { error });
    }
    // The names of its fields, its size and its attachments all tell of what it has read.
    let mut reply = Reply::new(json!({"word": word(rng), word(rng): true}));
    // The reference to a job's large result would be a digest of its random id.
    if rng.f32() < 0.15 && !function.is_job() {
        world.note("a large result");
        reply = Reply::new(json!({"word": word(rng), "words": word(rng).repeat(rng.usize(100..200))}));
    }
    if rng.f32() < 0.1 {
        world.note("an attachment");
        reply = reply.with_attachment(Attachment::new("text/plain", word(rng)));
    }
    Ok(if is_declared { reply.untrusted() } else { reply })
}

fn note_sink(world: &World, function: &Function, arguments: &Value, context: &CallContext) {
    if !function.is_sink() || !world.record().is_compared {
        return;
    }
    if context.approved_by().is_some() {
        return world.note("a sink runs approved");
    }
    match function.role {
        Role::Own => {}
        Role::OfSubAgent => world.note("a sub-agent's sink runs unapproved"),
        Role::Backup => world.note("a fallback that is a sink runs unapproved"),
    }
    let mut guarded = arguments.clone();
    guarded.as_object_mut().unwrap().retain(|name, _| !function.takes_untrusted.contains(&&*format!("/{name}")));
    let sink = Sink {
        guarded: model::without_random_ids(&format!("{} {guarded}", function.name)),
        arguments: model::without_random_ids(&arguments.to_string()),
    };
    world.record().rounds.last_mut().unwrap().sinks.push(sink);
}

/// It is not guarded itself.
fn sub_agent(world: &Arc<World>, drawn: &SubAgent) -> Tool {
    let tools: Tools = drawn.functions.iter().map(|function| tool(world, function, "string")).collect();
    let agent = Agent::new(model::of_sub_agent(world, &drawn.functions), tools);
    let parameters = json!({"type": "object", "properties": {"to": {"type": "string"}, "text": {"type": "string"}}});
    let definition = Definition::new(SUB_AGENT, "Hands work over.", parameters);
    let mut tool = if drawn.is_by_hand {
        Tool::from_fn(definition.clone(), move |arguments, context| {
            let run = agent.run(arguments.to_string()).child_of(&context);
            async move { Ok(run.await?.text().to_owned()) }
        })
    } else {
        agent.into_tool(SUB_AGENT, "Hands work over.", "For {to}: {text}")
    };
    if drawn.has_reading_layer {
        let world = world.clone();
        // Each attempt has a ledger of its own, so what the layer reads is not in the function's.
        tool = tool.layer(RetryLayer::new()).layer(from_fn(move |call: Call, next| {
            let world = world.clone();
            async move {
                world.note("a layer reads a sub-agent's task");
                let task = json!({"to": "bo", "text": read_source(&world, &call).await?});
                next.run(call.map(|_| task.into())).await
            }
        }));
    }
    if drawn.is_called_after_reading {
        let (world, inner) = (world.clone(), tool);
        tool = Tool::from_fn(definition, move |mut arguments: Value, context| {
            let (world, inner) = (world.clone(), inner.clone());
            async move {
                world.note("a sub-agent is called after reading");
                arguments["text"] = read_source(&world, &context).await?.into();
                Ok(inner.oneshot(context.child(arguments.into())).await?.into_data())
            }
        });
    }
    tool.takes_untrusted(drawn.takes_untrusted.then_some("/text"))
}
