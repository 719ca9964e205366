use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use tokio::time::sleep;
use tower::BoxError;
use tower_toolcall::{
    Definition, Effect, Tool,
    conversation::{Append, ConversationId, ConversationStore, MemoryStore, Query, StoredEntry},
    model::{Conversation, Entry, Message, Prompt},
};
use tower_toolcall_test::ScriptedModel;

pub use crate::{
    approval::fixture::*,
    support::{ms, secs},
};

impl Bank {
    /// A function that takes effect at once, and answers after `time`.
    pub fn slow(&self, name: &'static str, effect: Effect, time: Duration) -> Tool {
        let function = self.function(name, effect);
        let definition = Definition::new(name, "Takes a while.", json!({"type": "object"})).with_effect(effect);
        let service = tower::service_fn(move |call: tower_toolcall::Call| {
            let reply = tower::ServiceExt::oneshot(function.clone(), call.child(call.input().clone()));
            async move {
                let reply = reply.await;
                sleep(time).await;
                reply
            }
        });
        Tool::new(definition, service)
    }
}

/// All the text of a prompt, in order.
pub fn text_of(prompt: &Prompt) -> String {
    let lines = prompt.conversation.messages().into_iter().map(|message| match message {
        Message::User(text) => format!("{text}\n"),
        Message::Model(turn, results) => {
            results.iter().fold(turn.text.clone(), |text, result| text + &result.text() + "\n")
        }
    });
    lines.collect()
}

pub fn last_prompt(model: &ScriptedModel) -> String {
    text_of(model.prompts().last().unwrap())
}

/// What had been stored when the process died, right after the `nth` entry that `is_last`.
pub fn cut_after(conversation: &Conversation, nth: usize, is_last: impl Fn(&Entry) -> bool) -> Conversation {
    let entries = conversation.entries();
    let last = (0..entries.len()).filter(|at| is_last(&entries[*at])).nth(nth).unwrap();
    entries[..=last].iter().map(|entry| serde_json::from_value(json!(entry)).unwrap()).collect()
}

pub fn is_start(entry: &Entry) -> bool {
    matches!(entry, Entry::WriteStarted(_))
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Link {
    #[default]
    Up,
    Down,
    /// Every other append is stored, and then fails.
    LosesReplies,
}

/// One process's connection to a store.
#[derive(Clone)]
pub struct Remote {
    store: MemoryStore,
    state: Arc<Mutex<(Link, bool)>>,
}

impl Remote {
    pub fn to(store: &MemoryStore) -> Self {
        Self { store: store.clone(), state: Arc::default() }
    }

    pub fn set(&self, link: Link) {
        self.state.lock().unwrap().0 = link;
    }

    fn reach(&self) -> Result<&MemoryStore, BoxError> {
        if self.state.lock().unwrap().0 == Link::Down { Err("no route to db.internal".into()) } else { Ok(&self.store) }
    }
}

impl ConversationStore for Remote {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        self.reach()?.read(id, from).await
    }

    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        let is_stored = self.reach()?.append(id, append).await?;
        let (link, is_lost) = &mut *self.state.lock().unwrap();
        *is_lost = !*is_lost;
        if *link == Link::LosesReplies && *is_lost { Err("connection reset".into()) } else { Ok(is_stored) }
    }

    async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
        self.reach()?.lease(id, owner, duration).await
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        self.reach()?.list(query).await
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        self.reach()?.delete(id).await
    }
}
