use std::{collections::BTreeMap, net::Ipv4Addr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_toolcall::{Effect, ErrorKind, tool};

use super::{call, refused_at};

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    #[default]
    Celsius,
    Fahrenheit,
}

/// The forecast
/// for a city.
#[tool(read_only)]
async fn forecast(
    /// The city, such as
    /// "Seattle".
    #[arg(length(min = 1, max = 8), pattern = "^[A-Z]")]
    city: String,
    #[arg(default = 3, range(min = 1, max = 14))] days: u8,
    #[arg(default)] unit: Unit,
    #[arg(range(min = -0.5))] above: Option<f64>,
) -> String {
    format!("{city} {days} {unit:?} {above:?}")
}

#[test]
fn the_definition_comes_from_the_signature_and_its_comments() {
    assert_eq!(
        json!(forecast::tool().definition()),
        json!({
            "name": "forecast",
            "description": "The forecast for a city.",
            "effect": "read_only",
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {
                        "type": "string", "description": "The city, such as \"Seattle\".",
                        "minLength": 1, "maxLength": 8, "pattern": "^[A-Z]",
                    },
                    "days": {"type": "integer", "default": 3, "minimum": 1, "maximum": 14},
                    "unit": {"type": "string", "enum": ["celsius", "fahrenheit"], "default": "celsius"},
                    "above": {"type": ["number", "null"], "minimum": -0.5},
                },
                "required": ["city"],
                "additionalProperties": false,
            },
            "returns": {"type": "string"},
        })
    );
}

#[tokio::test]
async fn the_function_stays_callable() {
    assert_eq!(forecast("Oslo".into(), 1, Unit::Celsius, None).await, "Oslo 1 Celsius None");
}

#[tokio::test]
async fn defaults_fill_in_only_what_is_left_out() {
    let tool = forecast::tool();
    assert_eq!(call(&tool, json!({"city": "Oslo"})).await.unwrap(), "Oslo 3 Celsius None");
    let all = json!({"city": "Oslo", "days": 14, "unit": "fahrenheit", "above": 1.5});
    assert_eq!(call(&tool, all).await.unwrap(), "Oslo 14 Fahrenheit Some(1.5)");
}

#[test]
fn constraints_are_enforced() {
    let tool = forecast::tool();
    assert_eq!(refused_at(&tool, json!({"city": "oslo"})), ["/city"]);
    assert_eq!(refused_at(&tool, json!({"city": "Bengaluru"})), ["/city"]);
    assert_eq!(refused_at(&tool, json!({"city": "Oslo", "days": 15})), ["/days"]);
    assert_eq!(refused_at(&tool, json!({"city": "Oslo", "above": -1})), ["/above"]);
}

#[test]
fn a_constraint_fits_its_type_and_never_loosens_it() {
    /// Tags things.
    #[tool(read_only)]
    async fn tag(
        #[arg(length(max = 1))] _list: Option<Vec<u8>>,
        #[arg(length(max = 1))] _map: Option<BTreeMap<String, u8>>,
        #[arg(range(min = -5, max = 1000))] _byte: Option<u8>,
    ) {
    }
    let tool = tag::tool();
    assert_eq!(refused_at(&tool, json!({"list": [1, 2]})), ["/list"]);
    assert_eq!(refused_at(&tool, json!({"map": {"a": 1, "b": 2}})), ["/map"]);
    let byte = &tool.definition().parameters()["properties"]["byte"];
    assert_eq!((&byte["minimum"], &byte["maximum"]), (&json!(0), &json!(255)));
}

#[test]
#[should_panic(expected = "`#[arg(range)]` does not apply to the type of `text`")]
fn a_constraint_that_cannot_apply_fails_at_start_up() {
    /// Notes a text.
    #[tool(read_only)]
    async fn note(#[arg(range(max = 5))] _text: String) {}
    let _ = note::tool();
}

#[tokio::test]
async fn names_lose_what_only_rust_needs() {
    /// Joins its arguments.
    #[tool(idempotent, name = "join-all")]
    async fn r#match(
        r#type: String,
        mut call: String,
        _unused: bool,
        #[arg(rename = "xY")] (x, y): (u8, u8),
    ) -> String {
        call.push('!');
        format!("{type} {call} {x} {y}", r#type = r#type)
    }
    let tool = r#match::tool();
    assert_eq!((tool.definition().name(), tool.definition().effect()), ("join-all", Effect::Idempotent));
    let arguments = json!({"type": "a", "call": "b", "unused": true, "xY": [1, 2]});
    assert_eq!(call(&tool, arguments).await.unwrap(), "a b! 1 2");
}

#[tokio::test]
async fn parameters_may_borrow() {
    /// Shows its arguments.
    #[tool(read_only)]
    async fn show(#[arg(default = "x")] text: &str, list: &[u8], note: Option<&str>, unit: Option<&Unit>) -> String {
        format!("{text} {list:?} {note:?} {unit:?}")
    }
    let arguments = json!({"list": [1], "note": "n", "unit": "celsius"});
    assert_eq!(call(&show::tool(), arguments).await.unwrap(), r#"x [1] Some("n") Some(Celsius)"#);
}

#[tokio::test]
async fn an_option_is_optional_under_an_alias_and_a_default_need_not_serialize() {
    type Limit = Option<u8>;
    #[derive(Default, Deserialize, JsonSchema)]
    struct Page(u8);
    /// Lists things.
    #[tool(read_only)]
    async fn list(limit: Limit, #[arg(default = Page(7))] page: Page) -> (Limit, u8) {
        (limit, page.0)
    }
    assert_eq!(call(&list::tool(), json!({})).await.unwrap(), json!([null, 7]));
}

#[tokio::test]
async fn one_struct_may_hold_all_the_arguments() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(rename_all = "camelCase")]
    struct Search {
        query_text: String,
    }
    /// Searches.
    #[tool(read_only)]
    async fn search(#[args] Search { query_text }: Search) -> String {
        query_text
    }
    let tool = search::tool();
    assert_eq!(tool.definition().parameters()["required"], json!(["queryText"]));
    assert_eq!(call(&tool, json!({"queryText": "rain"})).await.unwrap(), "rain");
}

#[tokio::test]
async fn what_only_the_rust_type_refuses_is_found_before_the_function_runs() {
    /// Blocks addresses.
    #[tool(writes)]
    async fn block(_addresses: Vec<Ipv4Addr>) {}
    let (tool, arguments) = (block::tool(), json!({"addresses": ["127.0.0.1", "here"]}));
    assert_eq!(refused_at(&tool, arguments.clone()), ["/addresses/1"]);
    assert_eq!(call(&tool, arguments).await.unwrap_err().kind(), ErrorKind::InvalidArguments);
}

#[test]
fn a_description_keeps_its_paragraphs_lists_and_code() {
    /// One
    /// sentence.
    ///
    /// - a long
    ///   item
    /// - another
    ///
    /// ```text
    /// a
    ///   b
    /// ```
    #[doc = concat!(" The ", "end.")]
    #[tool(read_only)]
    async fn described() {}
    let expected = "One sentence.\n\n- a long item\n- another\n\n```text\na\n  b\n```\nThe end.";
    assert_eq!(described::tool().definition().description(), expected);
}

#[tokio::test]
async fn a_tool_may_come_from_a_declarative_macro() {
    macro_rules! measure {
        ($name:ident, $ty:ty) => {
            /// Measures a value.
            #[tool(read_only)]
            async fn $name(value: $ty) -> usize {
                value.len()
            }
        };
    }
    measure!(arguments, &str);
    assert_eq!(call(&arguments::tool(), json!({"value": "abc"})).await.unwrap(), 3);
}
