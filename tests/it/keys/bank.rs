//! An account with keyed writes, and each way in which a call can reach it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::body::{Body, to_bytes};
use http::Request;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Caller, Definition, Effect, Envelope, Error, Invocation, Tool, Tools,
    layer::IdempotencyLayer,
    plan::{Dispatcher, Executor, Plan, Rules, ToolCall, ValidatePlanLayer},
};

/// It starts with 100 cents. `pay` and `mail` give the number of their write, and `quote` gives its arguments.
#[derive(Clone, Default)]
pub struct Bank {
    writes: Arc<Mutex<Vec<(&'static str, u64)>>>,
    is_locked: Arc<AtomicBool>,
}

#[derive(Deserialize)]
pub struct Payment {
    pub cents: u64,
}

impl Bank {
    pub fn writes(&self) -> Vec<(&'static str, u64)> {
        self.writes.lock().unwrap().clone()
    }

    pub fn covers(&self, cents: u64) -> bool {
        self.writes().iter().map(|(_, paid)| paid).sum::<u64>() + cents <= 100
    }

    pub fn lock(&self) {
        self.is_locked.store(true, SeqCst);
    }

    pub fn is_locked(&self) -> bool {
        self.is_locked.load(SeqCst)
    }

    pub fn tools(&self, layer: IdempotencyLayer) -> Tools {
        let schema = json!({"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]});
        let write = |name: &'static str| {
            let writes = self.writes.clone();
            Tool::from_fn(Definition::new(name, "Writes.", schema.clone()), move |arguments, _| {
                let mut writes = writes.lock().unwrap();
                writes.push((name, arguments["cents"].as_u64().unwrap()));
                std::future::ready(Ok(writes.len()))
            })
        };
        let quote = Definition::new("quote", "Reads.", schema.clone()).with_effect(Effect::ReadOnly);
        let quote = Tool::from_fn(quote, |arguments, _| async { Ok(arguments) });
        Tools::new().tool(write("pay")).tool(write("mail")).tool(quote).layer(layer)
    }
}

pub fn step(id: &str, function: &str, cents: impl Into<Value>) -> Value {
    json!({"id": id, "function": function, "arguments": {"cents": cents.into()}})
}

#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Call,
    Turn,
    Plan,
    /// The amount comes from another step, so it is known only once the plan runs.
    LateStep,
    HttpCall,
    HttpPlan,
    HttpLateStep,
}

pub const ENTRIES: [Entry; 7] =
    [Entry::Call, Entry::Turn, Entry::Plan, Entry::LateStep, Entry::HttpCall, Entry::HttpPlan, Entry::HttpLateStep];

/// Functions and rules, called by one caller. An outcome is given as its data, or as its error's code.
pub struct Desk {
    pub tools: Tools,
    pub rules: Rules,
}

impl Desk {
    pub async fn pay(&self, entry: Entry, key: &str, cents: u64) -> String {
        let arguments = json!({"cents": cents});
        let steps = match entry {
            Entry::Call => {
                let call = keyed(Invocation::new("pay", arguments), key);
                return told(&json!(Envelope::from(self.dispatcher().oneshot(call).await)));
            }
            Entry::HttpCall => return told(&self.post("/pay", key, arguments).await),
            Entry::Turn | Entry::Plan | Entry::HttpPlan => vec![step("p", "pay", cents)],
            Entry::LateStep | Entry::HttpLateStep => {
                vec![step("q", "quote", cents), step("p", "pay", json!({"$from": "q/cents"}))]
            }
        };
        self.run(entry, key, &steps).await.pop().unwrap()
    }

    /// The outcome of each step, or the one code of a plan that was refused.
    pub async fn run(&self, entry: Entry, key: &str, steps: &[Value]) -> Vec<String> {
        let plan = json!({"steps": steps});
        let envelope = match entry {
            Entry::Turn => {
                let text = |part: &Value| part.as_str().map_or_else(|| part.to_string(), str::to_owned);
                let call =
                    |step: &Value| ToolCall::new(text(&step["id"]), text(&step["function"]), text(&step["arguments"]));
                let results = self.dispatcher().dispatch(keyed(steps.iter().map(call).collect(), key)).await;
                return results.iter().map(|result| told(&json!(result.envelope))).collect();
            }
            Entry::HttpPlan | Entry::HttpLateStep => self.post("/plans/run", key, plan).await,
            _ => {
                let plan: Plan = plan.to_string().parse().unwrap();
                let result = self.checks().layer(Executor::new()).oneshot(keyed(plan, key)).await;
                result.map_or_else(
                    |error: Error| json!(Envelope::from(Err(error))),
                    |reply| json!({"data": reply.data()}),
                )
            }
        };
        let Some(steps) = envelope["data"]["steps"].as_array() else { return vec![told(&envelope)] };
        steps.iter().map(|step| told(&step["result"])).collect()
    }

    fn dispatcher(&self) -> Dispatcher {
        Dispatcher::new(self.tools.clone()).rules(self.rules.clone())
    }

    fn checks(&self) -> ValidatePlanLayer {
        ValidatePlanLayer::new(self.tools.clone()).rules(self.rules.clone())
    }

    async fn post(&self, path: &str, key: &str, body: Value) -> Value {
        let request = Request::post(path).header("content-type", "application/json").header("idempotency-key", key);
        let request = request.extension(Caller::from("ada")).body(body.to_string()).unwrap();
        let service = self.dispatcher().into_http().plans(self.checks().layer(Executor::new()));
        let body = service.oneshot(request).await.unwrap().into_body();
        serde_json::from_slice(&to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap()
    }
}

fn keyed<T>(input: T, key: &str) -> Call<T> {
    Call::new(input).with_caller("ada").with_idempotency_key(key)
}

fn told(envelope: &Value) -> String {
    envelope["error"]["code"].as_str().map_or_else(|| envelope["data"].to_string(), str::to_owned)
}
