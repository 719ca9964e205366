//! Rare orders of events, each set up directly.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower::BoxError;
use tower_toolcall::{
    Agent, Definition, Effect, ErrorKind, Planner, Tool, Tools,
    agent::{Chat, Stop},
    conversation::{Append, ConversationId, ConversationStore, MemoryStore, Query, StoredEntry},
    layer::{TimeoutLayer, idempotency::Settlement},
    plan::{Decision, Dispatcher},
};
use tower_toolcall_test::ScriptedModel;

use crate::support::{Act, Upstream, after, definition, fail, ms, secs};

fn script() -> ScriptedModel {
    ScriptedModel::new()
}

fn one() -> Value {
    json!({"n": 1})
}

fn chat(agent: &Agent) -> Chat {
    agent.conversation(&MemoryStore::new(), "shop/ada", "ticket")
}

/// A function that takes this long.
fn pause(time: Duration, effect: Effect) -> Tool {
    let definition = Definition::new("pause", "Waits.", json!({"type": "object"})).with_effect(effect);
    Tool::from_fn(definition, move |_, _| async move {
        sleep(time).await;
        Ok("over")
    })
}

fn delegate(model: ScriptedModel, tools: Tools) -> Tool {
    Agent::new(model, tools).into_tool("delegate", "Has it done.", "Do it {how}.")
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_was_sent_before_its_write_was_settled_gets_that_result() {
    let upstream = Upstream::new([fail(ErrorKind::Timeout), Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes).needs_approval());
    let model = script().call("probe", one()).call("probe", one()).say("Done.").call("probe", one()).say("Again.");
    let chat = chat(&Agent::new(model, tools));
    let approve = async || {
        chat.decide(&chat.waiting().await.unwrap()[0].ticket, Decision::approve("support/7")).await.unwrap();
        chat.resume().await
    };
    chat.run("Do it.").await.unwrap_err();
    assert!(approve().await.unwrap_err().waiting()[0].may_repeat);
    let unknown = &chat.unknown_writes().await.unwrap()[0];
    chat.settle(&unknown.id, "operator", Settlement::Happened(json!("paid"))).await.unwrap();
    let answer = approve().await.unwrap();
    assert_eq!(answer.conversation().results().last().unwrap().text(), r#"{"success":true,"data":"paid"}"#);
    assert_eq!(upstream.runs(), 1);

    // Now the model knows, so the same call is for a second write.
    chat.run("Do it once more.").await.unwrap_err();
    approve().await.unwrap();
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_write_of_a_sub_agent_that_gave_no_answer_is_not_repeated() {
    let upstream = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes));
    let clerk = script().call("probe", one()).fail(ErrorKind::Transient).call("probe", one()).say("Done.");
    let model = script().call("delegate", json!({"how": "now"})).call("delegate", json!({"how": "please"}));
    let model = model.call("probe", one()).say("Done.");
    let answer = chat(&Agent::new(model, tools.clone().tool(delegate(clerk, tools)))).run("Do it.").await.unwrap();
    let successes: Vec<_> = answer.conversation().results().map(|result| result.envelope.is_success()).collect();
    assert_eq!((successes, upstream.runs()), (vec![false, true, true], 1));
}

#[tokio::test(start_paused = true)]
async fn a_sub_agent_whose_call_was_given_up_starts_no_more_writes() {
    let upstream = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes)).tool(pause(secs(5), Effect::Writes));
    let clerk = script().call("pause", json!({})).call("probe", one()).say("Done.");
    let model = script().call("delegate", json!({"how": "now"})).call("probe", one()).say("Done.");
    let turns = Dispatcher::new(tools.clone().tool(delegate(clerk, tools))).layer(TimeoutLayer::new(secs(1)));
    chat(&Agent::new(model, turns)).run("Do it.").await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_message_stops_the_writes_of_a_sub_agent_whose_call_had_waited() {
    let upstream = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes)).tool(pause(secs(5), Effect::ReadOnly));
    let clerk = script().call("pause", json!({})).call("probe", one()).say("It did not run.");
    let model = script().call("delegate", json!({"how": "now"})).say("It waits.").say("Stopped.");
    let chat = chat(&Agent::new(model, Tools::new().tool(delegate(clerk, tools).needs_approval())));
    chat.run("Do it.").await.unwrap_err();
    chat.run("Is anybody there?").await.unwrap();
    chat.decide(&chat.waiting().await.unwrap()[0].ticket, Decision::approve("support/7")).await.unwrap();
    let (_, answer) = tokio::join!(chat.resume(), async {
        sleep(secs(1)).await;
        chat.run("Never mind.").await
    });
    assert_eq!((answer.unwrap().text(), upstream.runs()), ("Stopped.", 0));
}

#[tokio::test(start_paused = true)]
async fn a_plan_whose_last_step_ends_after_a_message_and_a_cancellation_is_closed() {
    let (upstream, store) = (Upstream::new([after(secs(5), Act::Answer)]), MemoryStore::new());
    let plan = json!({"steps": [{"id": "a", "function": "probe", "arguments": one()}]});
    let planner =
        Planner::new(Agent::new(script().say(plan.to_string()), Tools::new().tool(upstream.tool(Effect::Writes))));
    let chat = planner.conversation(&store, "shop/ada", "ticket");
    let (first, ..) = tokio::join!(
        chat.run("Do it."),
        async {
            sleep(secs(1)).await;
            chat.run("Is anybody there?").await
        },
        async {
            sleep(secs(2)).await;
            chat.cancel().await.unwrap();
        },
    );
    assert!(matches!(first.unwrap_err().stop(), Stop::Cancelled));
    assert!(store.interrupted().await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_step_that_turns_out_to_be_a_call_that_has_waited_and_run_gets_its_result() {
    for (decision, ran) in [(Decision::approve("support/7"), 1), (Decision::edit("support/7", json!({"n": 3})), 3)] {
        let upstream = Upstream::new([Act::Answer]);
        let look = Tool::from_fn(definition(Effect::ReadOnly), |given, _| async { Ok(given) }).named("look");
        let tools = Tools::new().tool(look).tool(upstream.tool(Effect::Writes).needs_approval());
        let step = |id, function, n: Value| json!({"id": id, "function": function, "arguments": {"n": n}});
        let first = json!({"steps": [step("a", "probe", json!(1))]});
        let late = step("d", "probe", json!({"$from": "c/n"}));
        let second = json!({"steps": [step("b", "probe", json!(2)), step("c", "look", json!(1)), late]});
        let model = script().say(first.to_string()).say(second.to_string()).say("Done.");
        let chat = Planner::new(Agent::new(model, tools)).conversation(&MemoryStore::new(), "shop/ada", "ticket");
        chat.run("Do 1.").await.unwrap_err();
        chat.run("And 2.").await.unwrap_err();
        let waiting = chat.waiting().await.unwrap();
        chat.decide(&waiting[0].ticket, decision).await.unwrap();
        chat.resume().await.unwrap_err();
        chat.decide(&waiting[1].ticket, Decision::approve("support/7")).await.unwrap();
        let answer = chat.resume().await.unwrap();
        assert_eq!((answer.text(), upstream.runs()), ("Done.", 2));
        let late = answer.steps().iter().find(|step| step.id() == "d").unwrap();
        assert_eq!((late.is_reused(), late.arguments().as_value()), (true, Some(&json!({"n": ran}))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_its_deadline_cannot_be_settled_while_it_runs() {
    let tools = Tools::new().tool(pause(secs(5), Effect::Writes).timeout(secs(10)));
    let chat = chat(&Agent::new(script().call("pause", json!({})), tools));
    chat.run("Do it.").deadline(Instant::now() + secs(1)).await.unwrap_err();
    let unknown = &chat.unknown_writes().await.unwrap()[0];
    let early = chat.settle(&unknown.id, "operator", Settlement::DidNotHappen).await;
    assert_eq!(early.unwrap_err().kind(), ErrorKind::Rejected);
    sleep(secs(11)).await;
    assert!(chat.unknown_writes().await.unwrap().is_empty(), "its own end settles it");
}

#[derive(Clone, Default)]
struct WithoutLeases(MemoryStore);

impl ConversationStore for WithoutLeases {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        self.0.read(id, from).await
    }

    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        self.0.append(id, append).await
    }

    async fn lease(&self, _: &ConversationId, _: &str, _: Duration) -> Result<bool, BoxError> {
        Ok(true)
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        self.0.list(query).await
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        self.0.delete(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_loops_in_one_plan_neither_writes_with_a_result_that_was_not_recorded() {
    // The first loop is quicker at "a", which gives it 1, and the second at "b".
    let reads = Upstream::new([1, 5, 2, 3].map(|time| after(secs(time), Act::Answer)));
    let pay = Tool::from_fn(definition(Effect::Writes), |given, _| async { Ok(given) }).named("pay");
    let plan = json!({"steps": [
        {"id": "a", "function": "probe", "arguments": {"n": 1}},
        {"id": "b", "function": "probe", "arguments": {"n": 2}},
        {"id": "c", "function": "pay", "arguments": {"n": {"$from": "a"}}, "after": ["b"]},
    ]});
    let tools = Tools::new().tool(reads.tool(Effect::ReadOnly)).tool(pay);
    let planner = Planner::new(Agent::new(script().say(plan.to_string()).say("Done."), tools));
    let chat = planner.conversation(&WithoutLeases::default(), "shop/ada", "ticket");
    let (answer, _) = tokio::join!(chat.run("Pay."), async {
        sleep(ms(100)).await;
        chat.resume().await
    });
    let answer = answer.unwrap();
    let results: Vec<_> = answer.steps().iter().map(|step| step.envelope().result().unwrap().data().clone()).collect();
    assert_eq!(results, [json!(1), json!(4), json!({"n": 1})]);
}

#[tokio::test(start_paused = true)]
async fn of_two_loops_the_slower_leaves_alone_a_call_that_the_other_has_asked_about() {
    // The first loop takes 5 seconds to find that no approval is needed, and the second finds at once that one is.
    let (upstream, checks) = (Upstream::new([Act::Answer]), Upstream::new([after(secs(5), Act::Answer), Act::Answer]));
    let needs = move |_: Value, _| {
        let (is_first, check) = (checks.runs() == 0, checks.clone().play());
        async move { check.await.map(|_| !is_first) }
    };
    let tools = Tools::new().tool(upstream.tool(Effect::Writes).needs_approval_if(needs));
    let agent = Agent::new(script().call("probe", one()), tools);
    let chat = agent.conversation(&WithoutLeases::default(), "shop/ada", "ticket");
    let (first, _) = tokio::join!(chat.run("Pay."), async {
        sleep(ms(100)).await;
        chat.resume().await
    });
    assert!(matches!(first.unwrap_err().stop(), Stop::Waiting));
    assert_eq!((chat.waiting().await.unwrap().len(), upstream.runs()), (1, 0));
}
