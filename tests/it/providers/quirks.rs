//! Replies that stray from the usual form.

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, ErrorKind,
    model::{Finish, Turn},
};

use super::{
    Anthropic, Chat, Crm, FIND, Responses, ask,
    canned::{Canned, streamed, whole},
    replies::{chunk, finds, says},
};

fn calls(turn: &Turn) -> Vec<[&str; 3]> {
    turn.calls.iter().map(|call| [&*call.id, &*call.name, &*call.arguments]).collect()
}

async fn assembled(index: Option<u32>, fragments: &[[&str; 3]]) -> Turn {
    let fragment = |[id, name, arguments]: &[&str; 3]| {
        chunk(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}))
    };
    let events: Vec<_> = fragments.iter().map(fragment).chain(["[DONE]".into()]).collect();
    ask(Canned::new([streamed(&events)]).client(Chat)).await.unwrap()
}

#[tokio::test]
async fn two_calls_at_one_index_stay_apart() {
    for (index, name) in [(Some(0), "f"), (Some(0), "g"), (None, "f")] {
        let turn =
            assembled(index, &[["a", "f", "{\"n\":"], ["", "", "1}"], ["b", name, ""], ["", "", "{\"n\":2}"]]).await;
        assert_eq!(calls(&turn), [["a", "f", "{\"n\":1}"], ["b", name, "{\"n\":2}"]]);
    }
}

#[tokio::test]
async fn one_call_stays_whole_though_its_fragments_change_id_or_repeat_the_name() {
    for [second, third, name] in [["b", "c", ""], ["a", "a", "f"]] {
        let turn = assembled(Some(0), &[["a", "f", "{\"n\":"], [second, name, "{}"], [third, name, "}"]]).await;
        assert_eq!(calls(&turn), [["a", "f", "{\"n\":{}}"]]);
    }
}

#[tokio::test]
async fn a_call_runs_with_arguments_absent_or_an_object_and_with_unknown_values_beside_it() {
    for (given, ran) in [(None, json!({})), (Some(Value::Null), json!({})), (Some(json!({"id": 4})), json!({"id": 4}))]
    {
        let with = |mut call: Value, key: &str| {
            given.iter().for_each(|given| call[key] = given.clone());
            call
        };
        let message =
            json!({"tool_calls": [{"id": "a", "type": "new", "function": with(json!({"name": FIND}), "arguments")}]});
        let item = with(json!({"type": "function_call", "call_id": "a", "name": FIND, "status": "new"}), "arguments");
        let block = with(json!({"type": "tool_use", "id": "a", "name": FIND}), "input");
        let new = json!({"type": "new"});
        let replies = [
            (
                Chat,
                whole(
                    200,
                    json!({"choices": [{"message": message, "finish_reason": "TOOL_CALLS"}], "service_tier": 7}),
                ),
            ),
            (Chat, streamed(&[new.clone(), chunk(message), "[DONE]".into()])),
            (Responses, whole(200, json!({"output": [new, item]}))),
            (
                Responses,
                streamed(&[
                    new.clone(),
                    json!({"type": "response.output_item.done", "item": item}),
                    json!({"type": "response.completed"}),
                ]),
            ),
            (Anthropic, whole(200, json!({"content": [new, block], "stop_reason": "tool_use"}))),
            (
                Anthropic,
                streamed(&[
                    new,
                    json!({"type": "content_block_start", "content_block": block}),
                    json!({"type": "content_block_stop"}),
                    json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}}),
                    json!({"type": "message_stop"}),
                ]),
            ),
        ];
        for (api, reply) in replies {
            let (model, crm) = (Canned::new([reply, whole(200, says("Done.").whole(api, "s"))]), Crm::default());
            Agent::new(model.client(api), crm.tools()).run("Go.").await.unwrap();
            assert_eq!(crm.runs(), json!([ran]), "{api:?}");
        }
    }
}

#[tokio::test]
async fn each_way_to_stop_short_is_told_apart() {
    let refusal = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    for (api, reply, finish) in [
        (Chat, json!({"choices": [{"message": {"refusal": "No."}}]}), Finish::Refused),
        (Chat, json!({"choices": [{"finish_reason": "content_filter"}]}), Finish::Filtered),
        (Responses, json!({"output": [refusal]}), Finish::Refused),
        (
            Responses,
            json!({"output": [], "status": "incomplete", "incomplete_details": {"reason": "content_filter"}}),
            Finish::Filtered,
        ),
        (Anthropic, json!({"content": [], "stop_reason": "refusal"}), Finish::Refused),
        (Anthropic, json!({"content": [], "stop_reason": "pause_turn"}), Finish::CutOff),
        (Anthropic, json!({"content": [], "stop_reason": "model_context_window_exceeded"}), Finish::CutOff),
    ] {
        assert_eq!(ask(Canned::new([whole(200, &reply)]).client(api)).await.unwrap().finish, finish, "{reply}");
    }
}

#[tokio::test]
async fn a_turn_that_failed_its_schema_can_be_retried() {
    let mut reply = finds("a", 1).whole(Anthropic, "s");
    reply["stop_reason"] = "schema_enforcement_failed".into();
    assert_eq!(ask(Canned::new([whole(200, reply)]).client(Anthropic)).await.unwrap_err().kind(), ErrorKind::Transient);
}

#[tokio::test]
async fn a_streamed_signature_replaces_the_one_that_its_block_began_with() {
    let mut events = finds("a", 1).events(Anthropic, "last");
    events[2]["content_block"]["signature"] = "first".into();
    let model = Canned::new([streamed(&events), whole(200, says("Done.").whole(Anthropic, "s"))]);
    Agent::new(model.client(Anthropic), Crm::default().tools()).run("Go.").await.unwrap();
    assert_eq!(model.last().body()["messages"][1]["content"][0]["signature"], "last");
}

#[tokio::test]
async fn gemini_is_told_which_calls_it_did_not_sign() {
    let model = Canned::new(
        [finds("a", 1), says("Done."), finds("b", 2), says("Done.")].map(|say| whole(200, say.whole(Chat, "own"))),
    );
    let earlier = Agent::new(model.client(Chat), Crm::default().tools()).run("Go.").await.unwrap().into_conversation();

    let gemini = model.client(Chat).base_url("https://in-memory.googleapis.com/v1beta/openai");
    Agent::new(gemini, Crm::default().tools()).run("More.").continuing(earlier).await.unwrap();

    let body = model.last().into_body();
    let signatures =
        [1, 5].map(|at| &body["messages"][at]["tool_calls"][0]["extra_content"]["google"]["thought_signature"]);
    assert_eq!(signatures, ["skip_thought_signature_validator", "own"]);
}
