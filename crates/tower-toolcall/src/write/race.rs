//! Which of the attempts at a read may do what cannot be taken back.

use std::{
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::Waker,
};

use futures_util::task::AtomicWaker;

use crate::{Call, CallContext};

/// Lets only one of several attempts at a read *act*: stream to the call's reader, or begin a write in a nested call.
///
/// The first attempt to act wins. The others' events are dropped, and their writes are refused as `NOT_RUN`, so a layer
/// such as a hedge can discard those attempts and leave no trace.
///
/// ```
/// use tower_toolcall::{Call, Progress, write::{Entrant, Race}};
///
/// # #[tokio::main] async fn main() {
/// let (call, race) = (Call::new(()), Race::new());
/// let (first, first_entrant): (_, Entrant) = race.enter(call.clone());
/// let (second, second_entrant) = race.enter(call);
///
/// second.report_progress(Progress::new(1)).await;
/// assert!(second_entrant.has_won() && first.has_lost_a_race());
/// assert!(first.child(()).begin_write(None).is_err() && !first_entrant.win());
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Race(Arc<Standing>);

#[derive(Debug, Default)]
struct Standing {
    entrants: AtomicUsize,
    /// It holds `None` if the race was closed with no winner.
    winner: OnceLock<Option<usize>>,
    watcher: AtomicWaker,
}

/// A handle on one attempt in a [`Race`].
///
/// ```
/// use std::task::Waker;
///
/// use tower_toolcall::{Call, write::Race};
///
/// let (attempt, entrant) = Race::new().enter(Call::new(()));
/// entrant.wake_on_act(Waker::noop()); // In a future, give it `cx.waker()`.
/// assert!(!entrant.is_private());
///
/// attempt.child(()).begin_write(None)?.end(Ok(()))?;
/// assert!(entrant.has_won() && entrant.is_private());
/// # Ok::<_, tower_toolcall::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Entrant(Arc<Lane>);

/// It travels as an extension, so the attempt's children are in the race too.
#[derive(Debug)]
struct Lane {
    race: Race,
    number: usize,
    is_private: AtomicBool,
    /// The call's place in a race further out.
    outer: Option<Arc<Lane>>,
}

impl Race {
    /// Makes a race that has no attempts yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Enters `call` as an attempt in this race. Returns the call to send, and a handle on the attempt.
    pub fn enter<T>(&self, call: Call<T>) -> (Call<T>, Entrant) {
        let (number, outer) = (self.0.entrants.fetch_add(1, SeqCst), call.extension().cloned());
        let lane = Arc::new(Lane { race: self.clone(), number, is_private: AtomicBool::new(false), outer });
        (call.with_extension(lane.clone()), Entrant(lane))
    }

    /// Stops every attempt from acting, except one that has already won.
    pub fn close(&self) {
        self.0.winner.get_or_init(|| None);
    }
}

impl Entrant {
    /// Whether this is the one attempt that may act.
    pub fn has_won(&self) -> bool {
        self.0.race.0.winner.get() == Some(&Some(self.0.number))
    }

    /// Whether no other call may be given this attempt's outcome.
    ///
    /// That is so once it has tried to stream or write, even if it was stopped. It is also so once a sub-agent in it
    /// has ended without an answer, as the cause may be one caller's budget or rate limit.
    pub fn is_private(&self) -> bool {
        self.0.is_private.load(SeqCst)
    }

    /// Makes this attempt the winner, as when it has the answer. Returns `false` if it is too late for that.
    pub fn win(&self) -> bool {
        self.0.win()
    }

    /// Has `waker` woken when any attempt in this race first acts, which it may do in another task.
    ///
    /// Call it in each poll, before you look at the attempts. A race keeps only the latest waker.
    pub fn wake_on_act(&self, waker: &Waker) {
        self.0.race.0.watcher.register(waker);
    }
}

impl Lane {
    fn win(&self) -> bool {
        *self.race.0.winner.get_or_init(|| Some(self.number)) == Some(self.number)
    }

    fn has_lost(&self) -> bool {
        let winner = self.race.0.winner.get().copied().flatten();
        winner.is_some_and(|winner| winner != self.number) || self.outer.as_ref().is_some_and(|outer| outer.has_lost())
    }

    fn act(&self) -> bool {
        let has_won = self.win();
        self.make_private();
        has_won && self.outer.as_ref().is_none_or(|outer| outer.act())
    }

    fn make_private(&self) {
        if !self.is_private.swap(true, SeqCst) {
            self.race.0.watcher.wake();
        }
    }
}

impl CallContext {
    /// Whether another attempt has won a [`Race`] that this call is in.
    ///
    /// It tells an attempt that a hedge has cancelled from a call whose caller has given up.
    pub fn has_lost_a_race(&self) -> bool {
        self.extension::<Arc<Lane>>().is_some_and(|lane| lane.has_lost())
    }

    /// Says that the call is about to stream or write. It may, unless it has lost a race.
    pub(crate) fn try_to_act(&self) -> bool {
        self.extension::<Arc<Lane>>().is_none_or(|lane| lane.act())
    }

    /// Says that the outcome may depend on who asked, so that no other call shares it. It decides no race.
    pub(crate) fn keep_outcome_private(&self) {
        let lanes = iter::successors(self.extension::<Arc<Lane>>(), |lane| lane.outer.as_ref());
        lanes.take_while(|lane| !lane.has_lost()).for_each(|lane| lane.make_private());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_to_act_goes_on_acting_after_the_race_is_closed() {
        let (call, race) = (Call::new(()), Race::new());
        let ((first, loser), (second, winner)) = (race.enter(call.clone()), race.enter(call));
        assert!(second.child(()).try_to_act());
        race.close();
        assert!(second.try_to_act() && winner.has_won() && !loser.is_private());
        assert!(!first.try_to_act() && loser.is_private() && !loser.win());
    }

    #[test]
    fn an_attempt_has_to_win_every_race_that_it_is_in() {
        let (outer, inner) = (Race::new(), Race::new());
        let (call, in_outer) = outer.enter(Call::new(()));
        let ((first, _), (second, in_inner)) = (inner.enter(call.clone()), inner.enter(call));
        assert!(in_inner.win() && !first.try_to_act() && !in_outer.is_private());
        outer.close();
        assert!(!second.try_to_act() && in_outer.is_private());
    }
}
