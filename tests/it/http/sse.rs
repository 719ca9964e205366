//! A run as server-sent events.

use http::Response;
use tower_toolcall::{
    Agent, Error, ErrorKind, Planner, Progress, Tool,
    layer::{FallbackLayer, RetryLayer},
    model::Turn,
    plan::ToolCall,
    serve::{Sse, SseBody},
};

use super::*;
use crate::support::{after, definition, fail, secs};

async fn text_of(response: Response<SseBody>) -> String {
    assert_eq!(response.headers()[CONTENT_TYPE], "text/event-stream");
    String::from_utf8(to_bytes(Body::new(response.into_body()), usize::MAX).await.unwrap().into()).unwrap()
}

/// Each event's name and data. A client ends a line at either of CR and LF.
fn events(text: &str) -> Vec<(&str, Value)> {
    let lines: Vec<_> = text.split(['\r', '\n']).filter(|line| !line.is_empty() && !line.starts_with(':')).collect();
    let data = |line: &str| serde_json::from_str(line.strip_prefix("data: ").unwrap()).unwrap();
    lines.chunks(2).map(|event| (event[0].strip_prefix("event: ").unwrap(), data(event[1]))).collect()
}

fn calling(tools: Tools) -> Agent {
    Agent::new(ScriptedModel::new().turn(Turn::calls([ToolCall::new("a", "probe", "{}")])).say("Over."), tools)
}

/// An agent with a secret in every part of a run that can hold one.
fn secretive() -> Agent {
    let function = Tool::from_fn(definition(Effect::ReadOnly), |_, context| async move {
        context.report_progress(Progress::new(1).of(2).with_message("secret progress")).await;
        Ok("secret result")
    });
    let model = ScriptedModel::new()
        .turn(Turn::calls([ToolCall::new("a", "probe", r#"{"n": "secret argument"}"#)]))
        .turn(Turn::calls([ToolCall::new("b", "probe(secret name)", "{}")]))
        .turn(Turn::calls([ToolCall::new("c", "probe", "{}")]))
        .fail(Error::new(ErrorKind::Misconfigured, "secret error").with_source("the host's own"));
    Agent::new(model, Tools::new().tool(function))
}

#[tokio::test]
async fn by_default_a_reader_gets_names_and_status() {
    let text = text_of(secretive().run("Go.").into_sse()).await;
    let expected = [
        ("call_requested", json!({"id": "a", "name": "probe"})),
        ("call_refused", json!({"id": "a", "name": "probe", "success": false, "code": "INVALID_ARGUMENTS"})),
        ("call_requested", json!({"id": "b", "name": null})),
        ("call_refused", json!({"id": "b", "name": null, "success": false, "code": "UNKNOWN_FUNCTION"})),
        ("call_requested", json!({"id": "c", "name": "probe"})),
        ("progress", json!({"id": "c", "done": 1.0, "total": 2.0})),
        ("call_finished", json!({"id": "c", "name": "probe", "success": true})),
        ("done", json!({"success": false, "code": "MISCONFIGURED"})),
    ];
    assert_eq!(events(&text), expected);
}

#[tokio::test]
async fn details_are_sent_on_request_but_never_a_source() {
    let text = text_of(Sse::new().with_details().respond(secretive().run("Go."))).await;
    for secret in ["argument", "name", "progress", "result", "error"] {
        assert!(text.contains(&format!("secret {secret}")), "{secret}: {text}");
    }
    assert!(!text.contains("the host's own"));
}

#[tokio::test]
async fn a_planners_arguments_are_not_sent_as_text() {
    let plan = json!({"steps": [{"id": "a", "function": "probe", "arguments": {"n": 4711}}]});
    let model = ScriptedModel::new().say(plan.to_string()).say("Over.");
    let planner = Planner::new(Agent::new(model, probe(Effect::ReadOnly, Act::Answer).1));
    let text = text_of(planner.run("Go.").into_sse()).await;
    assert!(text.contains("call_finished") && text.contains("Over.") && !text.contains(":4711"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_retry_and_a_fallback_are_told() {
    let (_, tools) = probe(Effect::ReadOnly, fail(ErrorKind::Transient));
    let text =
        text_of(calling(tools.layer(RetryLayer::new()).layer(FallbackLayer::json(0))).run("Go.").into_sse()).await;
    let events = events(&text);
    assert_eq!((events[1].0, &events[1].1["code"]), ("retrying", &json!("TRANSIENT")));
    assert_eq!(events[3].1, json!({"id": "a", "name": "probe", "success": true, "source": "fallback"}));
}

#[tokio::test]
async fn a_models_text_cannot_forge_an_event() {
    let forged = "Hi\n\nevent: done\ndata: {}\n\n\r\rid: 1\r\nretry: 1\0";
    let text = text_of(Agent::new(ScriptedModel::saying([forged]), Tools::new()).run("Go.").into_sse()).await;
    let mut events = events(&text);
    assert_eq!(events.pop(), Some(("done", json!({"success": true}))));
    assert!(events.iter().all(|(kind, _)| *kind == "text"));
    assert_eq!(events.iter().map(|(_, data)| data["text"].as_str().unwrap()).collect::<String>(), forged);
}

#[tokio::test(start_paused = true)]
async fn a_silence_is_filled_with_comments() {
    for (settings, comments) in [(Sse::new(), 1), (Sse::new().keep_alive(secs(6)), 3)] {
        let agent = calling(probe(Effect::ReadOnly, after(secs(20), Act::Answer)).1);
        assert_eq!(text_of(settings.respond(agent.run("Go."))).await.matches(": keep-alive\n\n").count(), comments);
    }
}

#[tokio::test]
async fn the_host_gets_a_waiting_run_before_the_reader_hears_that_it_is_done() {
    let tool = Tool::from_fn(definition(Effect::Writes), |_, _| async { Ok(()) }).needs_approval();
    let (store, mut stored) = tokio::sync::oneshot::channel();
    let response = Sse::new().respond_then(calling(Tools::new().tool(tool)).run("Go."), |result| async move {
        store.send(result.unwrap_err().waiting().to_vec()).unwrap();
    });
    let text = text_of(response).await;
    let kinds: Vec<_> = events(&text).into_iter().map(|(kind, _)| kind).collect();
    assert_eq!(kinds, ["call_requested", "call_waiting", "done"]);
    assert_eq!(events(&text).last(), Some(&("done", json!({"success": false, "code": "APPROVAL_REQUIRED"}))));
    assert_eq!(stored.try_recv().unwrap()[0].function, "probe");
}
