//! A plan or a turn that is sent again under its key, with other ids or in another order.

use serde_json::{Value, json};
use tower_toolcall::{layer::IdempotencyLayer, plan::Rules};

use super::bank::{Bank, Desk, Entry, step};

/// Sends `first` and then `again` under one key, by each entry point. Only the first may write.
async fn assert_repeat(first: &[Value], again: &[Value], expected: &[&str]) {
    for entry in [Entry::Turn, Entry::Plan, Entry::HttpPlan] {
        let bank = Bank::default();
        let desk = Desk { tools: bank.tools(IdempotencyLayer::new()), rules: Rules::new() };
        desk.run(entry, "k", first).await;
        let written = bank.writes();
        assert_eq!(desk.run(entry, "k", again).await, expected, "{entry:?}");
        assert_eq!(bank.writes(), written, "{entry:?}");
    }
}

#[tokio::test]
async fn a_renamed_step_gets_its_first_result() {
    let first = [step("a", "pay", 1), step("b", "pay", 2)];
    assert_repeat(&first, &[step("x", "pay", 1), step("y", "pay", 2)], &["1", "2"]).await;
    assert_repeat(&first, &[step("b", "pay", 1), step("a", "pay", 2)], &["1", "2"]).await;
}

#[tokio::test]
async fn writes_of_different_functions_get_their_results_in_any_order() {
    let (pay, mail) = (step("a", "pay", 1), step("b", "mail", 1));
    assert_repeat(&[pay.clone(), mail.clone()], &[mail, pay], &["2", "1"]).await;
}

#[tokio::test]
async fn a_read_that_is_added_or_left_out_changes_no_key() {
    let (alone, after_a_read) = ([step("a", "pay", 1)], [step("a", "quote", 5), step("b", "pay", 1)]);
    assert_repeat(&alone, &after_a_read, &[r#"{"cents":5}"#, "1"]).await;
    assert_repeat(&after_a_read, &alone, &["1"]).await;
}

#[tokio::test]
async fn writes_of_one_function_that_are_reordered_or_reworded_are_a_conflict() {
    let (one, two) = (step("a", "pay", 1), step("b", "pay", 2));
    let first = [one.clone(), two.clone()];
    assert_repeat(&first, &[two.clone(), one.clone()], &["KEY_CONFLICT", "NOT_RUN"]).await;
    assert_repeat(&first, &[two], &["KEY_CONFLICT"]).await;
    assert_repeat(&first, &[one, step("c", "pay", 3)], &["1", "KEY_CONFLICT"]).await;
}

#[tokio::test]
async fn the_same_write_listed_twice_runs_twice_and_no_more() {
    let twice = [step("a", "pay", 1), step("b", "pay", 1)];
    assert_repeat(&twice, &twice, &["1", "2"]).await;
}

#[tokio::test]
async fn a_step_keeps_its_key_when_a_reference_replaces_its_value_and_not_under_another_key() {
    let bank = Bank::default();
    let desk = Desk { tools: bank.tools(IdempotencyLayer::new()), rules: Rules::new() };
    let late = [step("bill", "pay", json!({"$from": "price/cents"})), step("price", "quote", 7)];
    assert_eq!(desk.run(Entry::Plan, "k", &[step("a", "pay", 7)]).await, ["1"]);
    assert_eq!(desk.run(Entry::Plan, "k", &late).await[0], "1");
    assert_eq!(desk.run(Entry::Plan, "another", &late).await[0], "2");
}
