use std::error::Error as _;

use serde_json::json;
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Call, Effect, Error,
    ErrorKind::*,
    Reply, Tools,
    message::{Attachment, UserMessage},
    model::{Conversation, Effort, Entry, Finish, Message, Prompt, ToolChoice, Turn, Usage},
    plan::ToolCall,
};
use tower_toolcall_test::{ModelServer, ScriptedModel};

use crate::{
    compaction::fixture::constant,
    support::{Act, Upstream, fail, secs},
};

async fn failure(server: &ModelServer) -> Error {
    server.client().oneshot(Call::new(Prompt::new("Hi."))).await.unwrap_err()
}

#[tokio::test]
async fn a_turn_arrives_as_it_was_scripted_whether_streamed_or_not() {
    let usage = Usage::new(3, 5).with_cache(2, 1).with_reasoning(4);
    for finish in [Finish::Complete, Finish::CutOff, Finish::Refused, Finish::Filtered] {
        let mut turn = Turn::calls([ToolCall::new("a", "f", r#"{"é": {"b": 1.10}}"#), ToolCall::new("b", "f", "{")]);
        (turn.text, turn.finish, turn.usage) = ("One \"two\"\n\ndata: three ".into(), finish, usage);
        let server = ScriptedModel::from_iter([turn.clone(), turn.clone()]).serve().await;
        for streaming in [false, true] {
            let client = server.client().streaming(streaming);
            let got = client.oneshot(Call::new(Prompt::new("Hi."))).await.unwrap().into_data();
            assert_eq!((&got.text, &got.calls, got.finish, got.usage), (&turn.text, &turn.calls, finish, turn.usage));
        }
        assert_eq!(server.requests().await[1]["stream"], true);
    }
}

#[tokio::test]
async fn a_request_is_read_back_into_a_prompt() {
    let tools = Tools::new().tool(Upstream::new([fail(NotFound), Act::Answer]).tool(Effect::ReadOnly));
    let model = ScriptedModel::new().call("probe", json!({"n": 1})).call("probe", json!({"n": 2})).say("Done.");
    let server = model.serve().await;
    let answer = Agent::new(server.client(), tools).instructions("Be brief.").run("Go.").await.unwrap();

    let prompt = model.prompts().pop().unwrap();
    assert_eq!((prompt.instructions.as_deref(), prompt.tools[0].name()), (Some("Be brief."), "probe"));
    assert!(matches!(prompt.conversation.entries(), [Entry::User(text), _, _, _, _] if text == "Go."));
    assert!(prompt.conversation.calls().eq(answer.conversation().calls()));
    let sent = answer.conversation().results().map(|result| result.text());
    assert!(prompt.conversation.results().map(|result| result.text()).eq(sent));
}

#[tokio::test]
async fn a_providers_failures_keep_their_kind_and_their_wait() {
    for kind in [RateLimited, QuotaExhausted, Misconfigured, ContextOverflow, Transient, UpstreamError] {
        assert_eq!(failure(&ScriptedModel::new().fail(kind).serve().await).await.kind(), kind);
    }
    let server = ScriptedModel::new().fail(Error::from(RateLimited).with_retry_after(secs(2))).serve().await;
    assert_eq!(failure(&server).await.retry_after(), Some(secs(2)));
}

#[tokio::test]
async fn a_script_that_panics_or_runs_out_says_so_and_is_not_retryable() {
    let server = ScriptedModel::new().react(|_| panic!("an unexpected prompt")).serve().await;
    for words in ["script panicked", "script ran out"] {
        let error = failure(&server).await;
        assert!(!error.is_retryable() && error.source().unwrap().to_string().contains(words), "{error:?}");
    }
}

#[tokio::test]
async fn a_history_that_a_provider_would_refuse_is_refused_and_takes_no_turn() {
    let server = ScriptedModel::saying(["Hello."]).serve().await;
    let asks = json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]});
    let (answers, user) = (json!({"role": "tool", "tool_call_id": "a", "content": "plain"}), json!({"role": "user"}));
    let histories = [
        (json!("none"), 400),
        (json!([asks]), 400),
        (json!([answers]), 400),
        (json!([asks, user, answers]), 400),
        (json!([asks, answers, answers]), 400),
        (json!([user, asks, answers]), 200),
    ];
    for (messages, status) in histories {
        let request = reqwest::Client::new().post(format!("{}/chat/completions", server.url()));
        assert_eq!(request.json(&json!({"messages": messages})).send().await.unwrap().status(), status, "{messages}");
    }
    server.model().assert_finished();
}

#[tokio::test]
async fn attachments_a_tool_choice_and_settings_are_read_back_too() {
    let message = UserMessage::new("This:")
        .with_attachment(Attachment::new("image/png", b"\x89PNG"))
        .with_text("And this:")
        .with_attachment(Attachment::new("application/pdf", b"%PDF-").named("a.pdf"));
    let mut prompt = Prompt::new(Conversation::from_iter([Entry::User(message.clone())]));
    prompt.tools = [Upstream::new([]).tool(Effect::ReadOnly).definition().clone()].into();
    prompt.tool_choice = ToolChoice::Function("probe".into());
    let settings = &mut prompt.settings;
    (settings.max_tokens, settings.temperature, settings.effort) = (Some(9), Some(0.5), Some(Effort::Low));
    let server = ScriptedModel::saying(["Seen."]).serve().await;

    server.client().oneshot(Call::new(prompt.clone())).await.unwrap();

    let read = &server.model().prompts()[0];
    assert_eq!((&read.tool_choice, read.settings), (&prompt.tool_choice, prompt.settings));
    assert!(matches!(&read.conversation.messages()[..], [Message::User(read)] if **read == message), "{read:?}");
}

#[tokio::test]
async fn a_result_is_read_back_with_its_notes_and_its_text_file() {
    let file = Attachment::new("text/csv", "Oslo,14");
    let long = constant("long", Reply::new("hay ".repeat(10_000).into()).with_attachment(file));
    let model = ScriptedModel::new().call("long", json!({})).say("Done.");
    let server = model.serve().await;
    Agent::new(server.client(), Tools::new().tool(long)).run("Go.").await.unwrap();

    let prompt = model.prompts().pop().unwrap();
    let result = prompt.conversation.results().next().unwrap();
    assert_eq!(server.requests().await[1]["messages"][2]["content"], result.text());
    assert!(result.text().contains("call read_result") && result.text().ends_with("Oslo,14"));
    assert!(result.envelope.result().unwrap().data().as_str().unwrap().starts_with("hay "));
}
