//! The schemas are judged by `jsonschema` and the values by serde, so neither rests on our checks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower_toolcall::Definition;

macro_rules! types {
    ($($item:item)*) => { $(#[derive(Deserialize, Serialize, JsonSchema)] $item)* };
}

types! {
    struct One<T> { value: T }
    struct Flat<T> { id: u8, #[serde(flatten)] rest: T }
    struct Both<A, B> { #[serde(flatten)] a: A, #[serde(flatten)] b: B }
    struct Point { x: u32 }
    struct Empty {}
    enum External { Unit, Newtype(Point), Struct { y: u8 }, Tuple(Point, u8) }
    #[serde(tag = "kind")]
    enum Internal { Unit, Newtype(Point), Struct { y: u8 }, Nested(Adjacent) }
    #[serde(tag = "t", content = "c")]
    enum Adjacent { Unit, Newtype(Point), Struct { y: u8 } }
    #[serde(untagged)]
    enum Untagged { Point(Point), Struct { y: u8 }, Text(String) }
    enum Documented {
        /// The first.
        First,
        /// The second.
        Second,
    }
    struct Tree { point: Point, children: Vec<Tree> }
    struct Folder { entries: Vec<Flat<Entry>> }
    #[serde(untagged)]
    enum Entry { Folder(Folder), File { size: u8 } }
}

fn schema<T: JsonSchema>() -> Value {
    Definition::typed::<T>("f", "").parameters().clone()
}

/// The pointer to each object in `value`.
fn objects(value: &Value, path: &str) -> Vec<String> {
    let within = |key: &dyn std::fmt::Display, inner| objects(inner, &format!("{path}/{key}"));
    match value {
        Value::Object(all) => all.iter().flat_map(|(key, one)| within(key, one)).chain([path.to_owned()]).collect(),
        Value::Array(all) => all.iter().enumerate().flat_map(|(index, one)| within(&index, one)).collect(),
        _ => Vec::new(),
    }
}

/// Each value is taken, and is refused once any of its objects but the `open` ones gains a property.
#[track_caller]
fn assert_closed_but<T: JsonSchema + DeserializeOwned>(open: &[&str], values: Value) {
    let schema = schema::<One<T>>();
    let text = schema.to_string();
    assert!(!text.contains("unevaluatedProperties") && !text.contains("uint"), "{schema}");
    let validator = jsonschema::draft202012::new(&schema).unwrap();
    for value in values.as_array().unwrap() {
        T::deserialize(value).unwrap();
        assert!(validator.is_valid(&json!({"value": value})), "{value} is refused by {schema}");
        for path in objects(value, "") {
            let mut more = value.clone();
            more.pointer_mut(&path).unwrap()["unknown"] = json!({"x": 1});
            assert_eq!(validator.is_valid(&json!({"value": more})), open.contains(&&*path), "{more} against {schema}");
        }
    }
}

#[track_caller]
fn assert_closed<T: JsonSchema + DeserializeOwned>(values: Value) {
    assert_closed_but::<T>(&[], values);
}

#[test]
fn structs_are_closed_at_any_depth() {
    assert_closed::<Vec<(Option<Point>, One<Empty>)>>(json!([[[{"x": 1}, {"value": {}}], [null, {"value": {}}]]]));
    assert_closed::<Flat<Point>>(json!([{"id": 1, "x": 1}]));
    assert_closed::<Flat<Option<Point>>>(json!([{"id": 1, "x": 1}, {"id": 1}]));
}

#[test]
fn every_tagging_of_an_enum_is_closed() {
    assert_closed::<Option<External>>(
        json!([null, "Unit", {"Newtype": {"x": 1}}, {"Struct": {"y": 1}}, {"Tuple": [{"x": 1}, 2]}]),
    );
    assert_closed::<Internal>(json!([
        {"kind": "Unit"}, {"kind": "Newtype", "x": 1}, {"kind": "Struct", "y": 1},
        {"kind": "Nested", "t": "Newtype", "c": {"x": 1}},
    ]));
    assert_closed::<Adjacent>(json!([{"t": "Unit"}, {"t": "Newtype", "c": {"x": 1}}, {"t": "Struct", "c": {"y": 1}}]));
    assert_closed::<Untagged>(json!([{"x": 1}, {"y": 1}, "text"]));
    assert_closed::<Documented>(json!(["First", "Second"]));
}

#[test]
fn flattened_enums_are_closed() {
    assert_closed::<Flat<External>>(json!([{"id": 1, "Unit": null}, {"id": 1, "Newtype": {"x": 1}}]));
    assert_closed::<Flat<Documented>>(json!([{"id": 1, "First": null}, {"id": 1, "Second": null}]));
    assert_closed::<Flat<Internal>>(json!([{"id": 1, "kind": "Unit"}, {"id": 1, "kind": "Nested", "t": "Unit"}]));
    assert_closed::<Flat<Adjacent>>(json!([{"id": 1, "t": "Struct", "c": {"y": 1}}]));
    assert_closed::<Flat<Untagged>>(json!([{"id": 1, "x": 1}, {"id": 1, "y": 1}]));
    assert_closed::<Flat<Option<Internal>>>(json!([{"id": 1}, {"id": 1, "kind": "Struct", "y": 1}]));
    assert_closed::<Flat<Both<Adjacent, Both<External, Untagged>>>>(
        json!([{"id": 1, "t": "Unit", "Unit": null, "y": 1}]),
    );
}

#[test]
fn a_branch_takes_no_property_of_another_and_still_needs_the_shared_ones() {
    let validator = jsonschema::draft202012::new(&schema::<Flat<Internal>>()).unwrap();
    assert!(validator.is_valid(&json!({"id": 1, "kind": "Newtype", "x": 1})));
    assert!(!validator.is_valid(&json!({"id": 1, "kind": "Newtype", "x": 1, "y": 1})));
    assert!(!validator.is_valid(&json!({"kind": "Newtype", "x": 1})));
}

#[test]
fn maps_and_free_values_stay_open() {
    type Points = BTreeMap<String, Point>;
    assert_closed_but::<Points>(&[""], json!([{}, {"a": {"x": 1}}]));
    assert_closed::<BTreeMap<u8, Point>>(json!([{"1": {"x": 1}}]));
    assert_closed_but::<Value>(&["", "/a"], json!([1, {"a": {}}]));
    assert_closed_but::<Flat<Points>>(&[""], json!([{"id": 1, "a": {"x": 1}}]));
    assert_closed_but::<Flat<Value>>(&["", "/a"], json!([{"id": 1, "a": {}}]));
    assert_closed_but::<Both<External, Points>>(&[""], json!([{"Struct": {"y": 1}, "a": {"x": 1}}]));
}

#[test]
fn recursive_types_are_closed_through_their_references() {
    let leaf = json!({"point": {"x": 1}, "children": []});
    let tree = json!({"point": {"x": 1}, "children": [{"point": {"x": 1}, "children": [leaf]}]});
    assert_closed::<Tree>(json!([tree]));
    assert!(jsonschema::is_valid(&schema::<Tree>(), &tree));
    let nested = json!({"entries": [{"id": 1, "entries": [{"id": 2, "entries": [{"id": 3, "size": 1}]}]}]});
    assert_closed::<Folder>(json!([nested]));
    assert_closed::<Entry>(json!([nested]));
}

#[test]
fn noise_goes_and_properties_named_like_it_stay() {
    types! {
        #[schemars(title = "Doc")]
        /// A document
        /// of some kind.
        struct Document {
            title: Option<f32>,
            #[schemars(extend("format" = "date-time"))]
            format: String,
            #[schemars(extend("default" = {"title": "kept"}))]
            at: Point,
        }
    }
    assert_eq!(
        schema::<Document>(),
        json!({
            "type": "object",
            "description": "A document of some kind.",
            "properties": {
                "title": {"type": ["number", "null"], "minimum": -3.4e38, "maximum": 3.4e38},
                "format": {"type": "string", "format": "date-time"},
                "at": {
                    "type": "object", "properties": {"x": {"type": "integer", "minimum": 0}}, "required": ["x"],
                    "additionalProperties": false, "default": {"title": "kept"},
                },
            },
            "required": ["format", "at"],
            "additionalProperties": false,
        })
    );
}

#[test]
fn the_root_is_an_object_with_properties() {
    for (schema, valid) in [
        (schema::<Empty>(), json!({})),
        (schema::<Internal>(), json!({"kind": "Unit"})),
        (schema::<Value>(), json!({"any": 1})),
        (schema::<BTreeMap<String, u8>>(), json!({"any": 1})),
    ] {
        assert!(schema["type"] == "object" && schema["properties"].is_object(), "{schema}");
        let tool = tower_toolcall::Tool::from_fn(Definition::new("f", "", schema), |_, _| async { Ok(()) });
        tool.check(valid.into()).unwrap();
    }
}

#[test]
#[should_panic(expected = "cannot hold all the arguments of a function")]
fn arguments_that_are_no_object_fail_at_start_up() {
    schema::<Vec<u8>>();
}
