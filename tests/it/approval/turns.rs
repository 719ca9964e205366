use std::time::Duration;

use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Definition, Effect, Error, ErrorKind, Event, Tool, Tools,
    conversation::{ConversationStore, Ticket},
    model::Entry,
    plan::{Decision, Rules},
};

use super::fixture::*;
use crate::support::secs;

fn refunding(bank: &Bank) -> Agent {
    bank.agent(script().call("refund", order(1)).say("Done."))
}

#[tokio::test]
async fn nothing_of_a_turn_runs_until_its_repaired_call_is_approved() {
    let (bank, store) = (Bank::default(), store());
    let first = chat(&bank.agent(script().calls([("note", "{\"order\": 1}"), ("Refund", "{Order: '2'}")])), &store);
    let [waiting] = &waits(&first, first.run("Refund.").extension(1_u8)).await[..] else { panic!() };
    assert_eq!((&*waiting.call.function, &waiting.call.arguments), ("refund", &order(2)));
    assert!(bank.ran().is_empty());

    let answer = approved(&chat(&bank.agent(script().say("Done.")), &store)).await.extension(2_u8).await.unwrap();
    assert_eq!(bank.ran(), ["note 1", "refund 2"]);
    assert_eq!(codes(answer.conversation()), ["OK", "OK"]);
    let [note, refund] = &bank.contexts()[..] else { panic!() };
    assert_eq!((note.approved_by(), refund.approved_by(), refund.extension()), (None, Some("support/7"), Some(&2_u8)));
    assert_eq!(refund.caller().unwrap().as_str(), CUSTOMER);
    let decision = Some(approve());
    assert!(answer.conversation().entries().iter().any(|e| matches!(e, Entry::Approval(a) if a.decision == decision)));
}

#[tokio::test]
async fn waiting_has_an_event_of_its_own() {
    let agent = Bank::default().agent(script().calls([("note", order(1)), ("refund", order(1))]));
    let (mut run, mut seen) = (chat(&agent, &store()).run("Refund.").stream(), Vec::new());
    while let Some(event) = run.next().await {
        match event {
            Event::CallWaiting { name, reason, .. } => seen.push((name, reason)),
            Event::CallRequested { .. } | Event::Done { .. } => {}
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(seen, [("note".into(), None), ("refund".into(), Some("the function needs approval".into()))]);
}

#[tokio::test]
async fn any_number_survives_being_stored() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..200 {
        let (bank, arguments) = (Bank::default(), json!({"order": 1, "amount": random.f64() * 1000.0}));
        let chat = chat(&bank.agent(script().call("refund", &arguments).say("Done.")), &store());
        assert_eq!(waits(&chat, chat.run("Refund.")).await[0].call.arguments, arguments);
        approved(&chat).await.await.unwrap();
    }
}

#[tokio::test]
async fn a_denial_is_told_and_stops_the_other_writes() {
    let bank = Bank::default();
    let tools = bank.tools().map(|tool| if tool.definition().name() == "look" { tool.ends_run() } else { tool });
    let calls = [("refund", order(1)), ("note", order(1)), ("look", order(1)), ("refund", order(2))];
    let chat = chat(&Agent::new(script().calls(calls).say("Refused."), tools), &store());
    let waiting = waits(&chat, chat.run("Refund.")).await;
    chat.decide(&waiting[0].ticket, Decision::deny("support/7", "It was delivered.")).await.unwrap();
    assert_eq!(waits(&chat, chat.resume()).await.len(), 1);
    let answer = approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["look 1", "refund 2"]);
    assert_eq!(codes(answer.conversation()), ["DENIED", "NOT_RUN", "OK", "OK"]);
    assert!(answer.conversation().results().next().unwrap().text().contains("It was delivered."));
    assert_eq!(answer.text(), "Refused.", "a function that ends the run must not hide the refusal");
}

#[tokio::test]
async fn an_edit_is_checked_run_and_told() {
    let bank = Bank::default();
    let chat = chat(&refunding(&bank), &store());
    let ticket = waits(&chat, chat.run("Refund.")).await[0].ticket.to_string().parse::<Ticket>().unwrap();
    assert_eq!(chat.decide(&"other-0".parse().unwrap(), approve()).await.unwrap_err().kind(), ErrorKind::NotFound);
    let error = chat.decide(&ticket, Decision::edit("support/7", order("two"))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);

    chat.decide(&ticket, Decision::edit("support/7", order("2"))).await.unwrap();
    let answer = chat.resume().await.unwrap();
    assert_eq!(bank.ran(), ["refund 2"]);
    assert!(told(answer.conversation()).contains(r#"changed the arguments of "call_1_1" (refund) to {"order":"2"}"#));
}

#[tokio::test]
async fn a_denial_counts_until_the_write_starts_and_nothing_undoes_it() {
    let bank = Bank::default();
    let chat = chat(&refunding(&bank), &store());
    let ticket = waits(&chat, chat.run("Refund.")).await[0].ticket.clone();
    for _ in 0..2 {
        chat.decide(&ticket, approve()).await.unwrap();
    }
    let edit = Decision::edit("support/8", order(2));
    assert_eq!(chat.decide(&ticket, edit).await.unwrap_err().kind(), ErrorKind::Rejected);
    chat.decide(&ticket, Decision::deny("support/8", "No.")).await.unwrap();
    assert_eq!(chat.decide(&ticket, approve()).await.unwrap_err().kind(), ErrorKind::Rejected);
    assert_eq!(codes(chat.resume().await.unwrap().conversation()), ["DENIED"]);
    assert!(bank.ran().is_empty());
}

#[tokio::test]
async fn rules_run_again_and_count_what_came_before_the_wait() {
    let (bank, store) = (Bank::default(), store());
    let model = script().call("look", order(1)).call("refund", order(1)).say("No.");
    let first = chat(&bank.agent(model.clone()), &store);
    waits(&first, first.run("Refund.")).await;
    let answer = approved(&chat(&bank.agent(model).rules(Rules::new().max_steps(1)), &store)).await.await.unwrap();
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
    assert_eq!(agent.run("Note.").await.unwrap_err().waiting()[0].reason, "a large order");
    assert_eq!(bank.ran(), ["note 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_condition_is_typed_may_wait_and_asks_if_it_gives_no_answer() {
    #[derive(serde::Deserialize)]
    struct Note {
        order: u8,
    }
    let bank = Bank::default();
    let note = bank.function("note", Effect::Writes).needs_approval_if(|note: Note, _| async move {
        tokio::time::sleep(secs(if note.order == 3 { 3600 } else { 1 })).await;
        assert_ne!(note.order, 4);
        if note.order == 5 { Err(ErrorKind::Transient.into()) } else { Ok(note.order == 2) }
    });
    let tools = Tools::new().tool(note);
    for number in [1, 2, 3, 4, 5, 300] {
        let run = Agent::new(script().call("note", order(number)).say("Done."), tools.clone()).run("Note.").await;
        let direct = tools.invoke::<Value>("note", order(number)).await.map_err(|error| error.kind());
        assert_eq!(run.err().map(|error| error.stop().code()), (number > 1).then_some("WAITING"));
        assert_eq!(direct.err(), (number > 1).then_some(ErrorKind::ApprovalRequired));
    }
    assert_eq!(bank.ran(), ["note 1", "note 1"]);
}

#[tokio::test]
async fn the_same_call_after_its_outcome_waits_again_and_then_runs() {
    let bank = Bank::default();
    let chat = chat(&bank.agent(script().call("refund", order(1)).call("refund", order(1)).say("Done.")), &store());
    let first = waits(&chat, chat.run("Refund twice.")).await;
    waits(&chat, approved(&chat).await).await;
    assert_eq!(chat.decide(&first[0].ticket, approve()).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(bank.ran(), ["refund 1"]);
    approved(&chat).await.await.unwrap();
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
    let chat = chat(&agent, &store());
    waits(&chat, chat.run("Go.")).await;
    let answer = approved(&chat).await.await.unwrap();
    assert!(answer.conversation().results().next().unwrap().text().contains("APPROVAL_REQUIRED"));
    assert!(bank.ran().is_empty());
}

#[tokio::test]
async fn a_run_that_can_start_nothing_does_not_use_up_an_approval() {
    let bank = Bank::default();
    let chat = chat(&refunding(&bank), &store());
    waits(&chat, chat.run("Refund.")).await;
    assert_eq!(kind_of(&approved(&chat).await.caller("shop/43").await.unwrap_err()), ErrorKind::Denied);
    assert_eq!(kind_of(&chat.resume().deadline(tokio::time::Instant::now()).await.unwrap_err()), ErrorKind::Timeout);
    assert!(bank.ran().is_empty());
    chat.resume().await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_expires_decided_or_not_and_the_model_is_told() {
    for is_approved in [false, true] {
        let (bank, store) = (Bank::default(), store());
        let agent = refunding(&bank).approvals_expire_after(Duration::from_secs(60));
        let chat = chat(&agent, &store);
        let ticket = waits(&chat, chat.run("Refund.")).await[0].ticket.clone();
        tokio::time::sleep(secs(59)).await;
        assert_eq!((store.waiting().await.unwrap().len(), store.interrupted().await.unwrap().len()), (1, 0));
        if is_approved {
            chat.decide(&ticket, approve()).await.unwrap();
        }
        tokio::time::sleep(secs(2)).await;
        assert_eq!(chat.decide(&ticket, Decision::approve("support/8")).await.unwrap_err().kind(), ErrorKind::Denied);
        assert_eq!((store.waiting().await.unwrap().len(), agent.recover(&store).await.unwrap()), (0, 1));
        assert_eq!(codes(&chat.transcript().await.unwrap()), ["DENIED"]);
        assert!(bank.ran().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn resuming_many_times_at_once_writes_once() {
    let bank = Bank::default();
    let chat = chat(&refunding(&bank), &store());
    waits(&chat, chat.run("Refund.")).await;
    drop(approved(&chat).await);
    for end in futures_util::future::join_all((0..8).map(|_| tokio::spawn(chat.resume().into_future()))).await {
        assert_eq!(end.unwrap().unwrap().text(), "Done.");
    }
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cancelled_leaves_no_approval_for_recovery_to_use() {
    let (bank, store) = (Bank::default(), store());
    let agent = refunding(&bank).rules(Rules::new().step(|_, _| async {
        tokio::time::sleep(secs(2)).await;
        Ok(())
    }));
    let chat = chat(&agent, &store);
    waits(&chat, chat.run("Refund.")).await;
    let stopped = approved(&chat).await.cancel_on(tokio::time::sleep(secs(1))).await.unwrap_err();
    assert_eq!((stopped.stop().code(), agent.recover(&store).await.unwrap()), ("CANCELLED", 0));
    assert!(bank.ran().is_empty());
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}
