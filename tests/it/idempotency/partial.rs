//! A write that did its work, or part of it, and gave no result.

use futures_util::stream;
use serde_json::json;
use tower_toolcall::{
    Call,
    Effect::*,
    Error,
    ErrorKind::*,
    Items, Tool, Tools,
    background::Jobs,
    layer::IdempotencyLayer,
    plan::{Dispatcher, Rules, ToolCall},
};

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_write_that_has_given_an_item_cannot_say_that_it_wrote_nothing() {
    for (items, expected, runs) in [(0, "REJECTED", 2), (1, "OUTCOME_UNKNOWN", 1)] {
        let upstream = Upstream::new([Act::Answer]);
        let counted = upstream.clone();
        let service = tower::service_fn(move |call: Call| {
            let (played, rows) =
                (counted.clone().play(), (0..items).map(Ok).chain([Err(Error::rejected("A duplicate."))]));
            async move {
                played.await?;
                Items::<u8>::new(stream::iter(rows)).collect(&call).await
            }
        });
        let tool = Tool::new(definition(Writes), service).layer(IdempotencyLayer::new());
        assert_eq!([again(&tool).await, again(&tool).await], [expected; 2]);
        assert_eq!(upstream.runs(), runs);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_write_whose_result_is_lost_does_not_run_again() {
    let upstream = Upstream::new([Act::Fail(Error::from(Internal).after_write())]);
    let tool = upstream.tool(Idempotent).layer(IdempotencyLayer::new());
    assert_eq!([again(&tool).await, again(&tool).await], ["RESULT_LOST"; 2]);
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_result_is_of_another_type_has_happened() {
    for (effect, expected) in [(Writes, ResultLost), (Idempotent, ResultLost), (ReadOnly, Internal)] {
        let tools = Tools::new().tool(Upstream::new([Act::Answer]).tool(effect));
        assert_eq!(tools.invoke::<String>("probe", json!({})).await.unwrap_err().kind(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_does_not_hide_a_write_that_is_unknown_or_still_a_job() {
    for (act, expected) in [(fail(Transient), OutcomeUnknown), (after(secs(20), Act::Answer), InProgress)] {
        let upstream = Upstream::new([act]);
        let tool =
            upstream.tool(Writes).layer(Jobs::new().layer(secs(1))).layer(IdempotencyLayer::new().keyed_by_arguments());
        let spent = upstream.clone();
        let rules = Rules::new()
            .plan(move |_, _| if spent.runs() > 0 { Err(Error::rejected("nothing is left")) } else { Ok(()) });
        let dispatcher = Dispatcher::new(Tools::new().tool(tool)).rules(rules);
        for (arguments, expected) in [("{n: 1}", expected), ("{n: 1}", expected), ("{n: 2}", InvalidPlan)] {
            let turn = Call::new(vec![ToolCall::new("1", "probe", arguments)]).with_caller("ada");
            assert_eq!(dispatcher.dispatch(turn).await[0].envelope.result().unwrap_err().kind(), expected);
        }
        assert_eq!(upstream.runs(), 1);
    }
}
