//! Whose a conversation is, and what a failing store does to a run.

use tokio::{join, time::sleep};
use tower_toolcall::{
    Agent, Effect, ErrorKind, Tools,
    agent::Stop,
    conversation::{ConversationId, ConversationStore},
    model::Entry,
};

use super::fixture::*;

#[tokio::test]
async fn to_another_caller_a_conversation_does_not_exist() {
    let (bank, store, model) = (Bank::default(), store(), script().call("refund", order(7)).say("Hello."));
    let agent = bank.agent(model.clone());
    let (own, other) = (chat(&agent, &store), agent.conversation(&store, "shop/43", "ticket"));
    let ticket = waits(&own, own.run("Refund order 7.")).await.remove(0).ticket;
    let errors = [other.decide(&ticket, approve()).await, other.cancel().await, other.transcript().await.map(drop)];
    assert_eq!(errors.map(|error| error.unwrap_err().kind()), [ErrorKind::NotFound; 3]);
    assert_eq!(kind_of(&other.resume().await.unwrap_err()), ErrorKind::NotFound);
    assert!(store.waiting().caller("shop/43").await.unwrap().is_empty());

    other.run("Hi.").await.unwrap();
    assert_eq!(last_prompt(&model), "Hi.\n");
    assert_eq!(other.decide(&ticket, approve()).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(*store.conversations("shop/43").await.unwrap(), [ConversationId::new("shop/43", "ticket")]);
}

#[tokio::test]
async fn the_inbox_comes_in_pages() {
    let (bank, store) = (Bank::default(), store());
    for name in 0..7 {
        let agent = bank.agent(script().calls([("refund", order(name)), ("refund", order(name + 100))]));
        agent.conversation(&store, CUSTOMER, name.to_string()).run("Refund.").await.unwrap_err();
    }
    let mut page = store.waiting().limit(3).await.unwrap();
    let mut sizes = vec![page.len()];
    while let Some(last) = page.next() {
        page = store.waiting().limit(3).after(last.clone()).await.unwrap();
        sizes.push(page.len());
    }
    assert_eq!((sizes, page[0].conversation.name()), (vec![6, 6, 2], "6"));
}

#[tokio::test(start_paused = true)]
async fn an_append_whose_reply_was_lost_is_not_made_twice() {
    let (bank, link) = (Bank::default(), Remote::to(&store()));
    link.set(Link::LosesReplies);
    let chat = bank.agent(script().call("refund", order(1)).say("Done.")).conversation(&link, CUSTOMER, "ticket");
    waits(&chat, chat.run("Refund.")).await;
    let answer = approved(&chat).await.await.unwrap();
    let messages = answer.conversation().entries().iter().filter(|entry| matches!(entry, Entry::User(_))).count();
    assert_eq!((messages, codes(answer.conversation()), bank.ran().len()), (1, vec!["OK"], 1));
}

#[tokio::test(start_paused = true)]
async fn no_write_starts_while_the_store_is_down_and_a_result_waits_for_it() {
    for (outage, is_answered) in [(120, true), (3600, false)] {
        let (bank, store) = (Bank::default(), store());
        let (tools, link) = (Tools::new().tool(bank.slow("pay", Effect::Writes, secs(2))), Remote::to(&store));
        let agent = Agent::new(script().calls([("pay", order(1)), ("pay", order(2))]).say("Done."), tools);
        let (ended, ()) = join!(agent.conversation(&link, CUSTOMER, "ticket").run("Pay.").into_future(), async {
            sleep(secs(1)).await;
            link.set(Link::Down);
            sleep(secs(outage)).await;
            assert_eq!(bank.ran(), ["pay 1"]);
            link.set(Link::Up);
        });
        assert_eq!(ended.as_ref().err().map(|error| error.stop().code()), (!is_answered).then_some("NOT_SAVED"));
        let expected = if is_answered { ["OK", "OK"] } else { ["OUTCOME_UNKNOWN", "NOT_RUN"] };
        assert_eq!(codes(chat(&agent, &store).resume().await.unwrap().conversation()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_adds_nothing_to_a_conversation_that_was_deleted_and_begun_again() {
    let (bank, store) = (Bank::default(), store());
    let tools = bank.tools().tool(bank.slow("read", Effect::ReadOnly, ms(500)));
    let old = chat(&Agent::new(script().call("read", order(1)).call("note", order(1)), tools), &store);
    let new = chat(&bank.agent(script().say("Hello.")), &store);
    let (stopped, ()) = join!(old.run("Note.").into_future(), async {
        sleep(ms(100)).await;
        assert!(store.delete(old.id()).await.unwrap());
        new.run("Hi.").await.unwrap();
    });
    assert!(matches!(stopped.unwrap_err().stop(), Stop::NotSaved(error) if error.kind() == ErrorKind::NotFound));
    assert_eq!((bank.ran(), new.transcript().await.unwrap().messages().len()), (vec!["read 1".into()], 2));
}

#[tokio::test]
async fn a_stored_run_refuses_settings_that_would_keep_it_in_two_places() {
    let chat = chat(&Bank::default().agent(script()), &store());
    let saving = chat.run("Hi.").save_with(|_| async { Ok::<_, std::io::Error>(()) });
    for run in [saving, chat.run("Hi.").continuing("Earlier.".into())] {
        assert_eq!(kind_of(&run.await.unwrap_err()), ErrorKind::Misconfigured);
    }
    assert_eq!(chat.transcript().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn another_callers_transcript_cannot_be_imported() {
    let agent = Bank::default().agent(script().call("refund", order(7)));
    let waiting = agent.run("Refund.").caller("shop/43").await.unwrap_err().into_conversation();
    assert_eq!(chat(&agent, &store()).import(waiting).await.unwrap_err().kind(), ErrorKind::Denied);
}
