//! The syntax that is read, and the syntax that is refused.

use serde_json::{Value, json};
use tower_toolcall::{Arguments, Definition, Problem, Repair, RepairKind, Tool};

use super::fixture::refused;

fn open() -> Tool {
    Tool::from_fn(Definition::new("take", "Takes anything.", json!({"type": "object"})), |_, _| async { Ok(()) })
}

#[track_caller]
fn refusal(tool: &Tool, text: &str) -> Problem {
    refused(tool, text).problems()[0].clone()
}

#[test]
fn strict_json_is_read_as_serde_json_reads_it() {
    for text in [
        " {\t\"a\" :\r\n[ ] , \"\" : { } } ",
        r#"{"a": "\"\\\/\b\f\n\r\t\u0000\u00e9\ud83d\ude00 é"}"#,
        r#"{"a": "// /* ``` ' True"}"#,
        r#"{"a": [0, -0, -1.5, 1e3, 1E+3, 25e-1, true, false, null]}"#,
        r#"{"a": [18446744073709551615, -9223372036854775808, 9007199254740993]}"#,
    ] {
        for tool in [open(), open().strict()] {
            let read = tool.check(Arguments::from_text(text)).expect(text);
            assert_eq!(read.as_value(), Some(&serde_json::from_str::<Value>(text).unwrap()));
            assert_eq!(read.repairs(), []);
        }
    }
}

#[test]
fn loose_syntax_is_one_repair_and_strict_refuses_it() {
    for (text, expected) in [
        ("```json\n{\"a\": \"```\"}\n```\n", json!({"a": "```"})),
        ("````{}````", json!({})),
        ("\u{feff}{\u{a0}}", json!({})),
        ("{a: 1, $b_2: 2, é: 3}", json!({"a": 1, "$b_2": 2, "é": 3})),
        (r#"{'a': 'it\'s "so"'}"#, json!({"a": "it's \"so\""})),
        (r#"{"a": [1,],}"#, json!({"a": [1]})),
        ("/**/{\"a\": // one\n 1 /* } */} // end", json!({"a": 1})),
        (r#"{"a": [True, False, None]}"#, json!({"a": [true, false, null]})),
        (r#"{"a": [+1, .5, 0x1F, -0Xa]}"#, json!({"a": [1, 0.5, 31, -10]})),
        ("{\"a\": \"one\n\ttwo\"}", json!({"a": "one\n\ttwo"})),
        ("{\"a\": \"one\\\r\ntwo\"}", json!({"a": "onetwo"})),
        (r#"{"a": "\xe9\v\0"}"#, json!({"a": "é\u{b}\0"})),
    ] {
        let read = open().check(Arguments::from_text(text)).expect(text);
        assert_eq!(read.as_value(), Some(&expected), "{text}");
        assert_eq!(read.repairs().iter().map(Repair::kind).collect::<Vec<_>>(), [RepairKind::Syntax], "{text}");
        refusal(&open().strict(), text);
    }
}

#[test]
fn a_value_that_would_need_a_guess_is_refused_at_its_path() {
    for (value, reason) in [
        ("5*11", "not a JSON number"),
        ("007", "not a JSON number"),
        ("007.5", "not a JSON number"),
        ("01e3", "not a JSON number"),
        ("1_000", "not a JSON number"),
        ("2024-01-05", "not a JSON number"),
        ("0x", "not a JSON number"),
        ("1e", "not a JSON number"),
        ("46707370955407355160", "too many digits"),
        ("NaN", "not a finite number"),
        ("-Infinity", "not a finite number"),
        ("1e999", "not a finite number"),
        ("Paris", "a string needs quotes"),
        (r#""\d""#, "not a JSON escape"),
        (r#""\01""#, "not a JSON escape"),
        (r#""C:\users""#, "not a JSON escape"),
        (r#""\ud83d""#, "half of a pair"),
        (r#""\ud83d\u0041""#, "half of a pair"),
        (r#""\ude00""#, "half of a pair"),
    ] {
        let problem = refusal(&open(), &format!(r#"{{"a/b": [0, {value}]}}"#));
        assert_eq!(problem.path(), "/a~1b/1", "{value}");
        assert!(problem.message().contains(reason), "{value}: {problem:?}");
    }
}

#[test]
fn a_whole_float_keeps_its_digits_as_an_integer_and_as_text() {
    let schema = json!({"properties": {"integer": {"type": "integer"}, "text": {"type": "string"}}});
    let tool = Tool::from_fn(Definition::new("take", "Takes both.", schema), |_, _| async { Ok(()) });
    for (token, integer) in [
        ("20.0", 20_i64),
        ("20.00", 20),
        ("+20.0", 20),
        ("-0.0", 0),
        ("9999999999999.0", 9_999_999_999_999),
        ("9007199254740993.0", 9_007_199_254_740_993),
    ] {
        let read =
            tool.check(Arguments::from_text(format!(r#"{{"integer": {token}, "text": {token}}}"#))).expect(token);
        assert_eq!(read.as_value(), Some(&json!({"integer": integer, "text": token})));
    }
}

#[test]
fn broken_structure_is_refused() {
    for text in ["{} {}", "{}}", "Here: {}", "{,}", "{a 1}", "{1: 1}", "{a: 1 b: 2}", "{a: [1,,2]}", "{a: [1}"] {
        assert!(refusal(&open(), text).message().contains("not valid JSON"), "{text}");
    }
}

#[test]
fn a_key_given_twice_is_refused_however_it_is_spelt() {
    for text in [r#"{"a": 1, "a": 1}"#, r#"{a: 1, '\u0061': 2}"#] {
        let problem = refusal(&open(), text);
        assert_eq!(problem.path(), "/a");
        assert!(problem.message().contains("more than once"), "{problem:?}");
    }
}

#[test]
fn loose_text_is_called_cut_off_wherever_it_stops() {
    let text = "```json\n{a: [+1.5e-3, 0x1F, None,], /* note */ 'b': '\\x41\\ud83d\\ude00é', // note\n}\n```";
    assert!(open().check(Arguments::from_text(text)).is_ok());
    for (end, _) in text.char_indices().skip(1) {
        let problem = refusal(&open(), &text[..end]);
        assert!(problem.message().contains("cut off"), "{:?}: {problem:?}", &text[..end]);
    }
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let nested = |depth: usize| format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(open().check(Arguments::from_text(nested(64))).is_ok());
    for depth in [65, 100_000] {
        assert!(refusal(&open(), &nested(depth)).message().contains("64 levels"));
    }
}

#[test]
fn a_sum_in_place_of_the_arguments_is_not_called_cut_off() {
    assert!(refusal(&open(), "5*11").message().contains("not a JSON number"));
}
