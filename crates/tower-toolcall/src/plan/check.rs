//! The checks of a plan that need no rule.

use std::collections::HashSet;

use super::{CheckedStep, Plan, Proposal, Step};
use crate::{Problem, ProblemKind, Tools};

pub(super) fn check(plan: &Plan, tools: &Tools) -> Result<Proposal, Vec<Problem>> {
    let (mut ids, mut steps, mut problems) = (HashSet::new(), Vec::new(), Vec::new());
    for step in &plan.steps {
        if !ids.insert(&step.id) {
            let problem = Problem::new("an earlier step has this id; give each step its own");
            problems.push(problem.of_kind(ProblemKind::DuplicateStep).in_step(&step.id));
        }
        match check_step(step, tools) {
            Ok(step) => steps.push(step),
            Err(found) => problems.extend(found.into_iter().map(|problem| problem.in_step(&step.id))),
        }
    }
    if problems.is_empty() { Ok(Proposal { steps: steps.into() }) } else { Err(problems) }
}

fn check_step(step: &Step, tools: &Tools) -> Result<CheckedStep, Vec<Problem>> {
    let tool = tools
        .resolve(&step.function)
        .map_err(|error| vec![Problem::new(error.message()).of_kind(ProblemKind::UnknownFunction)])?;
    let arguments = tool.check_as(&step.function, step.arguments.clone()).map_err(|error| {
        let problems = error.problems().iter().cloned();
        problems.map(|problem| problem.of_kind(ProblemKind::InvalidArguments)).collect::<Vec<_>>()
    })?;
    Ok(CheckedStep { id: step.id.clone(), tool: tool.clone(), arguments })
}
