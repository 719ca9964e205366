//! The task that takes a key, renews its lease and records the end, whatever the caller does.

use std::{mem, pin::pin, sync::Arc, time::Duration};

use futures_util::future::{Either, select};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tower::BoxError;
use tracing::Instrument;

use super::{
    Claim, IdempotencyLayer, IdempotencyStore, Lease,
    once::{new_owner, storable, within},
};
use crate::{
    CallContext, Effect,
    call::Hold,
    util::{Limit, Timed, after},
};

/// How long the task goes on with one change to a record, after its caller has stopped waiting.
const PERSISTENCE: Duration = Duration::from_secs(30);

/// The record of one keyed call.
pub(super) struct Record {
    pub(super) settings: Arc<IdempotencyLayer>,
    pub(super) key: String,
    pub(super) fingerprint: String,
    pub(super) effect: Effect,
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy)]
pub(super) enum Opening {
    Claim,
    TakeOver,
}

pub(super) enum Ending {
    Finished(String),
    Free,
    Unknown,
    /// Free, unless this context's count shows a write once all that are running have ended.
    Failed(CallContext),
}

impl Opening {
    /// What puts the record back as it was.
    fn undo(self) -> Ending {
        match self {
            Self::Claim => Ending::Free,
            Self::TakeOver => Ending::Unknown,
        }
    }
}

impl Record {
    /// Tries to get the key. It is held if the claim is `New`.
    pub(super) async fn open(
        self: &Arc<Self>,
        opening: Opening,
        call: &CallContext,
    ) -> Result<(Claim, Held), BoxError> {
        let ((answer, answered), (ending, ended), (record, recorded)) =
            (oneshot::channel(), oneshot::channel(), oneshot::channel());
        let hold = Arc::new(Hold::new(call.deadline()));
        let keeper = Keeper { record: self.clone(), owner: new_owner(), hold: hold.clone() };
        let shutdown: Vec<_> = call.bindings().map(|binding| binding.running_writes.token()).collect();
        let task = async move {
            let claim = keeper.open(opening).await;
            let (is_held, is_in_doubt) = (matches!(claim, Ok(Claim::New)), claim.is_err());
            let _ = answer.send(claim);
            if is_held {
                keeper.record(keeper.hold_until(ended).await, Some(record)).await;
            }
            drop(shutdown);
            if is_in_doubt {
                // The store may have done it, and lost only its answer.
                keeper.record(opening.undo(), None).await;
            }
        };
        tokio::spawn(task.in_current_span());

        let limit = Limit { wait: self.settings.store_timeout, deadline: call.deadline() };
        let held = Held { hold, if_dropped: opening.undo(), ending: Some(ending), recorded, limit };
        let claim = Timed::new(answered, limit).await.ok_or("the idempotency store did not answer in time")???;
        Ok((claim, held))
    }
}

/// The caller's end of a key that is held.
pub(super) struct Held {
    pub(super) hold: Arc<Hold>,
    pub(super) if_dropped: Ending,
    ending: Option<oneshot::Sender<Ending>>,
    recorded: oneshot::Receiver<()>,
    limit: Limit,
}

impl Held {
    /// Waits a short while for the store, so that a prompt repeat finds the record as it should be.
    pub(super) async fn end(mut self, ending: Ending) {
        let is_prompt = matches!(ending, Ending::Finished(_)) || self.hold.running.is_empty();
        self.send(ending);
        if is_prompt {
            Timed::new(&mut self.recorded, self.limit).await;
        }
    }

    fn send(&mut self, ending: Ending) {
        let Some(sender) = self.ending.take() else { return };
        match ending {
            // No other call will get the key, so a job in the background may start when it can.
            Ending::Finished(_) => self.hold.extend(after(Instant::now(), Duration::MAX)),
            _ => self.hold.close(),
        }
        let _ = sender.send(ending);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let ending = mem::replace(&mut self.if_dropped, Ending::Unknown);
        self.send(ending);
    }
}

struct Keeper {
    record: Arc<Record>,
    owner: String,
    hold: Arc<Hold>,
}

impl Keeper {
    /// It covers an attempt that starts at the last moment, so no other call takes over while that runs.
    fn lease(&self) -> Lease<'_> {
        let Record { settings, timeout, .. } = &*self.record;
        settings.lease_of(&self.owner, storable(settings.lease.saturating_add(*timeout)))
    }

    async fn open(&self, opening: Opening) -> Result<Claim, BoxError> {
        let Record { settings, key, fingerprint, .. } = &*self.record;
        self.hold.extend(after(Instant::now(), settings.lease));
        let claim = || settings.store.claim(key, fingerprint, self.lease());
        let opened = async {
            match opening {
                Opening::Claim => claim().await,
                Opening::TakeOver if !settings.store.take_over(key, self.lease()).await? => Ok(Claim::Running),
                Opening::TakeOver => match claim().await? {
                    Claim::Running | Claim::New => Ok(Claim::New),
                    _ => Err("the key was settled and used again for other arguments".into()),
                },
            }
        };
        within(PERSISTENCE.max(settings.store_timeout), opened).await
    }

    /// Renews the lease until the call has ended, and with it any write that a timeout left running.
    async fn hold_until(&self, ended: oneshot::Receiver<Ending>) -> Ending {
        let ended = async {
            let ending = ended.await.unwrap_or(Ending::Unknown);
            if !matches!(ending, Ending::Finished(_)) {
                self.hold.running.wait().await;
            }
            ending
        };
        match select(pin!(ended), pin!(self.renew_until_lost())).await {
            Either::Left((ending, _)) => ending,
            Either::Right(((), ended)) => ended.await,
        }
    }

    async fn renew_until_lost(&self) {
        let Record { settings, key, .. } = &*self.record;
        loop {
            sleep(settings.lease / 3).await;
            let asked = Instant::now();
            match within(settings.store_timeout, settings.store.renew(key, self.lease())).await {
                Ok(true) => self.hold.extend(after(asked, settings.lease)),
                Ok(false) => return self.hold.close(),
                Err(error) => tracing::warn!(key, %error, "the lease on an idempotency key was not renewed"),
            }
        }
    }

    /// Tries until the store answers or it is time to give up. The caller waits for the first try only.
    async fn record(&self, ending: Ending, mut caller: Option<oneshot::Sender<()>>) {
        let (key, is_held) = (&self.record.key, caller.is_some());
        let trying = async {
            let mut pause = Duration::from_millis(100);
            loop {
                let answer = within(self.record.settings.store_timeout.max(PERSISTENCE / 3), self.apply(&ending)).await;
                drop(caller.take());
                match answer {
                    Ok(was_owned) => return was_owned,
                    Err(error) => tracing::debug!(key, %error, "an idempotency record was not changed"),
                }
                sleep(pause).await;
                pause = Duration::from_secs(2).min(pause * 2);
            }
        };
        if Timed::new(trying, Limit::of(PERSISTENCE)).await != Some(true) && is_held {
            tracing::error!(key, "the end of a keyed write may not have been recorded");
        }
    }

    async fn apply(&self, ending: &Ending) -> Result<bool, BoxError> {
        let (Record { settings, key, .. }, owner) = (&*self.record, &self.owner);
        match ending {
            Ending::Finished(outcome) => settings.store.finish(key, owner, outcome, settings.keep).await,
            Ending::Free => settings.store.release(key, owner).await,
            Ending::Failed(inside) if !inside.has_written() => settings.store.release(key, owner).await,
            Ending::Failed(_) | Ending::Unknown => {
                tracing::warn!(key, "a keyed write has an unknown outcome");
                settings.store.renew(key, settings.lease_of(owner, Duration::ZERO)).await
            }
        }
    }
}
