//! One read and those who wait for it.
//!
//! The read has no task. Whichever of them is polled drives it, so none depends on another, and it is dropped with the last.

use std::{
    future::{poll_fn, ready},
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Poll,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};

use super::table::{Number, Table};
use crate::{
    Call, CallContext, CallKey, Caller, Error, ErrorKind, Reply, ResponseFuture,
    layer::lock,
    write::{Entrant, Moment, Race, WriteState},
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
    departures: Arc<Departures>,
}

/// Among the extensions of a read that any caller may join, and so of its own calls: when it began.
///
/// Those who join it later may have written just before then, so those calls must join no read from before that.
#[derive(Clone, Copy)]
struct SharedSince(Moment);

/// A read has no deadline, so a steady flow of calls could keep one that hangs alive, and all wait for it in vain.
#[derive(Default)]
struct Departures {
    leader_has_left: AtomicBool,
    /// Another call has given up since, so nobody joins any more.
    is_overdue: AtomicBool,
}

/// The call that the read is made as.
pub(super) struct Leader<U> {
    outcome: Shared<Outcome<U>>,
    work: Work<U>,
    race: Race,
    departures: Arc<Departures>,
}

/// A call that has joined another's read.
pub(super) struct Follower<U> {
    outcome: Shared<Outcome<U>>,
    has_the_same_caller: bool,
    departures: Arc<Departures>,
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
        let open = table.get(&key).filter(|listing| !listing.departures.is_overdue.load(SeqCst));
        let earliest = call.extension::<SharedSince>().map_or_else(Moment::default, |since| since.0);
        let fresh = open.filter(|listing| listing.began >= earliest && !call.caller_has_written_since(listing.began));
        if let Some((outcome, listing)) = fresh.and_then(|listing| Some((listing.outcome.upgrade()?, listing))) {
            let has_the_same_caller = listing.leader.as_ref() == call.caller();
            return Self::Follower(Follower { outcome, has_the_same_caller, departures: listing.departures.clone() });
        }
        let (race, began, number) = (Race::new(), Moment::now(), table.next_number());
        let (read, entrant) = race.enter(call.clone().without_deadline());
        let read = if key.caller.is_none() { read.with_extension(SharedSince(began)) } else { read };
        let work = Arc::new(Mutex::new(Some(send(read))));
        let listed = Listed { flights: flights.clone(), key: key.clone(), number };
        let outcome = drive(work.clone(), entrant, call.context().clone(), listed).boxed().shared();
        let weak = outcome.downgrade().expect("the read has not been polled");
        let (leader, departures) = (call.caller().cloned(), Arc::<Departures>::default());
        table.open(key, number, Listing { outcome: weak, began, leader, departures: departures.clone() });
        Self::Leader(Leader { outcome, work, race, departures })
    }
}

async fn drive<U: Send + 'static>(
    work: Work<U>,
    entrant: Entrant,
    leader: CallContext,
    _listed: Listed<U>,
) -> Option<Result<Reply<U>, Error>> {
    poll_fn(|cx| {
        let mut work = lock(&work);
        let poll = Pin::new(work.as_mut().expect("the read is not taken while it is shared")).poll(cx);
        // Its events have one reader, and its writes and jobs are counted in one call.
        let is_the_leaders = entrant.has_acted() || leader.write_state() != WriteState::Unwritten;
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
        self.departures.leader_has_left.store(true, SeqCst);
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
        let Departures { leader_has_left, is_overdue } = &*self.departures;
        is_overdue.fetch_or(leader_has_left.load(SeqCst), SeqCst);
    }
}
