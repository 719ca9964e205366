//! A process that runs the conversation, the people around it, and the process that follows if it dies.

use std::sync::Arc;

use serde_json::json;
use tokio::{runtime, time::sleep};
use tower_toolcall::{
    Agent, Planner, Source,
    agent::{Answer, Chat, RunError, Stop},
    conversation::{CallEnded, Entry, MemoryStore},
    layer::{IdempotencyLayer, idempotency::Settlement},
    message::UserMessage,
    plan::{Approval, Decision},
};

use super::{
    functions::{SUB_AGENT, registry},
    model,
    rules::{rules, with_rule_on_results},
    scenario::{MESSAGES, Scenario, Text},
    world::{Record, World, word},
};
use crate::support::{ms, secs};

struct Host {
    world: Arc<World>,
    store: MemoryStore,
    records: IdempotencyLayer,
    sent: usize,
}

pub fn run(scenario: &Scenario, secret: &'static str) -> Record {
    let world = Arc::new(World::new(scenario.clone(), secret));
    let records = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("tag")?.to_string()));
    let mut host = Host { world: world.clone(), store: MemoryStore::new(), records, sent: 0 };
    // To drop a runtime ends its tasks wherever they are.
    let process = || runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let has_died = process().block_on(async {
        let death = async {
            world.death.notified().await;
            sleep(ms(1)).await;
        };
        tokio::select! {
            biased;
            () = death => true,
            () = host.converse() => false,
        }
    });
    if has_died {
        process().block_on(async {
            // Its clock starts anew, and has to pass the first one's leases.
            sleep(secs(3600)).await;
            host.converse().await;
        });
    }
    world.record().clone()
}

impl Host {
    async fn converse(&mut self) {
        let chat = self.chat();
        if self.sent > 0 {
            self.attend(&chat, chat.resume().await).await;
        }
        while self.sent < MESSAGES {
            let mut message = UserMessage::new(format!("Request {}.", self.sent));
            if self.world.scenario.untrusted_message == Some(self.sent) {
                self.world.note("an untrusted message");
                message = message.with_untrusted_text(self.world.secret());
            }
            self.sent += 1;
            self.attend(&chat, chat.run(message).await).await;
        }
        self.note_results(chat.transcript().await.unwrap().entries());
    }

    fn chat(&self) -> Chat {
        let (world, scenario) = (&self.world, &self.world.scenario);
        let agent = Agent::new(model::main(world), registry(world, &self.records));
        let agent = agent.rules(rules(world)).max_result_bytes(700);
        let agent = if scenario.is_guarded { agent.guard_untrusted() } else { agent };
        if !scenario.plans {
            return agent.conversation(&self.store, "ada", "chat");
        }
        let planner = Planner::new(agent).max_plans(4);
        let planner = if scenario.has_rules { with_rule_on_results(world, planner) } else { planner };
        planner.conversation(&self.store, "ada", "chat")
    }

    /// Decides what waits, unless the user writes again first, and settles what is in doubt.
    async fn attend(&self, chat: &Chat, mut ended: Result<Answer, RunError>) {
        let world = &self.world;
        while ended.as_ref().is_err_and(|error| matches!(error.stop(), Stop::Waiting)) {
            if world.next_rng("patience".into()).f32() < 0.1 {
                break;
            }
            for waiting in chat.waiting().await.unwrap() {
                // One that is decided already is refused.
                let _ = chat.decide(&waiting.ticket, self.decision(&waiting.call)).await;
            }
            ended = chat.resume().await;
        }
        sleep(secs(60)).await;
        for write in chat.unknown_writes().await.unwrap() {
            let Some(function) = world.scenario.functions.iter().find(|it| it.name == write.function) else { continue };
            if world.next_rng("settling".into()).bool() {
                let read = if function.text == Text::Marked { world.secret() } else { "" };
                let found = word(&mut world.rng((model::without_job_ids(&write.arguments.to_string()), read)));
                if chat.settle(&write.id, "bo", Settlement::Happened(json!({"word": found}))).await.is_ok() {
                    world.note("a person settles");
                }
            }
        }
    }

    /// The verdict goes by the call's id. The rest repeats what the person was shown.
    fn decision(&self, call: &Approval) -> Decision {
        match self.world.rng(&call.id).u8(..10) {
            0 | 1 => {
                self.world.note("a person denies");
                Decision::deny("bo", model::without_job_ids(&format!("Not with {}.", call.arguments)))
            }
            2 | 3 => {
                self.world.note("a person edits");
                let mut arguments = call.arguments.clone();
                arguments["to"] = "bo".into();
                Decision::edit("bo", arguments)
            }
            _ => Decision::approve("bo"),
        }
    }

    fn note_results(&self, entries: &[Entry]) {
        let (mut record, mut round) = (self.world.record(), 0);
        for entry in entries {
            match entry {
                Entry::Model(turn) => round = turn.model.as_ref().map_or(round, |name| name.parse().unwrap()),
                Entry::Result(result) | Entry::CallEnded(CallEnded { result, .. }) => {
                    if result.envelope.result().is_ok_and(|reply| matches!(reply.source(), Source::Stale { .. })) {
                        record.rounds[round].features.insert("a stale answer");
                    }
                    if result.name == SUB_AGENT {
                        let status = result.envelope.result().map_or_else(|error| error.kind().code(), |_| "OK");
                        record.rounds[round].sub_agents.insert((result.id.clone(), status));
                    }
                }
                _ => {}
            }
        }
    }
}
