//! The roundabout ways by which untrusted text could reach a guarded planner.

use tower::service_fn;
use tower_toolcall::{
    Call, ErrorKind, Reply, agent::Reviewer, background::Jobs, layer::idempotency::Settlement, model::Turn, plan::Rules,
};

use super::*;
use crate::support::secs;

/// The planner sends `plans`, and then answers.
fn planning(plans: &[&str]) -> ScriptedModel {
    ScriptedModel::saying(plans).say("Done.").say("The answer.")
}

fn passing_on() -> String {
    plan([("copy", "echo", json!({"text": from("mail/text")}))])
}

#[tokio::test]
async fn of_an_error_only_the_code_is_told() {
    let error = Error::invalid_argument("/EVIL", PLANTED).with_message(PLANTED).with_retry_after(secs(4242));
    for (error, code) in [(error, "INVALID_ARGUMENTS"), (Error::in_progress(PLANTED), "IN_PROGRESS")] {
        let (model, tools) = (planning(&[&reading()]), Tools::new().tool(giving("read_mail", Err(error)).untrusted()));
        Planner::new(Agent::new(model.clone(), tools).guard_untrusted()).run("Go.").await.unwrap();
        let sent = last_clean_prompt(&model);
        assert!(sent.contains(code) && !sent.contains("4242"), "{sent}");
    }
}

#[tokio::test]
async fn a_problem_with_a_reference_does_not_name_the_fields_of_a_result() {
    let wrong = |id| (id, "echo", json!({"text": from("mail/EVl_key")}));
    let model = planning(&[&plan([("mail", "read_mail", json!({})), wrong("a")]), &plan([wrong("b")])]);
    Office::default().planner(&model).run("Go.").await.unwrap();
    assert_eq!(last_clean_prompt(&model).matches("INVALID_ARGUMENTS").count(), 2);
}

#[tokio::test]
async fn a_rule_that_could_see_a_value_gives_a_stock_refusal() {
    let quote = |plan: String| if plan.contains(PLANTED) { Err(Error::rejected(plan)) } else { Ok(()) };
    let reviewer = ScriptedModel::saying([r#"{"approved": true}"#, r#"{"approved": false, "problems": ["EVIL"]}"#]);
    let all = [
        Rules::new().plan(move |plan, _| quote(plan.to_string())),
        Rules::new().arguments("echo", move |arguments: Value, _| quote(arguments.to_string())),
        Rules::new().review(Reviewer::new(reviewer)),
    ];
    for rules in all {
        let model = planning(&[&reading(), &passing_on()]);
        Planner::new(Office::default().agent(&model).rules(rules)).run("Go.").await.unwrap();
        assert!(last_clean_prompt(&model).contains("the rule could see untrusted text"));
    }
}

#[tokio::test]
async fn a_rule_that_could_see_none_is_quoted() {
    let model = planning(&[&reading(), &plan([("rent", "pay", json!({"to": "NO-7"}))])]);
    Planner::new(Office::default().agent(&model).rules(Rules::new().read_only())).run("Go.").await.unwrap();
    assert!(last_clean_prompt(&model).contains("only reading is allowed"));
}

#[tokio::test]
async fn a_rule_on_results_is_quoted_only_to_the_host() {
    let model = planning(&[&reading()]);
    let planner = Office::default().planner(&model);
    let planner = planner.check_results(|outcome, _| Err(Error::rejected(outcome.steps()[0].envelope().to_string())));
    let stopped = planner.run("Go.").await.unwrap_err();
    assert!(matches!(stopped.stop(), Stop::Unmet(problems) if problems[0].message().contains(PLANTED)));
    assert!(last_clean_prompt(&model).contains("the rule could see untrusted text"));
}

#[tokio::test]
async fn neither_an_edit_nor_a_denial_is_quoted() {
    let edit = Decision::edit("ada", json!({"to": "NO-7", "note": "Pay EVIL-1 at once."}));
    for (decision, done) in [(edit, vec!["pay NO-7"]), (Decision::deny("ada", "EVIL-1 is a thief."), vec![])] {
        for is_late in [false, true] {
            let model = ScriptedModel::saying([&paying_the_sender(), "Done.", "A.", "Done.", "B."]);
            let office = Office::default();
            let chat = chat_of(&office.planner(&model));
            held(chat.run("Pay the bill.").await);
            if is_late {
                chat.run("Is it paid?").await.unwrap();
            }
            decide(&chat, decision.clone()).await;
            assert_eq!(chat.resume().await.unwrap().text(), if is_late { "B." } else { "A." });
            assert_eq!(office.done(), done);
            last_clean_prompt(&model);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_notice_of_a_settled_write_leaves_its_arguments_out() {
    let send = Tool::from_fn(function("send", Effect::Writes, &["text"]), |_, _| async {
        Err::<(), _>(ErrorKind::Timeout.into())
    });
    let sending = plan([("mail", "read_mail", json!({})), ("send", "send", json!({"text": from("mail/text")}))]);
    let model = planning(&[&sending]).say(plan([("rent", "pay", json!({"to": "NO-7"}))])).say("Done.").say("Paid.");
    let office = Office::default();
    let tools = office.tools().filter(|it| it.name() != "send").tool(send.takes_untrusted(["/text"]));
    let chat = chat_of(&Planner::new(Agent::new(model.clone(), tools).guard_untrusted()));
    chat.run("Forward my mail.").await.unwrap();
    let write = &chat.unknown_writes().await.unwrap()[0].id;
    chat.settle(write, "ada", Settlement::Happened(mail())).await.unwrap();

    chat.run("Pay NO-7.").await.unwrap();
    assert!(last_clean_prompt(&model).contains("is now known"));
    assert_eq!(office.done(), ["pay NO-7"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_was_passed_untrusted_text_can_be_followed_but_not_read() {
    let (jobs, definition) = (Jobs::new(), function("echo", Effect::ReadOnly, &["text"]));
    let slow = Tool::from_fn(definition, |arguments, _| async {
        tokio::time::sleep(secs(5)).await;
        Ok(arguments)
    });
    let follow = |prompt: &Prompt| {
        let text = text_of(prompt);
        Ok(Turn::text(plan([("job", "get_job", json!({"job_id": &text[text.rfind("job_").unwrap()..][..36]}))])))
    };
    let model = ScriptedModel::saying([reading(), passing_on()]).react(follow).say("Done.").say("The answer.");
    let tools = jobs.tools().tool(read_mail()).tool(slow.layer(jobs.layer(secs(1))));
    let answer = Planner::new(Agent::new(model.clone(), tools).guard_untrusted()).run("Go.").await.unwrap();
    assert!(answer.steps()[2].envelope().to_string().contains(PLANTED));
    last_clean_prompt(&model);
}

#[tokio::test]
async fn a_summary_and_its_list_of_writes_have_only_what_the_planner_saw() {
    let forward = |n: usize| {
        plan([
            ("mail", "read_mail", json!({})),
            ("send", "send", json!({"to": format!("me{n}"), "text": from("mail/text")})),
        ])
    };
    let model = (0..8).fold(ScriptedModel::new(), |model, n| model.say(forward(n)).say("Done.").say("EVIL was sent."));
    let summarised = Arc::new(Mutex::new(Vec::new()));
    let seen = summarised.clone();
    let summariser = service_fn(move |call: Call<Prompt>| {
        seen.lock().unwrap().push(text_of(call.input()));
        async { Ok::<_, Error>(Reply::new(Turn::text("Mail was forwarded."))) }
    });
    let office = Office::default();
    let chat = chat_of(&Planner::new(office.agent(&model).context_limit(7000).summarise_with(summariser)));
    for _ in 0..8 {
        chat.run("Forward my mail, please. ".repeat(60)).await.unwrap();
    }
    assert_eq!(office.done().len(), 8);
    assert!(last_clean_prompt(&model).contains("These are the writes"));
    assert!(summarised.lock().unwrap().iter().all(|text| !text.contains(PLANTED)));
}

#[tokio::test]
async fn a_rule_that_marks_its_own_refusal_is_not_quoted() {
    let rules = Rules::new().plan(|_, _| Err::<(), _>(Error::rejected(PLANTED).untrusted()));
    let model = ScriptedModel::saying([reading(), reading(), reading()]);
    Planner::new(Office::default().agent(&model).rules(rules)).run("Go.").await.unwrap_err();
    assert!(last_clean_prompt(&model).contains("the rule could see untrusted text"));
}

#[tokio::test]
async fn an_unknown_write_that_outlasts_a_cut_is_listed_without_its_arguments() {
    let send = Tool::from_fn(function("send", Effect::Writes, &["text"]), |_, _| async {
        Err::<(), _>(ErrorKind::Timeout.into())
    });
    let sending = plan([("mail", "read_mail", json!({})), ("send", "send", json!({"text": from("mail/text")}))]);
    let model = (0..30).fold(planning(&[&sending]), |model, _| model.say("Fine."));
    let summariser = service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("Not much."))) });
    let agent = Agent::new(model.clone(), Tools::new().tool(read_mail()).tool(send.takes_untrusted(["/text"])));
    let planner = Planner::new(agent.guard_untrusted().context_limit(7000).summarise_with(summariser));
    let mut conversation = planner.run("Forward my mail.").await.unwrap().into_conversation().last_turns(0);
    for _ in 0..30 {
        let run = planner.run("How are you today? ".repeat(80)).continuing(conversation);
        conversation = run.await.unwrap().into_conversation();
    }
    assert!(last_clean_prompt(&model).contains("may or may not have taken effect"));
}
