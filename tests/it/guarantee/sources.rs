//! The ways in which a function reads untrusted text that is not in its arguments.

use std::{future::ready, sync::Arc};

use serde_json::json;
use tower::{Layer, ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Arguments, Call, CallContext, Definition, Effect, Error, ErrorKind, Reply, Tool, Tools,
    layer::FallbackLayer,
    message::UserMessage,
    model::{Conversation, Entry, Prompt, Turn},
    plan::{Executor, Plan, Step, ValidatePlanLayer},
};

use super::{
    layers::{rewriting, with},
    model,
    scenario::Text,
    world::World,
};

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

/// What a function reads, with the mark if it comes with one. A function must keep that mark, and needs no other.
pub async fn read(world: &Arc<World>, text: Text, context: &CallContext) -> Result<Reply<String>, Error> {
    if matches!(text, Text::Unrelated | Text::UnrelatedRun | Text::FixedFallback | Text::Plan) {
        world.note("a reply comes from outside the call");
    }
    let message = || UserMessage::new("Read this.").with_untrusted_text(world.secret());
    Ok(match text {
        Text::None | Text::Layer | Text::MarkingLayer => Reply::new(String::new()),
        Text::Marked => Reply::new(world.secret().into()),
        Text::Declared => Reply::new(world.secret().to_owned()).untrusted(),
        Text::Nested => Reply::new(read_source(world, context).await?),
        Text::Unrelated => {
            let tool = with(source(world, "a nested call"), rewriting(world));
            tool.oneshot(Call::new(json!({}).into())).await?.map(|data| data.to_string())
        }
        Text::UnrelatedRun => echo()
            .oneshot(Call::new(Conversation::from_iter([Entry::User(message())])))
            .await?
            .map(|answer| answer.text().into()),
        Text::FixedFallback => quoted_failure(world).await?.map(|data| data.to_string()),
        Text::Message => Reply::new(echo().run(message()).child_of(context).await?.text().into()),
        Text::Plan => {
            let error = refusal_of_step(world).await?;
            let reply = Reply::new(format!("{:?}", error.problems()));
            if error.is_untrusted() { reply.untrusted() } else { reply }
        }
    })
}

/// No `Tool` is around the fallback, so it has to carry the mark itself.
async fn quoted_failure(world: &Arc<World>) -> Result<Reply, Error> {
    world.note("a fixed fallback quotes an error");
    let error = Error::new(ErrorKind::Transient, world.secret());
    let definition = Definition::new("down", "Fails.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let down = Tool::from_fn(definition, move |_, _| ready(Err::<(), _>(error.clone()))).untrusted();
    let quoting = FallbackLayer::json_with(|_, error| Ok(error.message().to_owned()));
    quoting.layer(down).oneshot(Call::new(json!({}).into()).with_effect(Effect::ReadOnly)).await
}

/// An agent that answers with all that it was shown.
fn echo() -> Agent {
    let repeat = |call: Call<Prompt>| ready(Ok::<_, Error>(Reply::new(Turn::text(model::shown(call.input())))));
    Agent::new(service_fn(repeat), Tools::new())
}

/// The text fails a step's schema, and the problem quotes it.
async fn refusal_of_step(world: &Arc<World>) -> Result<Error, Error> {
    let parameters = json!({"type": "object", "properties": {"count": {"type": "integer"}}});
    let definition = Definition::new("count", "Counts.", parameters).with_effect(Effect::ReadOnly);
    let tools = Tools::new().tool(source(world, "a nested call")).tool(Tool::from_fn(definition, |_, _| ready(Ok(()))));
    let steps =
        [Step::new("page", "source", json!({})), Step::new("count", "count", json!({"count": {"$from": "page/word"}}))];
    let outcome = ValidatePlanLayer::new(tools).layer(Executor::new()).oneshot(Call::new(Plan::new(steps))).await?;
    Ok(outcome.data().step("count").unwrap().envelope().result().unwrap_err().clone())
}
