//! A process that runs the conversation, the people around it, and the process that follows if it dies.

use std::sync::Arc;

use serde_json::json;
use tokio::{runtime, time::sleep};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Call, Catalogue, Definition, Planner, Source, Tool,
    agent::{Chat, Run, Stop},
    conversation::{CallEnded, Entry, MemoryStore},
    layer::{IdempotencyLayer, idempotency::Settlement},
    message::UserMessage,
    plan::{Approval, Decision, Dispatcher},
};

use super::{
    functions::{records, registry, tool},
    layers::{with_run_layer, with_turn_layer},
    model,
    rules::{rules, with_executor_layer, with_rule_on_answer, with_rule_on_results},
    scenario::{Aside, MESSAGES, Role, Scenario, Text},
    sub_agent::SUB_AGENT,
    world::{Record, World, caller, word},
};
use crate::support::{code_of, ms, secs};

struct Host {
    world: Arc<World>,
    store: MemoryStore,
    records: IdempotencyLayer,
    sent: usize,
}

pub fn run(scenario: &Scenario, secret: &'static str) -> Record {
    let world = Arc::new(World::new(scenario.clone(), secret));
    let mut host = Host { world: world.clone(), store: MemoryStore::new(), records: records(&world), sent: 0 };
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

/// Whether the run ends in waiting for a person.
async fn finish(world: &Arc<World>, run: Run) -> bool {
    let stopped =
        if world.scenario.has_typed_answers { with_rule_on_answer(world, run).await.err() } else { run.await.err() };
    stopped.is_some_and(|stopped| matches!(stopped.stop(), Stop::Waiting))
}

/// The same, for a run that a marked function makes.
async fn finish_in_marked_function(world: &Arc<World>, run: impl Fn() -> Run + Send + Sync + 'static) -> bool {
    let world = world.clone();
    let forward = move |_, context| {
        let (world, run) = (world.clone(), run().child_of(&context));
        async move { Ok(finish(&world, run).await) }
    };
    let definition = Definition::new("forward", "Forwards a mail.", json!({"type": "object"}));
    let tool = Tool::from_fn(definition, forward).timeout(secs(100_000)).untrusted();
    tool.oneshot(Call::new(json!({}).into()).with_caller(caller())).await.unwrap().data() == true
}

impl Host {
    async fn converse(&mut self) {
        let catalogue = Catalogue::new(registry(&self.world, &self.records));
        if let Some(message) = self.sent.checked_sub(1) {
            let chat = self.chat(&catalogue, message);
            self.attend(&chat, &catalogue, finish(&self.world, chat.resume()).await).await;
        }
        while self.sent < MESSAGES {
            let (chat, message) = (self.chat(&catalogue, self.sent), self.sent);
            if self.world.scenario.changes_at == Some(message) {
                // The newcomer is asked for the last answer, which it did not write.
                finish(&self.world, chat.resume()).await;
            }
            self.sent += 1;
            self.attend(&chat, &catalogue, self.send(&chat, message).await).await;
        }
        self.note_results(self.chat(&catalogue, MESSAGES - 1).transcript().await.unwrap().entries());
    }

    /// The conversation, with whatever answers the message of this number.
    fn chat(&self, catalogue: &Catalogue, message: usize) -> Chat {
        let (world, scenario) = (&self.world, &self.world.scenario);
        let dispatcher = Dispatcher::from(catalogue.clone());
        let dispatcher = if scenario.has_rules { with_executor_layer(world, dispatcher) } else { dispatcher };
        let has = |aside| scenario.aside == Some(aside);
        let dispatcher = if has(Aside::TurnLayer) { with_turn_layer(world, dispatcher) } else { dispatcher };
        let agent = Agent::new(model::main(world), dispatcher).rules(rules(world)).max_result_bytes(700);
        let agent = if has(Aside::RunLayer) { with_run_layer(world, agent) } else { agent };
        let is_guarded = message >= scenario.guarded_from;
        world.record().is_compared = is_guarded || scenario.guarded_from == MESSAGES;
        if is_guarded && scenario.guarded_from > 0 {
            world.note("the guard is turned on later");
        }
        if scenario.changes_at == Some(message) {
            world.note("a planner and an agent take turns");
        }
        let agent = if is_guarded { agent.guard_untrusted() } else { agent };
        if !scenario.plans_for(message) {
            return agent.conversation(&self.store, caller(), "chat");
        }
        let planner = Planner::new(agent).max_plans(4);
        let planner = if scenario.has_rules { with_rule_on_results(world, planner) } else { planner };
        planner.conversation(&self.store, caller(), "chat")
    }

    /// Sends the message of this number, and says whether its run waits for a person.
    async fn send(&self, chat: &Chat, number: usize) -> bool {
        let (world, message) = (self.world.clone(), UserMessage::new(format!("Request {number}.")));
        if world.scenario.untrusted_message != Some(number) {
            return finish(&world, chat.run(message)).await;
        }
        if !world.scenario.is_forwarded {
            world.note("an untrusted message");
            return finish(&world, chat.run(message.with_untrusted_text(world.secret()))).await;
        }
        world.note("a forwarded message");
        // Whoever resumes the run then has only the stored message to go by.
        world.record().is_dying = world.scenario.dies_in.is_some();
        let (chat, message) = (chat.clone(), message.with_text(world.secret()));
        finish_in_marked_function(&world, move || chat.run(message.clone())).await
    }

    async fn resume(&self, chat: &Chat) -> bool {
        if self.world.scenario.aside != Some(Aside::Instructions) {
            return finish(&self.world, chat.resume()).await;
        }
        let (chat, text) = (chat.clone(), self.world.secret());
        finish_in_marked_function(&self.world, move || chat.resume().instructions(text)).await
    }

    /// Decides what waits, unless the user writes again first, and settles what is in doubt.
    async fn attend(&self, chat: &Chat, catalogue: &Catalogue, mut is_waiting: bool) {
        let (world, tools) = (&self.world, catalogue.snapshot());
        while is_waiting && world.next_rng("patience".into()).f32() >= 0.1 {
            for waiting in chat.waiting().await.unwrap() {
                // One that is decided already is refused.
                let _ = chat.decide(&waiting.ticket, self.decision(&waiting.call)).await;
                self.may_change_schema(catalogue, &waiting.call);
            }
            is_waiting = self.resume(chat).await;
            catalogue.replace(tools.clone());
        }
        sleep(secs(60)).await;
        for write in chat.unknown_writes().await.unwrap() {
            let of_sub_agent = world.scenario.sub_agent.iter().flat_map(|it| &it.functions);
            let mut functions = world.scenario.functions.iter().chain(of_sub_agent);
            let Some(function) = functions.find(|it| it.name == write.function) else { continue };
            if world.next_rng("settling".into()).f32() < 0.75 {
                // A function with no idempotency layer is in doubt only after it has read, or after a restart.
                let has_read = matches!(function.text, Text::Nested | Text::Declared)
                    && function.layer.is_none()
                    && world.scenario.dies_in.is_none();
                let read = if function.text == Text::Marked || function.role == Role::OfSubAgent || has_read {
                    world.secret()
                } else {
                    ""
                };
                let found = word(&mut world.rng((model::without_random_ids(&write.arguments.to_string()), read)));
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
                Decision::deny("bo", model::without_random_ids(&format!("Not with {}.", call.arguments)))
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

    /// The call's values then fail the schema, and the problem quotes them.
    fn may_change_schema(&self, catalogue: &Catalogue, call: &Approval) {
        let function = self.world.scenario.functions.iter().find(|it| it.name == call.function);
        let Some(function) = function.filter(|_| self.world.rng(("schema", &call.id)).f32() < 0.15) else { return };
        self.world.note("a schema changes under an approval");
        let others = catalogue.snapshot().filter(|definition| definition.name() != function.name);
        catalogue.replace(others.tool(tool(&self.world, function, "integer")));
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
                    let text = result.envelope.to_string();
                    if !result.envelope.is_untrusted() && record.tainted.iter().any(|word| text.contains(word)) {
                        record.unmarked.push(text);
                    }
                    if result.name == SUB_AGENT {
                        let status = code_of(result.envelope.result());
                        record.rounds[round].sub_agents.insert((model::without_random_ids(&result.id), status));
                    }
                }
                _ => {}
            }
        }
    }
}
