//! A write in doubt, where its function has an idempotency layer too.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;
use tokio::time::timeout;
use tower_toolcall::{
    Agent, Effect, ErrorKind, Planner, Tools,
    layer::{
        IdempotencyLayer,
        idempotency::{MemoryStore as Records, Settlement},
    },
};

use super::fixture::*;
use crate::idempotency::fixture as records;

/// A layer whose hook always finds this, and the number of times that it was asked.
fn finding(settlement: Settlement) -> (IdempotencyLayer, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let hook = move |_| {
        count.fetch_add(1, SeqCst);
        std::future::ready(Ok(settlement.clone()))
    };
    (IdempotencyLayer::new().reconcile(hook), asked)
}

#[tokio::test]
async fn the_hook_is_asked_when_the_model_repeats_a_write_and_its_finding_settles_that() {
    let paid = Settlement::Happened(json!("receipt 9"));
    for (settlement, code, runs) in
        [(Settlement::DidNotHappen, "OK", 2), (paid, "OK", 1), (Settlement::Unknown, "OUTCOME_UNKNOWN", 1)]
    {
        for by_arguments in [false, true] {
            let (bank, (layer, asked)) = (Bank::default(), finding(settlement.clone()));
            let layer = if by_arguments { layer.keyed_by_arguments() } else { layer };
            let model = script().call("note", order(13)).call("note", order(1)).say("Unsure.");
            let model = model.call("note", order("13")).say("Done.");
            let chat = chat(&Agent::new(model, bank.tools().layer(layer)), &store());
            chat.run("Note.").await.unwrap();
            assert_eq!(asked.load(SeqCst), 0);
            let answer = chat.run("Again.").await.unwrap();
            assert_eq!(codes(answer.conversation()), ["OUTCOME_UNKNOWN", "OK", code]);
            assert_eq!((asked.load(SeqCst), bank.ran().len() - 1), (1, runs));
            assert_eq!(chat.unknown_writes().await.unwrap().is_empty(), code == "OK");
        }
    }
}

#[tokio::test]
async fn a_hook_releases_a_step_that_has_references_and_a_sub_agents_write() {
    let (bank, (layer, _)) = (Bank::default(), finding(Settlement::DidNotHappen));
    let model = script().say(plan([("a", "look", order(13)), ("b", "note", order_from("a"))]));
    let model = model.say(plan([("c", "note", order_from("a"))])).say("Done.");
    let by_plan = planned(&Planner::new(Agent::new(model, bank.tools().layer(layer.clone()))), &store());
    by_plan.run("Note.").await.unwrap();
    assert_eq!(bank.ran(), ["look 13", "note 13", "note 13"]);

    let (bank, inner) = (Bank::default(), script().call("note", order(13)).call("note", order(13)).say("Done."));
    let helper = Agent::new(inner, bank.tools().layer(layer.keyed_by_arguments())).into_tool("helper", "Notes.", "Go.");
    let outer = Agent::new(script().call("helper", json!({})).say("Done."), Tools::new().tool(helper));
    let by_helper = chat(&outer, &store());
    by_helper.run("Note.").await.unwrap();
    assert_eq!(bank.ran(), ["note 13", "note 13"]);
    assert!(by_helper.unknown_writes().await.unwrap().iter().all(|write| write.function != "note"));
}

#[tokio::test(start_paused = true)]
async fn a_crashed_write_that_the_hook_rules_out_did_not_run() {
    let (bank, store, kept) = (Bank::default(), store(), Records::new());
    let (link, records_link) = (Remote::to(&store), records::Remote::to(&kept));
    let hanging = Bank::default().slow("note", Effect::Writes, secs(3600)).layer(records_link.layer());
    let dying = Agent::new(script().call("note", order(1)), Tools::new().tool(hanging));
    timeout(secs(1), dying.conversation(&link, CUSTOMER, "ticket").run("Note.")).await.unwrap_err();
    link.set(Link::Down);
    records_link.set(records::Link::Down);

    let tools = bank.tools().layer(finding(Settlement::DidNotHappen).0.store(kept));
    let chat = chat(&Agent::new(script().call("note", order(1)).say("Done."), tools), &store);
    assert_eq!(codes(chat.resume().await.unwrap().conversation()), ["NOT_RUN", "OK"]);
    assert_eq!((bank.ran().len(), chat.unknown_writes().await.unwrap().len()), (1, 0));
}

#[tokio::test]
async fn what_a_person_found_settles_a_record_that_is_keyed_by_arguments() {
    for (settlement, runs) in [(Settlement::DidNotHappen, 2), (Settlement::Happened(json!("receipt 9")), 1)] {
        let (bank, link) = (Bank::default(), records::Remote::to(&Records::new()));
        let model = script().call("note", order(13)).say("Unsure.").call("note", order(13)).say("Done.");
        let chat = chat(&Agent::new(model, bank.tools().layer(link.layer().keyed_by_arguments())), &store());
        chat.run("Note.").await.unwrap();
        let write = chat.unknown_writes().await.unwrap().remove(0).id;
        link.set(records::Link::Down);
        let failure = chat.settle(&write, "support/7", settlement.clone()).await.unwrap_err();
        assert_eq!(failure.kind(), ErrorKind::Overloaded);

        link.set(records::Link::Up);
        chat.settle(&write, "support/7", settlement).await.unwrap();
        assert_eq!(codes(chat.run("Again.").await.unwrap().conversation()), ["OUTCOME_UNKNOWN", "OK"]);
        assert_eq!(bank.ran().len(), runs);
    }
}

#[tokio::test]
async fn a_write_whose_record_says_that_it_succeeded_cannot_be_ruled_out() {
    let (bank, link, store) = (Bank::default(), records::Remote::to(&Records::new()), store());
    let model = script().call("note", order(13)).say("Unsure.").call("note", order(13)).say("Unsure.");
    let agent = Agent::new(model, bank.tools().layer(link.layer().keyed_by_arguments()));
    let [first, second] = ["first", "second"].map(|name| agent.conversation(&store, CUSTOMER, name));
    let mut writes = Vec::new();
    for chat in [&first, &second] {
        chat.run("Note.").await.unwrap();
        writes.push(chat.unknown_writes().await.unwrap().remove(0).id);
    }
    first.settle(&writes[0], "support/7", Settlement::Happened(json!("receipt 9"))).await.unwrap();
    let refusal = second.settle(&writes[1], "support/8", Settlement::DidNotHappen).await.unwrap_err();
    assert_eq!((refusal.kind(), second.unknown_writes().await.unwrap().len()), (ErrorKind::Rejected, 1));
}

#[tokio::test(start_paused = true)]
async fn nor_can_one_that_ended_late_and_whose_result_is_lost() {
    let seconds = std::time::Duration::from_secs;
    let definition = tower_toolcall::Definition::new("note", "Notes.", json!({"type": "object"}));
    let late = tower_toolcall::Tool::from_fn(definition, move |_, _| async move {
        tokio::time::sleep(seconds(5)).await;
        Err::<(), _>(ErrorKind::ResultLost.into())
    });
    let late =
        late.layer(IdempotencyLayer::new().keyed_by_arguments()).layer(tower::timeout::TimeoutLayer::new(seconds(1)));
    let model = script().call("note", order(1)).say("Unsure.").call("note", order(1)).say("Unsure.");
    let agent = Agent::new(model, Tools::new().tool(late));
    chat(&agent, &store()).run("Note.").await.unwrap();
    // This conversation finds the write running, and never hears how it ends.
    let chat = chat(&agent, &store());
    chat.run("Note.").await.unwrap();
    tokio::time::sleep(seconds(600)).await;
    let write = chat.unknown_writes().await.unwrap().remove(0).id;
    let refusal = chat.settle(&write, "support/7", Settlement::DidNotHappen).await.unwrap_err();
    assert!(refusal.message().contains("succeeded"), "{refusal:?}");
}
