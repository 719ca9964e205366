//! One random stack, its callers, and the record of what came of them.

use std::{cell::RefCell, time::Duration};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{
    runtime::{self, Handle},
    time::{Instant, sleep, timeout},
};
use tower::layer::layer_fn;
use tower_toolcall::{Call, Effect, Error, Reply, Tool};

use super::{
    function::{RequestNumber, Run, Site, World},
    stack::{Boxed, Builder, PERMITS, Part, boxed},
};
use crate::support::{call, ms, secs, send};

/// Longer than any stack here can take, if all of its waits are bounded.
const FOR_EVER: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug)]
pub struct Scenario {
    /// The layers around the tool, outermost first.
    pub outside: Vec<Part>,
    /// The layers given to `Tool::layer`.
    pub inside: Vec<Part>,
    pub effect: Effect,
    /// A tool that the function calls.
    pub child: Option<(Effect, Vec<Part>)>,
    fault_rate: f64,
    requests: usize,
}

pub struct Request {
    pub caller: Option<&'static str>,
    pub key: i64,
    pub started: Duration,
    pub ended: Duration,
    /// `None` if the caller left first.
    pub outcome: Option<Result<Reply, Error>>,
    pub hung: bool,
}

pub struct History {
    pub requests: Vec<Request>,
    pub runs: Vec<Run>,
    /// What a call gave long after the faults had stopped.
    pub recovery: Option<Result<Reply, Error>>,
    pub permits_lost: usize,
    pub tasks_left: usize,
}

impl Scenario {
    pub fn random() -> Self {
        let parts = |most| (0..fastrand::usize(..=most)).map(|_| Part::random()).collect::<Vec<_>>();
        let effect = || [Effect::ReadOnly, Effect::Idempotent, Effect::Writes][fastrand::usize(..3)];
        Self {
            outside: parts(4),
            inside: parts(4),
            effect: effect(),
            child: (fastrand::u8(..3) == 0).then(|| (effect(), parts(2))),
            fault_rate: [0.2, 0.5, 0.9][fastrand::usize(..3)],
            requests: fastrand::usize(1..=12),
        }
    }

    pub fn run(&self) -> History {
        let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let world = World::new(self.fault_rate);
            let mut builder = Builder { world: world.clone(), limits: Vec::new() };
            let service = self.build(&mut builder);
            let requests = join_all((1..=self.requests).map(|number| request(&world, &service, number))).await;

            sleep(FOR_EVER).await;
            let runs = world.runs.lock().unwrap().clone();
            *world.fault_rate.lock().unwrap() = 0.0;
            let recovery = timeout(FOR_EVER, send(&service, call(0).with_extension(RequestNumber(0)))).await.ok();

            drop(service);
            sleep(secs(1)).await;
            let permits_lost = builder.limits.iter().map(|limit| PERMITS - limit.available_permits()).sum();
            let tasks_left = Handle::current().metrics().num_alive_tasks();
            History { requests, runs, recovery, permits_lost, tasks_left }
        })
    }

    fn build(&self, builder: &mut Builder) -> Boxed {
        let mut tool = |site, effect, child, parts: &[Part]| -> Tool {
            let tool = builder.world.tool(site, effect, child);
            let builder = RefCell::new(&mut *builder);
            tool.layer(layer_fn(|inner| builder.borrow_mut().stack(parts, effect, boxed(inner))))
        };
        let child = self.child.as_ref().map(|(effect, parts)| tool(Site::Child, *effect, None, parts));
        let primary = tool(Site::Primary, self.effect, child, &self.inside);
        builder.stack(&self.outside, self.effect, boxed(primary))
    }
}

async fn request(world: &World, service: &Boxed, number: usize) -> Request {
    sleep(ms(fastrand::u64(..4) * fastrand::u64(..6000))).await;
    let (caller, key) = ([None, Some("a"), Some("b")][fastrand::usize(..3)], fastrand::i64(..).rem_euclid(2));
    let mut call = caller.into_iter().fold(call(key), Call::with_caller).with_extension(RequestNumber(number));
    let mut patience = FOR_EVER;
    match fastrand::u8(..10) {
        0 => call = call.map(|_| json!({"n": "x"}).into()),
        1 => call = call.with_deadline(Instant::now() + ms(fastrand::u64(..3000))),
        2 | 3 => patience = ms(fastrand::u64(..3000)),
        _ => {}
    }
    let started = world.now();
    let outcome = timeout(patience, send(service, call)).await.ok();
    Request { caller, key, started, ended: world.now(), hung: outcome.is_none() && patience == FOR_EVER, outcome }
}
