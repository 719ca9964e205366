//! Refusals that show what to write.

use serde_json::{Value, json};
use tower_toolcall::{Envelope, Tool};

use super::fixture::{accepted, echo, refused, taking, told, x};

fn list_of(items: Value) -> Tool {
    taking(json!({"type": "array", "items": items}))
}

#[test]
fn one_item_for_a_list_is_shown_in_a_list() {
    let (texts, tags) = (list_of(json!({"type": "string"})), list_of(json!({"enum": ["new", "sale"]})));
    let optional = taking(json!({"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]}));
    for (tool, given, said) in [
        (&texts, r#""Organic""#, r#""Organic" is not an array; write ["Organic"]"#),
        (&texts, r#""a, b""#, r#""a, b" is not an array; write ["a","b"] for several items, or ["a, b"] for one"#),
        (&tags, r#""new,sale""#, r#""new,sale" is not an array; write ["new","sale"]"#),
        (
            &tags,
            r#""old""#,
            r#""old" is not an array; write a list in [ ], in which each item is one of "new", "sale""#,
        ),
        (&optional, "7", "7 is not an array or null; write [7]"),
        (&list_of(json!({"type": "object"})), r#"{"a": 1}"#, r#"{"a":1} is not an array; write [{"a":1}]"#),
        (&texts, "null", "null is not an array"),
    ] {
        assert_eq!(told(tool, &x(given)), format!("/x: {said}"));
    }
    let long = told(&texts, &json!({"x": "a".repeat(1000)}).to_string());
    assert!(long.ends_with("write a list in [ ], in which each item is a string"), "{long}");
}

#[test]
fn arithmetic_is_to_be_worked_out() {
    let tool = taking(json!({"type": "number"}));
    for sum in ["5 * 28", "5*28", "3/4", "1 + 2", "10 - 2.5", "(1 + 2) * 3", "2 ** 8", "5 × 28", "sqrt(2)"] {
        let said = told(&tool, &x(sum));
        assert!(
            said.starts_with(&format!("/x: {sum} is not a JSON number; work it out and write the result")),
            "{said}"
        );
    }
    for text in ["5 * 28", "12 kg", "1,200"] {
        let said = told(&tool, &x(&format!("{text:?}")));
        assert!(said.starts_with(&format!("/x: {text:?} is not a number; write one plain number")), "{said}");
    }
    for commented in ["5 /* 2 * 3, roughly */", "5 // 2 * 3\n", "5 "] {
        assert_eq!(accepted(&tool, &x(commented)), json!({"x": 5}));
    }
}

fn weather() -> Value {
    json!({"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]})
}

#[test]
fn wrapped_arguments_are_shown_unwrapped() {
    let advice = r#"there is no such property; move what it holds one level up, and write just {"city":"Oslo"}"#;
    let mut open = weather();
    open["additionalProperties"] = true.into();
    for tool in [echo(weather()), echo(open)] {
        for key in ["properties", "arguments", "get_weather"] {
            assert_eq!(told(&tool, &json!({key: {"city": "Oslo"}}).to_string()), format!("/{key}: {advice}"));
        }
        let with_type = told(&tool, r#"{"type": "object", "properties": {"city": "Oslo"}}"#);
        assert!(with_type.starts_with(&format!("/properties: {advice}")), "{with_type}");
    }
    assert_eq!(told(&taking(weather()), &x(r#"{"value": {"city": "Oslo"}}"#)), format!("/x/value: {advice}"));
    assert_eq!(
        told(&echo(weather()), r#"{"city": "Oslo", "options": {"days": 2}}"#),
        "/options: there is no such property; move what it holds one level up"
    );
}

#[test]
fn what_only_looks_wrapped_gets_no_such_advice() {
    let trip = echo(json!({"properties": {"city": {"type": "string"}, "origin": weather()}}));
    for (tool, text) in [
        (&echo(weather()), r#"{"properties": {"city": {"type": "string"}}}"#),
        (&echo(weather()), r#"{"city": "Oslo", "from": {"city": "Bergen"}}"#),
        (&trip, r#"{"from": {"city": "Bergen"}}"#),
    ] {
        assert!(!told(tool, text).contains("one level up"), "{text}");
    }
    let open = echo(json!({"properties": {"days": {}}, "additionalProperties": true}));
    assert_eq!(accepted(&open, r#"{"extra": {"days": 2}}"#), json!({"extra": {"days": 2}}));
}

#[test]
fn an_enum_that_no_value_can_meet_shows_its_members_and_says_so() {
    let metrics = json!({"type": "array", "items": {"type": "string"}, "enum": ["buzz", "trust"]});
    let mut nullable = metrics.clone();
    nullable["nullable"] = true.into();
    for schema in [metrics, nullable, json!({"type": "integer", "enum": ["buzz", "trust"]})] {
        for text in [x(r#"["buzz"]"#), x(r#""buzz""#), "{}".into()] {
            let said = told(&taking(schema.clone()), &text);
            assert!(said.contains(r#"one of "buzz", "trust"; but the schema also asks for another type"#), "{said}");
        }
    }
}

#[test]
fn text_is_escaped_only_once_in_what_the_model_reads() {
    let tool = taking(json!({"type": "boolean"}));
    for (text, said) in [
        (r#"{"x": yes}"#, r#"after `{\"x\": `"#),
        ("{\n\"x\": yes}", r#"after `{␊\"x\": `"#),
        (r#"{"x": "say \"yes\""}"#, r#"the string `say \"yes\"` is not a boolean"#),
        (r#"{"x": "C:\\tmp"}"#, r"the string `C:\\tmp` is not a boolean"),
    ] {
        let envelope = Envelope::from(Err(refused(&tool, text))).to_string();
        assert!(envelope.contains(said), "{envelope}");
    }
}
