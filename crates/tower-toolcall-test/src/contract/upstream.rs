//! A function that does as a check tells it, and counts its runs.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_toolcall::{Call, Definition, Effect, Error, Reply, Tool};

use super::{Boxed, boxed};
use crate::lock;

/// How long a run takes, and how it ends.
#[derive(Clone)]
pub(super) struct Act(pub(super) Duration, pub(super) Result<(), Error>);

const BRIEFLY: Duration = Duration::from_millis(10);

pub(super) fn answer() -> Act {
    Act(BRIEFLY, Ok(()))
}

pub(super) fn fail(error: impl Into<Error>) -> Act {
    Act(BRIEFLY, Err(error.into()))
}

pub(super) fn call(n: usize) -> Call {
    Call::new(json!({"n": n}).into())
}

/// Plays its acts in order, and repeats the last. An answer has the number of its run.
#[derive(Clone, Default)]
pub(super) struct Upstream(Arc<Mutex<Played>>);

#[derive(Default)]
struct Played {
    acts: VecDeque<Act>,
    runs: usize,
    answers: usize,
}

impl Upstream {
    pub(super) fn new(acts: impl IntoIterator<Item = Act>) -> Self {
        let upstream = Self::default();
        upstream.then(acts);
        upstream
    }

    pub(super) fn then(&self, acts: impl IntoIterator<Item = Act>) {
        lock(&self.0).acts = acts.into_iter().collect();
    }

    pub(super) fn runs(&self) -> usize {
        lock(&self.0).runs
    }

    pub(super) fn answers(&self) -> usize {
        lock(&self.0).answers
    }

    /// Whether `reply` is what the latest run answered.
    pub(super) fn gave(&self, reply: &Reply) -> bool {
        reply.data()["run"] == self.runs()
    }

    pub(super) fn tool(&self, effect: Effect) -> Tool {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
        Tool::new(Definition::new("probe", "Does as the check says.", schema).with_effect(effect), self.service())
    }

    /// The same function with no `Tool` around it.
    pub(super) fn service(&self) -> Boxed {
        let upstream = self.clone();
        boxed(service_fn(move |_| upstream.clone().play()))
    }

    async fn play(self) -> Result<Reply<Value>, Error> {
        let (Act(delay, ending), run) = {
            let mut played = lock(&self.0);
            played.runs += 1;
            let act = played.acts[0].clone();
            if played.acts.len() > 1 {
                played.acts.pop_front();
            }
            (act, played.runs)
        };
        sleep(delay).await;
        ending?;
        lock(&self.0).answers += 1;
        Ok(Reply::new(json!({"run": run})))
    }
}
