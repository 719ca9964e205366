//! A message, a cancellation or a shutdown that meets a run in a wait: for a layer, a retry or a write.

use tokio::{join, time::sleep};
use tower::limit::ConcurrencyLimitLayer;
use tower_toolcall::{
    Agent, Call, Effect, Error, ErrorKind, Tools,
    agent::Stop,
    conversation::ConversationStore,
    layer::{FallbackLayer, IdempotencyLayer, RetryLayer, TimeoutLayer, idempotency::Settlement},
    model::Conversation,
    plan::Rules,
};

use super::fixture::*;
use crate::support::{Act, Upstream};

fn try_again_in(seconds: u64) -> Error {
    Error::from(ErrorKind::RateLimited).with_retry_after(secs(seconds))
}

fn paying(bank: &Bank, seconds: u64) -> Tools {
    Tools::new().tool(bank.slow("pay", Effect::Writes, secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn a_write_that_waits_to_be_retried_or_for_its_backup_does_not_start_after_a_message_or_a_cancellation() {
    for (is_cancelled, falls_back) in [(false, false), (true, false), (false, true)] {
        let backup = Upstream::new([Act::Answer]);
        let first = if falls_back {
            crate::support::after(secs(2), Act::Fail(try_again_in(1).nothing_written()))
        } else {
            Act::Fail(try_again_in(2).nothing_written())
        };
        let upstream = Upstream::new([first, Act::Answer]);
        let write = upstream.tool(Effect::Writes);
        let write = if falls_back {
            write.layer(FallbackLayer::service(backup.service()))
        } else {
            write.layer(RetryLayer::new())
        };
        let chat =
            chat(&Agent::new(script().call("probe", "{}").say("I did not."), Tools::new().tool(write)), &store());
        let _ = join!(chat.run("Pay.").into_future(), async {
            sleep(ms(1900)).await;
            if is_cancelled { chat.cancel().await.unwrap() } else { drop(chat.run("Never mind.").await.unwrap()) }
        });
        assert_eq!((upstream.runs(), backup.runs(), chat.unknown_writes().await.unwrap().len()), (1, 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_comes_first_even_while_a_layer_keeps_its_run_waiting() {
    let (bank, model) = (Bank::default(), script().calls([("pay", order(1)), ("pay", order(2))]).say("I paid one."));
    let chat = chat(&Agent::new(model, paying(&bank, 2)).layer(ConcurrencyLimitLayer::new(1)), &store());
    let (_, second) = join!(chat.run("Pay both.").into_future(), async {
        sleep(secs(1)).await;
        chat.run("Never mind.").await
    });
    assert_eq!((second.unwrap().text(), bank.ran()), ("I paid one.", vec!["pay 1".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_queued_behind_a_layer_can_be_cancelled() {
    let (bank, store) = (Bank::default(), store());
    let model = script().call("pay", order(1)).say("Paid.").call("pay", order(2));
    let agent = Agent::new(model, paying(&bank, 2)).layer(ConcurrencyLimitLayer::new(1));
    let (other, queued) = (agent.conversation(&store, CUSTOMER, "other"), chat(&agent, &store));
    let (_, stopped, ()) = join!(
        other.run("Pay.").into_future(),
        async {
            sleep(ms(100)).await;
            queued.run("Pay.").await
        },
        async {
            sleep(secs(1)).await;
            queued.cancel().await.unwrap();
        }
    );
    assert!(matches!(stopped.unwrap_err().stop(), Stop::Cancelled) && bank.ran() == ["pay 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_user_was_told_that_it_failed_is_not_recovered() {
    let refusing = tower::layer::layer_fn(|_| {
        tower::service_fn(|_: Call<Conversation>| async { Err(Error::from(ErrorKind::Overloaded).not_started()) })
    });
    let failing = (0..9).fold(script(), |model, _| model.fail(ErrorKind::Transient));
    for agent in
        [Bank::default().agent(script()).layer(refusing), Bank::default().agent(failing).layer(RetryLayer::new())]
    {
        let store = store();
        assert!(kind_of(&chat(&agent, &store).run("Pay.").await.unwrap_err()).is_retryable());
        sleep(secs(3600)).await;
        assert!(store.interrupted().await.unwrap().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_around_a_stored_run_says_that_it_goes_on() {
    let bank = Bank::default();
    let tools = bank.tools().tool(bank.slow("read", Effect::ReadOnly, secs(5)));
    let agent = Agent::new(script().call("read", order(1)).call("note", order(1)).say("Done."), tools);
    let chat = chat(&agent.layer(tower::timeout::TimeoutLayer::new(secs(1))), &store());
    assert_eq!(kind_of(&chat.run("Note.").await.unwrap_err()), ErrorKind::InProgress);
    sleep(secs(10)).await;
    assert_eq!(chat.resume().await.unwrap().text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_later_message_is_answered_with_its_own_extensions() {
    #[derive(Clone)]
    struct Admin;
    let only_admins =
        Rules::new().step(|step, context| match (step.function().effect(), context.extension::<Admin>()) {
            (Effect::Writes, None) => Err(Error::denied("only an admin may write")),
            _ => Ok(()),
        });
    let bank = Bank::default();
    let tools = bank.tools().tool(bank.slow("read", Effect::ReadOnly, secs(2)));
    let model = script().call("read", order(1)).call("note", order(1)).say("You may not.");
    let chat = chat(&Agent::new(model, tools).rules(only_admins), &store());
    let (first, second) = join!(chat.run("Read.").extension(Admin).into_future(), async {
        sleep(secs(1)).await;
        chat.run("Note.").await
    });
    assert_eq!([first.unwrap().text(), second.unwrap().text()], ["You may not."; 2]);
    assert_eq!(bank.ran(), ["read 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_run_is_cancelled_while_it_waits_its_turn_is_not_acted_on() {
    let (bank, store) = (Bank::default(), store());
    let agent = Agent::new(script().call("pay", order(1)).call("pay", order(2)), paying(&bank, 5));
    let chat = chat(&agent, &store);
    let (_, second) = join!(chat.run("Pay.").into_future(), async {
        sleep(secs(1)).await;
        chat.run("And the next.").cancel_on(sleep(secs(1))).await
    });
    assert!(matches!(second.unwrap_err().stop(), Stop::Cancelled));
    sleep(secs(60)).await;
    assert_eq!((agent.recover(&store).await.unwrap(), bank.ran().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_a_shutdown_meets_between_two_tries_is_recovered_and_goes_to_no_fallback() {
    let (bank, store, backup) = (Bank::default(), store(), script());
    let model = script().fail(try_again_in(2)).say("Hello.");
    let old =
        bank.agent(model.clone()).layer(RetryLayer::new()).layer(FallbackLayer::service(bank.agent(backup.clone())));
    let (stopped, ()) = join!(chat(&old, &store).run("Hi.").into_future(), async {
        sleep(secs(1)).await;
        old.shutdown().await;
    });
    assert!(matches!(stopped.unwrap_err().stop(), Stop::Interrupted) && backup.prompts().is_empty());
    sleep(secs(20)).await;
    assert_eq!(bank.agent(model.clone()).recover(&store).await.unwrap(), 1);
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlives_its_deadline_cannot_be_settled_meanwhile_and_a_shutdown_waits_for_its_outcome() {
    for by_layer in [false, true] {
        let (bank, start) = (Bank::default(), tokio::time::Instant::now());
        let turns = tower_toolcall::plan::Dispatcher::new(paying(&bank, 20));
        let turns = if by_layer { turns.layer(TimeoutLayer::new(secs(1))) } else { turns };
        let agent = Agent::new(script().call("pay", order(1)).say("Unsure."), turns);
        let chat = chat(&agent, &store());
        let _ = chat.run("Pay.").deadline(start + secs(if by_layer { 60 } else { 2 })).await;
        let [unknown] = &chat.unknown_writes().await.unwrap()[..] else { panic!() };
        assert_eq!(
            chat.settle(&unknown.id, "support/7", Settlement::DidNotHappen).await.unwrap_err().kind(),
            ErrorKind::Rejected
        );
        agent.shutdown().await;
        assert!(chat.unknown_writes().await.unwrap().is_empty() && start.elapsed() >= secs(20));
        let told = text_of(&tower_toolcall::model::Prompt::new(chat.transcript().await.unwrap()));
        assert!(told.contains(if by_layer { r#"known: {"success":true"# } else { "RESULT_LOST" }), "{told}");
    }
}

#[tokio::test]
async fn one_message_id_in_two_conversations_makes_two_writes() {
    let (bank, store) = (Bank::default(), store());
    let model = script().call("note", order(1)).say("Done.").call("note", order(1)).say("Done.");
    let agent = Agent::new(model, bank.tools().layer(IdempotencyLayer::new()));
    for name in ["first", "second"] {
        agent.conversation(&store, CUSTOMER, name).run("Note.").id("1").await.unwrap();
    }
    assert_eq!(bank.ran(), ["note 1", "note 1"]);
}

#[tokio::test]
async fn a_write_whose_result_is_lost_is_not_made_again() {
    let upstream = Upstream::new([Act::Fail(Error::from(ErrorKind::UpstreamError).after_write()), Act::Answer]);
    let model =
        script().call("probe", "{}").call("probe", "{}").say("It is done.").call("probe", "{}").say("It was done.");
    let chat = chat(&Agent::new(model, Tools::new().tool(upstream.tool(Effect::Writes))), &store());
    chat.run("Pay.").await.unwrap();
    assert_eq!(codes(chat.run("Pay!").await.unwrap().conversation()), ["RESULT_LOST"; 3]);
    assert_eq!((upstream.runs(), chat.unknown_writes().await.unwrap().len()), (1, 0));
}
