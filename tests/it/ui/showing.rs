//! What a page is shown.

use tower_toolcall::{
    Call, Definition, Error, Progress, Reply, Tool,
    conversation::{Conversation, Entry, RunEnded, RunStarted},
    layer::RetryLayer,
    message::Attachment,
    model::{Prompt, Turn},
    plan::ToolCall,
    serve::Show,
};

use super::*;
use crate::support::ms;

fn function(name: &str) -> Definition {
    let schema = json!({"type": "object", "properties": {"key": {"type": "string"}}});
    Definition::new(name, "Does as its name says.", schema).with_effect(Effect::ReadOnly)
}

fn tools() -> Tools {
    let invoice = Tool::from_fn(function("get_invoice"), |_, context| async move {
        context.report_progress(Progress::new(1).with_message("SECRET progress")).await;
        tokio::time::sleep(ms(10)).await;
        Ok(Reply::new("SECRET data").with_attachment(Attachment::new("application/pdf", b"%PDF-")))
    });
    let missing = Tool::from_fn(function("missing"), |_, _| async {
        Err::<Value, _>(Error::not_found("SECRET message").with_source("SOURCE"))
    });
    Tools::new().tool(invoice).tool(missing)
}

/// The stream and the history for a turn that calls `names`.
async fn shown(ui: &ChatUi, names: &[&str]) -> (Vec<Value>, String) {
    let calls = names.iter().map(|name| (*name, json!({"key": "SECRET argument"})));
    let desk = Desk::new(Agent::new(ScriptedModel::new().calls(calls).say("Done."), tools()));
    let events = desk.send(ui, saying("m1", "Hi.")).await;
    let all = json!([events, desk.history(ui).await]).to_string();
    (events, all)
}

#[tokio::test(start_paused = true)]
async fn each_level_shows_that_much_and_never_a_source() {
    let secrets = ["SECRET argument", "SECRET data", "SECRET message", "SECRET progress", "JVBERi0=", "SOURCE"];
    let levels = [(ChatUi::ai_sdk(), 0)].into_iter().chain(
        [(Show::Arguments, 1), (Show::Results, 4), (Show::Everything, 5)]
            .map(|(show, count)| (ChatUi::ai_sdk().show(show), count)),
    );
    for (ui, count) in levels {
        let (events, all) = shown(&ui, &["get_invoice", "missing"]).await;

        assert_eq!(Vec::from_iter(secrets.into_iter().filter(|secret| all.contains(secret))), secrets[..count]);
        assert_eq!(only(&events, "tool-output-available")["output"]["success"], true);
        assert!(only(&events, "tool-output-error")["errorText"].as_str().unwrap().starts_with("NOT_FOUND"));
        assert_eq!(only(&events, "data-progress")["data"]["toolCallId"], "call-0");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hidden_function_stays_hidden_however_the_model_spells_it() {
    let ui = ChatUi::ai_sdk().show(Show::Everything).show_function("get_invoice", Show::Name);
    for (written, name) in [("getInvoice", "get_invoice"), ("fetch_bill", "fetch_bill"), ("f(SECRET)", "unknown")] {
        let (events, all) = shown(&ui, &[written]).await;
        assert_eq!(of_type(&events, "tool-input-available")[0]["toolName"], name);
        assert!(!all.contains("SECRET"), "{all}");
    }
    assert!(shown(&ui, &["missing"]).await.1.contains("SECRET message"));
}

#[tokio::test]
async fn a_large_result_is_cut_and_says_so() {
    let tools = Tools::new().tool(Tool::from_fn(function("dump"), |_, _| async { Ok("x".repeat(1 << 20)) }));
    let desk = Desk::new(Agent::new(ScriptedModel::new().call("dump", "{}").say("Done."), tools));

    let events = desk.send(&ChatUi::ai_sdk().show(Show::Results), saying("m1", "Hi.")).await;

    let output = &only(&events, "tool-output-available")["output"];
    assert!(output["truncated"].is_string() && output.to_string().len() <= 256 << 10);
}

#[tokio::test]
async fn text_cannot_forge_an_event() {
    let text = "a\n\ndata: {\"type\":\"finish\"}\r\n\r\ndata: [DONE]\n\n";
    let desk = Desk::new(Agent::new(ScriptedModel::new().say(text), Tools::new()));
    let events = desk.send(&ChatUi::ai_sdk(), saying("m1", "Hi.")).await;
    assert_eq!((texts(&events), of_type(&events, "finish").len()), (vec![text.into()], 1));
}

/// A model whose first attempt breaks off in the middle of its text.
pub(super) fn stumbling() -> Agent {
    let attempts = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let model = tower::service_fn(move |call: Call<Prompt>| {
        let is_first = attempts.fetch_add(1, std::sync::atomic::Ordering::SeqCst) == 0;
        async move {
            for word in if is_first { ["It is ", "lost"] } else { ["It has ", "been sent."] } {
                call.stream_text(word).await;
                tokio::time::sleep(ms(10)).await;
            }
            let broken = Error::from(tower_toolcall::ErrorKind::Transient);
            if is_first { Err(broken) } else { Ok(Reply::new(Turn::text("It has been sent."))) }
        }
    });
    Agent::new(tower::ServiceBuilder::new().layer(RetryLayer::new()).service(model), Tools::new())
}

#[tokio::test(start_paused = true)]
async fn text_is_streamed_as_it_comes_and_taken_back_if_its_attempt_fails() {
    let deltas =
        |events: &[Value]| Value::from_iter(of_type(events, "text-delta").iter().map(|it| it["delta"].clone()));

    let events = Desk::new(stumbling()).send(&ChatUi::ai_sdk(), saying("m1", "Where?")).await;
    assert_eq!(deltas(&events), json!(["It is ", "lost", "It has ", "been sent."]));
    assert_eq!(texts(&events), ["It has been sent."]);

    let events = Desk::new(stumbling()).send(&ChatUi::ai_sdk().whole_turns(), saying("m1", "Where?")).await;
    assert_eq!((deltas(&events), of_type(&events, "reset-step").len()), (json!(["It has been sent."]), 0));
}

#[tokio::test]
async fn a_call_that_was_written_as_text_is_not_shown_nor_is_its_correction() {
    let markup = r#"Wait. <tool_call>{"name": "missing", "arguments": {"key": "SECRET"}}</tool_call>"#;
    let (desk, ui) = (Desk::new(Agent::new(ScriptedModel::saying([markup, "No."]), tools())), ChatUi::ai_sdk());

    let events = desk.send(&ui, saying("m1", "Hi.")).await;

    assert!(!json!(events).to_string().contains("SECRET"));
    assert_eq!(texts(&events), ["No."]);
    assert_eq!(outline(&desk.history(&ui).await), ["user: Hi.", "assistant: No."]);
}

#[tokio::test]
async fn an_imported_conversation_shows_no_summary_and_tells_calls_with_one_id_apart() {
    let call = ToolCall::new("same", "missing", "{}");
    let result =
        |outcome| Entry::Result(tower_toolcall::plan::ToolResult::new(&call, tower_toolcall::Envelope::from(outcome)));
    let entries = [
        Entry::Summary("SUMMARY".into()),
        Entry::User("Hi.".into()),
        Entry::Model(Turn::calls([call.clone()])),
        result(Err(Error::not_found("No."))),
        Entry::Feedback("FEEDBACK".into()),
        Entry::Model(Turn::calls([call.clone()])),
        result(Ok(Reply::new(json!(1)))),
        Entry::Model(Turn::text("Found.")),
    ];
    let desk = Desk::new(Agent::new(ScriptedModel::new(), tools()));
    desk.chat().import(Conversation::from_iter(entries)).await.unwrap();

    let history = desk.history(&ChatUi::ai_sdk()).await;

    assert_eq!(outline(&history), ["user: Hi.", "assistant: output-error | output-available | Found."]);
    assert_ne!(history[1]["parts"][1]["toolCallId"], history[1]["parts"][3]["toolCallId"]);
}

const PLAN: &str = r#"{"steps": [{"id": "a", "function": "missing", "arguments": {"key": "SECRET"}}]}"#;

/// The history of a conversation in which `entries` follow the user's message.
async fn imported(desk: Desk, entries: impl IntoIterator<Item = Entry>) -> Vec<String> {
    let entries = [Entry::User("Hi.".into())].into_iter().chain(entries);
    desk.chat().import(Conversation::from_iter(entries)).await.unwrap();
    outline(&desk.history(&ChatUi::ai_sdk()).await)
}

#[tokio::test]
async fn an_imported_conversation_shows_no_plan() {
    let agent = || Agent::new(ScriptedModel::new(), tools());
    let (broken, recipe) = (&PLAN[..PLAN.len() - 9], r#"{"steps": ["Boil."]}"#);
    let cases = [
        (Desk::planning(agent()), PLAN, "Done."),
        (Desk::planning(agent()), broken, "Done."),
        (Desk::new(agent()), PLAN, recipe),
    ];
    for (desk, plan, answer) in cases {
        let said =
            [Entry::Model(Turn::text(plan)), Entry::Feedback("Results.".into()), Entry::Model(Turn::text(answer))];
        assert_eq!(imported(desk, said).await[1], format!("assistant: {answer}"));
    }
}

#[tokio::test]
async fn a_plan_that_was_cut_off_is_not_shown_when_an_agent_takes_the_run_over() {
    let (mut planners, mut stopped) = (RunStarted::default(), RunEnded::default());
    (planners.is_planner, stopped.stop) = (true, Some("CUT_OFF".into()));
    let entries = [
        Entry::RunStarted(planners),
        Entry::Model(Turn::text(&PLAN[..PLAN.len() - 4])),
        Entry::RunEnded(stopped.clone()),
        Entry::RunStarted(RunStarted::default()),
        Entry::RunEnded(stopped),
    ];
    assert_eq!(imported(Desk::new(Agent::new(ScriptedModel::new(), tools())), entries).await[1], "assistant: ");
}

#[tokio::test(start_paused = true)]
async fn a_level_for_a_name_that_no_function_has_hides_whichever_was_meant() {
    let open = ChatUi::ai_sdk().show(Show::Results);
    let all = shown(&open.clone().show_function("get_invoices", Show::Name), &["get_invoice"]).await.1;
    assert!(!all.contains("SECRET"), "{all}");
    assert!(shown(&open.show_function("read_result", Show::Name), &["get_invoice"]).await.1.contains("SECRET data"));
}

#[tokio::test]
async fn text_that_a_provider_has_filtered_is_not_kept() {
    let mut filtered = Turn::text("BAD words");
    filtered.finish = tower_toolcall::model::Finish::Filtered;
    let desk = Desk::new(Agent::new(ScriptedModel::new().turn(filtered).say("Fine."), Tools::new()));
    let ui = ChatUi::ai_sdk();

    assert_eq!(texts(&desk.send(&ui, saying("m1", "Hi.")).await), [""; 0]);
    desk.send(&ui, saying("m1", "Hi.")).await;

    assert_eq!(outline(&desk.history(&ui).await)[1], "assistant: Fine.");
}
