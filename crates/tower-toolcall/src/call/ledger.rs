//! The count of what a call may have written, which is how a write is never repeated.
//!
//! Clones of a call share one ledger, so the count holds under any layer that retries by cloning.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU8, AtomicU32, Ordering::SeqCst},
};

use super::{CallContext, Hold};
use crate::{Effect, Error, ErrorKind};

const READ_ONLY: u8 = 1;
const IDEMPOTENT: u8 = 1 << 1;
const WRITES: u8 = 1 << 2;
/// A function's own service counts this call's attempts, so a count of zero can be believed.
const COUNTED: u8 = 1 << 3;
/// A registry chose the function, so the next call to the same service may have another effect.
const ROUTED: u8 = 1 << 4;
/// The ledger of an attempt that others of the same call may overlap. Only one of them may write.
const RIVAL: u8 = 1 << 5;
/// The ledger of a fallback to another service. What is idempotent there is not with the first service.
const BACKUP: u8 = 1 << 6;
/// A write beneath has an idempotency key. Another call with that key may write, or may have.
const KEYED: u8 = 1 << 7;

#[derive(Default)]
pub(crate) struct Ledger {
    flags: AtomicU8,
    /// Attempts, its own and its descendants', that may have written and must not be repeated.
    writes: AtomicU32,
    /// Those of `writes` that ended in a definite refusal.
    refused: AtomicU32,
    /// Its own attempts that may have written, and may be repeated.
    idempotent: AtomicU32,
    /// The outermost ledger's is held while a write is counted or withdrawn in all of them.
    counting: Mutex<()>,
}

impl Ledger {
    pub(crate) fn declare(&self, effect: Effect) {
        self.set(flag(effect));
    }

    pub(crate) fn declare_counted(&self, effect: Effect) {
        self.set(flag(effect) | COUNTED);
    }

    pub(crate) fn declare_routed(&self) {
        self.set(ROUTED);
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.has(COUNTED)
    }

    pub(crate) fn is_routed(&self) -> bool {
        self.has(ROUTED)
    }

    /// The most cautious effect that was declared.
    pub(crate) fn effect(&self) -> Option<Effect> {
        [Effect::Writes, Effect::Idempotent, Effect::ReadOnly].into_iter().find(|effect| self.has(flag(*effect)))
    }

    /// How much of the next ledger's `writes` came from this one.
    fn writes_passed_on(&self) -> u32 {
        self.writes.load(SeqCst) + if self.has(BACKUP) { self.idempotent.load(SeqCst) } else { 0 }
    }

    fn count(&self, effect: Effect) -> &AtomicU32 {
        if effect == Effect::Writes { &self.writes } else { &self.idempotent }
    }

    fn set(&self, flags: u8) {
        if !self.has(flags) {
            self.flags.fetch_or(flags, SeqCst);
        }
    }

    fn has(&self, flags: u8) -> bool {
        self.flags.load(SeqCst) & flags == flags
    }

    /// Where no function keeps the count, a declared write has happened unless its error denies it.
    fn uncounted(&self, effect: Effect, error: &Error) -> bool {
        self.has(flag(effect)) && !self.is_counted() && !error.says_nothing_written()
    }
}

fn flag(effect: Effect) -> u8 {
    match effect {
        Effect::ReadOnly => READ_ONLY,
        Effect::Idempotent => IDEMPOTENT,
        Effect::Writes => WRITES,
    }
}

impl CallContext {
    /// Whether anything that must not be repeated may have been written under this call.
    pub(crate) fn has_written(&self) -> bool {
        self.ledger().writes.load(SeqCst) > 0
    }

    /// Refuses to start a call again that may have written.
    pub(crate) fn ensure_unwritten(&self) -> Result<(), Error> {
        if self.has_written() { Err(repeat_refused()) } else { Ok(()) }
    }

    /// Whether the same service may be tried again after `error`.
    pub(crate) fn may_retry(&self, error: &Error) -> bool {
        !self.has_written() && !error.is_open_ended() && !self.ledger().uncounted(Effect::Writes, error)
    }

    /// Whether the call that ended in `error` left the world as it was, so that another service may answer it.
    pub(crate) fn wrote_nothing(&self, error: &Error) -> bool {
        let ledger = self.ledger();
        self.may_retry(error)
            && !ledger.has(KEYED)
            && ledger.idempotent.load(SeqCst) == 0
            && !ledger.uncounted(Effect::Idempotent, error)
    }

    /// Turns `error` into `OUTCOME_UNKNOWN` if a write under this call may have taken effect.
    pub(crate) fn settle(&self, error: Error) -> Error {
        if self.ledger().uncounted(Effect::Writes, &error) && !error.is_definite() {
            return error.into_outcome_unknown();
        }
        self.settle_by_count(error)
    }

    /// Settles an error whose own attempt is on the count, or never started.
    pub(crate) fn settle_by_count(&self, error: Error) -> Error {
        let ledger = self.ledger();
        if ledger.writes.load(SeqCst) > ledger.refused.load(SeqCst) { error.into_outcome_unknown() } else { error }
    }

    /// Settles an error that leaves a call, so that it makes no claim about the function that made
    /// the call: that one may have written before it.
    pub(crate) fn hand_over(&self, error: Error) -> Error {
        let mut error = self.settle(error);
        if self.ledger().is_counted() || self.is_child() {
            error.take_nothing_written();
            // Inside an attempt, the call is the function's own, and so is its refusal.
            if !self.is_inside_attempt() {
                error = error.indefinite();
            }
        }
        error
    }

    /// Whether a write under this call may have taken effect, by the count.
    pub(crate) fn may_have_written(&self) -> bool {
        let ledger = self.ledger();
        ledger.writes.load(SeqCst) > ledger.refused.load(SeqCst) || ledger.idempotent.load(SeqCst) > 0
    }

    /// Starts one run of something that writes only through its children, such as an agent.
    pub(crate) fn begin_run(&self) -> Result<CallContext, Error> {
        self.ensure_unwritten()?;
        let inside = self.inside_attempt();
        inside.ledger().set(RIVAL);
        Ok(inside)
    }

    /// Starts a fallback to another service. Once that may have written, the call is not repeated.
    pub(crate) fn begin_backup(&self) -> Result<CallContext, Error> {
        self.begin_run().inspect(|inside| inside.ledger().set(BACKUP))
    }

    /// Keeps every fallback further out from making a keyed write where no record would show it.
    pub(crate) fn declare_keyed(&self) {
        self.ledgers().for_each(|(ledger, _)| ledger.set(KEYED));
    }

    /// Starts what runs under an idempotency key, with a count of its own.
    pub(crate) fn begin_held(&self, hold: Arc<Hold>) -> Result<CallContext, Error> {
        let mut inside = self.begin_run()?;
        inside.ledger().declare_counted(self.effect().unwrap_or(Effect::Writes));
        if self.function().is_some_and(|function| function.effect() == Effect::Idempotent) {
            // Its failures free the key, so an earlier call may have written and left no record.
            inside.declare_keyed();
        }
        inside.own_mut().hold = Some(hold);
        Ok(inside)
    }

    /// Counts an attempt at a write, and gives the context for whatever makes it.
    pub(crate) fn begin_write(&self, effect: Effect) -> Result<(Attempt, CallContext), Error> {
        self.hold().map_or(Ok(()), Hold::ensure_open)?;
        let _counting = self.lock_counts();
        let attempt = Attempt { context: self.clone(), effect };
        let mut nested = self.ledgers().zip(self.ledgers().skip(1));
        let rival_wrote = nested
            .any(|((inner, _), (outer, _))| inner.has(RIVAL) && outer.writes.load(SeqCst) > inner.writes_passed_on());
        if rival_wrote || (effect == Effect::Writes && self.ledger().idempotent.load(SeqCst) > 0) {
            return Err(repeat_refused());
        }
        let inside = self.begin_run()?;
        inside.ledger().declare(effect);
        if effect == Effect::Writes {
            inside.ledger().flags.fetch_and(!RIVAL, SeqCst);
        }
        for (ledger, effect) in attempt.entries() {
            ledger.count(effect).fetch_add(1, SeqCst);
        }
        Ok((attempt, inside))
    }

    fn lock_counts(&self) -> MutexGuard<'_, ()> {
        let outermost = self.ledgers().last().map_or(self.ledger(), |(ledger, _)| ledger);
        outermost.counting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn repeat_refused() -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        "An earlier attempt of this call may have taken effect, so it was not repeated. \
         Check whether it did, or tell the user.",
    )
}

/// One counted attempt at a write. Dropped, it stays counted.
pub(crate) struct Attempt {
    context: CallContext,
    effect: Effect,
}

impl Attempt {
    /// Records how the attempt failed, and gives the error that its caller should see.
    pub(crate) fn fail(self, mut error: Error) -> Error {
        let context = self.context.clone();
        if error.take_nothing_written() {
            self.withdraw();
        } else if error.is_definite() {
            for (ledger, _) in self.entries().filter(|(_, effect)| *effect == Effect::Writes) {
                ledger.refused.fetch_add(1, SeqCst);
            }
        }
        context.settle_by_count(error)
    }

    /// Takes this attempt off the count, and leaves what its children wrote.
    pub(crate) fn withdraw(self) {
        let _counting = self.context.lock_counts();
        for (ledger, effect) in self.entries() {
            ledger.count(effect).fetch_sub(1, SeqCst);
        }
    }

    /// Each ledger that holds this attempt, and as what. To an ancestor or outside a backup, any write is `Writes`.
    fn entries(&self) -> impl Iterator<Item = (&Ledger, Effect)> {
        self.context.ledgers().scan(false, |left_backup, (ledger, is_own)| {
            let effect = if is_own && !*left_backup { self.effect } else { Effect::Writes };
            *left_backup |= ledger.has(BACKUP);
            Some((ledger, effect))
        })
    }
}
