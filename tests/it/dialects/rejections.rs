//! The rules that the other tests rely on do reject.

use serde_json::json;
use tower_toolcall::model::Dialect::{Anthropic, Responses};

use super::{rules, with_x};

#[test]
fn the_rules_reject_what_a_provider_would() {
    let cases = [
        (Responses, json!({"type": "integer", "format": "uint32"}), "format"),
        (Responses, json!({"type": "string", "pattern": "(?=a)"}), "pattern"),
        (Responses, json!({"type": "array"}), "without items"),
        (Responses, json!({"type": "object"}), "open object"),
        (Responses, json!({}), "without a type"),
        (Responses, json!({"$ref": "#/$defs/gone"}), "dangling"),
        (Responses, json!({"type": "number", "exclusiveMinimum": true}), "2020-12"),
        (Anthropic, json!({"type": "integer", "minimum": 1}), "minimum"),
        (Anthropic, json!({"type": "string", "anyOf": [{"type": "string"}]}), "beside"),
    ];
    for (dialect, x, expected) in cases {
        let mut schema = with_x(x);
        schema["additionalProperties"] = false.into();
        let tool = match dialect {
            Anthropic => json!({"name": "f", "input_schema": schema, "strict": true}),
            _ => json!({"type": "function", "name": "f", "parameters": schema}),
        };
        let complaint = rules::check(dialect, &[tool], None).unwrap_err();
        assert!(complaint.contains(expected), "{complaint}");
    }
}
