use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use tower_toolcall::{
    Call, CallContext, Definition, Effect, Error, ErrorKind, Tool,
    layer::FallbackLayer,
    plan::{Proposal, Rule, RuleError, Rules, Status, ValidatePlanLayer},
};

use super::fixture::{Desk, bare, from, lines, plan, statuses, step, trip_then_pay};
use crate::support::{Upstream, fail, secs};

#[derive(Deserialize)]
struct Pay {
    cents: Option<u64>,
}

fn at_most(limit: u64) -> Rules {
    Rules::new().arguments("pay", move |pay: Pay, _| match pay.cents {
        Some(cents) if cents > limit => Err(Error::rejected("too much")),
        _ => Ok(()),
    })
}

#[tokio::test]
async fn each_stock_rule_refuses_one_past_what_it_allows() {
    let three = || plan([bare("t", "trip", &[]), bare("p", "Pay", &["t"]), bare("q", "pay", &[])]);
    let mut told = String::new();
    for (passes, refuses) in [
        (Rules::new().max_steps(3), Rules::new().max_steps(2)),
        (Rules::new().max_calls("pay", 2), Rules::new().max_calls("pay", 1)),
        (Rules::new().allow(["trip", "pay"]), Rules::new().allow(["pay", "echo"])),
        (Rules::new().deny(["echo"]), Rules::new().deny(["pay"])),
        (Rules::new().before("trip", "pay"), Rules::new().before("pay", "trip")),
        (Rules::new().read_only().lenient(), Rules::new().read_only()),
    ] {
        assert!(Desk::new().run_with(passes, three()).await.unwrap().is_success());
        told += &lines(&Desk::new().refusal(refuses, three()).await);
    }
    insta::assert_snapshot!(told);
}

#[tokio::test]
async fn a_read_that_is_only_listed_earlier_does_not_come_before() {
    let problems = Desk::new().refusal(Rules::new().before("trip", "pay"), trip_then_pay(json!({}))).await;
    assert_eq!(problems[0].step(), Some("p"));
}

#[tokio::test]
async fn only_a_live_yes_from_an_asked_function_approves() {
    let definition = Definition::new("budget", "Approves.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let budget = Tool::from_fn(definition, |sum, _| async move { Ok(json!(sum)["cents"].as_u64() <= Some(50)) });
    let down = Upstream::new([fail(ErrorKind::Transient)]).tool(Effect::ReadOnly).layer(FallbackLayer::json(true));
    let desk = Desk::new().with(budget).with(down);
    let rules = Rules::new().ask("budget", |plan| {
        Ok(json!({"cents": plan.arguments::<Pay>("pay")?.iter().filter_map(|pay| pay.cents).sum::<u64>()}))
    });
    let twice = |cents: u64| plan(["a", "b"].map(|id| step(id, "pay", json!({"cents": cents.to_string()}))));
    assert!(desk.run_with(rules.clone(), twice(25)).await.unwrap().is_success());
    assert!(lines(&desk.refusal(rules, twice(26)).await).contains("did not approve"));
    for function in ["probe", "budget"] {
        let rules = Rules::new().ask(function, |_| Ok(json!({"n": 1, "cents": 51})));
        assert_eq!(desk.refusal(rules, twice(1)).await.len(), 1);
    }
    assert!(
        lines(&desk.refusal(Rules::new().ask("probe", |_| Ok(json!({}))), twice(1)).await).contains("not approved")
    );
}

#[test]
#[should_panic(expected = "not registered")]
fn a_misspelt_function_in_a_rule_panics_at_start_up() {
    let _ = ValidatePlanLayer::new(Desk::new().tools).rules(Rules::new().deny(["pya"]));
}

#[test]
fn a_rule_may_not_ask_a_write() {
    let refusal =
        ValidatePlanLayer::new(Desk::new().tools).try_rules(Rules::new().ask("pay", |_| Ok(json!({})))).unwrap_err();
    assert!(matches!(&refusal, RuleError::CallsWrite(name) if name == "pay"), "{refusal}");
}

#[tokio::test]
async fn a_plan_rule_that_needs_a_reference_refuses_whatever_type_it_reads() {
    fn reading<A: serde::de::DeserializeOwned>() -> Rules {
        Rules::new().plan(|plan, _| plan.arguments::<A>("pay").map(drop))
    }
    for arguments in [json!({"cents": from("t/cents")}), json!({"cents": {"$text": [from("t/cents")]}}), from("t")] {
        for rules in [reading::<Pay>(), reading::<Value>(), reading::<Option<Value>>(), reading::<Option<Pay>>()] {
            let problems = Desk::new().refusal(rules, trip_then_pay(arguments.clone())).await;
            assert!(problems[0].message().contains("write the value itself"), "{problems:?}");
        }
    }
    let unneeded = trip_then_pay(json!({"cents": 1, "memo": from("t/cents")}));
    assert!(Desk::new().run_with(reading::<Pay>(), unneeded).await.unwrap().is_success());
}

#[tokio::test]
async fn a_step_rule_waits_for_the_value() {
    let by_value = Rules::new().arguments("pay", |pay: Value, _| async move {
        if pay["cents"].as_u64() > Some(899) { Err(Error::rejected("too much")) } else { Ok(()) }
    });
    for (rules, status) in [(at_most(900), Status::Done), (at_most(899), Status::Failed), (by_value, Status::Failed)] {
        let desk = Desk::new();
        let outcome = desk.run_with(rules, trip_then_pay(json!({"cents": from("t/cents")}))).await.unwrap();
        assert_eq!(statuses(&outcome), [Status::Done, status]);
        assert_eq!(desk.calls().contains(&"pay"), status == Status::Done);
    }
}

#[tokio::test]
async fn a_step_rule_does_not_wait_when_the_literals_decide() {
    for cents in [11, -1] {
        let plan = trip_then_pay(json!({"cents": cents, "memo": from("t/cents")}));
        assert_eq!(Desk::new().refusal(at_most(10), plan).await[0].step(), Some("p"));
    }
}

#[tokio::test]
async fn lenient_rules_note_each_problem_once() {
    for arguments in [json!({"cents": 11, "memo": from("t/cents")}), json!({"cents": from("t/cents")})] {
        let outcome = Desk::new().run_with(at_most(10).lenient(), trip_then_pay(arguments)).await.unwrap();
        assert!(outcome.is_success());
        assert_eq!(lines(outcome.notes()), "rule step \"p\": too much\n");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_errs_panics_or_hangs_refuses_and_leaks_nothing() {
    let start = Instant::now();
    for rules in [
        Rules::new().plan(|_, _| Err(Error::internal("secret"))),
        Rules::new().step(|_, _| -> Result<(), Error> { panic!("secret") }),
        Rules::new().plan(|_, _| std::future::pending()),
    ] {
        let told = lines(&Desk::new().refusal(rules, plan([bare("p", "pay", &[])])).await);
        assert!(told.contains("not approved") && !told.contains("secret"), "{told}");
    }
    assert_eq!(start.elapsed(), secs(30));
}

#[tokio::test]
async fn a_rule_sees_the_caller() {
    struct SignedIn;
    impl Rule<Proposal> for SignedIn {
        async fn check(&self, _: &Proposal, context: &CallContext) -> Result<(), Error> {
            context.caller().map(drop).ok_or_else(|| Error::denied("sign in first"))
        }
    }
    let layer = ValidatePlanLayer::new(Desk::new().tools).rules(Rules::new().rule(SignedIn));
    let call = || Call::new(trip_then_pay(json!({})));
    assert!(layer.check(call().with_caller("acme/ada")).await.is_ok());
    assert_eq!(layer.check(call()).await.unwrap_err().problems()[0].message(), "sign in first");
}
