use std::time::Duration;

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Definition, Effect, Error, ErrorKind, Tool, Tools,
    model::Entry,
    plan::{Decision, Rules},
};

use super::fixture::*;

fn refunding(bank: &Bank) -> Agent {
    bank.agent(script().call("refund", order(1)).say("Done."))
}

#[tokio::test]
async fn nothing_of_a_turn_runs_until_its_repaired_call_is_approved() {
    let bank = Bank::default();
    let model = script().calls([("note", "{\"order\": 1}"), ("Refund", "{Order: '2'}")]);
    let paused = pause_of(bank.agent(model).run("Refund.").caller("shop/42").extension(1_u8)).await;
    let [waiting] = &paused.waiting()[..] else { panic!() };
    assert_eq!((&*waiting.function, &waiting.arguments), ("refund", &order(2)));
    assert!(bank.ran().is_empty());

    let agent = bank.agent(script().say("Done."));
    let answer = agent.proceed(approved(paused), store()).caller("shop/42").extension(2_u8).await.unwrap();
    assert_eq!(bank.ran(), ["note 1", "refund 2"]);
    assert_eq!(codes(answer.conversation()), ["OK", "OK"]);
    let [note, refund] = &bank.contexts()[..] else { panic!() };
    assert_eq!((note.approved_by(), refund.approved_by(), refund.extension()), (None, Some("support/7"), Some(&2_u8)));
    let decision = Some(Decision::Approved { by: "support/7".into() });
    assert!(answer.conversation().entries().iter().any(|e| matches!(e, Entry::Approval(a) if a.decision == decision)));
}

#[tokio::test]
async fn any_number_survives_being_stored() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let (bank, arguments) = (Bank::default(), json!({"order": 1, "amount": random.f64() * 1000.0}));
        let agent = bank.agent(script().call("refund", &arguments).say("Done."));
        let paused = pause_of(agent.run("Refund.")).await;
        assert_eq!(paused.waiting()[0].arguments, arguments);
        agent.proceed(approved(paused), store()).await.unwrap();
    }
}

#[tokio::test]
async fn a_denial_is_told_and_stops_the_other_writes() {
    let bank = Bank::default();
    let tools = bank.tools().map(|tool| if tool.definition().name() == "look" { tool.ends_run() } else { tool });
    let model = script().calls([("refund", order(1)), ("note", order(1)), ("look", order(1))]).say("Refused.");
    let agent = Agent::new(model, tools);
    let mut paused = pause_of(agent.run("Refund.")).await;
    paused.deny("call_1_1", "support/7", "It was delivered.").unwrap();
    let answer = agent.proceed(paused, store()).await.unwrap();
    assert_eq!(bank.ran(), ["look 1"]);
    assert_eq!(codes(answer.conversation()), ["DENIED", "NOT_RUN", "OK"]);
    assert!(answer.conversation().results().next().unwrap().text().contains("It was delivered."));
    assert_eq!(answer.text(), "Refused.", "a function that ends the run must not hide the refusal");
}

#[tokio::test]
async fn an_edit_is_checked_run_and_told() {
    let (bank, store) = (Bank::default(), store());
    let agent = refunding(&bank);
    let mut paused = pause_of(agent.run("Refund.")).await;
    assert_eq!(paused.edit("other", "support/7", order(2)).unwrap_err().kind(), ErrorKind::NotFound);
    paused.edit("call_1_1", "support/7", order("two")).unwrap();
    let error = agent.proceed(paused.clone(), store.clone()).await.unwrap_err();
    assert_eq!(kind_of(&error), ErrorKind::InvalidArguments);

    paused.edit("call_1_1", "support/7", order("2")).unwrap();
    let answer = agent.proceed(paused, store).await.unwrap();
    assert_eq!(bank.ran(), ["refund 2"]);
    assert!(told(answer.conversation()).contains(r#"changed the arguments of "call_1_1" (refund) to {"order":"2"}"#));
}

#[tokio::test]
async fn rules_run_again_and_count_what_came_before_the_pause() {
    let bank = Bank::default();
    let model = script().call("look", order(1)).call("refund", order(1)).say("No.");
    let paused = pause_of(bank.agent(model.clone()).run("Refund.")).await;
    let stricter = bank.agent(model).rules(Rules::new().max_steps(1));
    let answer = stricter.proceed(approved(paused), store()).await.unwrap();
    assert_eq!((bank.ran(), codes(answer.conversation())), (vec!["look 1".into()], vec!["OK", "INVALID_PLAN"]));
}

#[tokio::test]
async fn a_rule_asks_by_arguments_however_lenient() {
    let bank = Bank::default();
    let rules = Rules::new().lenient().arguments("note", |given: Value, _| match given["order"].as_u64() {
        Some(..10) => Ok(()),
        _ => Err(Error::needs_approval("a large order")),
    });
    let agent = bank.agent(script().call("note", order(1)).call("note", order(20))).rules(rules);
    assert_eq!(pause_of(agent.run("Note.")).await.waiting()[0].reason, "a large order");
    assert_eq!(bank.ran(), ["note 1"]);
}

#[tokio::test]
async fn the_same_call_again_pauses_again_and_then_runs() {
    let (bank, store) = (Bank::default(), store());
    let agent = bank.agent(script().call("refund", order(1)).call("refund", order(1)).say("Done."));
    let first = pause_of(agent.run("Refund twice.")).await;
    let second = pause_of(agent.proceed(approved(first), store.clone())).await;
    assert_eq!(bank.ran(), ["refund 1"]);
    agent.proceed(approved(second), store).await.unwrap();
    assert_eq!(bank.ran(), ["refund 1", "refund 1"]);
}

#[tokio::test]
async fn an_approval_does_not_cover_a_child_call() {
    let bank = Bank::default();
    let refund = bank.function("refund", Effect::Writes).needs_approval();
    let outer = Tool::from_fn(Definition::new("outer", "Refunds.", json!({"type": "object"})), move |_, context| {
        let child = refund.clone().oneshot(context.child(order(1).into()));
        async { Ok(child.await.unwrap_err().kind().code()) }
    });
    let agent = Agent::new(script().call("outer", "{}").say("Done."), Tools::new().tool(outer).writes_need_approval());
    let answer = agent.proceed(approved(pause_of(agent.run("Go.")).await), store()).await.unwrap();
    assert!(answer.conversation().results().next().unwrap().text().contains("APPROVAL_REQUIRED"));
    assert!(bank.ran().is_empty());
}

#[tokio::test]
async fn a_try_that_cannot_proceed_does_not_use_up_the_pause() {
    let (bank, store) = (Bank::default(), store());
    let agent = refunding(&bank);
    let paused = pause_of(agent.run("Refund.").caller("shop/42")).await;
    let undecided = pause_of(agent.proceed(paused.clone(), store.clone()).caller("shop/42")).await;
    assert_eq!((undecided.id(), undecided.waiting()), (paused.id(), paused.waiting()));

    let proceed = || agent.proceed(approved(paused.clone()), store.clone());
    for run in [proceed(), proceed().caller("shop/43")] {
        let error = run.await.unwrap_err();
        assert_eq!((kind_of(&error), error.conversation().entries().len()), (ErrorKind::Denied, 0));
    }
    let late = proceed().caller("shop/42").deadline(tokio::time::Instant::now()).await.unwrap_err();
    assert_eq!(kind_of(&late), ErrorKind::Timeout);
    assert!(bank.ran().is_empty());
    proceed().caller("shop/42").await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn a_pause_expires_decided_or_not() {
    let bank = Bank::default();
    let paused = pause_of(refunding(&bank).approvals_expire_after(Duration::ZERO).run("Refund.")).await;
    for paused in [paused.clone(), approved(paused)] {
        let error = refunding(&bank).proceed(paused, store()).await.unwrap_err();
        assert_eq!(kind_of(&error), ErrorKind::Denied);
    }
    assert!(bank.ran().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn proceeding_many_times_at_once_writes_once() {
    let (bank, store) = (Bank::default(), store());
    let paused = approved(pause_of(refunding(&bank).run("Refund.")).await);
    let proceed =
        || tokio::spawn(bank.agent(script().say("Done.")).proceed(paused.clone(), store.clone()).into_future());
    let mut ends = futures_util::future::join_all((0..8).map(|_| proceed())).await;
    ends.push(proceed().await);
    let refusals: Vec<_> = ends.into_iter().filter_map(|end| end.unwrap().err()).map(|error| kind_of(&error)).collect();
    assert_eq!(refusals, [ErrorKind::KeyConflict; 8]);
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn nothing_runs_if_the_pause_cannot_be_claimed() {
    let bank = Bank::default();
    let agent = refunding(&bank);
    let paused = approved(pause_of(agent.run("Refund.")).await);
    let full = tower_toolcall::layer::idempotency::MemoryStore::with_limits(0, 0);
    assert_eq!(kind_of(&agent.proceed(paused, full).await.unwrap_err()), ErrorKind::Overloaded);
    assert!(bank.ran().is_empty());
}
