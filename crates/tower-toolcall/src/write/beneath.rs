//! What a layer knows of a call that may not have got as far as its function.

use std::any::TypeId;

use super::{
    RecordKeepers,
    ledger::{Counter, Declared},
    records::{Derivation, Derived},
};
use crate::{Arguments, Call, CallContext, Effect, Error, ErrorKind, Invocation, Reply, Source};

/// What a layer that hands calls to another service knows of the service that it wraps.
///
/// A call that an open circuit turns away has told nobody its effect or its key. This makes up for that from
/// the stack itself, and from the calls that did get through.
#[derive(Debug)]
pub struct Beneath {
    derived: Derived,
    effect: Declared,
}

impl Beneath {
    /// Looks at `inner`. Call it once, in `Layer::layer`.
    pub fn new(inner: &impl Clone) -> Self {
        let derived = Derived::default();
        derived.add(RecordKeepers::within(inner).derivation);
        Self { derived, effect: Declared::default() }
    }

    /// Learns from a call that has ended. Show it every one.
    pub fn learn<U>(&self, call: &CallContext, result: Result<&Reply<U>, &Error>) {
        // Only one tool's calls are all alike. Others say nothing of the next, which may be a write.
        let ledger = call.ledger();
        let counter = ledger.counter();
        if let Some(effect) =
            ledger.effect().filter(|effect| *effect != Effect::ReadOnly || counter == Counter::Service)
        {
            self.effect.add(effect);
        }
        // Once a registry has been seen, an answer that met no tool is a layer's.
        let is_a_plain_services =
            counter == Counter::Nobody && self.derived.get() == Derivation::Unseen && is_a_services_own(call, result);
        self.derived.add(match ledger.derived.get() {
            Derivation::NotOnItsWay if counter == Counter::Registry => Derivation::NotOnItsWay,
            Derivation::NotOnItsWay => Derivation::Nowhere,
            Derivation::Unseen if is_a_plain_services => Derivation::Nowhere,
            finding => finding,
        });
    }

    /// The effect of a call that has ended, or else the most cautious effect of the earlier ones.
    pub fn effect_of(&self, call: &CallContext) -> Option<Effect> {
        call.effect().or_else(|| self.effect.get())
    }

    /// [`CallContext::may_replace`], and the call cannot be a keyed write, which another service would make with no record.
    ///
    /// Where a buffer hides what is beneath, any call for a tool can be one, until a call has got through.
    pub fn may_replace<T: 'static>(&self, call: &Call<T>, error: &Error) -> bool {
        let may_get_a_key = match self.derived.get() {
            Derivation::Somewhere => true,
            Derivation::Nowhere => false,
            _ => is_for_a_tool::<T>() && call.ledger().derived.get() != Derivation::NotOnItsWay,
        };
        let may_be_keyed = may_get_a_key || call.idempotency_key().is_some_and(|key| !call.holds_key(key));
        call.may_replace(error) && (!may_be_keyed || self.effect_of(call) == Some(Effect::ReadOnly))
    }
}

/// Keys are derived from a tool's arguments, so a model's prompt never gets one.
fn is_for_a_tool<T: 'static>() -> bool {
    [TypeId::of::<Arguments>(), TypeId::of::<Invocation>()].contains(&TypeId::of::<T>())
}

/// Whether a call that met no tool got to a plain service.
///
/// Any layer in front of a tool may fail a call, with any error. So a failure counts only where both ends speak as they
/// do for a plain service: the call declares its effect, and the error says in so many words that nothing was written.
fn is_a_services_own<U>(call: &CallContext, result: Result<&Reply<U>, &Error>) -> bool {
    match result {
        Ok(reply) => reply.source() == Source::Live,
        Err(error) if error.was_turned_away() || call.effect().is_none() => false,
        Err(error) => error.kind() != ErrorKind::Rejected && error.evidence().denies_a_write(),
    }
}
