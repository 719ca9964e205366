//! What holds for every schema and every input.

use std::collections::HashSet;

use fastrand::Rng;
use jsonschema::Validator;
use serde_json::{Map, Value, json};
use tower_toolcall::{Arguments, Definition, ErrorKind, Repair, RepairKind, Tool};

const KEYS: [&str; 5] = ["city", "max_days", "userId", "a/b~", "é"];
const TEXTS: [&str; 9] = ["", "3", "true", "null", "[1]", "dark_red", "Light Blue", "\"it's\"\\\n", "é😀\u{1}"];

/// A random schema, and arguments that satisfy it.
struct Case {
    rng: Rng,
    tool: Tool,
    validator: Validator,
    valid: Value,
}

fn cases(count: u64) -> impl Iterator<Item = Case> {
    (0..count).map(|seed| {
        let (mut rng, mut definitions) = (Rng::with_seed(seed), Map::new());
        let (mut schema, valid) = object(&mut rng, 3, &mut definitions);
        schema["$defs"] = definitions.into();
        let tool = Tool::from_fn(Definition::new("take", "Takes data.", schema), |_, _| async { Ok(()) });
        let validator = jsonschema::validator_for(tool.definition().parameters()).unwrap();
        assert!(validator.is_valid(&valid), "seed {seed}");
        Case { rng, tool, validator, valid }
    })
}

fn object(rng: &mut Rng, depth: u8, definitions: &mut Map<String, Value>) -> (Value, Value) {
    let (mut properties, mut required, mut value) = (Map::new(), Vec::new(), Map::new());
    for key in rng.choose_multiple(KEYS, 3) {
        let (schema, part) = any(rng, depth, definitions);
        properties.insert(key.into(), schema);
        let is_required = rng.bool();
        required.extend(is_required.then_some(key));
        if is_required || rng.bool() {
            value.insert(key.into(), part);
        }
    }
    let schema =
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": rng.bool()});
    (schema, value.into())
}

fn any(rng: &mut Rng, depth: u8, definitions: &mut Map<String, Value>) -> (Value, Value) {
    if depth == 0 || rng.bool() {
        return scalar(rng);
    }
    let (schema, value) = any(rng, depth - 1, definitions);
    match rng.u8(..8) {
        0 => (json!({"type": "array", "items": schema, "maxItems": 2}), json!(vec![value; rng.usize(..3)])),
        1 => (json!({"type": "array", "prefixItems": [{"type": "boolean"}, schema]}), json!([true, value])),
        2 => (json!({"type": "object", "additionalProperties": schema}), json!({"key": value})),
        3 => (json!({"anyOf": [any(rng, depth - 1, definitions).0, schema]}), value),
        4 => (json!({"allOf": [schema, {"not": {"const": "never"}}]}), value),
        5 => {
            let variant = |tag, data| json!({"type": "object", "properties": {"tag": {"const": tag}, "data": data}, "required": ["tag", "data"]});
            let variants = [variant("first", scalar(rng).0), variant("second", schema)];
            (json!({"oneOf": variants}), json!({"tag": "second", "data": value}))
        }
        6 => {
            let name = definitions.len().to_string();
            definitions.insert(name.clone(), schema);
            (json!({"$ref": format!("#/$defs/{name}")}), value)
        }
        _ => object(rng, depth - 1, definitions),
    }
}

fn scalar(rng: &mut Rng) -> (Value, Value) {
    let text = rng.choice(TEXTS).unwrap();
    match rng.u8(..8) {
        0 => (json!({"type": "integer", "minimum": -5, "maximum": 14}), json!(rng.i8(-5..=14))),
        1 => (json!({"type": "integer"}), if rng.bool() { json!(rng.u64(..)) } else { json!(rng.i64(..)) }),
        2 => (json!({"type": "number"}), json!(f64::from(rng.i8(..)) / 4.0 * 10f64.powi(rng.i32(-1..2) * 30))),
        3 => (json!({"type": "boolean"}), json!(rng.bool())),
        4 => (json!({"type": "string", "maxLength": 12}), json!(text)),
        5 => (json!({"type": ["string", "null"]}), json!(rng.bool().then_some(text))),
        6 => (json!({"enum": TEXTS}), json!(text)),
        _ => (json!({}), json!(text)),
    }
}

/// `value` with some of the mistakes that models make.
fn misspelt(rng: &mut Rng, value: &Value) -> Value {
    match (rng.u8(..16), value) {
        (0, _) => scalar(rng).1,
        (1, _) => Value::Null,
        (2..6, Value::String(text)) => text.to_uppercase().into(),
        (6..9, Value::String(text)) => text.parse().unwrap_or_else(|_| value.clone()),
        (_, Value::String(_)) => value.clone(),
        (2..5, _) => misspelt(rng, value).to_string().into(),
        (_, Value::Array(items)) => items.iter().map(|item| misspelt(rng, item)).collect(),
        (_, Value::Object(object)) => object
            .iter()
            .map(|(key, part)| (if rng.u8(..8) == 0 { key.to_uppercase() } else { key.clone() }, misspelt(rng, part)))
            .collect(),
        _ => value.clone(),
    }
}

/// `text` with a few stretches replaced by pieces of syntax.
fn garbled(rng: &mut Rng, text: &str) -> String {
    const PIECES: [&str; 20] = [
        "", " ", "{", "}", "[", "]", ",", ":", "\"", "'", "\\", "\\ud800", "/*", "/**/", "```", "-", ".0", "e99", "0x",
        "😀",
    ];
    let mut text = text.to_owned();
    for _ in 0..rng.u8(1..3) {
        let start = text.floor_char_boundary(rng.usize(..=text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..3));
        text.replace_range(start..end, rng.choice(PIECES).unwrap());
    }
    text
}

fn as_text_and_value(value: &Value) -> [Arguments; 2] {
    [Arguments::from_text(value.to_string()), value.clone().into()]
}

/// Checks each case's inputs, and hands those that pass to `property`. Gives the kinds of repair that were made.
fn for_all_that_pass(
    inputs: fn(&mut Case) -> Vec<Arguments>,
    property: fn(&Case, &Value) -> bool,
) -> HashSet<RepairKind> {
    let (mut accepted, mut repaired, mut refused, mut kinds) = (0, 0, 0, HashSet::new());
    for mut case in cases(300) {
        for given in inputs(&mut case) {
            match case.tool.check(given.clone()) {
                Ok(checked) => {
                    let schema = case.tool.definition().parameters();
                    assert!(property(&case, checked.as_value().unwrap()), "{given:?} became {checked} under {schema}");
                    *if checked.repairs().is_empty() { &mut accepted } else { &mut repaired } += 1;
                    kinds.extend(checked.repairs().iter().map(Repair::kind));
                }
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::InvalidArguments, "{given:?}");
                    assert!(!error.problems().is_empty(), "{given:?}");
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted.min(repaired).min(refused) >= 100, "{accepted} accepted, {repaired} repaired, {refused} refused");
    kinds
}

fn misspellings(case: &mut Case) -> Vec<Arguments> {
    (0..15).flat_map(|_| as_text_and_value(&misspelt(&mut case.rng, &case.valid))).collect()
}

#[test]
fn valid_arguments_come_out_unchanged() {
    for case in cases(500) {
        for given in as_text_and_value(&case.valid) {
            let schema = case.tool.definition().parameters();
            let checked =
                case.tool.check(given.clone()).unwrap_or_else(|error| panic!("{given:?}, {schema}: {error:?}"));
            assert_eq!((checked.as_value(), checked.repairs()), (Some(&case.valid), &[][..]), "{schema}");
        }
    }
}

#[test]
fn whatever_passes_satisfies_the_schema() {
    use RepairKind::{Empty, FromString, Key, Member, NullLeftOut, ToString};
    let kinds = for_all_that_pass(misspellings, |case, value| case.validator.is_valid(value));
    assert_eq!(kinds, [Empty, FromString, Key, Member, NullLeftOut, ToString].into());
}

#[test]
fn repairing_twice_is_repairing_once() {
    for_all_that_pass(misspellings, |case, once| {
        as_text_and_value(once).into_iter().all(|again| {
            case.tool.check(again).is_ok_and(|twice| twice.as_value() == Some(once) && twice.repairs().is_empty())
        })
    });
}

#[test]
fn garbled_text_is_refused_or_satisfies_the_schema_and_never_panics() {
    let kinds = for_all_that_pass(
        |case| (0..60).map(|_| Arguments::from_text(garbled(&mut case.rng, &case.valid.to_string()))).collect(),
        |case, value| case.validator.is_valid(value),
    );
    assert!(kinds.contains(&RepairKind::Syntax));
}

#[test]
fn every_proper_prefix_is_called_cut_off() {
    for case in cases(150) {
        for text in [case.valid.to_string(), format!("{:#}", case.valid), format!("```json\n{}\n```", case.valid)] {
            for prefix in text.char_indices().skip(1).map(|(end, _)| &text[..end]) {
                let error = case.tool.check(Arguments::from_text(prefix)).expect_err(prefix);
                assert!(error.problems()[0].message().contains("cut off"), "{prefix:?}: {error:?}");
            }
        }
    }
}
