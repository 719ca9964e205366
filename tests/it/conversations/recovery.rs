//! Going on after a crash, a shutdown or an end.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;
use tokio::{join, time::sleep};
use tower_toolcall::{
    Agent, Call, Effect, Error, ErrorKind, Planner, Reply, Tools,
    agent::Stop,
    conversation::ConversationStore,
    layer::{
        IdempotencyLayer,
        idempotency::{self, Settlement},
    },
    model::{Conversation, Entry, Prompt, Turn},
    plan::{Rules, Status},
};

use super::fixture::*;

#[tokio::test]
async fn resuming_what_has_ended_or_waits_asks_no_model() {
    let (bank, store) = (Bank::default(), store());
    let tools = bank.tools().map(|tool| if tool.definition().name() == "note" { tool.ends_run() } else { tool });
    let model = script().call("note", order(1)).say(plan([("a", "note", order(2))])).call("refund", order(1));
    let agent = Agent::new(model.clone(), tools);
    let planner = Planner::new(agent.clone());
    for (chat, number) in [(chat(&agent, &store), 1), (planner.conversation(&store, CUSTOMER, "other"), 2)] {
        let ended = chat.run("Note.").await.unwrap().into_conversation();
        let unfinished = cut_after(&ended, 0, |entry| matches!(entry, Entry::Result(_) | Entry::PlanEnded(_)));
        for run in [chat.resume(), planner.resume(ended), planner.resume(unfinished)] {
            assert_eq!(*run.await.unwrap().result().unwrap().data(), order(number));
        }
    }
    let chat = chat(&agent, &store);
    waits(&chat, chat.run("Refund.")).await;
    let length = chat.transcript().await.unwrap().entries().len();
    waits(&chat, chat.resume()).await;
    assert_eq!(chat.transcript().await.unwrap().entries().len(), length);
    model.assert_finished();
}

#[tokio::test]
async fn after_a_crash_a_store_runs_what_never_started_and_a_saved_copy_does_not() {
    let (bank, calls) = (Bank::default(), [("note", order(1)), ("look", order(1)), ("note", order(2))]);
    let whole = Bank::default().agent(script().calls(calls).say("Done.")).run("Go.").await.unwrap().into_conversation();
    let agent = || bank.agent(script().say("Done."));
    let (asked, started) =
        (cut_after(&whole, 0, |entry| matches!(entry, Entry::Model(_))), cut_after(&whole, 0, is_start));
    assert_eq!(codes(agent().resume(asked.clone()).await.unwrap().conversation()), ["NOT_RUN"; 3]);
    assert_eq!(
        codes(agent().resume(started.clone()).await.unwrap().conversation()),
        ["OUTCOME_UNKNOWN", "NOT_RUN", "NOT_RUN"]
    );
    assert!(bank.ran().is_empty());

    for (saved, expected) in [(started, ["OUTCOME_UNKNOWN", "OK", "NOT_RUN"]), (asked, ["OK"; 3])] {
        let chat = chat(&agent(), &store());
        chat.import(saved).await.unwrap();
        assert_eq!(codes(chat.resume().await.unwrap().conversation()), expected);
    }
    let mut ran = bank.ran();
    ran.sort();
    assert_eq!(ran, ["look 1", "look 1", "note 1", "note 2"]);
}

#[tokio::test]
async fn a_resumed_run_gains_no_function() {
    let (bank, model) = (Bank::default(), script().fail(ErrorKind::Transient).call("note", order(1)).say("I cannot."));
    let chat = chat(&bank.agent(model.clone()), &store());
    chat.run("Note.").tools(|function| function.effect() == Effect::ReadOnly).await.unwrap_err();
    assert_eq!(codes(chat.resume().await.unwrap().conversation()), ["UNKNOWN_FUNCTION"]);
    assert!(model.prompts().iter().all(|prompt| prompt.tools.len() == 1));
}

#[tokio::test]
async fn a_planner_that_dies_in_its_third_step_resumes_with_the_first_two_results_and_its_rules() {
    let steps = plan([
        ("a", "look", order(1)),
        ("b", "note", order_from("a")),
        ("c", "note", json!({"order": 3, "memo": {"$from": "b/order"}})),
        ("d", "note", order(4)),
        ("e", "look", order_from("d")),
    ]);
    let whole = Bank::default().planner(script().say(steps).say("Done."), Rules::new()).run("Go.").await.unwrap();
    let saved = cut_after(whole.conversation(), 1, is_start);
    for is_stored in [false, true] {
        let (bank, seen) = (Bank::default(), Arc::new(Mutex::new(Vec::new())));
        let rest = plan([("f", "note", json!({"order": 3, "memo": 1})), ("g", "look", order_from("b"))]);
        let (model, statuses) = (script().say(rest).say("All is well."), seen.clone());
        let planner = bank.planner(model.clone(), Rules::new()).check_results(move |outcome, _| {
            statuses.lock().unwrap().push(Vec::from_iter(outcome.steps().iter().map(|step| step.status())));
            if outcome.is_success() { Ok(()) } else { Err(Error::rejected("every step has to succeed")) }
        });
        let chat = planned(&planner, &store());
        chat.import(saved.clone()).await.unwrap();
        let stopped = if is_stored { chat.resume() } else { planner.resume(saved.clone()) }.await.unwrap_err();
        assert!(matches!(stopped.stop(), Stop::Unmet(_)), "{stopped:?}");
        assert_eq!(
            seen.lock().unwrap()[0],
            [Status::Done, Status::Done, Status::Failed, Status::NotRun, Status::NotRun]
        );
        assert!(text_of(&model.prompts()[0]).contains(r#""b" (note): {"success":true,"data":{"order":1}}"#));
        assert_eq!(bank.ran(), ["look 1"]);
    }
}

#[tokio::test]
async fn a_stored_plan_that_died_between_steps_runs_the_rest() {
    let steps = plan([("a", "note", order(1)), ("b", "note", json!({"order": 2, "memo": {"$from": "a/order"}}))]);
    let whole = Bank::default().planner(script().say(steps).say("Done."), Rules::new()).run("Go.").await.unwrap();
    let bank = Bank::default();
    let chat = planned(&bank.planner(script().say("Done."), Rules::new()), &store());
    chat.import(cut_after(whole.conversation(), 0, |entry| matches!(entry, Entry::CallEnded(_)))).await.unwrap();
    assert_eq!(chat.resume().await.unwrap().steps().len(), 2);
    assert_eq!(bank.ran(), ["note 2"]);
}

#[tokio::test]
async fn shortening_a_conversation_does_not_release_a_write_of_unknown_outcome() {
    let by_turn = script().call("note", order(13)).say("Unsure.");
    let by_plan = script().say(plan([("a", "look", order(13)), ("b", "note", order_from("a"))])).say("Unsure.");
    let bank = Bank::default();
    let by_turn = bank.agent(by_turn).run("Note.").await.unwrap().into_conversation();
    let by_plan = Bank::default().planner(by_plan, Rules::new()).run("Note.").await.unwrap().into_conversation();
    let by_crash = cut_after(&by_turn, 0, is_start);
    for mut conversation in [by_turn, by_plan, by_crash] {
        for turns in [0, 1, 1] {
            let model = script().call("note", order("13")).say("Still unsure.");
            let shortened: Conversation = serde_json::from_value(json!(conversation.last_turns(turns))).unwrap();
            conversation = bank.agent(model).run("Again.").continuing(shortened).await.unwrap().into_conversation();
        }
    }
    assert_eq!(bank.ran(), ["note 13"]);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_crash_left_is_settled_only_after_its_timeout() {
    let whole = Bank::default().agent(script().call("note", order(1)).say("Done.")).run("Go.").await.unwrap();
    for (settlement, runs) in [(Settlement::DidNotHappen, 1), (Settlement::Happened(json!("receipt 9")), 0)] {
        let (bank, model) = (Bank::default(), script().say("Unsure.").call("note", order(1)).say("Done."));
        let once = Rules::new().max_calls("note", 1).per_conversation();
        let chat = chat(&bank.agent(model.clone()).rules(once), &store());
        chat.import(cut_after(whole.conversation(), 0, is_start)).await.unwrap();
        sleep(secs(3600)).await;
        chat.resume().await.unwrap();
        let [unknown] = &chat.unknown_writes().await.unwrap()[..] else { panic!() };
        let early = chat.settle(&unknown.id, "support/7", settlement.clone()).await.unwrap_err();
        assert_eq!((early.kind(), early.retry_after()), (ErrorKind::Rejected, Some(secs(30))));

        sleep(secs(30)).await;
        chat.settle(&unknown.id, "support/7", settlement).await.unwrap();
        assert!(chat.unknown_writes().await.unwrap().is_empty());
        chat.run("Go on.").await.unwrap();
        assert_eq!((bank.ran().len(), last_prompt(&model).contains("receipt 9")), (runs, runs == 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_late_result_of_a_process_that_lost_its_lease_settles_its_write() {
    let (bank, store) = (Bank::default(), store());
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(25)));
    let (model, link) =
        (script().calls([("pay", order(1)), ("pay", order(2))]).say("Unsure.").say("It is paid."), Remote::to(&store));
    let agent = Agent::new(model.clone(), tools);
    let (first, ()) = join!(agent.conversation(&link, CUSTOMER, "ticket").run("Pay.").into_future(), async {
        sleep(secs(1)).await;
        link.set(Link::Down);
        assert_eq!(agent.recover(&store).await.unwrap(), 0, "its lease has not ended");
        sleep(secs(15)).await;
        assert_eq!(agent.recover(&store).await.unwrap(), 1);
        assert_eq!(chat(&agent, &store).unknown_writes().await.unwrap().len(), 1);
        link.set(Link::Up);
    });
    assert_eq!((first.unwrap().text(), bank.ran()), ("It is paid.", vec!["pay 1".into()]));
    assert!(chat(&agent, &store).unknown_writes().await.unwrap().is_empty());
    assert!(last_prompt(&model).contains(r#"is now known: {"success":true"#));
}

#[tokio::test]
async fn an_idempotency_record_gives_a_crashed_write_its_result() {
    let (bank, records) = (Bank::default(), IdempotencyLayer::new());
    let agent = |model, layer| Agent::new(model, bank.tools().layer(layer));
    let whole =
        chat(&agent(script().call("note", order(1)).say("Done."), records.clone()), &store()).run("Go.").await.unwrap();
    for (layer, expected) in [(records, "OK"), (IdempotencyLayer::new(), "OUTCOME_UNKNOWN")] {
        let chat = chat(&agent(script().say("Done."), layer), &store());
        chat.import(cut_after(whole.conversation(), 0, is_start)).await.unwrap();
        assert_eq!(codes(chat.resume().await.unwrap().conversation()), [expected]);
    }
    assert_eq!(bank.ran(), ["note 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_finishes_a_write_and_leaves_the_rest_to_another_process() {
    let (bank, store) = (Bank::default(), store());
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(2))).tool(bank.slow(
        "read",
        Effect::ReadOnly,
        secs(20),
    ));
    let model = script().calls([("pay", order(1)), ("read", order(1)), ("pay", order(2))]).say("Done.");
    let (old, new, start) =
        (Agent::new(model.clone(), tools.clone()), Agent::new(model, tools), tokio::time::Instant::now());
    let (stopped, ()) = join!(chat(&old, &store).run("Pay.").into_future(), async {
        sleep(secs(1)).await;
        old.shutdown().await;
    });
    assert!(matches!(stopped.unwrap_err().stop(), Stop::Interrupted));
    assert_eq!((start.elapsed(), codes(&chat(&new, &store).transcript().await.unwrap())), (secs(2), vec!["OK"]));
    assert_eq!((old.recover(&store).await.unwrap(), new.recover(&store).await.unwrap()), (0, 1));
    assert_eq!(codes(&chat(&new, &store).transcript().await.unwrap()), ["OK"; 3]);
    assert_eq!(bank.ran().iter().filter(|call| call.starts_with("pay")).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stored_run_goes_on_when_its_future_is_dropped() {
    let bank = Bank::default();
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(2)));
    let chat = chat(&Agent::new(script().call("pay", order(1)).call("pay", order(2)).say("Done."), tools), &store());
    tokio::time::timeout(secs(1), chat.run("Pay.")).await.unwrap_err();
    sleep(secs(10)).await;
    assert_eq!(codes(&chat.transcript().await.unwrap()), ["OK"; 2]);
}

#[tokio::test(start_paused = true)]
async fn recovery_takes_up_its_own_conversations_a_few_at_a_time_and_tries_again_after_an_outage() {
    let (store, counts) = (store(), Arc::new([0, 0, 1].map(AtomicUsize::new)));
    let shared = counts.clone();
    let model = tower::service_fn(move |_: Call<Prompt>| {
        let counts = shared.clone();
        async move {
            let [running, most, is_down] = &*counts;
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(secs(1)).await;
            running.fetch_sub(1, SeqCst);
            if is_down.load(SeqCst) == 1 {
                Err(Error::from(ErrorKind::Transient))
            } else {
                Ok(Reply::new(Turn::text("Hello.")))
            }
        }
    });
    let named = |name: &str| Agent::new(model.clone(), Tools::new()).named(name);
    for (name, number) in (0..250).map(|number| (if number < 230 { "support" } else { "sales" }, number)) {
        let stopped = named(name);
        stopped.shutdown().await;
        stopped.conversation(&store, format!("user/{number}"), "chat").run("Hi.").await.unwrap_err();
    }
    sleep(secs(5)).await;
    assert_eq!(named("support").recover(&store).concurrency(3).await.unwrap(), 230);
    sleep(secs(5)).await;
    assert_eq!((counts[1].load(SeqCst), store.interrupted().limit(1000).await.unwrap().len()), (3, 250));

    counts[2].store(0, SeqCst);
    let answered = Arc::new(AtomicUsize::new(0));
    let counter = answered.clone();
    let recovery = named("support").recover(&store).with(move |_, run| {
        let counter = counter.clone();
        async move { run.await.inspect(|_| _ = counter.fetch_add(1, SeqCst)) }
    });
    assert_eq!((recovery.await.unwrap(), answered.load(SeqCst)), (230, 230));
    assert_eq!(store.interrupted().await.unwrap().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn recovery_backs_off_from_a_run_that_keeps_failing_and_a_long_run_holds_up_no_other() {
    let (bank, store) = (Bank::default(), store());
    let model = (0..50).fold(script(), |model, _| model.fail(ErrorKind::Transient));
    let tools = Tools::new().tool(bank.slow("read", Effect::ReadOnly, secs(600)).timeout(secs(3600)));
    let models = [script().call("read", order(1)).say("Done."), model];
    let model = tower::service_fn(move |call: Call<Prompt>| {
        tower::ServiceExt::oneshot(models[usize::from(text_of(call.input()).starts_with("Fail"))].clone(), call)
    });
    let (agent, stopped) = (Agent::new(model.clone(), tools.clone()), Agent::new(model, tools));
    stopped.shutdown().await;
    stopped.conversation(&store, CUSTOMER, "long").run("Read.").await.unwrap_err();
    let recovering = tokio::spawn(agent.recover(&store).every(secs(5)).into_future());
    sleep(secs(20)).await;
    stopped.conversation(&store, CUSTOMER, "failing").run("Fail.").await.unwrap_err();
    let failing = agent.conversation(&store, CUSTOMER, "failing");
    for (wait, expected) in [(500, 7), (24 * 3600, 14)] {
        sleep(secs(wait)).await;
        let transcript = failing.transcript().await.unwrap();
        assert_eq!(transcript.entries().iter().filter(|entry| matches!(entry, Entry::RunEnded(_))).count(), expected);
    }
    agent.shutdown().await;
    assert_eq!(recovering.await.unwrap().unwrap(), 15);
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_hook_is_asked_about_a_crashed_write_once_that_can_no_longer_be_running() {
    let (bank, store, records) = (Bank::default(), store(), idempotency::MemoryStore::new());
    let (link, records_link) = (Remote::to(&store), crate::idempotency::fixture::Remote::to(&records));
    let pay = || bank.slow("pay", Effect::Writes, secs(3600)).timeout(secs(120));
    let dying = Agent::new(script().call("pay", order(1)), Tools::new().tool(pay().layer(records_link.layer())));
    let start = tokio::time::Instant::now();
    let asking = IdempotencyLayer::new().store(records).reconcile(move |_| async move {
        assert!(start.elapsed() >= secs(120));
        Ok(Settlement::Happened(json!("receipt 9")))
    });
    tokio::time::timeout(secs(1), dying.conversation(&link, CUSTOMER, "ticket").run("Pay.")).await.unwrap_err();
    link.set(Link::Down);
    records_link.set(crate::idempotency::fixture::Link::Down);

    let answer =
        chat(&Agent::new(script().say("Paid."), Tools::new().tool(pay().layer(asking))), &store).resume().await;
    assert!(answer.unwrap().conversation().results().next().unwrap().text().contains("receipt 9"));
    assert_eq!(bank.ran(), ["pay 1"]);
}

#[tokio::test]
async fn a_conversation_that_names_no_agent_is_left_to_its_host() {
    let (store, agent) = (store(), Bank::default().agent(script().say("Unsure.")));
    let turn = Turn::calls([tower_toolcall::plan::ToolCall::new("a", "note", order(1).to_string())]);
    chat(&agent, &store)
        .import(Conversation::from_iter([Entry::User("Note.".into()), Entry::Model(turn)]))
        .await
        .unwrap();
    assert!(store.interrupted().await.unwrap().is_empty());
    assert_eq!(codes(chat(&agent, &store).resume().await.unwrap().conversation()), ["OUTCOME_UNKNOWN"]);
}

#[tokio::test]
async fn a_shortened_run_gains_no_function_either() {
    let model = script().say("Hello.").call("look", order(1)).fail(ErrorKind::Transient).say("Done.");
    let (agent, reads) =
        (Bank::default().agent(model.clone()), |function: &tower_toolcall::Definition| function.name() == "look");
    let first = agent.run("Hi.").tools(reads).await.unwrap().into_conversation();
    let stopped = agent.run("Look.").tools(reads).continuing(first).await.unwrap_err().into_conversation();
    agent.resume(stopped.last_turns(1)).await.unwrap();
    assert_eq!(model.prompts()[3].tools.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_planner_that_is_dropped_while_its_hook_fails_still_ends() {
    let bank = Bank::default();
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(2)));
    let steps = plan([("a", "pay", order(1)), ("b", "pay", order(2))]);
    let (keep, kept) = tokio::sync::mpsc::unbounded_channel();
    let run = Planner::new(Agent::new(script().say(steps), tools.clone())).run("Pay.");
    tokio::time::timeout(secs(1), run.save_with(move |entry| std::future::ready(keep.send(entry)))).await.unwrap_err();
    drop(kept);
    tools.writes_finished().await;
    assert_eq!(bank.ran(), ["pay 1"]);
}
