//! The loop, with a model in the same process.

use serde_json::json;
use tower_toolcall::{
    Agent, Definition, Effect, ErrorKind, Tool, Tools,
    agent::Stop,
    model::{Entry, Turn, Usage},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, call, codes, envelope};
use crate::compaction::fixture::names;

#[tokio::test(start_paused = true)]
async fn the_model_gets_the_manifest_and_then_a_result_for_each_call() {
    let mut turns = [Turn::calls([call("a", "look", 1), call("b", "look", 0)]), Turn::text("One of two.")];
    (turns[0].usage, turns[1].usage) = (Usage::new(10, 1), Usage::new(20, 2));
    let model = ScriptedModel::from_iter(turns);

    let answer = Agent::new(model.clone(), Shop::default().tools()).run("Find them.").await.unwrap();

    assert_eq!((answer.text(), answer.usage()), ("One of two.", Usage::new(30, 3)));
    let prompts = model.prompts();
    assert_eq!(prompts.iter().map(names).collect::<Vec<_>>(), [["look", "refund"]; 2]);
    let results: Vec<_> = prompts[1].conversation.results().collect();
    assert_eq!(results.iter().map(|result| &result.id).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(envelope(results[0]), json!({"success": true, "data": {"look": 1}}));
    assert_eq!(codes(results), ["OK", "NOT_FOUND"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_call_stops_its_siblings_and_the_model_can_correct_it() {
    let shop = Shop::default();
    let model = ScriptedModel::from_iter([
        Turn::calls([call("a", "refund", 1), call("b", "look", -1), call("c", "teleport", 1)]),
        Turn::calls([call("d", "refund", 1)]),
        Turn::text("Refunded."),
    ]);

    let answer = Agent::new(model, shop.tools()).run("Refund it.").await.unwrap();

    assert_eq!(codes(answer.conversation().results()), ["NOT_RUN", "INVALID_ARGUMENTS", "UNKNOWN_FUNCTION", "OK"]);
    assert_eq!(shop.started(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_answers_is_stopped_at_the_turn_limit() {
    for limit in [None, Some(3)] {
        let model =
            ScriptedModel::from_iter((0..20).map(|turn| Turn::calls([call(&format!("c{turn}"), "look", turn)])));
        let agent = Agent::new(model.clone(), Shop::default().tools());

        let error = limit.into_iter().fold(agent, Agent::max_turns).run("Go.").await.unwrap_err();

        assert!(matches!(error.stop(), Stop::TurnLimit), "{error:?}");
        assert_eq!(model.prompts().len(), limit.unwrap_or(16));
        assert_eq!(error.conversation().results().count(), limit.unwrap_or(16));
    }
}

#[tokio::test(start_paused = true)]
async fn instructions_and_the_subset_of_tools_hold_for_one_run_only() {
    let shop = Shop::default();
    let model = ScriptedModel::from_iter([
        Turn::calls([call("a", "refund", 1)]),
        Turn::text("I cannot."),
        Turn::text("Hello."),
    ]);
    let agent = Agent::new(model.clone(), shop.tools()).instructions("Be brief.");

    let run = agent.run("Refund it.").instructions("Only look.").tools(|tool| tool.effect() == Effect::ReadOnly);
    let restricted = run.await.unwrap();
    agent.run("Hi.").await.unwrap();

    assert_eq!(codes(restricted.conversation().results()), ["UNKNOWN_FUNCTION"]);
    assert!(shop.log().is_empty());
    let prompts = model.prompts();
    assert_eq!((prompts[0].instructions.as_deref(), names(&prompts[0])), (Some("Only look."), vec!["look"]));
    assert_eq!(prompts[2].instructions.as_deref(), Some("Be brief."));
    assert_eq!(names(&prompts[2]), ["look", "refund"]);
    assert_eq!(prompts[2].conversation.entries().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_function_sees_the_caller_and_the_extensions_of_its_own_run() {
    let definition = Definition::new("whoami", "Names the caller.", json!({"type": "object"}));
    let whoami = Tool::from_fn(definition, |_, context| async move {
        Ok(json!([context.caller().map(|caller| caller.as_str()), context.extension::<u32>()]))
    });
    let model = ScriptedModel::from_iter(vec![Turn::calls([ToolCall::new("a", "whoami", "{}")]); 2]);
    let agent = Agent::new(model, Tools::new().tool(whoami.ends_run()));

    assert_eq!(agent.run("Who?").caller("acme/ada").extension(7_u32).await.unwrap().text(), r#"["acme/ada",7]"#);
    assert_eq!(agent.run("Who?").await.unwrap().text(), "[null,null]");
}

#[tokio::test(start_paused = true)]
async fn a_function_ends_the_run_only_when_it_succeeds() {
    let tools = Tools::new().tool(Shop::default().function("submit", Effect::Writes).ends_run());
    let model =
        ScriptedModel::from_iter([Turn::calls([call("a", "submit", 0)]), Turn::calls([call("b", "submit", 2)])]);

    let answer = Agent::new(model.clone(), tools).run("Submit it.").await.unwrap();

    assert_eq!(answer.result().unwrap().data(), &json!({"submit": 2}));
    assert_eq!(codes(answer.conversation().results()), ["NOT_FOUND", "OK"]);
    assert_eq!(model.prompts().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_keeps_its_transcript_and_continuing_it_repeats_no_call() {
    let shop = Shop::default();
    let model = ScriptedModel::from_iter([
        Ok(Turn::calls([call("a", "refund", 1)])),
        Err(ErrorKind::Transient.into()),
        Ok(Turn::text("Refunded.")),
    ]);
    let agent = Agent::new(model.clone(), shop.tools());

    let error = agent.run("Refund it.").await.unwrap_err();
    assert!(matches!(error.stop(), Stop::Failed(cause) if cause.kind() == ErrorKind::Transient), "{error:?}");
    assert_eq!(codes(error.conversation().results()), ["OK"]);

    let answer = agent.run("Go on.").continuing(error.into_conversation()).await.unwrap();
    assert_eq!(answer.text(), "Refunded.");
    assert!(matches!(
        model.prompts()[2].conversation.entries(),
        [Entry::User(first), Entry::Model(_), Entry::Result(_), Entry::User(second)]
            if first == "Refund it." && second == "Go on."
    ));
    assert_eq!(shop.started(), ["refund 1"]);
}
