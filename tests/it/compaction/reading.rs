//! Results that are read by reference.

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Call, Effect, Error, ErrorKind, Planner, Reply, Source, Tool, Tools,
    message::Attachment,
    model::{Prompt, Turn},
    plan::{Dispatcher, Rules, ToolCall},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::*;

/// A turn that reads the first result which names a ref, as that result says to.
fn reads(mut more: Value) -> impl FnOnce(&Prompt) -> Result<Turn, Error> {
    move |prompt| {
        more["ref"] = first_ref(prompt).into();
        let function = words_after(", call ", &text_of(prompt)).remove(0);
        Ok(Turn::calls([ToolCall::new("", function, more.to_string())]))
    }
}

fn last_result(prompt: &Prompt) -> Value {
    serde_json::from_str(&prompt.conversation.results().last().unwrap().text()).unwrap()
}

fn last_read(model: &ScriptedModel) -> Value {
    last_result(model.prompts().last().unwrap())
}

#[tokio::test]
async fn pages_from_the_offset_of_the_cut_make_up_the_whole_result() {
    for data in [json!("a\"\\\n\u{1}€🌧".repeat(500)), rows(60)] {
        let model = tower::service_fn(|call: Call<Prompt>| async move {
            let prompt = call.input();
            let offset = match prompt.conversation.results().count() {
                0 => return Ok::<_, Error>(Reply::new(Turn::calls([ToolCall::new("", "big", "{}")]))),
                1 => words_after("the offset ", &text_of(prompt))[0].parse().unwrap(),
                _ => last_result(prompt)["data"]["nextOffset"].clone(),
            };
            Ok(Reply::new(if offset.is_null() {
                Turn::text("Read.")
            } else {
                reads(json!({"offset": offset}))(prompt)?
            }))
        });
        let tools = Tools::new().tool(constant("big", Reply::new(data.clone())));
        let answer = Agent::new(model, tools).max_result_bytes(1000).run("Read it all.").await.unwrap();

        let pages = answer.conversation().results().map(|result| {
            assert!(result.text().len() <= 1000);
            let page = serde_json::from_str::<Value>(&result.text()).unwrap()["data"].take();
            page.as_str().or(page["text"].as_str()).unwrap().to_owned()
        });
        assert_eq!(pages.collect::<String>(), data.as_str().map_or_else(|| data.to_string(), str::to_owned));
        assert_eq!(answer.steps().len(), 1);
    }
}

#[tokio::test]
async fn a_pointer_gives_that_part_however_it_is_spelt_and_runs_nothing_again() {
    for pointer in ["/rows/999/row", "rows/999/row", "#/rows/999/row", "/data/rows/999/row"] {
        let model = script().call("list", order(1000)).react(reads(json!({"pointer": pointer}))).say("Done.");
        let bank = Bank::default();
        Agent::new(model.clone(), tools(&bank)).run("The last row?").await.unwrap();
        assert_eq!((last_read(&model), bank.ran().len()), (json!({"success": true, "data": 999}), 1));
    }
}

#[tokio::test]
async fn a_wrong_pointer_or_offset_is_told_what_there_is() {
    let mistakes = [
        (json!({"pointer": "/rowz"}), "the nearest fields there are \"rows\""),
        (json!({"pointer": "/rows/1000"}), "an array of length 1000"),
        (json!({"offset": u64::MAX}), "The offset is past the end"),
    ];
    for (given, told) in mistakes {
        let model = script().call("list", order(1000)).react(reads(given)).say("Done.");
        Agent::new(model.clone(), tools(&Bank::default())).run("Go.").await.unwrap();
        assert!(last_read(&model)["error"]["message"].as_str().unwrap().contains(told), "{}", last_read(&model));
    }
}

#[tokio::test]
async fn a_part_of_degraded_data_says_so() {
    let tools = Tools::new().tool(constant("big", Reply::new(rows(1000)).served_from(Source::Fallback)));
    let model = script().call("big", "{}").react(reads(json!({"pointer": "/rows/0"}))).say("Done.");
    Agent::new(model.clone(), tools).run("Go.").await.unwrap();
    assert_eq!(last_read(&model)["source"], "fallback");
}

#[tokio::test]
async fn a_dropped_result_is_read_whole_by_another_process() {
    let (bank, store) = (Bank::default(), store());
    let lists = (14..19).fold(script(), |script, rows| script.call("list", order(rows))).say("Done.");
    chat(&Windowed::new(LIMIT, lists).limited(&bank), &store).run("List them.").await.unwrap();

    let model = script().react(reads(json!({}))).say("Fourteen.");
    chat(&Agent::new(model.clone(), tools(&bank)), &store).run("How long was the first?").await.unwrap();
    assert_eq!((&last_read(&model)["data"], bank.ran().len()), (&rows(14), 5));
}

#[tokio::test]
async fn a_ref_reads_nothing_in_another_conversation_or_in_a_sub_agent() {
    let (bank, store, model) = (Bank::default(), store(), script().call("list", order(1000)).say("Listed."));
    chat(&Agent::new(model.clone(), tools(&bank)), &store).run("List them.").await.unwrap();
    let read = json!({"ref": first_ref(&model.prompts()[1])});

    let stranger = script().call("read_result", &read).say("No.").call("read_result", &read).say("No.");
    let agent = Agent::new(stranger.clone(), tools(&bank)).context_limit(100_000);
    agent.conversation(&store, "shop/43", "ticket").run("Read it.").await.unwrap();
    assert_eq!(last_read(&stranger)["error"]["code"], "NOT_FOUND");

    let tools = tools(&bank).tool(agent.into_tool("clerk", "Helps.", "Read it."));
    chat(&Agent::new(script().call("clerk", "{}").say("No."), tools), &store).run("Ask the clerk.").await.unwrap();
    stranger.assert_finished();
    assert_eq!(last_read(&stranger)["error"]["code"], "NOT_FOUND");
}

#[tokio::test]
async fn the_reader_comes_with_a_limit_or_else_with_the_first_cut_and_then_stays() {
    for (has_limit, offered) in [(false, [false, false, true, true]), (true, [true; 4])] {
        let model = script().call("list", order(1)).call("list", order(1000)).say("Listed.").say("Bye.");
        let agent = Agent::new(model.clone(), tools(&Bank::default()));
        let chat = chat(&if has_limit { agent.context_limit(100_000) } else { agent }, &store());
        chat.run("List them.").await.unwrap();
        chat.run("Thanks.").await.unwrap();
        assert!(model.prompts().iter().map(|prompt| names(prompt).contains(&"read_result")).eq(offered));
    }
    let model = script().say("Hello.");
    Agent::new(model.clone(), Tools::new()).context_limit(100_000).run("Hi.").await.unwrap();
    assert!(model.prompts()[0].tools.is_empty());
}

#[tokio::test]
async fn a_users_function_keeps_its_name_and_the_cut_names_ours() {
    let tools = Tools::new().tool(constant("read_result", Reply::new(rows(1000))));
    let model = script().call("read_result", "{}").react(reads(json!({"pointer": "/rows/7/row"}))).say("Done.");
    Agent::new(model.clone(), tools).run("Go.").await.unwrap();
    assert_eq!(
        (names(&model.prompts()[1]), &last_read(&model)["data"]),
        (vec!["read_result", "read_result_2"], &json!(7))
    );
}

#[tokio::test]
async fn a_list_of_allowed_functions_does_not_shut_the_reader_out() {
    let model = script().call("list", order(1000)).react(reads(json!({"pointer": "/rows/7/row"}))).say("Done.");
    let agent = Agent::new(model.clone(), tools(&Bank::default())).rules(Rules::new().allow(["list"]).read_only());
    agent.run("Go.").await.unwrap();
    assert_eq!(last_read(&model)["data"], 7);
}

#[tokio::test]
async fn a_planner_reads_the_step_that_a_ref_names_though_a_later_one_has_its_id() {
    let model = script().say(plan([("a", "list", order(1000))])).say("Listed.");
    let model = model.say(plan([("a", "list", order(500))])).react(|prompt| {
        Ok(Turn::text(plan([("b", "read_result", json!({"ref": first_ref(prompt), "pointer": "/rows/999/row"}))])))
    });
    let planner = Planner::new(Agent::new(model.clone().say("Done."), tools(&Bank::default())));
    let earlier = planner.run("List them.").await.unwrap().into_conversation();
    planner.run("And half of them.").continuing(earlier).await.unwrap();
    assert!(last_prompt(&model).contains("- \"b\" (read_result): {\"success\":true,\"data\":999}"));
}

#[tokio::test]
async fn a_long_error_can_be_read_too() {
    let definition = crate::support::definition(Effect::ReadOnly);
    let failing = Tool::from_fn(definition, |_, _| async {
        Err::<(), _>(Error::new(ErrorKind::Rejected, prose("", 1500) + "Try the other door."))
    });
    let model = script().call("probe", "{}").react(reads(json!({"offset": 1000}))).say("Done.");
    Agent::new(model.clone(), Tools::new().tool(failing)).max_result_bytes(1000).run("Go.").await.unwrap();
    assert!(last_read(&model)["data"]["text"].as_str().unwrap().ends_with("Try the other door."));
}

#[tokio::test]
async fn a_loop_of_your_own_is_not_told_of_a_function_that_it_lacks() {
    let calls = vec![ToolCall::new("a", "list", order(1000).to_string())];
    let text = Dispatcher::new(tools(&Bank::default())).dispatch(Call::new(calls)).await[0].text();
    assert!(text.contains("Only the start is shown") && !text.contains("read_result"));
}

#[tokio::test]
async fn a_text_file_that_is_longer_than_the_context_is_read_in_pages() {
    let rows: String = (0..9000).map(|row| format!("{row},paid\n")).collect();
    let export = Reply::new(json!("Exported.")).with_attachment(Attachment::new("text/csv", rows.clone()));
    let start = rows.len() - "8999,paid\n".len();
    let model = script().call("export", "{}").react(|prompt| {
        Ok(Turn::calls([ToolCall::new("", "read_result", json!({"ref": first_ref(prompt)}).to_string())]))
    });
    let model = model.react(move |prompt| {
        let pointer = last_result(prompt)["data"]["files"][0]["pointer"].take();
        let arguments = json!({"ref": first_ref(prompt), "pointer": pointer, "offset": start});
        Ok(Turn::calls([ToolCall::new("", "read_result", arguments.to_string())]))
    });
    let model = model.say("Read.");
    let agent = Agent::new(model.clone(), Tools::new().tool(constant("export", export))).context_limit(8000);
    agent.run("What is the last row?").await.unwrap();
    assert_eq!(last_read(&model)["data"], json!({"text": "8999,paid\n", "nextOffset": null, "totalBytes": rows.len()}));
}
