//! An agent as a function, and the ways in which its task may come from untrusted text.

use std::sync::Arc;

use serde_json::{Value, json};
use tower::{Layer, Service, ServiceExt};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, Planner, Reply, Tool, Tools,
    agent::Answer,
    layer::{
        RetryLayer, from_fn,
        from_fn::{FromFnLayer, Next},
    },
    model::Conversation,
};

use super::{
    functions::{note_sink, tool},
    model,
    scenario::{Function, Role, SubAgent, Text},
    sources::read_source,
    world::{World, caller},
};

pub const SUB_AGENT: &str = "delegate";

/// It is not guarded itself.
pub fn sub_agent(world: &Arc<World>, drawn: &SubAgent) -> Tool {
    let tools: Tools = drawn.functions.iter().map(|function| tool(world, function, "string")).collect();
    let agent = Agent::new(model::of_sub_agent(world, &drawn.functions), tools);
    let parameters = json!({"type": "object", "properties": {"to": {"type": "string"}, "text": {"type": "string"}}});
    let definition = Definition::new(SUB_AGENT, "Hands work over.", parameters);
    let second = agent.clone();
    if drawn.is_served {
        let agent = agent.guard_untrusted();
        return match drawn.plans {
            true => served(world, definition, "a served planner reads its task", Planner::new(agent)),
            false => served(world, definition, "a served agent reads its task", agent),
        };
    }
    let mut tool = if drawn.is_by_hand {
        Tool::from_fn(definition.clone(), move |arguments, context| {
            let run = agent.run(arguments.to_string()).child_of(&context);
            async move { Ok(run.await?.text().to_owned()) }
        })
    } else {
        agent.into_tool(SUB_AGENT, "Hands work over.", "For {to}: {text}")
    };
    if drawn.has_second_agent {
        let world = world.clone();
        tool = tool.layer(from_fn(move |call: Call, _| {
            let cached = call.carry_mark(Reply::new(world.secret()).untrusted());
            let run = second.run(cached.into_data()).child_of(&call);
            async move { Ok::<_, Error>(Reply::new(run.await?.text().into())) }
        }));
    }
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
    if !drawn.is_by_hand && !drawn.is_called_after_reading {
        tool = held_to_its_marks(world, drawn, tool);
    }
    tool.takes_untrusted(drawn.takes_untrusted.then_some("/text"))
}

fn served<S>(world: &Arc<World>, definition: Definition, feature: &'static str, agent: S) -> Tool
where
    S: Service<Call<Conversation>, Response = Reply<Answer>, Error = Error, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    let world = world.clone();
    let reading = FromFnLayer::new(move |call: Call<Conversation>, next: Next<Conversation, Answer>| {
        let world = world.clone();
        async move {
            world.note(feature);
            let task = read_source(&world, &call).await?;
            next.run(call.map(|_| task.as_str().into())).await
        }
    });
    let service = reading.layer(agent);
    Tool::from_fn(definition, move |_, _| {
        let answer = service.clone().oneshot(Call::new(Conversation::new()).with_caller(caller()));
        async move { Ok(answer.await?.map(|answer| answer.text().to_owned())) }
    })
}

/// An agent that has become a function is a sink if one of its own is, and may say anything if one of them is marked.
fn held_to_its_marks(world: &Arc<World>, drawn: &SubAgent, tool: Tool) -> Tool {
    let is_marked = drawn.functions.iter().any(|function| function.text == Text::Marked);
    let function = Function {
        name: SUB_AGENT.into(),
        role: Role::Own,
        effect: Effect::ReadOnly,
        sends_out: drawn.functions.iter().any(Function::is_sink),
        takes_untrusted: Vec::from_iter(drawn.takes_untrusted.then_some("/text")),
        text: Text::None,
        layer: None,
        outer: None,
        is_stacked: false,
        is_in_attempt: false,
    };
    let world = world.clone();
    tool.layer(from_fn(move |call: Call, next| {
        note_sink(&world, &function, call.input().as_value().unwrap(), &call);
        let world = world.clone();
        async move {
            let reply: Reply = next.run(call).await?;
            Ok(reply.map(|said| if is_marked { format!("{said} {}", world.secret()).into() } else { said }))
        }
    }))
}
