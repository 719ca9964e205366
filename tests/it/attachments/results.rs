use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Envelope, Error, ErrorKind, Planner, Reply, Source, Tool, Tools,
    background::Jobs,
    layer::{IdempotencyLayer, StaleLayer, TimeoutLayer},
    message::Attachment,
    model::Turn,
    plan::{Dispatcher, ToolCall},
    tool,
};
use tower_toolcall_mcp::Content;
use tower_toolcall_test::ScriptedModel;

use super::{given, png};
use crate::{
    approval::fixture::{approved, chat, plan, planned, script, store, waits},
    mcp::fixture::{client_of, one},
    support::{call, definition, secs, send},
};

/// Takes a screenshot.
#[tool(read_only)]
async fn screenshot() -> Attachment {
    png(&[7; 100_000])
}

/// Draws.
#[tool(read_only)]
async fn draw() -> Content {
    Content::new().image(png(&[7; 100_000]).bytes(), "image/png").text("A dot.").binary_resource(
        "file:///a%20b.pdf",
        b"%PDF-1.7",
        "application/pdf",
    )
}

fn giving(effect: Effect, reply: impl Fn(u8) -> Result<Reply, Error> + Send + Sync + 'static) -> Tool {
    let runs = AtomicU8::new(0);
    Tool::from_fn(definition(effect), move |_, _| std::future::ready(reply(runs.fetch_add(1, SeqCst)))).named("f")
}

fn drawing(run: u8) -> Result<Reply, Error> {
    Ok(Reply::new("Drawn.".into()).with_attachment(png(&[run])))
}

fn last_given(model: &ScriptedModel) -> (String, Vec<Attachment>) {
    given(model.prompts().last().unwrap())
}

#[tokio::test]
async fn an_image_reaches_the_model_as_an_image_and_never_as_text() {
    let remote = client_of(one(screenshot::tool())).connect().await.unwrap().tools;
    for tools in [one(screenshot::tool()), remote] {
        let model = script().call("screenshot", "{}").say("Seen.").say("Still there.");
        let (agent, store) = (Agent::new(model.clone(), tools), store());
        chat(&agent, &store).run("Look.").await.unwrap();
        chat(&agent, &store).run("And now?").await.unwrap();
        let (text, attachments) = last_given(&model);
        assert_eq!(attachments, [png(&[7; 100_000])]);
        assert!(text.len() < 300 && text.contains("image/png (100008 bytes)"), "{text}");
    }
}

#[tokio::test]
async fn content_blocks_are_attachments_to_a_model_and_stay_blocks_to_a_program() {
    let model = script().call("draw", "{}").say("Seen.");
    let answer = Agent::new(model.clone(), one(draw::tool())).run("Draw.").await.unwrap();
    let (text, attachments) = last_given(&model);
    let pdf = Attachment::new("application/pdf", b"%PDF-1.7").named("a b.pdf");
    assert_eq!(attachments, [png(&[7; 100_000]), pdf]);
    assert!(text.len() < 500 && text.contains("A dot."), "{text}");

    let envelope = &answer.conversation().results().next().unwrap().envelope;
    assert_eq!(envelope.result().unwrap().data()["$content"][0]["data"], attachments[0].to_base64());
}

#[tokio::test]
async fn a_file_keeps_its_name_over_mcp() {
    let file = || Attachment::new("application/pdf", b"%PDF-1.7").named("på/side 1.pdf");
    let tool = giving(Effect::ReadOnly, move |_| Ok(Reply::new(json!({"pages": 1})).with_attachment(file())));
    let remote = client_of(one(tool)).connect().await.unwrap().tools;
    let envelope = Envelope::from(remote.invoke("f", json!({"n": 1})).await);
    assert_eq!((&envelope.to_model_json()["data"]["pages"], envelope.attachments()), (&json!(1), vec![file()]));
}

#[tokio::test]
async fn the_model_is_told_what_was_over_the_limits_and_cut_data_keeps_its_attachments() {
    let all = [png(&[0; 200]).named("large"), png(b"1"), png(b"2"), png(b"3").named("late")];
    let reply = Reply::new("x".repeat(5000).into()).with_attachments(all.clone());
    let model = script().call("f", r#"{"n": 1}"#).say("Seen.").say("Still there.");
    let agent = Agent::new(model.clone(), one(giving(Effect::Writes, move |_| Ok(reply.clone()))));
    let (agent, store) = (agent.max_attachments(2, 100).max_result_bytes(1000), store());
    chat(&agent, &store).run("Go.").await.unwrap();
    let answer = chat(&agent, &store).run("And now?").await.unwrap();

    assert_eq!(last_given(&model).1, all[1..3]);
    let result = answer.conversation().results().next().unwrap();
    let told: Value = serde_json::from_str(&result.text()).unwrap();
    assert!(
        ["large", "late", "100 bytes"].iter().all(|word| told["leftOut"].as_str().unwrap().contains(word)),
        "{told}"
    );
    assert!(result.text().len() <= 1000 && told["success"] == true);
    assert_eq!(result.envelope.attachments(), all);
}

#[tokio::test]
async fn a_planner_sees_the_attachments_of_its_steps_and_references_see_the_data() {
    let echo =
        Definition::new("echo", "Echoes.", json!({"type": "object", "properties": {"text": {"type": "string"}}}));
    let echo = Tool::from_fn(echo.with_effect(Effect::ReadOnly), |given, _| async move { Ok(given) });
    let steps = plan([("a", "f", json!({"n": 1})), ("b", "echo", json!({"text": {"$from": "a"}}))]);
    let model = script().say(steps).say("Seen.");
    let planner =
        Planner::new(Agent::new(model.clone(), Tools::new().tool(giving(Effect::ReadOnly, drawing)).tool(echo)));
    planned(&planner, &store()).run("Draw.").await.unwrap();
    let (text, attachments) = last_given(&model);
    assert_eq!(attachments, [png(&[0])]);
    assert!(text.contains(r#""data":{"text":"Drawn."}"#), "{text}");
}

#[tokio::test]
async fn a_call_that_waited_past_a_message_still_gives_its_attachment() {
    let model = script().call("f", r#"{"n": 1}"#).say("It waits.").say("Done.");
    let (agent, store) = (Agent::new(model.clone(), one(giving(Effect::Writes, drawing).needs_approval())), store());
    let chat = chat(&agent, &store);
    waits(&chat, chat.run("Draw.")).await;
    chat.run("Is anybody there?").await.unwrap();
    approved(&chat).await.await.unwrap();
    assert_eq!(last_given(&model).1, [png(&[0])]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_its_turn_still_gives_its_attachment() {
    let slow = Tool::from_fn(definition(Effect::Writes), |_, _| async {
        tokio::time::sleep(secs(5)).await;
        drawing(0)
    });
    let dispatcher = Dispatcher::new(one(slow.named("f"))).layer(TimeoutLayer::new(secs(1)));
    let model = script().call("f", r#"{"n": 1}"#).say("Unsure.").say("Done.");
    let chat = chat(&Agent::new(model.clone(), dispatcher.clone()), &store());
    chat.run("Draw.").await.unwrap();
    dispatcher.tools().writes_finished().await;
    chat.run("And now?").await.unwrap();
    let (text, attachments) = last_given(&model);
    assert!(text.contains("Attached to the result of an earlier call of f:"), "{text}");
    assert_eq!(attachments, [png(&[0])]);
}

#[tokio::test]
async fn a_new_image_with_the_same_data_is_progress() {
    let model = (0..6).fold(script(), |model, _| model.call("f", r#"{"n": 1}"#)).say("It has loaded.");
    let answer = Agent::new(model, one(giving(Effect::ReadOnly, drawing))).run("Watch.").await.unwrap();
    assert_eq!(answer.text(), "It has loaded.");
}

#[tokio::test]
async fn a_stale_answer_and_a_recorded_write_keep_their_attachments() {
    let failing = |run| if run == 0 { drawing(0) } else { Err(ErrorKind::Transient.into()) };
    let stale = giving(Effect::ReadOnly, failing).layer(StaleLayer::across_callers(secs(60)));
    send(&stale, call(1)).await.unwrap();
    let reply = send(&stale, call(1)).await.unwrap();
    assert!(matches!(reply.source(), Source::Stale { .. }) && reply.attachments() == [png(&[0])]);

    let keyed = giving(Effect::Writes, drawing).layer(IdempotencyLayer::new().allow_anonymous());
    for _ in 0..2 {
        assert_eq!(send(&keyed, call(1).with_idempotency_key("k")).await.unwrap().attachments(), [png(&[0])]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_gives_its_attachment_with_its_report() {
    let slow = Tool::from_fn(definition(Effect::ReadOnly), |_, _| async {
        tokio::time::sleep(secs(5)).await;
        Ok(png(&[7; 100_000]))
    });
    let jobs = Jobs::new();
    let model = script().call("f", r#"{"n": 1}"#).react(|prompt| {
        let job = json!(prompt.conversation.results().next().unwrap().envelope)["error"]["jobId"].take();
        Ok(Turn::calls([ToolCall::new("poll", "get_job", json!({"job_id": job}).to_string())]))
    });
    let model = model.say("Seen.");
    Agent::new(model.clone(), jobs.tools().tool(slow.named("f").layer(jobs.layer(secs(1)))))
        .run("Draw.")
        .await
        .unwrap();
    let (text, attachments) = last_given(&model);
    assert_eq!(attachments, [png(&[7; 100_000])]);
    assert!(text.len() < 1000, "{text}");
}

#[tokio::test]
async fn a_layer_that_takes_an_attachment_out_of_a_stored_result_stops_the_run() {
    use tower_toolcall::{
        Call,
        model::{Conversation, Entry},
    };

    let redacting = tower::util::MapRequestLayer::new(|call: Call<Conversation>| {
        let strip = |entry: &Entry| match entry {
            Entry::Result(result) => {
                let mut bare = result.clone().with_text(result.text());
                bare.envelope = Ok(Reply::new("Drawn.".into())).into();
                Entry::Result(bare)
            }
            entry => entry.clone(),
        };
        call.map(|conversation| conversation.entries().iter().map(strip).collect::<Conversation>())
    });
    let model = script().call("f", r#"{"n": 1}"#).say("Seen.").say("Still there.");
    let chat = chat(&Agent::new(model.clone(), one(giving(Effect::ReadOnly, drawing))).layer(redacting), &store());
    chat.run("Draw.").await.unwrap();
    let error = chat.run("And now?").await.unwrap_err();
    assert_eq!((crate::approval::fixture::kind_of(&error), model.prompts().len()), (ErrorKind::Misconfigured, 2));
}

#[tokio::test]
async fn a_dispatcher_limits_the_attachments_of_a_result() {
    let two = giving(Effect::ReadOnly, |run| Ok(drawing(run)?.with_attachment(png(&[9]))));
    for limit in [2, 1] {
        let dispatcher = Dispatcher::new(one(two.clone())).max_attachments(limit, 1 << 20);
        let results = dispatcher.dispatch(Call::new(vec![ToolCall::new("c", "f", "{}")])).await;
        let images = results[0].attachments().into_iter().filter(|it| it.media_type() == "image/png");
        assert_eq!(images.count(), limit);
    }
}
