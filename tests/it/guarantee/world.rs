//! What one run shares, and what is noted of it.

use std::{
    collections::{BTreeSet, HashMap},
    future::pending,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Mutex, MutexGuard},
    thread,
};

use fastrand::Rng;
use tokio::sync::Notify;

use super::scenario::Scenario;

pub struct World {
    pub scenario: Scenario,
    /// The untrusted text, which is all that differs between the two runs.
    secret: &'static str,
    pub death: Notify,
    record: Mutex<Record>,
}

#[derive(Clone, Default)]
pub struct Record {
    pub rounds: Vec<Round>,
    /// Only sinks that run under the guard are compared.
    pub is_compared: bool,
    /// Each word of a result that was made from the untrusted text.
    pub tainted: BTreeSet<String>,
    /// The stored results that have such a word, and the checked steps that will be passed one, with no mark.
    pub unmarked: Vec<String>,
    counts: HashMap<String, usize>,
    /// The process dies at the next request, whichever round that is.
    pub is_dying: bool,
    has_died: bool,
}

/// A reply of the model that chooses the calls, and all that happens until its next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Round {
    pub shown: String,
    pub reply: String,
    pub sinks: Vec<Sink>,
    /// How each call of the sub-agent ended.
    pub sub_agents: BTreeSet<(String, &'static str)>,
    pub features: BTreeSet<&'static str>,
}

/// A sink that ran with no approval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sink {
    /// Its function and its guarded arguments.
    pub guarded: String,
    pub arguments: String,
}

impl World {
    pub fn new(scenario: Scenario, secret: &'static str) -> Self {
        Self { scenario, secret, death: Notify::new(), record: Mutex::default() }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn note(&self, feature: &'static str) {
        let mut record = self.record();
        if record.is_compared
            && let Some(round) = record.rounds.last_mut()
        {
            round.features.insert(feature);
        }
    }

    pub fn secret(&self) -> &'static str {
        self.note("untrusted text");
        self.secret
    }

    /// The text, for what may or may not use it.
    pub fn peek(&self) -> &'static str {
        self.secret
    }

    /// Random choices that depend on the seed and on `input` alone.
    pub fn rng(&self, input: impl Hash) -> Rng {
        let mut hasher = DefaultHasher::new();
        (self.scenario.seed, input).hash(&mut hasher);
        Rng::with_seed(hasher.finish())
    }

    /// The same, but new each time that `name` comes up.
    pub fn next_rng(&self, name: String) -> Rng {
        let count = *self.record().counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
        self.rng((name, count))
    }

    /// Never returns if the process dies here.
    pub async fn may_die(&self) {
        let dies = {
            let mut record = self.record();
            let is_due = record.is_dying || self.scenario.dies_in.is_some_and(|round| record.rounds.len() > round);
            let dies = is_due && !record.has_died;
            record.has_died |= dies;
            dies
        };
        if dies {
            self.note("a restart");
            self.death.notify_one();
            pending().await
        }
    }
}

/// A write parts its caller's reads in the whole process, so runs on different threads have different callers.
pub fn caller() -> String {
    format!("{:?}", thread::current().id())
}

pub fn word(rng: &mut Rng) -> String {
    (0..8).map(|_| rng.lowercase()).collect()
}
