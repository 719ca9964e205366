use serde_json::json;
use tower_toolcall::{
    Arguments, Call, ProblemKind, RepairKind,
    plan::{Plan, Rules, Step, ValidatePlanLayer},
};

use super::fixture::{Desk, bare, from, lines, plan, step, trip_then_pay};

#[tokio::test]
async fn every_problem_names_its_step_and_what_exists_instead() {
    let faulty = plan([
        bare("trip", "trip", &[]),
        bare("invented", "trips", &[]),
        step("arguments", "pay", json!({"cent": 1})),
        bare("trip", "echo", &[]),
        step("lost", "echo", json!({"x": from("tirp/cents")})),
        bare("hen", "echo", &["egg"]),
        step("egg", "echo", json!({"x": from("hen")})),
        step("field", "pay", json!({"to": from("trip/legs/0/town"), "memo": from("trip/legs/city")})),
        step("type", "pay", json!({"cents": from("trip/legs")})),
        step("malformed", "echo", json!({"x": {"$from": "trip", "or": 1}})),
    ]);
    let problems = Desk::new().refusal(Rules::new().lenient(), faulty).await;
    insta::assert_snapshot!(lines(&problems));
    for (step, kind) in
        [("trip", ProblemKind::DuplicateStep), ("lost", ProblemKind::UnknownStep), ("type", ProblemKind::TypeMismatch)]
    {
        assert!(problems.iter().any(|it| (it.step(), it.kind()) == (Some(step), Some(kind))), "{step}");
    }
}

#[tokio::test]
async fn a_step_that_waits_for_a_person_is_a_problem_of_its_own_kind() {
    let asking = Rules::new()
        .arguments("pay", |_: serde_json::Value, _| Err(tower_toolcall::Error::needs_approval("It is a lot.")));
    let refusal = Desk::new().run_with(asking, plan([step("pay", "pay", json!({"cents": 1}))])).await.unwrap_err();
    assert_eq!(refusal.problems()[0].kind(), Some(ProblemKind::NeedsApproval));
}

#[tokio::test]
async fn the_literal_around_a_reference_is_checked_before_anything_runs() {
    for arguments in [
        json!({"memo": [from("t/cents")]}),
        json!({"cents": 100_001, "memo": from("t/cents")}),
        json!({"to": "lower", "memo": from("t/cents")}),
        json!({"tags": [1, 2, from("t/cents")]}),
        json!({"tags": [1, 1], "memo": from("t/cents")}),
        json!({"other": from("t/cents")}),
    ] {
        let problems = Desk::new().refusal(Rules::new(), trip_then_pay(arguments.clone())).await;
        assert_eq!(problems[0].kind(), Some(ProblemKind::InvalidArguments), "{arguments}");
    }
}

#[tokio::test]
async fn a_reference_inside_a_quoted_array_is_not_passed_on_as_data() {
    let tags = json!([from("t/cents")]).to_string();
    for arguments in [json!({"tags": tags}), json!({"tags": tags, "cents": from("t/cents")})] {
        let problems = Desk::new().refusal(Rules::new(), trip_then_pay(arguments)).await;
        assert!(problems[0].message().contains("inside a string"), "{problems:?}");
    }
}

#[tokio::test]
async fn a_cycle_that_waits_for_another_is_reported_too() {
    let knots = plan([bare("a", "echo", &["a"]), bare("b", "echo", &["a", "c"]), bare("c", "echo", &["b"])]);
    let problems = Desk::new().refusal(Rules::new(), knots).await;
    let found: Vec<_> = problems.iter().map(|problem| (problem.kind().unwrap(), problem.step().unwrap())).collect();
    assert_eq!(found, [(ProblemKind::Cycle, "a"), (ProblemKind::Cycle, "b")]);
}

#[tokio::test]
async fn steps_ids_and_problems_are_bounded() {
    let many = |count| plan((0..count).map(|at: usize| bare(&at.to_string(), "echo", &[])));
    assert!(Desk::new().run(many(128)).await.is_success());
    assert!(lines(&Desk::new().refusal(Rules::new(), many(129)).await).contains("limit of 128"));

    let problems = Desk::new().refusal(Rules::new(), plan([bare("a", "echo", &["none"; 5000])])).await;
    assert_eq!((problems.len(), problems[64].message()), (65, "and more problems"));

    let long = json!({"steps": [bare(&"a".repeat(101), "echo", &[])]}).to_string();
    assert_eq!(long.parse::<Plan>().unwrap_err().problems()[0].path(), "/steps/0/id");
}

#[tokio::test]
async fn a_plan_can_be_checked_without_running() {
    let desk = Desk::new();
    let call = Call::new(trip_then_pay(json!({"cents": from("t/cents")})));
    let checked = ValidatePlanLayer::new(desk.tools.clone()).check(call).await.unwrap();
    assert_eq!((checked.steps().len(), desk.calls().len()), (2, 0));
}

#[tokio::test]
async fn a_step_keeps_the_record_of_its_repairs() {
    let outcome = Desk::new().run(Plan::new([Step::new("p", "pay", Arguments::from_text("{cents: '1'}"))])).await;
    let repairs = outcome.steps()[0].envelope().result().unwrap().repairs();
    assert_eq!(
        Vec::from_iter(repairs.iter().map(|repair| repair.kind())),
        [RepairKind::Syntax, RepairKind::FromString]
    );
}
