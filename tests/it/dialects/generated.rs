//! Properties of generated schemas, which have no bounds.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use tower_toolcall::{Arguments, RepairKind};

use super::{DIALECTS, send, tool};

fn object(rng: &mut Rng, depth: u8) -> Value {
    let mut schema = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let mut required = Vec::new();
    for name in ["a", "b", "c"] {
        if rng.bool() {
            schema["properties"][name] = any(rng, depth);
            required.extend(rng.bool().then_some(name));
        }
    }
    schema["required"] = required.into();
    schema
}

fn any(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 6 } else { 13 }) {
        0 => json!({"type": "string"}),
        1 => json!({"type": "integer", "default": 1}),
        2 => json!({"type": ["boolean", "null"]}),
        3 => json!({"enum": ["x", 2, null]}),
        4 => json!({"type": ["string", "null"], "const": "y"}),
        5 => json!({"$ref": "#/$defs/list", "description": "A list."}),
        6 => json!({"type": "array", "items": any(rng, depth - 1)}),
        7 => json!({"anyOf": [any(rng, depth - 1), any(rng, depth - 1)]}),
        8 => json!({"oneOf": [any(rng, depth - 1), any(rng, depth - 1)]}),
        9 => json!({"allOf": [any(rng, depth - 1), {"type": ["object", "string", "null"]}]}),
        _ => object(rng, depth - 1),
    }
}

/// What a model held to `schema` might write.
fn write(rng: &mut Rng, schema: &Value, root: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return write(rng, root.pointer(&reference[1..]).unwrap(), root);
    }
    if let Some(branch) = schema["anyOf"].as_array().and_then(|branches| rng.choice(branches)) {
        return write(rng, branch, root);
    }
    if let Some(member) = schema["enum"].as_array().and_then(|members| rng.choice(members)) {
        return member.clone();
    }
    match schema["type"].as_str().unwrap() {
        "string" => "text".into(),
        "integer" => rng.i8(..).into(),
        "boolean" => rng.bool().into(),
        "array" => (0..rng.u8(..3)).map(|_| write(rng, &schema["items"], root)).collect(),
        "object" => {
            let mut written = Map::new();
            for (name, property) in schema["properties"].as_object().unwrap() {
                if schema["required"].as_array().unwrap().contains(&json!(name)) || rng.bool() {
                    written.insert(name.clone(), write(rng, property, root));
                }
            }
            written.into()
        }
        _ => Value::Null,
    }
}

#[test]
fn what_fits_the_strict_form_passes_the_check_with_only_nulls_dropped() {
    let (mut checked, mut dropped) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut schema = object(rng, 3);
        schema["$defs"] = json!({"list": {"type": "object", "properties": {"next": {"$ref": "#/$defs/list"}}}});
        let tool = tool(schema.clone());
        for sent in DIALECTS[1..].iter().map(|dialect| send(*dialect, &tool)).filter(|sent| sent.is_strict) {
            let validator = jsonschema::validator_for(&sent.schema).unwrap();
            for _ in 0..8 {
                let value = write(rng, &sent.schema, &sent.schema);
                assert!(validator.is_valid(&value));
                let arguments = tool.check(Arguments::from_text(value.to_string()));
                let arguments = arguments.unwrap_or_else(|error| panic!("{value} for {schema}: {error:?}"));
                let only_nulls = arguments.repairs().iter().all(|repair| repair.kind() == RepairKind::NullLeftOut);
                assert!(only_nulls, "{value} for {schema}");
                checked += 1;
                dropped += arguments.repairs().len();
            }
        }
    }
    assert!(checked > 2000 && dropped > 200, "{checked} checked, {dropped} dropped");
}
