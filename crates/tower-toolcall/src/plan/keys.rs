//! The call that a step makes, with its own idempotency key.

use std::sync::Arc;

use super::{CheckedStep, Proposal};
use crate::{Call, CallContext, util::digest};

/// How a step's key is made from that of its plan.
#[derive(Clone, Debug, Default)]
pub(crate) enum Keys {
    /// From its function, and the number of that function's earlier writes. Ids and reads then change no key.
    #[default]
    ByWrite,
    /// From its place among these ids, which a model listed.
    ByPlace(Arc<[String]>),
    /// The step is the call itself.
    Same,
}

impl Proposal {
    /// The call for the new step at `place`, which follows `earlier_writes` of its function in this plan.
    pub(super) fn call_for(&self, step: &CheckedStep, place: usize, earlier_writes: usize, plan: &CallContext) -> Call {
        let (sound, call) = (&self.0, plan.child(step.arguments.clone()));
        let Some(key) = plan.idempotency_key() else { return call };
        let listed = if let Keys::ByPlace(ids) = &sound.keys { &ids[..] } else { &[] };
        let place = listed.iter().position(|id| id == step.id()).or(sound.is_turn.then_some(place));
        let place = place.map_or_else(|| step.id().to_owned(), |place| place.to_string());
        // Format version 1 went by the place alone.
        let former = digest([plan.former_idempotency_key().unwrap_or(key), &place]);
        let function = step.function().name();
        let key = match sound.keys {
            Keys::Same => return call.with_idempotency_key(key),
            Keys::ByWrite if step.is_write() => {
                // Each turn has a key of its own, and may be sent again after its history has grown.
                let before = if sound.is_turn { 0 } else { sound.history.writes_of(function) };
                digest([key, function, &(before + earlier_writes).to_string()])
            }
            Keys::ByWrite | Keys::ByPlace(_) => digest([key, &place]),
        };
        call.with_idempotency_key(key).with_former_idempotency_key(former)
    }
}
