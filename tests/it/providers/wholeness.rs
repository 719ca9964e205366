//! A reply is complete only when it says so, and each of its calls is read once.

use std::time::Duration;

use http::Response;
use serde_json::{Value, json};
use tokio::{net::TcpSocket, time::Instant};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_toolcall::{
    Agent, Call, Definition, ErrorKind, Tools,
    agent::{Budget, Stop},
    conversation::MemoryStore,
    layer::{FallbackLayer, RetryLayer},
    model::{Finish, Prompt, Turn, Usage},
};

use super::{
    Anthropic, Api, Chat, Crm, FIND, Responses, ask,
    canned::{Canned, Chunks, chunked, streamed, whole},
    replies::{Say, chunk, finds, says, sse},
};
use crate::support::secs;

const APIS: [Api; 3] = [Chat, Responses, Anthropic];

/// `say`, whole and streamed, with another reason for its end.
fn ending_in(api: Api, say: &Say, reason: &str) -> [Response<Chunks>; 2] {
    let change = |text: String| {
        let known = ["tool_calls", "stop", "completed", "tool_use", "end_turn"];
        let fields = ["finish_reason", "stop_reason", "status"].into_iter().flat_map(|key| known.map(|old| (key, old)));
        fields.fold(text, |text, (key, old)| text.replace(&format!("{key:?}:{old:?}"), &format!("{key:?}:{reason:?}")))
    };
    [whole(200, change(say.whole(api, "s").to_string())), chunked([change(sse(&say.events(api, "s"))).as_bytes()])]
}

#[tokio::test(start_paused = true)]
async fn replies_that_failed_count_in_usage_and_use_up_a_budget() {
    for api in APIS {
        let [unknown, _] = ending_in(api, &says("The total is"), "network_error");
        let empty = [whole(200, says("").whole(api, "s")), streamed(&says("").events(api, "s"))];
        for failed in empty.into_iter().chain([unknown]) {
            let model = Canned::new([failed.clone(), whole(200, says("9.").whole(api, "s"))]);
            let agent = Agent::new(RetryLayer::new().layer(model.client(api)), Tools::new());
            assert_eq!(agent.run("Go.").await.unwrap().usage().total(), 30, "{api:?}");

            let agent = Agent::new(Canned::new([failed]).client(api), Tools::new());
            let agent = agent.budget(Budget::tokens(10).per_conversation());
            let chat = agent.conversation(&MemoryStore::new(), "acme/ada", "ticket");
            assert!(matches!(chat.run("Go.").await.unwrap_err().stop(), Stop::Failed(_)));
            assert!(matches!(chat.run("Again.").await.unwrap_err().stop(), Stop::TokenLimit), "{api:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_streamed_in_both_styles_is_read_once() {
    let function = json!({"name": FIND, "arguments": "{\"n\": 1}"});
    let old = chunk(json!({"function_call": function}));
    let new = chunk(json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]}));
    let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]});
    for events in [[old.clone(), new.clone(), end.clone()], [new, old, end]] {
        let turn = ask(Canned::new([streamed(&events)]).client(Chat)).await.unwrap();
        assert_eq!(Vec::from_iter(turn.calls.iter().map(|call| &*call.id)), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_reason_fails_the_turn_runs_nothing_and_is_retried() {
    for api in APIS {
        for reason in ["network_error", "abort", "insufficient_system_resource", "new"] {
            for say in [says("The total is"), says("").calling("a", FIND, ""), finds("a", 1)] {
                for reply in ending_in(api, &say, reason) {
                    let error = ask(Canned::new([reply.clone()]).client(api)).await.unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Transient, "{api:?} {reason}");

                    let (model, crm) = (Canned::new([reply, whole(200, says("9.").whole(api, "s"))]), Crm::default());
                    let answer = Agent::new(RetryLayer::new().layer(model.client(api)), crm.tools()).run("Go.").await;
                    assert_eq!((answer.unwrap().text(), crm.runs()), ("9.", json!([])));
                }
            }
        }
    }
}

#[tokio::test]
async fn the_known_ways_to_say_done_are_accepted() {
    for reason in ["stop", "STOP", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call", ""] {
        for reply in ending_in(Chat, &finds("a", 1), reason) {
            let turn = ask(Canned::new([reply]).client(Chat)).await.unwrap();
            assert_eq!((turn.finish, turn.calls.len()), (Finish::Complete, 1), "{reason}");
        }
    }
}

#[tokio::test]
async fn an_end_that_a_gateway_added_does_not_make_a_turn_whole() {
    let open = chunk(json!({"tool_calls": [{"id": "a", "function": {"name": FIND, "arguments": "{\"id\": 1"}}]}));
    let ended = |native: &str| json!({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop", "native_finish_reason": native}]});
    let block = json!({"type": "content_block_start", "content_block": {"type": "text", "text": "Hi"}});
    for (api, events) in [
        (Chat, [open, "[DONE]".into()]),
        (Chat, [ended("MALFORMED_FUNCTION_CALL"), "[DONE]".into()]),
        (Chat, [ended("stop"), chunk(json!({"content": " and"}))]),
        (Anthropic, [block, json!({"type": "message_stop"})]),
    ] {
        assert!(ask(Canned::new([streamed(&events)]).client(api)).await.unwrap_err().is_retryable(), "{events:?}");
    }
}

#[tokio::test]
async fn an_end_with_no_reason_right_after_a_writes_name_is_a_call_only_if_the_function_takes_nothing() {
    let named = chunk(json!({"tool_calls": [{"id": "a", "function": {"name": "clear", "arguments": ""}}]}));
    for (properties, read) in [(json!({"only": {"type": "string"}}), Err(ErrorKind::NetworkError)), (json!({}), Ok(1))]
    {
        let mut prompt = Prompt::new("Go.");
        prompt.tools = [Definition::new("clear", "", json!({"type": "object", "properties": properties}))].into();
        let turn = Canned::new([streamed(&[named.clone(), "[DONE]".into()])]).client(Chat).oneshot(Call::new(prompt));
        assert_eq!(turn.await.map(|turn| turn.data().calls.len()).map_err(|error| error.kind()), read);
    }
}

#[tokio::test]
async fn an_empty_reply_is_an_error_so_another_provider_is_asked() {
    for api in APIS {
        for say in ["", " \n", "<think>Nothing to add.</think>", "<think>Never closed"].map(says) {
            for reply in [whole(200, say.whole(api, "s")), streamed(&say.events(api, "s"))] {
                let empty = Canned::new([reply]).client(api);
                assert_eq!(ask(empty.clone()).await.unwrap_err().kind(), ErrorKind::Transient);
                let backup = Canned::new([whole(200, says("Hi.").whole(api, "s"))]).client(api);
                assert_eq!(ask(FallbackLayer::service(backup).layer(empty)).await.unwrap().text, "Hi.");
            }
        }
    }
}

#[tokio::test]
async fn a_blank_call_beside_an_answer_is_no_call() {
    let blank = json!({"name": "", "arguments": ""});
    for (key, filler) in [
        ("function_call", blank.clone()),
        ("function_call", json!({})),
        ("tool_calls", json!([{"id": "", "function": blank}])),
        ("tool_calls", json!([{"id": "a", "function": {"name": null, "arguments": "{}"}}])),
    ] {
        let message = json!({"content": "Hi.", key: filler});
        for reply in
            [whole(200, json!({"choices": [{"message": message}]})), streamed(&[chunk(message), "[DONE]".into()])]
        {
            let turn = ask(Canned::new([reply]).client(Chat)).await.unwrap();
            assert_eq!((&*turn.text, turn.calls), ("Hi.", Vec::new()));
        }
    }
}

/// The names and arguments that come of fragments with an index, an id, a name and arguments.
async fn assembled(offered: &[&str], fragments: &[(u32, &str, &str, &str)]) -> Vec<String> {
    let fragment = |(index, id, name, arguments): &(u32, &str, &str, &str)| {
        chunk(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}))
    };
    let end = json!({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]});
    let events: Vec<_> = fragments.iter().map(fragment).chain([end]).collect();
    let mut prompt = Prompt::new("Go.");
    prompt.tools = offered.iter().map(|name| Definition::new(*name, "", json!({}))).collect();
    let turn: Turn =
        Canned::new([streamed(&events)]).client(Chat).oneshot(Call::new(prompt)).await.unwrap().into_data();
    turn.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect()
}

const ONE: &str = r#"{"n":1}"#;

#[tokio::test]
async fn one_call_is_read_once_however_it_is_split_or_repeated() {
    let (head, all) = ((0, "a", "get_sum", ""), (0, "a", "get_sum", ONE));
    let part = |arguments| (0, "", "", arguments);
    for fragments in [
        vec![all, all],
        vec![all, all, all],
        vec![all, head],
        vec![all, (1, "a", "get_sum", ONE)],
        vec![all, (0, "", "get_sum", ONE)],
        vec![head, part("{\"n\""), part(":1}"), all],
        vec![head, part("{\"n\""), part(":1}"), head, part("{\"n\""), part(":1}")],
        vec![(0, "a", "get_sum", "{}"), part("{\"n\""), part(":1}")],
        vec![(0, "a", "get_", ""), (0, "", "sum", ""), part(ONE)],
        vec![(0, "a", "get_", ""), (0, "a", "get_sum", ONE)],
        vec![(0, "", "get", ""), (0, "", "_", ""), (0, "", "sum", ONE)],
        vec![head, part("{"), part("{\"n\""), part(ONE), part(ONE)],
        vec![(0, "a", "get_", "{\"n"), (0, "", "sum", "{\"n\":"), part(ONE)],
        vec![(0, "a", "get_sum", "{\"n\""), (0, "a", "get_sum", "{\"n\":1"), all],
    ] {
        for offered in [&[][..], &["get_sum"]] {
            assert_eq!(assembled(offered, &fragments).await, [format!("get_sum {ONE}")], "{fragments:?}");
        }
    }
}

#[tokio::test]
async fn calls_that_only_resemble_a_repeat_stay_as_they_are() {
    let (a, b, other) = ((0, "a", "f", ONE), (1, "b", "f", ONE), r#"{"n":2}"#);
    assert_eq!(assembled(&[], &[a, b, a, b]).await, [r#"f {"n":1}"#; 2]);
    assert_eq!(assembled(&[], &[a, (0, "a", "f", other)]).await, [r#"f {"n":1}"#, r#"f {"n":2}"#]);
    assert_eq!(assembled(&[], &[a, (0, "", "", other)]).await, [r#"f {"n":1}{"n":2}"#]);
    assert_eq!(assembled(&["f", "fg"], &[(0, "", "f", ""), (0, "", "fg", ONE)]).await, ["f ", r#"fg {"n":1}"#]);
    for parts in [&["{\"n\":", "{\"n\":1}}"][..], &["{\"n\":", "{\"n\":", "1}}"]] {
        let fragments: Vec<_> = parts.iter().map(|part| (0, "a", "f", *part)).collect();
        assert_eq!(assembled(&[], &fragments).await, [r#"f {"n":{"n":1}}"#]);
    }
}

#[tokio::test]
async fn a_call_that_comes_twice_runs_once_on_every_api() {
    for api in APIS {
        let twice = finds("a", 1).calling("a", FIND, r#"{"id": 1}"#);
        for reply in [whole(200, twice.whole(api, "s")), streamed(&twice.events(api, "s"))] {
            let (model, crm) = (Canned::new([reply, whole(200, says("Done.").whole(api, "s"))]), Crm::default());
            Agent::new(model.client(api), crm.tools()).run("Go.").await.unwrap();
            assert_eq!(crm.runs(), json!([{"id": 1}]), "{api:?}");
        }
    }
}

#[tokio::test]
async fn anthropic_blocks_may_share_an_index_start_again_and_restate_their_arguments() {
    let start = |id| json!({"type": "content_block_start", "content_block": {"type": "tool_use", "id": id, "name": "f", "input": {}}});
    let piece =
        |json| json!({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": json}});
    let (stop, end) =
        (json!({"type": "content_block_stop"}), json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}));
    let events = [start("a"), start("a"), piece("{\"n\""), piece(ONE), stop.clone(), start("b"), stop, end];
    let turn = ask(Canned::new([streamed(&events)]).client(Anthropic)).await.unwrap();
    assert_eq!(
        turn.calls.iter().map(|call| [&call.id, &call.arguments]).collect::<Vec<_>>(),
        [["a", ONE], ["b", "{}"]]
    );
}

#[tokio::test]
async fn every_token_is_counted_and_cached_and_reasoning_ones_are_told_apart() {
    let details = |input: &str, output: &str| {
        json!({
            input: 20, format!("{input}_details"): {"cached_tokens": 8, "cache_write_tokens": 4},
            output: 5, format!("{output}_details"): {"reasoning_tokens": 3},
        })
    };
    let anthropic = json!({
        "input_tokens": 8, "cache_read_input_tokens": 8, "cache_creation_input_tokens": 4,
        "output_tokens": 5, "output_tokens_details": {"thinking_tokens": 3},
    });
    let plain = |more: Value| {
        let mut usage = json!({"prompt_tokens": 20, "completion_tokens": 5});
        usage.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        usage
    };
    let detailed = Usage::new(20, 5).with_cache(8, 4).with_reasoning(3);
    for (api, usage, expected) in [
        (Chat, details("prompt_tokens", "completion_tokens"), detailed),
        (Responses, details("input_tokens", "output_tokens"), detailed),
        (Anthropic, anthropic, detailed),
        (Chat, plain(json!({"total_tokens": 925})), Usage::new(20, 905).with_reasoning(900)),
        (Chat, plain(json!({"total_tokens": 925, "prompt_tokens_details": {"audio_tokens": 900}})), Usage::new(920, 5)),
        (Chat, plain(json!({"total_tokens": 0, "prompt_cache_hit_tokens": 16})), Usage::new(20, 5).with_cache(16, 0)),
    ] {
        let mut reply = says("Hi.").whole(api, "s");
        reply["usage"] = usage;
        assert_eq!(ask(Canned::new([whole(200, &reply)]).client(api)).await.unwrap().usage, expected, "{reply}");
    }
}

#[tokio::test]
async fn a_body_is_read_whatever_its_label_says() {
    for api in APIS {
        for body in [sse(&says("Hi.").events(api, "s")), says("Hi.").whole(api, "s").to_string()] {
            for label in [None, Some("application/json"), Some("text/plain"), Some("text/event-stream")] {
                for (start, size) in [("", 4096), ("\u{feff}\r\n\n", 1)] {
                    let mut reply = chunked(format!("{start}{body}").as_bytes().chunks(size));
                    reply.headers_mut().clear();
                    reply.headers_mut().extend(label.map(|label| (http::header::CONTENT_TYPE, label.parse().unwrap())));
                    assert_eq!(ask(Canned::new([reply]).client(api)).await.unwrap().text, "Hi.", "{api:?} {label:?}");
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_accepts_the_connection_fails_over_within_ten_seconds() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(1).unwrap();
    let address = listener.local_addr().unwrap();
    // Once its queue is full, the system leaves further attempts unanswered.
    let connect = || std::net::TcpStream::connect_timeout(&address, Duration::from_millis(200)).ok();
    let _queued: Vec<_> = std::iter::from_fn(connect).take(64).collect();
    let model = ServiceBuilder::new()
        .layer(FallbackLayer::service(Canned::new([whole(200, says("Hi.").whole(Chat, "s"))]).client(Chat)))
        .layer(RetryLayer::new())
        .service(Chat.client().base_url(format!("http://{address}/v1")));

    let start = Instant::now();
    assert_eq!(ask(model).await.unwrap().text, "Hi.");
    assert!(start.elapsed() < secs(10), "{:?}", start.elapsed());
}
