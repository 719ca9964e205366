//! How a call is related to its clones, its attempts and its ancestors.

use std::{iter, sync::Arc};

use super::{CallContext, Head, Inherited, Relation};
use crate::{Call, call::Binding, write::Ledger};

impl CallContext {
    /// Every function that this call and its ancestors have passed through, nearest first.
    pub(crate) fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.lineage().filter_map(|head| head.binding.as_deref())
    }

    #[inline]
    pub(crate) fn ledger(&self) -> &Ledger {
        &self.owner().ledger
    }

    /// Every ledger from the nearest outwards.
    pub(crate) fn ledgers(&self) -> impl Iterator<Item = &Ledger> {
        self.lineage().filter(|head| !head.is(Relation::Revision)).map(|head| &head.ledger)
    }

    pub(crate) fn is_child(&self) -> bool {
        self.lineage().any(|head| head.is(Relation::Child))
    }

    /// Makes `call` an attempt of this call, so that a write which it starts is counted as this call's.
    ///
    /// A layer that builds a new [`Call`] needs this, because the new call does not know whether an earlier attempt has
    /// written. The new call keeps its input, and gets the earlier of the two deadlines. It inherits this call's caller
    /// and extensions, except where it has its own. [`Call::map`] is simpler when only the input changes.
    ///
    /// ```
    /// use tower_toolcall::Call;
    ///
    /// let original = Call::new("Oslo").with_caller("acme/ada");
    /// let rebuilt = original.rejoin(Call::new("Oslo, Norway"));
    /// assert_eq!((rebuilt.id(), rebuilt.caller()), (original.id(), original.caller()));
    /// ```
    pub fn rejoin<T>(&self, call: Call<T>) -> Call<T> {
        let (input, mut context) = call.into_parts();
        if !std::ptr::eq(context.owner(), self.owner()) {
            context.revise(&self.head);
            context.deadline = context.deadline.min(self.deadline);
        }
        Call::from_parts(input, context)
    }

    /// The same, for a child of a call that was routed to `function`. Says whether there was one.
    pub(crate) fn rejoin_function(&mut self, function: &Binding) -> bool {
        let heads = iter::successors(Some(&self.head), |head| head.origin.as_ref().map(|(_, origin)| origin));
        let is_routed =
            |head: &&Arc<Head>| head.binding.as_ref().is_some_and(|binding| binding.is_same_function(function));
        let routed = heads.into_iter().find(is_routed).cloned();
        routed.inspect(|routed| self.revise(routed)).is_some()
    }

    fn revise(&mut self, origin: &Arc<Head>) {
        let made_up = std::mem::replace(&mut self.head, origin.derive(Relation::Revision, Ledger::default()));
        if let Some(Inherited { caller, extensions, .. }) = made_up.inherited.as_deref().cloned() {
            let inherited = self.inherited_mut();
            inherited.caller = caller.or(inherited.caller.take());
            inherited.extensions.extend(extensions);
        }
    }

    /// The head that holds this call's ledger.
    #[inline]
    fn owner(&self) -> &Head {
        self.lineage().find(|head| !head.is(Relation::Revision)).unwrap_or(&self.head)
    }

    /// The same call as seen from inside one attempt, with a ledger of its own.
    pub(crate) fn with_ledger(&self, ledger: Ledger) -> Self {
        // A job or a record inside the attempt gives its outcome by another way than through this call.
        if self.is_untrusted() {
            ledger.mark_outcome();
        }
        self.derive(Relation::Attempt, ledger)
    }

    pub(super) fn derive(&self, relation: Relation, ledger: Ledger) -> Self {
        Self { head: self.head.derive(relation, ledger), deadline: self.deadline }
    }

    pub(super) fn lineage(&self) -> impl Iterator<Item = &Head> {
        iter::successors(Some(&*self.head), |head| head.origin.as_ref().map(|(_, origin)| &**origin))
    }

    /// How many calls this one is beneath.
    pub(crate) fn depth(&self) -> usize {
        self.lineage().filter(|head| head.is(super::Relation::Child)).count()
    }

    pub(super) fn head_mut(&mut self) -> &mut Head {
        if Arc::strong_count(&self.head) > 1 {
            self.head = self.head.derive(Relation::Revision, Ledger::default());
        }
        Arc::get_mut(&mut self.head).expect("a head that was shared has just been replaced")
    }
}
