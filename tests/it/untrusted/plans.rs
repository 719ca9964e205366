//! What is known of a plan before it runs.

use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, ErrorKind,
    plan::{Executor, Outcome, Plan, Proposal, ValidatePlanLayer},
};

use super::*;

fn guard(office: &Office) -> ValidatePlanLayer {
    ValidatePlanLayer::new(office.tools()).guard_untrusted()
}

fn preview(checks: &ValidatePlanLayer, plan: &str) -> Proposal {
    checks.preview(&Call::new(plan.parse().unwrap())).unwrap()
}

pub(super) async fn run(checks: ValidatePlanLayer, call: Call<Plan>) -> Outcome {
    checks.layer(Executor::new()).oneshot(call).await.unwrap().into_data()
}

#[test]
fn marks_follow_references_and_only_guarded_arguments_hold_a_step() {
    let text = json!({"$text": ["It says: ", from("mail/text")]});
    let cases = [
        ("send", json!({"to": "me", "text": text}), None),
        ("pay", json!({"to": from("rent")}), None),
        ("echo", json!({"text": from("mail/text")}), None),
        ("pay", json!({"to": text}), Some(r#"the argument "/to" comes from "read_mail", whose results are untrusted"#)),
        ("fetch", json!({"to": from("copy/text")}), Some(r#""echo", which was given untrusted text from "read_mail""#)),
        ("send", json!({"to": "me", "text_of": from("mail/text")}), Some(r#"the argument "/text_of""#)),
        ("send", from("copy"), Some("every argument")),
    ];
    for (function, arguments, reason) in cases {
        let plan = plan([
            ("last", function, arguments),
            ("copy", "echo", json!({"text": from("mail/text")})),
            ("mail", "read_mail", json!({})),
            ("rent", "landlord", json!({})),
        ]);
        let proposal = preview(&guard(&Office::default()), &plan);
        let why = proposal.new_steps()[0].why_held();
        assert!(why.is_some() == reason.is_some() && why.unwrap_or("").contains(reason.unwrap_or("")), "{proposal}");
    }
}

#[test]
fn the_text_and_the_chart_show_marks_only_under_the_guard() {
    let (office, plan) =
        (Office::default(), plan([("m", "read_mail", json!({})), ("p", "pay", json!({"to": from("m/iban")}))]));
    let proposal = preview(&guard(&office), &plan);
    assert_eq!(
        proposal.to_string(),
        "m: read_mail({}) [untrusted]\n\
         p: pay({\"to\":{\"$from\":\"m/iban\"}}) [untrusted, needs a person: the argument \"/to\" comes from \"read_mail\", \
         whose results are untrusted]\n"
    );
    assert_eq!(
        proposal.to_mermaid(),
        "flowchart TD\n    s0[\"m: read_mail<br>untrusted\"]\n    s1[\"p: pay<br>untrusted, needs a person\"]\n    s0 --> s1\n"
    );
    let plain = preview(&ValidatePlanLayer::new(office.tools()), &plan);
    assert!(!(plain.to_string() + &plain.to_mermaid()).contains("untrusted"));
}

#[tokio::test]
async fn an_approval_of_a_whole_plan_does_not_cover_values_that_nobody_saw() {
    let office = Office::default();
    let outcome = run(guard(&office), Call::new(paying_the_sender().parse().unwrap()).with_approval("ada")).await;
    assert_eq!(outcome.steps()[1].envelope().result().unwrap_err().kind(), ErrorKind::ApprovalRequired);
    assert!(office.done().is_empty());
}

#[tokio::test]
async fn a_result_that_turns_out_untrusted_holds_the_step_too() {
    let office = Office::default();
    let unmarked = Tool::from_fn(function("read_mail", Effect::ReadOnly, &[]), |_, context| async move {
        context.declare_untrusted();
        Ok(mail())
    });
    let checks =
        ValidatePlanLayer::new(office.tools().filter(|it| it.name() != "read_mail").tool(unmarked)).guard_untrusted();
    assert_eq!(preview(&checks, &paying_the_sender()).new_steps()[1].why_held(), None);
    assert!(!run(checks, Call::new(paying_the_sender().parse().unwrap())).await.is_success());
    assert!(office.done().is_empty());
}
