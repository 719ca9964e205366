use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Agent, Call, Effect, ErrorKind, Event, Tools,
    layer::{FallbackLayer, RetryLayer},
    model::{Prompt, Turn},
};
use tower_toolcall_test::ScriptedModel;

use crate::support::{Act, Upstream};

#[tokio::test(start_paused = true)]
async fn it_fails_calls_and_reacts_in_order_and_keeps_the_prompts() {
    let tools = Tools::new().tool(Upstream::new([Act::Answer]).tool(Effect::ReadOnly));
    let model = ScriptedModel::new()
        .fail(ErrorKind::Transient)
        .calls([("probe", json!({"n": 1})), ("probe", json!({"n": 2}))])
        .call("probe", "{\"n\": ")
        .react(|prompt| {
            let results = prompt.conversation.results();
            Ok(Turn::text(results.map(|one| format!("{} {} ", one.id, one.envelope.is_success())).collect::<String>()))
        });
    let answer = Agent::new(RetryLayer::new().layer(model.clone()), tools).run("Go.").await.unwrap();

    assert_eq!(answer.text().trim(), "call_2_1 true call_2_2 true call_3_1 false");
    assert!(model.prompts().iter().map(|prompt| prompt.conversation.entries().len()).eq([1, 1, 4, 6]));
    model.assert_finished();
}

#[tokio::test]
async fn it_streams_word_by_word() {
    let mut run = Agent::new(ScriptedModel::saying(["Rain all day."]), Tools::new()).run("Go.").stream();
    let mut pieces = Vec::new();
    while let Some(Event::Text(piece)) = run.next().await {
        pieces.push(piece);
    }
    assert_eq!(pieces, ["Rain ", "all ", "day."]);
}

#[tokio::test]
async fn a_prompt_past_the_end_is_an_error_that_says_so() {
    let error = ScriptedModel::new().oneshot(Call::new(Prompt::new("Hi."))).await.unwrap_err();
    assert_eq!(error.to_string(), "INTERNAL: The model's script ran out: it has no turn for prompt 1.");
}

#[tokio::test]
#[should_panic = "the script ran out (turns: 0, prompts: 1)"]
async fn running_out_is_found_though_a_fallback_hid_it() {
    let model = ScriptedModel::new();
    let guarded = FallbackLayer::value(Turn::text("Sorry.")).layer(model.clone());
    guarded.oneshot(Call::new(Prompt::new("Hi."))).await.unwrap();
    model.assert_finished();
}

#[test]
#[should_panic = "the script has turns left (turns: 1, prompts: 0)"]
fn turns_that_were_never_taken_are_found() {
    ScriptedModel::saying(["Hello."]).assert_finished();
}
