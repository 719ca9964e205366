//! What a provider refuses does not stay in every later request.

use serde_json::json;
use tower::{ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call, ErrorKind, Planner, Reply, Tools,
    message::UserMessage,
    model::{Finish, Model, Prompt},
};
use tower_toolcall_test::{Recorder, ScriptedModel};

use super::{given, png};
use crate::compaction::fixture::{chat, compactions, constant, costing, kind_of, script, store};

/// Refuses a broken image, more than two images, and one word. `script` gets the other requests.
fn choosy(script: &ScriptedModel) -> impl Model + use<> {
    let script = script.clone();
    service_fn(move |call: Call<Prompt>| {
        let ((text, images), script) = (given(call.input()), script.clone());
        let is_refused = images.contains(&png(b"broken")) || images.len() > 2 || text.contains("forbidden");
        async move { if is_refused { Err(ErrorKind::UpstreamError.into()) } else { script.oneshot(call).await } }
    })
}

fn showing(text: &str, pixels: &[u8]) -> UserMessage {
    UserMessage::new(text).with_attachment(png(pixels))
}

fn camera() -> Tools {
    Tools::new().tool(constant("shoot", Reply::new(json!("A crack.")).with_attachment(png(b"broken"))))
}

#[tokio::test]
async fn a_message_that_is_refused_fails_its_own_run_only() {
    for (refused, told) in [
        (showing("And this?", b"broken"), "And this?\n[The attachment image/png (14 bytes) was left out"),
        (showing("Say what is forbidden.", b"fine"), "[A message of the user is left out here"),
        ("Say what is forbidden.".into(), "[A message of the user is left out here"),
    ] {
        let (model, store) = (script().say("One.").say("Two.").say("Three."), store());
        let chat = chat(&Agent::new(choosy(&model), Tools::new()), &store);
        chat.run(showing("What is this?", b"1")).await.unwrap();
        assert_eq!(kind_of(&chat.run(refused).await.unwrap_err()), ErrorKind::UpstreamError);
        assert_eq!(kind_of(&chat.resume().await.unwrap_err()), ErrorKind::UpstreamError);

        chat.run("Try again.").await.unwrap();
        let answer = chat.run(showing("Here.", b"2")).await.unwrap();
        let [(second, _), (third, images)] = [1, 2].map(|at| given(&model.prompts()[at]));
        assert!(second.contains(told) && third.starts_with(&second), "{second}");
        assert_eq!((images, compactions(answer.conversation()).len()), (vec![png(b"1"), png(b"2")], 1));
    }
}

#[tokio::test]
async fn a_run_goes_on_without_a_results_attachment_that_is_refused() {
    let plan = json!({"steps": [{"id": "a", "function": "shoot", "arguments": {}}]}).to_string();
    for (is_planner, model) in [(false, script().call("shoot", json!({}))), (true, script().say(plan))] {
        let (model, runs) = (model.say("It is cracked."), Recorder::new());
        let (agent, message) = (Agent::new(choosy(&model), camera().layer(&runs)), showing("Compare.", b"1"));
        let answer =
            if is_planner { Planner::new(agent).run(message).await } else { agent.run(message).await }.unwrap();

        let (text, images) = given(&model.prompts()[1]);
        assert!(text.contains("A crack.") && text.contains("(14 bytes) was left out"), "{text}");
        assert_eq!((answer.text(), images, runs.codes().len()), ("It is cracked.", vec![png(b"1")], 1));
    }
}

#[tokio::test]
async fn older_attachments_make_way_once_there_are_too_many_together() {
    let (model, store) = (ScriptedModel::saying(["One.", "Two.", "Three."]), store());
    let chat = chat(&Agent::new(choosy(&model), Tools::new()), &store);
    for pixels in [b"1", b"2", b"3"] {
        chat.run(png(pixels)).await.unwrap();
    }
    assert_eq!(given(&model.prompts()[2]).1, [png(b"3")]);
}

#[tokio::test]
async fn a_refusal_with_another_cause_costs_no_attachment() {
    let refusing = script().say("One.").fail(ErrorKind::UpstreamError).fail(ErrorKind::UpstreamError);
    let (model, store) = (refusing.say("Two."), store());
    let chat = chat(&Agent::new(model.clone(), Tools::new()), &store);
    chat.run(png(b"1")).await.unwrap();
    assert_eq!(kind_of(&chat.run("And?").await.unwrap_err()), ErrorKind::UpstreamError);
    chat.resume().await.unwrap();
    assert_eq!(given(&model.prompts()[3]).1, [png(b"1")]);
}

#[tokio::test]
async fn a_message_that_a_filter_blocks_is_left_out_of_later_runs_and_its_tokens_count() {
    let mut blocked = costing("", 7);
    blocked.finish = Finish::Filtered;
    let (model, store) = (script().turn(blocked.clone()).turn(blocked).turn(costing("Hello.", 10)), store());
    let chat = chat(&Agent::new(model.clone(), Tools::new()), &store);
    assert_eq!(chat.run("Say what is forbidden.").await.unwrap_err().stop().code(), "FILTERED");

    let answer = chat.run("Then say hello.").await.unwrap();
    assert_eq!((answer.text(), answer.usage().total()), ("Hello.", 17));
    assert!(!given(&model.prompts()[2]).0.contains("forbidden"));
}
