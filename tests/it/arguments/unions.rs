//! Which branch of a union takes a value, and which is explained when none does.

use serde_json::{Value, json};
use tower_toolcall::Tool;

use super::fixture::{accepted, refused_at, taking, told, x};

fn any_of(branches: impl IntoIterator<Item = Value>) -> Tool {
    taking(json!({"anyOf": Vec::from_iter(branches)}))
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

#[test]
fn a_branch_that_fits_as_given_wins_over_an_earlier_one_that_needs_a_repair() {
    let holding = |kind| object(json!({"a": {"type": kind}}), &[]);
    for (repairable, fitting, given) in [
        (holding("integer"), holding("null"), json!({"a": null})),
        (holding("integer"), holding("string"), json!({"a": "1"})),
        (object(json!({}), &["user_id"]), object(json!({}), &["userId"]), json!({"userId": 1})),
    ] {
        // The capital is there so that the arguments as a whole need a repair.
        assert_eq!(accepted(&any_of([repairable, fitting]), &json!({"X": given}).to_string())["x"], given);
    }
}

#[test]
fn the_branch_that_lists_most_of_the_keys_is_explained() {
    let integer = json!({"type": "integer"});
    let tool = any_of([object(json!({"id": integer}), &["id"]), object(json!({"from": integer, "to": integer}), &[])]);
    assert_eq!(refused_at(&tool, &x(r#"{"id": "?", "from": "?", "to": "?"}"#)), ["/x/from", "/x/to"]);
}

#[test]
fn an_object_that_points_to_no_branch_is_told_of_them_all() {
    let [by_id, by_name] = ["id", "name"].map(|key| object(json!({key: {"type": "integer"}}), &[key]));
    for given in ["{}", r#""{}""#] {
        let all = told(&any_of([by_id.clone(), by_name.clone()]), &x(given));
        assert!(all.starts_with("/x: {} is not") && all.contains(r#""id""#) && all.contains(r#""name""#), "{all}");
        assert_eq!(refused_at(&any_of([by_id.clone(), json!({"type": "null"})]), &x(given)), ["/x/id"]);
    }
}

#[test]
fn a_wrong_tag_hides_no_other_problem_where_there_is_only_one_object() {
    let card = object(json!({"kind": {"const": "card"}, "month": {"type": "integer"}}), &["kind", "month"]);
    let tool = any_of([card, json!({"type": "null"})]);
    assert_eq!(refused_at(&tool, &x(r#"{"kind": "cash"}"#)), ["/x/kind", "/x/month"]);
}

#[test]
fn a_string_that_is_allowed_as_a_string_is_explained_as_one() {
    let tool = taking(json!({"type": ["string", "integer", "array"], "maxLength": 1, "maximum": 5}));
    for given in [r#""77""#, r#""[1,""#] {
        let told = told(&tool, &x(given));
        assert!(told.contains("character"), "{told}");
    }
}

#[test]
fn an_unknown_tag_is_told_every_tag_of_nested_unions() {
    let [card, cash, gift] = ["card", "cash", "gift"].map(|tag| object(json!({"kind": {"const": tag}}), &["kind"]));
    for tool in [any_of([card.clone(), cash.clone(), gift.clone()]), any_of([json!({"oneOf": [card, cash]}), gift])] {
        assert_eq!(told(&tool, &x(r#"{"kind": "iou"}"#)), r#"/x/kind: "iou" is not one of "card", "cash", "gift""#);
    }
}
