//! The rules that come with the crate.

use serde::Serialize;
use serde_json::Value;

use super::Rules;
use crate::{
    Effect, Error, ErrorKind, Problem, Source,
    plan::{CheckedStep, Proposal},
    util::text::{listed, quoted},
};

impl Rules {
    /// Allows at most `max` steps in a run. One that failed counts too, unless its error is retryable
    /// and it wrote nothing.
    pub fn max_steps(self, max: usize) -> Self {
        self.plan(move |plan, _| match plan.history().tally(plan.scope).total + plan.new_steps().len() {
            count if count > max => {
                Err(Error::rejected(format!("{count} calls in all are more than the {max} allowed")))
            }
            _ => Ok(()),
        })
    }

    /// Allows at most `max` calls of `function` in a run, counted as for [`max_steps`](Self::max_steps).
    pub fn max_calls(mut self, function: &str, max: usize) -> Self {
        let function = self.name(function);
        self.plan(move |plan, _| {
            let new = plan.new_steps().iter().filter(|step| step.calls(&function)).count();
            let count = plan.history().tally(plan.scope).of(&function) + new;
            let message = || format!("{count} calls of {function:?} in all are more than the {max} allowed");
            refuse(plan.new_steps().iter().rev().find(|step| count > max && step.calls(&function)), |_| message())
        })
    }

    /// Allows only these functions.
    pub fn allow(mut self, functions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let allowed: Vec<_> = functions.into_iter().map(|function| self.name(function.as_ref())).collect();
        let list = listed(allowed.iter().map(|name| quoted(name)), 30);
        self.plan(move |plan, _| {
            // An agent's reader of results and its search are not registered, so they cannot be listed. They call no function.
            let is_allowed =
                |step: &&CheckedStep| allowed.iter().any(|name| step.calls(name)) || step.tool.binding().is_built_in;
            let others = plan.new_steps().iter().filter(|step| !is_allowed(step));
            deny(others, |name| format!("{name:?} is not allowed here; the allowed functions are {list}"))
        })
    }

    /// Refuses these functions.
    pub fn deny(mut self, functions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let denied: Vec<_> = functions.into_iter().map(|function| self.name(function.as_ref())).collect();
        self.plan(move |plan, _| {
            let steps = plan.new_steps().iter().filter(|step| denied.iter().any(|name| step.calls(name)));
            deny(steps, |name| format!("{name:?} is not allowed here"))
        })
    }

    /// Refuses every function that is not read-only.
    pub fn read_only(self) -> Self {
        self.plan(|plan, _| {
            let writes = plan.new_steps().iter().filter(|step| step.is_write());
            deny(writes, |name| format!("{name:?} makes changes, and only reading is allowed here"))
        })
    }

    /// Lets `then` start only after a call of `first` has succeeded, even if with a stale or fallback answer.
    ///
    /// That call may be earlier in the conversation, or a step that `then` waits for through a reference or an `after`.
    /// Being listed earlier in the same plan or turn is enough only if both are writes.
    pub fn before(mut self, first: &str, then: &str) -> Self {
        let (first, then) = (self.name(first), self.name(then));
        self.plan(move |plan, _| {
            let (sound, steps) = (&plan.sound, plan.new_steps());
            let is_done = plan.history().has_done(&first) || sound.repeats.iter().any(|step| step.calls(&first));
            let mut follows = vec![is_done; steps.len()];
            for &at in &sound.order {
                follows[at] |=
                    sound.waits_for[at].iter().any(|needed| follows[*needed] || steps[*needed].calls(&first));
            }
            let how = if plan.is_turn() {
                "call that in an earlier turn"
            } else {
                "add a step for that, and name it in `after`"
            };
            let early = steps.iter().zip(follows).filter(|(step, follows)| step.calls(&then) && !follows);
            refuse(early.map(|(step, _)| step), |name| format!("{name:?} may run only after {first:?}; {how}"))
        })
    }

    /// Asks a person before repeating a write whose outcome is unknown. Without this, and unless its
    /// function needs approval anyway, the repeat is not run and is `OUTCOME_UNKNOWN` too.
    pub fn ask_before_repeating(mut self) -> Self {
        self.asks_before_repeating = true;
        self
    }

    /// Asks a registered, read-only function, such as a budget check, with what `arguments` makes of the plan.
    ///
    /// Only a live result of `true` or `()` approves. To say why not, the function returns
    /// [`Error::rejected`]. It need not be among the functions that the model is offered.
    pub fn ask<A: Serialize>(
        mut self,
        function: &str,
        arguments: impl Fn(&Proposal) -> Result<A, Error> + Send + Sync + 'static,
    ) -> Self {
        let function = self.name(function);
        self.called.push(function.clone());
        self.plan(move |plan, context| {
            let arguments = arguments(&plan).and_then(|given| crate::json::to_value(&given).map_err(Error::internal));
            let function = function.clone();
            async move {
                // A catalogue may have changed it since the rule was added.
                let tool =
                    plan.sound.registry.get(&function).filter(|tool| tool.definition().effect() == Effect::ReadOnly);
                let tool = tool.ok_or_else(|| {
                    Error::internal(format!("a rule asks {function:?}, which is missing or not read-only"))
                })?;
                let asked = tool.send(context.child(arguments?.into())).await;
                // Problems with these arguments are the rule's, and nothing that the model could correct.
                let reply = asked.map_err(|error| {
                    if error.kind() == ErrorKind::InvalidArguments { Error::internal(error) } else { error }
                })?;
                match (reply.source(), reply.data()) {
                    (Source::Live, Value::Null | Value::Bool(true)) => Ok(()),
                    (Source::Live, Value::Bool(false)) => Err(Error::rejected(format!("{function:?} did not approve"))),
                    _ => Err(Error::internal(format!(
                        "{function:?} gave {reply:?}, and only a live `true` or `()` approves"
                    ))),
                }
            }
        })
    }
}

fn refuse<'a>(steps: impl IntoIterator<Item = &'a CheckedStep>, message: impl Fn(&str) -> String) -> Result<(), Error> {
    let problems = steps.into_iter().map(|step| Problem::new(message(step.function().name())).in_step(step.id()));
    let refusal = Error::from(ErrorKind::Rejected).with_problems(problems);
    if refusal.problems().is_empty() { Ok(()) } else { Err(refusal) }
}

/// A refusal that is about access, and so holds for a keyed repeat too.
fn deny<'a>(steps: impl IntoIterator<Item = &'a CheckedStep>, message: impl Fn(&str) -> String) -> Result<(), Error> {
    refuse(steps, message).map_err(|refusal| Error::from(ErrorKind::Denied).with_problems(refusal.problems().to_vec()))
}
