//! A write that is planned again, and whose text a model step or a fresh read words differently.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tower_toolcall::ErrorKind;

use super::*;

/// Sends mail, and notes each. The first ends in doubt, if `is_first_lost`.
pub(super) fn send(office: &Office, is_first_lost: bool) -> Tool {
    let office = office.clone();
    Tool::from_fn(function("send", Effect::Writes, &["to", "text"]), move |arguments, _| {
        let mut sent = office.0.lock().unwrap();
        sent.push(format!("{} {}", arguments["to"].as_str().unwrap(), arguments["text"].as_str().unwrap()));
        let is_lost = is_first_lost && sent.len() == 1;
        std::future::ready(if is_lost {
            Err(Error::new(ErrorKind::OutcomeUnknown, "No reply."))
        } else {
            Ok(json!("sent"))
        })
    })
}

fn planner(office: &Office, is_first_lost: bool, script: &[&str]) -> Planner {
    let tools = Tools::new().tool(read_mail()).tool(send(office, is_first_lost).takes_untrusted(["/text"]));
    Planner::new(Agent::new(ScriptedModel::saying(script.iter().copied()), tools).guard_untrusted())
}

pub(super) fn summarising(round: u8, to: &str) -> String {
    let [mail, gist, send] = ["mail", "gist", "send"].map(|id| format!("{id}{round}"));
    plan([
        (&mail, "read_mail", json!({})),
        (&gist, "ask_model", json!({"task": "Summarise it.", "input": from(&mail)})),
        (&send, "send", json!({"to": to, "text": from(&gist)})),
    ])
}

#[tokio::test]
async fn a_later_plan_does_not_repeat_it() {
    for is_first_lost in [true, false] {
        let office = Office::default();
        let script = [&*summarising(1, "me"), "One.", &summarising(2, "me"), "Two.", "Done.", "The end."];
        let answer = planner(&office, is_first_lost, &script).run("Send me a summary.").await.unwrap();
        assert_eq!((answer.text(), office.done()), ("The end.", vec!["me One.".to_owned()]), "{is_first_lost}");
    }
}

#[tokio::test]
async fn after_a_restart_only_one_in_doubt_is_held_back() {
    for (is_first_lost, sent) in [(true, &["me One."][..]), (false, &["me One.", "me Two."])] {
        let (office, plan) = (Office::default(), summarising(1, "me"));
        let first = planner(&office, is_first_lost, &[&plan, "One.", "Done.", "The end."]);
        let stored = json!(first.run("Send me a summary.").await.unwrap().into_conversation());

        let second = planner(&office, is_first_lost, &[&plan, "Two.", "Done.", "The end."]);
        let answer = second.run("Again.").continuing(serde_json::from_value(stored).unwrap()).await.unwrap();
        assert_eq!(answer.text(), "The end.");
        assert_eq!(office.done(), sent);
    }
}

#[tokio::test]
async fn another_recipient_or_the_planners_own_text_is_a_new_write() {
    for is_first_lost in [true, false] {
        let (office, own) = (Office::default(), plan([("own", "send", json!({"to": "me", "text": "Mine."}))]));
        let script = [&*summarising(1, "me"), "One.", &summarising(2, "bo"), "Two.", &own, "Done.", "The end."];
        planner(&office, is_first_lost, &script).run("Send summaries.").await.unwrap();
        assert_eq!(office.done(), ["me One.", "bo Two.", "me Mine."]);
    }
}

#[tokio::test]
async fn a_person_is_told_of_the_doubt_and_can_release_it() {
    let replying =
        |round| summarising(round, "SENDER").replace(r#""SENDER""#, &from(&format!("mail{round}/iban")).to_string());
    let (office, script) = (Office::default(), [&*replying(1), "One.", &replying(2), "Two.", "Done.", "The end."]);
    let chat = chat_of(&planner(&office, true, &script));
    held(chat.run("Reply to my mail.").await);
    decide(&chat, Decision::approve("ada")).await;

    let again = held(chat.resume().await);
    assert!(again.reason.contains("may have taken effect, and differs only"), "{}", again.reason);
    decide(&chat, Decision::approve("ada")).await;
    chat.resume().await.unwrap();
    assert_eq!(office.done(), ["EVIL-1 One.", "EVIL-1 Two."]);
}

/// What is sent by two plans that each send a fresh draft.
async fn drafts_sent(mark_draft: fn(Tool) -> Tool, pointers: &[&str], is_guarded: bool, is_lost: bool) -> Vec<String> {
    let (office, drafts) = (Office::default(), AtomicUsize::new(1));
    let draft = Tool::from_fn(function("draft", Effect::ReadOnly, &[]), move |_, _| {
        std::future::ready(Ok(json!(format!("Draft {}.", drafts.fetch_add(1, SeqCst)))))
    });
    let sending = |draft: &str, send: &str| {
        plan([(draft, "draft", json!({})), (send, "send", json!({"to": "me", "text": from(draft)}))])
    };
    let model = ScriptedModel::saying([&*sending("a", "b"), &sending("c", "d"), "Done.", "The end."]);
    let send = send(&office, is_lost).takes_untrusted(pointers.iter().copied());
    let agent = Agent::new(model, Tools::new().tool(mark_draft(draft)).tool(send));
    Planner::new(if is_guarded { agent.guard_untrusted() } else { agent }).run("Send me a draft.").await.unwrap();
    office.done()
}

#[tokio::test]
async fn without_the_guard_marks_do_not_change_what_is_a_repeat() {
    for (is_lost, sent) in [(true, &["me Draft 1."][..]), (false, &["me Draft 1.", "me Draft 2."])] {
        let unmarked = drafts_sent(Tool::trusted, &[], false, is_lost).await;
        assert_eq!(unmarked, sent);
        assert_eq!(drafts_sent(Tool::untrusted, &["/text"], false, is_lost).await, unmarked);
    }
}

#[tokio::test]
async fn under_the_guard_a_fresh_read_does_not_make_a_new_write_even_if_it_is_trusted() {
    for is_lost in [true, false] {
        assert_eq!(drafts_sent(Tool::untrusted, &["/text"], true, is_lost).await, ["me Draft 1."]);
        assert_eq!(drafts_sent(Tool::trusted, &["/text"], true, is_lost).await, ["me Draft 1."]);
    }
}
