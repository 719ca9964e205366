use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower::{ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call, Definition, Effect, Error, ErrorKind, Reply, Tool, Tools,
    conversation::Compacted,
    model::{Conversation, Entry, Message, Model, Prompt, Turn, Usage},
};
use tower_toolcall_test::ScriptedModel;

pub use crate::conversations::fixture::*;

pub const LIMIT: u64 = 4000;
pub const GIST: &str = "The customer chatted about the weather.";

/// About `bytes` of words, which begin with `label`.
pub fn prose(label: impl std::fmt::Display, bytes: usize) -> String {
    format!("{label}{}", " it rained all day".repeat(bytes / 18))
}

pub fn rows(count: u64) -> Value {
    let rows = (0..count).map(|row| json!({"row": row, "text": prose("Row", 72)}));
    json!({"rows": rows.collect::<Vec<_>>()})
}

/// The bank's functions, and `list`, which gives as many [`rows`] as its order says.
pub fn tools(bank: &Bank) -> Tools {
    let counted = bank.function("list", Effect::ReadOnly);
    let definition = counted.definition().clone();
    let list = service_fn(move |call: Call| {
        let given = counted.clone().oneshot(call.child(call.input().clone()));
        async { Ok::<_, Error>(given.await?.map(|given| rows(given["order"].as_u64().unwrap()))) }
    });
    bank.tools().tool(Tool::new(definition, list))
}

pub fn constant(name: &str, reply: Reply) -> Tool {
    let definition = Definition::new(name, "Gives the same each time.", json!({"type": "object"}));
    Tool::new(
        definition.with_effect(Effect::ReadOnly),
        service_fn(move |_| std::future::ready(Ok::<_, Error>(reply.clone()))),
    )
}

/// A token for each 3 bytes, and 8 for each message.
pub fn tokens_in(prompt: &Prompt) -> u64 {
    let calls = prompt.conversation.calls().map(|call| call.id.len() + call.name.len() + call.arguments.len());
    let functions = prompt.tools.iter().map(|function| json!(function).to_string().len());
    let bytes = prompt.instructions.as_deref().map_or(0, str::len)
        + text_of(prompt).len()
        + calls.chain(functions).sum::<usize>();
    (bytes / 3 + 8 * prompt.conversation.entries().len()) as u64
}

pub fn is_for_a_summary(prompt: &Prompt) -> bool {
    prompt.instructions.as_deref().is_some_and(|text| text.starts_with("You summarise"))
}

/// A model that follows a script, gives [`GIST`] for any summary, and refuses what is over its window.
#[derive(Clone)]
pub struct Windowed {
    pub script: ScriptedModel,
    window: u64,
    /// Those that it refused too.
    prompts: Arc<Mutex<Vec<Prompt>>>,
}

impl Windowed {
    pub fn new(window: u64, script: ScriptedModel) -> Self {
        Self { script, window, prompts: Arc::default() }
    }

    pub fn model(&self) -> impl Model + use<> {
        let this = self.clone();
        service_fn(move |call: Call<Prompt>| {
            let this = this.clone();
            async move {
                let prompt = call.input();
                assert_well_formed(prompt);
                this.prompts.lock().unwrap().push(prompt.clone());
                if tokens_in(prompt) > this.window {
                    return Err(ErrorKind::ContextOverflow.into());
                }
                if is_for_a_summary(prompt) { ScriptedModel::new().turn(costing(GIST, 700)) } else { this.script }
                    .oneshot(call)
                    .await
            }
        })
    }

    pub fn agent(&self, bank: &Bank) -> Agent {
        Agent::new(self.model(), tools(bank)).max_turns(100)
    }

    pub fn limited(&self, bank: &Bank) -> Agent {
        self.agent(bank).context_limit(self.window)
    }

    pub fn refused(&self) -> usize {
        self.prompts.lock().unwrap().iter().filter(|prompt| tokens_in(prompt) > self.window).count()
    }

    /// The text of each request for a summary that it answered.
    pub fn summarised(&self) -> Vec<String> {
        let prompts = self.prompts.lock().unwrap();
        prompts
            .iter()
            .filter(|prompt| is_for_a_summary(prompt) && tokens_in(prompt) <= self.window)
            .map(text_of)
            .collect()
    }

    pub fn last(&self) -> String {
        last_prompt(&self.script)
    }
}

/// It begins and ends in the user's role, and each call's own result follows it.
fn assert_well_formed(prompt: &Prompt) {
    let conversation = &prompt.conversation;
    assert!(matches!(conversation.messages()[0], Message::User(_)));
    assert!(!matches!(conversation.entries(), [.., Entry::Model(_)]));
    assert!(conversation.calls().map(|call| &call.id).eq(conversation.results().map(|result| &result.id)));
}

pub fn costing(text: &str, tokens: u64) -> Turn {
    let mut turn = Turn::text(text);
    turn.usage = Usage::new(tokens, 0);
    turn
}

/// `count` messages with their answers, of about 420 tokens each.
pub fn small_talk(count: usize) -> Conversation {
    let exchange =
        |at| [Entry::User(prose(format!("Question {at}:"), 600).into()), Entry::Model(Turn::text(prose("So", 600)))];
    (0..count).flat_map(exchange).collect()
}

pub fn compactions(conversation: &Conversation) -> Vec<&Compacted> {
    let entries = conversation.entries().iter();
    entries.filter_map(|entry| if let Entry::Compacted(compacted) = entry { Some(compacted) } else { None }).collect()
}

/// The words that follow each `marker` in `text`.
pub fn words_after(marker: &str, text: &str) -> Vec<String> {
    let word = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    text.split(marker).skip(1).map(word).collect()
}

pub fn first_ref(prompt: &Prompt) -> String {
    words_after("with ref ", &text_of(prompt)).remove(0)
}

pub fn names(prompt: &Prompt) -> Vec<&str> {
    prompt.tools.iter().map(Definition::name).collect()
}
