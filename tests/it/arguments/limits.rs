use serde_json::{Value, json};
use tower_toolcall::{Arguments, Tool};

use super::fixture::{accepted, echo, refused, refused_at, taking, told, x};

fn problem_as_text_and_value(tool: &Tool, value: &Value) -> [Option<String>; 2] {
    [Arguments::from_text(value.to_string()), value.clone().into()]
        .map(|arguments| tool.check(arguments).err().map(|error| error.problems()[0].to_string()))
}

fn nested(levels: usize, leaf: Value) -> Value {
    (0..levels).fold(leaf, |inner, _| json!({"x": inner}))
}

#[test]
fn arguments_may_be_one_mebibyte_and_no_more() {
    let sized = |bytes: usize| json!({"x": "a".repeat(bytes - r#"{"x":""}"#.len())});
    let tool = taking(json!({}));
    assert_eq!(problem_as_text_and_value(&tool, &sized(1 << 20)), [None, None]);
    for problem in problem_as_text_and_value(&tool, &sized((1 << 20) + 1)) {
        assert!(problem.unwrap().contains("1048576 bytes"));
    }
}

#[test]
fn a_value_is_measured_as_its_text_would_be() {
    for value in [json!({"x": [u64::MAX, 1.5, null, false, [], {}]}), json!({"x": "\"\n\u{1}é"})] {
        let limited = |bytes| problem_as_text_and_value(&taking(json!({})).argument_limits(bytes, 64), &value);
        assert_eq!(limited(value.to_string().len()), [None, None]);
        assert!(limited(value.to_string().len() - 1).iter().all(Option::is_some));
    }
}

#[test]
fn arguments_may_be_64_levels_deep_and_no_more() {
    let tool = taking(json!({}));
    assert_eq!(problem_as_text_and_value(&tool, &nested(64, json!(1))), [None, None]);
    for problem in problem_as_text_and_value(&tool, &nested(65, json!(1))) {
        assert!(problem.unwrap().contains("64 levels"));
    }
    assert!(told(&tool, &"[".repeat(500_000)).contains("64 levels"));
}

#[test]
fn the_deepest_limit_is_repaired_within_the_stack() {
    let schema = json!({"properties": {"x": {"anyOf": [{"$ref": "#"}, {"type": "integer"}]}}});
    let tool = echo(schema).argument_limits(1 << 20, usize::MAX);
    assert_eq!(accepted(&tool, &nested(128, json!("1")).to_string()), nested(128, json!(1)));
    assert!(told(&tool, &nested(129, json!(1)).to_string()).contains("128 levels"));
}

#[test]
fn a_string_cannot_carry_a_value_past_the_depth_limit() {
    let tool = taking(json!({"type": "array"})).argument_limits(100, 3);
    assert_eq!(accepted(&tool, &x(r#""[[1]]""#)), json!({"x": [[1]]}));
    assert_eq!(refused_at(&tool, &x(r#""[[[1]]]""#)), ["/x"]);
}

#[test]
fn a_catastrophic_pattern_ends_in_a_refusal() {
    let text = json!({"x": vec![format!("{}!", "a".repeat(60)); 2000]}).to_string();
    for pattern in ["^(a+)+$", r"^(a|a?)+\1$", "^((?=a)a+)+$"] {
        let tool = taking(json!({"items": {"pattern": pattern}}));
        assert!(refused_at(&tool, &text).contains(&"/x/0".to_owned()), "{pattern}");
        assert_eq!(accepted(&tool, &x(r#"["aa"]"#)), json!({"x": ["aa"]}));
    }
}

#[test]
fn a_look_around_that_could_scan_from_each_position_takes_only_short_strings() {
    let text = |length: usize| json!({"x": format!("{}1", "a".repeat(length - 1))}).to_string();
    for (pattern, takes_long) in [("(?=.*1)a", false), ("^(?=.*1)b|.*1", false), (r"^(?=.*[(1])(?!\s*$)(a|b)", true)] {
        let tool = taking(json!({"type": "string", "pattern": pattern}));
        accepted(&tool, &text(1024));
        assert_eq!(refused_at(&tool, &x(r#""aa""#)), ["/x"]);
        assert_eq!(tool.check(tower_toolcall::Arguments::from_text(text(1025))).is_ok(), takes_long, "{pattern}");
    }
}

#[test]
fn a_number_too_large_for_an_f32_is_refused() {
    /// Takes a weight.
    #[tower_toolcall::tool(read_only)]
    async fn weigh(x: f32) -> f32 {
        x
    }
    accepted(&weigh::tool(), &x("1e38"));
    assert_eq!(refused_at(&weigh::tool(), &x("1e300")), ["/x"]);
}

#[test]
fn ten_problems_are_spelt_out_however_they_are_spread() {
    let bad = vec!["?"; 7];
    let nested = (echo(json!({"additionalProperties": {"items": {"type": "integer"}}})), json!({"a": bad, "b": bad}));
    let missing = (echo(json!({"required": Vec::from_iter('a'..='n')})), json!({}));
    for (tool, given) in [nested, missing] {
        let error = refused(&tool, &given.to_string());
        assert_eq!((error.problems().len(), error.problems()[10].message()), (11, "and 4 more problems"));
    }
}
