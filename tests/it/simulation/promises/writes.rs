//! A write that may have happened is never repeated.

use std::time::Duration;

use tower_toolcall::Effect;

use super::{Case, Verdict, ensure};
use crate::simulation::{
    function::TIMEOUT,
    world::{Finding, Run, Site},
};

/// Whether `second` does again what `first` may have done. Only the very same idempotent function may.
fn repeats(first: &Run, second: &Run) -> bool {
    let is_the_same_level = first.parent.is_some() == second.parent.is_some();
    let is_harmless = first.effect == Effect::Idempotent && (first.site, first.parent) == (second.site, second.parent);
    first.may_have_written() && second.may_have_written() && is_the_same_level && !is_harmless
}

pub fn once_in_a_call(case: &Case) -> Verdict {
    for second in case.runs() {
        for first in case.runs().filter(|first| first.index < second.index && repeats(first, second)) {
            let what = if first.is_plain() && first.is_blind {
                "a write was repeated in one call, after a plain backup around the tool"
            } else if first.parent != second.parent {
                "a write was repeated in one call, by two runs of its parent"
            } else {
                "a write was repeated in one call"
            };
            ensure(was_released(case, first, second), what)?;
        }
    }
    Ok(())
}

pub fn once_under_a_key(case: &Case) -> Verdict {
    for second in case.runs() {
        for first in case.runs_of_twins().filter(|first| first.index < second.index && repeats(first, second)) {
            ensure(was_released(case, first, second), cause(case, first, second))?;
        }
    }
    Ok(())
}

/// Whether a reconcile hook rightly let `second` run.
fn was_released(case: &Case, first: &Run, second: &Run) -> bool {
    found_nothing(case, first, second).any(|at| !first.took_effect || seemed_dead(case, first, at))
}

/// The times between two runs at which a hook found that nothing had happened under their key.
fn found_nothing(case: &Case, first: &Run, second: &Run) -> impl Iterator<Item = Duration> {
    let inquiries = case.history.record.inquiries.iter();
    let about_it =
        inquiries.filter(|inquiry| inquiry.ticket.key == first.ticket.key && inquiry.found == Finding::Nothing);
    about_it.filter(|inquiry| (first.index + 1..=second.index).contains(&inquiry.runs_before)).map(|inquiry| inquiry.at)
}

/// A thread cannot be stopped. If it is past its timeout and the store's faults have let its lease lapse, another
/// process cannot tell it from one that died.
fn seemed_dead(case: &Case, run: &Run, at: Duration) -> bool {
    let lapsed = case.history.lapses().any(|lapse| (run.started + TIMEOUT..=at).contains(&lapse.at));
    run.on_a_thread && case.history.store_had_faults() && lapsed
}

/// Names the likeliest way by which a repeat got past its key.
fn cause(case: &Case, first: &Run, second: &Run) -> &'static str {
    let is_unrecorded = |run: &&Run| run.parent.is_none() && matches!(run.site, Site::Backup { recorded: false, .. });
    match [first, second].into_iter().find(is_unrecorded) {
        Some(backup) if backup.is_blind => "a keyed write was repeated by a fallback, before the call reached the tool",
        Some(_) => "a keyed write was repeated by a fallback outside its idempotency layer",
        None if found_nothing(case, first, second).any(|at| first.was_running_at(at)) => {
            "a keyed write was repeated, as the hook was asked while it ran"
        }
        None if case.request_of(first).text != case.request.text => "a keyed write was repeated in another spelling",
        None => "a keyed write was repeated",
    }
}

pub fn nothing_is_settled_while_it_runs(case: &Case) -> Verdict {
    let inquiries = case.history.record.inquiries.iter();
    for inquiry in inquiries.filter(|inquiry| inquiry.ticket.number == case.request.ticket.number) {
        let mut writes = case.runs().chain(case.runs_of_twins()).filter(|run| run.effect != Effect::ReadOnly);
        let is_running = writes.any(|run| run.was_running_at(inquiry.at) && !seemed_dead(case, run, inquiry.at));
        ensure(!is_running, "the hook was asked while a write ran under its key")?;
    }
    Ok(())
}
