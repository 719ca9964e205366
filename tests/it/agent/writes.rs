//! Writes run one at a time, and once.

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Agent, Call, Error, ErrorKind, Reply,
    layer::RetryLayer,
    model::{Conversation, Turn},
    plan::{Executor, Outcome, Plan, Status, Step, ValidatePlanLayer},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, call};

async fn execute(shop: &Shop, steps: &[(&str, i64)]) -> Result<Outcome, Error> {
    let steps = steps.iter().map(|(name, order)| Step::new(format!("{name}{order}"), *name, json!({"order": order})));
    let service = ValidatePlanLayer::new(shop.tools()).layer(Executor::new());
    service.oneshot(Call::new(Plan::new(steps))).await.map(Reply::into_data)
}

#[tokio::test(start_paused = true)]
async fn reads_overlap_and_writes_take_turns() {
    let (reads, writes) = (Shop::default(), Shop::default());

    assert!(execute(&reads, &[("look", 1), ("look", 2)]).await.unwrap().is_success());
    assert!(execute(&writes, &[("refund", 2), ("refund", 1)]).await.unwrap().is_success());

    assert_eq!(reads.log()[..2], ["start look 1", "start look 2"]);
    assert_eq!(writes.log(), ["start refund 2", "end refund 2", "start refund 1", "end refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn no_write_starts_after_a_failure() {
    let shop = Shop::default();

    let outcome = execute(&shop, &[("refund", 1), ("refund", 0), ("refund", 2)]).await.unwrap();

    let statuses: Vec<_> = outcome.steps().iter().map(|step| step.status()).collect();
    assert_eq!(statuses, [Status::Done, Status::Failed, Status::NotRun]);
    assert_eq!(shop.started(), ["refund 1", "refund 0"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_with_problems_names_each_and_runs_nothing() {
    let shop = Shop::default();

    let error = execute(&shop, &[("refund", 1), ("look", -1), ("teleport", 1)]).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::InvalidPlan);
    assert_eq!(error.problems().iter().flat_map(|problem| problem.step()).collect::<Vec<_>>(), ["look-1", "teleport1"]);
    assert!(shop.log().is_empty());
}

/// An agent whose model fails after one call to `function`, and would get through a second run.
fn interrupted(shop: &Shop, function: &str) -> Agent {
    let turn = || Ok(Turn::calls([call("a", function, 1)]));
    let script = [turn(), Err(ErrorKind::Transient.into()), turn(), Ok(Turn::text("Done."))];
    Agent::new(ScriptedModel::from_iter(script), shop.tools())
}

fn request() -> Call<Conversation> {
    Call::new("Go.".into())
}

#[tokio::test(start_paused = true)]
async fn a_retry_layer_repeats_a_run_that_only_read() {
    let shop = Shop::default();

    let answer = RetryLayer::new().layer(interrupted(&shop, "look")).oneshot(request()).await.unwrap();

    assert_eq!(answer.data().text(), "Done.");
    assert_eq!(shop.started(), ["look 1"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_layer_never_repeats_a_run_that_wrote() {
    let shop = Shop::default();
    let eager = RetryLayer::new().when(|_| true);

    let error = eager.layer(interrupted(&shop, "refund")).oneshot(request()).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(shop.started(), ["refund 1"]);
}

#[tokio::test(start_paused = true)]
async fn an_agent_refuses_a_second_attempt_at_a_call_that_wrote() {
    let shop = Shop::default();
    let (agent, request) = (interrupted(&shop, "refund"), request());

    agent.clone().oneshot(request.clone()).await.unwrap_err();
    let error = agent.oneshot(request).await.unwrap_err();

    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(shop.started(), ["refund 1"]);
}
