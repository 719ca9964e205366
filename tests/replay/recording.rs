use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Call, Definition, Error, Reply, Tool, Tools};

#[derive(Deserialize)]
pub struct Described {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Value,
    returns: Option<Value>,
}

/// Each call that ran, as `{"name", "arguments"}`.
pub type Ran = Arc<Mutex<Vec<Value>>>;

/// Functions that do nothing but record what they received.
pub fn register(described: Vec<Described>) -> Result<(Tools, Ran)> {
    let (mut tools, ran) = (Tools::new(), Ran::default());
    for Described { name, description, parameters, returns } in described {
        let definition = Definition::new(&name, description, parameters);
        let ran = ran.clone();
        let record = tower::service_fn(move |call: Call| {
            ran.lock().expect("no holder panics").push(json!({"name": name, "arguments": call.input().as_value()}));
            async { Ok::<_, Error>(Reply::new(Value::Null)) }
        });
        tools.try_insert(Tool::try_new(returns.into_iter().fold(definition, Definition::with_returns), record)?)?;
    }
    Ok((tools, ran))
}
