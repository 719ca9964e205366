//! A keyed write's repeat writes nothing, so only a loss of access keeps its first result from the caller.

use tower_toolcall::{Error, ErrorKind, Tools, layer::IdempotencyLayer, plan::Rules};

use super::bank::{Bank, Desk, ENTRIES, Entry, Payment, step};

fn layers() -> [IdempotencyLayer; 3] {
    let by_amount = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("cents")?.to_string()));
    [IdempotencyLayer::new(), IdempotencyLayer::new().keyed_by_arguments(), by_amount]
}

fn on_balance(bank: &Bank, refusal: Error) -> Rules {
    let bank = bank.clone();
    Rules::new().arguments("pay", move |Payment { cents }, _| bank.covers(cents).then_some(()).ok_or(refusal.clone()))
}

/// The first payment passes, and leaves too little for another, which `guard` then stops with `code`.
async fn assert_only_new_writes_are_stopped(guard: impl Fn(&Bank, Tools) -> Desk, code: &str) {
    for entry in ENTRIES {
        for (at, layer) in layers().into_iter().enumerate() {
            let bank = Bank::default();
            let desk = guard(&bank, bank.tools(layer));
            for (key, cents, expected) in [("first", 80, "1"), ("first", 80, "1"), ("second", 70, code)] {
                assert_eq!(desk.pay(entry, key, cents).await, expected, "{entry:?}, layer {at}");
            }
            assert_eq!(bank.writes(), [("pay", 80)]);
        }
    }
}

#[tokio::test]
async fn a_repeat_gets_its_first_result_although_a_rule_would_now_refuse_it() {
    let guard = |bank: &Bank, tools| Desk { tools, rules: on_balance(bank, Error::rejected("too little is left")) };
    assert_only_new_writes_are_stopped(guard, "INVALID_PLAN").await;
}

#[tokio::test]
async fn a_repeat_is_not_held_for_the_approval_that_a_rule_would_now_ask_for() {
    let guard = |bank: &Bank, tools| Desk { tools, rules: on_balance(bank, Error::needs_approval("an overdraft")) };
    assert_only_new_writes_are_stopped(guard, "APPROVAL_REQUIRED").await;
}

#[tokio::test]
async fn a_repeat_is_not_held_for_the_approval_that_its_tool_would_now_ask_for() {
    let guard = |bank: &Bank, tools: Tools| {
        let tools = tools.map(|tool| {
            let (bank, pays) = (bank.clone(), tool.definition().name() == "pay");
            tool.needs_approval_when(move |given, _| {
                pays && !bank.covers(given.get("cents").unwrap().as_u64().unwrap())
            })
        });
        Desk { tools, rules: Rules::new() }
    };
    assert_only_new_writes_are_stopped(guard, "APPROVAL_REQUIRED").await;
}

#[tokio::test]
async fn a_used_key_takes_no_other_arguments_past_a_rule() {
    for entry in ENTRIES {
        let bank = Bank::default();
        let rules = on_balance(&bank, Error::rejected("too little is left"));
        let desk = Desk { tools: bank.tools(IdempotencyLayer::new()), rules };
        assert_eq!(desk.pay(entry, "k", 80).await, "1");
        assert_eq!(desk.pay(entry, "k", 70).await, "INVALID_PLAN", "{entry:?}");
        assert_eq!(bank.writes(), [("pay", 80)]);
    }
}

#[tokio::test]
async fn a_new_write_beside_a_repeat_is_still_held_to_the_rules() {
    for entry in [Entry::Turn, Entry::Plan, Entry::HttpPlan] {
        let bank = Bank::default();
        let rules = on_balance(&bank, Error::rejected("too little is left"));
        let desk = Desk { tools: bank.tools(IdempotencyLayer::new()), rules };
        let then = |cents: u64| [step("a", "pay", 80), step("b", "pay", cents)];
        assert_eq!(desk.run(entry, "k", &[step("a", "pay", 80)]).await, ["1"]);
        assert_eq!(desk.run(entry, "k", &then(70)).await.pop().unwrap(), "INVALID_PLAN", "{entry:?}");
        assert_eq!(desk.run(entry, "k", &then(20)).await, ["1", "2"], "{entry:?}");
        assert_eq!(bank.writes(), [("pay", 80), ("pay", 20)]);
    }
}

#[tokio::test]
async fn a_caller_who_can_no_longer_see_the_function_gets_no_repeat() {
    for entry in ENTRIES {
        let bank = Bank::default();
        let account = bank.clone();
        let tools = bank.tools(IdempotencyLayer::new());
        let tools = tools.restrict(move |_, function| function.name() != "pay" || !account.is_locked());
        let desk = Desk { tools, rules: on_balance(&bank, Error::rejected("too little is left")) };
        assert_eq!(desk.pay(entry, "k", 80).await, "1");
        bank.lock();
        let is_one_call = matches!(entry, Entry::Call | Entry::Turn | Entry::HttpCall);
        let expected = if is_one_call { "UNKNOWN_FUNCTION" } else { "INVALID_PLAN" };
        assert_eq!(desk.pay(entry, "k", 80).await, expected, "{entry:?}");
    }
}

#[tokio::test]
async fn a_rule_on_access_or_one_that_cannot_be_checked_refuses_a_repeat() {
    for entry in ENTRIES {
        let bank = Bank::default();
        let tools = bank.tools(IdempotencyLayer::new());
        assert_eq!(Desk { tools: tools.clone(), rules: Rules::new() }.pay(entry, "k", 80).await, "1");
        let balance = || on_balance(&bank, Error::rejected("too little is left"));
        for (at, rules) in [
            balance().allow(["quote"]),
            balance().deny(["pay"]),
            balance().read_only(),
            on_balance(&bank, Error::denied("the account is closed")),
            on_balance(&bank, ErrorKind::Transient.into()),
        ]
        .into_iter()
        .enumerate()
        {
            let desk = Desk { tools: tools.clone(), rules };
            assert_eq!(desk.pay(entry, "k", 80).await, "INVALID_PLAN", "{entry:?}, rules {at}");
        }
        assert_eq!(Desk { tools, rules: balance() }.pay(entry, "k", 80).await, "1");
    }
}

#[tokio::test]
async fn a_repeat_gets_its_first_result_although_a_rule_on_the_whole_plan_would_now_refuse_it() {
    for entry in ENTRIES {
        let bank = Bank::default();
        let account = bank.clone();
        let rules = Rules::new().plan(move |plan, _| {
            let pays = plan.new_steps().iter().any(|step| step.function().name() == "pay");
            if pays && !account.covers(50) { Err(Error::rejected("too little is left")) } else { Ok(()) }
        });
        let desk = Desk { tools: bank.tools(IdempotencyLayer::new()), rules };
        let is_late = matches!(entry, Entry::LateStep | Entry::HttpLateStep);
        let for_other_arguments = if is_late { "KEY_CONFLICT" } else { "INVALID_PLAN" };
        for (key, cents, expected) in
            [("first", 80, "1"), ("first", 80, "1"), ("second", 10, "INVALID_PLAN"), ("first", 10, for_other_arguments)]
        {
            assert_eq!(desk.pay(entry, key, cents).await, expected, "{entry:?}");
        }
        assert_eq!(bank.writes(), [("pay", 80)]);
    }
}
