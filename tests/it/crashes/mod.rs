//! Two workers share a stored conversation while they are killed and frozen, the store fails, and people step in.
//!
//! `SIMULATION_SEEDS=17` replays one seed, with its history if it fails, and `SIMULATION_SEEDS=0..20000` runs many.

mod cases;
mod cluster;
mod functions;
mod journal;
mod model;
mod people;
mod promises;
mod scenario;
mod store;
mod worker;
mod world;

use std::collections::BTreeMap;

use tower_toolcall::conversation::Entry;

use self::{
    scenario::{Act, Mishap, Scenario, Verdict},
    world::Record,
};
use crate::support::{on_all_cores, secs, seeds};

fn run(seed: u64) -> (Scenario, Record) {
    // The scenario, its faults and the library's jitter all draw on this thread's generator.
    fastrand::seed(seed);
    let scenario = Scenario::random();
    let record = scenario.run();
    (scenario, record)
}

fn summaries_in(record: &Record) -> usize {
    record.journal.iter().filter(|line| matches!(&line.entry, Entry::Compacted(it) if it.summary.is_some())).count()
}

#[test]
fn some_agents_and_some_planners_of_the_seeds_are_compacted() {
    let compacted = on_all_cores(0..40, |seed| {
        let (scenario, record) = run(seed);
        (summaries_in(&record) > 0).then_some(scenario.plans)
    });
    assert!([true, false].iter().all(|plans| compacted.iter().any(|(_, it)| it == plans)), "{compacted:?}");
}

#[test]
fn every_promise_holds() {
    let mut broken = BTreeMap::<_, Vec<_>>::new();
    for (seed, what) in on_all_cores(seeds(0..100), |seed| run(seed).1.breaches) {
        broken.entry(what).or_default().push(seed);
    }
    let Some(first) = broken.values().flatten().min() else { return };
    for (what, seeds) in &broken {
        println!("{what}: {} seeds, such as {:?}", seeds.len(), &seeds[..seeds.len().min(6)]);
    }
    let (scenario, record) = run(*first);
    panic!("a promise was broken\n\nSIMULATION_SEEDS={first}\n{scenario:?}\n{}", record.trace.join("\n"));
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..8 {
        assert_eq!(run(seed).1.trace, run(seed).1.trace, "seed {seed}");
    }
}

/// Runs `scenario` once for each turn that it has, with `mishap` at that turn. Untouched, it makes so many `writes`.
fn sweep(scenario: Scenario, mishap: Mishap, writes: usize) {
    for turn in 1.. {
        fastrand::seed(1);
        let record = Scenario { mishap_at: Some((turn, mishap)), ..scenario.clone() }.run();
        assert!(record.breaches.is_empty(), "{:?} at turn {turn}\n{}", record.breaches, record.trace.join("\n"));
        if record.mishaps == 0 {
            return assert_eq!(record.executions.len(), writes, "{}", record.trace.join("\n"));
        }
    }
}

fn impatient_customer() -> Scenario {
    let (ask, nudge) = (Act::say("refund 1"), Act::say("Is anybody there?"));
    Scenario { storm: secs(5), ..Scenario::of([(0, ask), (1000, nudge), (2000, Act::review(Verdict::Approve))]) }
}

#[test]
fn an_agent_may_be_killed_at_any_point() {
    sweep(impatient_customer(), Mishap::Kill, 1);
}

#[test]
fn an_agent_may_be_frozen_past_its_lease_at_any_point() {
    sweep(Scenario { storm: secs(4), ..Scenario::of([(0, Act::say("note 1"))]) }, Mishap::Freeze(secs(4)), 1);
}

#[test]
fn a_planner_may_be_killed_at_any_point() {
    let actions = [(0, Act::say("note 1 and refund 2")), (0, Act::review(Verdict::Edit))];
    sweep(Scenario { plans: true, keeps_keys: true, storm: secs(5), ..Scenario::of(actions) }, Mishap::Kill, 2);
}

#[test]
fn an_agent_may_be_killed_at_any_point_of_a_compaction() {
    let long = |wish: &str| Act::say(&format!("{wish}{}", " and so on".repeat(160)));
    let actions = [(0, long("note 1")), (2000, long("note 1 and note 2"))];
    let scenario = Scenario { compacts: true, storm: secs(6), ..Scenario::of(actions) };
    assert!(summaries_in(&scenario.run()) > 0);
    sweep(scenario, Mishap::Kill, 2);
}

#[test]
fn a_sub_agent_may_be_killed_at_any_point() {
    sweep(Scenario { delegates: true, storm: secs(4), ..Scenario::of([(0, Act::say("note 1"))]) }, Mishap::Kill, 1);
}
