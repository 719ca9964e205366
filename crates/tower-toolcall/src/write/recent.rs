//! Who has written lately, so that no caller is given a read from before its own write.
//!
//! A write and a read may go to functions that share no layer and no registry, so the record is the process's.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{LazyLock, Mutex},
};

use crate::{CallContext, Caller, util::lock};

static RECENT: LazyLock<Mutex<Recent>> = LazyLock::new(Mutex::default);

/// How many callers are told apart. Beyond that, all are taken to have just written.
const CALLERS: usize = 10_000;

/// A point in the order of this process's writes. A layer that shares reads uses it to tell whether a read began
/// before a caller's write.
///
/// ```
/// use tower_toolcall::{Call, write::Moment};
///
/// let (ada, bob) = (Call::new(()).with_caller("ada"), Call::new(()).with_caller("bob"));
/// let read_began = Moment::now();
/// Call::new(()).with_caller("ada").begin_write(None)?.end(Ok(()))?;
/// assert!(ada.caller_has_written_since(read_began) && !bob.caller_has_written_since(read_began));
/// # Ok::<_, tower_toolcall::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// Returns the present moment.
    pub fn now() -> Self {
        lock(&RECENT).now
    }
}

#[derive(Default)]
struct Recent {
    now: Moment,
    /// By a hash of the caller, whose name may be long.
    last_writes: HashMap<u64, Moment>,
    hasher: RandomState,
    /// No caller who was forgotten has written since.
    forgotten: Moment,
}

impl Recent {
    fn note(&mut self, caller: Option<&Caller>) {
        if self.last_writes.len() >= CALLERS {
            self.last_writes.clear();
            self.forgotten = self.now;
        }
        self.now.0 += 1;
        self.last_writes.insert(self.hasher.hash_one(caller), self.now);
    }

    fn last_write(&self, caller: Option<&Caller>) -> Moment {
        self.last_writes.get(&self.hasher.hash_one(caller)).copied().unwrap_or(self.forgotten)
    }
}

impl CallContext {
    /// Whether a write by this call's caller may have begun or ended since `moment`, in any function of this process.
    ///
    /// Calls with no caller count as one caller.
    pub fn caller_has_written_since(&self, moment: Moment) -> bool {
        lock(&RECENT).last_write(self.caller()) > moment
    }

    /// Notes that the caller has just written, so that its later reads join no read that began before.
    ///
    /// A [`Tool`](crate::Tool) and a [`Write`](super::Write) do this by themselves. Call it for a write that goes
    /// another way, such as your own SQL.
    ///
    /// Callers are noted in one table for the whole process, under a lock. At 10,000 callers the table is emptied, and
    /// the reads that are then in flight are joined no more.
    pub fn note_write(&self) {
        lock(&RECENT).note(self.caller());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_who_is_forgotten_still_counts_as_having_written() {
        let (mut recent, ada) = (Recent::default(), Caller::from("ada"));
        let before = recent.now;
        recent.note(Some(&ada));
        assert!(recent.last_write(Some(&ada)) > before && recent.last_write(None) == before);

        (0..3 * CALLERS).for_each(|number| recent.note(Some(&number.to_string().into())));
        assert!(recent.last_write(Some(&ada)) > before && recent.last_writes.len() <= CALLERS);
        assert!(recent.last_write(Some(&ada)) < recent.now);
    }
}
