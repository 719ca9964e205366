//! What a server answers, well-formed or not.

use serde_json::{Value, json};
use tokio::time::timeout;
use tower_toolcall::{Agent, CallContext, ErrorKind, Event, Progress, Tools, layer::RetryLayer, tool};
use tower_toolcall_mcp::{Client, Server, ToolError};
use tower_toolcall_test::ScriptedModel;

use super::rogue::*;
use crate::{
    mcp::fixture::{client_of, one},
    support::{call, ms, secs, send},
};

fn text_result(text: &[u8]) -> Vec<u8> {
    [br#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":""#, text, br#""}]}}"#].concat()
}

#[tokio::test]
async fn half_of_a_surrogate_pair_is_read() {
    let rogue =
        Rogue::new(|_, _| Do::Send(text_result(br"cut \ud83d, whole \ud83d\ude00, late \ude00, plain \\ud83d")));
    for client in rogue.on_every_transport().await {
        let text = ask(&client.connect().await.unwrap().tools, "t").await.unwrap();
        assert_eq!(text, "cut \u{FFFD}, whole 😀, late \u{FFFD}, plain \\ud83d");
    }
}

#[tokio::test]
async fn a_reply_is_found_whatever_is_around_it() {
    let reply = text_result(b"ok");
    for (bytes, text) in [
        ([b"Listening...\n{\"level\":\"info\",\"id\":$ID}\n[info] {\"id\":$ID}\n\n", &reply[..]].concat(), "ok"),
        (["\u{FEFF}".as_bytes(), &reply, b"\r"].concat(), "ok"),
        ([b"[", &reply[..], b"]"].concat(), "ok"),
        (
            br#"{"jsonrpc":"2.0","id":"$ID","error":null,"result":{"content":[{"type":"text","text":"ok"}]}}"#.into(),
            "ok",
        ),
        (text_result(b"caf\xe9"), "caf\u{FFFD}"),
    ] {
        let tools = Rogue::new(move |_, _| Do::Send(bytes.clone())).on_a_stream().connect().await.unwrap().tools;
        assert_eq!(ask(&tools, "t").await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_fails_its_call_at_once_and_no_other() {
    let deep = format!(r#"{{"structuredContent":{}{}}}"#, "[".repeat(200), "]".repeat(200));
    for bytes in [
        raw_result(r#"{"structuredContent":{"ratio":NaN}}"#),
        raw_result(&deep),
        raw_result("7"),
        raw_result(r#"{"content":"text"}"#),
        br#"{"jsonrpc":"2.0","id":$ID}"#.into(),
        br#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"ty"#.into(),
        br#"{"result":{"content":[{"ty"#.into(),
        br#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}"#.into(),
    ] {
        let script = move |_: &mut State, params: &Value| {
            if params["name"] == "bad" { Do::Send(bytes.clone()) } else { say("ok") }
        };
        for client in Rogue::new(script).with_tools([write("bad"), write("good")]).on_every_transport().await {
            let tools = client.connect().await.unwrap().tools;
            let both = async { tokio::join!(ask(&tools, "bad"), ask(&tools, "good")) };
            let (bad, good) = timeout(secs(20), both).await.unwrap();
            assert_eq!(
                bad.map_err(|error| (error.kind(), error.cause_kind())),
                Err((ErrorKind::OutcomeUnknown, ErrorKind::UpstreamError))
            );
            assert_eq!(good.unwrap(), "ok");
        }
    }
}

#[tokio::test]
async fn a_reply_that_is_too_large_fails_only_its_call() {
    let huge = raw_result(&format!(r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#, "x".repeat(17 << 20)));
    let rogue = Rogue::new(move |state, _| if state.calls.len() % 2 == 1 { Do::Send(huge.clone()) } else { say("ok") });
    for client in rogue.on_every_transport().await {
        let tools = client.connect().await.unwrap().tools;
        assert!(ask(&tools, "t").await.unwrap_err().message().contains("16 MiB"));
        assert_eq!(ask(&tools, "t").await.unwrap(), "ok");
    }
    assert_eq!(rogue.state().connections, 1);
}

/// What a model is told of its call to `t`.
async fn told(tools: Tools) -> tower_toolcall::plan::ToolResult {
    let answer = Agent::new(ScriptedModel::new().call("t", "{}").say("Done."), tools).run("Go.").await.unwrap();
    answer.conversation().results().next().unwrap().clone()
}

#[tokio::test]
async fn the_model_reads_the_text_of_a_protocol_error() {
    for code in [-32603, -32602, -32002, -32000, 0] {
        let rogue = Rogue::new(move |_, _| Do::Send(rpc_error(code, "No such path: notes.txt")));
        for (client, is_trusted) in rogue.on_every_transport().await.into_iter().zip([false, true, false]) {
            let client = if is_trusted { client.trust_annotations() } else { client };
            let tools = client.connect().await.unwrap().tools.layer(RetryLayer::new());
            assert!(told(tools).await.text().contains("No such path: notes.txt"));
        }
        assert_eq!(rogue.state().calls.len(), 3, "a missing file is no outage");
    }
}

#[tokio::test]
async fn an_internal_error_that_names_no_cause_is_retried() {
    let failing = |state: &mut State, _: &Value| match state.calls.len() {
        1 => Do::Send(rpc_error(-32603, "Internal error")),
        2 => Do::Refuse(503, rpc_error(-32603, "The database is starting")),
        _ => say("ok"),
    };
    let client = Client::http(Rogue::new(failing).url(false).await).trust_annotations();
    let tools = client.connect().await.unwrap().tools.layer(RetryLayer::new().backoff(ms(1), ms(1)));
    assert_eq!(ask(&tools, "t").await.unwrap(), "ok");
}

#[tokio::test]
async fn a_tools_own_error_can_be_told_from_a_lost_reply() {
    let rogue = Rogue::new(|state, _| if state.calls.len() == 1 { fail_with("The hook failed.") } else { Do::Die });
    let tools = rogue.on_a_stream().connect().await.unwrap().tools;
    assert_eq!(ToolError::find(&ask(&tools, "t").await.unwrap_err()).unwrap().text, "The hook failed.");
    assert!(ToolError::find(&ask(&tools, "t").await.unwrap_err()).is_none());
}

#[tokio::test]
async fn the_model_gets_a_large_image_and_the_sentence_after_it() {
    let image =
        tower_toolcall::message::Attachment::new("image/png", [&b"\x89PNG\r\n\x1a\n"[..], &[7; 100_000]].concat());
    let blocks = json!([
        {"type": "image", "mimeType": "image/png", "data": image.to_base64()},
        {"type": "text", "text": "The button is disabled."},
    ]);
    let rogue = Rogue::new(move |_, _| Do::Send(raw_result(&json!({"content": blocks}).to_string())));
    let result = told(rogue.on_a_stream().connect().await.unwrap().tools).await;
    assert_eq!(result.attachments(), [image]);
    assert!(result.text().len() < 500 && result.text().contains("The button is disabled."), "{}", result.text());
}

/// Counts.
#[tool(read_only)]
async fn count(n: i64, context: CallContext) -> i64 {
    for done in 1..=n as i32 {
        context.report_progress(Progress::new(done).of(n as i32).with_message(format!("at {done}"))).await;
    }
    n
}

#[tokio::test]
async fn each_call_gets_its_own_progress_in_order() {
    let url = listen(axum::Router::new().fallback_service(Server::new(one(count::tool())).into_http())).await;
    for client in [client_of(one(count::tool())), Client::http(url)] {
        let tools = client.connect().await.unwrap().tools;
        let check = async |n: i32| {
            let (call, mut events) = call(n.into()).with_events();
            let mut reports = Vec::new();
            let read = async {
                while reports.len() < n as usize {
                    if let Event::Progress { progress, .. } = events.next().await.unwrap() {
                        reports.push(progress);
                    }
                }
            };
            tokio::join!(send(tools.get("count").unwrap(), call), read).0.unwrap();
            assert_eq!(
                reports,
                Vec::from_iter((1..=n).map(|done| Progress::new(done).of(n).with_message(format!("at {done}"))))
            );
        };
        timeout(secs(20), async { tokio::join!(check(3), check(20)) }).await.unwrap();
    }
}

#[tokio::test]
async fn instructions_are_passed_on() {
    let server = Server::new(Tools::new()).instructions("Search first.");
    let url = listen(axum::Router::new().fallback_service(server.into_http())).await;
    assert_eq!(Client::http(&url).connect().await.unwrap().instructions.unwrap(), "Search first.");
    assert_eq!(Client::http(&url).connect_live().await.unwrap().listing.instructions().unwrap(), "Search first.");
}

#[tokio::test]
async fn a_write_is_not_sent_again_for_a_code_that_may_be_its_tools_own() {
    for code in [-32020, -32022] {
        let rogue = Rogue::new(move |_, _| Do::Send(rpc_error(code, "Paid, but no receipt"))).with_tools([write("t")]);
        for client in rogue.on_every_transport().await {
            let tools = client.connect().await.unwrap().tools.layer(RetryLayer::new());
            assert_eq!(ask(&tools, "t").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        }
        assert_eq!(rogue.state().calls.len(), 3);
    }
}

#[tokio::test]
async fn a_server_is_not_restarted_for_what_a_tool_says_of_its_own_sessions() {
    let rogue = Rogue::new(|_, _| Do::Send(rpc_error(-32001, "Session with given id not found.")));
    let tools = rogue.on_a_stream().connect().await.unwrap().tools;
    for _ in 0..2 {
        assert!(ask(&tools, "t").await.unwrap_err().message().contains("Session with given id"));
    }
    assert_eq!(rogue.state().connections, 1);
}

#[tokio::test(start_paused = true)]
async fn a_json_log_is_told_from_a_reply_that_has_no_version() {
    let log: &[u8] = b"{\"level\":\"info\",\"result\":\"hit\"}\n{\"level\":\"info\",\"id\":$ID,\"result\":{}}\n";
    let replies: [&[u8]; 2] = [
        br#"{"id":$ID,"result":{"content":[{"type":"text","text":"said"}]}}"#,
        br#"{"id":$ID,"error":{"code":1,"message":"said"}}"#,
    ];
    for reply in replies {
        let rogue = Rogue::new(move |_, _| Do::Send([log, reply].concat()));
        assert!(told(rogue.on_a_stream().connect().await.unwrap().tools).await.text().contains("said"));
    }
}

#[tokio::test]
async fn without_a_session_a_write_is_not_sent_again_for_words_about_one() {
    let rogue = Rogue::new(|_, _| Do::Refuse(400, rpc_error(-32000, "Paid, but the bank's session expired")));
    let rogue = rogue.with_tools([write("t")]).stateless();
    let tools = Client::http(&rogue.url(false).await).connect().await.unwrap().tools.layer(RetryLayer::new());
    assert_eq!(ask(&tools, "t").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(rogue.state().calls.len(), 1);
}
