//! How a call is related to its clones, its attempts and its ancestors.

use std::{iter, sync::Arc};

use super::{CallContext, Head, Inherited, Relation};
use crate::call::{Binding, Hold, Ledger};

impl CallContext {
    /// Every function that this call and its ancestors have passed through, nearest first.
    pub(crate) fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.lineage().filter_map(|head| head.binding.as_deref())
    }

    /// The idempotency key that is held for this call.
    pub(crate) fn hold(&self) -> Option<&Hold> {
        self.head.own.as_ref()?.hold.as_deref()
    }

    /// Every key that is held for this call or its ancestors.
    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.lineage().filter_map(|head| head.own.as_ref()?.hold.as_deref())
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.owner().ledger
    }

    /// Every ledger from the nearest outwards, and whether it is this call's rather than an ancestor's.
    pub(in crate::call) fn ledgers(&self) -> impl Iterator<Item = (&Ledger, bool)> {
        self.lineage().filter(|head| !head.is(Relation::Revision)).scan(true, |is_own, head| {
            Some((&head.ledger, std::mem::replace(is_own, *is_own && !head.is(Relation::Child))))
        })
    }

    pub(crate) fn is_child(&self) -> bool {
        self.owner().is(Relation::Child)
    }

    pub(in crate::call) fn is_inside_attempt(&self) -> bool {
        self.owner().is(Relation::Attempt)
    }

    /// Takes a call that a layer made up, in place of the one it was given, for that call again.
    pub(crate) fn rejoin(&mut self, given: &Self) {
        if !std::ptr::eq(self.owner(), given.owner()) {
            self.revise(&given.head);
            given.deadline.into_iter().for_each(|deadline| self.tighten_deadline(deadline));
        }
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
        let made_up = std::mem::replace(&mut self.head, origin.derive(Relation::Revision));
        if let Some(Inherited { caller, extensions, .. }) = made_up.inherited.as_deref().cloned() {
            let inherited = self.inherited_mut();
            inherited.caller = caller.or(inherited.caller.take());
            inherited.extensions.extend(extensions);
        }
    }

    /// The head that holds this call's ledger.
    fn owner(&self) -> &Head {
        self.lineage().find(|head| !head.is(Relation::Revision)).unwrap_or(&self.head)
    }

    /// The same call as seen from inside one attempt, with a ledger of its own.
    pub(in crate::call) fn inside_attempt(&self) -> Self {
        self.derive(Relation::Attempt)
    }

    pub(super) fn derive(&self, relation: Relation) -> Self {
        Self { head: self.head.derive(relation), deadline: self.deadline }
    }

    pub(super) fn lineage(&self) -> impl Iterator<Item = &Head> {
        iter::successors(Some(&*self.head), |head| head.origin.as_ref().map(|(_, origin)| &**origin))
    }

    pub(super) fn head_mut(&mut self) -> &mut Head {
        if Arc::strong_count(&self.head) > 1 {
            self.head = self.head.derive(Relation::Revision);
        }
        Arc::get_mut(&mut self.head).expect("a head that was shared has just been replaced")
    }
}
