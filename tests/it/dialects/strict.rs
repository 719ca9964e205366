use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tower_toolcall::{
    Arguments, Definition, Effect, Tool,
    model::Dialect::{Anthropic, ChatCompletions, Responses},
};

use super::{register, rules, send, strictness, tool, with_x};

#[derive(JsonSchema, Serialize)]
struct Only<T> {
    x: T,
}

fn typed<T: JsonSchema>() -> Tool {
    register(Definition::typed::<Only<T>>("f", "").with_effect(Effect::ReadOnly))
}

#[test]
fn each_api_has_its_own_shape() {
    let schema = json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
    let manifest = [Definition::new("f", "Does it.", schema.clone())];

    let function = json!({"name": "f", "description": "Does it.", "parameters": schema, "strict": true});
    assert_eq!(ChatCompletions.tools(&manifest), [json!({"type": "function", "function": function})]);
    assert_eq!(
        Responses.tools(&manifest),
        [json!({"type": "function", "name": "f", "description": "Does it.", "parameters": schema, "strict": true})]
    );
    assert_eq!(
        Anthropic.tools_with(&manifest, true, None),
        [json!({"name": "f", "description": "Does it.", "input_schema": schema, "strict": true})]
    );
    assert_eq!(Responses.tools(&[Definition::new("f", "", with_x(json!({})))])[0]["strict"], false);
}

#[test]
fn rust_types_are_strict_unless_that_would_take_something_away() {
    #[derive(JsonSchema)]
    #[expect(dead_code)]
    enum Shape {
        /// No size.
        Point,
        /// Round.
        Circle {
            radius: f32,
            label: Option<String>,
        },
        Line(u8),
    }
    #[derive(JsonSchema, Serialize)]
    struct Tree {
        /// The one before.
        first: Option<Box<Tree>>,
        children: Vec<Tree>,
    }

    assert_eq!(strictness(&typed::<Option<Vec<Shape>>>()), (true, true));
    assert_eq!(strictness(&typed::<(f64, f64)>()), (true, true));
    assert_eq!(strictness(&typed::<Tree>()), (true, false));
    assert_eq!(strictness(&typed::<(u8, String)>()), (false, false));
    assert_eq!(strictness(&typed::<HashMap<String, u8>>()), (false, false));
    assert_eq!(strictness(&typed::<Value>()), (false, false));
}

#[test]
fn what_takes_unlisted_values_is_not_strict() {
    let a = json!({"a": {"type": "string"}});
    for x in [
        json!({"type": "object"}),
        json!({"type": "object", "properties": {}}),
        json!({"type": "object", "properties": a, "additionalProperties": true}),
        json!({"type": "object", "properties": a, "required": ["b"]}),
        json!({"type": "object", "properties": a, "patternProperties": {"^x": {"type": "string"}}}),
        json!({"type": "array"}),
        json!({"description": "Anything."}),
    ] {
        assert_eq!(strictness(&tool(with_x(x.clone()))), (false, false), "{x}");
    }
}

#[test]
fn a_bound_that_cannot_be_said_is_described_and_still_enforced() {
    let items =
        json!({"type": "string", "description": "A code.", "minLength": 2, "pattern": "^(?!x)", "format": "uri"});
    let tool = tool(with_x(json!({"type": "array", "items": items, "minItems": 2, "maxItems": 3})));

    let openai = send(Responses, &tool).schema["properties"]["x"].take();
    assert_eq!((&openai["minItems"], &openai["maxItems"]), (&json!(2), &json!(3)));
    assert_eq!(
        openai["items"]["description"],
        "A code. Format: uri. At least 2 characters. Matches the regular expression `^(?!x)`."
    );
    let anthropic = send(Anthropic, &tool).schema["properties"]["x"].take();
    assert_eq!(anthropic["description"], "At least 2 items. At most 3 items.");
    assert_eq!(anthropic["items"]["format"], "uri");
    assert!(tool.check(Arguments::from_text(r#"{"x": ["ab"]}"#)).is_err());
}

#[test]
fn null_stands_for_a_missing_property_only_where_it_means_the_same() {
    let optional =
        |x: Value, effect| register(Definition::new("f", "", json!({"properties": {"x": x}})).with_effect(effect));
    let (plain, nullable) = (json!({"type": "integer", "default": 5}), json!({"type": ["integer", "null"]}));

    let sent = send(Responses, &optional(plain.clone(), Effect::Writes));
    let description = "Default: 5. Optional: null leaves it out.";
    assert_eq!(
        sent.schema["properties"]["x"],
        json!({"anyOf": [{"type": "integer"}, {"type": "null"}], "description": description})
    );
    assert_eq!(strictness(&optional(nullable.clone(), Effect::ReadOnly)), (true, true));
    assert_eq!(strictness(&optional(nullable.clone(), Effect::Idempotent)), (false, true));
    assert_eq!(strictness(&optional(nullable, Effect::Writes)), (false, true));
    assert_eq!(
        strictness(&optional(json!({"type": ["integer", "null"], "default": 5}), Effect::ReadOnly)),
        (false, true)
    );
    assert_eq!(strictness(&optional(plain.clone(), Effect::ReadOnly).strict()), (false, true));
    assert_eq!(strictness(&tool(with_x(plain.clone())).strict()), (true, true));

    let either = json!({"anyOf": [{"type": "object", "properties": {"x": plain}}, with_x(json!({"type": "null"}))]});
    assert_eq!(strictness(&tool(with_x(either))), (false, true));
}

#[test]
fn anthropics_limits_go_to_the_earlier_functions() {
    let strict = |schemas: Vec<Value>| {
        let define = |(index, schema)| Definition::new(format!("f{index}"), "", schema);
        let tools = Anthropic.tools_with(&schemas.into_iter().enumerate().map(define).collect::<Vec<_>>(), true, None);
        assert_eq!(rules::check(Anthropic, &tools, None), Ok(()));
        tools.iter().map(|tool| rules::is_strict(Anthropic, tool)).collect::<Vec<_>>()
    };
    let optional = |count: usize| json!({"properties": (0..count).map(|n| (n.to_string(), json!({"type": "string"}))).collect::<Map<_, _>>()});

    assert_eq!(strict(vec![with_x(json!({"type": "string"})); 21]), [vec![true; 20], vec![false]].concat());
    assert_eq!(strict(vec![with_x(json!({"type": ["string", "null"]})); 17]), [vec![true; 16], vec![false]].concat());
    assert_eq!(strict([20, 5, 4, 1].map(optional).into()), [true, false, true, false]);
}

#[test]
fn what_is_too_large_for_openai_is_not_strict() {
    let nested = |levels| (0..levels).fold(json!({"type": "string"}), |inner, _| with_x(inner));
    let listed = |count| with_x(json!({"enum": (0..count).collect::<Vec<u32>>()}));

    assert_eq!([nested(10), nested(11)].map(|schema| strictness(&tool(schema)).0), [true, false]);
    assert_eq!([listed(1000), listed(1001)].map(|schema| strictness(&tool(schema)).0), [true, false]);
}
