//! Rules that refuse by a step's id, and quote all that they can see.

use std::sync::Arc;

use serde_json::Value;
use tower_toolcall::{Error, Planner, agent::Reviewer, plan::Rules};

use super::{
    functions::read_source,
    model::{reviewer, without_job_ids},
    world::{World, word},
};

pub fn rules(world: &Arc<World>) -> Rules {
    let rules = if world.scenario.has_rules { quoting(world) } else { Rules::new() };
    if world.scenario.has_reviewer { rules.review(Reviewer::new(reviewer(world))) } else { rules }
}

fn quoting(world: &Arc<World>) -> Rules {
    let [of_step, of_plan, of_reader] = [(); 3].map(|()| world.clone());
    Rules::new()
        .step(move |step, _| verdict(&of_step, "a rule refuses", ("step", step.id()), step.arguments::<Value>()?))
        .plan(move |plan, _| {
            let last = plan.steps().last().map_or("", |step| step.id());
            verdict(&of_plan, "a rule refuses", ("plan", last), &plan)
        })
        .step(move |step, context| {
            let world = of_reader.clone();
            async move {
                // It waits for the values, so it is asked both before a plan and in the middle of one.
                step.arguments::<Value>()?;
                if world.rng(("reads", step.id())).f32() < 0.5 {
                    return Ok(());
                }
                verdict(&world, "a rule refuses", ("reader", step.id()), read_source(&world, &context).await?)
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

fn verdict(world: &World, feature: &'static str, about: (&str, &str), seen: impl ToString) -> Result<(), Error> {
    if world.rng(about).f32() < 0.9 {
        return Ok(());
    }
    world.note(feature);
    Err(Error::rejected(word(&mut world.rng(without_job_ids(&seen.to_string())))))
}
