mod changes;
mod hangs;
mod hints;
mod http;
#[cfg(unix)]
mod processes;
mod replies;
mod rogue;
mod telemetry;

use serde_json::{Value, json};
use tokio::{io::DuplexStream, time::Instant};
use tower_toolcall::{
    Effect, Envelope, Error, ErrorKind, Reply, Source,
    layer::{FallbackLayer, RetryLayer},
};
use tower_toolcall_mcp::Client;

use super::fixture::{client_of, client_of_script, hanging, listed, one, until};
use crate::support::{Act, Upstream, fail, function_names, secs};

/// A client of a server whose one tool, `t`, gives `result`.
fn answering(result: Value) -> Client {
    client_of_script(move |method, _| {
        Some(if method == "tools/list" { json!({"tools": [listed("t")]}) } else { result.clone() })
    })
}

async fn outcome_of(result: Value) -> Result<Value, Error> {
    Ok(answering(result).connect().await?.tools.invoke("t", json!({})).await?.into_data())
}

#[tokio::test]
async fn pages_are_followed_and_unusable_tools_reported() {
    let client = client_of_script(|_, params| {
        let bad_type = json!({"name": "bad_type", "inputSchema": {"properties": {"a": {"type": "text"}}}});
        Some(match params["cursor"].as_str() {
            None => json!({"tools": [listed("a"), bad_type], "nextCursor": "2"}),
            Some(_) => json!({"tools": [{"name": "no_object", "inputSchema": 7}, listed("b"), listed("a")]}),
        })
    });
    let remote = client.connect().await.unwrap();
    assert_eq!(function_names(&remote.tools), ["a", "b"]);
    assert_eq!(remote.skipped.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["bad_type", "no_object", "a"]);
}

#[tokio::test]
async fn a_list_without_an_end_is_an_error() {
    let client = client_of_script(|_, params| {
        Some(json!({"tools": [], "nextCursor": format!("{}.", params["cursor"].as_str().unwrap_or_default())}))
    });
    assert!(client.connect().await.unwrap_err().message().contains("1,000 pages"));
}

#[tokio::test]
async fn a_list_ends_where_it_begins_to_repeat_itself() {
    type Page = fn(&str) -> (&str, String);
    let servers: [(Page, &[&str]); 4] = [
        (|_| ("a", "same".into()), &["a"]),
        (|_| ("a", String::new()), &["a"]),
        (|cursor| ("a", format!("{cursor}.")), &["a"]),
        (|cursor| if cursor == "2" { ("b", "1".into()) } else { ("a", "2".into()) }, &["a", "b"]),
    ];
    for (page, expected) in servers {
        let client = client_of_script(move |_, params| {
            let (name, cursor) = page(params["cursor"].as_str().unwrap_or_default());
            Some(json!({"tools": [listed(name)], "nextCursor": cursor}))
        });
        let remote = client.connect().await.unwrap();
        assert_eq!(function_names(&remote.tools), expected);
        assert_eq!(remote.skipped, []);
    }
}

#[tokio::test]
async fn a_list_goes_on_past_a_page_that_has_shifted_or_a_cursor_that_is_a_number() {
    for cursors in [[json!("1"), json!("2")], [json!(1), json!(2)]] {
        let client = client_of_script(move |_, params| {
            Some(match cursors.iter().position(|cursor| *cursor == params["cursor"]) {
                None => json!({"tools": [listed("a"), listed("b")], "nextCursor": cursors[0]}),
                Some(0) => json!({"tools": [listed("a"), listed("b")], "nextCursor": cursors[1]}),
                Some(_) => json!({"tools": [listed("c")]}),
            })
        });
        let remote = client.connect().await.unwrap();
        assert_eq!(function_names(&remote.tools), ["a", "b", "c"]);
        assert_eq!(remote.skipped, []);
    }
}

#[tokio::test]
async fn a_failure_is_one_however_its_flag_is_spelt() {
    let flagged = |key: &str, flag: Value| outcome_of(json!({"content": [{"type": "text", "text": "No."}], key: flag}));
    for (key, flag) in [("isError", json!("true")), ("isError", json!(1)), ("is_error", json!(true))] {
        assert!(flagged(key, flag).await.unwrap_err().message().contains("No."));
    }
    for flag in [json!("false"), json!(0), json!(null)] {
        assert_eq!(flagged("isError", flag).await.unwrap(), "No.");
    }
}

#[tokio::test]
async fn an_image_that_the_structured_content_repeats_does_not_reach_a_model_as_text() {
    let image = json!({"type": "image", "data": "QUJD".repeat(1000), "mimeType": "image/png"});
    let data = outcome_of(json!({"content": [image], "structuredContent": {"content": [image]}})).await.unwrap();
    assert_eq!(data["content"][0], image);

    let told = Envelope::from(Ok::<_, Error>(Reply::new(data)));
    assert_eq!(told.attachments().len(), 1);
    assert!(!told.to_string().contains("QUJD"));
}

#[tokio::test]
async fn each_portable_name_reaches_its_own_tool() {
    let mut given = ["a.b", "a/b", "a_b", "c.d", "é"].map(String::from).to_vec();
    given.extend(["x".repeat(70) + "1", "x".repeat(70) + "2"]);
    let tools: Vec<_> = given.iter().map(|name| listed(name)).collect();
    let client = client_of_script(move |method, params| {
        let echo = json!({"content": [{"type": "text", "text": params["name"]}]});
        Some(if method == "tools/list" { json!({"tools": tools}) } else { echo })
    });
    let tools = client.namespace("s").connect().await.unwrap().tools;
    let mut reached = Vec::new();
    for name in function_names(&tools) {
        reached.push(tools.invoke::<String>(&name, json!({})).await.unwrap().into_data());
    }
    reached.sort();
    given.sort();
    assert_eq!(reached, given);
    assert_eq!(tools.invoke::<String>("s-a_b", json!({})).await.unwrap().data(), "a_b");
    assert!(tools.get("s-c_d").is_some());
}

#[tokio::test]
async fn nothing_of_a_result_is_lost() {
    let text = |text: &str| json!({"type": "text", "text": text});
    let image = json!({"type": "image", "data": "AQID", "mimeType": "image/png"});
    for (result, data) in [
        (json!({"content": [text("a"), text("b")]}), json!("a\nb")),
        (json!({"content": [text("a"), image]}), json!({"$content": [text("a"), image]})),
        (json!({"content": [text(r#"{"n": 1}"#)], "structuredContent": {"n": 1}}), json!({"n": 1})),
        (
            json!({"content": [text("Beware"), image], "structuredContent": {"n": 1}}),
            json!({"n": 1, "$content": [text("Beware"), image]}),
        ),
    ] {
        assert_eq!(outcome_of(result).await.unwrap(), data);
    }
}

#[tokio::test]
async fn a_failed_write_passes_its_text_and_may_have_happened() {
    let error =
        outcome_of(json!({"isError": true, "content": [{"type": "text", "text": "Disk full"}]})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert!(error.message().contains("Disk full"));
}

#[tokio::test(start_paused = true)]
async fn only_a_trusted_read_is_retried() {
    let upstream = Upstream::new([fail(ErrorKind::Transient), fail(ErrorKind::Transient), Act::Answer]);
    let client = || client_of(one(upstream.tool(Effect::ReadOnly)));

    let wary = client().connect().await.unwrap().tools.layer(RetryLayer::new());
    assert_eq!(wary.invoke::<u32>("probe", json!({})).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(wary.invoke::<u32>("probe", json!({"n": "x"})).await.unwrap_err().kind(), ErrorKind::InvalidArguments);
    assert_eq!(upstream.runs(), 1);

    let trusting = client().trust_annotations().connect().await.unwrap().tools.layer(RetryLayer::new());
    assert_eq!(*trusting.invoke::<u32>("probe", json!({})).await.unwrap().data(), 3);
}

#[tokio::test]
async fn degraded_data_stays_degraded() {
    let tool = Upstream::new([fail(ErrorKind::Transient)]).tool(Effect::ReadOnly).layer(FallbackLayer::json(7));
    let reply = client_of(one(tool)).connect().await.unwrap().tools.invoke::<u32>("probe", json!({})).await.unwrap();
    assert_eq!((*reply.data(), reply.source()), (7, Source::Fallback));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_or_times_out_is_cancelled_at_the_server() {
    let (tool, is_running) = hanging();
    let reads = client_of(one(tool.clone())).trust_annotations().connect().await.unwrap().tools;
    tokio::select! {
        _ = reads.invoke::<()>("hang", json!({})) => panic!("it ended"),
        () = until(&is_running) => {}
    }
    until(|| !is_running()).await;

    let writes = client_of(one(tool)).connect().await.unwrap().tools.map(|tool| tool.timeout(secs(1)));
    let (result, ()) = tokio::join!(writes.invoke::<()>("hang", json!({})), until(&is_running));
    assert_eq!(result.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    until(|| !is_running()).await;
}

#[tokio::test]
async fn text_blocks_are_joined_unless_they_are_to_be_kept() {
    let blocks = json!([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]);
    assert_eq!(outcome_of(json!({"content": blocks})).await.unwrap(), "a\nb");
    let tools = answering(json!({"content": blocks})).keep_blocks().connect().await.unwrap().tools;
    assert_eq!(tools.invoke::<Value>("t", json!({})).await.unwrap().into_data(), json!({"$content": blocks}));
}

#[tokio::test(start_paused = true)]
async fn connecting_to_a_silent_server_ends_at_the_timeout() {
    let (client, start) = (Client::stream(std::future::pending::<std::io::Result<DuplexStream>>), Instant::now());
    assert_eq!(client.connect_timeout(secs(3)).connect().await.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(start.elapsed(), secs(3));
}
