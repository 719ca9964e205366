//! The call that a step makes, with its own idempotency key.

use super::{CheckedStep, Proposal, Setting};
use crate::{Call, CallContext, util::digest};

/// How a step's key is made.
#[derive(Clone, Debug, Default)]
pub(crate) enum Keys {
    /// From the plan's key, the function, and the number of its earlier writes. Ids and reads then change no key.
    #[default]
    ByWrite,
    /// The same, from the id of a run, whose writes are numbered over all of its turns.
    OfRun(RunKeys),
    /// The step is the call itself.
    Same,
}

#[derive(Clone, Debug)]
pub(crate) struct RunKeys {
    pub(crate) run: String,
    /// The host gave the id. One of our own makes keys only for a function that keeps records under them.
    pub(crate) is_given: bool,
    /// What format version 1 made the keys of this turn from.
    pub(crate) turn: String,
    /// What the keys of its reads are made from.
    pub(crate) of_reads: String,
    /// The ids of the turn's calls, as the model listed them.
    pub(crate) listed: Vec<String>,
}

impl Proposal {
    /// The call for the new step at `place`, which follows `earlier_writes` of its function in this plan.
    pub(super) fn call_for(&self, step: &CheckedStep, place: usize, earlier_writes: usize, plan: &CallContext) -> Call {
        let Setting { history, is_turn, keys, .. } = &self.sound.setting;
        let (function, call) = (step.function().name(), plan.child(step.arguments.clone()));
        let earlier_plans = history.used_keys.get(function).copied().unwrap_or(0);
        let (whole, former, place, number) = match (keys, plan.idempotency_key()) {
            (Keys::Same, _) => return Call::from_parts(step.arguments.clone(), plan.clone()),
            (Keys::OfRun(keys), _) if keys.is_given || (step.is_write() && !step.tool.records().is_empty()) => {
                let place = keys.listed.iter().position(|id| id == step.id());
                (
                    &*keys.run,
                    if step.is_write() { &*keys.turn } else { &*keys.of_reads },
                    place,
                    earlier_plans + earlier_writes,
                )
            }
            // Each turn has a key of its own, and may be sent again after its history has grown.
            (Keys::ByWrite, Some(key)) => {
                let number = if *is_turn { earlier_writes } else { earlier_plans + earlier_writes };
                (key, plan.former_idempotency_key().unwrap_or(key), is_turn.then_some(place), number)
            }
            _ => return call,
        };
        // Format version 1 went by the place alone, as a read still does.
        let by_place = digest([former, &place.map_or_else(|| step.id().to_owned(), |place| place.to_string())]);
        if !step.is_write() {
            return call.with_idempotency_key(by_place);
        }
        call.with_idempotency_key(digest([whole, function, &number.to_string()])).with_former_idempotency_key(by_place)
    }
}
