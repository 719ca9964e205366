//! A bank whose functions keep a record of their calls.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, CallContext, Definition, Effect, ErrorKind, Planner, Tool, Tools,
    agent::{Chat, Run, RunError, Stop},
    conversation::{MemoryStore, Waiting},
    model::{Conversation, Entry},
    plan::{Decision, Rules},
};
use tower_toolcall_test::ScriptedModel;

use crate::plans::fixture::step;

/// `look` reads, `note` writes, and `refund` writes and needs approval. Each gives its arguments back.
///
/// The first call for order 13 times out.
#[derive(Clone, Default)]
pub struct Bank(Arc<Mutex<Vec<(String, Value, CallContext)>>>);

impl Bank {
    pub fn function(&self, name: &'static str, effect: Effect) -> Tool {
        let schema = json!({"type": "object", "required": ["order"], "properties": {
            "order": {"type": "integer"},
            "amount": {"type": "number", "default": 5},
            "memo": {},
        }});
        let calls = self.0.clone();
        Tool::from_fn(Definition::new(name, "Acts on an order.", schema).with_effect(effect), move |given, context| {
            let mut calls = calls.lock().unwrap();
            let fails = effect == Effect::Writes
                && given["order"] == 13
                && calls.iter().all(|(function, earlier, _)| function != name || earlier["order"] != 13);
            calls.push((name.into(), given.clone(), context));
            std::future::ready(if fails { Err(ErrorKind::Timeout.into()) } else { Ok(given) })
        })
    }

    pub fn tools(&self) -> Tools {
        Tools::new()
            .tool(self.function("look", Effect::ReadOnly))
            .tool(self.function("note", Effect::Writes))
            .tool(self.function("refund", Effect::Writes).needs_approval())
    }

    pub fn agent(&self, model: ScriptedModel) -> Agent {
        Agent::new(model, self.tools())
    }

    pub fn planner(&self, model: ScriptedModel, rules: Rules) -> Planner {
        Planner::new(self.agent(model).rules(rules))
    }

    /// Each call as its function and order.
    pub fn ran(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().map(|(name, given, _)| format!("{name} {}", given["order"])).collect()
    }

    pub fn contexts(&self) -> Vec<CallContext> {
        self.0.lock().unwrap().iter().map(|(.., context)| context.clone()).collect()
    }
}

pub fn script() -> ScriptedModel {
    ScriptedModel::new()
}

pub fn store() -> MemoryStore {
    MemoryStore::new()
}

pub fn order(order: impl Into<Value>) -> Value {
    json!({"order": order.into()})
}

pub fn order_from(step: &str) -> Value {
    order(json!({"$from": format!("{step}/order")}))
}

pub fn plan<const N: usize>(steps: [(&str, &str, Value); N]) -> String {
    let steps = steps.map(|(id, function, arguments)| step(id, function, arguments));
    json!({"steps": steps.to_vec()}).to_string()
}

pub const CUSTOMER: &str = "shop/42";

pub fn chat(agent: &Agent, store: &MemoryStore) -> Chat {
    agent.conversation(store, CUSTOMER, "ticket")
}

pub fn planned(planner: &Planner, store: &MemoryStore) -> Chat {
    planner.conversation(store, CUSTOMER, "ticket")
}

/// The calls that `run` stops for, as another process would read them.
pub async fn waits(chat: &Chat, run: Run) -> Vec<Waiting> {
    let error = run.await.unwrap_err();
    assert!(matches!(error.stop(), Stop::Waiting), "{error:?}");
    let waiting = chat.waiting().await.unwrap();
    assert_eq!(waiting.len(), error.waiting().len());
    waiting
}

pub fn approve() -> Decision {
    Decision::approve("support/7")
}

/// Approves all that waits, and prepares to go on.
pub async fn approved(chat: &Chat) -> Run {
    for call in chat.waiting().await.unwrap() {
        chat.decide(&call.ticket, approve()).await.unwrap();
    }
    chat.resume()
}

pub fn kind_of(error: &RunError) -> ErrorKind {
    let Stop::Failed(error) = error.stop() else { panic!("not a failure: {error:?}") };
    error.kind()
}

pub fn codes(conversation: &Conversation) -> Vec<&'static str> {
    crate::agent::fixture::codes(conversation.results())
}

/// All that the loop told the model.
pub fn told(conversation: &Conversation) -> String {
    let entries = conversation.entries().iter();
    entries
        .filter_map(|entry| if let Entry::Feedback(text) = entry { Some(format!("{text}\n")) } else { None })
        .collect()
}
