//! Keeps a stored conversation to one loop at a time.
//!
//! A lease only saves work. That no write starts twice rests on the conditional append, and not on any clock.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::{
    Error,
    agent::{Stop, answer::End, service::Role},
    conversation::{Entry, HEAD_START, Journal, Stored},
    util::random_id,
};

/// How often a run looks for a cancellation from another process.
const NEWS_INTERVAL: Duration = Duration::from_secs(1);

const LONGEST_PAUSE: Duration = Duration::from_millis(250);

struct Lease {
    stored: Stored,
    owner: String,
    duration: Duration,
}

impl Session {
    pub(super) async fn drive_under_lease(&mut self) -> Result<End, Stop> {
        let Some(stored) = self.journal.store().cloned() else { return self.drive().await };
        let lease = Lease { stored, owner: random_id(), duration: self.agent.lease };
        let (journal, shutdown) = (self.journal.clone(), self.agent.shutdown.signal.clone());
        // The latest message whose sender has been given time to answer it.
        let mut ceded = self.message;
        loop {
            let since = self.acquire(&lease).await?;
            self.halt = self.cancel.child_token();
            let halt = self.halt.clone();
            let keeping = futures_util::future::join3(
                lease.renew(since, &halt),
                watch_for_cancellation(&journal, NEWS_INTERVAL.min(lease.duration / 3), &halt),
                async {
                    shutdown.cancelled().await;
                    halt.cancel();
                },
            );
            let driving = async {
                journal.catch_up().await.map_err(Stop::NotSaved)?;
                self.drive().await
            };
            // The lease is looked at first, so that a process which wakes from a long pause starts nothing.
            let ended = match select(pin!(keeping), pin!(driving)).await {
                Either::Left((_, driving)) => driving.await,
                Either::Right((ended, _)) => ended,
            };
            lease.release().await;
            if !matches!(ended, Err(Stop::Interrupted)) || self.role == Role::Closer {
                return ended;
            }
            let progress = journal.progress();
            if self.is_overtaken(&progress) && !self.halt.is_cancelled() {
                if self.role != Role::Answerer || std::mem::replace(&mut ceded, progress.messages) == progress.messages
                {
                    return ended;
                }
                self.let_sender_begin(progress.revision).await;
            }
        }
    }

    /// Waits until another process has added something, or has had the time to take the lease.
    async fn let_sender_begin(&self, revision: u64) {
        let watching = async {
            while self.journal.progress().revision == revision && self.journal.catch_up().await.is_ok() {
                sleep(LONGEST_PAUSE).await;
            }
        };
        let waiting = self.agent.shutdown.signal.run_until_cancelled(timeout(HEAD_START, watching));
        self.cancel.run_until_cancelled(waiting).await;
    }

    /// Cancels a run whose message no loop has taken up yet, or recovery would go on with it.
    async fn cancel_elsewhere(&self) -> Stop {
        let cancelling = self.journal.append(|state| {
            let is_own =
                self.has_message && state.progress().messages == self.message && state.progress().run.is_under_way();
            Vec::from_iter(is_own.then_some(Entry::Cancelled))
        });
        cancelling.await.map_or_else(Stop::NotSaved, |_| Stop::Cancelled)
    }

    /// Waits until no other process is working on the conversation, and gives the time from which the lease holds.
    async fn acquire(&self, lease: &Lease) -> Result<Instant, Stop> {
        let mut pause = Duration::from_millis(10);
        loop {
            if self.agent.shutdown.signal.is_cancelled() {
                return Err(Stop::Interrupted);
            }
            let asked = Instant::now();
            if lease.stored.lease(&lease.owner, lease.duration).await.map_err(Stop::NotSaved)? {
                return Ok(asked);
            }
            // This also finds out if the conversation has been deleted.
            self.journal.catch_up().await.map_err(Stop::NotSaved)?;
            match () {
                () if self.cancel.is_cancelled() => return Err(self.cancel_elsewhere().await),
                () if self.role != Role::Answerer => return Err(Stop::Interrupted),
                () if self.base.is_past_deadline() => return Err(Stop::Failed(Error::too_late())),
                () => sleep(pause).await,
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

impl Lease {
    /// Renews the lease until it is lost, and then halts the run.
    async fn renew(&self, mut since: Instant, halt: &CancellationToken) {
        loop {
            sleep(self.duration / 3).await;
            let (asked, left) = (Instant::now(), self.duration.saturating_sub(since.elapsed()));
            if left.is_zero()
                || !matches!(timeout(left, self.stored.lease(&self.owner, self.duration)).await, Ok(Ok(true)))
            {
                tracing::warn!(conversation = %self.stored.id, "the lease on a conversation was lost");
                return halt.cancel();
            }
            since = asked;
        }
    }

    /// If this fails, the lease runs out by itself.
    async fn release(&self) {
        let _ = timeout(self.duration / 3, self.stored.lease(&self.owner, Duration::ZERO)).await;
    }
}

async fn watch_for_cancellation(journal: &Journal, interval: Duration, halt: &CancellationToken) {
    while !halt.is_cancelled() {
        sleep(interval).await;
        // An append waits for this, so it is not tried for long.
        let _ = timeout(interval, journal.catch_up()).await;
        if journal.progress().run.is_cancelled() {
            halt.cancel();
        }
    }
}
