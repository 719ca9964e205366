//! Requests that overlap. Of two that are joined, both read the conversation before either changes it.

use futures_util::FutureExt;
use tokio::time::sleep;
use tower::service_fn;
use tower_toolcall::{
    Call, Definition, Error, ErrorKind, Reply, Tool,
    conversation::{Conversation, ConversationStore, Entry},
    model::{Prompt, Turn},
    plan::{Decision, ToolCall},
};

use super::{
    approvals::{paying, ticket, trusting},
    *,
};
use crate::support::{ms, secs};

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

/// Three calls wait, and the model takes a second over each later text. A decision meanwhile makes it start again.
async fn three_waiting(ui: &ChatUi) -> Desk {
    let calls = ["a", "b", "c"].map(|id| ToolCall::new(id, id, "{}"));
    let model = service_fn(move |call: Call<Prompt>| {
        let calls = calls.clone();
        async move {
            if call.input().conversation.calls().count() == 0 {
                return Ok::<_, Error>(Reply::new(Turn::calls(calls)));
            }
            let text = format!("I have {} entries.", call.input().conversation.entries().len());
            call.stream_text(&text).await;
            sleep(secs(1)).await;
            Ok(Reply::new(Turn::text(text)))
        }
    });
    let write =
        |name| Tool::from_fn(Definition::new(name, "Writes.", json!({})), |_, _| async { Ok(()) }).needs_approval();
    let desk = Desk::new(Agent::new(model, Tools::from_iter(["a", "b", "c"].map(write))));
    desk.send(ui, saying("m1", "Go.")).await;
    desk
}

async fn deny_while_the_model_writes(desk: &Desk, calls: usize) {
    for _ in 0..calls {
        sleep(ms(900)).await;
        let ticket = desk.chat().waiting().await.unwrap()[0].ticket.clone();
        desk.chat().decide(&ticket, Decision::deny("bo", "No.")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn text_that_is_taken_back_does_not_take_a_call_with_it() {
    let ui = ChatUi::ai_sdk();
    let desk = three_waiting(&ui).await;
    let (events, ()) = tokio::join!(desk.send(&ui, saying("m2", "Hello?")), deny_while_the_model_writes(&desk, 3));

    // The client removes every part of its current step.
    let mut steps = vec![Vec::new()];
    for event in &events {
        match event["type"].as_str().unwrap() {
            "start-step" => steps.push(Vec::new()),
            "reset-step" => steps.last_mut().unwrap().clear(),
            "tool-input-available" => steps.last_mut().unwrap().push(event["toolName"].clone()),
            _ => {}
        }
    }
    assert_eq!(steps.concat(), ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn text_that_is_taken_back_does_not_resend_a_call_of_an_earlier_step() {
    let ui = ChatUi::ai_sdk().approver("ada", |_| true);
    let desk = three_waiting(&ui).await;
    let asked = desk.send(&ui, saying("m2", "Hello?")).await;
    let ticket = &of_type(&asked, "tool-approval-request")[0]["approvalId"];
    let denying = deciding(&desk.history(&ui).await[3], ticket, false);

    let (events, ()) = tokio::join!(desk.send(&ui, denying), deny_while_the_model_writes(&desk, 2));

    assert_eq!((of_type(&events, "reset-step").len(), of_type(&events, "tool-output-denied").len()), (2, 3));
}
