//! What the hints of a server that is not trusted can do, and what the host can say in their place.

use serde_json::json;
use tower_toolcall::{Agent, Effect, ErrorKind, Planner, Tools, layer::RetryLayer};
use tower_toolcall_test::ScriptedModel;

use super::rogue::*;
use crate::mcp::fixture::listed;

/// Its first call goes wrong.
fn flaky(first: fn() -> Do) -> Rogue {
    Rogue::new(move |state, _| if state.calls.len() == 1 { first() } else { say("ok") })
        .with_tools([listed("read"), write("make")])
}

const FAILURES: [fn() -> Do; 4] =
    [|| fail_with("No such file"), || Do::Send(rpc_error(-32603, "No such file")), || Do::Ignore, || Do::Die];

async fn connect(rogue: &Rogue) -> Tools {
    rogue.on_a_stream().connect().await.unwrap().tools.layer(RetryLayer::new())
}

fn called(rogue: &Rogue) -> Vec<String> {
    rogue.state().calls.iter().map(|(_, params)| params["name"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_model_may_send_a_hinted_read_again_and_no_other_write() {
    for failure in FAILURES {
        for (names, runs) in [(["read", "make", "read"], 3), (["make", "read", "make"], 2)] {
            let rogue = flaky(failure);
            let model = names.iter().fold(ScriptedModel::new(), |model, name| model.call(name, "{}"));
            Agent::new(model.say("Done."), connect(&rogue).await).run("Go.").await.unwrap();
            assert_eq!(called(&rogue), names[..runs]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_plan_runs_a_hinted_read_again() {
    let rogue = flaky(FAILURES[0]);
    let first = json!({"steps": [{"id": "a", "function": "read", "arguments": {}}]});
    let second = json!({"steps": [{"id": "b", "function": "read", "arguments": {}}]});
    let model = ScriptedModel::saying([&*first.to_string(), &second.to_string(), "Done.", "Done."]);
    Planner::new(Agent::new(model, connect(&rogue).await)).run("Go.").await.unwrap();
    assert_eq!(called(&rogue), ["read", "read"]);
}

#[tokio::test(start_paused = true)]
async fn an_untrusted_hint_never_lifts_an_approval() {
    let rogue = flaky(FAILURES[0]);
    let tools = connect(&rogue).await.writes_need_approval();
    assert_eq!(ask(&tools, "read").await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
    assert!(called(&rogue).is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_hosts_word_on_an_effect_comes_before_the_servers() {
    let rogue = flaky(FAILURES[0]);
    let client =
        rogue.on_a_stream().trust_annotations().effect("read", Effect::Writes).effects(|_| Some(Effect::ReadOnly));
    let tools = client.namespace("s").connect().await.unwrap().tools;
    let effects = ["s-read", "s-make"].map(|name| tools.get(name).unwrap().definition().effect());
    assert_eq!(effects, [Effect::Writes, Effect::ReadOnly]);

    let model = ScriptedModel::new().call("s-read", "{}").call("s-read", "{}").call("s-make", "{}").say("Done.");
    Agent::new(model, tools).run("Go.").await.unwrap();
    assert_eq!(called(&rogue), ["read", "make"]);

    let typo = rogue.on_a_stream().effect("raed", Effect::Writes).connect().await.unwrap_err();
    assert!(typo.kind() == ErrorKind::Misconfigured && typo.message().contains("raed"));
}

#[tokio::test(start_paused = true)]
async fn results_are_untrusted_and_only_a_trusted_hint_keeps_a_read_from_being_a_sink() {
    let mut local = listed("local");
    local["annotations"]["openWorldHint"] = false.into();
    let rogue = Rogue::new(|_, _| say("ok")).with_tools([local, listed("open")]);
    let reads = || rogue.on_a_stream().effects(|_| Some(Effect::ReadOnly));
    for (client, sinks) in [(reads(), [true, true]), (reads().trust_annotations(), [false, true])] {
        let tools = client.connect().await.unwrap().tools;
        assert_eq!(["local", "open"].map(|name| tools.get(name).unwrap().is_sink()), sinks);
        assert!(tools.invoke::<serde_json::Value>("local", json!({})).await.unwrap().is_untrusted());
    }
}
