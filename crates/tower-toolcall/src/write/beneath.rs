//! What a layer knows of a call that may not have got as far as its function.

use std::any::TypeId;

use super::{
    RecordKeepers,
    ledger::{Counter, Declared},
    records::{Derivation, Derived},
};
use crate::{Arguments, Call, CallContext, Effect, Error, ErrorKind, Invocation, Reply, Source};

/// Tells a layer that falls back whether the service beneath it may have taken a call for a keyed write.
///
/// A call that is turned away early, such as by an open circuit, never reaches the layers that know its effect and its
/// idempotency key. This type works those out from the stack itself, and from the calls that did get through.
///
/// ```
/// use tower::{ServiceExt, service_fn};
/// use tower_toolcall::{Call, Effect, Error, ErrorKind, Reply, write::Beneath};
///
/// # #[tokio::main] async fn main() {
/// let down = service_fn(|_: Call<()>| async { Err::<Reply, _>(Error::from(ErrorKind::Transient)) });
/// let beneath = Beneath::new(&down);
///
/// let call = Call::new(()).with_effect(Effect::ReadOnly);
/// let result = down.oneshot(call.clone()).await.map_err(|error| call.pass_on(error));
/// beneath.learn(&call, result.as_ref());
///
/// assert!(beneath.may_replace(&call, &result.unwrap_err()));
/// assert_eq!(beneath.effect_of(&call), Some(Effect::ReadOnly));
/// # }
/// ```
#[derive(Debug)]
pub struct Beneath {
    derived: Derived,
    effect: Declared,
}

impl Beneath {
    /// Inspects the stack `inner`. Call it once, in `Layer::layer`.
    pub fn new(inner: &impl Clone) -> Self {
        let derived = Derived::default();
        derived.add(RecordKeepers::within(inner).derivation);
        Self { derived, effect: Declared::default() }
    }

    /// Learns from a call that has ended. Call it for every call, whether that succeeded or failed.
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

    /// Returns the effect of a call that has ended. If that is not known, it is the most cautious of earlier calls'.
    pub fn effect_of(&self, call: &CallContext) -> Option<Effect> {
        call.effect().or_else(|| self.effect.get())
    }

    /// Returns whether another service may take the call that failed with `error`.
    ///
    /// It is stricter than [`CallContext::may_replace`]: it also rules out a keyed write, which the other service would
    /// make with no record. If a `Buffer` hides the layers beneath, any call of a function may be a keyed write, until
    /// one call has got through.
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
