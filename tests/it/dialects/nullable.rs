//! What is sent for OpenAPI 3.0's `"nullable": true`.

use serde_json::{Value, json};
use tower_toolcall::{Definition, Effect, model::Dialect};

use super::{DIALECTS, register, send, strictness, tool, with_x};

fn mcp(definition: Definition) -> Value {
    Dialect::Mcp.tools(&[definition]).remove(0)
}

#[test]
fn every_provider_is_told_that_null_is_allowed() {
    let size = json!({"type": "string", "enum": ["S", "L"]});
    let sent = json!({"anyOf": [size, {"type": "null"}]});
    for mut x in [size.clone(), json!({"$ref": "#/$defs/Size"}), json!({"allOf": [{"$ref": "#/$defs/Size"}]})] {
        x["nullable"] = true.into();
        let mut schema = with_x(x);
        schema["$defs"] = json!({"Size": size});
        for dialect in DIALECTS {
            let form = send(dialect, &tool(schema.clone()));
            assert_eq!((&form.schema["properties"]["x"], form.is_strict), (&sent, true), "{schema}");
        }
        let listed = mcp(Definition::new("f", "", schema.clone()).with_returns(schema));
        assert_eq!(listed["inputSchema"]["properties"]["x"], sent);
        assert_eq!(listed["outputSchema"]["properties"]["x"], sent);
    }
}

#[test]
fn a_model_can_both_clear_a_field_of_a_write_and_leave_it_alone() {
    let update = |x| Definition::new("f", "Updates.", json!({"properties": {"x": x}}));
    let clearable = update(json!({"type": "string", "nullable": true}));
    assert_eq!(strictness(&register(clearable.clone())), (false, true));

    let listed = |definition| mcp(definition)["inputSchema"]["properties"]["x"].take();
    assert_eq!(listed(clearable.clone()), json!({"anyOf": [{"type": "string"}, {"type": "null"}]}));
    assert_eq!(listed(clearable.with_effect(Effect::ReadOnly)), json!({"type": "string"}));
    assert_eq!(listed(update(json!({"type": "string", "nullable": true, "default": null}))), json!({"type": "string"}));
}
