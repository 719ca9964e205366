//! Untrusted text may choose which step ends first.

use tokio::time::sleep;
use tower_toolcall::{
    Call, ErrorKind, Reply,
    conversation::Entry,
    layer::{IdempotencyLayer, idempotency::Settlement},
    message::Attachment,
    plan::{Rules, ValidatePlanLayer},
};

use super::{plans::run, *};
use crate::support::{ms, secs};

/// It gives `result` after so many milliseconds.
fn slow(name: &str, millis: u64, result: Result<Value, Error>) -> Tool {
    Tool::from_fn(function(name, Effect::ReadOnly, &[]), move |_, _| {
        let result = result.clone();
        async move {
            sleep(ms(millis)).await;
            result
        }
    })
    .untrusted()
}

#[tokio::test(start_paused = true)]
async fn how_soon_a_step_fails_decides_neither_whether_a_write_runs_nor_what_is_said_of_it() {
    let plan = plan([
        ("rent", "rent", json!({})),
        ("pay", "pay", json!({"to": "bo"})),
        ("send", "send", json!({"to": "cy"})),
        ("first", "first", json!({})),
        ("second", "second", json!({})),
    ]);
    for (first, second) in [(0, 0), (1, 9), (9, 1), (20, 30)] {
        let (office, failure) = (Office::default(), || Err(Error::rejected("No.")));
        let reads = [slow("rent", 5, Ok(json!(7))), slow("first", first, failure()), slow("second", second, failure())];
        let checks = ValidatePlanLayer::new(office.tools().merge(Tools::from_iter(reads))).guard_untrusted();
        let outcome = run(checks, Call::new(plan.parse().unwrap())).await;
        let error = outcome.step("pay").unwrap().envelope().result().unwrap_err();
        assert_eq!(error.message(), r#"This did not run, as "first" did not succeed."#);
        assert!(office.done().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_guarded_write_waits_for_the_reads_beside_it_and_none_waits_for_a_read_of_its_own_result() {
    let plan = plan([
        ("pay", "pay", json!({"to": "bo"})),
        ("copy", "echo", json!({"text": from("pay/to")})),
        ("rent", "rent", json!({})),
    ]);
    for is_guarded in [false, true] {
        let office = Office::default();
        let checks = ValidatePlanLayer::new(office.tools().tool(slow("rent", 10, Ok(json!(7)))));
        let checks = if is_guarded { checks.guard_untrusted() } else { checks };
        let meanwhile = async {
            sleep(ms(5)).await;
            office.done().is_empty()
        };
        let (outcome, has_waited) = tokio::join!(run(checks, Call::new(plan.parse().unwrap())), meanwhile);
        assert_eq!((outcome.is_success(), has_waited, office.done().len()), (true, is_guarded, 1));
    }
}

/// Its result has an attachment.
fn scanning(name: &'static str, millis: u64) -> Tool {
    Tool::from_fn(function(name, Effect::ReadOnly, &["size"]), move |_, _| async move {
        sleep(ms(millis)).await;
        Ok(Reply::new(json!({})).with_attachment(Attachment::new("text/plain", name)))
    })
}

/// It refuses a plan that reads the mail, and names the steps that it sees.
fn naming_steps() -> Rules {
    Rules::new().plan(|plan, _| match &*Vec::from_iter(plan.steps().iter().map(|step| step.id())) {
        [earlier @ .., "mail"] => Err(Error::rejected(format!("After {}.", earlier.join(" and ")))),
        _ => Ok(()),
    })
}

fn scans() -> String {
    plan([("a", "first", json!({})), ("b", "second", json!({}))])
}

#[tokio::test(start_paused = true)]
async fn a_rule_sees_earlier_reads_as_they_were_listed() {
    for (first, second) in [(1, 2), (2, 1)] {
        let tools = Tools::from_iter([scanning("first", first), scanning("second", second), read_mail()]);
        let model = ScriptedModel::saying([&*scans(), &reading(), "Done."]);
        let agent = Agent::new(model.clone(), tools).rules(naming_steps()).guard_untrusted();
        Planner::new(agent).run("Scan.").await.unwrap();
        assert!(last_clean_prompt(&model).contains("After a and b."));
    }
}

#[tokio::test]
async fn a_rule_sees_earlier_writes_as_they_ran() {
    let backwards = plan([("lock", "pay", json!({"to": from("unlock/to")})), ("unlock", "send", json!({"to": "bo"}))]);
    let model = ScriptedModel::saying([&*backwards, &reading(), "Done."]);
    Planner::new(Office::default().agent(&model).rules(naming_steps())).run("Go.").await.unwrap();
    assert!(last_clean_prompt(&model).contains("After unlock and lock."));
}

#[tokio::test(start_paused = true)]
async fn attachments_are_in_the_order_of_the_plan_though_the_user_writes_between_them() {
    let steps = plan([("a", "first", json!({})), ("b", "second", json!({})), ("c", "last", json!({}))]);
    let mut prompts = Vec::new();
    for (first, second) in [(1, 9), (9, 1), (1, 2), (9, 8)] {
        let model = ScriptedModel::saying([&*steps, "Done."]);
        let tools = Tools::from_iter([scanning("first", first), scanning("second", second), scanning("last", 20)]);
        let chat = chat_of(&Planner::new(Agent::new(model.clone(), tools).guard_untrusted()));
        let writing = async {
            sleep(ms(5)).await;
            chat.run("Hurry.").await
        };
        let (_, answer) = tokio::join!(chat.run("Scan.").into_future(), writing);
        answer.unwrap();
        prompts.push(last_clean_prompt(&model));
    }
    let places = [r#"result of "a""#, r#"result of "b""#, r#"result of "c""#, "Hurry."].map(|it| prompts[0].find(it));
    assert!(places.is_sorted() && places[0].is_some(), "{}", prompts[0]);
    assert!(prompts.iter().all(|prompt| *prompt == prompts[0]), "{prompts:#?}");
}

#[tokio::test(start_paused = true)]
async fn the_attachment_of_a_step_that_went_on_waiting_names_no_id_that_the_planner_never_saw() {
    let model = ScriptedModel::saying([&*plan([("a", "first", json!({}))]), "Hello.", "Done."]);
    let tools = Tools::new().tool(scanning("first", 1).needs_approval());
    let chat = chat_of(&Planner::new(Agent::new(model.clone(), tools).guard_untrusted()));
    held(chat.run("Scan.").await);
    chat.run("Hello?").await.unwrap();
    decide(&chat, Decision::approve("bo")).await;
    chat.resume().await.unwrap();
    assert!(last_clean_prompt(&model).contains("Attached to that outcome of first:"));
}

#[tokio::test(start_paused = true)]
async fn the_notes_of_edits_are_in_the_order_of_the_plan() {
    let model = ScriptedModel::saying([&*scans(), "Done."]);
    let tools = Tools::from_iter([scanning("first", 9), scanning("second", 1)]).map(Tool::needs_approval);
    let chat = chat_of(&Planner::new(Agent::new(model.clone(), tools).guard_untrusted()));
    chat.run("Scan.").await.unwrap_err();
    for _ in 0..2 {
        decide(&chat, Decision::edit("bo", json!({"size": "A4"}))).await;
    }
    chat.resume().await.unwrap();
    let shown = last_clean_prompt(&model);
    assert!(shown.find(r#"arguments of "a""#).unwrap() < shown.find(r#"arguments of "b""#).unwrap(), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn a_summary_that_is_added_while_a_plan_waits_hides_no_later_attachment() {
    let model = ScriptedModel::saying([&*plan([("a", "first", json!({}))]), "Done."]);
    let planner = Planner::new(Agent::new(model.clone(), Tools::new().tool(scanning("first", 1).needs_approval())));
    let mut conversation = planner.run("Scan.").await.unwrap_err().conversation().clone();
    conversation.push(Entry::Feedback("A note.".into()));
    conversation.push(Entry::Summary("Ada wants a scan.".into()));
    let chat = chat_of(&planner);
    chat.import(conversation).await.unwrap();
    decide(&chat, Decision::approve("bo")).await;
    chat.resume().await.unwrap();
    let shown = last_clean_prompt(&model);
    assert!(shown.contains(r#"Attached to the result of "a""#) && !shown.contains("A note."), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn the_notice_of_a_settled_write_follows_the_attachments_whichever_step_ends_first() {
    for (first, second) in [(1, 9), (9, 1)] {
        let records = IdempotencyLayer::new().reconcile(|_: Call| async { Ok(Settlement::Happened(json!("paid"))) });
        let timing_out = |_, _| async { Err::<(), _>(Error::from(ErrorKind::Timeout)) };
        let pay = Tool::from_fn(function("pay", Effect::Writes, &[]), timing_out).layer(records);
        let tools = Tools::from_iter([scanning("first", first), scanning("second", second), pay]);
        let again = plan([("a", "first", json!({})), ("b", "second", json!({})), ("q", "pay", json!({}))]);
        let model = ScriptedModel::saying([&*plan([("p", "pay", json!({}))]), "Unsure.", &again, "Done."]);
        let chat = chat_of(&Planner::new(Agent::new(model.clone(), tools).guard_untrusted()));
        chat.run("Pay.").await.unwrap();
        sleep(secs(600)).await;
        chat.run("Scan, and pay.").await.unwrap();

        let shown = last_clean_prompt(&model);
        let places = [r#"result of "a""#, r#"result of "b""#, "is now known"].map(|it| shown.find(it).unwrap());
        assert!(places.is_sorted(), "{shown}");
    }
}
