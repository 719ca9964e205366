//! Runs of a scripted model, and how the cost of a turn grows with their length.

use std::{
    sync::Arc,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use serde_json::json;
use tokio::runtime::Runtime;
use tower::service_fn;
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, Reply, Tool, Tools,
    conversation::{ConversationStore, MemoryStore},
    model::{Prompt, Turn},
    plan::ToolCall,
};

use crate::median_times;

/// How many times each job is timed.
pub const SAMPLES: usize = 11;

/// What the one function of a run does.
pub const EFFECTS: [(&str, Effect); 2] = [("read", Effect::ReadOnly), ("write", Effect::Writes)];

/// An agent whose model makes one new call in each turn, and answers in the last. The model does not read its prompt.
pub fn agent(effect: Effect, turns: usize) -> Agent {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let definition = Definition::new("echo", "Echoes.", schema).with_effect(effect);
    let tools = Tools::new().tool(Tool::from_fn(definition, |arguments, _| async { Ok(arguments) }));
    let asked = Arc::new(AtomicUsize::new(0));
    let model = service_fn(move |_: Call<Prompt>| {
        let turn = match (asked.fetch_add(1, Relaxed) + 1) % turns {
            0 => Turn::text("Done."),
            n => Turn::calls([ToolCall::new(format!("call_{n}"), "echo", format!(r#"{{"n":{n}}}"#))]),
        };
        async { Ok::<_, Error>(Reply::new(turn)) }
    });
    Agent::new(model, tools).max_turns(turns).max_calls(turns)
}

/// Runs a new conversation, in `store` if there is one.
pub fn run(runtime: &Runtime, agent: &Agent, store: Option<&impl ConversationStore>, turns: usize) {
    let run = match store {
        Some(store) => agent.conversation(store, "bench", fastrand::u128(..).to_string()).run("Count."),
        None => agent.run("Count."),
    };
    let answer = runtime.block_on(run.into_future()).expect("the run gave no answer");
    let succeeded = answer.conversation().results().filter(|result| result.envelope.result().is_ok());
    assert_eq!(succeeded.count(), turns - 1);
}

/// The microseconds of one of `turns`.
pub fn micros(time: Duration, turns: usize) -> f64 {
    time.as_secs_f64() * 1e6 / turns as f64
}

/// The microseconds of a turn in a run of 100 turns and in one of 1,000, by the kind of call and where the run is kept.
pub fn growth(runtime: &Runtime) -> Vec<(&'static str, &'static str, [f64; 2])> {
    let mut rows = Vec::new();
    for (call, effect) in EFFECTS {
        for (place, is_stored) in [("the run", false), ("`MemoryStore`", true)] {
            let (short, long) = (agent(effect, 100), agent(effect, 1000));
            let run = |agent, turns| run(runtime, agent, is_stored.then(MemoryStore::new).as_ref(), turns);
            // Ten short runs to a sample, so that both meet the same interruptions.
            let times =
                median_times(SAMPLES, [&mut || (0..10).for_each(|_| run(&short, 100)), &mut || run(&long, 1000)]);
            rows.push((call, place, times.map(|time| micros(time, 1000))));
        }
    }
    rows
}
