use std::time::Duration;

use serde::Deserialize;
use tower_toolcall::{
    Agent, Call, Error,
    model::Turn,
    plan::{Dispatcher, Rules, ToolResult},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, call, codes, envelope};

#[derive(Deserialize)]
struct Order {
    order: u32,
}

/// Sends `look` and `refund` for one order, and checks that only the calls that succeeded ever started.
async fn look_and_refund(rules: &Rules, order: i64) -> Vec<ToolResult> {
    let shop = Shop::default();
    let calls = vec![call("a", "look", order), call("b", "refund", order)];
    let results = Dispatcher::new(shop.tools()).rules(rules.clone()).dispatch(Call::new(calls)).await;
    assert_eq!(shop.started().len(), results.iter().filter(|result| result.envelope.is_success()).count());
    results
}

#[tokio::test(start_paused = true)]
async fn a_rule_on_typed_arguments_refuses_its_function_in_the_authors_words() {
    let rules = Rules::new().arguments("refund", |Order { order }, _| {
        if order < 100 { Ok(()) } else { Err(Error::rejected("orders from 100 on are final")) }
    });

    assert_eq!(codes(&look_and_refund(&rules, 99).await), ["OK", "OK"]);
    let refused = look_and_refund(&rules, 100).await;
    assert_eq!(codes(&refused), ["NOT_RUN", "INVALID_PLAN"]);
    assert_eq!(envelope(&refused[1])["error"]["problems"][0]["message"], "orders from 100 on are final");
}

#[tokio::test(start_paused = true)]
async fn an_async_rule_sees_the_caller_of_the_run() {
    let shop = Shop::default();
    let rules = Rules::new().step(|_, context| async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        context.caller().map(drop).ok_or_else(|| Error::denied("sign in first"))
    });
    let script = [1, 2].into_iter().flat_map(|order| [Turn::calls([call("a", "refund", order)]), Turn::text("Over.")]);
    let agent = Agent::new(ScriptedModel::from_iter(script), shop.tools()).rules(rules);

    // A subset of the tools keeps the rules.
    let guest = agent.run("Refund it.").tools(|tool| tool.name() == "refund").await.unwrap();
    agent.run("Refund it.").caller("acme/ada").await.unwrap();

    assert_eq!(codes(guest.conversation().results()), ["INVALID_PLAN"]);
    assert_eq!(shop.started(), ["refund 2"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_on_the_whole_turn_refuses_every_call() {
    assert_eq!(codes(&look_and_refund(&Rules::new().max_steps(2), 1).await), ["OK"; 2]);
    assert_eq!(codes(&look_and_refund(&Rules::new().max_steps(1), 1).await), ["INVALID_PLAN"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_errs_panics_or_hangs_refuses_and_leaks_nothing() {
    let broken = [
        Rules::new().plan(|_, _| Err(Error::internal("secret"))),
        Rules::new().plan(|_, _| -> Result<(), Error> { panic!("secret") }),
        Rules::new().plan(|_, _| std::future::pending::<Result<(), Error>>()),
    ];
    for rules in broken {
        let results = look_and_refund(&rules, 1).await;
        assert_eq!(codes(&results), ["INVALID_PLAN"; 2]);
        assert!(results.iter().all(|result| !result.envelope.to_string().contains("secret")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_whose_type_cannot_hold_the_arguments_refuses() {
    let rules = Rules::new().arguments("refund", |_: Order, _| Ok(()));

    assert_eq!(codes(&look_and_refund(&rules, i64::MAX).await), ["NOT_RUN", "INVALID_PLAN"]);
}

#[test]
#[should_panic(expected = "\"refnud\", which is not registered")]
fn a_rule_for_a_misspelt_function_panics_at_start_up() {
    let rules = Rules::new().arguments("refnud", |_: Order, _| Ok(()));
    let _ = Agent::new(ScriptedModel::new(), Shop::default().tools()).rules(rules);
}
