//! Time and attempts are bounded, and dropping a call cancels all but a write that has started.

use std::time::Duration;

use tower_toolcall::Effect;

use super::{Case, Verdict, ensure};
use crate::{
    simulation::{
        caller::Request,
        function::TIMEOUT,
        part::Part,
        threads::TICK,
        world::{Ending, Site},
    },
    support::ms,
};

/// How late a timer may fire.
fn slack(case: &Case) -> Duration {
    if case.scenario.blocks { TICK } else { ms(1) }
}

pub fn time(case: &Case) -> Verdict {
    ensure(!case.request.hung, "a call never ended")?;
    let Some(Part::Deadline(allowed)) = case.scenario.outside.first() else { return Ok(()) };
    ensure(case.request.answered - case.request.started <= *allowed + slack(case), "a deadline was missed")
}

pub fn attempts(case: &Case) -> Verdict {
    let retries = case.scenario.parts().filter(|part| matches!(part, Part::Retry { .. } | Part::TowerRetry)).count();
    // Our retries multiply only if something cuts the inner one short, or its predicate lets an error by.
    let multiplies = |part: Part| part.cuts_short() || matches!(part, Part::TowerRetry | Part::Retry { eager: true });
    let most = 3usize.pow(if case.scenario.parts().any(multiplies) { retries } else { retries.min(1) } as u32);
    let is_hedge = |part: &Part| matches!(part, Part::Hedge(_)) && case.scenario.effect == Effect::ReadOnly;
    let most = most << case.scenario.parts().filter(is_hedge).count();
    ensure(case.runs().filter(|run| run.site == Site::Primary).count() <= most, "too many attempts were made")
}

pub fn cancellation(case: &Case) -> Verdict {
    case.runs().try_for_each(|run| {
        let (ended, ending) = run.ended.ok_or("a function never ended")?;
        ensure(run.on_a_thread || ended - run.started <= TIMEOUT + slack(case), "a function outlived its timeout")?;
        if run.effect != Effect::ReadOnly {
            return ensure(ending != Ending::Dropped || ended - run.started >= TIMEOUT, "a write was cut short");
        }
        // A plain backup has to be taken for a write until the call has reached the tool.
        let goes_on_as_a_write = case.scenario.effect != Effect::ReadOnly || (run.is_plain() && run.is_blind);
        let goes_on_as_a_job = case.request.became_a_job || case.may_have_lost_a_job();
        let may_go_on = goes_on_as_a_write || goes_on_as_a_job || another_may_wait(case, ended);
        ensure(may_go_on || ended <= case.request.ended, "a read outlived its caller")
    })
}

/// Whether another request of the same caller may have joined this one's read, and still be waiting at `time`.
fn another_may_wait(case: &Case, time: Duration) -> bool {
    let caller = case.request.intent.caller;
    let mut others =
        case.history.requests.iter().filter(|other| other.intent.caller == caller && other.started <= time);
    let is_waiting = |other: &Request| time <= other.ended || other.became_a_job;
    case.scenario.coalesces() && caller.is_some() && others.any(is_waiting)
}
