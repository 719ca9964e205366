//! What holds for every plan, tried on seeded random ones.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tower_toolcall::{
    Definition, Effect, Error, Tool,
    plan::{Rules, Status},
};

use super::fixture::{Desk, from, plan};
use crate::support::{ms, secs};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Started,
    Succeeded,
    /// It ended in any way, or was dropped.
    Left,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<(Event, usize)>>>);

struct Running(Log, usize);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.push(Event::Left, self.1);
    }
}

impl Log {
    fn push(&self, event: Event, step: usize) {
        self.0.lock().unwrap().push((event, step));
    }

    fn events(&self) -> Vec<(Event, usize)> {
        self.0.lock().unwrap().clone()
    }

    fn tool(&self, name: &str, effect: Effect) -> Tool {
        let (log, schema) = (self.clone(), json!({"type": "object", "required": ["at"]}));
        Tool::from_fn(Definition::new(name, "Logs.", schema).with_effect(effect), move |arguments, _| {
            let (log, arguments) = (log.clone(), json!(arguments));
            async move {
                let at = arguments["at"].as_u64().unwrap() as usize;
                log.push(Event::Started, at);
                let _running = Running(log.clone(), at);
                sleep(ms(arguments["ms"].as_u64().unwrap())).await;
                if arguments["fails"] == true {
                    return Err(Error::rejected("no"));
                }
                log.push(Event::Succeeded, at);
                Ok(at)
            }
        })
    }
}

/// A sound plan, listed in any order. Step `at` has that id, and waits for `inputs[at]`.
struct Case {
    rng: Rng,
    steps: Vec<Value>,
    inputs: Vec<Vec<usize>>,
    is_write: Vec<bool>,
    log: Log,
    desk: Desk,
}

impl Case {
    fn new(seed: u64) -> Self {
        let (mut rng, log) = (Rng::with_seed(seed), Log::default());
        let (mut steps, mut inputs, mut is_write) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..rng.usize(1..20) {
            let needed: Vec<_> = (0..at).filter(|_| rng.usize(..at) == 0).collect();
            let (used, after): (Vec<_>, Vec<_>) = needed.iter().map(usize::to_string).partition(|_| rng.bool());
            let used: Vec<_> = used.iter().map(|id| from(id)).collect();
            let arguments = json!({"at": at, "ms": 2 * rng.u64(1..25), "fails": rng.u8(..12) == 0, "used": used});
            is_write.push(rng.u8(..3) == 0);
            let function = if is_write[at] { "write" } else { "read" };
            steps.push(json!({"id": at.to_string(), "function": function, "arguments": arguments, "after": after}));
            inputs.push(needed);
        }
        rng.shuffle(&mut steps);
        let desk = Desk::new().with(log.tool("read", Effect::ReadOnly)).with(log.tool("write", Effect::Writes));
        Self { rng, steps, inputs, is_write, log, desk }
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_plan_runs_nothing() {
    for seed in 0..200 {
        let Case { mut rng, mut steps, log, desk, .. } = Case::new(seed);
        let (at, mut rules) = (rng.usize(..steps.len()), Rules::new());
        match seed % 6 {
            0 => steps[at]["function"] = json!("invented"),
            1 => steps[at]["arguments"] = json!({}),
            2 => steps[at]["arguments"]["used"] = from("nowhere"),
            3 => steps[at]["after"] = json!([steps[at]["id"]]),
            4 => steps.push(steps[at].clone()),
            _ => rules = rules.max_steps(at),
        }
        desk.refusal(rules, plan(steps)).await;
        sleep(secs(1)).await;
        assert_eq!(log.events(), [], "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_step_runs_at_most_once_and_after_its_inputs() {
    for seed in 0..200 {
        let Case { steps, inputs, is_write, log, desk, .. } = Case::new(seed);
        let outcome = desk.run(plan(steps)).await;
        let events = log.events();
        for (at, inputs) in inputs.iter().enumerate() {
            let status = outcome.step(&at.to_string()).unwrap().status();
            let starts: Vec<_> = (0..events.len()).filter(|when| events[*when] == (Event::Started, at)).collect();
            assert_eq!(starts.len(), usize::from(status != Status::NotRun), "seed {seed}");
            assert_eq!(events.contains(&(Event::Succeeded, at)), status == Status::Done, "seed {seed}");
            let is_ready = |by: usize| inputs.iter().all(|input| events[..by].contains(&(Event::Succeeded, *input)));
            match starts[..] {
                [start] => assert!(is_ready(start), "seed {seed}"),
                _ => assert!(is_write[at] || !is_ready(events.len()), "seed {seed}"),
            }
        }
        let writes: Vec<_> = events.iter().filter(|(event, at)| is_write[*at] && *event != Event::Succeeded).collect();
        assert!(writes.chunks(2).all(|pair| pair[0].1 == pair[1].1), "seed {seed}: writes overlap");
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_a_plan_leaves_nothing_running_but_a_write_under_way() {
    let (mut reads_cut, mut writes_finished) = (0, 0);
    for seed in 0..200 {
        let Case { mut rng, steps, is_write, log, desk, .. } = Case::new(seed);
        // Steps begin at even times. In a tie, a write could be under way before its body is first polled.
        let _ = timeout(ms(2 * rng.u64(..40) + 1), desk.run(plan(steps))).await;
        let at_drop = log.events();
        sleep(secs(1)).await;
        let events = log.events();
        for &(event, at) in &events[at_drop.len()..] {
            assert!(is_write[at] && event != Event::Started, "seed {seed}: {event:?} {at}");
            writes_finished += usize::from(event == Event::Succeeded);
        }
        for &(_, at) in events.iter().filter(|(event, _)| *event == Event::Started) {
            assert!(events.contains(&(Event::Left, at)), "seed {seed}");
            reads_cut += usize::from(!is_write[at] && !events.contains(&(Event::Succeeded, at)));
        }
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0, "seed {seed}");
    }
    assert!(reads_cut > 0 && writes_finished > 0);
}
