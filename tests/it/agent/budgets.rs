use serde_json::json;
use tower_toolcall::{
    Agent, ErrorKind, Tools,
    agent::{Budget, Price, Prices, Reviewer, Stop},
    model::{Turn, Usage},
    plan::{Rules, ToolCall},
};
use tower_toolcall_test::ScriptedModel;

use crate::approval::fixture::*;

const MILLION: u64 = 1_000_000;

/// The turn, from a model that read a million tokens for it.
fn by(model: &str, mut turn: Turn) -> Turn {
    (turn.model, turn.usage) = (Some(model.to_owned()).filter(|name| !name.is_empty()), Usage::new(MILLION, 0));
    turn
}

fn looking(model: &str) -> ScriptedModel {
    (0..9).map(|at| by(model, Turn::calls([ToolCall::new("", "look", order(at).to_string())]))).collect()
}

fn prices() -> Prices {
    Prices::new().model("large", Price::per_million(4.0, 20.0)).model("small", Price::per_million(1.0, 5.0))
}

#[test]
fn each_kind_of_token_has_its_price() {
    let usage = Usage::new(7 * MILLION, MILLION).with_cache(4 * MILLION, 2 * MILLION).with_reasoning(MILLION / 2);
    assert_eq!(Price::per_million(4.0, 20.0).cached(0.5).cache_write(8.0).of(usage), 4.0 + 2.0 + 16.0 + 20.0);
    assert_eq!(Price::per_million(4.0, 20.0).of(usage), 4.0 + 16.0 + 10.0 + 20.0);
}

#[test]
#[should_panic(expected = "a finite amount")]
fn a_budget_that_could_never_be_reached_is_refused() {
    let _ = Budget::money(f64::NAN, prices());
}

#[tokio::test]
async fn a_run_stops_once_its_money_is_spent_and_resuming_it_grants_no_more() {
    let (model, store) = (looking("large"), store());
    let chat = || chat(&Bank::default().agent(model.clone()).budget(Budget::money(10.0, prices())), &store);
    for (run, turns) in [(chat().run("Go."), 3), (chat().resume(), 3), (chat().run("Go on."), 6)] {
        let error = run.await.unwrap_err();
        assert_eq!((error.stop().code(), model.prompts().len()), ("COST_LIMIT", turns));
        assert_eq!(prices().of(error.conversation()).unwrap(), 4.0 * turns as f64);
    }
}

#[tokio::test]
async fn a_budget_for_the_conversation_counts_every_run_stored_or_not() {
    for (budget, stop) in [(Budget::tokens(2 * MILLION), "TOKEN_LIMIT"), (Budget::money(8.0, prices()), "COST_LIMIT")] {
        let model = ScriptedModel::from_iter(vec![by("large", Turn::text("Yes.")); 3]);
        let agent = Agent::new(model.clone(), Tools::new())
            .budget(budget.per_conversation())
            .budget(Budget::tokens(9 * MILLION));
        let (first, chat) = (agent.run("One.").await.unwrap(), chat(&agent, &store()));
        let second = agent.run("Two.").continuing(first.into_conversation()).await.unwrap();
        assert_eq!(second.usage().total(), MILLION);
        chat.import(second.into_conversation()).await.unwrap();
        assert_eq!((chat.run("Three.").await.unwrap_err().stop().code(), model.prompts().len()), (stop, 2));
    }
}

#[tokio::test]
async fn a_later_budget_of_the_same_kind_replaces_the_earlier() {
    let model = looking("large");
    let agent = Bank::default().agent(model.clone()).budget(Budget::tokens(1)).budget(Budget::tokens(2 * MILLION));
    assert!(matches!(agent.run("Go.").await.unwrap_err().stop(), Stop::TokenLimit));
    assert_eq!(model.prompts().len(), 2);
}

#[tokio::test]
async fn a_model_without_a_price_is_not_free() {
    let stopped = async |name: &str, prices: Prices| {
        let model = looking(name);
        let error = Bank::default().agent(model.clone()).budget(Budget::money(10.0, prices)).run("Go.").await;
        (error.unwrap_err().stop().code(), model.prompts().len())
    };
    for name in ["large-2026-03-01", "large-20260301", "large@20260301"] {
        assert_eq!(stopped(name, prices()).await, ("COST_LIMIT", 3));
    }
    for name in ["large-pro", "large-5", "ünknown-mödel", ""] {
        assert_eq!(stopped(name, prices()).await, (ErrorKind::Misconfigured.code(), 1));
        assert_eq!(stopped(name, prices().otherwise(Price::per_million(5.0, 5.0))).await, ("COST_LIMIT", 2));
    }
}

#[tokio::test]
async fn sub_agents_and_reviewers_spend_at_their_own_prices_and_stop_with_their_parent() {
    let (bank, inner) = (Bank::default(), looking("small"));
    let clerk = bank.agent(inner.clone()).into_tool("clerk", "Looks.", "Look.");
    let reviewer = script().turn(by("small", Turn::text(json!({"approved": true}).to_string())));
    let outer = script().turn(by("large", Turn::calls([ToolCall::new("", "clerk", "{}")])));
    let agent = Agent::new(outer, Tools::new().tool(clerk)).rules(Rules::new().review(Reviewer::new(reviewer)));
    let chat = chat(&agent.budget(Budget::money(8.0, prices())), &store());

    assert!(matches!(chat.run("Go.").await.unwrap_err().stop(), Stop::CostLimit));
    assert_eq!((inner.prompts().len(), prices().of(&chat.transcript().await.unwrap()).unwrap()), (3, 8.0));
}

#[tokio::test]
async fn a_summary_and_a_reply_that_was_dropped_cost_what_their_models_charge() {
    let model = script().say("It rained. ".repeat(2000)).turn(by("large", Turn::text("")));
    let summariser = script().turn(by("small", Turn::text("It rained.")));
    let chat = chat(&Agent::new(model, Tools::new()).context_limit(4000).summarise_with(summariser), &store());
    chat.run("Hi.").await.unwrap();
    let error = chat.run("And?").await.unwrap_err();
    assert_eq!((error.stop().code(), prices().of(error.conversation()).unwrap()), ("EMPTY", 5.0));
}
