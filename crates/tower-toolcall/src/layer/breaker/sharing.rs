//! The task that keeps a circuit in step with its record in a store, away from the path of calls.

use std::{
    pin::pin,
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use futures_util::{
    future::{Either, select},
    task::AtomicWaker,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::{
    CircuitBreaker, CircuitRecord, CircuitStore,
    handle::Circuit,
    machine::{Machine, Mark},
};
use crate::util::random_id;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A probe's owner renews this at every poll, so it bounds the wait for a dead owner and not the probe.
const PROBE_LEASE: Duration = Duration::from_secs(3);
/// A backstop for a store that has no timeout of its own.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// A circuit's end of the task. Dropping it ends the task.
#[derive(Debug, Default)]
pub(super) struct Link {
    changed: Arc<Notify>,
    /// The call that waits to hear whether it is the probe.
    pub(super) candidate: AtomicWaker,
    task: OnceLock<AbortOnDropHandle<()>>,
}

impl Link {
    pub(super) fn start(&self, circuit: Weak<Circuit>, store: impl CircuitStore, name: &str, agreed: Mark) {
        let (name, changed) = (name.to_owned(), self.changed.clone());
        let follower = Follower { circuit, changed, store, name, revision: None, agreed, is_missing: false };
        self.task.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(follower.run())));
    }

    /// Wakes whoever has to hear of what happened to the machine since `before`.
    pub(super) fn announce(&self, before: Mark, machine: &Machine) {
        let has_changed = machine.mark() != before;
        if has_changed {
            self.changed.notify_one();
        }
        if has_changed || !machine.has_candidate() {
            self.candidate.wake();
        }
    }
}

struct Follower<S> {
    circuit: Weak<Circuit>,
    changed: Arc<Notify>,
    store: S,
    name: String,
    /// The last revision that was seen in the store.
    revision: Option<String>,
    /// The machine as it was then. If it has moved on, the store has to be told.
    agreed: Mark,
    /// The store has no record, and may have lost it.
    is_missing: bool,
}

impl<S: CircuitStore> Follower<S> {
    async fn run(mut self) {
        while self.step().await.is_some() {
            let mut next_poll = pin!(sleep(POLL_INTERVAL));
            // Adopting a record is a change too, but not one that the store has to be told.
            while let Either::Left(_) = select(pin!(self.changed.notified()), &mut next_poll).await {
                if self.update(|machine| machine.mark()) != Some(self.agreed) {
                    break;
                }
            }
        }
    }

    /// One exchange with the store. It gives `None` once the circuit is gone.
    async fn step(&mut self) -> Option<()> {
        let (mark, proposal) = self.update(|machine| (machine.mark(), self.proposal(machine)))?;
        let answer = timeout(STORE_TIMEOUT, self.exchange(proposal.as_ref())).await;
        let stored = match answer.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(stored) => stored,
            Err(error) => {
                tracing::debug!(circuit = self.name, %error, "the circuit's store failed, so this replica decides");
                return self.update(|machine| machine.grant_probe(mark));
            }
        };
        self.is_missing = stored.is_none();
        let Some(stored) = stored else { return Some(()) };

        if proposal.is_some_and(|proposal| proposal.revision == stored.revision) {
            self.agreed = mark;
            self.update(|machine| machine.grant_probe(mark))?;
        } else if self.revision.as_ref() != Some(&stored.revision) {
            let agreed = self.agreed;
            self.agreed = self.update(|machine| {
                // An operator's command outranks the store, and is proposed again over the new revision.
                if machine.mark().is_commanded_since(agreed) {
                    self.changed.notify_one();
                    return agreed;
                }
                machine.adopt(&stored, Instant::now());
                machine.mark()
            })?;
        }
        self.revision = Some(stored.revision);
        Some(())
    }

    fn proposal(&self, machine: &Machine) -> Option<CircuitRecord> {
        let is_lost = self.is_missing && machine.closed().is_none();
        (machine.mark() != self.agreed || machine.is_probing() || is_lost).then(|| {
            let (remaining, pause) = machine.timing(Instant::now(), PROBE_LEASE);
            CircuitRecord { revision: random_id(), state: machine.state(), remaining, pause }
        })
    }

    async fn exchange(&self, proposal: Option<&CircuitRecord>) -> Result<Option<CircuitRecord>, BoxError> {
        match proposal {
            Some(record) => self.store.swap(&self.name, self.revision.as_deref(), record).await.map(Some),
            None => self.store.load(&self.name).await,
        }
    }
}

impl<S> Follower<S> {
    fn update<R>(&self, change: impl FnOnce(&mut Machine) -> R) -> Option<R> {
        Some(CircuitBreaker(self.circuit.upgrade()?).update(change))
    }
}

impl<S> Drop for Follower<S> {
    /// The circuit may outlive its runtime or a store that panics, and must not wait for either.
    fn drop(&mut self) {
        self.update(Machine::stop_sharing);
    }
}
