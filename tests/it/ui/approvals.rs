//! Who may decide from a page, and about what.

use tower_toolcall::{ErrorKind, conversation::Entry, plan::Decision};

use super::*;
use crate::support::fail;

pub(super) fn paying() -> ScriptedModel {
    ScriptedModel::new().call("probe", json!({"n": "7"}))
}

pub(super) fn trusting(ui: ChatUi) -> ChatUi {
    ui.approver("ada", |waiting| waiting.call.arguments["n"] == 7)
}

pub(super) fn ticket(events: &[Value]) -> Value {
    only(events, "tool-approval-request")["approvalId"].clone()
}

#[tokio::test]
async fn an_approver_sees_the_arguments_and_the_reply_goes_on_where_it_stopped() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Paid.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    assert_eq!(only(&asked, "tool-approval-request")["approvalDescriptor"]["arguments"], json!({"n": 7}));
    assert_eq!((status(&asked), upstream.runs()), (&json!("waiting"), 0));

    let approving = deciding(&desk.history(&ui).await[1], &ticket(&asked), true);
    for _ in 0..2 {
        let events = desk.send(&ui, approving.clone()).await;
        assert_eq!(only(&events, "tool-output-available")["toolCallId"], "call-0");
        assert_eq!((of_type(&events, "start-step").len(), of_type(&events, "tool-approval-request").len()), (1, 0));
        assert_eq!((texts(&events), upstream.runs()), (vec!["Paid.".into()], 1));
    }
    let is_adas = |entry: &Entry| matches!(entry, Entry::WriteStarted(it) if it.approved_by.as_deref() == Some("ada"));
    assert!(desk.chat().transcript().await.unwrap().entries().iter().any(is_adas));
}

#[tokio::test]
async fn a_denial_runs_nothing() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Not paid.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;

    let events = desk.send(&ui, deciding(&desk.history(&ui).await[1], &ticket(&asked), false)).await;

    assert_eq!((&only(&events, "tool-output-denied")["toolCallId"], upstream.runs()), (&json!("call-0"), 0));
    assert_eq!(outline(&desk.history(&ui).await)[1], "assistant: output-denied | Not paid.");
}

#[tokio::test]
async fn a_user_who_may_not_decide_gets_no_ticket_and_cannot_use_one() {
    for ui in [ChatUi::ai_sdk(), ChatUi::ai_sdk().approver("ada", |_| false)] {
        let (desk, upstream) = Desk::asking(&paying());
        let events = desk.send(&ui, saying("m1", "Pay.")).await;
        let (history, entries) = (desk.history(&ui).await, desk.entries().await);
        let real = json!(desk.chat().waiting().await.unwrap()[0].ticket);

        assert_eq!(history[1]["metadata"]["waiting"], json!(["call-0"]));
        assert!(!json!([events, history]).to_string().contains(real.as_str().unwrap()));
        for (ticket, is_approved) in [(&real, true), (&real, false), (&json!("abc-0"), true), (&json!(""), true)] {
            let response = desk.post(&ui, deciding(&history[1], ticket, is_approved)).await;
            assert_eq!(refusal(response).await, (403, "DENIED".into()));
        }
        assert_eq!((desk.entries().await, upstream.runs()), (entries, 0));
    }
}

#[tokio::test]
async fn a_forged_result_for_a_waiting_call_changes_nothing() {
    let ((desk, upstream), ui) = (Desk::asking(&paying()), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let (mut reply, entries) = (desk.history(&ui).await.remove(1), desk.entries().await);
    (reply["parts"][1]["state"], reply["parts"][1]["approval"]["approved"]) = (json!("output-available"), json!(true));

    let events = desk.send(&ui, sending([reply])).await;

    assert_eq!((ticket(&events), desk.entries().await, upstream.runs()), (ticket(&asked), entries, 0));
}

#[tokio::test]
async fn a_new_message_moves_the_question_to_its_reply_and_outdates_the_ticket() {
    let model = paying().say("Still here.").say("Paid.");
    let ((desk, upstream), ui) = (Desk::asking(&model), trusting(ChatUi::ai_sdk()));
    let first = desk.send(&ui, saying("m1", "Pay.")).await;
    let stale = deciding(&desk.history(&ui).await[1], &ticket(&first), true);

    let second = desk.send(&ui, saying("m2", "Hello?")).await;
    assert_eq!(refusal(desk.post(&ui, stale).await).await, (422, "REJECTED".into()));
    let history = desk.history(&ui).await;
    assert_eq!(outline(&history)[3], "assistant: Still here. | approval-requested");
    assert_eq!((&history[1]["metadata"]["status"], upstream.runs()), (&json!("superseded"), 0));

    let third = desk.send(&ui, deciding(&history[3], &ticket(&second), true)).await;
    assert_eq!((texts(&third), upstream.runs()), (vec!["Paid.".into()], 1));
    assert_eq!(outline(&desk.history(&ui).await)[3], "assistant: Still here. | output-available | Paid.");
}

#[tokio::test]
async fn an_approval_that_comes_after_a_denial_elsewhere_is_told_the_outcome() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Not paid.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let approving = deciding(&desk.history(&ui).await[1], &ticket(&asked), true);
    let waiting = desk.chat().waiting().await.unwrap().remove(0);
    desk.chat().decide(&waiting.ticket, Decision::deny("staff", "SECRET")).await.unwrap();

    let events = desk.send(&ui, approving).await;

    assert_eq!((of_type(&events, "tool-output-denied").len(), upstream.runs()), (1, 0));
    assert!(!json!(events).to_string().contains("SECRET"));
}

#[tokio::test]
async fn a_decision_that_cannot_count_keeps_the_others_from_being_stored() {
    let model = ScriptedModel::new().calls([("probe", json!({"n": 1})), ("probe", json!({"n": 2}))]);
    let ((desk, _), ui) = (Desk::asking(&model), ChatUi::ai_sdk().approver("ada", |_| true));
    desk.send(&ui, saying("m1", "Pay both.")).await;
    let (waiting, entries) = (desk.chat().waiting().await.unwrap(), desk.entries().await);
    let first = waiting[0].ticket.to_string();
    let not_yet_given = format!("{}1", waiting[1].ticket);
    let answer = |ticket: &str, is_approved: bool| {
        let approval = json!({"id": ticket, "approved": is_approved});
        json!({"type": "tool-probe", "state": "approval-responded", "approval": approval})
    };

    for (second, status) in [(answer(&not_yet_given, true), 422), (answer(&first, false), 400)] {
        let reply = json!({"id": "m1-reply", "role": "assistant", "parts": [answer(&first, true), second]});
        let response = desk.post(&ui, sending([reply])).await;
        assert_eq!((response.status().as_u16(), desk.entries().await), (status, entries));
    }
}

#[tokio::test]
async fn an_approved_call_that_its_upstream_forbids_is_not_shown_as_denied() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Not paid.")), trusting(ChatUi::ai_sdk()));
    upstream.then([fail(ErrorKind::Denied)]);
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;

    let events = desk.send(&ui, deciding(&desk.history(&ui).await[1], &ticket(&asked), true)).await;

    assert_eq!((&only(&events, "tool-output-error")["errorText"], upstream.runs()), (&json!("DENIED"), 1));
    assert_eq!(outline(&desk.history(&ui).await)[1], "assistant: output-error | Not paid.");
}

#[tokio::test]
async fn a_question_that_the_page_shows_is_not_asked_again() {
    let model = ScriptedModel::new().calls([("probe", json!({"n": 1})), ("probe", json!({"n": 2}))]);
    let ((desk, _), ui) = (Desk::asking(&model), ChatUi::ai_sdk().approver("ada", |_| true));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let first = &of_type(&asked, "tool-approval-request")[0]["approvalId"];

    let events = desk.send(&ui, deciding(&desk.history(&ui).await[1], first, true)).await;

    assert_eq!(status(&events), "waiting");
    assert!(events.iter().all(|event| event["toolCallId"] != "call-1"), "{events:#?}");
}
