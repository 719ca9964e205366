//! Which keys and members are respelt, and which names are suggested instead.

use serde_json::{Value, json};
use tower_toolcall::Tools;

use super::fixture::{accepted, echo, refused, refused_at, taking, told, x};

#[test]
fn a_key_that_an_open_object_allows_is_respelt_only_for_a_required_one() {
    let tool =
        taking(json!({"properties": {"user_id": {}, "due_on": {}, "n": {"type": "integer"}}, "required": ["user_id"]}));
    assert_eq!(accepted(&tool, &x(r#"{"userId": 1, "dueOn": 2}"#))["x"], json!({"user_id": 1, "dueOn": 2}));
    assert_eq!(
        accepted(&tool, &x(r#"{"user_id": 1, "userId": 2, "n": "3"}"#))["x"],
        json!({"user_id": 1, "userId": 2, "n": 3})
    );
}

#[test]
fn a_key_is_not_respelt_if_two_properties_are_like_it() {
    assert_eq!(refused_at(&echo(json!({"properties": {"a_b": {}, "a-b": {}}})), r#"{"AB": 1}"#), ["/AB"]);
}

#[test]
fn a_separator_in_a_member_is_ignored_only_between_two_letters() {
    let tool = taking(json!({"enum": ["a-1", "2-b", "up - to", "c--3"]}));
    for (given, meant) in [("A-1", "a-1"), ("2-B", "2-b"), ("UPTO", "up - to"), ("C--3", "c--3")] {
        assert_eq!(accepted(&tool, &json!({"x": given}).to_string())["x"], meant);
    }
    for given in ["a1", "2b", "a_1", "c-3", "upto-"] {
        refused(&tool, &json!({"x": given}).to_string());
    }
}

#[test]
fn a_member_that_is_listed_twice_is_one_reading() {
    assert_eq!(accepted(&taking(json!({"enum": ["on", "off", "on"]})), &x(r#""ON""#))["x"], "on");
}

#[test]
fn a_name_that_lacks_only_a_prefix_is_suggested_first() {
    for (given, first, second) in [
        ("city", "home_city", "cite"),
        ("home_city", "city", "home_site"),
        ("zip", "the_zip", "zap"),
        ("the_zip", "zip", "the_lid"),
        // Two letters are found in too many names to mean anything.
        ("id", "it", "width"),
        ("width", "with", "id"),
    ] {
        let tool = echo(json!({"properties": {first: {}, second: {}}}));
        let told = told(&tool, &json!({given: 1}).to_string());
        assert!(told.ends_with(&format!("{first:?}, {second:?}")), "{told}");
    }
}

#[tokio::test]
async fn a_function_name_is_repaired_up_to_256_bytes() {
    let tools = Tools::new().tool(echo(json!({})));
    for (length, runs) in [(256, true), (257, false), (300, false)] {
        assert_eq!(tools.invoke::<Value>(&format!("{:_<length$}", "echo"), json!({})).await.is_ok(), runs, "{length}");
    }
}
