//! What a caller is told about a write is true.

use tower_toolcall::{Effect, Error, ErrorKind, layer::idempotency::Claim};

use super::{Case, Verdict, ensure};
use crate::simulation::{
    part::Part,
    store::Answer,
    world::{Ending, Run, Site},
};

pub fn unknown_only_if_it_started(case: &Case) -> Verdict {
    // What a call gets afterwards is held to more, in `recovery`.
    if case.request.is_afterwards || case.error().is_none_or(|error| error.kind() != ErrorKind::OutcomeUnknown) {
        return Ok(());
    }
    // A plain service says nothing of its effect, so before the call has reached the tool it may be a write.
    let could_write = |run: &Run| run.effect != Effect::ReadOnly || (run.is_plain() && run.is_blind);
    let had_started = |run: &Run| could_write(run) && run.started <= case.request.ended;
    // A repeat may be given the first call's job, and then hears what that call would.
    let is_in_doubt = |run: &Run| had_started(run) && (run.may_have_written() || case.request.became_a_job);
    let has_cause = case.runs().any(had_started) || case.runs_of_twins().any(is_in_doubt) || found_its_key_held(case);
    ensure(has_cause, "a call that never started was called unknown")
}

/// The store does not say whether a key's holder has started, and that may be another process. The holder is an earlier
/// request, or an attempt of this one whose claim or job was lost.
fn found_its_key_held(case: &Case) -> bool {
    let request = case.request;
    let has_a_holder = case.twins().any(|twin| twin.started <= request.ended)
        || case.history.store_had_faults()
        || case.may_have_lost_a_job();
    let was_told = case.history.record.exchanges.iter().any(|exchange| {
        let is_held = matches!(exchange.answer, Some(Answer::Claim(Claim::Running | Claim::Abandoned)));
        is_held && (request.started..=request.ended).contains(&exchange.at)
    });
    request.ticket.key.is_some() && has_a_holder && was_told
}

/// Only the request's own runs count. A repeat that is turned away did not run, and its key makes another one safe.
pub fn no_write_is_hidden(case: &Case) -> Verdict {
    let Some(error) = case.error() else { return Ok(()) };
    let kind = error.kind();
    if matches!(kind, ErrorKind::OutcomeUnknown | ErrorKind::InProgress) || is_made_up_by_tower(case, kind) {
        return Ok(());
    }
    for run in case.runs().filter(|run| run.may_have_written() && !run.ended_as(Ending::Refused)) {
        // Nobody can foresee that a running idempotent function will call another, or that a lost job will start.
        let is_unforeseen =
            (run.parent.is_some() && case.scenario.effect == Effect::Idempotent) || case.may_have_lost_a_job();
        if is_unforeseen && run.index >= case.request.runs_before {
            continue;
        }
        ensure(!says_it_did_not_run(error), "a write that may have happened was reported as not run")?;
        // An idempotent function's failure keeps its code, which invites another attempt.
        let may_run_again = run.effect == Effect::Idempotent && run.site == Site::Primary;
        ensure(may_run_again, "a write that may have happened was reported as a plain failure")?;
    }
    Ok(())
}

fn says_it_did_not_run(error: &Error) -> bool {
    let denials = ["did not run", "not called", "not started", "could start", "changed nothing"];
    error.kind() == ErrorKind::NotRun
        || error.was_not_started()
        || denials.iter().any(|denial| error.message().contains(denial))
}

/// An error that tower's layers make outside all of ours cannot know of the write.
fn is_made_up_by_tower(case: &Case, kind: ErrorKind) -> bool {
    let mut outermost = case.scenario.outside.iter().take_while(|part| part.is_towers());
    outermost.any(|part| {
        matches!((part, kind), (Part::TowerTimeout(_), ErrorKind::Timeout) | (Part::LoadShed, ErrorKind::Overloaded))
    })
}

pub fn conflicts_are_real(case: &Case) -> Verdict {
    let is_a_conflict = case.error().is_some_and(|error| error.kind() == ErrorKind::KeyConflict);
    let has_a_rival = case.twins().any(|twin| !twin.intent.has_the_arguments_of(case.request.intent));
    ensure(!is_a_conflict || has_a_rival, "the same call was taken for a conflict")
}
