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
    Claim, Lease,
    backlog::{Change, PERSISTENCE, Update},
    outcome,
    record::{Record, is_misconfigured},
    store::{NO_ANSWER, storable, within},
};
use crate::{
    CallContext, Error, ErrorKind, Reply,
    util::{Limit, Timed, after, random_id},
    write::{Hold, WriteState},
};

#[derive(Clone, Copy)]
pub(super) enum Opening {
    Claim,
    TakeOver,
}

impl Opening {
    /// What puts the record back as it was.
    fn undo(self) -> Change {
        match self {
            Self::Claim => Change::Release,
            Self::TakeOver => Change::Abandon,
        }
    }
}

/// How the call that holds a key ended.
pub(super) enum Ending {
    /// What becomes of the record is known.
    Decided(Change),
    /// That depends on the writes that are still running.
    Open,
    /// The same, and the call goes on as the job that this error names.
    Job(Error),
}

impl From<Change> for Ending {
    fn from(change: Change) -> Self {
        Self::Decided(change)
    }
}

impl Ending {
    pub(super) fn of(result: &Result<Reply, Error>, state: WriteState) -> Self {
        match result {
            Err(error) if error.kind() == ErrorKind::InProgress => Self::Job(error.clone()),
            Err(error) if error.is_open_ended() => Self::Open,
            Err(error)
                if state.allows_retry() && !(state.may_have_written() && error.kind() == ErrorKind::ResultLost) =>
            {
                Self::Open
            }
            _ => Change::Finish(outcome::write(result.clone())).into(),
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
        let ((answer, answered), (ending, ended), (first_attempt, tried)) =
            (oneshot::channel(), oneshot::channel(), oneshot::channel());
        let (hold, running) = (call.hold_key(&self.key), call.keep_running());
        let keeper = Keeper { record: self.clone(), owner: random_id(), hold: hold.clone() };
        let task = async move {
            let claim = keeper.open(opening).await;
            let (is_held, is_in_doubt) =
                (matches!(claim, Ok(Claim::New)), claim.as_ref().is_err_and(|error| !is_misconfigured(error)));
            let _ = answer.send(claim);
            if is_held {
                let change = keeper.hold_until(ended).await;
                keeper.into_update(change).deliver(first_attempt, running).await;
            } else if is_in_doubt {
                drop(running);
                keeper.into_update(opening.undo()).undo_lost_request().await;
            }
        };
        tokio::spawn(task.in_current_span());

        let limit = Limit { wait: self.settings.store_timeout, deadline: call.deadline() };
        let held = Held { hold, if_dropped: opening.undo().into(), ending: Some(ending), tried, limit };
        let claim = Timed::new(answered, limit).await.ok_or(NO_ANSWER)???;
        Ok((claim, held))
    }
}

/// The caller's end of a key that is held.
pub(super) struct Held {
    pub(super) hold: Hold,
    pub(super) if_dropped: Ending,
    ending: Option<oneshot::Sender<Ending>>,
    tried: oneshot::Receiver<()>,
    limit: Limit,
}

impl Held {
    /// Waits a short while for the store, so that a prompt repeat finds the record as it should be.
    pub(super) async fn end(mut self, ending: Ending) {
        let is_prompt = matches!(ending, Ending::Decided(_)) || self.hold.is_idle();
        self.send(ending);
        if is_prompt {
            Timed::new(&mut self.tried, self.limit).await;
        }
    }

    fn send(&mut self, ending: Ending) {
        let Some(sender) = self.ending.take() else { return };
        if !matches!(ending, Ending::Job(_) | Ending::Decided(Change::Finish(_))) {
            self.hold.close();
        }
        let _ = sender.send(ending);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let ending = mem::replace(&mut self.if_dropped, Ending::Open);
        self.send(ending);
    }
}

struct Keeper {
    record: Arc<Record>,
    owner: String,
    hold: Hold,
}

impl Keeper {
    /// It covers an attempt that starts at the last moment, so no other call takes over while that runs.
    fn lease(&self) -> Lease<'_> {
        let Record { settings, timeout, .. } = &*self.record;
        settings.lease_of(&self.owner, storable(settings.lease.saturating_add(*timeout)))
    }

    /// The store gave the lease no earlier than it was `asked` for.
    fn leased_since(&self, asked: Instant) {
        self.hold.allow(after(asked, self.record.settings.lease), after(asked, self.lease().duration));
    }

    async fn open(&self, opening: Opening) -> Result<Claim, BoxError> {
        let Record { settings, key, fingerprint, caller, .. } = &*self.record;
        self.leased_since(Instant::now());
        let claim = || settings.store.claim_as(caller.as_ref(), key, fingerprint, self.lease());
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

    /// Renews the lease until the call has ended, and with it any write, thread or job that it left running.
    async fn hold_until(&self, ended: oneshot::Receiver<Ending>) -> Change {
        let decided = async { self.decide(ended.await.unwrap_or(Ending::Open)).await };
        let change = match select(pin!(decided), pin!(self.renew_until_lost())).await {
            Either::Left((change, _)) => change,
            Either::Right(((), decided)) => decided.await,
        };
        match change {
            // No other call will get the key, so work that the call left behind may start when it can.
            Change::Finish(_) => {
                self.hold.allow(after(Instant::now(), Duration::MAX), after(Instant::now(), Duration::MAX))
            }
            Change::Release | Change::Abandon => self.hold.close(),
        }
        change
    }

    async fn decide(&self, ending: Ending) -> Change {
        let _listed = match ending {
            Ending::Decided(change) => return change,
            Ending::Open => None,
            Ending::Job(in_progress) => Some(self.record.settings.jobs.list(&self.record.key, in_progress)),
        };
        let late_result = self.hold.idle().await;
        self.hold.close();
        let state = self.hold.context().write_state();
        match late_result.map(|result| Ending::of(&result, state)) {
            Some(Ending::Decided(change)) => change,
            _ if state.allows_retry() => Change::Release,
            _ => Change::Abandon,
        }
    }

    async fn renew_until_lost(&self) {
        let Record { settings, key, .. } = &*self.record;
        loop {
            sleep(settings.lease / 3).await;
            let asked = Instant::now();
            match within(settings.store_timeout, settings.store.renew(key, self.lease())).await {
                Ok(true) => self.leased_since(asked),
                Ok(false) => return self.hold.close(),
                Err(error) => tracing::warn!(key, %error, "the lease on an idempotency key was not renewed"),
            }
        }
    }

    /// Lets go of the call, whose events end only when nothing refers to it.
    fn into_update(self, change: Change) -> Arc<Update> {
        Arc::new(Update { record: self.record, owner: self.owner, change })
    }
}
