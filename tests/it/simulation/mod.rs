//! Random stacks meet random faults on a paused clock, and the promises are checked afterwards.
//!
//! `SIMULATION_SEEDS=17` replays one seed, and `SIMULATION_SEEDS=0..100000` runs many.

mod function;
mod promises;
mod scenario;
mod stack;

use std::{env, ops::Range, panic::catch_unwind};

use self::{scenario::Scenario, stack::Part};

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("SIMULATION_SEEDS") else { return 0..1000 };
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is a seed or a range, such as 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(from, to)| number(from)..number(to))
}

fn scenario(seed: u64) -> Scenario {
    // The scenario, its faults and the retry layer's jitter all draw on this thread's generator.
    fastrand::seed(seed);
    Scenario::random()
}

fn broken_promise(scenario: &Scenario) -> Option<String> {
    catch_unwind(|| promises::check(scenario, &scenario.run()).err()).unwrap_or(Some("a panic left its call".into()))
}

#[test]
fn every_promise_holds() {
    let failures = seeds().filter_map(|seed| {
        let scenario = scenario(seed);
        broken_promise(&scenario).map(|broken| format!("SIMULATION_SEEDS={seed}: {broken}\n{scenario:?}"))
    });
    let failures: Vec<_> = failures.take(5).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| {
        let history = scenario(seed).run();
        let outcomes = history.requests.into_iter().map(|request| (request.ended, request.outcome));
        format!("{:?} {:?}", history.runs, outcomes.collect::<Vec<_>>())
    };
    for seed in 0..20 {
        assert_eq!(trace(seed), trace(seed));
    }
}

#[test]
fn a_broken_layer_is_caught() {
    for (part, expected) in [
        (Part::RetriesAsANewCall, "a write was repeated"),
        (Part::CallsEverythingLive, "degraded data passed for live"),
        (Part::ShowsTheSource, "the model saw a secret"),
        (Part::Detaches, "a read outlived its caller"),
    ] {
        let is_caught = (0..500).any(|seed| {
            let mut scenario = scenario(seed);
            scenario.outside.insert(0, part);
            broken_promise(&scenario).is_some_and(|broken| broken.starts_with(expected))
        });
        assert!(is_caught, "{part:?}");
    }
}
