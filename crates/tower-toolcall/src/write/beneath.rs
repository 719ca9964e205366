//! What a layer knows of a call that may not have got as far as its function.

use super::{
    RecordKeepers,
    ledger::{Counter, Declared},
};
use crate::{CallContext, Effect, Error};

/// What a layer that hands calls to another service knows of the service that it wraps.
///
/// A call that an open circuit turns away has told nobody its effect or its key. This makes up for that from
/// the stack itself, and from the calls that did get through.
#[derive(Debug)]
pub struct Beneath {
    derives_keys: bool,
    effect: Declared,
}

impl Beneath {
    /// Looks at `inner`. Call it once, in `Layer::layer`.
    pub fn new(inner: &impl Clone) -> Self {
        Self { derives_keys: RecordKeepers::within(inner).derive_keys(), effect: Declared::default() }
    }

    /// The effect of a call that has ended, or else the most cautious effect of the earlier ones that were shown here.
    pub fn effect_of(&self, call: &CallContext) -> Option<Effect> {
        let Some(effect) = call.effect() else { return self.effect.get() };
        // Only one tool's calls are all alike. Others say nothing of the next, which may be a write.
        if effect != Effect::ReadOnly || call.ledger().counter() == Counter::Service {
            self.effect.add(effect);
        }
        Some(effect)
    }

    /// [`CallContext::may_replace`], and the call is not a keyed write, which another service would make with no record.
    pub fn may_replace(&self, call: &CallContext, error: &Error) -> bool {
        let is_keyed = self.derives_keys || (call.idempotency_key().is_some() && !call.is_held());
        call.may_replace(error) && (!is_keyed || self.effect_of(call) == Some(Effect::ReadOnly))
    }
}
