//! Compaction beside approvals, new messages, crashes, sub-agents and planners.

use serde_json::json;
use tokio::time::sleep;
use tower::{ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call, Planner,
    model::{Entry, Prompt, Turn},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::*;

#[tokio::test]
async fn a_call_that_waits_outlasts_the_summary_of_its_turn_and_runs_once() {
    let script = script().call("refund", order(7)).say(prose("It waits.", 12_000));
    let model = Windowed::new(LIMIT, script.call("refund", order(7)).say("It still waits.").say("Refunded."));
    let (bank, store) = (Bank::default(), store());
    let chat = chat(&model.limited(&bank), &store);
    waits(&chat, chat.run("Refund 7.")).await;
    chat.run("Hello?").await.unwrap();
    assert_eq!(chat.run("Refund it, then.").await.unwrap().waiting().len(), 1);
    assert!(model.last().contains(GIST) && !model.last().contains("Refund 7."));

    assert_eq!(approved(&chat).await.await.unwrap().text(), "Refunded.");
    assert!(model.last().contains("(refund) waits no longer"));
    assert_eq!(bank.ran(), ["refund 7"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_comes_during_a_summary_is_the_request_that_is_kept() {
    let summariser = ScriptedModel::from_iter([costing("Out of date.", 10), costing("They talked.", 10)]);
    let slow = service_fn(move |call: Call<Prompt>| {
        let reply = summariser.clone().oneshot(call);
        async {
            let reply = reply.await;
            sleep(secs(2)).await;
            reply
        }
    });
    let (model, store) = (Windowed::new(LIMIT, script().say("Both answered.")), store());
    let chat = chat(&model.limited(&Bank::default()).summarise_with(slow), &store);
    chat.import(small_talk(8)).await.unwrap();
    let later = async {
        sleep(secs(1)).await;
        chat.run("And another thing.").await
    };
    let (first, second) = tokio::join!(chat.run("Hi.").into_future(), later);

    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!((first.text(), second.text(), second.usage().total()), ("Both answered.", "Both answered.", 20));
    assert_eq!(compactions(second.conversation()).len(), 1);
    assert!(model.last().contains("They talked.") && model.last().ends_with("Hi.\nAnd another thing.\n"));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_at_any_entry_the_model_is_sent_what_it_would_have_been() {
    let turns = |from: usize| {
        let turn = |at: usize| {
            let (function, given) = if at % 3 == 2 { ("note", 100 + at) } else { ("list", 10 + at) };
            Turn::calls([ToolCall::new(format!("c{at}"), function, order(given).to_string())])
        };
        Windowed::new(LIMIT, (from..16).map(turn).collect::<ScriptedModel>().say("Done."))
    };
    let (unbroken, store) = (turns(0), store());
    let whole = chat(&unbroken.limited(&Bank::default()), &store).run("Go.").await.unwrap().into_conversation();
    let kinds: Vec<_> = compactions(&whole).iter().map(|compacted| compacted.summary.is_some()).collect();
    assert!(kinds.contains(&true) && kinds.contains(&false));
    let sent = |model: &Windowed| model.script.prompts().iter().map(text_of).collect::<Vec<_>>();

    // A write that had started is unknown after a crash, and the model is rightly told something else.
    for last in (1..whole.entries().len() - 2).filter(|at| !is_start(&whole.entries()[*at])) {
        let (saved, store) = (cut_after(&whole, last, |_| true), super::fixture::store());
        let done = saved.calls().count();
        let (model, bank) = (turns(done), Bank::default());
        let writes = saved.entries().iter().filter(|entry| is_start(entry)).count();
        let chat = chat(&model.limited(&bank), &store);
        chat.import(saved).await.unwrap();
        let resumed = chat.resume().await.unwrap().into_conversation();
        assert_eq!(sent(&model), sent(&unbroken)[done..], "after entry {last}");
        assert_eq!(bank.ran().iter().filter(|call| call.starts_with("note")).count(), 5 - writes);
        assert_eq!(compactions(&resumed).len(), kinds.len());
    }
}

#[tokio::test]
async fn a_sub_agent_compacts_by_itself_and_its_writes_and_summaries_count_in_its_parent() {
    let (bank, store) = (Bank::default(), store());
    let long_note = json!({"order": 5, "memo": prose("", 12_000)});
    let inner = Windowed::new(LIMIT, script().call("note", long_note).say("Noted."));
    let clerk = inner.limited(&bank).into_tool("clerk", "Has a note made.", "{task}");
    let outer = script().call("note", order(13)).call("clerk", json!({"task": "Note 5."}));
    let outer = Windowed::new(LIMIT, outer.say(prose("Done.", 12_000)).say("Bye."));
    let chat = chat(&Agent::new(outer.model(), bank.tools().tool(clerk)).context_limit(LIMIT), &store);

    let first = chat.run("Note 13 and 5.").await.unwrap();
    assert_eq!((first.usage().total(), compactions(first.conversation()).len()), (700, 0));
    assert!(inner.last().contains("- note {") && !inner.last().contains("13"));
    chat.run("Thanks.").await.unwrap();
    assert_eq!(words_after("\n- ", &outer.last()), ["note", "clerk", "note"]);
}

#[tokio::test]
async fn a_planners_old_reports_lose_their_results_and_then_are_summarised() {
    let (bank, store) = (Bank::default(), store());
    let step = |at: usize| plan([("a", "list", order(18 + at % 2)), ("b", "note", order(13 + at % 30))]);
    let script = (0..31).fold(script(), |script, at| script.say(step(at)).say("Done."));
    let model = Windowed::new(2 * LIMIT, script);
    let chat = planned(&Planner::new(model.limited(&bank)), &store);
    for message in 0..31 {
        chat.run(format!("Message {message}.")).await.unwrap();
    }

    assert_eq!((model.refused(), bank.ran().iter().filter(|call| *call == "note 13").count()), (0, 1));
    assert!(model.last().contains("- note {\"order\":13} may or may not have taken effect"));
    let transcript = chat.transcript().await.unwrap();
    assert!(compactions(&transcript)[0].summary.is_none());
    let dropped = "- \"a\" (list): {\"success\":true,\"truncated\":\"This result is left out to save room.";
    assert!(model.script.prompts().iter().any(|prompt| text_of(prompt).contains(dropped)));
    assert!(!transcript.entries().iter().any(|entry| matches!(entry, Entry::Feedback(text) if text.contains(dropped))));
}

#[tokio::test]
async fn a_report_that_is_too_long_is_cut_and_still_says_what_to_do() {
    let steps = ["a", "b", "c", "d", "e", "f"].map(|id| (id, "list", order(200)));
    let model = Windowed::new(2 * LIMIT, script().say(plan(steps)).say("Done."));
    Planner::new(model.agent(&Bank::default())).run("List them.").await.unwrap();
    assert_eq!(model.last().matches(r#"{\"row\":0,"#).count(), 6);
    assert!(model.last().contains("Otherwise tell the user now"));
}
