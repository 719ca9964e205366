//! Who does what and when, how the agent is set up, and what goes wrong.

use std::{ops::Range, time::Duration};

use super::{
    cluster, promises,
    worker::{LEASE, Worker},
    world::{Record, World, up_to},
};
use crate::support::{
    ms,
    random::{chance, one_of},
    secs,
};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub plans: bool,
    pub delegates: bool,
    pub keeps_keys: bool,
    /// The agent has room for only a few turns.
    pub compacts: bool,
    pub around_turns: Option<Wrap>,
    pub around_runs: Option<Wrap>,
    pub expiry: Duration,
    pub actions: Vec<Action>,
    /// How long people act and things go wrong.
    pub storm: Duration,
    /// If there is one, every process is killed from the end of the storm until then.
    pub outage_ends: Option<Duration>,
    /// The longest way to the store, or back.
    pub latency: Duration,
    pub store_is_down: Range<Duration>,
    /// The store gives every lease to whoever asks, as if its clock ran wild, so that nothing keeps two loops apart.
    pub ignores_leases: bool,
    /// The shares of requests, calls and turns that go wrong.
    pub store_faults: f64,
    pub function_faults: f64,
    pub model_faults: f64,
    pub kills: f64,
    pub freezes: f64,
    /// What befalls the process that has this turn, counted from 1 over all processes.
    pub mishap_at: Option<(usize, Mishap)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Kill,
    Freeze(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum Wrap {
    Timeout(Duration),
    Deadline(Duration),
    TowerTimeout(Duration),
    Retry,
}

#[derive(Clone, Debug)]
pub struct Action {
    /// It is done as soon after this as it makes sense.
    pub at: Duration,
    /// Which of the two workers it reaches.
    pub slot: usize,
    pub act: Act,
}

#[derive(Clone, Debug)]
pub enum Act {
    Say {
        text: String,
        has_id: bool,
    },
    /// Loads the inbox, and decides about all of it after a while, by when its tickets may be stale.
    Review {
        verdict: Verdict,
        thinks: Duration,
        resumes: bool,
    },
    Cancel,
    Resume,
    Settle,
    ShutDown,
}

#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    Approve,
    Edit,
    Deny,
}

impl Scenario {
    /// An agent that meets these actions, each at its time in milliseconds, and no fault.
    pub fn of(actions: impl IntoIterator<Item = (u64, Act)>) -> Self {
        let actions = actions.into_iter().zip(0..).map(|((at, act), slot)| Action { at: ms(at), slot: slot % 2, act });
        Self {
            plans: false,
            delegates: false,
            keeps_keys: false,
            compacts: false,
            around_turns: None,
            around_runs: None,
            expiry: secs(24 * 3600),
            actions: actions.collect(),
            storm: secs(8),
            outage_ends: None,
            latency: ms(10),
            store_is_down: Range::default(),
            ignores_leases: false,
            store_faults: 0.0,
            function_faults: 0.0,
            model_faults: 0.0,
            kills: 0.0,
            freezes: 0.0,
            mishap_at: None,
        }
    }

    pub fn random() -> Self {
        let (busy, down_from) = (one_of(&[secs(3), secs(6), secs(10)]), up_to(secs(4)));
        let store_is_down = down_from..down_from + if chance(0.04) { secs(35) } else { Duration::ZERO };
        let storm = store_is_down.end.max(busy) + up_to(secs(4));
        let first = Action { at: Duration::ZERO, slot: 0, act: Act::Say { text: wishes(), has_id: chance(0.5) } };
        let later = (0..fastrand::usize(2..9)).map(|_| Action {
            at: up_to(busy),
            slot: fastrand::usize(..2),
            act: Act::random(),
        });
        Self {
            plans: chance(0.5),
            delegates: chance(0.25),
            keeps_keys: chance(0.3),
            around_turns: chance(0.3).then(|| Wrap::random(secs(2))),
            around_runs: chance(0.3).then(|| Wrap::random(secs(5))),
            expiry: if chance(0.15) { secs(1) + up_to(secs(4)) } else { secs(24 * 3600) },
            actions: [first].into_iter().chain(later).collect(),
            storm,
            outage_ends: chance(0.3).then_some(storm + secs(30)),
            latency: one_of(&[ms(2), ms(20), ms(120)]),
            store_is_down,
            ignores_leases: chance(0.15),
            store_faults: one_of(&[0.0, 0.03, 0.15]),
            function_faults: one_of(&[0.0, 0.15, 0.5]),
            model_faults: one_of(&[0.0, 0.0, 0.15]),
            kills: one_of(&[0.0, 0.005, 0.02]),
            freezes: one_of(&[0.0, 0.0, 0.005, 0.02]),
            mishap_at: None,
            compacts: chance(0.3),
        }
    }

    /// Whether a write is sure to have ended once its lease and its timeout have passed.
    pub fn keeps_time(&self) -> bool {
        !self.ignores_leases && self.freezes == 0.0 && !matches!(self.mishap_at, Some((_, Mishap::Freeze(_))))
    }

    /// Runs it with two workers, then has a new process clear up, and checks the promises.
    pub fn run(&self) -> Record {
        let world = World::new(self.clone());
        cluster::run(&world, 2, |process, slot| Worker::new(process).serve(slot));
        // By then the last late request has arrived, and any lease that it gave has ended.
        world.advance_to(world.now().max(self.outage_ends.unwrap_or(self.storm)) + secs(12) + LEASE * 2);
        promises::check(&world);
        std::mem::take(&mut world.record())
    }
}

impl Act {
    pub fn say(text: &str) -> Self {
        Self::Say { text: text.into(), has_id: true }
    }

    pub fn review(verdict: Verdict) -> Self {
        Self::Review { verdict, thinks: ms(100), resumes: true }
    }

    fn random() -> Self {
        match fastrand::u8(..20) {
            0..3 => Self::Say { text: wishes(), has_id: chance(0.5) },
            3..6 => Self::Say { text: "Is anybody there?".into(), has_id: chance(0.5) },
            6..13 => Self::Review {
                verdict: one_of(&[Verdict::Approve, Verdict::Approve, Verdict::Approve, Verdict::Edit, Verdict::Deny]),
                thinks: up_to(one_of(&[ms(100), secs(3)])),
                resumes: chance(0.7),
            },
            13 => Self::Cancel,
            14..16 => Self::Resume,
            16..19 => Self::Settle,
            _ => Self::ShutDown,
        }
    }
}

impl Wrap {
    fn random(longest: Duration) -> Self {
        let time = ms(200) + up_to(longest);
        one_of(&[Self::Timeout(time), Self::Deadline(time), Self::TowerTimeout(time), Self::Retry])
    }
}

fn wishes() -> String {
    let wish = |_| format!("{} {}", one_of(&["note", "refund"]), fastrand::u8(1..3));
    (0..fastrand::u8(1..4)).map(wish).collect::<Vec<_>>().join(" and ")
}
