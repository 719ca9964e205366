//! What a call gets long after the faults have stopped.

use tower_toolcall::{Effect, ErrorKind, Source};

use super::{Case, Verdict, ensure};
use crate::{
    simulation::{
        function::TIMEOUT,
        part::Part,
        world::{Ending, Run},
    },
    support::ms,
};

fn is_live(case: &Case) -> bool {
    case.reply().is_some_and(|reply| reply.source() == Source::Live)
}

pub fn the_stack_recovers(case: &Case) -> Verdict {
    let is_new = case.request.is_afterwards && case.twins().next().is_none();
    ensure(!is_new || is_live(case), "the stack did not recover")
}

/// A function that started, and failed without saying that it wrote nothing, rightly keeps its key closed.
pub fn an_unwritten_key_can_run(case: &Case) -> Verdict {
    let was_used = case.request.is_afterwards && case.twins().next().is_some();
    if !was_used || case.runs_of_twins().any(Run::may_have_written) || is_live(case) {
        return Ok(());
    }
    Err(match case.error().map(|error| error.kind()) {
        Some(ErrorKind::InProgress) => "an unwritten key stayed closed by its job",
        _ if case.history.store_had_faults() => "an unwritten key stayed closed after the store's faults",
        _ => "an unwritten key stayed closed",
    })
}

pub fn a_written_key_says_so(case: &Case) -> Verdict {
    let Some(error) = case.error().filter(|_| case.request.is_afterwards) else { return Ok(()) };
    ensure(error.kind() != ErrorKind::InProgress, "a key was still in progress long after its job")?;
    let took_effect = case.runs_of_twins().any(|run| run.took_effect && run.effect == Effect::Writes);
    ensure(!took_effect || error.kind() == ErrorKind::OutcomeUnknown, "a repeat of a write was told that it failed")?;

    // A result cannot be kept if the store does not take it, or if a layer beneath the record stops waiting for it.
    let mut beneath = case.scenario.inside.iter().skip_while(|part| **part != Part::Idempotency);
    let may_be_lost = case.history.store_had_faults() || beneath.any(|part| part.cuts_short());
    match case.runs_of_twins().find(|run| run.parent.is_none() && run.ended_as(Ending::Answered)) {
        Some(_) if may_be_lost => Ok(()),
        // So does a timeout. What a thread returns after it has not been through the layers, so it is nobody's result.
        Some(run) if run.on_a_thread && run.was_running_at(run.started + TIMEOUT - ms(1)) => Ok(()),
        Some(run) if run.on_a_thread => Err("a repeat did not get the result of a thread"),
        Some(_) => Err("a repeat did not get the result of a write"),
        None => Ok(()),
    }
}
