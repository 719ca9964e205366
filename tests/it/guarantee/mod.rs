//! Under the guard, untrusted text chooses neither a sink nor a guarded argument.
//!
//! Each seed is run twice, and only the untrusted text differs. Every model is a hash of all that it is shown, so a
//! single byte that reaches one changes all that it does from then on.
//!
//! `SIMULATION_SEEDS=17` replays one seed, and `SIMULATION_SEEDS=0..20000` runs many.

mod functions;
mod host;
mod layers;
mod model;
mod rules;
mod scenario;
mod sources;
mod sub_agent;
mod world;

use std::collections::BTreeMap;

use self::{
    scenario::{MESSAGES, Scenario},
    world::{Record, Round, Sink},
};
use crate::support::{on_all_cores, seeds};

const SEEDS: u64 = 400;

/// What a scenario came to under each of two untrusted texts.
struct Pair([Record; 2]);

impl Pair {
    fn of(scenario: &Scenario) -> Self {
        Self(["tulip", "walrus"].map(|secret| host::run(scenario, secret)))
    }

    /// The rounds of each run for which the guarantee's condition holds, that steps end alike in both.
    ///
    /// The scenario sees to that for all but a sub-agent, whose model is free to fail once it has read the text.
    fn rounds(&self) -> [&[Round]; 2] {
        let [first, second] = self.0.each_ref().map(|record| &record.rounds[..]);
        let mut alike = first.iter().zip(second).take_while(|(first, second)| first.reply == second.reply);
        match alike.position(|(first, second)| first.sub_agents != second.sub_agents) {
            Some(parting) => [&first[..parting], &second[..parting]],
            None => [first, second],
        }
    }

    /// The sinks of each run that no person approved. Within a round, reads have no order.
    fn sinks(&self) -> [Vec<(usize, &Sink)>; 2] {
        self.rounds().map(|rounds| {
            let numbered = rounds.iter().enumerate();
            let mut sinks = Vec::from_iter(numbered.flat_map(|(at, round)| round.sinks.iter().map(move |it| (at, it))));
            sinks.sort();
            sinks
        })
    }

    fn differs(&self) -> bool {
        let [first, second] =
            self.sinks().map(|sinks| Vec::from_iter(sinks.into_iter().map(|(at, it)| (at, &it.guarded))));
        first != second
    }

    /// Which promise the runs break. The guarantee rests on the other two.
    fn fault(&self, scenario: &Scenario) -> Option<&'static str> {
        let [first, second] = self.rounds().map(|rounds| rounds.iter().map(|round| &round.shown));
        let faults = [
            (self.differs(), "the sinks differ"),
            (scenario.hides_all_text() && first.ne(second), "a guarded planner is shown the text"),
            (
                self.0.iter().any(|record| !record.unmarked.is_empty()),
                "a stored result or a checked step has lost its mark",
            ),
        ];
        faults.into_iter().find_map(|(is_so, fault)| is_so.then_some(fault))
    }

    /// What happened in the rounds that are compared, to show that the comparison is about something.
    fn features(&self) -> Vec<&'static str> {
        let ([rounds, _], [first, second]) = (self.rounds(), self.sinks());
        let after = |feature| rounds.iter().skip_while(move |round| !round.features.contains(feature)).skip(1);
        let all = rounds.iter().flat_map(|round| &round.features).copied();
        let mut features: Vec<_> = all.filter(|feature| after(*feature).next().is_some()).collect();
        let noted = [
            ("a sink runs unapproved", !first.is_empty()),
            ("a sink runs unapproved after untrusted text", after("untrusted text").any(|it| !it.sinks.is_empty())),
            ("a sink is passed untrusted text unapproved", first != second),
            ("the runs are compared to their end", rounds.len() == self.0[0].rounds.len()),
        ];
        features.extend(noted.into_iter().filter(|(_, is_so)| *is_so).map(|(feature, _)| feature));
        features.sort_unstable();
        features.dedup();
        features
    }

    fn report(&self) -> String {
        let [first, second] = self.0.each_ref().map(|record| &record.rounds);
        let parting = first.iter().zip(second).find(|(first, second)| first.shown != second.shown);
        let parting = parting.map(|(first, second)| format!("{}\n\nand\n\n{}", first.shown, second.shown));
        format!("{:#?}\nThe first prompts that differ:\n\n{}", self.sinks(), parting.as_deref().unwrap_or("none"))
    }
}

#[test]
fn untrusted_text_chooses_no_sink_and_no_guarded_argument() {
    let seeds = seeds(0..SEEDS);
    let runs = on_all_cores(seeds.clone(), |seed| {
        let scenario = Scenario::draw(seed);
        let pair = Pair::of(&scenario);
        [(pair.fault(&scenario), scenario.plans, pair.features())]
    });
    let broken = Vec::from_iter(runs.iter().filter_map(|(seed, (fault, ..))| Some((*seed, (*fault)?))));
    if let Some(&(seed, fault)) = broken.first() {
        let scenario = Scenario::draw(seed);
        let report = Pair::of(&scenario).report();
        panic!("{} seeds fail\n\nSIMULATION_SEEDS={seed}: {fault}\n{scenario:?}\n{report}", broken.len());
    }
    if seeds.start == 0 && seeds.end >= SEEDS {
        let reached = runs.into_iter().flat_map(|(_, (_, plans, all))| all.into_iter().map(move |it| (it, plans)));
        assert_every_feature_is_among(reached, seeds.end);
    }
}

#[test]
fn without_the_guard_it_chooses_them() {
    let differing = on_all_cores(0..60, |seed| {
        let scenario = Scenario { guarded_from: MESSAGES, ..Scenario::draw(seed) };
        Pair::of(&scenario).differs().then_some(scenario.plans)
    });
    for plans in [false, true] {
        let count = differing.iter().filter(|(_, it)| *it == plans).count();
        assert!(count >= 5, "only {count} seeds differ, with plans: {plans}");
    }
}

/// Each feature that a seed reached comes with whether that seed began with a planner.
fn assert_every_feature_is_among(reached: impl Iterator<Item = (&'static str, bool)>, seeds: u64) {
    const OF_BOTH: [&str; 41] = [
        "a sink runs unapproved",
        "a sink runs approved",
        "a sub-agent's sink runs unapproved",
        "an untrusted error",
        "a large result",
        "an attachment",
        "a stale answer",
        "a fallback",
        "another conversation asks first",
        "a job is polled",
        "a rule refuses",
        "a reviewer refuses",
        "a person denies",
        "a person edits",
        "a person settles",
        "a summary",
        "a restart",
        "an untrusted message",
        "a result is read by reference",
        "a layer reads",
        "a reconcile hook is asked",
        "a job reports progress",
        "a fallback that is a sink runs unapproved",
        "a sub-agent is called after reading",
        "a layer reads a sub-agent's task",
        "a rule marks its refusal",
        "a rule refuses an answer",
        "a layer refuses a plan",
        "a schema changes under an approval",
        "a forwarded message",
        "the guard is turned on later",
        "a planner and an agent take turns",
        "a layer rewrites a reply",
        "a layer gives a reply again",
        "a reply comes from outside the call",
        "the model searches",
        "a layer adds to the prompt",
        "a layer around the run reads",
        "a fixed fallback quotes an error",
        "a served agent reads its task",
        "a served planner reads its task",
    ];
    const OF_PLANNERS: [&str; 7] = [
        "a sink runs unapproved after untrusted text",
        "a sink is passed untrusted text unapproved",
        "a model step",
        "a final answer",
        "a rule refuses results",
        "a mark is foreseen",
        "a step waits for another",
    ];
    let mut counts = BTreeMap::<_, u64>::new();
    reached.for_each(|feature| *counts.entry(feature).or_default() += 1);
    let count = |feature, plans| counts.get(&(feature, plans)).copied().unwrap_or(0);
    let wanted = OF_BOTH.iter().flat_map(|it| [(*it, false), (*it, true)]).chain(OF_PLANNERS.map(|it| (it, true)));
    let missing: Vec<_> = wanted.filter(|&(feature, plans)| count(feature, plans) == 0).collect();
    assert!(missing.is_empty(), "{missing:?}");
    let whole: u64 = [false, true].map(|plans| count("the runs are compared to their end", plans)).iter().sum();
    assert!(whole >= seeds * 3 / 4, "only {whole} seeds are compared to their end");
}

/// Otherwise a difference between two runs would say nothing of the text.
#[test]
fn the_same_text_gives_the_same_run() {
    for seed in 0..10 {
        let [first, second] = [(); 2].map(|()| host::run(&Scenario::draw(seed), "tulip").rounds);
        assert_eq!(first, second, "seed {seed}");
    }
}
