use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call, Effect, Error, ErrorKind, Event, Reply, Tool, Tools,
    agent::{Planner, Run},
    layer::RetryLayer,
    model::{Conversation, Model, Prompt, Turn},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, asking, call, refund_plan};
use crate::support::{Act, Upstream, definition, fail, ms, secs};

/// A model that does not stream: the script gets a call with no reader.
fn whole(script: ScriptedModel) -> impl Model {
    script.map_request(|call: Call<Prompt>| Call::new(call.into_input()))
}

/// Streams each turn's text by character. Before a failure, it streams "partial".
fn streaming(replies: impl IntoIterator<Item = Result<Turn, Error>>) -> impl Model {
    let script = whole(ScriptedModel::from_iter(replies));
    service_fn(move |call: Call<Prompt>| {
        let (script, context) = (script.clone(), call.context().clone());
        async move {
            let reply = script.oneshot(call).await.map_err(Into::<tower::BoxError>::into);
            for c in reply.as_ref().map_or("partial", |reply| &reply.data().text).chars() {
                context.stream_text(&c.to_string()).await;
            }
            reply
        }
    })
}

/// The text that is left on the screen, and a line for each other event.
async fn read<T: DeserializeOwned>(run: Run<T>) -> (String, Vec<String>) {
    let (mut run, mut text, mut lines) = (run.stream(), String::new(), Vec::new());
    while let Some(event) = run.next().await {
        lines.push(match event {
            Event::Text(more) => {
                text += &more;
                continue;
            }
            Event::TextDiscarded(end) => {
                text = text.strip_suffix(&end).expect("only shown text is discarded").into();
                format!("discard {end}")
            }
            Event::CallRequested { id, .. } => format!("request {id}"),
            Event::CallRepaired { id, .. } => format!("repair {id}"),
            Event::CallRefused { id, error, .. } => format!("refuse {id} {}", error.kind()),
            Event::CallFinished { id, envelope, .. } => format!("finish {id} {}", envelope.is_success()),
            Event::Retrying { name, attempt, .. } => format!("retry {} {attempt}", name.as_deref().unwrap_or("model")),
            Event::Done { error, .. } => format!("done {}", error.is_none()),
            other => panic!("unexpected {other:?}"),
        });
    }
    assert!(run.next().await.is_none());
    (text, lines)
}

#[tokio::test(start_paused = true)]
async fn every_requested_call_ends_once_and_done_is_last() {
    let upstream = Upstream::new([fail(ErrorKind::Transient), Act::Answer]);
    let tools = Shop::default().tools().tool(upstream.tool(Effect::ReadOnly).layer(RetryLayer::new()));
    let model = ScriptedModel::from_iter([
        Turn::calls([call("a", "look", 1), call("b", "lok", 1)]),
        Turn::calls([call("c", "refund", 0), call("d", "refund", 2)]),
        Turn::calls([ToolCall::new("e", "probe", r#"{"n": "1"}"#)]),
        Turn::text("Done."),
    ]);
    let (text, lines) = read(Agent::new(whole(model), tools).run("Go")).await;
    assert_eq!(text, "Done.");
    assert_eq!(
        lines.join(", "),
        "request a, request b, refuse a NOT_RUN, refuse b UNKNOWN_FUNCTION, \
         request c, request d, finish c false, finish d false, \
         request e, repair e, retry probe 1, finish e true, done true"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_ends_its_calls_before_done() {
    let agent = Agent::new(
        ScriptedModel::from_iter([asking(&[("refund", 1), ("look", 1), ("refund", 2)])]),
        Shop::default().tools(),
    );
    let (_, lines) = read(agent.run("Go").cancel_on(sleep(ms(2)))).await;
    assert_eq!(lines[3..], ["finish c1 false", "finish c0 true", "finish c2 false", "done false"]);
}

#[tokio::test(start_paused = true)]
async fn the_text_of_a_failed_turn_is_taken_back() {
    let replies = || [Err(ErrorKind::Transient.into()), Ok(Turn::text("Sunny."))];
    let (text, lines) = read(Agent::new(RetryLayer::new().layer(streaming(replies())), Tools::new()).run("Go")).await;
    assert_eq!((&*text, &*lines.join(", ")), ("Sunny.", "discard partial, retry model 1, done true"));

    let (text, lines) = read(Agent::new(streaming(replies()), Tools::new()).run("Go")).await;
    assert_eq!((&*text, &*lines.join(", ")), ("", "discard partial, done false"));
}

#[tokio::test]
async fn a_typed_answer_that_is_corrected_is_taken_back() {
    let model = streaming([Ok(Turn::text("many")), Ok(Turn::text("[3]"))]);
    let (text, lines) = read(Agent::new(model, Tools::new()).run("Go").typed::<Vec<u8>>()).await;
    assert_eq!((&*text, &*lines.join(", ")), ("[3]", "discard many, done true"));
}

#[tokio::test(start_paused = true)]
async fn a_planner_shows_its_steps_and_its_answer_but_not_its_plan() {
    let agent = Agent::new(streaming([Ok(refund_plan()), Ok(Turn::text("Refunded."))]), Shop::default().tools());
    let (text, lines) = read(Planner::new(agent).plans_only().run("Go")).await;
    let id = lines[0].strip_prefix("request ").unwrap();
    assert_eq!((&*text, &lines[1..]), ("Refunded.", &[format!("finish {id} true"), "done true".into()][..]));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_answer_is_shown() {
    let agent = Agent::new(ScriptedModel::from_iter([Turn::text("Hello.")]), Tools::new());
    let said = agent.run("Hi").await.unwrap().into_conversation();
    assert_eq!(read(agent.resume(said)).await.0, "Hello.");
}

#[tokio::test(start_paused = true)]
async fn the_events_of_an_agent_inside_a_function_stay_there() {
    let inner =
        || Agent::new(streaming([Ok(asking(&[("look", 1)])), Ok(Turn::text("inner"))]), Shop::default().tools());
    let service = inner();
    let as_service = Tool::from_fn(definition(Effect::ReadOnly), move |_, context| {
        let run = service.clone().oneshot(context.child(Conversation::from("Go")));
        async { Ok(run.await?.data().to_string()) }
    });
    for tool in [as_service, inner().into_tool("probe", "Asks.", "Go")] {
        let model = ScriptedModel::from_iter([
            Turn::calls([ToolCall::new("a", "probe", json!({}).to_string())]),
            Turn::text("outer"),
        ]);
        let (text, lines) = read(Agent::new(model, Tools::new().tool(tool)).run("Go")).await;
        assert_eq!((&*text, &*lines.join(", ")), ("outer", "request a, finish a true, done true"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_does_not_hold_up_the_model_and_still_gets_all_the_text() {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let model = service_fn(move |call: Call<Prompt>| {
        let sent = counter.clone();
        async move {
            for _ in 0..1000 {
                call.stream_text("x").await;
                sent.fetch_add(1, SeqCst);
            }
            Ok::<_, Error>(Reply::new(Turn::text("x".repeat(1000))))
        }
    });
    let agent = Agent::new(model, Tools::new());
    let mut run = agent.run("Go").stream();
    run.next().await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(sent.load(SeqCst), 1000);
    let mut pieces = Vec::new();
    while let Some(Event::Text(piece)) = run.next().await {
        pieces.push(piece);
    }
    assert!(pieces.len() < 100 && pieces.concat().len() == 999, "{pieces:?}");
    assert_eq!(run.finish().await.unwrap().text().len(), 1000);
    assert_eq!(read(agent.run("Go")).await, ("x".repeat(1000), vec!["done true".into()]));
}

#[tokio::test(start_paused = true)]
async fn dropping_the_stream_stops_all_but_a_started_write() {
    let shop = Shop::default();
    let mut run =
        Agent::new(ScriptedModel::from_iter([asking(&[("refund", 1), ("look", 1), ("refund", 2)])]), shop.tools())
            .run("Go")
            .stream();
    run.next().await.unwrap();
    sleep(ms(1)).await;
    drop(run);
    sleep(secs(1)).await;
    assert_eq!(shop.log(), ["start look 1", "start refund 1", "end refund 1"]);
}
