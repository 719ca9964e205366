//! Whether untrusted text has reached a call.
//!
//! It is noted in the call's ledger and in each ancestor's, as a write is. So a function cannot lose the mark by
//! returning only part of what a call of its own gave.

use std::iter;

use super::{CallContext, Head, Relation};
use crate::{Call, Error, Reply, write::Ledger};

/// Among the extensions of a call that untrusted text may have chosen or filled in, and so of every call beneath it.
#[derive(Clone)]
struct UntrustedInput;

/// Among the extensions of every call beneath a guarded run or plan.
#[derive(Clone)]
struct Guarded;

impl<T> Call<T> {
    pub(crate) fn with_untrusted_input(self) -> Self {
        self.with_extension(UntrustedInput)
    }

    /// Marks the input if one of this call's layers has read untrusted text, which it may have put there.
    pub(crate) fn with_what_layers_read(self) -> Self {
        let has_read = own_ledgers(self.lineage()).any(Ledger::has_read_untrusted);
        if has_read { self.with_untrusted_input() } else { self }
    }
}

impl CallContext {
    /// Records that this call has read untrusted text. Its outcome, and that of each call above it, is then untrusted.
    ///
    /// A function that is marked [`untrusted`](crate::Tool::untrusted) does not need to call this.
    pub fn declare_untrusted(&self) {
        self.ledgers().for_each(|ledger| ledger.declare_untrusted());
    }

    /// Whether untrusted text has reached this call, or one beneath it, so far.
    #[inline]
    pub fn is_untrusted(&self) -> bool {
        self.ledger().is_untrusted()
    }

    /// Marks `reply` as untrusted if this call is, and marks this call if `reply` is.
    ///
    /// A layer that adds untrusted text returns its reply through this method, as [`from_fn`](crate::layer::from_fn())
    /// and [`Contained`](crate::kit::Contained) do. [`pass_on`](Self::pass_on) does the same for an error.
    #[inline]
    pub fn carry_mark<U>(&self, reply: Reply<U>) -> Reply<U> {
        if reply.is_untrusted() {
            // The layer has the text in hand, and may pass it to what it calls next.
            self.declare_untrusted();
        }
        if self.is_untrusted() { reply.untrusted() } else { reply }
    }

    /// Records that this call's outcome is untrusted, which says nothing of its input. The calls above it read that.
    pub(crate) fn mark_outcome(&self) {
        let mut lineage = self.lineage();
        own_ledgers(&mut lineage).for_each(Ledger::mark_outcome);
        lineage.filter(|head| !head.is(Relation::Revision)).for_each(|head| head.ledger.declare_untrusted());
    }

    /// The same call without its mark, so that what is read from here on can be told from what was read before.
    pub(crate) fn unmarked(&self) -> Self {
        self.derive(Relation::Attempt, Ledger::default())
    }

    pub(crate) fn set_inside_agent(&mut self) {
        self.own_mut().is_inside_agent = true;
    }

    /// Makes each agent that runs beneath this call a guarded one.
    pub(crate) fn set_guarded(&mut self) {
        if !self.is_guarded() {
            self.extensions_mut().insert(Guarded);
        }
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.extension::<Guarded>().is_some()
    }

    /// Says that the guard let untrusted text fill the arguments at these pointers only because the function allows it.
    pub(crate) fn set_unjudged_arguments(&mut self, pointers: Vec<String>) {
        self.own_mut().unjudged_arguments = pointers;
    }

    pub(crate) fn unjudged_arguments(&self) -> &[String] {
        self.head.own.as_ref().map_or(&[], |own| &own.unjudged_arguments)
    }

    /// Whether this call's input may hold untrusted text: a function above it was given some, or may have read some.
    pub(crate) fn has_untrusted_input(&self) -> bool {
        let mut heads = self.lineage().peekable();
        while let Some(head) = heads.peek().copied() {
            let Some(marks) = head.binding.as_ref().map(|binding| &binding.marks) else {
                heads.next();
                continue;
            };
            // An agent may keep what it has read from its model. Its own call, and each that it makes, has the extension.
            if head.own.as_ref().is_some_and(|own| own.is_inside_agent) {
                break;
            }
            let mut ledgers = own_ledgers(heads.by_ref());
            // Beside such an agent, only what was really read counts. Its mark has already reached the calls above.
            if marks.is_inherited {
                return ledgers.any(Ledger::has_read_untrusted) || self.extension::<UntrustedInput>().is_some();
            }
            if marks.is_untrusted || ledgers.any(Ledger::is_untrusted) {
                return true;
            }
        }
        self.extension::<UntrustedInput>().is_some()
    }

    pub(crate) fn carry_mark_of(&self, error: Error) -> Error {
        if error.is_untrusted() {
            self.mark_outcome();
        }
        if self.is_untrusted() { error.untrusted() } else { error }
    }
}

/// The ledgers of the first call in a lineage, which has one for each attempt that it is inside.
fn own_ledgers<'h>(mut lineage: impl Iterator<Item = &'h Head>) -> impl Iterator<Item = &'h Ledger> {
    let mut has_ended = false;
    iter::from_fn(move || {
        let head = if has_ended { None } else { lineage.find(|head| !head.is(Relation::Revision)) }?;
        has_ended = head.is(Relation::Child);
        Some(&head.ledger)
    })
}
