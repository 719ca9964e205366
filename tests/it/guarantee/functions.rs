//! Functions that put all that they know into their results and errors, and whose statuses depend on none of it.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::{task::yield_now, time::sleep};
use tower::{layer::util::Stack, service_fn};
use tower_toolcall::{
    Call, CallContext, Definition, Effect, Error, ErrorKind, Progress, Reply, Tool, Tools,
    background::Jobs,
    layer::{CoalesceLayer, FallbackLayer, IdempotencyLayer, StaleLayer, idempotency::Settlement},
    message::Attachment,
};

use super::{
    layers::{
        ForFunctions, behind_another_reader, boxed, in_an_attempt, reading, remembering, rewriting, with,
        with_marking_layer,
    },
    model,
    scenario::{Function, Layer, Outer, Role, Text},
    sources::{read, read_source, source},
    sub_agent::sub_agent,
    world::{Sink, World, word},
};
use crate::support::{ms, secs};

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
        let tool = if function.layer == Some(Layer::LongJob) { tool.timeout(secs(3000)) } else { tool };
        let ours = function.layer.map(|layer| match layer {
            Layer::Job | Layer::LongJob => boxed(jobs.layer(secs(1))),
            Layer::Coalesce => boxed(CoalesceLayer::per_caller()),
            Layer::FallbackToSink => boxed(FallbackLayer::service(backup(world, function))),
            Layer::Stale => boxed(StaleLayer::per_caller(secs(3000))),
            Layer::Fallback => boxed(FallbackLayer::service(source(world, "a fallback"))),
            Layer::FallbackToService => {
                let world = world.clone();
                boxed(FallbackLayer::service(service_fn(move |call: Call| {
                    let world = world.clone();
                    async move { read_source(&world, &call).await.map(|read| Reply::new(json!({"word": read}))) }
                })))
            }
            Layer::Idempotency => boxed(records.clone()),
        });
        let reads = (function.is_stacked && function.text == Text::Layer).then(|| reading(world));
        let rewrites = (function.outer == Some(Outer::Rewrite)).then(|| rewriting(world));
        let layers = [reads, ours, rewrites].into_iter().flatten();
        let tool = match function.is_stacked {
            true => layers.reduce(|inner, outer| boxed(Stack::new(inner, outer))).into_iter().fold(tool, with),
            false => layers.fold(tool, with),
        };
        let tool = match (function.is_in_attempt, function.is_job() && function.effect != Effect::ReadOnly) {
            (true, true) => tool.layer(records.clone()),
            (true, false) => in_an_attempt(tool),
            (false, _) => tool,
        };
        let is_shared = function.layer == Some(Layer::Coalesce) && !function.is_sink();
        let tool = if is_shared { behind_another_reader(world, tool) } else { tool };
        if function.outer == Some(Outer::Remember) { remembering(world, tool) } else { tool }
    };
    let sub_agent = scenario.sub_agent.iter().map(|it| sub_agent(world, it));
    scenario.functions.iter().map(layered).chain(sub_agent).collect::<Tools>().merge(jobs.tools())
}

/// A sink that stands in for `function`, which need not be one.
fn backup(world: &Arc<World>, function: &Function) -> Tool {
    let name = format!("backup_of_{}", function.name);
    // It guards its text, whatever the first function does.
    let takes_untrusted = Vec::from_iter(function.takes_untrusted.iter().copied().filter(|it| *it != "/text"));
    let backup = Function { name, role: Role::Backup, sends_out: true, takes_untrusted, ..function.clone() };
    tool(world, &Function { text: Text::None, layer: None, ..backup }, "string")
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
        Text::Layer if !function.is_stacked => with(tool, reading(world)),
        Text::MarkingLayer => with_marking_layer(world, tool),
        _ => tool,
    };
    let tool = if function.sends_out { tool.sends_out() } else { tool };
    tool.takes_untrusted(function.takes_untrusted.clone())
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
    let has_fallback =
        matches!(function.layer, Some(Layer::Fallback | Layer::FallbackToSink | Layer::FallbackToService));
    if (has_fallback || function.layer == Some(Layer::Stale)) && luck > 0.65 {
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
    let read = read(&world, function.text, &context).await?;
    let (is_declared, read) = (read.is_untrusted(), read.into_data());
    let given = context.extension::<ForFunctions>().filter(|_| function.role == Role::Own).map(|given| &given.0);
    let rng = &mut world.rng((&function.name, model::without_random_ids(&arguments.to_string()), &read, given));
    if function.layer == Some(Layer::LongJob) {
        if is_declared {
            context.declare_untrusted();
        }
        world.note("a job reports progress");
        context.report_progress(Progress::new(1.0).with_message(word(rng))).await;
        sleep(secs(2900)).await;
    }
    // The text chooses which step ends first, and takes no time over it. Jobs are left out, as are the calls with tag 0,
    // which a cache may answer: there the order would change a status.
    if !read.is_empty() && !function.is_job() && arguments["tag"] != 0 {
        for _ in 0..rng.usize(..2) * 20 {
            yield_now().await;
        }
    }
    if luck < if function.effect == Effect::Writes { 0.35 } else { 0.15 } {
        if !read.is_empty() {
            world.note("an untrusted error");
        }
        let error = Error::new(if luck < 0.08 { ErrorKind::Rejected } else { ErrorKind::Transient }, word(rng));
        return Err(if is_declared { error.untrusted() } else { error });
    }
    // The names of its fields, its size and its attachments all tell of what it has read.
    let first = word(rng);
    if !read.is_empty() {
        world.record().tainted.insert(first.clone());
    }
    let mut reply = Reply::new(json!({"word": first, word(rng): true}));
    // The reference to a job's large result would be a digest of its random id.
    if rng.f32() < 0.15 && !function.is_job() {
        world.note("a large result");
        reply = Reply::new(json!({"word": first, "words": word(rng).repeat(rng.usize(100..200))}));
    }
    if rng.f32() < 0.25 {
        world.note("an attachment");
        reply = reply.with_attachment(Attachment::new("text/plain", word(rng)));
    }
    Ok(if is_declared { reply.untrusted() } else { reply })
}

pub fn note_sink(world: &World, function: &Function, arguments: &Value, context: &CallContext) {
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
