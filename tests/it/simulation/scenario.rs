//! One random stack and its callers, from the first call until nothing is left running.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::{
    runtime::{self, Handle},
    time::sleep,
};
use tower::{ServiceExt, layer::layer_fn};
use tower_toolcall::{Call, Effect, Tool, Tools, background::Jobs};

use super::{
    caller::{Callers, FOR_EVER, ONE_OFF, Request},
    function::Function,
    history::History,
    intent::Intent,
    keys::Keying,
    part::Part,
    stack::{Above, Builder, PERMITS},
    threads::Threads,
    world::{FaultRates, Site, Ticket, World},
};
use crate::support::{
    Boxed, boxed, ms,
    random::{chance, one_of},
    secs,
};

#[derive(Debug)]
pub struct Scenario {
    /// The layers around the tool, outermost first.
    pub outside: Vec<Part>,
    /// The layers given to `Tool::layer`.
    pub inside: Vec<Part>,
    pub effect: Effect,
    /// The function is a plain `fn`.
    pub blocks: bool,
    /// A tool that the function calls.
    pub child: Option<(Effect, Vec<Part>)>,
    pub keying: Keying,
    job_expiry: Duration,
    fault_rates: FaultRates,
    callers: usize,
}

impl Scenario {
    pub fn random() -> Self {
        let effect = || one_of(&[Effect::ReadOnly, Effect::Idempotent, Effect::Writes]);
        let (mut outside, mut inside, mut own_effect) = (Part::stack(4), Part::stack(4), effect());
        for _ in 0..one_of(&[0, 0, 0, 0, 0, 1, 1, 1, 1, 2]) {
            Part::Idempotency.insert_into(&mut inside);
            own_effect = one_of(&[own_effect, Effect::Writes]);
        }
        if chance(0.2) {
            Part::Jobs(ms(fastrand::u64(1..3000))).insert_into(if chance(0.3) { &mut outside } else { &mut inside });
        }
        // These two act only on reads, and would seldom be drawn for one.
        for part in [Part::Coalesce, Part::hedge()] {
            if own_effect == Effect::ReadOnly && chance(0.4) {
                part.insert_into(&mut inside);
            }
        }
        let blocks = own_effect != Effect::ReadOnly && chance(0.2);
        let child = (!blocks && chance(0.3)).then(|| {
            let mut parts = Part::stack(2);
            if chance(0.15) {
                Part::Idempotency.insert_into(&mut parts);
            }
            (effect(), parts)
        });
        Self {
            outside,
            inside,
            effect: own_effect,
            blocks,
            child,
            keying: Keying::random(),
            job_expiry: secs(one_of(&[1, 10, 3600])),
            fault_rates: FaultRates { functions: one_of(&[0.2, 0.5, 0.9]), store: one_of(&[0.0, 0.0, 0.1, 0.4]) },
            callers: fastrand::usize(1..=5),
        }
    }

    /// The layers above the function, outermost first.
    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.outside.iter().chain(&self.inside).copied()
    }

    /// Whether calls may share a read, of the function or of its child.
    pub fn coalesces(&self) -> bool {
        self.parts().chain(self.child.iter().flat_map(|(_, parts)| parts.clone())).any(|part| part == Part::Coalesce)
    }

    pub fn run(&self) -> History {
        let mut runtime = runtime::Builder::new_current_thread();
        let (threads, driver) = Threads::new(&mut runtime);
        runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
            let (driver, world) = (tokio::spawn(driver), World::new(self.fault_rates));
            let jobs = Jobs::new().expire_after(self.job_expiry);
            let mut builder = Builder { world: world.clone(), keying: self.keying, jobs, limits: Vec::new() };
            let requests = self.call(self.callers(&mut builder, threads)).await;

            driver.abort();
            sleep(secs(1)).await;
            let permits_lost = builder.limits.iter().map(|limit| PERMITS - limit.available_permits()).sum();
            let tasks_left = Handle::current().metrics().num_alive_tasks();
            History { requests, record: world.record().clone(), permits_lost, tasks_left }
        })
    }

    /// Gives the requests in the order of their tickets.
    async fn call(&self, callers: Callers) -> Vec<Request> {
        let world = &callers.world;
        let requests = join_all((0..self.callers).map(|_| callers.insist())).await;
        let mut requests: Vec<_> = requests.into_iter().flatten().collect();
        requests.sort_by_key(|request| request.ticket.number);
        world.rates().store = 0.0;
        sleep(FOR_EVER).await;
        world.rates().functions = 0.0;

        let new = Intent { caller: None, order: 0, count: 1, sends_a_key: true };
        for intent in [new].into_iter().chain(each_key(&requests, world)) {
            requests.push(callers.send_afterwards(intent).await);
            // A stored failure may have opened a circuit.
            sleep(secs(600)).await;
        }
        requests
    }

    fn callers(&self, builder: &mut Builder, threads: Threads) -> Callers {
        let is_keyed = self.effect != Effect::ReadOnly && self.inside.contains(&Part::Idempotency);
        let has_jobs = self.parts().any(|part| matches!(part, Part::Jobs(_)));
        Callers {
            world: builder.world.clone(),
            service: self.build(builder, threads),
            job_tools: if has_jobs { builder.jobs.tools() } else { Tools::new() },
            keying: is_keyed.then_some(self.keying),
            is_a_crowd: self.effect == Effect::ReadOnly && self.coalesces(),
            sent: Cell::new(0),
        }
    }

    fn build(&self, builder: &mut Builder, threads: Threads) -> Boxed {
        let world = builder.world.clone();
        let mut tool = |site, effect, child, threads, parts: &[Part]| -> Tool {
            let tool = Function { world: world.clone(), site, effect, child, threads }.tool();
            let builder = RefCell::new(&mut *builder);
            tool.layer(layer_fn(|inner| builder.borrow_mut().stack(parts, Above { site, effect }, boxed(inner))))
        };
        let child = self.child.as_ref().map(|(effect, parts)| tool(Site::Child, *effect, None, None, parts));
        let primary = tool(Site::Primary, self.effect, child, self.blocks.then_some(threads), &self.inside);
        let primary = primary.map_request(move |call: Call| {
            world.record().arrivals.push(Ticket::of(&call).number);
            call
        });
        builder.stack(&self.outside, Above { site: Site::Primary, effect: self.effect }, boxed(primary))
    }
}

/// A call for each key that was used: the last that may have written under it, or else the first.
fn each_key(requests: &[Request], world: &World) -> Vec<Intent> {
    let record = world.record();
    let writers = record.runs.iter().rev().filter(|run| run.may_have_written()).map(|run| &requests[run.ticket.number]);
    let mut chosen: Vec<&Request> = Vec::new();
    for request in writers.chain(requests).filter(|request| request.intent.order < ONE_OFF) {
        if request.ticket.key.is_some() && chosen.iter().all(|other| other.ticket.key != request.ticket.key) {
            chosen.push(request);
        }
    }
    chosen.iter().map(|request| request.intent).collect()
}
