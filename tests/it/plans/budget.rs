use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Definition, Effect, Tool,
    plan::{Executor, Outcome, Plan, Status, ValidatePlanLayer},
};

use super::fixture::{Desk, bare, data, from, plan, statuses, step};

/// Three steps make a list of `width` cubed items, and 125 more take it and give it back.
fn multiplying(width: usize) -> Plan {
    let list = |id, item: Value| step(id, "echo", json!({"v": vec![item; width]}));
    let copies = (0..125).map(|at| step(&at.to_string(), "echo", from("c")));
    plan([list("a", json!(0)), list("b", from("a/v")), list("c", from("b/v"))].into_iter().chain(copies))
}

async fn run(desk: &Desk, executor: Executor, plan: Plan) -> Outcome {
    ValidatePlanLayer::new(desk.tools.clone()).layer(executor).oneshot(Call::new(plan)).await.unwrap().into_data()
}

/// How many steps are done. Each of the others has to say that the budget stopped it.
fn done_within_the_budget(outcome: &Outcome, limit: usize) -> usize {
    let (done, stopped): (Vec<_>, Vec<_>) = outcome.steps().iter().partition(|step| step.status() == Status::Done);
    for step in stopped {
        let error = step.envelope().result().unwrap_err();
        assert_eq!((step.status(), error.kind().code()), (Status::NotRun, "NOT_RUN"));
        assert!(error.message().contains(&format!("limit of {limit} bytes")), "{error}");
    }
    done.len()
}

#[tokio::test]
async fn a_small_plan_that_multiplies_its_data_stops_at_the_default_budget() {
    let desk = Desk::new();
    let outcome = run(&desk, Executor::new(), multiplying(80)).await;
    let done = done_within_the_budget(&outcome, 64 << 20);
    // The list takes 16 MB, so the budget holds no more than four.
    assert!((3..=6).contains(&done), "{done}");
    assert_eq!((desk.calls().len(), data(&outcome, "c")["v"][79][79][79].as_u64()), (done, Some(0)));
}

#[tokio::test]
async fn the_budget_can_be_set_and_holds_however_many_steps_run_at_once() {
    for concurrency in [1, 16, 128] {
        let executor = |limit| Executor::new().concurrency(concurrency).max_data_bytes(limit);
        // The list takes at least 32,000 bytes.
        let done =
            async |limit| done_within_the_budget(&run(&Desk::new(), executor(limit), multiplying(10)).await, limit);
        assert!((4..=2 + 320_000 / 32_000).contains(&done(320_000).await));
        assert_eq!(done(usize::MAX).await, 128);
    }
}

#[tokio::test]
async fn a_result_over_the_budget_is_kept_and_nothing_starts_after_it() {
    let definition = Definition::new("export", "Exports.", json!({"type": "object"})).with_effect(Effect::Writes);
    let desk = Desk::new().with(Tool::from_fn(definition, |_, _| async { Ok("x".repeat(2000)) }));
    let steps = plan([bare("e", "export", &[]), bare("t", "trip", &["e"]), bare("p", "pay", &[])]);
    let outcome = run(&desk, Executor::new().max_data_bytes(1000), steps).await;
    assert_eq!(statuses(&outcome), [Status::Done, Status::NotRun, Status::NotRun]);
    assert_eq!((data(&outcome, "e").as_str().map(str::len), desk.calls()), (Some(2000), vec![]));
}
