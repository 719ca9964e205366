//! Rules that refuse by a step's id, and quote all that they can see.

use std::sync::Arc;

use serde_json::Value;
use tower_toolcall::{
    Call, Error, Planner,
    agent::{Reviewer, Run},
    layer::from_fn::{FromFnLayer, Next},
    plan::{CheckedPlan, CheckedStep, Dispatcher, Outcome, Rules},
};

use super::{
    model::{reviewer, without_random_ids},
    sources::read_source,
    world::{World, word},
};

pub fn rules(world: &Arc<World>) -> Rules {
    let rules = if world.scenario.has_rules { quoting(world) } else { Rules::new() };
    if world.scenario.has_reviewer { rules.review(Reviewer::new(reviewer(world))) } else { rules }
}

fn quoting(world: &Arc<World>) -> Rules {
    let [of_step, of_plan, of_marker, of_reader] = [(); 4].map(|()| world.clone());
    Rules::new()
        .step(move |step, _| verdict(&of_step, "a rule refuses", ("step", step.id()), step.arguments::<Value>()?))
        .plan(move |plan, _| {
            let last = plan.steps().last().map_or("", CheckedStep::id);
            verdict(&of_plan, "a rule refuses", ("plan", last), &plan)
        })
        .step(move |step, _| {
            let refusal = verdict(&of_marker, "a rule marks its refusal", ("marker", step.id()), of_marker.peek());
            refusal.map_err(Error::untrusted)
        })
        .step(move |step, context| {
            let world = of_reader.clone();
            async move {
                // It waits for the values, so it is asked both before a plan and in the middle of one.
                step.arguments::<Value>()?;
                if world.rng(("reads", without_random_ids(step.id()))).f32() < 0.5 {
                    return Ok(());
                }
                verdict(&world, "a rule refuses", ("reader", step.id()), read_source(&world, &context).await?)
            }
        })
}

pub fn with_executor_layer(world: &Arc<World>, dispatcher: Dispatcher) -> Dispatcher {
    let world = world.clone();
    dispatcher.executor_layer(FromFnLayer::new(move |call: Call<CheckedPlan>, next: Next<CheckedPlan, Outcome>| {
        note_unforeseen_marks(&world, call.input());
        let last = call.input().steps().last().map_or("", CheckedStep::id);
        let verdict = verdict(&world, "a layer refuses a plan", ("executor", last), call.input().proposal());
        async move {
            verdict.map_err(Error::not_started)?;
            next.run(call).await
        }
    }))
}

/// Before anything has run, a step that refers to an untrusted one has to be known as untrusted too.
fn note_unforeseen_marks(world: &World, plan: &CheckedPlan) {
    let (steps, text) = (plan.steps(), plan.proposal().to_string());
    for source in steps.iter().filter(|step| step.is_untrusted()) {
        let reference = format!(r#"{{"$from":"{}"#, source.id());
        let lines = Vec::from_iter(text.lines().filter(|line| line.contains(&reference)));
        for step in steps.iter().filter(|step| lines.iter().any(|line| line.starts_with(step.id()))) {
            world.note("a mark is foreseen");
            world.record().unmarked.extend((!step.is_untrusted()).then(|| format!("the step {}", step.id())));
        }
    }
}

/// Its verdict goes by the count of answers. It quotes the answer, and sometimes what it has read.
pub fn with_rule_on_answer(world: &Arc<World>, run: Run) -> Run<u32> {
    let world = world.clone();
    run.typed::<u32>().attempts(2).check(move |answer, context| {
        let world = world.clone();
        async move {
            let read = match world.next_rng("answer".into()).u8(..4) {
                0 => read_source(&world, &context).await?,
                1 => String::new(),
                _ => return Ok(()),
            };
            world.note("a rule refuses an answer");
            Err(Error::rejected(word(&mut world.rng((answer, read)))))
        }
    })
}

pub fn with_rule_on_results(world: &Arc<World>, planner: Planner) -> Planner {
    let world = world.clone();
    planner.check_results(move |outcome, _| {
        let seen: String =
            outcome.steps().iter().map(|step| format!("{}{}", step.arguments(), step.envelope())).collect();
        let last = outcome.steps().last().map_or("", |step| step.id());
        verdict(&world, "a rule refuses results", ("results", last), seen)
    })
}

fn verdict(world: &World, feature: &'static str, (rule, id): (&str, &str), seen: impl ToString) -> Result<(), Error> {
    if world.rng((rule, without_random_ids(id))).f32() < 0.9 {
        return Ok(());
    }
    world.note(feature);
    Err(Error::rejected(word(&mut world.rng(without_random_ids(&seen.to_string())))))
}
