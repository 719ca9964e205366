//! Functions with their layers and rules, in a loop written on async-openai.

use anyhow::{Context, Result, bail};
use async_openai::{
    Client,
    config::OpenAIConfig,
    types::chat::{
        ChatCompletionMessageToolCalls, ChatCompletionRequestAssistantMessage, ChatCompletionRequestToolMessage,
        ChatCompletionRequestUserMessage, CreateChatCompletionRequest, FinishReason,
    },
};
use interop::{REQUEST, Scene};
use tower_toolcall::{
    Call,
    model::Dialect,
    plan::{Dispatcher, History, ToolCall},
};

const MAX_TURNS: usize = 8;

async fn run(client: &Client<OpenAIConfig>, dispatcher: &Dispatcher, question: &str) -> Result<String> {
    let definitions = Dialect::ChatCompletions.tools(&dispatcher.tools().manifest());
    let mut request = CreateChatCompletionRequest {
        model: "scripted".into(),
        messages: vec![ChatCompletionRequestUserMessage::from(question).into()],
        tools: Some(serde_json::from_value(definitions.into())?),
        ..Default::default()
    };
    // With it, the rules count the calls of earlier turns too.
    let mut history = History::new();

    for _ in 0..MAX_TURNS {
        let choice = client.chat().create(request.clone()).await?.choices.pop().context("the reply is empty")?;
        if let Some(reason @ (FinishReason::Length | FinishReason::ContentFilter)) = choice.finish_reason {
            bail!("the reply is not whole: {reason:?}");
        }
        let Some(asked) = choice.message.tool_calls.filter(|calls| !calls.is_empty()) else {
            return Ok(choice.message.content.unwrap_or_default());
        };
        let calls = asked.iter().map(tool_call).collect::<Result<_>>()?;
        let results = dispatcher.dispatch_in(&mut history, Call::new(calls)).await;

        let content = choice.message.content.map(Into::into);
        let turn = ChatCompletionRequestAssistantMessage { content, tool_calls: Some(asked), ..Default::default() };
        request.messages.push(turn.into());
        for result in results {
            let message = ChatCompletionRequestToolMessage { content: result.text().into(), tool_call_id: result.id };
            request.messages.push(message.into());
        }
    }
    bail!("the model did not answer in {MAX_TURNS} turns")
}

fn tool_call(call: &ChatCompletionMessageToolCalls) -> Result<ToolCall> {
    let ChatCompletionMessageToolCalls::Function(call) = call else { bail!("only functions were offered") };
    Ok(ToolCall::new(&call.id, &call.function.name, &call.function.arguments))
}

#[tokio::main]
async fn main() -> Result<()> {
    let scene = Scene::start().await;
    let client = Client::with_config(OpenAIConfig::new().with_api_base(scene.server.url()).with_api_key("unused"));
    scene.check(&run(&client, &scene.dispatcher, REQUEST).await?)
}
