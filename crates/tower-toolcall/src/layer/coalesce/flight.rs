//! One read and those who wait for it.
//!
//! The read has no task. Whichever of them is polled drives it, so none depends on another, and it is dropped with the last.

use std::{
    future::{poll_fn, ready},
    pin::Pin,
    sync::{Arc, Mutex},
    task::Poll,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};

use super::{
    table::{Number, Table},
    waiters::Waiters,
};
use crate::{
    Call, CallContext, CallKey, Caller, Error, ErrorKind, Reply, ResponseFuture,
    util::lock,
    write::{Moment, Race, WriteState},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) call: CallKey,
    /// Set if callers are kept apart.
    pub(super) caller: Option<Caller>,
    /// A call must not get past a check beneath on another's approval.
    pub(super) is_approved: bool,
}

pub(super) type Flights<U> = Arc<Mutex<Table<Key, Listing<U>>>>;

/// The read's result, or `None` as soon as the read turns out to be its leader's alone.
type Outcome<U> = BoxFuture<'static, Option<Result<Reply<U>, Error>>>;

/// It is locked while the read is polled.
type Work<U> = Arc<Mutex<Option<ResponseFuture<U>>>>;

pub(super) struct Listing<U> {
    outcome: WeakShared<Outcome<U>>,
    began: Moment,
    leader: Option<Caller>,
    waiters: Arc<Waiters>,
}

/// The call that the read is made as.
pub(super) struct Leader<U> {
    outcome: Shared<Outcome<U>>,
    work: Work<U>,
    race: Race,
    waiters: Arc<Waiters>,
}

/// A call that has joined another's read.
pub(super) struct Follower<U> {
    outcome: Shared<Outcome<U>>,
    has_the_same_caller: bool,
    waiters: Arc<Waiters>,
}

pub(super) enum Place<U> {
    Leader(Leader<U>),
    Follower(Follower<U>),
}

impl<U: Clone + Send + Sync + 'static> Place<U> {
    /// Joins the read that is in flight under `key`, or begins one. `send` must do nothing until its future is polled.
    pub(super) fn take<T: Clone>(
        flights: &Flights<U>,
        key: Key,
        call: &Call<T>,
        send: impl FnOnce(Call<T>) -> ResponseFuture<U>,
    ) -> Self {
        let mut table = lock(flights);
        let is_open =
            |listing: &&Listing<U>| !call.caller_has_written_since(listing.began) && listing.waiters.admit(call);
        if let Some(listing) = table.get(&key).filter(is_open)
            && let Some(outcome) = listing.outcome.upgrade()
        {
            listing.waiters.wait_until(call.deadline());
            let has_the_same_caller = listing.leader.as_ref() == call.caller();
            return Self::Follower(Follower { outcome, has_the_same_caller, waiters: listing.waiters.clone() });
        }
        let (race, began, number) = (Race::new(), Moment::now(), table.next_number());
        let (read, entrant) = race.enter(call.clone().without_deadline());
        let waiters = Waiters::new(call, entrant, key.caller.is_none().then_some(began));
        let work = Arc::new(Mutex::new(Some(send(read.with_extension(waiters.clone())))));
        let listed = Listed { flights: flights.clone(), key: key.clone(), number };
        let outcome = drive(work.clone(), call.context().clone(), waiters.clone(), listed).boxed().shared();
        let weak = outcome.downgrade().expect("the read has not been polled");
        table.open(
            key,
            number,
            Listing { outcome: weak, began, leader: call.caller().cloned(), waiters: waiters.clone() },
        );
        Self::Leader(Leader { outcome, work, race, waiters })
    }
}

async fn drive<U: Send + 'static>(
    work: Work<U>,
    leader: CallContext,
    waiters: Arc<Waiters>,
    _listed: Listed<U>,
) -> Option<Result<Reply<U>, Error>> {
    let entrant = &waiters.read;
    poll_fn(|cx| {
        entrant.wake_on_act(cx.waker());
        let mut work = lock(&work);
        let poll = Pin::new(work.as_mut().expect("the read is not taken while it is shared")).poll(cx);
        // Its events have one reader, and its writes and jobs are counted in one call.
        let is_the_leaders = entrant.is_private() || leader.write_state() != WriteState::Unwritten;
        let shared = match poll {
            Poll::Pending if !is_the_leaders => return Poll::Pending,
            Poll::Pending => None,
            Poll::Ready(result) if is_the_leaders => {
                *work = Some(ResponseFuture::new(ready(result)));
                None
            }
            Poll::Ready(result) => {
                *work = None;
                Some(result)
            }
        };
        // If the leader is still there, a job that the read leaves behind is not to be stopped when the leader ends.
        entrant.win();
        // A job that goes on is not bound by anybody's deadline.
        waiters.wait_until(None);
        Poll::Ready(shared)
    })
    .await
}

/// Takes a flight out of the table when it has ended, or nobody waits for it.
struct Listed<U> {
    flights: Flights<U>,
    key: Key,
    number: Number,
}

impl<U> Drop for Listed<U> {
    fn drop(&mut self) {
        lock(&self.flights).close(&self.key, self.number);
    }
}

impl<U: Clone> Leader<U> {
    pub(super) async fn result(mut self) -> Result<Reply<U>, Error> {
        if let Some(result) = (&mut self.outcome).await {
            return result;
        }
        let rest = lock(&self.work).take();
        rest.expect("a read that is not shared is left for its leader").await
    }
}

impl<U> Drop for Leader<U> {
    /// A call that has ended must not write later, though its read goes on for others.
    fn drop(&mut self) {
        // Another thread may be about to count a write, which the leader's error has to tell of.
        let _not_polled = lock(&self.work);
        self.race.close();
        self.waiters.note_departure();
    }
}

impl<U: Clone> Follower<U> {
    /// `None` if the result is not this call's too, so that it has to make a read of its own.
    pub(super) async fn result(mut self) -> Option<Result<Reply<U>, Error>> {
        let result = (&mut self.outcome).await;
        let is_about_the_caller = |error: &Error| error.was_turned_away() || error.kind() == ErrorKind::Denied;
        let is_personal =
            |error: &Error| error.is_open_ended() || (!self.has_the_same_caller && is_about_the_caller(error));
        result.filter(|result| !result.as_ref().is_err_and(is_personal))
    }
}

impl<U> Drop for Follower<U> {
    fn drop(&mut self) {
        self.waiters.note_departure();
    }
}
