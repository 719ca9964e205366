//! The program that each process runs.

use std::time::Duration;

use tokio::{spawn, time::sleep};
use tower_toolcall::{
    Agent, Error, Planner, Tools,
    agent::Chat,
    conversation::ConversationStore,
    layer::{DeadlineLayer, IdempotencyLayer, RetryLayer, TimeoutLayer},
    model::Model,
    plan::Dispatcher,
};

use super::{
    cluster::Process,
    functions::{look, write},
    model::{model, summariser},
    people,
    scenario::Wrap,
    store::Remote,
    world::up_to,
};
use crate::support::{ms, secs};

pub const LEASE: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub struct Worker {
    pub process: Process,
    pub store: Remote,
    pub agent: Agent,
}

impl Worker {
    pub fn new(process: Process) -> Self {
        let agent = agent(&process, model(&process, false));
        Self { store: Remote(process.clone()), process, agent }
    }

    /// Serves the people who are sent to `slot`, and recovers conversations until the faults stop.
    pub fn serve(self, slot: usize) {
        let scenario = &self.process.world.scenario;
        for (number, _) in scenario.actions.iter().enumerate().filter(|(_, action)| action.slot == slot) {
            spawn(people::act(self.clone(), number));
        }
        spawn(async move {
            while self.process.now() < self.process.world.scenario.storm {
                sleep(ms(300) + up_to(self.process.world.scenario.storm / 6)).await;
                let _ = self.recover().await;
            }
        });
    }

    pub fn chat(&self) -> Chat {
        self.chat_in(&self.store)
    }

    pub fn chat_in(&self, store: &impl ConversationStore) -> Chat {
        match self.planner() {
            Some(planner) => planner.conversation(store, "shop/ada", "ticket"),
            None => self.agent.conversation(store, "shop/ada", "ticket"),
        }
    }

    pub async fn recover(&self) -> Result<usize, Error> {
        let recovery = self.planner().map_or_else(|| self.agent.recover(&self.store), |it| it.recover(&self.store));
        let process = self.process.clone();
        recovery.with(move |_, run| people::follow(process.clone(), run)).await
    }

    fn planner(&self) -> Option<Planner> {
        self.process.world.scenario.plans.then(|| Planner::new(self.agent.clone()))
    }
}

pub fn agent(process: &Process, own_model: impl Model) -> Agent {
    let scenario = &process.world.scenario;
    let keys = IdempotencyLayer::new().store(Remote(process.clone())).lease(LEASE).wait(secs(1));
    let [note, refund] = ["note", "refund"].map(|name| write(process, name));
    let [note, refund] = [note, refund].map(|tool| if scenario.keeps_keys { tool.layer(keys.clone()) } else { tool });
    let mut tools = Tools::new().tool(look(process)).tool(note.clone()).tool(refund.needs_approval());
    if scenario.delegates {
        let clerk = Agent::new(model(process, true), Tools::new().tool(note));
        tools = tools.tool(clerk.into_tool("delegate", "Has a note made.", "note {order} {how}").timeout(secs(4)));
    }
    let turns = Dispatcher::new(tools);
    let turns = match scenario.around_turns {
        None => turns,
        Some(Wrap::Timeout(time)) => turns.layer(TimeoutLayer::new(time)),
        Some(Wrap::Deadline(time)) => turns.executor_layer(DeadlineLayer::new(time)),
        Some(Wrap::TowerTimeout(time)) => turns.executor_layer(tower::timeout::TimeoutLayer::new(time)),
        Some(Wrap::Retry) => turns.layer(RetryLayer::new()),
    };
    let agent = Agent::new(own_model, turns).lease(LEASE).approvals_expire_after(scenario.expiry);
    let limit = if scenario.plans { 3000 } else { 1800 };
    let agent = if scenario.compacts { agent.context_limit(limit).summarise_with(summariser(process)) } else { agent };
    // The process that clears up gives a run all the time that it needs.
    match scenario.around_runs.filter(|_| !process.world.is_calm()) {
        None => agent,
        Some(Wrap::Timeout(time)) => agent.layer(TimeoutLayer::new(time)),
        Some(Wrap::Deadline(time)) => agent.layer(DeadlineLayer::new(time)),
        Some(Wrap::TowerTimeout(time)) => agent.layer(tower::timeout::TimeoutLayer::new(time)),
        Some(Wrap::Retry) => agent.layer(RetryLayer::new()),
    }
}
