use tower::{Layer, ServiceBuilder};
use tower_toolcall::{
    ErrorKind,
    plan::{Executor, Rules, ValidatePlanLayer},
};

use super::*;
use crate::support::{after, fail, secs};

fn with_plans(tools: Tools, rules: Rules) -> HttpTools {
    tools.clone().into_http().plans(ValidatePlanLayer::new(tools).rules(rules).layer(Executor::new()))
}

#[tokio::test]
async fn plans_are_off_until_asked_for() {
    let (upstream, tools) = probe(Effect::Writes, Act::Answer);
    let request = || post("/plans/run", plan_of(&["probe"]));
    assert_eq!((send(&tools.clone().into_http(), request()).await.status, upstream.runs()), (404, 0));

    let answer = send(&with_plans(tools, Rules::new()), request()).await;
    assert_eq!(answer.body["data"]["steps"][0]["result"], json!({"success": true, "data": 1}));
}

#[tokio::test]
async fn a_refused_plan_runs_nothing() {
    let (upstream, tools) = probe(Effect::Writes, Act::Answer);
    let service = with_plans(tools, Rules::new().max_calls("probe", 1));
    for plan in [plan_of(&["probe", "missing"]), plan_of(&["probe", "probe"]), "{".into(), String::new()] {
        assert_eq!(send(&service, post("/plans/run", plan)).await.summary(), (422, "INVALID_PLAN"));
    }
    let untyped = Request::post("/plans/run").body(plan_of(&["probe"]).into()).unwrap();
    assert_eq!((send(&service, untyped).await.status, upstream.runs()), (415, 0));
}

#[tokio::test]
async fn a_plan_that_ran_invites_no_repeat_though_a_step_failed() {
    let (_, tools) = probe(Effect::Writes, Act::Answer);
    let tools = tools.tool(Upstream::new([fail(ErrorKind::Transient)]).tool(Effect::ReadOnly).named("flaky"));
    let answer = send(&with_plans(tools, Rules::new()), post("/plans/run", plan_of(&["probe", "flaky"]))).await;
    assert_eq!(answer.status, 200);
    assert_eq!(answer.body["data"]["steps"][1]["status"], "failed");
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_is_cut_off_in_a_write_invites_no_repeat() {
    let (_, tools) = probe(Effect::Writes, after(secs(5), Act::Answer));
    let plans = ServiceBuilder::new().timeout(secs(1)).layer(ValidatePlanLayer::new(tools.clone()));
    let service = tools.into_http().plans(plans.service(Executor::new()));
    assert_eq!(send(&service, post("/plans/run", plan_of(&["probe"]))).await.summary(), (424, "OUTCOME_UNKNOWN"));
}
