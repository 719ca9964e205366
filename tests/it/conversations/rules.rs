//! Rules from several places, and over several runs.

use serde_json::Value;
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Effect, Error, ErrorKind, Planner, Tool,
    agent::{Budget, Stop},
    model::{Conversation, Turn, Usage},
    plan::{Dispatcher, Executor, Rules, ValidatePlanLayer},
};

use super::fixture::*;
use crate::support::{Upstream, definition, fail};

#[tokio::test]
async fn rules_add_up_wherever_they_are_set_and_keep_their_own_leniency() {
    let bank = Bank::default();
    let checks = ValidatePlanLayer::new(bank.tools()).rules(Rules::new().max_calls("look", 1));
    let dispatcher = Dispatcher::from_parts(checks, Executor::new()).rules(Rules::new().deny(["note"]));
    let model = script().call("note", order(1)).call("look", order(1)).call("look", order(2)).say("Done.");
    let agent =
        Agent::new(model, dispatcher).rules(Rules::new().max_steps(4)).rules(Rules::new().max_steps(0).lenient());
    assert_eq!(codes(agent.run("Go.").await.unwrap().conversation()), ["INVALID_PLAN", "OK", "INVALID_PLAN"]);
}

#[tokio::test]
async fn a_call_in_an_earlier_run_counts_as_having_come_before() {
    let (bank, before) = (Bank::default(), Rules::new().before("look", "note"));
    let model =
        script().call("note", order(1)).call("look", order(1)).say("Shall I?").call("note", order(1)).say("Done.");
    let agent = bank.agent(model).rules(before.clone());
    let asked = agent.run("Note.").await.unwrap().into_conversation();
    let answer = agent.run("Yes.").continuing(asked.clone()).await.unwrap();
    assert_eq!(codes(answer.conversation()), ["INVALID_PLAN", "OK", "OK"]);

    let planner = Planner::new(bank.agent(script().say(plan([("a", "note", order(2))])).say("Done.")).rules(before));
    planner.run("Yes.").continuing(asked).await.unwrap();
    assert_eq!(bank.ran(), ["look 1", "note 1", "note 2"]);
}

#[tokio::test]
async fn counts_and_sums_hold_for_a_run_or_the_conversation_and_survive_a_resume() {
    let budget = Rules::new().plan(|plan, _| {
        let total: u64 = plan.arguments::<Value>("note")?.iter().filter_map(|note| note["order"].as_u64()).sum();
        if total > 3 { Err(Error::rejected("too much")) } else { Ok(()) }
    });
    for rules in [Rules::new().max_steps(1), Rules::new().max_calls("note", 1), budget] {
        for (rules, in_next_run) in [(rules.clone(), "OK"), (rules.per_conversation(), "INVALID_PLAN")] {
            let model = script().call("note", order("2")).fail(ErrorKind::Transient).call("note", order(3)).say("No.");
            let chat = chat(&Bank::default().agent(model.call("note", order(3)).say("Done.")).rules(rules), &store());
            chat.run("Note.").await.unwrap_err();
            chat.resume().await.unwrap();
            assert_eq!(codes(chat.run("Again.").await.unwrap().conversation()), ["OK", "INVALID_PLAN", in_next_run]);
        }
    }
}

#[tokio::test]
async fn a_resume_after_a_limit_grants_turns_anew_but_not_tokens() {
    let costly = |number| {
        let mut turn = Turn::calls([tower_toolcall::plan::ToolCall::new("", "look", order(number).to_string())]);
        turn.usage = Usage::new(100, 0);
        turn
    };
    let model = tower_toolcall_test::ScriptedModel::from_iter((0..5).map(costly));
    let agent = Bank::default().agent(model.clone()).max_turns(3).budget(Budget::tokens(500));
    let (mut conversation, mut stops) = (Conversation::from("Go."), Vec::new());
    for _ in 0..3 {
        let stopped = agent.resume(conversation).await.unwrap_err();
        stops.push(stopped.stop().clone());
        conversation = stopped.into_conversation();
    }
    assert!(matches!(stops[..], [Stop::TurnLimit, Stop::TokenLimit, Stop::TokenLimit]), "{stops:?}");
    model.assert_finished();
}

#[tokio::test]
async fn a_rule_counts_an_idempotent_write_whose_child_was_refused() {
    let child = Upstream::new([fail(ErrorKind::NotFound)]).tool(Effect::Writes);
    let parent = Tool::from_fn(definition(Effect::Idempotent), move |arguments, context| {
        let reply = child.clone().oneshot(context.child(arguments.into()));
        async { reply.await.map(drop).map_err(|_| Error::from(ErrorKind::Transient)) }
    });
    let (bank, model) = (Bank::default(), script().call("probe", "{}").call("note", order(1)).say("Done."));
    let one_write =
        Rules::new().plan(|plan, _| if plan.steps().len() > 1 { Err(Error::rejected("one write")) } else { Ok(()) });
    let answer = Agent::new(model, bank.tools().tool(parent)).rules(one_write).run("Go.").await.unwrap();
    assert_eq!(codes(answer.conversation()), ["TRANSIENT", "INVALID_PLAN"]);
}
