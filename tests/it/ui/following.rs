//! A page that is reloaded, is slow, or has left.

use std::time::Duration;

use tower::BoxError;
use tower_toolcall::{
    Error, ErrorKind,
    conversation::{Append, ConversationId, ConversationStore, Query, StoredEntry},
    layer::idempotency::Settlement,
    plan::Decision,
};

use super::{
    approvals::{paying, ticket, trusting},
    *,
};
use crate::support::{after, fail, ms, secs};

#[tokio::test(start_paused = true)]
async fn a_run_outlives_its_page_and_another_process_follows_it_past_a_stalled_reader() {
    let model = ScriptedModel::new().call("probe", "{}").say("It is paid.");
    let ((desk, upstream), ui) = (Desk::writing(&model, after(secs(5), Act::Answer)), ChatUi::ai_sdk());
    let elsewhere = Desk { store: desk.store.clone(), ..Desk::new(Agent::new(ScriptedModel::new(), Tools::new())) };
    let mut left = desk.post(&ui, saying("m1", "Pay.")).await;
    until(&mut left, "tool-input-available").await;
    drop(left);
    let stalled = ui.follow(desk.chat()).await;

    assert_eq!(elsewhere.history(&ui).await[1]["metadata"]["status"], "running");
    let followed = body_of(ui.clone().keep_alive(secs(1)).follow(elsewhere.chat()).await).await;

    assert!(followed.contains(": keep-alive"));
    for events in [parse(&followed), events(stalled).await] {
        assert_eq!(only(&events, "tool-output-available")["toolCallId"], "call-0");
        assert_eq!((texts(&events), status(&events)), (vec!["It is paid.".into()], &json!("done")));
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_sender_who_reads_nothing_holds_nothing_up_and_misses_nothing() {
    let (long, mut first) = ("word ".repeat(5000), tower_toolcall::model::Turn::text("Let me see."));
    first.calls.push(tower_toolcall::plan::ToolCall::new("a", "probe", "{}"));
    let (desk, _) = Desk::writing(&ScriptedModel::new().turn(first).say(&long), Act::Answer);

    let unread = desk.post(&ChatUi::ai_sdk(), saying("m1", "Pay.")).await;
    assert_eq!(desk.chat().resume().await.unwrap().text(), long);

    assert_eq!(texts(&events(unread).await), ["Let me see.", &long]);
}

#[tokio::test(start_paused = true)]
async fn a_follower_sees_the_outcome_when_staff_decide_and_recovery_goes_on() {
    let ((desk, _), ui) = (Desk::asking(&paying().say("Paid.")), ChatUi::ai_sdk().poll_interval(ms(50)));
    desk.send(&ui, saying("m1", "Pay.")).await;
    assert_eq!(status(&events(ui.follow(desk.chat()).await).await), "waiting");

    let ui = ui.follow_waiting_calls();
    let mut following = ui.follow(desk.chat()).await;
    assert_eq!(status(&until(&mut following, "message-metadata").await), "waiting");
    let staff = async {
        tokio::time::sleep(secs(60)).await;
        let waiting = desk.chat().waiting().await.unwrap().remove(0);
        desk.chat().decide(&waiting.ticket, Decision::approve("staff")).await.unwrap();
        tokio::time::sleep(secs(5)).await;
        desk.agent.recover(&desk.store).await.unwrap()
    };
    let (events, recovered) = tokio::join!(events(following), staff);

    assert_eq!((recovered, of_type(&events, "tool-output-available").len()), (1, 1));
    assert_eq!((texts(&events), status(&events)), (vec!["Paid.".into()], &json!("done")));
}

#[tokio::test(start_paused = true)]
async fn following_ends_at_its_limit_and_at_shutdown_and_claims_no_success() {
    let ((desk, _), ui) = (Desk::writing(&paying(), after(secs(5), Act::Answer)), ChatUi::ai_sdk());
    let mut sent = desk.post(&ui, saying("m1", "Pay.")).await;
    until(&mut sent, "tool-input-available").await;
    let last = |events: Vec<Value>| events.last().unwrap()["errorText"].clone();

    let limited = events(ui.clone().follow_for(secs(1)).follow(desk.chat()).await).await;
    assert_eq!(last(limited), "The reply is not complete (IN_PROGRESS).");

    let (followed, sent, ()) = tokio::join!(events(ui.follow(desk.chat()).await), events(sent), desk.agent.shutdown());
    assert_eq!(of_type(&sent, "tool-output-available").len(), 1);
    assert_eq!([last(followed), last(sent)], ["The reply is not complete (INTERRUPTED)."; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_overtaken_or_cancelled_says_so() {
    let model = paying().call("probe", "{}");
    let ((desk, _), ui) = (Desk::writing(&model, after(secs(5), Act::Answer)), ChatUi::ai_sdk());
    let mut first = desk.post(&ui, saying("m1", "Pay.")).await;
    until(&mut first, "tool-input-available").await;
    tokio::time::sleep(secs(1)).await;

    let mut second = desk.post(&ui, saying("m2", "And the other.")).await;
    let first = events(first).await;
    assert_eq!((status(&first), of_type(&first, "tool-output-available").len()), (&json!("superseded"), 1));

    until(&mut second, "tool-input-available").await;
    desk.chat().cancel().await.unwrap();
    assert_eq!(status(&events(second).await), "cancelled");
}

#[tokio::test]
async fn a_write_that_is_settled_later_shows_its_true_outcome() {
    let (desk, _) = Desk::writing(&paying().say("I cannot tell."), fail(ErrorKind::OutcomeUnknown));
    let ui = ChatUi::ai_sdk();
    let events = desk.send(&ui, saying("m1", "Pay.")).await;
    assert_eq!(only(&events, "tool-output-error")["errorText"], "OUTCOME_UNKNOWN");

    let write = desk.chat().unknown_writes().await.unwrap().remove(0);
    desk.chat().settle(&write.id, "staff", Settlement::Happened(json!(1))).await.unwrap();

    let history = desk.history(&ui).await;
    assert_eq!(outline(&history), ["user: Pay.", "assistant: output-available | I cannot tell."]);
    assert_eq!(history[1]["metadata"]["status"], "done");
}

#[tokio::test(start_paused = true)]
async fn a_failed_reply_that_no_recovery_takes_up_does_not_stay_running() {
    let down = || Error::from(ErrorKind::Transient);
    let model = ScriptedModel::new().fail(down()).fail(down());
    let (desk, ui) = (Desk::new(Agent::new(model, Tools::new())), ChatUi::ai_sdk());
    for _ in ["sent", "sent again"] {
        assert_eq!(status(&desk.send(&ui, saying("m1", "Hi.")).await), "failed");
    }
    assert_eq!(desk.history(&ui).await[1]["metadata"]["status"], "running");

    let followed = events(ui.follow(desk.chat()).await).await;

    assert_eq!(only(&followed, "error")["errorText"], "The reply is not complete (TRANSIENT).");
    assert_eq!(desk.history(&ui).await[1]["metadata"]["status"], "failed");
}

/// Stores an append at once, and says so a second later.
#[derive(Clone)]
struct SlowToConfirm(MemoryStore);

impl ConversationStore for SlowToConfirm {
    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        let is_stored = self.0.append(id, append).await;
        tokio::time::sleep(secs(1)).await;
        is_stored
    }

    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        self.0.read(id, from).await
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        self.0.list(query).await
    }

    async fn lease(&self, id: &ConversationId, owner: &str, time: Duration) -> Result<bool, BoxError> {
        self.0.lease(id, owner, time).await
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        self.0.delete(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_acted_on_though_its_page_leaves_while_it_is_stored() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Paid.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let approving = request(deciding(&desk.history(&ui).await[1], &ticket(&asked), true));
    let store = SlowToConfirm(desk.store.clone());

    let responding = ui.respond(approving, |id| desk.agent.conversation(&store, ADA, id));
    assert!(tokio::time::timeout(ms(500), responding).await.is_err());

    assert_eq!((status(&events(ui.follow(desk.chat()).await).await), upstream.runs()), (&json!("done"), 1));
}

#[tokio::test(start_paused = true)]
async fn repeats_of_a_request_leave_nothing_waiting_behind_its_run() {
    let model = ScriptedModel::new().call("probe", "{}").say("It is paid.");
    let ((desk, _), ui) = (Desk::writing(&model, after(secs(5), Act::Answer)), ChatUi::ai_sdk());
    let mut first = desk.post(&ui, saying("m1", "Pay.")).await;
    until(&mut first, "tool-input-available").await;
    let tasks = async || {
        tokio::time::sleep(secs(1)).await;
        tokio::runtime::Handle::current().metrics().num_alive_tasks()
    };
    let before = tasks().await;

    for _ in 0..10 {
        drop(desk.post(&ui, saying("m1", "Pay.")).await);
    }

    assert_eq!(tasks().await, before);
    assert_eq!(texts(&desk.send(&ui, saying("m1", "Pay.")).await), ["It is paid."]);
}
