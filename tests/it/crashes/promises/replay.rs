//! A new process that folds the stored entries has the state that the live one had.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::time::timeout;
use tower::service_fn;
use tower_toolcall::{
    Call, Error, Reply,
    agent::Chat,
    conversation::{ConversationStore, MemoryStore},
    model::{Prompt, Turn},
};

use super::prompts::{answered, shown};
use crate::{
    crashes::{
        cluster::Process,
        people::Report,
        store::Remote,
        worker::{Worker, agent},
        world::World,
    },
    support::{first_append, ms, secs},
};

/// Folding is slow, so each scenario tries one of its prompts and one of its reports.
pub fn check(world: &World) {
    let (prompt, report) = {
        let record = world.record();
        let prompts: Vec<_> = answered(&record).map(|(place, asked)| (place, asked.clone())).collect();
        let reports: Vec<_> = record.reports.iter().filter(|it| !it.conversation.entries().is_empty()).collect();
        (fastrand::choice(prompts), fastrand::choice(reports).cloned())
    };
    if let Some((place, live)) = prompt {
        let parts = |prompt: &Prompt| (shown(prompt), prompt.instructions.clone(), prompt.tools.len());
        let is_same = around(live.at).any(|at| {
            let sent = replay(world, place, at, async |_, chat, sent| {
                // Nobody gives this process a turn, so it would wait for ever if it called a function first.
                let _ = timeout(secs(60), chat.resume()).await;
                sent.get().map(parts)
            });
            sent == Some(parts(&live.prompt))
        });
        world.ensure(is_same, "a new process would send another prompt");
    }
    if let Some(live) = report {
        let parts = |report: &Report| (serde_json::to_value(&report.conversation).unwrap(), report.summary.clone());
        let is_same = around(live.at).any(|at| {
            let stored = replay(world, live.conversation.entries().len(), at, async |worker, chat, _| {
                // A run that can do nothing reports the state as it finds it.
                worker.agent.shutdown().await;
                Report::of(&chat.resume().await, at)
            });
            parts(&stored) == parts(&live)
        });
        world.ensure(is_same, "a run's transcript, steps, usage or waiting calls were not the stored ones");
    }
}

/// Two runtimes' clocks differ by part of a millisecond, which decides whether a request expires just then.
fn around(time: Duration) -> impl Iterator<Item = Duration> {
    [time, time.saturating_sub(ms(1)), time + ms(1)].into_iter()
}

/// Gives `look` a new process at the time `at`, whose store has the first `length` entries and whose model only listens.
fn replay<T>(
    world: &World,
    length: usize,
    at: Duration,
    look: impl AsyncFnOnce(&Worker, Chat, &OnceLock<Prompt>) -> T,
) -> T {
    let entries: Vec<_> = world.record().journal.iter().take(length).map(|line| line.json.clone()).collect();
    let (store, sent) = (MemoryStore::new(), Arc::new(OnceLock::new()));
    let heard = sent.clone();
    let model = service_fn(move |call: Call<Prompt>| {
        heard.get_or_init(|| call.into_input());
        async { Err::<Reply<Turn>, _>(Error::rejected("That will do.")) }
    });
    world.runtime_at(at).block_on(async {
        let process = Process::new(world, at);
        let worker = Worker { agent: agent(&process, model), store: Remote(process.clone()), process };
        let chat = worker.chat_in(&store);
        let append = first_append(&entries);
        store.append(chat.id(), append).await.unwrap();
        look(&worker, chat, &sent).await
    })
}
