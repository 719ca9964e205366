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

use std::{collections::BTreeMap, env, ops::Range, panic::catch_unwind, thread};

use self::{
    part::{Flaw, Part},
    promises::Breach,
    scenario::Scenario,
};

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

fn breaches(scenario: &Scenario) -> Vec<Breach> {
    let checked = catch_unwind(|| promises::check(scenario, &scenario.run()));
    checked.unwrap_or_else(|_| vec![Breach { what: "a panic left its call", request: None }])
}

/// Shares the seeds out among the cores, and gives what they show in their order.
fn breaches_by_seed(seeds: Range<u64>) -> Vec<(u64, Breach)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = |core| -> Vec<_> {
        let seeds = seeds.clone().skip(core).step_by(cores);
        seeds.flat_map(|seed| breaches(&scenario(seed)).into_iter().map(move |breach| (seed, breach))).collect()
    };
    let mut found: Vec<_> = thread::scope(|scope| {
        let shares: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    found.sort_by_key(|(seed, _)| *seed);
    found
}

#[test]
fn every_promise_holds() {
    let mut broken = BTreeMap::<_, Vec<_>>::new();
    for (seed, Breach { what, request }) in breaches_by_seed(seeds()) {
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
