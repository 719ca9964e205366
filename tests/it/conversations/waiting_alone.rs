//! A call that goes on waiting after a message is still bound by the turn or plan that it came from.

use tower_toolcall::{
    Agent, Error, ErrorKind,
    agent::{Chat, Stop},
    conversation::ConversationStore,
    plan::{Decision, Rules},
};

use super::fixture::*;

async fn wait_and_ask(chat: &Chat) {
    waits(chat, chat.run("Refund.")).await;
    chat.run("Is anybody there?").await.unwrap();
}

#[tokio::test]
async fn calls_of_one_turn_run_once_all_are_decided_and_none_after_one_has_failed() {
    let (bank, store) = (Bank::default(), store());
    let model = script().calls([("refund", order(13)), ("refund", order(2))]).say("They wait.").say("Sorry.");
    let chat = chat(&bank.agent(model.clone()), &store);
    wait_and_ask(&chat).await;
    chat.decide(&chat.waiting().await.unwrap()[1].ticket, approve()).await.unwrap();
    assert_eq!((waits(&chat, chat.resume()).await.len(), store.interrupted().await.unwrap().len()), (1, 0));
    approved(&chat).await.await.unwrap();
    assert!(bank.ran() == ["refund 13"] && last_prompt(&model).contains("another that was sent with it"));
}

#[tokio::test]
async fn a_denial_stops_the_rest_of_a_plan_and_not_the_approved_calls_of_a_turn() {
    for (is_plan, paid) in [(false, 1), (true, 0)] {
        let (bank, store) = (Bank::default(), store());
        let chat = match is_plan {
            true => planned(
                &bank.planner(
                    script().say(plan([("a", "refund", order(1)), ("b", "refund", order(2))])).say("Wait.").say("No."),
                    Rules::new(),
                ),
                &store,
            ),
            false => chat(
                &bank.agent(script().calls([("refund", order(1)), ("refund", order(2))]).say("Wait.").say("One.")),
                &store,
            ),
        };
        wait_and_ask(&chat).await;
        chat.decide(&chat.waiting().await.unwrap()[1].ticket, Decision::deny("support/7", "No.")).await.unwrap();
        approved(&chat).await.await.unwrap();
        assert_eq!(bank.ran().len(), paid);
    }
}

#[tokio::test]
async fn the_rules_on_results_see_a_step_that_had_waited() {
    let (bank, store) = (Bank::default(), store());
    let model = script().say(plan([("a", "refund", order(13))])).say("It waits.").say("All is paid.");
    let planner = bank.planner(model, Rules::new());
    let planner =
        planner.check_results(|outcome, _| if outcome.is_success() { Ok(()) } else { Err(Error::rejected("unpaid")) });
    let by_planner = planned(&planner, &store);
    wait_and_ask(&by_planner).await;
    assert_eq!(
        kind_of(&approved(&chat(&bank.agent(script()), &store)).await.await.unwrap_err()),
        ErrorKind::Misconfigured
    );
    assert!(matches!(by_planner.resume().await.unwrap_err().stop(), Stop::Unmet(_)));
}

#[tokio::test]
async fn it_is_checked_against_the_request_that_led_to_it_and_can_end_the_run() {
    let bank = Bank::default();
    let on_goal =
        Rules::new().plan(|plan, _| if plan.goal() == Some("Refund.") { Ok(()) } else { Err(Error::rejected("no")) });
    let tools = bank.tools().map(|tool| tool.ends_run());
    let chat = chat(&Agent::new(script().call("refund", order(1)).say("It waits."), tools).rules(on_goal), &store());
    wait_and_ask(&chat).await;
    assert_eq!(*approved(&chat).await.await.unwrap().result().unwrap().data(), order(1));
}

#[tokio::test(start_paused = true)]
async fn a_message_or_a_cancellation_that_comes_while_it_runs_comes_first() {
    for is_cancelled in [false, true] {
        let (bank, store) = (Bank::default(), store());
        let pay = bank.slow("pay", tower_toolcall::Effect::Writes, secs(2)).needs_approval().ends_run();
        let model = script().say(plan([("a", "pay", order(1))])).say("It waits.").say("It was paid already.");
        let chat =
            planned(&tower_toolcall::Planner::new(Agent::new(model, tower_toolcall::Tools::new().tool(pay))), &store);
        wait_and_ask(&chat).await;
        let (ended, ()) = tokio::join!(approved(&chat).await.into_future(), async {
            tokio::time::sleep(secs(1)).await;
            if is_cancelled { chat.cancel().await.unwrap() } else { drop(chat.run("Stop!").await) }
        });
        let ended = ended.map(|answer| answer.to_string()).map_err(|error| error.stop().code());
        assert_eq!(ended, if is_cancelled { Err("CANCELLED") } else { Ok("It was paid already.".into()) });
        assert!(store.interrupted().await.unwrap().is_empty());
    }
}
