//! Runs that find their functions.

use std::sync::{Arc, Mutex};

use tower_toolcall::{
    Agent, Catalogue, Error, Event, Planner, Search,
    model::{Conversation, Dialect, Entry},
    plan::{CheckedStep, Decision, Rules},
};
use tower_toolcall_test::ScriptedModel;

use super::*;
use crate::approval::fixture::*;

const CALL: &str = "call_function";
const FIND: &str = "find_functions";

fn searching(model: ScriptedModel, tools: Tools) -> Agent {
    Agent::new(model, tools).search(Search::new())
}

fn query(text: &str) -> Value {
    json!({"query": text})
}

fn found_in(conversation: &Conversation) -> Vec<Definition> {
    let result = conversation.results().find(|result| result.name == FIND).unwrap();
    serde_json::from_value(result.envelope.result().unwrap().data()["functions"].clone()).unwrap()
}

#[tokio::test]
async fn among_five_thousand_functions_requests_stay_small_and_every_check_sees_the_real_one() {
    let (bank, store, seen) = (Bank::default(), store(), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    let rules = Rules::new().max_calls("refund", 1).step(move |step: CheckedStep, _| {
        noted.lock().unwrap().push((step.function().name().to_owned(), step.function().effect()));
        Ok::<_, Error>(())
    });
    let model = script().call(FIND, query("refund an order")).call(CALL, wrapped("refund", order(1)));
    let model = model.call(CALL, wrapped("refund", order(2))).say("Done.");
    let tools = bank.tools().merge(crowd(4997));
    assert_eq!(tools.len(), 5000);
    let chat = chat(&searching(model.clone(), tools).rules(rules), &store);

    let waiting = waits(&chat, chat.run("Refund order 1.")).await;
    assert_eq!((&*waiting[0].call.function, &waiting[0].call.arguments), ("refund", &order(1)));
    let answer = approved(&chat).await.await.unwrap();
    assert_eq!(found_in(answer.conversation())[0].name(), "refund");
    assert_eq!((codes(answer.conversation()), bank.ran()), (vec!["OK", "OK", "INVALID_PLAN"], vec!["refund 1".into()]));
    assert!(
        seen.lock()
            .unwrap()
            .iter()
            .all(|(name, effect)| name == FIND || (&**name, *effect) == ("refund", Effect::Writes))
    );

    let prompts = model.prompts();
    assert!(prompts.iter().all(|prompt| prompt.tools == prompts[0].tools));
    for dialect in [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic, Dialect::Gemini] {
        let bytes = json!(dialect.tools(&prompts[0].tools)).to_string().len();
        assert!(bytes < 2000, "{dialect:?} takes {bytes} bytes");
    }
}

#[tokio::test]
async fn the_provider_gets_the_call_back_as_it_was_written_and_the_host_sees_the_real_one() {
    let (bank, written) = (Bank::default(), wrapped("look", order(7)));
    let model = script().call(CALL, &written).say("Done.");
    let server = model.serve().await;
    let mut run = Agent::new(server.client(), bank.tools()).search(Search::new()).run("Go.").stream();
    let mut named = Vec::new();
    while let Some(event) = run.next().await {
        if let Event::CallRequested { name, .. } | Event::CallFinished { name, .. } = event {
            named.push(name);
        }
    }
    let conversation = run.finish().await.unwrap().into_conversation();
    assert_eq!(named, ["look", "look"]);
    assert_eq!(conversation.calls().next().unwrap().unwrapped(), ("look", r#"{"order":7}"#));
    assert_eq!(conversation.results().next().unwrap().name, "look");

    let sent = &model.prompts()[1];
    let call = sent.conversation.calls().next().unwrap();
    assert_eq!((&*call.name, &call.arguments), (CALL, &written.to_string()));
    // Strict mode would close the object, and leave the model no way to give arguments.
    assert!(Dialect::ChatCompletions.why_not_strict(&sent.tools)[0].is_some() && sent.tools[0].name() == CALL);
}

#[tokio::test]
async fn a_wrapped_call_is_read_as_models_write_it() {
    let cases = [
        (CALL, r#"{"name": "look", "arguments": "{\"order\": 7}"}"#, "OK"),
        (CALL, r#"{'name': 'look', 'arguments': {'order': 7,},}"#, "OK"),
        (CALL, r#"{"arguments": {"order": "7"}, "name": "functions.Look"}"#, "OK"),
        ("functions.call_function", r#"{"name": "look", "arguments": {"order": 7}}"#, "OK"),
        (CALL, r#"{"name": "look", "order": 7}"#, "INVALID_ARGUMENTS"),
        (CALL, r#"{"name": "look", "arguments": {"order": 7}, "amount": 1}"#, "INVALID_ARGUMENTS"),
        (CALL, r#"{"name": "look", "arguments": {"order": 7"#, "INVALID_ARGUMENTS"),
        (CALL, r#"{"name": "look", "arguments": {"order": 7, "order": 8}}"#, "INVALID_ARGUMENTS"),
        (CALL, r#"{"name": "look"}"#, "INVALID_ARGUMENTS"),
        (CALL, r#"["look", {"order": 7}]"#, "INVALID_ARGUMENTS"),
        (CALL, r#"{"name": "lock", "arguments": {}}"#, "UNKNOWN_FUNCTION"),
        (CALL, r#"{"name": "exact", "arguments": {"order": 7,}}"#, "REJECTED"),
        (CALL, r#"{"name": "call_function", "arguments": {"name": "look", "arguments": {"order": 7}}}"#, "REJECTED"),
    ];
    for (name, arguments, code) in cases {
        let bank = Bank::default();
        let tools = bank.tools().tool(bank.function("exact", Effect::ReadOnly).strict());
        let answer = searching(script().call(name, arguments).say("Done."), tools).run("Go.").await.unwrap();
        assert_eq!(codes(answer.conversation()), [code], "{arguments}");
        assert_eq!(bank.ran(), Vec::from_iter((code == "OK").then_some("look 7")), "{arguments}");
    }
}

#[tokio::test]
async fn a_run_finds_and_calls_only_what_it_may() {
    let bank = Bank::default();
    let tools = bank.tools().restrict(|_, function| function.name() != "refund");
    let model = script().call(FIND, query("order")).call(CALL, wrapped("refund", order(1)));
    let model = model.call(CALL, wrapped("note", order(1))).say("Done.");
    let agent = searching(model, tools).rules(Rules::new().allow(["look", "note"]));
    let answer = agent.run("Go.").tools(|function| function.name() != "note").await.unwrap();
    assert_eq!(names(&found_in(answer.conversation())), ["look"]);
    assert_eq!(codes(answer.conversation()), ["OK", "UNKNOWN_FUNCTION", "UNKNOWN_FUNCTION"]);
}

#[tokio::test]
async fn a_function_that_is_added_is_found_and_the_list_stays_the_same() {
    let catalogue = Catalogue::default();
    let model = script().say("Hello.").call(FIND, query("gauge")).say("Done.");
    let agent = Agent::new(model.clone(), catalogue.clone()).search(Search::new());
    agent.run("Hello.").await.unwrap();
    catalogue.replace(crowd(1).merge(reads([FIND, CALL, "read_result"])));
    assert_eq!(names(&found_in(agent.run("Go.").await.unwrap().conversation())), ["sensor_0"]);
    assert_eq!(model.prompts()[0].tools, model.prompts()[2].tools);
}

#[tokio::test]
async fn another_process_runs_a_wrapped_call_as_a_person_edited_it() {
    let (bank, store) = (Bank::default(), store());
    let first = chat(&searching(script().call(CALL, wrapped("refund", order(1))), bank.tools()), &store);
    waits(&first, first.run("Go.")).await;

    // It has no search of its own, so it goes by the store alone.
    let second = chat(&bank.agent(script().say("Done.")), &store);
    second.decide(&second.waiting().await.unwrap()[0].ticket, Decision::edit("support/7", order(2))).await.unwrap();
    second.resume().await.unwrap();
    assert_eq!(bank.ran(), ["refund 2"]);
}

#[tokio::test]
async fn an_unknown_write_is_not_sent_again_directly_or_wrapped_even_after_a_restart() {
    let (direct, through) = (("note", order(13)), (CALL, wrapped("note", order(13))));
    for (name, arguments) in [&direct, &through] {
        let (bank, store) = (Bank::default(), store());
        let again = |model: ScriptedModel| model.call(direct.0, &direct.1).call(through.0, &through.1).say("Unsure.");
        let first = searching(again(script().call(name, arguments)), bank.tools());
        chat(&first, &store).run("Go.").await.unwrap();

        let second = chat(&searching(again(script()), bank.tools()), &store);
        let saved = serde_json::to_string(second.run("Again.").await.unwrap().conversation()).unwrap();
        let third = searching(again(script()), bank.tools());
        let answer = third.run("Again.").continuing(serde_json::from_str(&saved).unwrap()).await.unwrap();
        assert_eq!((codes(answer.conversation()), bank.ran()), (vec!["OUTCOME_UNKNOWN"; 7], vec!["note 13".into()]));
    }
}

#[tokio::test]
async fn a_sub_agent_and_its_parent_share_their_doubts_through_the_wrapper() {
    let (bank, note) = (Bank::default(), wrapped("note", order(13)));
    let inner = script().call(CALL, &note).say("Unsure.");
    let helper = searching(inner, bank.tools()).into_tool("helper", "Helps.", "Go.");
    let outer = script().call(CALL, wrapped("helper", json!({}))).call(CALL, &note).say("Unsure.");
    let answer = chat(&searching(outer, bank.tools().tool(helper)), &store()).run("Go.").await.unwrap();
    assert_eq!(codes(answer.conversation()).last(), Some(&"OUTCOME_UNKNOWN"));
    assert_eq!(bank.ran(), ["note 13"]);
}

#[tokio::test]
async fn a_planner_searches_first_and_that_is_not_one_of_its_plans() {
    let (bank, judged) = (Bank::default(), Arc::new(Mutex::new(Vec::new())));
    let model = script().say(plan([("s", FIND, query("note an order"))]));
    let model = model.say(plan([("a", "look", order(1)), ("b", "note", order_from("a"))])).say("Done.");
    let noted = judged.clone();
    let planner = Planner::new(searching(model.clone(), bank.tools().merge(crowd(50)))).max_plans(1);
    let planner = planner.check_results(move |outcome, _| {
        noted.lock().unwrap().push(outcome.steps().len());
        Ok::<_, Error>(())
    });
    planner.run("Go.").await.unwrap();
    assert_eq!((bank.ran(), judged.lock().unwrap().clone()), (vec!["look 1".into(), "note 1".into()], vec![2]));

    let prompts = model.prompts();
    let instructions = prompts[0].instructions.as_deref().unwrap();
    assert!(instructions.contains(FIND) && !instructions.contains(CALL) && !instructions.contains("sensor_"));
    assert!(told(&prompts[1].conversation).contains(r#""name":"note""#));
}

#[tokio::test(start_paused = true)]
async fn a_wrapped_write_that_a_crash_cut_short_is_in_doubt_under_its_real_name() {
    let (bank, note) = (Bank::default(), wrapped("note", order(1)));
    let whole = searching(script().call(CALL, &note).say("Done."), bank.tools()).run("Go.").await.unwrap();
    let entries = whole.conversation().entries();
    let started = entries.iter().position(|entry| matches!(entry, Entry::WriteStarted(_))).unwrap();
    let mut saved = Conversation::new();
    entries[..=started].iter().cloned().for_each(|entry| saved.push(entry));

    let model = script().call("note", order(1)).call(CALL, &note).say("Unsure.");
    let chat = chat(&searching(model, bank.tools()), &store());
    chat.import(serde_json::from_value(json!(saved)).unwrap()).await.unwrap();
    let answer = chat.resume().await.unwrap();
    assert_eq!((codes(answer.conversation()), bank.ran().len()), (vec!["OUTCOME_UNKNOWN"; 3], 1));
    assert_eq!(chat.unknown_writes().await.unwrap()[0].function, "note");
}

#[tokio::test]
async fn allow_lets_the_built_in_functions_pass_and_none_that_a_catalogue_gains_under_their_names() {
    let read = || script().call(FIND, query("gauge")).call("read_result", json!({"ref": "none"})).say("Done.");
    for (search, expected) in [(Some(Search::new()), ["OK", "NOT_FOUND"]), (None, ["INVALID_PLAN"; 2])] {
        let catalogue = Catalogue::new(crowd(1));
        let agent = Agent::new(read(), catalogue.clone()).rules(Rules::new().allow(["sensor_0"]));
        catalogue.replace(crowd(1).merge(reads([FIND, "read_result"])));
        let answer = search.into_iter().fold(agent, Agent::search).run("Go.").await.unwrap();
        assert_eq!(codes(answer.conversation()), expected);
    }
}
