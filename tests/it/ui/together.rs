//! Pages with tenants, planners, the guard, sub-agents, jobs and layers.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use tower_toolcall::{
    Definition, ErrorKind, Tool,
    background::Jobs,
    conversation::Entry,
    layer::{FallbackLayer, IdempotencyLayer},
    model::Turn,
    plan::ToolCall,
    serve::Show,
};

use super::{
    approvals::{paying, ticket, trusting},
    *,
};
use crate::support::{after, secs};

#[tokio::test]
async fn another_tenant_finds_nothing_under_the_same_name() {
    let ((desk, upstream), ui) = (Desk::asking(&paying().say("Hello, Grace.")), trusting(ChatUi::ai_sdk()));
    let asked = desk.send(&ui, saying("m1", "Pay.")).await;
    let grace = desk.chat_of("globex/grace", "c");

    assert_eq!(body_of(ui.history(grace.clone()).await).await, "[]");
    assert_eq!(ui.follow(grace).await.status(), 204);
    let own = events(desk.post_as("globex/grace", &ui, saying("m1", "Hi.")).await).await;
    assert_eq!(texts(&own), ["Hello, Grace."]);
    let approving = deciding(&desk.history(&ui).await[1], &ticket(&asked), true);
    assert_eq!((desk.post_as("globex/grace", &ui, approving).await.status().as_u16(), upstream.runs()), (403, 0));
}

#[tokio::test]
async fn a_planner_shows_its_steps_and_its_answer_but_no_plan() {
    let plan = |n| json!({"steps": [{"id": "pay", "function": "probe", "arguments": {"n": n}}]}).to_string();
    let model = ScriptedModel::saying([r#"{"steps": ["#, &plan(1), "One.", &plan(2), "Two."]);
    let tools = Tools::new().tool(Upstream::new([Act::Answer]).tool(Effect::Writes));
    let (desk, ui) = (Desk::planning(Agent::new(model, tools)), ChatUi::ai_sdk());

    for (id, call, answer) in [("m1", "call-0", "One."), ("m2", "call-1", "Two.")] {
        let events = desk.send(&ui, saying(id, "Pay.")).await;
        assert_eq!(only(&events, "tool-output-available")["toolCallId"], call);
        assert_eq!(texts(&events), [answer]);
        assert!(!json!(events).to_string().contains("function"));
    }
    assert_eq!(outline(&desk.history(&ui).await)[3], "assistant: output-available | Two.");
}

#[tokio::test]
async fn under_the_guard_the_approver_is_shown_the_untrusted_value() {
    let definition = Definition::new("mail", "Reads mail.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let (mail, upstream) =
        (Tool::from_fn(definition, |_, _| async { Ok(7) }).untrusted(), Upstream::new([Act::Answer]));
    let plan = json!({"steps": [
        {"id": "a", "function": "mail"},
        {"id": "b", "function": "probe", "arguments": {"n": {"$from": "a"}}},
    ]});
    let model = ScriptedModel::saying([&plan.to_string(), "DRAFT", "Paid."]);
    let agent = Agent::new(model, Tools::new().tool(mail).tool(upstream.tool(Effect::Writes))).guard_untrusted();
    let (desk, ui) = (Desk::planning(agent), trusting(ChatUi::ai_sdk()));

    let asked = desk.send(&ui, saying("m1", "Pay what the mail says.")).await;
    let question = &only(&asked, "tool-approval-request")["approvalDescriptor"];
    assert_eq!((&question["arguments"], &question["untrusted"]), (&json!({"n": 7}), &json!(["/n"])));

    let mut reply = desk.history(&ui).await.remove(1);
    (reply["parts"][2]["state"], reply["parts"][2]["approval"]["approved"]) =
        (json!("approval-responded"), json!(true));
    let events = desk.send(&ui, sending([reply])).await;
    assert_eq!(only(&events, "tool-output-available")["toolCallId"], "call-1");
    assert_eq!((texts(&events), upstream.runs()), (vec!["Paid.".into()], 1));
}

#[tokio::test]
async fn a_sub_agent_is_one_call() {
    let upstream = Upstream::new([Act::Answer]);
    let clerk = Agent::new(paying().say("The clerk has paid."), Tools::new().tool(upstream.tool(Effect::Writes)));
    let model = ScriptedModel::new().call("clerk", json!({"task": "Pay."})).say("Paid.");
    let desk = Desk::new(Agent::new(model, Tools::new().tool(clerk.into_tool("clerk", "Pays.", "{task}"))));

    let events = desk.send(&ChatUi::ai_sdk().show(Show::Results), saying("m1", "Pay.")).await;

    assert_eq!(only(&events, "tool-input-available")["toolName"], "clerk");
    assert_eq!(only(&events, "tool-output-available")["output"]["data"], "The clerk has paid.");
    assert_eq!((texts(&events), upstream.runs()), (vec!["Paid.".into()], 1));
}

#[tokio::test]
async fn a_misspelt_name_does_not_reveal_a_function_that_the_caller_is_not_offered() {
    let definition = Definition::new("close_account", "Closes an account.", json!({"type": "object"}));
    let tools = Tools::new().tool(Tool::from_fn(definition, |_, _| async { Ok(()) }));
    let tools = tools.tool(Upstream::new([Act::Answer]).tool(Effect::Writes));
    let desk = Desk::new(Agent::new(ScriptedModel::new().call("closeAccount", "{}").say("No."), tools));
    let ui = ChatUi::ai_sdk().show(Show::Results).prepare_run(|run| run.tools(|function| function.name() == "probe"));

    let events = desk.send(&ui, saying("m1", "Close it.")).await;

    assert_eq!(only(&events, "tool-input-available")["toolName"], "closeAccount");
    assert!(!json!([events, desk.history(&ui).await]).to_string().contains("close_account"));
}

#[tokio::test(start_paused = true)]
async fn a_poll_shows_no_more_of_a_job_than_the_most_hidden_function() {
    let (jobs, upstream) = (Jobs::new(), Upstream::new([after(secs(5), Act::Answer)]));
    let tools = Tools::new().tool(upstream.tool(Effect::ReadOnly).layer(jobs.layer(secs(1)))).merge(jobs.tools());
    let model = paying().react(|prompt| {
        let started = prompt.conversation.results().last().unwrap().envelope.result().unwrap_err();
        Ok(Turn::calls([ToolCall::new("poll", "get_job", json!({"job_id": started.job_id()}).to_string())]))
    });
    let (desk, open) = (Desk::new(Agent::new(model.say("Done."), tools)), ChatUi::ai_sdk().show(Show::Results));
    let hiding = open.clone().show_function("probe", Show::Name);

    let events = desk.send(&hiding, saying("m1", "Look.")).await;

    assert_eq!(only(&events, "tool-output-available")["output"], json!({"success": true}));
    for ui in [open, hiding.show_function("get_job", Show::Results)] {
        assert_eq!(desk.history(&ui).await[1]["parts"][3]["output"]["data"]["outcome"]["data"], 1);
    }
}

#[tokio::test]
async fn another_agent_stands_in_for_one_that_fails_before_its_write() {
    let upstream = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(upstream.tool(Effect::Writes).layer(IdempotencyLayer::new()));
    let backup = FallbackLayer::service(Agent::new(paying().say("Paid."), tools.clone()));
    let desk = Desk::new(Agent::new(ScriptedModel::new().fail(ErrorKind::Transient), tools).layer(backup));

    for _ in 0..2 {
        let events = desk.send(&ChatUi::ai_sdk(), saying("m1", "Pay.")).await;
        assert_eq!((texts(&events), upstream.runs()), (vec!["Paid.".into()], 1));
    }
    let has_key = |entry: &Entry| matches!(entry, Entry::WriteStarted(write) if write.idempotency_key.is_some());
    assert!(desk.chat().transcript().await.unwrap().entries().iter().any(has_key));
}

#[tokio::test]
async fn no_agent_stands_in_after_a_write() {
    let (upstream, backup) = (Upstream::new([Act::Answer]), paying().say("Paid."));
    let tools = Tools::new().tool(upstream.tool(Effect::Writes));
    let fallback = FallbackLayer::service(Agent::new(backup.clone(), tools.clone()));
    let desk = Desk::new(Agent::new(paying().fail(ErrorKind::Transient), tools).layer(fallback));

    let events = desk.send(&ChatUi::ai_sdk(), saying("m1", "Pay.")).await;

    assert_eq!((status(&events), backup.prompts().len(), upstream.runs()), (&json!("failed"), 0, 1));
}

#[tokio::test]
async fn tenants_who_choose_the_same_ids_send_different_keys_upstream() {
    let keys = Arc::new(Mutex::new(HashSet::new()));
    let noting = |name, effect| {
        let (definition, keys) = (Definition::new(name, "Calls out.", json!({"type": "object"})), keys.clone());
        Tool::from_fn(definition.with_effect(effect), move |_, context| {
            std::future::ready(Ok(keys.lock().unwrap().insert(context.idempotency_key().unwrap().to_owned())))
        })
    };
    let twice = |model: ScriptedModel| model.call("look", "{}").call("pay", "{}").say("Paid.");
    let tools = Tools::new().tool(noting("look", Effect::ReadOnly)).tool(noting("pay", Effect::Writes));
    let desk = Desk::new(Agent::new(twice(twice(ScriptedModel::new())), tools));

    for caller in [ADA, "globex/grace"] {
        events(desk.post_as(caller, &ChatUi::ai_sdk(), saying("1", "Pay.")).await).await;
    }

    assert_eq!(keys.lock().unwrap().len(), 4);
}

#[tokio::test]
async fn a_write_that_a_later_plan_lists_again_is_shown_once() {
    let plan = |id| json!({"steps": [{"id": id, "function": "probe", "arguments": {"n": 1}}]}).to_string();
    let model = ScriptedModel::saying([&plan("pay"), &plan("again"), "Paid."]);
    let desk = Desk::planning(Agent::new(model, Tools::new().tool(Upstream::new([Act::Answer]).tool(Effect::Writes))));

    desk.send(&ChatUi::ai_sdk(), saying("m1", "Pay.")).await;

    assert_eq!(outline(&desk.history(&ChatUi::ai_sdk()).await)[1], "assistant: output-available | Paid.");
}
