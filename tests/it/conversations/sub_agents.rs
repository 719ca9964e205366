//! What an agent inside a function, or a reviewer, does to the run around it.

use serde_json::json;
use tokio::{join, time::sleep};
use tower::{ServiceExt, layer::util::Identity};
use tower_toolcall::{
    Agent, Call, Effect, Tool, Tools,
    agent::{Budget, Reviewer, Stop},
    model::{Conversation, Turn, Usage},
    plan::{Rules, ToolCall},
};

use super::fixture::*;
use crate::{agent::fixture::helper, support::definition};

fn task(text: &str) -> serde_json::Value {
    json!({"task": text})
}

fn costing(tokens: u64, mut turn: Turn) -> Turn {
    turn.usage = Usage::new(tokens, 0);
    turn
}

#[tokio::test]
async fn an_unknown_write_inside_makes_the_call_unknown_and_is_not_repeated_under_any_wording() {
    let bank = Bank::default();
    let inner = script().call("note", order(13)).say("All done!").call("note", order("13")).say("I could not.");
    let outer = script().call("helper", task("Note 13.")).call("helper", task("Note 13.")).say("Unsure.");
    let outer = outer.call("helper", task("Please note order 13.")).call("note", order(13)).say("Still unsure.");
    let chat = chat(&Agent::new(outer, bank.tools().tool(helper(inner.clone(), bank.tools()))), &store());
    assert_eq!(codes(chat.run("Go.").await.unwrap().conversation()), ["OUTCOME_UNKNOWN"; 2]);
    assert_eq!(codes(chat.run("Again.").await.unwrap().conversation())[2..], ["OK", "OUTCOME_UNKNOWN"]);
    let unknown = chat.unknown_writes().await.unwrap();
    assert_eq!(Vec::from_iter(unknown.iter().map(|write| &*write.function)), ["note", "helper"]);
    assert_eq!(bank.ran(), ["note 13"]);
    inner.assert_finished();
}

#[tokio::test]
async fn a_sub_agent_repeats_neither_an_unknown_write_of_its_parent_nor_one_that_waits() {
    let bank = Bank::default();
    let unguarded =
        Tools::new().tool(bank.function("note", Effect::Writes)).tool(bank.function("refund", Effect::Writes));
    let inner = script().call("note", order(13)).call("refund", order(7)).say("Neither ran.");
    let outer =
        script().call("note", order(13)).call("refund", order(7)).call("helper", task("Do both.")).say("It waits.");
    let chat = chat(&Agent::new(outer, bank.tools().tool(helper(inner.clone(), unguarded))), &store());
    waits(&chat, chat.run("Go.")).await;
    chat.run("Hurry.").await.unwrap();
    assert_eq!(codes(&inner.prompts()[2].conversation), ["OUTCOME_UNKNOWN", "APPROVAL_REQUIRED"]);
    assert_eq!(bank.ran(), ["note 13"]);
}

#[tokio::test]
async fn a_crash_inside_a_sub_agent_leaves_its_write_in_doubt_in_the_parents_conversation() {
    let tools =
        Bank::default().tools().tool(helper(script().call("note", order(1)).say("Done."), Bank::default().tools()));
    let whole = Agent::new(script().call("helper", task("Note 1.")).say("Done."), tools).run("Go.").await.unwrap();
    let bank = Bank::default();
    let agent = bank.agent(script().call("note", order(1)).say("Unsure."));
    let answer = agent.resume(cut_after(whole.conversation(), 1, is_start)).await.unwrap();
    assert_eq!((codes(answer.conversation()), bank.ran().len()), (vec!["OUTCOME_UNKNOWN"; 2], 0));
}

#[tokio::test(start_paused = true)]
async fn a_message_stops_the_writes_that_a_sub_agent_has_not_started() {
    let bank = Bank::default();
    let inner = script().call("pay", order(1)).call("pay", order(2)).say("I paid one.");
    let tools = Tools::new().tool(helper(inner, Tools::new().tool(bank.slow("pay", Effect::Writes, ms(300)))));
    let chat = chat(&Agent::new(script().call("helper", task("Pay both.")).say("Stopped."), tools), &store());
    let (ended, _) = join!(chat.run("Pay.").into_future(), async {
        sleep(ms(100)).await;
        chat.run("Stop!").await
    });
    assert_eq!((ended.unwrap().text(), bank.ran()), ("Stopped.", vec!["pay 1".into()]));
}

#[tokio::test]
async fn the_tokens_of_sub_agents_and_reviewers_count_in_the_run_and_towards_its_limit() {
    let looking = || costing(1_000_000, Turn::calls([ToolCall::new("a", "look", order(1).to_string())]));
    let (bank, inner) = (Bank::default(), script().turn(looking()).turn(looking()));
    let middle = helper(script().call("helper", task("Look.")), Tools::new().tool(helper(inner.clone(), bank.tools())));
    let by_helper = Agent::new(script().call("helper", task("Find out.")), Tools::new().tool(middle));
    let reviewer = Reviewer::new(script().turn(costing(1_000_000, Turn::text(r#"{"approved": true}"#))));
    let by_reviewer = bank.agent(script().call("look", order(1))).rules(Rules::new().review(reviewer));
    for agent in [by_helper, by_reviewer] {
        let chat = chat(&agent.budget(Budget::tokens(1000)), &store());
        for stopped in [chat.run("Go.").await.unwrap_err(), chat.resume().await.unwrap_err()] {
            assert!(matches!(stopped.stop(), Stop::TokenLimit), "{stopped:?}");
            assert_eq!(stopped.usage().total(), 1_000_000);
        }
    }
    assert_eq!(inner.prompts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_message_also_stops_a_sub_agent_that_runs_after_having_waited() {
    let bank = Bank::default();
    let inner = script().call("pay", order(1)).call("pay", order(2)).say("I paid one.");
    let helper = helper(inner, Tools::new().tool(bank.slow("pay", Effect::Writes, ms(300)))).needs_approval();
    let outer = script().call("helper", task("Pay both.")).say("It waits.").say("Stopped.");
    let chat = chat(&Agent::new(outer, Tools::new().tool(helper)), &store());
    waits(&chat, chat.run("Pay.")).await;
    chat.run("Well?").await.unwrap();
    let (ended, _) = join!(approved(&chat).await.into_future(), async {
        sleep(ms(100)).await;
        chat.run("Stop!").await
    });
    assert_eq!((ended.unwrap().text(), bank.ran()), ("Stopped.", vec!["pay 1".into()]));
}

#[tokio::test]
async fn an_agent_beneath_a_run_has_a_run_of_its_own_even_under_the_same_id() {
    let inner = script().say("Inner.");
    let agent = Agent::new(inner.clone(), Tools::new());
    let ask = Tool::from_fn(definition(Effect::ReadOnly), move |_, context| {
        let answer = agent.clone().oneshot(context.child(Conversation::from("Hi.")).with_id("same"));
        async move { Ok(answer.await?.data().text().to_owned()) }
    });
    let outer = Agent::new(script().call("probe", json!({})).say("Outer."), Tools::new().tool(ask));
    let run = outer.layer(Identity::new()).oneshot(Call::new(Conversation::from("Go.")).with_id("same"));
    let answer = run.await.unwrap().into_data();
    assert_eq!(codes(answer.conversation()), ["OK"]);
    assert_eq!((answer.text(), inner.prompts()[0].conversation.results().count()), ("Outer.", 0));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_stops_the_writes_that_a_sub_agent_has_not_started() {
    let (bank, store) = (Bank::default(), store());
    let inner = script().call("pay", order(1)).call("pay", order(2)).say("Order 2 is left.");
    let tools = Tools::new().tool(helper(inner, Tools::new().tool(bank.slow("pay", Effect::Writes, ms(300)))));
    let model = script().call("helper", task("Pay both.")).say("I paid one.");
    let (old, new) = (Agent::new(model.clone(), tools.clone()), Agent::new(model.clone(), tools));
    let (stopped, ()) = join!(chat(&old, &store).run("Pay.").into_future(), async {
        sleep(ms(100)).await;
        old.shutdown().await;
    });
    assert!(matches!(stopped.unwrap_err().stop(), Stop::Interrupted));
    assert_eq!((new.recover(&store).await.unwrap(), bank.ran()), (1, vec!["pay 1".into()]));
    assert!(last_prompt(&model).contains("Order 2 is left."));
    assert!(chat(&new, &store).unknown_writes().await.unwrap().is_empty());
}
