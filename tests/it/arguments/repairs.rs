//! Each test runs against a Rust function and against a schema given at run time.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Arguments, Tool, tool};

use super::fixture::{accepted, echo, refused, refused_at, told};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Task {
    a: i64,
    id: u64,
    small: u8,
    ratio: f64,
    force: bool,
    text: String,
    ids: Vec<i64>,
    user_id: i64,
    limit: Option<i64>,
    status: Option<Status>,
    twin: Option<Twin>,
    shape: Option<Shape>,
    inner: Option<Box<Task>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    InProgress,
    Done,
}

#[derive(Deserialize, JsonSchema)]
enum Twin {
    #[serde(rename = "a_b")]
    Underscore,
    #[serde(rename = "a-b")]
    Hyphen,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(dead_code, reason = "only the checks are tested")]
enum Shape {
    Circle { radius: i64 },
    Point,
}

/// Saves a task.
#[tool(read_only)]
async fn save(#[args] _task: Task) {}

/// Labels records.
#[tool(read_only)]
async fn label(_name: String, _ids: Vec<i64>) {}

fn both() -> [Tool; 2] {
    let integer = json!({"type": "integer"});
    let schema = json!({"type": "object", "properties": {
        "a": integer, "user_id": integer,
        "id": {"type": "integer", "minimum": 0},
        "small": {"type": "integer", "minimum": 0, "maximum": 255},
        "ratio": {"type": "number"}, "force": {"type": "boolean"}, "text": {"type": "string"},
        "ids": {"type": "array", "items": integer},
        "limit": {"type": ["integer", "null"]},
        "status": {"enum": ["in_progress", "done"]},
        "twin": {"enum": ["a_b", "a-b"]},
        "shape": {"oneOf": [
            {"type": "object", "properties": {"kind": {"const": "circle"}, "radius": integer}, "required": ["kind", "radius"]},
            {"type": "object", "properties": {"kind": {"const": "point"}}, "required": ["kind"]},
        ]},
        "inner": {"anyOf": [{"$ref": "#"}, {"type": "null"}]},
    }});
    [save::tool(), echo(schema)]
}

#[track_caller]
fn becomes(text: &str, expected: &Value) {
    for tool in both() {
        assert_eq!(&accepted(&tool, text), expected, "{tool:?}: {text}");
        refused(&tool.strict(), text);
    }
}

#[track_caller]
fn is_refused_at(text: &str, path: &str) {
    for tool in both() {
        assert_eq!(refused_at(&tool, text), [path], "{tool:?}: {text}");
    }
}

#[test]
fn blank_and_null_arguments_are_an_empty_object() {
    for text in ["", " ", "\n", "null", "None"] {
        becomes(text, &json!({}));
    }
    for tool in both() {
        assert_eq!(tool.check(Value::Null.into()).unwrap().as_value(), Some(&json!({})));
    }
}

#[test]
fn a_value_of_another_type_is_repaired_at_any_depth() {
    let given =
        json!({"a": "30", "force": "false", "text": 7, "ids": "[4,5]", "shape": r#"{"kind":"circle","radius":"2"}"#});
    let meant = json!({"a": 30, "force": false, "text": "7", "ids": [4, 5], "shape": {"kind": "circle", "radius": 2}});
    becomes(&given.to_string(), &meant);
    becomes(&json!({"inner": {"inner": given}}).to_string(), &json!({"inner": {"inner": meant}}));
    becomes(r#"{"force": "TRUE", "text": 1.10}"#, &json!({"force": true, "text": "1.10"}));
}

#[test]
fn loose_syntax_is_read_as_the_json_that_it_spells() {
    for text in ["```json\n{\"a\":1}\n```", r#""{\"a\":1}""#, "{a:1,}", "{'a':1}"] {
        becomes(text, &json!({"a": 1}));
    }
}

#[test]
fn valid_arguments_arrive_unchanged() {
    let valid = [json!({"text": "007"}), json!({"text": "[1]"}), json!({"text": "x}{y"}), json!({"inner": {"a": 1}})];
    for value in valid {
        for tool in both().into_iter().flat_map(|tool| [tool.clone().strict(), tool]) {
            let checked = tool.check(Arguments::from_text(value.to_string())).unwrap();
            assert_eq!((checked.as_value(), checked.repairs()), (Some(&value), &[][..]));
        }
    }
}

#[test]
fn cut_off_json_is_never_completed() {
    for tool in both() {
        for text in [r#"{"id":7,"force":tr"#, r#"{"id":7"#, r#"{"ids":"[1,2"}"#] {
            assert!(told(&tool, text).contains("cut off"), "{text}");
        }
    }
}

#[test]
fn a_quoted_integer_is_exact_or_refused() {
    becomes(r#"{"id":"9007199254740993"}"#, &json!({"id": 9_007_199_254_740_993_u64}));
    is_refused_at(r#"{"small":"300"}"#, "/small");
}

#[test]
fn nothing_is_rounded_computed_wrapped_or_dropped() {
    is_refused_at(r#"{"a":2.5}"#, "/a");
    is_refused_at(r#"{"a":"007"}"#, "/a");
    is_refused_at(r#"{"a":5*11}"#, "/a");
    is_refused_at(r#"{"ratio":"3/4"}"#, "/ratio");
    is_refused_at(r#"{"ratio":NaN}"#, "/ratio");
    is_refused_at(r#"{"force":1}"#, "/force");
    is_refused_at(r#"{"ids":"a"}"#, "/ids");
    is_refused_at(r#"{"ids":4}"#, "/ids");
    is_refused_at(r#"{"a":1,"a":2}"#, "/a");
    is_refused_at(r#"{"inner":{"colour":null}}"#, "/inner/colour");
}

#[test]
fn one_refusal_names_every_problem() {
    let properties = json!({"name": {"type": "string"}, "ids": {"type": "array", "items": {"type": "integer"}}});
    for tool in [label::tool(), echo(json!({"properties": properties, "required": ["name", "ids"]}))] {
        assert_eq!(refused_at(&tool, r#"{"ids":[1,"x",3,"y"]}"#), ["/ids/1", "/ids/3", "/name"]);
    }
}

#[test]
fn a_member_or_key_is_respelt_only_if_it_matches_one() {
    becomes(r#"{"status":"In Progress"}"#, &json!({"status": "in_progress"}));
    becomes(r#"{"userId":1}"#, &json!({"user_id": 1}));
    is_refused_at(r#"{"userId":1,"user_id":2}"#, "/userId");
    is_refused_at(r#"{"status":"progress"}"#, "/status");
    for tool in both() {
        assert!(told(&tool, r#"{"twin":"AB"}"#).starts_with(r#"/twin: "AB" is not one of "a_b", "a-b""#));
        assert_eq!(refused_at(&tool, r#"{"userId":1,"UserID":2}"#), ["/UserID", "/userId"]);
    }
}

#[test]
fn null_is_left_out_only_where_it_is_not_allowed() {
    becomes(r#"{"a":null}"#, &json!({}));
    is_refused_at(r#"{"a":""}"#, "/a");
    for tool in both() {
        assert_eq!(accepted(&tool, r#"{"limit":null}"#), json!({"limit": null}));
    }
    assert_eq!(refused_at(&label::tool(), r#"{"name":null,"ids":[]}"#), ["/name"]);
}

#[test]
fn a_string_may_hold_its_array_or_object_in_a_code_fence() {
    let given = json!({"ids": "```json\n[4, 5]\n```", "inner": "```{\"a\": 1}```"});
    becomes(&given.to_string(), &json!({"ids": [4, 5], "inner": {"a": 1}}));
}
