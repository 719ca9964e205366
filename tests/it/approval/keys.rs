use std::collections::HashSet;

use serde_json::json;
use tower_toolcall::{Agent, Call, Planner, layer::IdempotencyLayer, plan::Rules};

use super::fixture::*;

fn keys(bank: &Bank) -> Vec<String> {
    bank.contexts().iter().map(|call| call.idempotency_key().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_runs_keys_are_stable_and_distinct() {
    let bank = Bank::default();
    for id in ["run-1", "run-1", "run-2"] {
        let model = script().calls([("note", order(1)), ("note", order(1))]).call("note", order(1)).say("Done.");
        bank.agent(model).run("Note.").id(id).child_of(&Call::new(())).await.unwrap();
    }
    let keys = keys(&bank);
    assert_eq!(keys[..3], keys[3..6]);
    assert_eq!(keys[3..].iter().collect::<HashSet<_>>().len(), 6);
}

#[tokio::test]
async fn a_run_that_is_started_again_writes_once_wherever_the_model_puts_the_write() {
    let bank = Bank::default();
    let tools = bank.tools().layer(IdempotencyLayer::new());
    let note = || plan([("z", "note", order(1))]);
    for model in [
        script().call("note", order(1)),
        script().call("look", order(1)).call("note", order(1)),
        script().calls([("look", order(2)), ("note", json!({"order": "1", "amount": 5}))]),
        script().call("note", order(2)).call("note", order(1)),
    ] {
        let answer =
            Agent::new(model.say("Done."), tools.clone()).run("Note.").id("run-1").caller(CUSTOMER).await.unwrap();
        assert_eq!(codes(answer.conversation()).last(), Some(&"OK"));
    }
    let planner = Planner::new(Agent::new(script().say(note()).say("Done."), tools));
    planner.run("Note.").id("run-1").caller(CUSTOMER).await.unwrap();
    assert_eq!(bank.ran().iter().filter(|call| call.starts_with("note")).collect::<Vec<_>>(), ["note 1"]);
}

#[tokio::test]
async fn one_id_for_every_run_of_a_conversation_gives_each_write_its_own_key() {
    let bank = Bank::default();
    let model = script().call("note", order(1)).say("Done.").call("note", order(2)).say("Done.");
    let agent = Agent::new(model, bank.tools().layer(IdempotencyLayer::new()));
    let first = agent.run("One.").id("chat").caller(CUSTOMER).await.unwrap().into_conversation();
    agent.run("Two.").id("chat").caller(CUSTOMER).continuing(first).await.unwrap();
    assert_eq!(bank.ran(), ["note 1", "note 2"]);
}

#[tokio::test]
async fn a_steps_key_does_not_follow_the_id_that_the_model_made_up() {
    let bank = Bank::default();
    for (a, b) in [("a", "b"), ("first", "second")] {
        let model = script().say(plan([(a, "note", order(1)), (b, "refund", order_from(a))])).say("Done.");
        let chat = planned(&bank.planner(model, Rules::new()), &store());
        waits(&chat, chat.run("Refund.").id("run-1")).await;
        approved(&chat).await.await.unwrap();
    }
    let keys = keys(&bank);
    assert_eq!(keys[..2], keys[2..]);
    assert_ne!(keys[0], keys[1]);
}
