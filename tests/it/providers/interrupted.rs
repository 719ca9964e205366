//! Replies that end as a whole one does, though something in them says that they are not.

use serde_json::json;
use tower_toolcall::{ErrorKind, model::Finish};

use super::{
    Anthropic, Chat, FIND, Responses, ask,
    canned::{Canned, chunked, streamed, whole},
    replies::{chunk, finds, says, sse},
};

#[tokio::test]
async fn an_error_on_a_line_of_its_own_fails_the_turn_however_it_is_divided() {
    let error = json!({"code": 400, "message": "the request exceeds the available context size"});
    for before in [String::new(), sse(&[chunk(json!({"content": "The total is"}))])] {
        for line_end in ["\n", "\r\n"] {
            let body = format!("{before}error: {error}\n\ndata: [DONE]\n\n").replace('\n', line_end);
            for size in [1, 4, body.len()] {
                let model = Canned::new([chunked(body.as_bytes().chunks(size))]).client(Chat);
                assert_eq!(ask(model).await.unwrap_err().kind(), ErrorKind::ContextOverflow, "{body} {size}");
            }
        }
    }
}

#[tokio::test]
async fn an_error_that_gives_no_reason_fails_the_turn() {
    let before = sse(&[chunk(json!({"content": "The total is"}))]);
    for error in ["event: error\n\n", "event: error\ndata:\n\n", "event: error\n", "error:\n\n"] {
        let body = format!("{before}{error}data: [DONE]\n\n");
        let model = Canned::new([chunked([body.as_bytes()])]).client(Chat);
        assert_eq!(ask(model).await.unwrap_err().kind(), ErrorKind::Transient, "{error:?}");
    }
}

#[tokio::test]
async fn a_model_may_write_about_an_error() {
    let text = "error: one\nerror: two";
    let body = sse(&[chunk(json!({"content": text})), "[DONE]".into()]);
    assert_eq!(ask(Canned::new([chunked(body.as_bytes().chunks(1))]).client(Chat)).await.unwrap().text, text);
}

#[tokio::test]
async fn a_stream_that_begins_again_does_not_give_the_calls_of_both_replies() {
    for (api, closing_events) in [(Anthropic, 2), (Responses, 1)] {
        let mut events = finds("a", 1).events(api, "s");
        events.truncate(events.len() - closing_events);
        events.extend(finds("b", 1).events(api, "t"));
        let error = ask(Canned::new([streamed(&events)]).client(api)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NetworkError, "{api:?}");
    }
}

#[tokio::test]
async fn a_completed_response_with_an_unfinished_item_is_cut_off() {
    for (say, place, status, finish) in [
        (says("The total is"), 1, "incomplete", Finish::CutOff),
        (says("").calling("a", FIND, ""), 2, "in_progress", Finish::CutOff),
        (finds("a", 1), 2, "in_progress", Finish::Complete),
    ] {
        let mut reply = say.whole(Responses, "s");
        reply["output"][place]["status"] = status.into();
        assert_eq!(ask(Canned::new([whole(200, reply)]).client(Responses)).await.unwrap().finish, finish, "{status}");
    }
}

#[tokio::test]
async fn an_error_in_a_servers_own_field_fails_the_turn() {
    for error in [json!({"choices": [], "x_groq": {"error": "over capacity"}}), json!({"detail": "The engine died."})] {
        let events = [chunk(json!({"content": "The total is"})), error, "[DONE]".into()];
        assert_eq!(ask(Canned::new([streamed(&events)]).client(Chat)).await.unwrap_err().kind(), ErrorKind::Transient);
    }
}

#[tokio::test]
async fn a_call_in_both_styles_is_one_call() {
    let mut reply = finds("a", 1).whole(Chat, "s");
    let message = &mut reply["choices"][0]["message"];
    message["function_call"] = message["tool_calls"][0]["function"].clone();
    assert_eq!(ask(Canned::new([whole(200, reply)]).client(Chat)).await.unwrap().calls.len(), 1);
}

#[tokio::test]
async fn of_several_replies_that_were_asked_for_only_the_first_is_read() {
    let choice = |index: u32, id: &str| {
        let call = json!({"index": 0, "id": id, "function": {"name": FIND, "arguments": "{}"}});
        json!({"choices": [{"index": index, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
    };
    let model = Canned::new([streamed(&[choice(1, "b"), choice(0, "a"), "[DONE]".into()])]).client(Chat);
    for (model, ids) in [(model.clone().extra_body(json!({"n": 2})), &["a"][..]), (model, &["b", "a"])] {
        assert_eq!(Vec::from_iter(ask(model).await.unwrap().calls.iter().map(|call| call.id.clone())), ids);
    }
}
