use serde_json::json;
use tokio::time::Instant;
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Effect, ErrorKind, Source, Tool,
    layer::{FallbackLayer, RetryLayer, StaleLayer},
    plan::{
        Executor, Plan,
        Status::{Done, Failed, NotRun},
        Step, ValidatePlanLayer,
    },
};

use super::fixture::{Desk, bare, data, from, plan, statuses, step, trip_then_pay};
use crate::support::{Act, Upstream, after, definition, fail, secs};

fn taking(name: &str, seconds: u64, act: Act, effect: Effect) -> Tool {
    Upstream::new([after(secs(seconds), act)]).tool(effect).named(name)
}

#[tokio::test(start_paused = true)]
async fn a_plan_takes_exactly_its_critical_path() {
    let read = |name, seconds| taking(name, seconds, Act::Answer, Effect::ReadOnly);
    let desk = Desk::new().with(read("one", 1)).with(read("five", 5)).with(read("seven", 7));
    let start = Instant::now();
    // Level by level, this would take 7 + 5 + 1.
    let steps =
        [bare("a", "one", &[]), bare("b", "seven", &[]), bare("c", "five", &["a"]), bare("d", "one", &["b", "c"])];
    assert!(desk.run(plan(steps)).await.is_success());
    assert_eq!(start.elapsed(), secs(8));

    desk.run(plan((0..17).map(|at| bare(&at.to_string(), "one", &[])))).await;
    assert_eq!(start.elapsed(), secs(10), "16 run at a time");
}

#[tokio::test(start_paused = true)]
async fn writes_run_one_at_a_time_as_listed_unless_an_edge_says_otherwise() {
    let writes = Upstream::new([after(secs(1), Act::Answer)]);
    let desk = Desk::new().with(writes.tool(Effect::Idempotent)).with(taking("slow", 5, Act::Answer, Effect::ReadOnly));
    let steps =
        [bare("a", "probe", &["r"]), bare("b", "probe", &["c"]), bare("c", "probe", &[]), bare("r", "slow", &[])];
    let outcome = desk.run(plan(steps)).await;
    assert_eq!(["a", "c", "b"].map(|id| data(&outcome, id).clone()), [1, 2, 3]);
    assert_eq!(writes.gaps(), [secs(1); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_skips_its_dependants_and_the_writes_that_have_not_started() {
    for act in [fail(ErrorKind::NotFound), Act::Panic] {
        let desk = Desk::new().with(taking("bad", 1, act, Effect::ReadOnly)).with(taking(
            "slow_write",
            2,
            Act::Answer,
            Effect::Writes,
        ));
        let steps = [
            bare("bad", "bad", &[]),
            bare("child", "echo", &["bad"]),
            bare("grandchild", "echo", &["child"]),
            bare("under_way", "slow_write", &[]),
            bare("late_write", "pay", &[]),
            bare("late_read", "trip", &["under_way"]),
        ];
        assert_eq!(statuses(&desk.run(plan(steps)).await), [Failed, NotRun, NotRun, Done, NotRun, Done]);
        assert_eq!(desk.calls(), ["trip"]);
    }
}

#[tokio::test]
async fn a_step_is_checked_again_once_its_references_are_resolved() {
    for (reference, told) in [("t/code", "maximum"), ("t/legs/0/city", "Oslo"), ("t/legs/3/city", "length 1")] {
        let desk = Desk::new();
        let outcome = desk.run(trip_then_pay(json!({"cents": from(reference)}))).await;
        assert_eq!((statuses(&outcome), desk.calls()), (vec![Done, Failed], vec!["trip"]));
        assert!(json!(outcome)["steps"][1].to_string().contains(told), "{}", json!(outcome));
    }
}

#[tokio::test(start_paused = true)]
async fn degradation_is_inherited_and_stops_a_write_unless_allowed() {
    let flaky = || Upstream::new([Act::Answer, fail(ErrorKind::Transient)]).tool(Effect::ReadOnly);
    for (tool, source) in [
        (flaky().layer(FallbackLayer::json(1)), Source::Fallback),
        (flaky().layer(StaleLayer::across_callers(secs(60))), Source::Stale { age: secs(0) }),
    ] {
        let desk = Desk::new().with(tool);
        let chain = || {
            plan([bare("a", "probe", &[]), step("b", "echo", json!({"cents": from("a")})), step("c", "pay", from("b"))])
        };
        assert!(desk.run(chain()).await.is_success());
        let outcome = desk.run(chain()).await;
        assert_eq!(statuses(&outcome), [Done, Done, NotRun]);
        assert_eq!(outcome.steps()[1].envelope().result().unwrap().source(), source);

        let allowing = ValidatePlanLayer::new(desk.tools).layer(Executor::new().allow_degraded_writes());
        let outcome = allowing.oneshot(Call::new(chain())).await.unwrap().into_data();
        assert_eq!(outcome.steps()[2].envelope().result().unwrap().source(), source);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_runs_through_its_functions_layers() {
    let flaky =
        Upstream::new([fail(ErrorKind::Transient), Act::Answer]).tool(Effect::ReadOnly).layer(RetryLayer::new());
    assert_eq!(data(&Desk::new().with(flaky).run(plan([bare("a", "probe", &[])])).await, "a"), 2);
}

#[tokio::test]
async fn steps_of_the_same_name_in_two_runs_are_different_calls() {
    let desk = Desk::new()
        .with(Tool::from_fn(definition(Effect::Writes), |_, context| async move { Ok(context.id().to_owned()) }));
    let run = || desk.run(plan([bare("pay", "probe", &[])]));
    assert_ne!(data(&run().await, "pay"), data(&run().await, "pay"));
}

#[tokio::test]
async fn ten_thousand_chained_steps_do_not_overflow_the_stack() {
    let layer = ValidatePlanLayer::new(Desk::new().tools).step_limit(10_000);
    let chain = |first| {
        let link = |at: usize| Step::new(at.to_string(), "echo", from(&(at - 1).to_string()));
        Call::new(Plan::new((1..10_000).rev().map(link).chain([Step::new("0", "echo", first)])))
    };
    let outcome = layer.layer(Executor::new()).oneshot(chain(json!({"n": 7}))).await.unwrap().into_data();
    assert_eq!(data(&outcome, "9999"), &json!({"n": 7}));
    assert_eq!(layer.check(chain(from("9999"))).await.unwrap_err().problems().len(), 1);
}
