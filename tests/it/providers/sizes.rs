//! Replies that would take too much memory.

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tower_toolcall::{Error, ErrorKind, model::Turn};

use super::{
    APIS, Anthropic, Api, Chat, Responses, ask,
    canned::{Canned, Chunks},
    modes,
    replies::sse,
};

const MIB: usize = 1 << 20;

/// `before`, about `bytes` of `unit` over and over, and `after`.
fn body(is_stream: bool, before: &str, unit: &str, bytes: usize, after: &str) -> Response<Chunks> {
    let chunk = Bytes::from(unit.repeat((16_usize << 10).div_ceil(unit.len())));
    let middle = std::iter::repeat_n(chunk.clone(), bytes / chunk.len());
    let chunks = [before.to_owned().into()].into_iter().chain(middle).chain([after.to_owned().into()]);
    let kind = if is_stream { "text/event-stream" } else { "application/json" };
    Response::builder().header("content-type", kind).body(chunks.map(Some).collect()).unwrap()
}

async fn read(api: Api, reply: Response<Chunks>) -> Result<Turn, Error> {
    ask(Canned::new([reply]).client(api)).await
}

#[track_caller]
fn assert_too_large(result: Result<Turn, Error>, case: impl std::fmt::Debug) {
    let Err(error) = result else { panic!("{case:?} was read") };
    assert_eq!(error.kind(), ErrorKind::UpstreamError, "{case:?}");
    assert!(error.message().contains("limit of 16 MiB"), "{case:?}: {error}");
}

#[tokio::test]
async fn a_reply_or_an_event_that_would_take_too_much_memory_is_refused() {
    for (api, is_stream) in modes() {
        for (unit, bytes) in [("0,", 100 * MIB), (" ", 17 * MIB), ("0,", 2 * MIB), (r#"{"":0},"#, MIB), ("[[]],", MIB)]
        {
            let reply = body(is_stream, if is_stream { "data: [" } else { "[" }, unit, bytes, "0]\n\n");
            assert_too_large(read(api, reply).await, (api, is_stream, unit));
        }
    }
}

#[tokio::test]
async fn a_stream_of_small_events_is_refused_once_it_has_left_too_much() {
    let (zeros, text) = (json!(vec![0; 1000]), "0,".repeat(1000));
    let delta = |delta: Value| json!({"choices": [{"delta": delta}]});
    let block = json!({"type": "content_block_start", "content_block": {"type": "server_tool_use", "input": {}}});
    for (api, event) in [
        (Chat, delta(json!({"content": text}))),
        (Chat, delta(json!({"reasoning": text}))),
        (Chat, delta(json!({"reasoning_details": [{"data": zeros}]}))),
        (Chat, delta(json!({"tool_calls": [{"function": {"arguments": text}}]}))),
        (Responses, json!({"type": "response.output_text.delta", "delta": text})),
        (Responses, json!({"type": "response.output_item.done", "item": zeros})),
        (Anthropic, json!({"type": "content_block_start", "content_block": {"data": zeros}})),
        (
            Anthropic,
            json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": text}}),
        ),
    ] {
        let before = if api == Anthropic { sse(std::slice::from_ref(&block)) } else { String::new() };
        let reply = body(true, &before, &format!("data: {event}\n\n"), 100 * MIB, "");
        assert_too_large(read(api, reply).await, (api, &event.to_string()[..60]));
    }
}

#[tokio::test]
async fn a_long_text_is_read() {
    for (api, before, after) in [
        (Chat, r#"{"choices": [{"message": {"content": ""#, r#""}}]}"#),
        (Responses, r#"{"output": [{"type": "message", "content": [{"text": ""#, r#""}]}]}"#),
        (Anthropic, r#"{"content": [{"type": "text", "text": ""#, r#""}], "stop_reason": "end_turn"}"#),
    ] {
        assert_eq!(read(api, body(false, before, "text", 15 * MIB, after)).await.unwrap().text.len(), 15 * MIB);
    }
}

#[tokio::test]
async fn the_framing_of_a_long_stream_takes_no_room() {
    let detail = json!({"type": "reasoning.text", "text": "so", "format": "unknown", "index": 0});
    let delta = json!({"content": "a", "reasoning_details": [detail]});
    let event = format!("data: {}\n\n", json!({"id": "x".repeat(400), "choices": [{"delta": delta}]}));
    let turn = read(Chat, body(true, "", &event, 20 * MIB, "data: [DONE]\n\n")).await.unwrap();
    assert!(turn.text.len() > 35_000);
}

#[tokio::test]
async fn a_huge_error_keeps_its_status_and_is_not_read_to_its_end() {
    for api in APIS {
        let mut reply = body(false, "[", "0,", MIB, "");
        *reply.status_mut() = http::StatusCode::SERVICE_UNAVAILABLE;
        reply.body_mut().push(None);
        assert_eq!(read(api, reply).await.unwrap_err().kind(), ErrorKind::Transient);
    }
}
