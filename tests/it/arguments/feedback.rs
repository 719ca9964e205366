//! What the model reads.

use std::net::Ipv4Addr;

use insta::assert_snapshot;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Envelope, Tool, Tools, tool};

use super::fixture::{echo, taking, told, x};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Cabin {
    Economy,
    /// With a bed.
    First,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "method", rename_all = "snake_case")]
#[expect(dead_code, reason = "only the checks are tested")]
enum Payment {
    Card { number: String, month: u8 },
    Voucher { code: String },
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Date;

impl TryFrom<String> for Date {
    type Error = httpdate::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        httpdate::parse_http_date(&text).map(|_| Self)
    }
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only the checks are tested")]
struct Traveller {
    #[schemars(with = "Option<String>")]
    id: Option<uuid::Uuid>,
    born: Option<Date>,
    address: Option<Ipv4Addr>,
}

/// Books a flight.
#[tool(read_only)]
async fn book_flight(
    /// The airport's code, such as "OSL".
    #[arg(pattern = "^[A-Z]{3}$")]
    _to: String,
    #[arg(default = 1, range(min = 1, max = 9))] _seats: u8,
    _cabin: Option<Cabin>,
    _payment: Option<Payment>,
    #[arg(default, length(max = 2))] _travellers: Vec<Traveller>,
) {
}

fn exchange(tool: &Tool, text: &str) -> String {
    format!("> {text}\n{}\n\n", told(tool, text))
}

fn booking(texts: &[&str]) -> String {
    texts.iter().map(|text| exchange(&book_flight::tool(), text)).collect()
}

#[test]
fn values_and_keys() {
    assert_snapshot!(booking(&[
        r#"{"seats": "99", "cabin": "business"}"#,
        r#"{"to": "Oslo", "seats": 1.5, "travellers": [{}, {}, {}]}"#,
        r#"{"to": "OSL", "seat": 2, "travellers": {}}"#,
        r#"["OSL"]"#,
    ]));
}

#[test]
fn syntax() {
    assert_snapshot!(booking(&[
        r#"{"to": "OSL", "seats": 2"#,
        r#"{"to": "OSL", "seats": 2*2}"#,
        r#"{"to": OSL}"#,
        r#"{"to": "OSL", "to": "BGO"}"#,
        r#"{"to": "OSL"}{"to": "BGO"}"#,
        r#"{"to": "OSL", "travellers": "[{"}"#,
    ]));
}

#[test]
fn the_closest_branch_of_a_union() {
    assert_snapshot!(booking(&[
        r#"{"to": "OSL", "payment": {"method": "card", "month": 300}}"#,
        r#"{"to": "OSL", "payment": {"method": "cash"}}"#,
        r#"{"to": "OSL", "payment": "{\"method\": \"cash\"}"}"#,
        r#"{"to": "OSL", "payment": {"code": "A1"}}"#,
        r#"{"to": "OSL", "payment": "card"}"#,
    ]));
}

#[test]
fn what_only_the_rust_type_refuses() {
    assert_snapshot!(booking(&[
        r#"{"to": "OSL", "travellers": [{}, {"id": "1234"}]}"#,
        r#"{"to": "OSL", "travellers": [{"born": "yesterday"}]}"#,
        r#"{"to": "OSL", "travellers": [{"address": "home"}]}"#,
    ]));
}

#[test]
fn other_keywords() {
    let cases = [
        (json!({"exclusiveMinimum": 0, "multipleOf": 5}), "-1"),
        (json!({"minLength": 2}), r#""é""#),
        (json!({"uniqueItems": true}), "[1, 1]"),
        (json!({"minProperties": 1}), "{}"),
        (json!({"dependentRequired": {"from": ["to"]}}), r#"{"from": 1}"#),
        (json!({"propertyNames": {"maxLength": 2}}), r#"{"long": 1}"#),
        (json!({"contains": {"const": "admin"}}), r#"["guest"]"#),
        (json!({"not": {"enum": ["root"]}}), r#""root""#),
        (json!({"anyOf": [{"type": "null"}, {"properties": {"a": {"minProperties": 1}}}]}), r#"{"a": {}}"#),
        (json!({"anyOf": [{"required": ["id"]}, {"required": ["name"]}]}), "{}"),
        (json!({"anyOf": [{"type": "integer", "maximum": 5}, {"type": "integer", "minimum": 10}]}), "7"),
    ];
    assert_snapshot!(cases.map(|(schema, given)| exchange(&taking(schema), &x(given))).concat());
}

#[test]
fn many_and_long_problems_are_cut_short() {
    let text = json!({"x": vec!["long ".repeat(100); 25]}).to_string();
    assert_snapshot!(told(&taking(json!({"items": {"type": "integer"}})), &text));
}

#[tokio::test]
async fn the_envelope_of_an_unknown_function_and_of_bad_arguments() {
    let tools = Tools::new().tool(book_flight::tool()).tool(echo(json!({})));
    let mut envelopes = Vec::new();
    for name in ["book_flights", "book_flight"] {
        envelopes.push(Envelope::from(tools.invoke::<Value>(name, json!({"to": "OSL", "seats": 0})).await).to_string());
    }
    assert_snapshot!(envelopes.join("\n"));
}
