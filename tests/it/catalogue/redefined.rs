//! A write that is sent again after its function has been redefined.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tower_toolcall::{
    Agent, Catalogue, Error, ErrorKind, Planner,
    model::{Conversation, Entry},
};

use super::*;
use crate::approval::fixture::*;

/// Counts the runs of `pay`, under all of its definitions.
#[derive(Clone, Default)]
struct Payments(Arc<AtomicUsize>);

impl Payments {
    fn tool(&self, effect: Effect, parameters: Value, failure: Option<ErrorKind>) -> Tool {
        let runs = self.0.clone();
        Tool::from_fn(Definition::new("pay", "Pays.", parameters).with_effect(effect), move |_, _| {
            runs.fetch_add(1, SeqCst);
            std::future::ready(failure.map_or(Ok(()), |kind| Err(kind.into())))
        })
    }

    fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

fn amount_is(default: u32) -> Value {
    json!({"properties": {"order": {"type": "integer"}, "amount": {"type": "integer", "default": default}}})
}

fn needs_a_reason() -> Value {
    json!({"properties": {"order": {"type": "integer"}, "reason": {"type": "string"}}, "required": ["reason"]})
}

fn only(tool: Tool) -> Tools {
    Tools::new().tool(tool)
}

/// A payment for order 1 that timed out, and the same as a crash would have left it.
async fn in_doubt(payments: &Payments) -> [Conversation; 2] {
    let tools = only(payments.tool(Effect::Writes, amount_is(5), Some(ErrorKind::Timeout)));
    let answer = Agent::new(script().call("pay", order(1)).say("Unsure."), tools).run("Pay.").await.unwrap();
    let whole: Conversation = serde_json::from_value(json!(answer.conversation())).unwrap();
    let started = whole.entries().iter().position(|entry| matches!(entry, Entry::WriteStarted(_))).unwrap();
    [whole.entries()[..=started].iter().cloned().collect(), whole]
}

async fn code_after(conversation: &Conversation, tool: &Tool, arguments: Value) -> &'static str {
    let agent = Agent::new(script().call("pay", arguments).say("Done."), only(tool.clone()));
    let answer = agent.run("Again.").continuing(conversation.clone()).await.unwrap();
    codes(answer.conversation()).last().copied().unwrap()
}

#[tokio::test]
async fn a_write_in_doubt_stays_refused_when_its_function_is_said_to_be_harmless() {
    let payments = Payments::default();
    let pay = |effect| payments.tool(effect, amount_is(5), None);
    for conversation in in_doubt(&payments).await {
        for tool in [pay(Effect::ReadOnly), pay(Effect::Idempotent), pay(Effect::Writes).model_may_repeat()] {
            assert_eq!(code_after(&conversation, &tool, order(1)).await, "OUTCOME_UNKNOWN");
            assert_eq!(code_after(&conversation, &tool, order(2)).await, "OK");
        }
    }
    assert_eq!(payments.count(), 7);
}

#[tokio::test]
async fn a_write_in_doubt_stays_refused_when_it_spells_out_a_default_that_has_changed() {
    let payments = Payments::default();
    let [same, changed] = [5, 10].map(|default| payments.tool(Effect::Writes, amount_is(default), None));
    for conversation in in_doubt(&payments).await {
        assert_eq!(code_after(&conversation, &changed, json!({"order": 1, "amount": 5})).await, "OUTCOME_UNKNOWN");
        assert_eq!(code_after(&conversation, &changed, json!({"order": 2, "amount": 5})).await, "OK");
        assert_eq!(code_after(&conversation, &same, json!({"order": 1, "amount": 7})).await, "OK");
    }
    assert_eq!(payments.count(), 5);
}

#[tokio::test]
async fn a_later_plan_does_not_repeat_a_write_whose_function_has_changed() {
    let five = json!({"order": 1, "amount": 5});
    let cases = [
        (order(1), amount_is(10), false, five.clone(), 1),
        (five.clone(), amount_is(10), false, five.clone(), 1),
        (order(1), needs_a_reason(), false, json!({"order": 1, "reason": "late"}), 1),
        (order(1), amount_is(5), true, order(1), 1),
        (order(1), amount_is(10), true, five.clone(), 1),
        (order(1), needs_a_reason(), false, json!({"order": 2, "reason": "late"}), 2),
        (five, amount_is(10), false, json!({"order": 1, "amount": 6}), 2),
    ];
    for (first, parameters, may_repeat, second, runs) in cases {
        let payments = Payments::default();
        let catalogue = Catalogue::new(only(payments.tool(Effect::Writes, amount_is(5), None)));
        let (changed, tool) = (catalogue.clone(), payments.tool(Effect::Writes, parameters, None));
        let tools = only(if may_repeat { tool.model_may_repeat() } else { tool });
        let model = script().say(plan([("a", "pay", first)])).say(plan([("b", "pay", second.clone())])).say("Done.");
        let planner = Planner::new(Agent::new(model.clone(), catalogue)).check_results(move |_, _| {
            changed.replace(tools.clone());
            Ok::<_, Error>(())
        });
        planner.run("Pay.").await.unwrap();
        model.assert_finished();
        assert_eq!(payments.count(), runs, "{second}");
    }
}

#[tokio::test]
async fn a_refresh_ends_the_repeats_of_a_function_that_no_longer_allows_them() {
    let payments = Payments::default();
    let pay = || payments.tool(Effect::Writes, amount_is(5), Some(ErrorKind::Timeout));
    let catalogue = Catalogue::new(only(pay().model_may_repeat()));
    catalogue.refresh(only(pay()));
    let model = script().call("pay", order(1)).call("pay", order(1)).say("Unsure.");
    Agent::new(model, catalogue).run("Pay.").await.unwrap();
    assert_eq!(payments.count(), 1);
}

#[tokio::test]
async fn a_lost_result_that_no_longer_fits_the_schema_does_not_stop_another_write() {
    let payments = Payments::default();
    let tools = only(payments.tool(Effect::Writes, amount_is(5), Some(ErrorKind::ResultLost)));
    let answer = Agent::new(script().call("pay", order(1)).say("Paid."), tools).run("Pay.").await.unwrap();
    let changed = payments.tool(Effect::Writes, needs_a_reason(), None);
    for (number, code) in [(1, "RESULT_LOST"), (2, "OK")] {
        assert_eq!(code_after(answer.conversation(), &changed, json!({"order": number, "reason": "late"})).await, code);
    }
    assert_eq!(payments.count(), 2);
}

#[tokio::test]
async fn a_write_is_not_made_again_in_the_capitals_that_a_new_schema_asks_for() {
    let currency_is = |pattern| json!({"properties": {"currency": {"type": "string", "pattern": pattern}}});
    let payments = Payments::default();
    let tools = only(payments.tool(Effect::Writes, currency_is("^[a-z]+$"), Some(ErrorKind::ResultLost)));
    let model = script().call("pay", json!({"currency": "usd"})).say("Paid.");
    let answer = Agent::new(model, tools).run("Pay.").await.unwrap();
    let changed = payments.tool(Effect::Writes, currency_is("^[A-Z]+$"), None);
    for (currency, code) in [("USD", "RESULT_LOST"), ("EUR", "OK")] {
        assert_eq!(code_after(answer.conversation(), &changed, json!({"currency": currency})).await, code);
    }
    assert_eq!(payments.count(), 2);
}

#[tokio::test]
async fn nor_with_its_separators_though_a_number_keeps_its_sign_and_point() {
    for (before, now, code) in [
        ("by-card", "by_card", "RESULT_LOST"),
        ("12-34-56", "123456", "RESULT_LOST"),
        ("1.5", "15", "OK"),
        ("-5", "5", "OK"),
    ] {
        let only_takes =
            |text: &str| json!({"properties": {"how": {"type": "string", "pattern": format!("^{text}$")}}});
        let payments = Payments::default();
        let tools = only(payments.tool(Effect::Writes, only_takes(before), Some(ErrorKind::ResultLost)));
        let model = script().call("pay", json!({"how": before})).say("Paid.");
        let answer = Agent::new(model, tools).run("Pay.").await.unwrap();
        let changed = payments.tool(Effect::Writes, only_takes(now), None);
        assert_eq!(code_after(answer.conversation(), &changed, json!({"how": now})).await, code);
    }
}
