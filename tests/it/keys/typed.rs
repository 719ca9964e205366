//! What a function's Rust types make the same call.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use tower_toolcall::{CallKey, Definition, Tools, tool};
use uuid::Uuid;

use super::{assert_groups, tool};

#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Parcel {
    note: Option<String>,
    #[serde(default = "one")]
    count: Option<u8>,
    #[serde(default)]
    fragile: bool,
    inside: Option<Box<Parcel>>,
}

fn one() -> Option<u8> {
    Some(1)
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "by", rename_all = "snake_case")]
enum Route {
    Air {
        #[serde(default = "one")]
        stops: Option<u8>,
    },
    Sea {
        stops: Option<u8>,
    },
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Shipment {
    #[schemars(with = "Option<String>", extend("format" = "uuid"))]
    id: Option<Uuid>,
    #[serde(default)]
    parcel: Parcel,
    #[serde(default)]
    routes: Vec<Route>,
    #[serde(default)]
    labels: BTreeMap<String, Option<u8>>,
    extra: Option<Value>,
}

/// Ships.
#[tool(writes)]
async fn ship(#[args] _shipment: Shipment) {}

#[test]
fn null_is_absence_for_an_option_however_the_tool_was_made() {
    let nested = Tools::new().nest("post", Tools::new().tool(ship::tool())).get("post-ship").unwrap().clone();
    for tool in [ship::tool(), ship::tool().named("send"), nested, tool(Definition::typed::<Shipment>("ship", ""))] {
        assert_groups(
            &tool,
            &[
                &["{}", "{id: null, extra: null, routes: []}", "{parcel: {count: null, note: null}}"],
                &["{parcel: {}}", "{parcel: {count: 1, inside: null}}"],
                &["{parcel: {inside: {}}}", "{parcel: {inside: {note: null, fragile: false}}}"],
                &["{labels: {a: null}}"],
                &["{extra: {}}"],
                &["{extra: {a: null}}"],
            ],
        );
    }
}

#[derive(Deserialize, JsonSchema)]
enum Speed {
    Slow,
}

/// Prints.
#[tool(writes)]
async fn print(
    #[arg(default = Some(2))] _sides: Option<u8>,
    #[arg(default = Some(Speed::Slow))] _speed: Option<Speed>,
    #[arg(default)] _feed: Option<Speed>,
    #[arg(default = 0.7)] _scale: f32,
    _tray: Option<u8>,
) {
}

#[test]
fn null_is_not_absence_where_the_default_is_something_even_if_it_cannot_be_shown() {
    assert_groups(
        &print::tool(),
        &[&["{}", "{sides: 2, feed: null, scale: 0.7, tray: null}"], &["{sides: null}"], &["{speed: null}"]],
    );
}

#[derive(Deserialize, JsonSchema)]
struct Changes {
    #[serde(default, deserialize_with = "given")]
    _title: Option<Option<String>>,
}

pub fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// Edits.
#[tool(writes, significant_defaults = "/changes")]
async fn edit(_changes: Changes, _reason: Option<String>) {}

#[test]
fn a_tool_can_say_that_null_clears_a_field() {
    assert_groups(&edit::tool(), &[&["{changes: {}}", "{changes: {}, reason: null}"], &["{changes: {_title: null}}"]]);
}

pub fn object(rng: &mut Rng, choices: Vec<(&str, Value)>) -> Value {
    let pick = |(name, values): (_, Value)| {
        (rng.u8(..3) == 0).then(|| (name, rng.choice(values.as_array().unwrap()).unwrap().clone()))
    };
    choices.into_iter().filter_map(pick).collect()
}

fn parcel(rng: &mut Rng, depth: u8) -> Value {
    let inside = if depth == 0 { Value::Null } else { parcel(rng, depth - 1) };
    let choices = vec![
        ("note", json!([null, ""])),
        ("count", json!([null, 1, 1.0, "1", 2])),
        ("fragile", json!([false, true, null])),
        ("inside", json!([null, inside])),
    ];
    object(rng, choices)
}

/// The judge is serde: two calls are the same if it makes the same value of them.
#[test]
fn keys_are_equal_exactly_when_the_function_gets_equal_values() {
    let (tool, rng) = (ship::tool(), &mut Rng::with_seed(7));
    let (mut by_key, mut by_value) = (HashMap::new(), HashMap::new());
    let id = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    for _ in 0..4000 {
        let mut route = object(rng, vec![("stops", json!([null, 1, 2]))]);
        route["by"] = rng.choice(["air", "sea"]).into();
        let choices = vec![
            ("id", json!([null, id, id.to_uppercase(), Uuid::nil()])),
            ("parcel", json!([parcel(rng, 2)])),
            ("routes", json!([[], [route]])),
            ("labels", json!([{}, {"a": null}, {"a": 1}])),
            ("extra", json!([null, {}, {"a": null}])),
        ];
        let arguments = tool.check(object(rng, choices).into()).unwrap();
        let (key, seen) = (CallKey::new("ship", &arguments), format!("{:?}", arguments.parse::<Shipment>().unwrap()));
        assert_eq!(*by_key.entry(key.clone()).or_insert(seen.clone()), seen, "{arguments}");
        assert_eq!(*by_value.entry(seen).or_insert(key.clone()), key, "{arguments}");
    }
    assert!((200..2000).contains(&by_key.len()), "{} keys is too few repeats, or too few calls", by_key.len());
}
