//! Whether untrusted text has reached a call.
//!
//! It is noted in the call's ledger and in each ancestor's, as a write is. So a function cannot lose the mark by
//! returning only part of what a call of its own gave.

use super::{CallContext, Relation};
use crate::{Call, Error, Reply};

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
    /// A layer that answers in a function's place, as a cache does, returns its reply through this method.
    /// [`pass_on`](Self::pass_on) does the same for an error.
    #[inline]
    pub fn carry_mark<U>(&self, reply: Reply<U>) -> Reply<U> {
        if self.shares_mark(reply.is_untrusted()) { reply.untrusted() } else { reply }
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

    /// Says that the guard let untrusted text fill the arguments at these pointers only because the function is no sink.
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
            if marks.is_agent {
                break;
            }
            let Some(owner) = heads.find(|head| !head.is(Relation::Revision)) else { break };
            if marks.is_untrusted || owner.ledger.is_untrusted() {
                return true;
            }
            // The rest of this function's call has its tool's mark, which says nothing of the input.
            if !owner.is(Relation::Child) {
                heads.find(|head| head.is(Relation::Child));
            }
        }
        self.extension::<UntrustedInput>().is_some()
    }

    pub(crate) fn carry_mark_of(&self, error: Error) -> Error {
        if self.shares_mark(error.is_untrusted()) { error.untrusted() } else { error }
    }

    #[inline]
    fn shares_mark(&self, is_marked: bool) -> bool {
        if is_marked {
            self.declare_untrusted();
        }
        is_marked || self.is_untrusted()
    }
}
