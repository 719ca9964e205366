//! Where a call's writes are counted.
//!
//! Each call has a ledger, and so has each attempt at it. A write is counted in its own and in every one
//! further out, so a child's write stops its parent from being repeated, and does not stop its siblings.

use std::sync::{
    Mutex, MutexGuard, OnceLock,
    atomic::{
        AtomicBool, AtomicU8, AtomicU64,
        Ordering::{Relaxed, SeqCst},
    },
};

use super::{WriteState, hold::Terms, records::Derived, state::Tally, thread::Leftover};
use crate::{CallContext, Effect, util::lock};

/// What a ledger is of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scope {
    /// A call, with all of its attempts.
    #[default]
    Call,
    /// One attempt, which others may overlap. Only one of them may write.
    Attempt,
    /// An attempt by another service. What is idempotent there is not so with the first service.
    Backup,
    /// The inside of a write that is counted already, and so has no rival.
    Write,
    /// The inside of an idempotent write. It may overlap another of the same call, and both may have children.
    Idempotent,
}

/// Who counts the writes of a call.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Counter {
    /// Its service is a plain one, so only its errors tell what it did.
    Nobody,
    /// A tool, or a layer that has begun a write.
    Service,
    /// A registry, whose next call may have another effect.
    Registry,
}

/// The most cautious effect that was declared.
#[derive(Debug, Default)]
pub(super) struct Declared(AtomicU8);

impl Declared {
    const BY_CAUTION: [Option<Effect>; 4] =
        [None, Some(Effect::ReadOnly), Some(Effect::Idempotent), Some(Effect::Writes)];

    #[inline]
    pub(super) fn add(&self, effect: Effect) {
        raise(&self.0, Self::BY_CAUTION.iter().position(|listed| *listed == Some(effect)).unwrap_or_default() as u8);
    }

    #[inline]
    pub(super) fn get(&self) -> Option<Effect> {
        Self::BY_CAUTION[usize::from(self.0.load(SeqCst))]
    }
}

/// Reads first, so that clones of a call on several threads do not contend for a value that stays the same.
#[inline]
pub(super) fn raise(value: &AtomicU8, to: u8) {
    if value.load(SeqCst) < to {
        value.fetch_max(to, SeqCst);
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) scope: Scope,
    declared: Declared,
    counter: AtomicU8,
    pub(super) derived: Derived,
    /// Its outcome is untrusted.
    is_untrusted: AtomicBool,
    /// It has read untrusted text, which it may pass to what it calls next.
    has_read_untrusted: AtomicBool,
    is_unawaited: AtomicBool,
    /// Made on first use, so that a read which succeeds allocates nothing.
    entries: OnceLock<Box<Entries>>,
}

struct Entries {
    id: CallId,
    tally: Mutex<Tally>,
    /// The outermost ledger's is held while a write is counted in all of them.
    counting: Mutex<()>,
    hold: OnceLock<Terms>,
    leftover: Mutex<Option<Leftover>>,
}

/// Tells one call from every other in the process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct CallId(u64);

impl CallId {
    pub(super) fn next() -> Self {
        static GIVEN: AtomicU64 = AtomicU64::new(0);
        Self(GIVEN.fetch_add(1, Relaxed))
    }
}

impl Ledger {
    pub(super) fn of(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    pub(crate) fn declare(&self, effect: Effect) {
        self.declared.add(effect);
    }

    /// Says that the call has reached a tool with this effect.
    pub(crate) fn declare_tool(&self, effect: Effect) {
        self.declare(effect);
        self.count_by(Counter::Service);
    }

    pub(crate) fn declare_untrusted(&self) {
        self.has_read_untrusted.store(true, SeqCst);
        self.mark_outcome();
    }

    pub(crate) fn mark_outcome(&self) {
        self.is_untrusted.store(true, SeqCst);
    }

    pub(crate) fn has_read_untrusted(&self) -> bool {
        self.has_read_untrusted.load(SeqCst)
    }

    #[inline]
    pub(crate) fn is_untrusted(&self) -> bool {
        self.is_untrusted.load(SeqCst)
    }

    /// Says that the call has reached a registry.
    pub(crate) fn declare_registry(&self) {
        self.count_by(Counter::Registry);
    }

    #[inline]
    pub(super) fn count_by(&self, counter: Counter) {
        raise(&self.counter, counter as u8);
    }

    #[inline]
    pub(super) fn counter(&self) -> Counter {
        [Counter::Nobody, Counter::Service, Counter::Registry][usize::from(self.counter.load(SeqCst))]
    }

    pub(super) fn declared(&self) -> Option<Effect> {
        self.declared.get()
    }

    /// Inside a write of which nothing is known, the worst has to be assumed.
    #[inline]
    pub(crate) fn effect(&self) -> Option<Effect> {
        self.declared().or((self.scope == Scope::Write).then_some(Effect::Writes))
    }

    pub(super) fn tally(&self) -> Tally {
        self.entries.get().map_or_else(Tally::default, |entries| *lock(&entries.tally))
    }

    pub(super) fn hold(&self) -> Option<&Terms> {
        self.entries.get()?.hold.get()
    }

    pub(super) fn set_hold(&self, terms: Terms) {
        self.entries().hold.get_or_init(|| terms);
    }

    pub(super) fn leave(&self, leftover: Leftover) {
        *lock(&self.entries().leftover) = Some(leftover);
    }

    pub(super) fn take_leftover(&self) -> Option<Leftover> {
        lock(&self.entries.get()?.leftover).take()
    }

    fn entries(&self) -> &Entries {
        self.entries.get_or_init(|| {
            let (tally, counting, leftover) = Default::default();
            Box::new(Entries { id: CallId::next(), tally, counting, hold: OnceLock::new(), leftover })
        })
    }
}

/// The exclusive right to change the count of a call and its ancestors.
pub(super) struct Counting<'a> {
    context: &'a CallContext,
    _exclusive: MutexGuard<'a, ()>,
}

impl Counting<'_> {
    /// Moves one write of the call from one state to another.
    pub(super) fn shift(&self, effect: Effect, from: WriteState, to: WriteState) {
        let mut is_repeatable = effect == Effect::Idempotent;
        for ledger in self.context.ledgers() {
            let seen = |state: WriteState| if is_repeatable { state.if_idempotent() } else { state };
            lock(&ledger.entries().tally).shift(seen(from), seen(to));
            is_repeatable &= !matches!(ledger.scope, Scope::Call | Scope::Backup);
        }
    }

    /// Whether an attempt that overlaps this one, or one of its ancestors, has written.
    pub(super) fn rival_has_written(&self) -> bool {
        // To a backup, even an idempotent write of the first service is a rival's.
        let mut is_backup = false;
        self.context.ledgers().zip(self.context.ledgers().skip(1)).any(|(inner, outer)| {
            is_backup = inner.scope == Scope::Backup || (is_backup && inner.scope == Scope::Attempt);
            let least = if is_backup { WriteState::Repeatable } else { WriteState::Refused };
            !matches!(inner.scope, Scope::Call | Scope::Write)
                && outer.tally().at_least(least) > inner.tally().at_least(least)
        })
    }
}

/// A guard for a call that has been answered while its work goes on, as a job does.
///
/// Until the guard is dropped, the call is at least [`WriteState::Keyed`], so no fallback answers in its place.
///
/// ```
/// use tower_toolcall::{Call, ErrorKind, write::Ongoing};
///
/// let call = Call::new(());
/// let job: Ongoing = call.declare_ongoing();
/// assert!(call.is_unawaited() && !call.may_replace(&ErrorKind::Timeout.into()));
///
/// drop(job);
/// assert!(call.may_replace(&ErrorKind::Timeout.into()));
/// ```
#[derive(Debug)]
#[must_use = "the work counts as ended once this is dropped"]
pub struct Ongoing(CallContext);

impl Drop for Ongoing {
    fn drop(&mut self) {
        self.0.counting().shift(Effect::Writes, WriteState::Keyed, WriteState::Unwritten);
    }
}

impl CallContext {
    /// Returns what this call, its attempts and its nested calls may have written so far.
    pub fn write_state(&self) -> WriteState {
        self.ledger().tally().state()
    }

    /// Whether any write under this call may have taken effect.
    ///
    /// Unlike [`write_state`](Self::write_state), this still shows an idempotent write when another write was refused.
    pub fn may_have_written(&self) -> bool {
        self.ledger().tally().may_have_written()
    }

    /// Whether a [`Tool`](crate::Tool) or a layer counts this call's writes.
    ///
    /// If none does, [`write_state`](Self::write_state) knows only what the service's errors have said.
    ///
    /// ```
    /// let call = tower_toolcall::Call::new(());
    /// assert!(!call.is_counted());
    /// call.begin_write(None)?.end(Ok(()))?;
    /// assert!(call.is_counted());
    /// # Ok::<_, tower_toolcall::Error>(())
    /// ```
    pub fn is_counted(&self) -> bool {
        self.ledger().counter() != Counter::Nobody
    }

    /// Declares that the call has an idempotency key, so that no fallback takes it, or any call that it is nested in.
    pub fn declare_keyed(&self) {
        self.counting().shift(Effect::Writes, WriteState::Unwritten, WriteState::Keyed);
    }

    /// Declares that the call goes on as a job, so that nothing answers in its place until the guard is dropped.
    pub fn declare_ongoing(&self) -> Ongoing {
        self.declare_keyed();
        self.declare_unawaited();
        Ongoing(self.clone())
    }

    /// Declares that the call goes on although its client may never read the result, and so may send the call again.
    ///
    /// A [gate](crate::layer::GateLayer) then keeps the result for that repeat.
    ///
    /// ```
    /// let call = tower_toolcall::Call::new(());
    /// call.declare_unawaited(); // The client has cancelled its request.
    /// assert!(call.is_unawaited());
    /// ```
    pub fn declare_unawaited(&self) {
        self.ledger().is_unawaited.store(true, SeqCst);
    }

    /// Whether the call's client has [given up on it](Self::declare_unawaited), or it has become a job.
    pub fn is_unawaited(&self) -> bool {
        self.own_ledgers().any(|ledger| ledger.is_unawaited.load(SeqCst))
    }

    pub(super) fn counting(&self) -> Counting<'_> {
        let outermost = self.ledgers().last().unwrap_or(self.ledger());
        Counting { context: self, _exclusive: lock(&outermost.entries().counting) }
    }

    /// The ledgers of this call's attempts, from the nearest outwards, and then its own.
    pub(super) fn own_ledgers(&self) -> impl Iterator<Item = &Ledger> {
        let mut is_own = true;
        self.ledgers().take_while(move |ledger| std::mem::replace(&mut is_own, ledger.scope != Scope::Call))
    }

    pub(super) fn call_id(&self) -> CallId {
        self.own_ledgers().last().unwrap_or(self.ledger()).entries().id
    }
}
