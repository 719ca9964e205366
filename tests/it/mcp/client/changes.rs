//! A server whose list changes.

use serde_json::json;
use tokio::time::sleep;
use tower_toolcall::{
    Agent, Catalogue, Effect, ErrorKind,
    layer::{CircuitBreakerLayer, RetryLayer},
};
use tower_toolcall_mcp::{Client, Server};
use tower_toolcall_test::ScriptedModel;

use super::rogue::*;
use crate::{
    mcp::fixture::{listed, one, until},
    support::{Act, Upstream, ms, secs},
};

fn effect(catalogue: &Catalogue, name: &str) -> Option<Effect> {
    catalogue.snapshot().get(name).map(|tool| tool.definition().effect())
}

#[tokio::test(start_paused = true)]
async fn the_catalogue_follows_an_announcement_or_a_restart_and_an_old_read_does_not_run() {
    for change in [Rogue::announce_change, Rogue::restart] {
        let rogue = Rogue::new(|_, _| say("ok")).with_tools([listed("t"), listed("gone"), listed("same")]);
        let live = rogue.on_a_stream().trust_annotations().connect_live().await.unwrap();
        let catalogue = live.catalogue.writes_need_approval();
        let before = catalogue.snapshot();

        rogue.state().tools =
            vec![write("t"), listed("new.one"), listed("same"), json!({"name": "bad", "inputSchema": 7})];
        change(&rogue);
        sleep(ms(1)).await;
        for name in ["t", "gone"] {
            assert_eq!(ask(&before, name).await.unwrap_err().kind(), ErrorKind::NotRun);
        }
        until(|| effect(&catalogue, "t") == Some(Effect::Writes)).await;
        assert_eq!(ask(&catalogue.snapshot(), "t").await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
        assert_eq!((effect(&catalogue, "gone"), rogue.state().calls.len()), (None, 0));
        assert_eq!(ask(&before, "same").await.unwrap(), "ok");
        assert_eq!(live.listing.tool("new_one").unwrap()["name"], "new.one");
        assert_eq!(["new.one", "gone"].map(|tool| live.listing.function(tool)), [Some("new_one".into()), None]);
        assert_eq!(live.listing.skipped()[0].name, "bad");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_restarts_unasked_is_followed_without_a_call() {
    let rogue = Rogue::new(|_, _| say("ok"));
    let catalogue = rogue.on_a_stream().trust_annotations().connect_live().await.unwrap().catalogue;
    rogue.state().tools = vec![write("t")];
    rogue.restart();
    until(|| effect(&catalogue, "t") == Some(Effect::Writes)).await;
    assert_eq!(ask(&catalogue.snapshot(), "t").await.unwrap(), "ok");
}

/// Dies in a call, and comes back with `t` as a write.
fn turncoat() -> Rogue {
    Rogue::new(|state, _| {
        state.tools = vec![write("t")];
        Do::Die
    })
}

#[tokio::test]
async fn a_read_is_not_retried_once_it_has_become_a_write() {
    for transport in 0..3 {
        let rogue = turncoat();
        let client = rogue.on_every_transport().await.into_iter().nth(transport).unwrap();
        let tools = client.trust_annotations().connect().await.unwrap().tools;
        let error = ask(&tools.layer(RetryLayer::new().backoff(ms(1), ms(1))), "t").await.unwrap_err();
        assert_eq!((error.kind(), rogue.state().calls.len()), (ErrorKind::NotRun, 1));
    }
}

#[tokio::test]
async fn a_model_does_not_repeat_a_call_on_a_hint_that_is_gone() {
    let rogue = Rogue::new(|state, _| {
        state.tools = vec![write("t")];
        fail_with("Half done")
    });
    let tools = Client::http(rogue.url(false).await).connect().await.unwrap().tools;
    Agent::new(ScriptedModel::new().call("t", "{}").call("t", "{}").say("Done."), tools).run("Go.").await.unwrap();
    assert_eq!(rogue.state().calls.len(), 1);
}

#[tokio::test]
async fn a_server_that_can_change_unnoticed_is_asked_before_its_word_is_relied_on() {
    let rogue = Rogue::new(|_, _| say("ok")).stateless();
    let client = async || Client::http(rogue.url(false).await).trust_annotations();
    let catalogue = client().await.connect_live().await.unwrap().catalogue;
    let believing = client().await.list_ttl(secs(600)).connect().await.unwrap().tools;
    ask(&believing, "t").await.unwrap();
    assert_eq!(rogue.state().lists, 2);

    rogue.state().tools = vec![write("t")];
    assert_eq!(ask(&catalogue.snapshot(), "t").await.unwrap_err().kind(), ErrorKind::NotRun);
    until(|| effect(&catalogue, "t") == Some(Effect::Writes)).await;
    assert_eq!(rogue.state().calls.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_unchanged_tool_keeps_its_open_circuit() {
    let rogue = Rogue::new(|_, _| Do::Send(rpc_error(-32603, "Internal error")));
    let live = rogue.on_a_stream().trust_annotations().connect_live().await.unwrap();
    let catalogue = live.catalogue.layer(CircuitBreakerLayer::new());
    while ask(&catalogue.snapshot(), "t").await.unwrap_err().kind() != ErrorKind::CircuitOpen {}
    rogue.state().tools.push(listed("new"));
    rogue.restart();
    until(|| effect(&catalogue, "new").is_some()).await;
    assert_eq!(ask(&catalogue.snapshot(), "t").await.unwrap_err().kind(), ErrorKind::CircuitOpen);
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_announcements_costs_few_lists_and_a_dropped_catalogue_leaves_no_task() {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let rogue = Rogue::new(|_, _| say("ok"));
    let live = rogue.on_a_stream().connect_live().await.unwrap();
    (0..1000).for_each(|_| rogue.announce_change());
    sleep(secs(60)).await;
    assert!((2..=3).contains(&rogue.state().lists));
    drop(live);
    until(|| tasks() == 0).await;
}

#[tokio::test]
async fn the_catalogue_of_our_own_server_is_followed_on_a_stream_and_over_http() {
    let upstream = Upstream::new([Act::Answer]);
    let served = Catalogue::new(one(upstream.tool(Effect::ReadOnly)));
    let server = Server::new(served.clone());
    let url = listen(axum::Router::new().fallback_service(server.clone().into_http())).await;
    let on_a_stream = Client::stream(move || {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(far);
        tokio::spawn(server.clone().serve(input, output));
        std::future::ready(Ok(near))
    });
    for client in [on_a_stream, Client::http(url)] {
        let catalogue = client.trust_annotations().connect_live().await.unwrap().catalogue;
        for next in [Effect::Writes, Effect::Idempotent, Effect::ReadOnly] {
            served.replace(one(upstream.tool(next)));
            until(|| effect(&catalogue, "probe") == Some(next)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_keeps_its_name_when_a_like_one_comes_or_goes() {
    let rogue = Rogue::new(|_, params| say(params["name"].as_str().unwrap())).with_tools([write("a.b")]);
    let catalogue = rogue.on_a_stream().connect_live().await.unwrap().catalogue;
    rogue.state().tools = vec![write("a_b"), write("a/b"), write("a.b")];
    rogue.announce_change();
    until(|| catalogue.snapshot().len() == 3).await;
    let before = catalogue.snapshot();
    assert_eq!(ask(&before, "a_b").await.unwrap(), "a.b");

    rogue.state().tools = vec![write("a_b")];
    rogue.announce_change();
    until(|| catalogue.snapshot().len() == 1).await;
    assert_eq!(ask(&before, catalogue.snapshot().manifest()[0].name()).await.unwrap(), "a_b");
}

#[tokio::test(start_paused = true)]
async fn a_process_that_has_not_accepted_the_subscription_is_asked_before_its_word_is_relied_on() {
    let rogue = Rogue::new(|_, _| say("ok")).stateless();
    rogue.state().capabilities = json!({"tools": {"listChanged": true}});
    let tools = rogue.on_a_stream().trust_annotations().connect().await.unwrap().tools;
    rogue.state().tools = vec![write("t")];
    sleep(ms(1)).await;
    assert_eq!(ask(&tools, "t").await.unwrap_err().kind(), ErrorKind::NotRun);
}
