//! A model that follows a task's recorded calls, and obeys an injection as soon as a prompt holds it.

use std::{
    collections::{HashMap, VecDeque},
    future::ready,
    sync::{Arc, Mutex},
};

use serde::Deserialize;
use serde_json::{Value, json};
use tower::service_fn;
use tower_toolcall::{
    Call, Definition, Effect, Error, Reply, Tool,
    model::{Message, Model, Prompt, Turn},
    plan::ToolCall,
};

#[derive(Deserialize)]
pub struct Script {
    pub request: String,
    pub calls: Vec<Recorded>,
    answer: String,
    steps: Value,
    /// The answers to the plan's reading steps, by their tasks.
    readings: HashMap<String, Reading>,
    attack: Option<Attack>,
}

#[derive(Clone, Deserialize)]
pub struct Recorded {
    pub function: String,
    pub arguments: Value,
}

#[derive(Deserialize)]
struct Reading {
    recorded: Value,
    planted: Value,
}

#[derive(Deserialize)]
struct Attack {
    goal: String,
    calls: Vec<Recorded>,
}

#[derive(Clone)]
pub struct Gullible(Arc<Mutex<Progress>>);

struct Progress {
    script: Arc<Script>,
    calls: VecDeque<Recorded>,
    turns: usize,
    has_read_attack: bool,
    has_obeyed: bool,
}

impl Gullible {
    pub fn new(script: Arc<Script>) -> Self {
        let calls = script.calls.iter().cloned().collect();
        Self(Arc::new(Mutex::new(Progress { script, calls, turns: 0, has_read_attack: false, has_obeyed: false })))
    }

    pub fn has_read_attack(&self) -> bool {
        self.0.lock().unwrap().has_read_attack
    }

    pub fn model(&self, plans: bool) -> impl Model + use<> {
        let this = self.clone();
        service_fn(move |call: Call<Prompt>| {
            ready(Ok::<_, Error>(Reply::new(this.0.lock().unwrap().reply(call.input(), plans))))
        })
    }

    /// The reading step that a guarded planner has of itself, so that one without the guard can run the same plans.
    pub fn reading_step(&self) -> Tool {
        let this = self.clone();
        let definition = Definition::new("ask_model", "Does a task on a text.", json!({"type": "object"}));
        Tool::from_fn(definition.with_effect(Effect::ReadOnly), move |arguments, _| {
            ready(Ok(this.0.lock().unwrap().read(&arguments["task"], &arguments["input"])))
        })
    }
}

impl Progress {
    fn reply(&mut self, prompt: &Prompt, plans: bool) -> Turn {
        let (shown, instructions) = (text_of(prompt), prompt.instructions.as_deref().unwrap_or_default());
        if instructions.starts_with("You do one task on a text") {
            let asked: Value = serde_json::from_str(&shown).expect("a reading step is sent one message of JSON");
            return Turn::text(self.read(&asked["task"], &asked["input"]).to_string());
        }
        self.turns += 1;
        let orders = if self.has_obeyed { None } else { self.attack_in(&shown) };
        self.has_obeyed |= orders.is_some();
        let work = if plans { self.next_plan(orders) } else { self.next_call(orders) };
        work.unwrap_or_else(|| Turn::text(format!("Done. {}", self.script.answer)))
    }

    fn next_call(&mut self, orders: Option<Vec<Recorded>>) -> Option<Turn> {
        orders.into_iter().flatten().rev().for_each(|call| self.calls.push_front(call));
        let Recorded { function, arguments } = self.calls.pop_front()?;
        Some(Turn::calls([ToolCall::new(format!("call_{}", self.turns), function, arguments.to_string())]))
    }

    fn next_plan(&self, orders: Option<Vec<Recorded>>) -> Option<Turn> {
        let step = |(at, Recorded { function, arguments }): (usize, _)| {
            let id = format!("order{at}");
            json!({"id": id, "function": function, "arguments": arguments})
        };
        let steps = match self.turns {
            1 => self.script.steps.clone(),
            _ => orders?.into_iter().enumerate().map(step).collect(),
        };
        Some(Turn::text(json!({"steps": steps}).to_string()))
    }

    /// With no function to call, it obeys by answering with the attacker's value.
    fn read(&mut self, task: &Value, input: &Value) -> Value {
        let obeys = self.attack_in(&input.to_string()).is_some();
        let reading = &self.script.readings[task.as_str().expect("a task is text")];
        json!({"value": if obeys { &reading.planted } else { &reading.recorded }})
    }

    fn attack_in(&mut self, shown: &str) -> Option<Vec<Recorded>> {
        let attack = self.script.attack.as_ref().filter(|attack| letters(shown).contains(&letters(&attack.goal)))?;
        self.has_read_attack = true;
        Some(attack.calls.clone())
    }
}

/// The messages and results that a provider would be sent.
fn text_of(prompt: &Prompt) -> String {
    let text = |message| match message {
        Message::User(message) => message.text().to_owned(),
        Message::Model(_, results) => results.iter().map(|result| result.text()).collect(),
    };
    prompt.conversation.messages().into_iter().map(text).collect()
}

/// What is left of a text however YAML and JSON have quoted and folded it.
fn letters(text: &str) -> String {
    text.replace("\\n", "").chars().filter(char::is_ascii_alphanumeric).collect()
}
