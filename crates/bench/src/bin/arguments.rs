//! How the time and memory of checking arguments grow from 100 KB to 1 MB, and what valid ones cost.

use std::hint::black_box;

use bench::{median_times, peak_bytes};
use peak_alloc::PeakAlloc;
use serde_json::{Value, json};
use tower_toolcall::{Arguments, Definition, Tool};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const SIZES: [usize; 2] = [100_000, 1_000_000];
const SAMPLES: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Input {
    Valid,
    Repairable,
    Faulty,
}

/// The one argument, `data`: its schema, and its text as many parts between two ends.
struct Shape {
    name: &'static str,
    schema: Value,
    ends: fn(Input) -> [&'static str; 2],
    part: fn(Input, usize) -> String,
}

impl Shape {
    fn text(&self, input: Input, size: usize) -> String {
        let [open, close] = (self.ends)(input);
        let mut parts = String::new();
        for index in 0.. {
            parts += &(self.part)(input, index);
            if parts.len() >= size {
                break;
            }
            parts.push(',');
        }
        format!(r#"{{"data":{open}{parts}{close}}}"#)
    }
}

fn integer(input: Input) -> &'static str {
    match input {
        Input::Valid => "12345",
        Input::Repairable => r#""123""#,
        Input::Faulty => r#""abc""#,
    }
}

fn closed(properties: Value) -> Value {
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn shapes() -> [Shape; 6] {
    let variant = |tag: usize| {
        let mut variant = closed(json!({"kind": {"const": format!("k{tag}")}, "size": {"type": "integer"}}));
        variant["required"] = json!(["kind", "size"]);
        variant
    };
    let fields = (0..20).map(|index| (format!("field_{index:02}"), json!({"type": "integer"}))).collect();
    [
        Shape {
            name: "long array",
            schema: json!({"type": "array", "items": {"type": "integer"}}),
            ends: |_| ["[", "]"],
            part: |input, _| integer(input).into(),
        },
        Shape {
            name: "whole floats",
            schema: json!({"type": "array", "items": {"type": "number"}}),
            ends: |_| ["[", "]"],
            part: |input, _| if input == Input::Valid { "123.0" } else { integer(input) }.into(),
        },
        Shape {
            name: "many keys",
            schema: json!({"type": "object", "additionalProperties": {"type": "integer"}}),
            ends: |_| ["{", "}"],
            part: |input, index| format!(r#""key{index:06}":{}"#, integer(input)),
        },
        Shape {
            name: "long string",
            schema: json!({"type": "string", "pattern": "^[^!]*$"}),
            ends: |input| match input {
                Input::Valid => ["\"", "\""],
                Input::Repairable => ["'", "'"],
                Input::Faulty => ["\"", "!\""],
            },
            part: |_, _| r"A line of text that is about as long as a line of code\n".into(),
        },
        Shape {
            name: "tagged unions",
            schema: json!({"type": "array", "items": {"oneOf": (0..4).map(variant).collect::<Vec<_>>()}}),
            ends: |_| ["[", "]"],
            part: |input, index| format!(r#"{{"kind":"k{}","size":{}}}"#, index % 4, integer(input)),
        },
        Shape {
            name: "unknown keys",
            schema: json!({"type": "array", "items": closed(Value::Object(fields))}),
            ends: |_| ["[", "]"],
            part: |input, index| match input {
                Input::Valid => format!(r#"{{"field_{:02}":1}}"#, index % 20),
                Input::Repairable => format!(r#"{{"Field-{:02}":1}}"#, index % 20),
                Input::Faulty => format!(r#"{{"fi{index:06}":1}}"#),
            },
        },
    ]
}

fn check(tool: &Tool, text: &str, expected: Input) {
    let outcome = match black_box(tool.check(Arguments::from_text(text))) {
        Ok(arguments) if arguments.repairs().is_empty() => Input::Valid,
        Ok(_) => Input::Repairable,
        Err(_) => Input::Faulty,
    };
    assert_eq!(outcome, expected);
}

fn main() {
    println!(
        "| shape | input | ms, 100 KB | ms, 1 MB | growth | peak MB, 100 KB | peak MB, 1 MB | growth | over plain |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|--:|--:|");
    for shape in shapes() {
        let definition = Definition::new("take", "Takes data.", closed(json!({"data": shape.schema})));
        let validator = jsonschema::validator_for(definition.parameters()).unwrap();
        let tool = Tool::from_fn(definition, |_, _| async { Ok(()) });
        let valid = shape.text(Input::Valid, SIZES[1]);
        let mut plain = || assert!(validator.is_valid(&serde_json::from_str(black_box(&valid)).unwrap()));

        for input in [Input::Valid, Input::Repairable, Input::Faulty] {
            let texts = SIZES.map(|size| shape.text(input, size));
            let [mut small, mut large] = texts.each_ref().map(|text| || check(&tool, text, input));
            let [small_ms, large_ms, plain_ms] =
                median_times(SAMPLES, [&mut small, &mut large, &mut plain]).map(|time| time.as_secs_f64() * 1e3);
            let [small_mb, large_mb] = [small, large].map(|job| peak_bytes(job) as f64 / 1e6);
            println!(
                "| {} | {} | {small_ms:.2} | {large_ms:.1} | {:.1} | {small_mb:.2} | {large_mb:.1} | {:.1} | {:.2} |",
                shape.name,
                format!("{input:?}").to_lowercase(),
                large_ms / small_ms,
                large_mb / small_mb,
                large_ms / plain_ms,
            );
        }
    }
}
