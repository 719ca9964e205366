//! The checks of a plan that need no rule.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{
    CheckedStep, PastCall, Plan, Proposal, Step,
    budget::Budget,
    checked::{Sound, Template},
    graph,
    marks::Marks,
    reads::Reads,
    reference::{self, Hole, Reference},
};
use crate::{
    Arguments, CallContext, CallKey, Problem, ProblemKind, Reply, Tool, Tools,
    call::Reading,
    check::{Holes, Types, Written, names::nearest_listed},
    util::text::{listed, quoted},
};

/// Comparing a name with every id takes time, which only this many problems get.
const MAX_WITH_SUGGESTIONS: usize = 32;
const MAX_PROBLEMS_OF_A_STEP: usize = 64;

pub(super) fn check(
    plan: &Plan,
    context: &CallContext,
    offered: &Tools,
    registry: &Tools,
    is_guarded: bool,
) -> Result<Proposal, Vec<Problem>> {
    let (sources, problems, counts) = Default::default();
    let mut check = Check {
        sources,
        problems,
        counts,
        is_turn: plan.setting.is_turn,
        is_guarded,
        budget: Budget::new(Budget::DEFAULT_BYTES),
    };
    let steps = check.list(plan, offered, context);
    let (mut checked, mut waits_for) = (Vec::new(), Vec::new());
    for (step, tool) in &steps {
        let mut needed = Vec::new();
        checked.push(check.step(step, *tool, &mut needed));
        waits_for.push(needed);
    }
    let is_write = |at: usize| checked[at].as_ref().is_some_and(CheckedStep::is_write);
    let order = graph::order(&waits_for, is_write).unwrap_or_else(|cycles| {
        for cycle in cycles {
            let ids = listed(cycle.iter().chain(cycle.first()).skip(1).map(|at| quoted(&steps[*at].0.id)), 10);
            let message = format!("the step waits for itself, by way of {ids}; remove a reference or an `after`");
            check.report(steps[cycle[0]].0, ProblemKind::Cycle, Problem::new(message));
        }
        Vec::new()
    });
    if !check.problems.is_empty() {
        let places: HashMap<_, _> = plan.steps.iter().enumerate().rev().map(|(at, step)| (step.id(), at)).collect();
        check.problems.sort_by_cached_key(|problem| places.get(problem.step()?).copied());
        return Err(check.problems);
    }
    let writes: Vec<_> = order.iter().copied().filter(|at| is_write(*at)).collect();
    writes.windows(2).for_each(|pair| waits_for[pair[1]].push(pair[0]));

    let mut steps: Vec<_> = checked.into_iter().flatten().collect();
    for &at in &order {
        steps[at].marks =
            steps[at].find_marks(&plan.setting.history, is_guarded, |id| match check.sources.get(id)? {
                Source::Listed(at, _) => steps[*at].is_untrusted().then(|| steps[*at].provenance()),
                Source::Done(done) => done.provenance(),
            });
        steps[at].reads = steps[at].find_reads(|from| match check.sources.get(from.step)? {
            Source::Listed(..) => None,
            Source::Done(done) => Some(plan.setting.history.input_of_call(done, from.pointer)),
        });
    }
    let (setting, registry) = (plan.setting.clone(), registry.clone());
    let (repeats, with_earlier) = Default::default();
    Ok(Sound { steps, waits_for, order, setting, is_guarded, repeats, registry, with_earlier }.into())
}

struct Check<'p> {
    /// What each id stands for.
    sources: HashMap<&'p str, Source<'p>>,
    problems: Vec<Problem>,
    /// How many problems each step has.
    counts: HashMap<&'p str, usize>,
    is_turn: bool,
    is_guarded: bool,
    /// For the arguments that are filled in from steps that are done.
    budget: Budget,
}

#[derive(Clone, Copy)]
enum Source<'p> {
    Listed(usize, Option<&'p Tool>),
    Done(&'p PastCall),
}

impl<'p> Check<'p> {
    /// Finds the function of each step that has still to run.
    fn list(&mut self, plan: &'p Plan, offered: &'p Tools, context: &CallContext) -> Vec<(&'p Step, Option<&'p Tool>)> {
        if !self.is_turn {
            self.sources.extend(plan.setting.history.all_done().map(|done| (&*done.id, Source::Done(done))));
        }
        let mut steps = Vec::new();
        for step in &plan.steps {
            let tool = offered.resolve_for(&step.function, context).inspect_err(|error| {
                self.report(step, ProblemKind::UnknownFunction, Problem::new(error.message()));
            });
            let clash =
                match *self.sources.entry(&step.id).or_insert(Source::Listed(steps.len(), tool.as_ref().ok().copied()))
                {
                    Source::Listed(at, _) if at == steps.len() => None,
                    Source::Listed(..) => Some("an earlier step has this id; give each step its own"),
                    // Models often send the whole plan again, with the steps that are done.
                    Source::Done(done) if tool.as_ref().is_ok_and(|tool| repeats(step, tool, done)) => continue,
                    Source::Done(_) => {
                        Some("a step with this id is done already; refer to its result, or give this step a new id")
                    }
                };
            if let Some(clash) = clash {
                self.report(step, ProblemKind::DuplicateStep, Problem::new(clash));
            }
            steps.push((step, tool.ok()));
        }
        steps
    }

    fn step(&mut self, step: &'p Step, tool: Option<&Tool>, needed: &mut Vec<usize>) -> Option<CheckedStep> {
        for id in &step.after {
            self.source(step, id, "", needed);
        }
        let reading = tool.map_or_else(Reading::default, |tool| tool.binding().reading);
        // Arguments that cannot be read have no references, and the tool's own check says why.
        let written = (!self.is_turn).then(|| Written::from_arguments(&step.arguments, reading).ok()).flatten();
        let (holes, malformed) = written.as_ref().map(|written| reference::holes(&written.value)).unwrap_or_default();
        let is_well_formed = malformed.is_empty();
        malformed.into_iter().for_each(|problem| self.report(step, ProblemKind::InvalidArguments, problem));
        let types: Holes = holes.iter().map(|hole| (hole.value as _, self.types_of(step, hole, needed))).collect();
        let inputs: Vec<_> = holes.iter().flat_map(|hole| &hole.references).map(|from| from.step.to_owned()).collect();

        let tool = tool?;
        let whole = |arguments| tool.check_as(&step.function, arguments).map_err(|error| error.problems().to_vec());
        let arguments = match &written {
            Some(written) if !inputs.is_empty() || !is_well_formed => {
                tool.check_around(written, &types).map(Arguments::from)
            }
            Some(written) if !types.is_empty() => reference::resolve(written, reading.max_bytes, |_| None)
                .map_err(|problem| vec![problem])
                .and_then(whole),
            _ => whole(step.arguments.clone()),
        };
        let unfilled = if inputs.is_empty() && is_well_formed { 0 } else { holes.len() };
        let arguments = arguments.and_then(|arguments| match arguments.as_value() {
            // A repair has opened a string, and the function would get the reference in it as data.
            Some(repaired) if !self.is_turn && reference::holes(repaired).0.len() > unfilled => {
                Err(vec![Problem::new("a reference is inside a string; write the array or object around it unquoted")])
            }
            _ => Ok(arguments),
        });
        let arguments = arguments.map_err(|problems| {
            for problem in problems {
                self.report(step, problem.kind().unwrap_or(ProblemKind::InvalidArguments), problem);
            }
        });
        let result_of = |id: &str| match self.sources.get(id)? {
            Source::Done(done) => done.envelope.result().ok().map(Reply::data),
            Source::Listed(..) => None,
        };
        let written = written.filter(|_| !inputs.is_empty());
        // Where it cannot be filled, the step fails with the reason when its turn comes.
        let filled = written.as_ref().filter(|_| inputs.iter().all(|id| result_of(id).is_some()));
        let filled = filled.filter(|_| self.budget.ensure_left().is_ok());
        let filled =
            filled.and_then(|written| tool.recheck(reference::resolve(written, reading.max_bytes, result_of).ok()?));
        let filled = filled.filter(|filled| self.budget.admit(filled).is_ok());
        let (around_holes, is_filled) = (arguments.ok()?, filled.is_some());
        let template =
            written.map(|written| Arc::new(Template { written, repaired: around_holes.clone(), inputs, is_filled }));
        let (given, tool) = (Arc::new(step.clone()), tool.clone());
        Some(CheckedStep {
            given,
            tool,
            arguments: filled.unwrap_or(around_holes),
            template,
            is_repeat: false,
            marks: Marks::default(),
            reads: Reads::default(),
        })
    }

    fn types_of(&mut self, step: &'p Step, hole: &Hole<'_>, needed: &mut Vec<usize>) -> Types {
        let mut types = Types::ANY;
        for &Reference { step: id, pointer } in &hole.references {
            let found = match self.source(step, id, &hole.path, needed) {
                Some(Source::Listed(_, Some(tool))) => tool.result_types_at(pointer),
                // A problem would name its fields, or tell its type.
                Some(Source::Done(done)) if self.is_guarded && done.envelope.is_untrusted() => continue,
                Some(Source::Done(done)) => {
                    let result = done.envelope.result().map_or(&Value::Null, |reply| reply.data());
                    reference::part_of(result, pointer).map(Types::of)
                }
                _ => continue,
            };
            match found {
                Ok(found) => types = found,
                Err(instead) => {
                    let problem = Problem::new(format!("the result of step {} {instead}", quoted(id)));
                    self.report(step, ProblemKind::UnknownField, problem.at(&hole.path));
                }
            }
        }
        if hole.is_text { Types::STRING } else { types }
    }

    fn source(&mut self, step: &'p Step, id: &str, path: &str, needed: &mut Vec<usize>) -> Option<Source<'p>> {
        let source = self.sources.get(id).copied();
        match source {
            Some(Source::Listed(at, _)) => needed.push(at),
            Some(Source::Done(_)) => {}
            None => {
                let others = self.sources.keys().copied().filter(|other| *other != step.id);
                let nearest =
                    (self.problems.len() < MAX_WITH_SUGGESTIONS).then(|| nearest_listed(id, others)).flatten();
                let nearest = nearest.map(|ids| format!("; the nearest ids are {ids}")).unwrap_or_default();
                let problem = Problem::new(format!("there is no step {}{nearest}", quoted(id)));
                self.report(step, ProblemKind::UnknownStep, problem.at(path));
            }
        }
        source
    }

    fn report(&mut self, step: &'p Step, kind: ProblemKind, problem: Problem) {
        let count = self.counts.entry(&step.id).and_modify(|count| *count += 1).or_insert(0);
        let problem = match MAX_PROBLEMS_OF_A_STEP.checked_sub(*count) {
            Some(0) => Problem::new("and more problems"),
            Some(_) => problem,
            None => return,
        };
        self.problems.push(problem.of_kind(kind).in_step(&step.id));
    }
}

/// Whether `step` is the call that is `done`, as it ran, or as it was written: with references, or before an edit.
fn repeats(step: &Step, tool: &Tool, done: &PastCall) -> bool {
    let as_written = |arguments: &Arguments| {
        let written = Written::from_arguments(arguments, tool.binding().reading).ok()?;
        Some(CallKey::new(tool.definition().name(), &written.value.into()))
    };
    let has_same_references = |template: &String| {
        as_written(&step.arguments).is_some_and(|key| Some(key) == as_written(&Arguments::from_text(template)))
    };
    tool.key_of(step.arguments.clone()).is_some_and(|key| key == done.record.key || done.was_asked_as(tool, &key))
        || (done.function() == tool.definition().name() && done.record.template.iter().any(has_same_references))
}
