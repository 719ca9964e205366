use std::{collections::BTreeMap, num::NonZeroI32};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Arguments, ErrorKind, Tools, tool};

use super::fixture::{accepted, refused, refused_at, taking, told, x};
use crate::support::send;

/// Repeats an integer.
#[tool(read_only)]
async fn wide(x: i128) -> i128 {
    x
}

/// Squares an integer.
#[tool(read_only)]
async fn square(x: u64) -> u128 {
    u128::from(x).pow(2)
}

#[tokio::test]
async fn an_integer_keeps_every_digit_in_and_out() {
    let (max, min) = (u64::MAX.to_string(), i64::MIN.to_string());
    let spellings =
        [(&*max, &*max), (&min, &min), ("4.0", "4"), ("1e3", "1000"), ("9007199254740993.0", "9007199254740993")];
    for (given, meant) in spellings {
        for text in [x(given), x(&format!("{given:?}"))] {
            let reply = send(&wide::tool(), tower_toolcall::Call::new(Arguments::from_text(&text))).await.unwrap();
            assert_eq!(reply.data().to_string(), meant);
            assert_eq!(accepted(&taking(json!({"type": "integer"})), &text)["x"].to_string(), meant);
        }
    }
}

#[test]
fn a_whole_float_is_an_integer_even_when_strict() {
    let checked = wide::tool().strict().check(json!({"x": 4.0}).into()).unwrap();
    assert_eq!((checked.as_value(), checked.repairs()), (Some(&json!({"x": 4})), &[][..]));
}

#[test]
fn what_is_not_exactly_a_64_bit_integer_is_refused() {
    for tool in [wide::tool(), taking(json!({"type": "integer"}))] {
        for given in ["18446744073709551616", "-9223372036854775809", "4.0000000000000000001", "1e30", "1e-400"] {
            assert_eq!(refused_at(&tool, &x(given)), ["/x"]);
            assert_eq!(refused_at(&tool, &x(&format!("{given:?}"))), ["/x"]);
        }
        assert!(tool.check(json!({"x": 1e19}).into()).is_err());
    }
    refused(&taking(json!({})), &x("123456789012345678901234567890"));
}

#[test]
fn a_long_number_becomes_a_string_only_if_its_digits_are_known() {
    let (tool, text) = (taking(json!({"type": "string"})), x("123456789012345678901234567890"));
    assert_eq!(accepted(&tool, &text)["x"], "123456789012345678901234567890");
    assert!(tool.check(serde_json::from_str::<Value>(&text).unwrap().into()).is_err());
}

#[tokio::test]
async fn a_result_beyond_64_bits_is_an_error_and_never_rounded() {
    let tools = Tools::new().tool(square::tool());
    let fits = tools.invoke::<u64>("square", json!({"x": u32::MAX})).await.unwrap();
    assert_eq!(fits.into_data(), 18_446_744_065_119_617_025);
    let error = tools.invoke::<Value>("square", json!({"x": u64::MAX})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[expect(dead_code, reason = "only the checks are tested")]
enum Change {
    Add { count: u32 },
    Remove,
}

/// Changes the stock.
#[tool(read_only)]
async fn stock(
    _count: Option<u32>,
    _step: Option<NonZeroI32>,
    _changes: Option<Vec<Change>>,
    _shelves: Option<BTreeMap<u8, bool>>,
) {
}

#[test]
fn an_integer_too_large_for_its_rust_type_is_told_the_range() {
    let texts = [
        r#"{"count": 4294967296}"#,
        r#"{"step": 4294967296}"#,
        r#"{"changes": [{"kind": "Add", "count": 4294967296}]}"#,
        r#"{"shelves": {"300": true}}"#,
    ];
    insta::assert_snapshot!(texts.map(|text| told(&stock::tool(), text)).join("\n"));
}

#[test]
fn a_hidden_fraction_and_a_huge_number_are_told_apart() {
    let tool = taking(json!({"type": "integer"}));
    assert_eq!(told(&tool, &x("4.0000000000000000001")), "/x: 4.0000000000000000001 is not an integer");
    assert!(told(&tool, &x("1e30")).starts_with("/x: 1e30 is not an exact integer from -9223372036854775808 to"));
}

#[test]
fn a_parsed_float_is_an_integer_only_while_no_other_rounds_to_it() {
    let (tool, limit) = (taking(json!({"type": "integer"})), 1_i64 << 53);
    for sign in [1, -1] {
        let check = |size: i64| tool.check(json!({"x": (sign * size) as f64}).into());
        assert_eq!(check(limit - 1).unwrap().as_value(), Some(&json!({"x": sign * (limit - 1)})));
        assert!(check(limit).unwrap_err().problems()[0].message().contains("not an exact integer"));
    }
}
