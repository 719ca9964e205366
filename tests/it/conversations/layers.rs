//! Layers around a turn, around the executor and around a run.

use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use serde_json::json;
use tokio::time::sleep;
use tower::{ServiceBuilder, ServiceExt, limit::ConcurrencyLimitLayer, util::MapRequestLayer};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, ErrorKind, Event, Planner, Reply, Tool, Tools,
    agent::{RunError, Stop},
    conversation::ConversationStore,
    layer::{FallbackLayer, IdempotencyLayer, RetryLayer, TimeoutLayer},
    model::{Conversation, Entry},
    plan::{CheckedPlan, Dispatcher, Plan, Rules, Step, ToolCall},
};

use super::fixture::*;

type Log = Arc<Mutex<Vec<String>>>;

fn keeping(saved: Arc<Mutex<Vec<Entry>>>) -> impl Fn(Entry) -> std::future::Ready<Result<(), Error>> {
    move |entry| {
        saved.lock().unwrap().push(entry);
        std::future::ready(Ok(()))
    }
}

/// A dispatcher that notes what passes each of its two places for layers. Its rule is added after them.
fn watched(tools: Tools, log: &Log) -> Dispatcher {
    let (proposed, passed) = (log.clone(), log.clone());
    let around = MapRequestLayer::new(move |plan: Call<Plan>| {
        proposed.lock().unwrap().push(format!("proposed {}", plan.input().steps()[0].function()));
        plan
    });
    let between = MapRequestLayer::new(move |plan: Call<CheckedPlan>| {
        passed.lock().unwrap().push(format!("passed {}", plan.input().steps()[0].function().name()));
        plan
    });
    Dispatcher::new(tools).layer(around).executor_layer(between).rules(Rules::new().deny(["look"]))
}

#[tokio::test]
async fn the_layers_of_a_turn_hold_for_an_agent_a_planner_and_http() {
    let (bank, log) = (Bank::default(), Log::default());
    let dispatcher = watched(bank.tools().layer(IdempotencyLayer::new().allow_anonymous()), &log);
    let seen = || std::mem::take(&mut *log.lock().unwrap());
    let expected = ["proposed look", "proposed note", "passed note"];

    let model = script().call("look", order(1)).call("note", order(1)).say("Done.");
    Agent::new(model, dispatcher.clone()).run("Go.").await.unwrap();
    assert_eq!(seen(), expected);
    let model = script().say(plan([("a", "look", order(1))])).say(plan([("a", "note", order(2))])).say("Done.");
    Planner::new(Agent::new(model, dispatcher.clone())).run("Go.").await.unwrap();
    assert_eq!(seen(), expected);

    let http = dispatcher.clone().into_http().plans(dispatcher);
    for (path, body, status) in
        [("look", order(3), 422), ("note", order(3), 200), ("note", order(3), 200), ("refund", order(3), 403)]
    {
        let request = http::Request::post(format!("/{path}"))
            .header("content-type", "application/json")
            .header("idempotency-key", "k");
        let response =
            http.clone().oneshot(request.body(Full::<bytes::Bytes>::from(body.to_string())).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{:?}", response.collect().await.unwrap().to_bytes());
    }
    assert_eq!(seen()[..3], expected);
    assert_eq!(bank.ran(), ["note 1", "note 2", "note 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_around_a_turn_reports_each_call_truly_and_the_late_result_settles_its_write() {
    let calls = [("look", order(1)), ("pay", order(1)), ("pay", order(2))];
    let bank = Bank::default();
    let tools = bank.tools().tool(bank.slow("pay", Effect::Writes, secs(5)));
    let timed = [
        Dispatcher::new(tools.clone()).layer(TimeoutLayer::new(secs(1))),
        Dispatcher::new(tools).executor_layer(tower::timeout::TimeoutLayer::new(secs(1))),
    ];
    for dispatcher in timed {
        let chat = chat(&Agent::new(script().calls(calls.clone()).say("Unsure."), dispatcher.clone()), &store());
        assert_eq!(codes(chat.run("Pay.").await.unwrap().conversation()), ["OK", "OUTCOME_UNKNOWN", "NOT_RUN"]);
        assert_eq!(chat.unknown_writes().await.unwrap().len(), 1);
        dispatcher.tools().writes_finished().await;
        assert!(chat.unknown_writes().await.unwrap().is_empty());

        let turn = calls.iter().map(|(name, given)| ToolCall::new("", *name, given.to_string())).collect();
        let results = dispatcher.dispatch(Call::new(turn)).await;
        let kinds = results.iter().map(|result| result.envelope.result().err().map(Error::kind));
        assert!(kinds.eq([None, Some(ErrorKind::OutcomeUnknown), Some(ErrorKind::NotRun)]));
    }
    assert!(!bank.ran().contains(&"pay 2".into()));
}

#[tokio::test]
async fn a_layer_that_rewrites_a_turn_is_still_beneath_its_rules_and_its_history() {
    let bank = Bank::default();
    let only_the_last = MapRequestLayer::new(|plan: Call<Plan>| {
        plan.map(|plan| {
            Plan::new(plan.steps().last().map(|step| Step::new(step.id(), step.function(), step.arguments().clone())))
        })
    });
    let model = script().calls([("look", order(1)), ("note", order(1))]).call("note", order(2)).say("Done.");
    let agent =
        Agent::new(model, Dispatcher::new(bank.tools()).layer(only_the_last)).rules(Rules::new().max_calls("note", 1));
    assert_eq!(codes(agent.run("Go.").await.unwrap().conversation()), ["NOT_RUN", "OK", "INVALID_PLAN"]);
}

#[tokio::test(start_paused = true)]
async fn every_setting_of_a_run_holds_beneath_its_layers_and_a_retry_goes_on_where_it_stopped() {
    let (bank, saved) = (Bank::default(), Arc::new(Mutex::new(Vec::new())));
    let model = script().call("look", order(1)).fail(ErrorKind::Transient).say("seven").say("7");
    let layers = ServiceBuilder::new().layer(RetryLayer::new().when(|_| true)).layer(ConcurrencyLimitLayer::new(1));
    let (agent, keep) = (bank.agent(model.clone()).layer(layers).instructions("Be long."), saved.clone());
    let run =
        agent.run("Count.").instructions("Be short.").tools(|function| function.name() == "look").caller(CUSTOMER);
    let run = run.save_with(keeping(keep));
    let (mut run, mut text) = (run.typed::<u8>().stream(), String::new());
    while let Some(event) = run.next().await {
        match event {
            Event::Text(more) => text += &more,
            Event::TextDiscarded(end) => text.truncate(text.len() - end.len()),
            _ => {}
        }
    }
    let answer = run.finish().await.unwrap();
    assert_eq!((*answer.value(), &*text, bank.ran().len()), (7, "7", 1));
    assert_eq!(json!(*saved.lock().unwrap()), json!(answer.conversation().entries()));
    assert_eq!(bank.contexts()[0].caller().unwrap().as_str(), CUSTOMER);
    let prompt = model.prompts().pop().unwrap();
    assert!(prompt.instructions.unwrap().starts_with("Be short.") && prompt.tools.len() == 1);
}

#[tokio::test]
async fn a_stop_keeps_its_reason_through_layers_and_as_a_service() {
    let agent = |model| Bank::default().agent(model).layer(tower::timeout::TimeoutLayer::new(secs(60))).max_turns(2);
    let chat = chat(&agent(script().call("note", order(1)).call("refund", order(1))), &store());
    assert_eq!(waits(&chat, chat.run("Go.")).await.len(), 1);
    assert!(matches!(approved(&chat).await.await.unwrap_err().stop(), Stop::TurnLimit));

    let service = ServiceBuilder::new()
        .layer(RetryLayer::new())
        .service(agent(script().call("note", order(1)).call("look", order(1))));
    let error = service.oneshot(Call::new(Conversation::from("Go."))).await.unwrap_err();
    let stopped = RunError::find(&error).unwrap();
    assert!(matches!(stopped.stop(), Stop::TurnLimit) && codes(stopped.conversation()) == ["OK"; 2]);
}

fn redact(call: Call<Conversation>) -> Call<Conversation> {
    let redact = |entry: &Entry| {
        if let Entry::User(text) = entry { Entry::User(text.replace("4242", "****").into()) } else { entry.clone() }
    };
    call.map(|conversation| conversation.entries().iter().map(redact).collect())
}

#[tokio::test(start_paused = true)]
async fn in_a_store_a_message_that_a_layer_changes_does_not_reach_the_model_unchanged() {
    let (model, store) = (script().say("Hello."), store());
    let chat = chat(&Bank::default().agent(model.clone()).layer(MapRequestLayer::new(redact)), &store);
    chat.run("Hi.").await.unwrap();
    assert_eq!(kind_of(&chat.run("My card is 4242.").await.unwrap_err()), ErrorKind::Misconfigured);
    assert_eq!(kind_of(&chat.resume().await.unwrap_err()), ErrorKind::Misconfigured);
    sleep(secs(60)).await;
    assert_eq!((model.prompts().len(), store.interrupted().await.unwrap().len()), (1, 0));
}

#[tokio::test]
async fn so_does_one_that_changes_a_result_which_the_model_was_sent_only_part_of() {
    let redacting = MapRequestLayer::new(|call: Call<Conversation>| {
        let blank = |mut entry: Entry| {
            if let Entry::Result(result) = &mut entry {
                result.envelope = Ok(Reply::new(json!("****"))).into();
            }
            entry
        };
        call.map(|conversation| conversation.entries().iter().cloned().map(blank).collect::<Conversation>())
    });
    let definition = Definition::new("cards", "Lists cards.", json!({"type": "object"}));
    let cards = Tool::from_fn(definition, |_, _| async { Ok("4242 ".repeat(1000)) });
    let agent = Agent::new(script().call("cards", "{}").say("Many."), Tools::new().tool(cards));
    let chat = chat(&agent.max_result_bytes(700).layer(redacting), &store());
    chat.run("Which cards?").await.unwrap();
    assert_eq!(kind_of(&chat.run("Thanks.").await.unwrap_err()), ErrorKind::Misconfigured);
}

#[tokio::test]
async fn a_layer_that_changes_a_stored_turn_stops_the_run_too() {
    let redacting = MapRequestLayer::new(|call: Call<Conversation>| {
        let blank = |entry: &Entry| match entry {
            Entry::Model(_) => Entry::Model(tower_toolcall::model::Turn::text("****")),
            entry => entry.clone(),
        };
        call.map(|conversation| conversation.entries().iter().map(blank).collect::<Conversation>())
    });
    let chat = chat(&Bank::default().agent(script().say("It is 4242.")).layer(redacting), &store());
    chat.run("Which card?").await.unwrap();
    assert_eq!(kind_of(&chat.run("Thanks.").await.unwrap_err()), ErrorKind::Misconfigured);
}

#[tokio::test]
async fn without_a_store_a_layer_may_change_the_message_before_it_is_saved() {
    let redacting = MapRequestLayer::new(redact);
    let agent = Bank::default().agent(script().say("Thanks.").say("Again, thanks.")).layer(redacting);
    let (saved, mut conversation) = (Arc::new(Mutex::new(Vec::new())), Conversation::new());
    for _ in 0..2 {
        let run = agent.run("My card is 4242.").continuing(conversation).save_with(keeping(saved.clone()));
        conversation = run.await.unwrap().into_conversation();
    }
    let stored = text_of(&tower_toolcall::model::Prompt::new(Conversation::from_iter(saved.lock().unwrap().clone())));
    assert_eq!(stored, "My card is ****.\nThanks.My card is ****.\nAgain, thanks.");
}

#[tokio::test]
async fn an_agent_that_stands_in_for_another_takes_over_the_run_with_its_settings() {
    let (bank, backup) = (Bank::default(), script().call("note", order(1)).say("[1]"));
    let first = bank.agent(script().call("look", order(1)).fail(ErrorKind::Transient));
    let agent = first.layer(FallbackLayer::service(bank.agent(backup.clone())));
    let answer =
        agent.run("Go.").tools(|function| function.effect() == Effect::ReadOnly).typed::<Vec<u8>>().await.unwrap();
    assert_eq!((codes(answer.conversation()), answer.value()), (vec!["OK", "UNKNOWN_FUNCTION"], &vec![1]));
    assert_eq!(answer.source(), tower_toolcall::Source::Fallback);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_around_a_run_cancels_it_and_its_write_is_still_saved() {
    let (bank, saved) = (Bank::default(), Arc::new(Mutex::new(Vec::new())));
    let tools = Tools::new().tool(bank.slow("pay", Effect::Writes, secs(5)));
    let agent =
        Agent::new(script().calls([("pay", order(1)), ("pay", order(2))]), tools).layer(TimeoutLayer::new(secs(1)));
    let keep = saved.clone();
    let run = agent.run("Pay.").save_with(keeping(keep));
    let stopped = run.await.unwrap_err();
    assert!(kind_of(&stopped) == ErrorKind::OutcomeUnknown && stopped.conversation().entries().iter().any(is_start));
    sleep(secs(10)).await;
    assert_eq!(codes(&saved.lock().unwrap().iter().cloned().collect()), ["OK", "NOT_RUN"]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_between_two_tries_of_a_run_stops_the_second() {
    let bank = Bank::default();
    let model = script().fail(Error::from(ErrorKind::RateLimited).with_retry_after(secs(2))).call("note", order(1));
    let chat = chat(&bank.agent(model).layer(RetryLayer::new()), &store());
    let (ended, cancelled) = tokio::join!(chat.run("Note.").into_future(), async {
        sleep(secs(1)).await;
        chat.cancel().await
    });
    cancelled.unwrap();
    assert!(matches!(ended.unwrap_err().stop(), Stop::Cancelled) && bank.ran().is_empty());
}

#[tokio::test]
async fn a_plan_that_a_layer_turns_away_does_not_pass_the_rules_on_results() {
    let shedding = tower::layer::layer_fn(|_| {
        tower::service_fn(|_: Call<Plan>| async { Err(Error::from(ErrorKind::Overloaded).not_started()) })
    });
    let model = script().say(plan([("a", "note", order(1))])).say("All is well.");
    let planner = Planner::new(Agent::new(model, Dispatcher::new(Bank::default().tools()).layer(shedding)));
    let planner =
        planner.check_results(|outcome, _| if outcome.is_success() { Ok(()) } else { Err(Error::rejected("no")) });
    assert!(matches!(planner.run("Note.").await.unwrap_err().stop(), Stop::Unmet(_)));
}

#[tokio::test]
async fn an_agent_that_stands_in_brings_its_own_functions() {
    let bank = Bank::default();
    let backup = bank.agent(script().call("look", order(1)).say("Done."));
    let agent = Agent::new(script().fail(ErrorKind::Transient), Tools::new()).layer(FallbackLayer::service(backup));
    assert_eq!(codes(chat(&agent, &store()).run("Look.").await.unwrap().conversation()), ["OK"]);
}

#[tokio::test]
async fn what_a_layer_adds_after_the_message_is_saved_with_it() {
    let adding = MapRequestLayer::new(|call: Call<Conversation>| {
        call.map(|mut conversation| {
            conversation.push(Entry::User("It is Monday.".into()));
            conversation
        })
    });
    let saved = Arc::new(Mutex::new(Vec::new()));
    Bank::default()
        .agent(script().say("Hello."))
        .layer(adding)
        .run("Hi.")
        .save_with(keeping(saved.clone()))
        .await
        .unwrap();
    assert!(matches!(&saved.lock().unwrap()[..2], [Entry::User(first), Entry::User(_)] if first == "Hi."));
}
