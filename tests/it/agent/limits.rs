use serde_json::{Value, json};
use tokio::time::sleep;
use tower_toolcall::{
    Agent, Call, Effect, Envelope, Error, ErrorKind, Reply, Source, Tool, Tools,
    agent::{Budget, Stop},
    model::{Entry, Finish, Turn, Usage},
    plan::{Dispatcher, History, ToolCall},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, asking, assert_paired, call, codes};
use crate::support::{Act, Upstream, definition, secs};

fn probe() -> ToolCall {
    ToolCall::new("p", "probe", "{}")
}

#[tokio::test(start_paused = true)]
async fn each_limit_stops_the_run_with_its_usage_and_a_result_for_every_call() {
    let shop = Shop::default();
    let agent = || {
        let turns = (1..9).map(|order| {
            let mut turn = asking(&[("look", order), ("refund", order)]);
            turn.usage = Usage::new(10, 5);
            turn
        });
        Agent::new(ScriptedModel::from_iter(turns), shop.tools())
    };
    let limited = [
        (agent().max_turns(2), "TurnLimit", "OK"),
        (agent().max_calls(3), "CallLimit", "NOT_RUN"),
        (agent().budget(Budget::tokens(16)), "TokenLimit", "OK"),
    ];
    for (agent, stop, last) in limited {
        let error = agent.run("Go").await.unwrap_err();
        assert_eq!((&*format!("{:?}", error.stop()), error.usage()), (stop, Usage::new(20, 10)));
        assert_paired(error.conversation());
        assert_eq!(codes(error.conversation().results()), ["OK", "OK", last, last]);
    }
    assert_eq!(shop.started().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_repeats_itself_is_told_and_then_stopped() {
    let spellings = [r#"{"order": 0, "x": 1}"#, r#"{"x":1,"order":0}"#];
    for spellings in [spellings, [r#"{"order": 0}"#, "{order: 0}"], [r#"{"order":1}"#; 2]] {
        let model =
            ScriptedModel::from_iter((0..25).map(|at| Turn::calls([ToolCall::new("a", "look", spellings[at % 2])])));
        let error = Agent::new(model.clone(), Shop::default().tools()).max_turns(25).run("Go").await.unwrap_err();
        assert!(matches!(error.stop(), Stop::Repeating));
        let prompts = model.prompts();
        let told = prompts.iter().map(|prompt| matches!(prompt.conversation.entries(), [.., Entry::Feedback(_)]));
        assert_eq!(told.collect::<Vec<_>>(), [false, false, false, true]);
    }
}

#[tokio::test]
async fn a_poll_whose_result_changes_is_not_stopped() {
    let model = ScriptedModel::from_iter((0..8).map(|_| Turn::calls([probe()])).chain([Turn::text("Ready.")]));
    let tools = Tools::new().tool(Upstream::new([Act::Answer]).tool(Effect::ReadOnly));
    assert_eq!(Agent::new(model, tools).run("Go").await.unwrap().text(), "Ready.");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_told_to_wait_is_not_sent_again_early() {
    let upstream =
        Upstream::new([Act::Fail(Error::from(ErrorKind::RateLimited).with_retry_after(secs(600))), Act::Answer]);
    let (dispatcher, mut history) =
        (Dispatcher::new(Tools::new().tool(upstream.tool(Effect::ReadOnly))), History::new());
    for (wait, runs) in [(Some(600), 1), (Some(400), 1), (Some(200), 1), (None, 2)] {
        let results = dispatcher.dispatch_in(&mut history, Call::new(vec![probe()])).await;
        assert_eq!(results[0].envelope.result().err().and_then(Error::retry_after), wait.map(secs));
        assert_eq!(upstream.runs(), runs);
        sleep(secs(200)).await;
    }
}

#[tokio::test]
async fn a_large_result_is_cut_for_the_model_and_whole_for_the_program() {
    let tool = Tool::from_fn(definition(Effect::ReadOnly), |_, _| async { Ok("€".repeat(1_000_000)) });
    let model = ScriptedModel::from_iter([Turn::calls([probe()]), Turn::text("Done.")]);
    let answer = Agent::new(model.clone(), Tools::new().tool(tool)).max_result_bytes(1000).run("Go").await.unwrap();
    let sent = model.prompts()[1].conversation.results().next().unwrap().text();
    assert!((998..=1000).contains(&sent.len()));
    let sent: Value = serde_json::from_str(&sent).unwrap();
    assert!(sent["data"].as_str().unwrap().chars().all(|c| c == '€'));
    assert!(sent["truncated"].as_str().unwrap().contains("3000026 bytes"));
    assert_eq!(answer.steps()[0].envelope().result().unwrap().data().as_str().unwrap().len(), 3_000_000);
}

#[test]
fn a_cut_envelope_is_json_within_the_limit_and_keeps_its_source_and_its_wait() {
    let text = "a\"\\\n\u{1}€🌧".repeat(100);
    let stale = Envelope::from(Ok(Reply::new(json!([text])).served_from(Source::Stale { age: secs(7) })));
    let limited = Envelope::from(Err(Error::new(ErrorKind::RateLimited, text).with_retry_after(secs(7))));
    for limit in 300..400 {
        for (envelope, seconds) in [(&stale, "/ageSeconds"), (&limited, "/error/retryAfterSeconds")] {
            let cut = envelope.cut_to(limit).unwrap();
            assert!(cut.len() <= limit);
            assert_eq!(serde_json::from_str::<Value>(&cut).unwrap().pointer(seconds), Some(&json!(7)));
        }
    }
    assert_eq!(stale.cut_to(stale.to_string().len()), None);
}

#[tokio::test]
async fn a_turn_that_is_cut_off_refused_filtered_or_empty_ends_the_run_and_runs_nothing() {
    let shop = Shop::default();
    for finish in [Finish::CutOff, Finish::Refused, Finish::Filtered] {
        let mut turn = asking(&[("refund", 1)]);
        turn.finish = finish;
        let error = Agent::new(ScriptedModel::from_iter([turn]), shop.tools()).run("Go").await.unwrap_err();
        assert_eq!(format!("{:?}", error.stop()), format!("{finish:?}"));
        assert_eq!(codes(error.conversation().results()), ["NOT_RUN"]);
    }
    let error = Agent::new(ScriptedModel::from_iter([Turn::text(" \n")]), shop.tools()).run("Go").await.unwrap_err();
    assert!(matches!(error.stop(), Stop::Empty));
    assert!(shop.log().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_panic_stays_in_its_call_and_only_the_host_can_read_it() {
    let tools = Shop::default().tools().tool(Upstream::new([Act::Panic]).tool(Effect::ReadOnly));
    let turn = Turn::calls([call("a", "look", 1), probe(), call("b", "look", 2)]);
    let model = ScriptedModel::from_iter([turn, asking(&[("look", 3)]), Turn::text("[3]")]);
    let answer = Agent::new(model, tools).run("Go").typed::<Vec<u8>>().await.unwrap();
    assert_eq!(codes(answer.conversation().results()), ["OK", "INTERNAL", "OK", "OK"]);
    assert!(!json!(answer.conversation()).to_string().contains("db.internal"));
    let error = answer.steps()[1].envelope().result().unwrap_err();
    assert!(std::error::Error::source(error).unwrap().to_string().contains("db.internal:5432"));
    assert_eq!(answer.value(), &[3]);
}

#[tokio::test]
async fn an_unknown_function_runs_nothing_and_the_model_is_given_the_nearest_name() {
    let shop = Shop::default();
    let wrapped = json!({"tool_uses": [{"recipient_name": "functions.look", "parameters": {"order": 1}}]});
    let model = ScriptedModel::from_iter([
        asking(&[("look", 1), ("refund", 1), ("refnd", 2)]),
        Turn::calls([ToolCall::new("w", "multi_tool_use.parallel", wrapped.to_string())]),
        Turn::text("Sorry."),
    ]);
    let said = Agent::new(model, shop.tools()).run("Go").await.unwrap().into_conversation();
    assert_eq!(codes(said.results()), ["NOT_RUN", "NOT_RUN", "UNKNOWN_FUNCTION", "UNKNOWN_FUNCTION"]);
    assert!(said.results().skip(2).all(|result| result.text().contains("refund")));
    assert!(shop.log().is_empty());
}
