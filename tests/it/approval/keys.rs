use std::collections::HashSet;

use tower_toolcall::{Call, plan::Rules};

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
async fn a_call_keeps_its_key_whatever_is_decided_about_the_others() {
    let bank = Bank::default();
    for denies_the_first in [false, true] {
        let agent = bank.agent(script().calls([("refund", order(1)), ("refund", order(2))]).say("Done."));
        let mut paused = approved(pause_of(agent.run("Refund.").id("run-1")).await);
        if denies_the_first {
            paused.deny("call_1_1", "support/7", "No.").unwrap();
        }
        agent.proceed(paused, store()).await.unwrap();
    }
    let [first, second, second_again] = &keys(&bank)[..] else { panic!() };
    assert!(first != second && second == second_again);
}

#[tokio::test]
async fn a_steps_key_follows_its_place_and_not_the_id_that_the_model_made_up() {
    let bank = Bank::default();
    for (a, b) in [("a", "b"), ("first", "second")] {
        let model = script().say(plan([(a, "note", order(1)), (b, "refund", order_from(a))])).say("Done.");
        let planner = bank.planner(model, Rules::new());
        planner.proceed(approved(pause_of(planner.run("Refund.").id("run-1")).await), store()).await.unwrap();
    }
    let keys = keys(&bank);
    assert_eq!(keys[..2], keys[2..]);
    assert_ne!(keys[0], keys[1]);
}
