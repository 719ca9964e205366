//! Requests that overlap. Of two that are joined, both read the conversation before either changes it.

use futures_util::FutureExt;
use tower_toolcall::{
    ErrorKind,
    conversation::{Conversation, ConversationStore, Entry},
    model::Turn,
};

use super::{
    approvals::{paying, ticket, trusting},
    *,
};

/// Between a request's first read and its run, the conversation is deleted and begun again with one exchange.
fn replacing(desk: &Desk) -> ChatUi {
    let (store, chat) = (desk.store.clone(), desk.chat());
    ChatUi::ai_sdk().prepare_run(move |run| {
        let entries = [Entry::User("Again.".into()), Entry::Model(Turn::text("Welcome."))];
        assert!(store.delete(chat.id()).now_or_never().unwrap().unwrap());
        chat.import(Conversation::from_iter(entries)).now_or_never().unwrap().unwrap();
        run
    })
}

#[tokio::test(start_paused = true)]
async fn two_messages_with_one_id_are_one_message_whatever_they_say() {
    let model = paying().say("Paid.");
    let ((desk, upstream), ui) = (Desk::writing(&model, Act::Answer), ChatUi::ai_sdk());

    let both = tokio::join!(desk.send(&ui, saying("m1", "Pay.")), desk.send(&ui, saying("m1", "Pay now.")));

    assert_eq!([texts(&both.0), texts(&both.1)], [["Paid."]; 2]);
    assert_eq!((desk.history(&ui).await.len(), upstream.runs()), (2, 1));
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn an_approval_that_loses_to_a_denial_is_told_the_outcome() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Not paid.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let reply = desk.history(&ui).await.remove(1);
    let decide = |is_approved| desk.send(&ui, deciding(&reply, &ticket(&asked), is_approved));

    let (denied, approved) = tokio::join!(decide(false), decide(true));

    for events in [denied, approved] {
        assert_eq!(only(&events, "tool-output-denied")["toolCallId"], "call-0");
        assert_eq!(texts(&events), ["Not paid."]);
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_is_answered_in_a_conversation_that_has_just_been_begun_again() {
    let desk = Desk::new(Agent::new(ScriptedModel::saying(["One.", "Two.", "Three."]), Tools::new()));
    for id in ["m1", "m2"] {
        desk.send(&ChatUi::ai_sdk(), saying(id, "Count.")).await;
    }

    assert_eq!(texts(&desk.send(&replacing(&desk), saying("m3", "Count.")).await), ["Three."]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_has_just_been_deleted_ends_in_an_error() {
    let desk = Desk::new(Agent::new(ScriptedModel::new().say("One.").fail(ErrorKind::UpstreamError), Tools::new()));
    for id in ["m1", "m2"] {
        desk.send(&ChatUi::ai_sdk(), saying(id, "Count.")).await;
    }

    let events = desk.send(&replacing(&desk), saying("m2", "Count.")).await;

    assert_eq!(only(&events, "error")["errorText"], "The reply is not complete (NOT_FOUND).");
}
