//! Steps whose idempotency key has a record already.
//!
//! Such a step writes nothing, so it needs no approval, and a rule that its first run has made untrue, such as
//! one on a balance, must not hide its result. The stores are asked only once something stands in the way.

use std::collections::HashMap;

use super::{CheckedStep, Proposal, checked::Sound};
use crate::{Call, CallContext, ResponseFuture};

impl Proposal {
    /// The same plan with its repeats marked, if it has any.
    pub(super) async fn with_repeats_marked(&self, context: &CallContext) -> Option<Self> {
        let (mut sound, mut writes) = (Sound::clone(&self.sound), HashMap::<&str, usize>::new());
        for &at in &self.sound.order {
            let step = &self.new_steps()[at];
            if step.is_write() && self.reused_by(step).is_none() {
                let earlier = writes.entry(step.function().name()).or_default();
                let call = self.call_for(step, at, *earlier, context);
                // Whatever its references turn out to be, a step whose key is used cannot start a write.
                sound.steps[at].is_repeat =
                    if step.is_known() { step.tool.has_record(call).await } else { step.tool.has_used_key(call).await };
                *earlier += 1;
            }
        }
        sound.steps.iter().any(|step| step.is_repeat).then(|| sound.into())
    }

    /// What would really run, for the rules to judge.
    pub(super) fn without_repeats(&self) -> Self {
        let mut rest = Sound::clone(&self.sound);
        let (new, waits_for) = (std::mem::take(&mut rest.steps), std::mem::take(&mut rest.waits_for));
        let mut places = Vec::new();
        for step in new {
            places.push((!step.is_repeat).then_some(rest.steps.len()));
            if step.is_repeat { rest.repeats.push(step) } else { rest.steps.push(step) }
        }
        let moved = |steps: &[usize]| steps.iter().filter_map(|at| places[*at]).collect();
        rest.waits_for =
            waits_for.iter().zip(&places).filter_map(|(needed, place)| place.map(|_| moved(needed))).collect();
        rest.order = moved(&rest.order);
        rest.into()
    }
}

impl CheckedStep {
    pub(super) fn send(&self, call: Call) -> ResponseFuture {
        self.tool.send(if self.is_repeat { call.only_to_replay() } else { call })
    }
}
