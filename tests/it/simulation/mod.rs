//! Random stacks meet random faults on a paused clock, and the promises are checked afterwards.
//!
//! `SIMULATION_SEEDS=17` replays one seed, with its history if it fails, and `SIMULATION_SEEDS=0..100000` runs many.

mod caller;
mod function;
mod history;
mod intent;
mod keys;
mod part;
mod promises;
mod scenario;
mod stack;
mod store;
mod threads;
mod world;

use std::{collections::BTreeMap, panic::catch_unwind};

use tower_toolcall::{Effect, Source};

use self::{
    history::History,
    part::{Flaw, Part},
    promises::Breach,
    scenario::Scenario,
    world::{Run, Site},
};
use crate::support::{on_all_cores, seeds};

fn scenario(seed: u64) -> Scenario {
    // The scenario, its faults and the retry layer's jitter all draw on this thread's generator.
    fastrand::seed(seed);
    Scenario::random()
}

fn breaches(scenario: &Scenario) -> Vec<Breach> {
    let checked = catch_unwind(|| promises::check(scenario, &scenario.run()));
    checked.unwrap_or_else(|_| vec![Breach { what: "a panic left its call", request: None }])
}

#[test]
fn every_promise_holds() {
    let mut broken = BTreeMap::<_, Vec<_>>::new();
    for (seed, Breach { what, request }) in on_all_cores(seeds(0..1000), |seed| breaches(&scenario(seed))) {
        broken.entry(what).or_default().push((seed, request));
    }
    let Some((first, _)) = broken.values().flatten().min() else { return };
    for (what, cases) in &broken {
        let examples = cases.iter().take(4).map(|(seed, request)| match request {
            Some(request) => format!("{seed} (request {request})"),
            None => seed.to_string(),
        });
        println!("{what}: {} seeds, such as {}", cases.len(), examples.collect::<Vec<_>>().join(", "));
    }
    let scenario = scenario(*first);
    println!("\nSIMULATION_SEEDS={first}\n{scenario:?}");
    panic!("a promise was broken\n{}", scenario.run());
}

#[test]
fn a_seed_replays_exactly() {
    let trace = |seed| scenario(seed).run().to_string();
    let with_threads = (0..).filter(|seed| scenario(*seed).blocks);
    for seed in (0..30).chain(with_threads.take(20)) {
        assert_eq!(trace(seed), trace(seed), "seed {seed}");
    }
}

#[test]
fn reads_are_hedged_and_joined_in_some_seeds() {
    let (mut hedged, mut joined) = (0, 0);
    for scenario in (0..1000).map(scenario).filter(|scenario| scenario.effect == Effect::ReadOnly) {
        let has_jobs = scenario.parts().any(|part| matches!(part, Part::Jobs(_)));
        let History { requests, record, .. } = scenario.run();
        let overlap = |first: &Run, second: &Run| {
            let is_a_later_run = first.index < second.index && first.ticket.number == second.ticket.number;
            is_a_later_run
                && (first.site, second.site) == (Site::Primary, Site::Primary)
                && first.was_running_at(second.started)
        };
        let overlaps = record.runs.iter().any(|first| record.runs.iter().any(|second| overlap(first, second)));
        hedged += usize::from(overlaps && !has_jobs);
        joined += usize::from(requests.iter().any(|request| {
            let is_live = matches!(&request.outcome, Some(Ok(reply)) if reply.source() == Source::Live);
            is_live && record.runs.iter().all(|run| run.ticket.number != request.ticket.number)
        }));
    }
    assert!(hedged >= 20 && joined >= 10, "{hedged} seeds hedge, and {joined} join");
}

#[test]
fn a_broken_layer_is_caught() {
    for (flaw, expected) in [
        (Flaw::RetriesAsANewCall, "a write was repeated in one call"),
        (Flaw::ReplacesTheKey, "a keyed write was repeated"),
        (Flaw::CallsEverythingLive, "degraded data passed for live"),
        (Flaw::CallsEveryErrorUnknown, "a call that never started was called unknown"),
        (Flaw::CallsEveryErrorNotRun, "a write that may have happened was reported as not run"),
        (Flaw::ShowsTheSource, "the model saw a secret"),
        (Flaw::Detaches, "a read outlived its caller"),
    ] {
        let is_caught = (0..500).any(|seed| {
            let mut flawed = scenario(seed);
            flawed.outside.insert(0, Part::Broken(flaw));
            breaches(&flawed).iter().any(|breach| breach.what == expected) && breaches(&scenario(seed)).is_empty()
        });
        assert!(is_caught, "{flaw:?}");
    }
}
