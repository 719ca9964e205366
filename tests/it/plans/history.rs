use serde_json::json;
use tokio::time::{sleep, timeout};
use tower_toolcall::{
    Call, Effect, ErrorKind, Tools,
    plan::{Dispatcher, History, Rules, ToolCall},
};

use super::fixture::{Desk, bare, data, from, lines, plan, step, trip_then_pay};
use crate::support::{Act, Upstream, after, code_of, fail, secs};

async fn turn(dispatcher: &Dispatcher, history: &mut History, function: &str) -> &'static str {
    let results = dispatcher.dispatch_in(history, Call::new(vec![ToolCall::new("c", function, "{}")])).await;
    code_of(results[0].envelope.result())
}

#[tokio::test]
async fn rules_count_over_the_turns_of_a_run() {
    let rules = Rules::new().before("trip", "pay").max_calls("pay", 1).max_steps(3);
    let (dispatcher, mut history) = (Dispatcher::new(Desk::new().tools).rules(rules), History::new());
    for (function, passes) in
        [("pay", false), ("trip", true), ("pay", true), ("pay", false), ("echo", true), ("echo", false)]
    {
        assert_eq!(turn(&dispatcher, &mut history, function).await, if passes { "OK" } else { "INVALID_PLAN" });
    }
}

#[tokio::test]
async fn a_call_that_was_turned_down_counts_and_an_outage_does_not() {
    for rules in [Rules::new().max_calls("probe", 1), Rules::new().max_steps(1)] {
        let upstream = Upstream::new([fail(ErrorKind::Transient), fail(ErrorKind::NotFound)]);
        let dispatcher = Dispatcher::new(Tools::new().tool(upstream.tool(Effect::ReadOnly))).rules(rules);
        let mut history = History::new();
        for code in ["TRANSIENT", "NOT_FOUND", "INVALID_PLAN"] {
            assert_eq!(turn(&dispatcher, &mut history, "probe").await, code);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_write_of_a_dropped_turn_counts() {
    let upstream = Upstream::new([after(secs(2), Act::Answer)]);
    let dispatcher =
        Dispatcher::new(Tools::new().tool(upstream.tool(Effect::Writes))).rules(Rules::new().max_calls("probe", 1));
    let mut history = History::new();
    timeout(secs(1), turn(&dispatcher, &mut history, "probe")).await.unwrap_err();
    sleep(secs(2)).await;
    assert_eq!((turn(&dispatcher, &mut history, "probe").await, upstream.answers()), ("INVALID_PLAN", 1));
}

#[tokio::test]
async fn a_finished_write_is_not_run_again_and_says_so() {
    let (desk, mut history) = (Desk::new(), History::new());
    let first = || trip_then_pay(json!({"cents": from("t/cents")}));
    history.record(&desk.run(first()).await);
    assert!(desk.run(first().following(history.clone())).await.steps().is_empty());

    let again = desk.run(plan([step("again", "pay", json!({"cents": "900"}))]).following(history.clone())).await;
    assert!(again.steps()[0].is_reused() && json!(again)["steps"][0]["note"].is_string());
    history.record(&again);

    let next = plan([step("e", "echo", from("again"))]).following(history);
    let outcome = desk.run_with(Rules::new().max_steps(3), next).await.unwrap();
    assert_eq!((data(&outcome, "e"), desk.calls()), (&json!({"cents": 900}), vec!["trip", "pay", "echo"]));
}

#[tokio::test]
async fn a_missing_field_of_a_finished_step_says_what_exists() {
    let (desk, mut history) = (Desk::new(), History::new());
    history.record(&desk.run(plan([bare("t", "trip", &[])])).await);
    let next = plan([step("e", "echo", json!({"a": from("t/legs/0/town"), "b": from("t/legs/1")}))]);
    let told = lines(&desk.refusal(Rules::new(), next.following(history)).await);
    assert!(told.contains("city") && told.contains("length 1"), "{told}");
}

#[tokio::test]
async fn the_id_of_a_finished_step_cannot_be_given_to_another_call() {
    let (desk, mut history) = (Desk::new(), History::new());
    history.record(&desk.run(plan([step("p", "pay", json!({"cents": 1}))])).await);
    for other in [step("p", "pay", json!({"cents": 2})), step("p", "echo", json!({"cents": 1}))] {
        let told = lines(&desk.refusal(Rules::new(), plan([other]).following(history.clone())).await);
        assert!(told.starts_with("duplicate_step") && told.contains("done already"), "{told}");
    }
}
