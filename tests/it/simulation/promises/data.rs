//! Functions get checked arguments, and callers get the data that is meant for them.

use tower_toolcall::{Effect, Envelope, Source};

use super::{Case, Verdict, ensure};
use crate::simulation::{
    function::{BAD_ORDER, SECRET},
    stack::MAX_AGE,
    world::{Finding, Run, Site},
};

pub fn arguments_fit_the_schema(case: &Case) -> Verdict {
    ensure(case.runs().filter_map(|run| run.order).all(|order| order < BAD_ORDER), "a function ran on bad arguments")
}

pub fn replies_are_what_they_claim(case: &Case) -> Verdict {
    let Some(reply) = case.reply() else { return Ok(()) };
    let is_a_read = case.scenario.effect == Effect::ReadOnly && !case.runs().any(Run::may_have_written);
    let Some(run) = case.origin() else {
        ensure(reply.data() == "fixed", "a reply came from nowhere")?;
        ensure(reply.source() != Source::Live, "degraded data passed for live")?;
        return ensure(is_a_read, "a write got a fixed answer");
    };
    let (first, now) = (case.request_of(run), case.request);
    ensure(first.intent.caller == now.intent.caller, "one caller's data reached another")?;
    ensure(first.intent.has_the_arguments_of(now.intent), "data answered another question")?;
    let is_own = first.ticket.number == now.ticket.number || case.is_twin(first);
    let has_joined = !is_own && case.scenario.coalesces() && !matches!(reply.source(), Source::Stale { .. });
    if has_joined {
        may_be_joined(case, run)?;
    }
    let is_own = is_own || has_joined;
    match reply.source() {
        Source::Live => {
            // A hook's answer does not say where the write was made.
            let was_found =
                case.history.record.inquiries.iter().any(|inquiry| inquiry.found == Finding::Run(run.index));
            ensure(is_own && (run.site == Site::Primary || was_found), "degraded data passed for live")
        }
        Source::Fallback => ensure(is_own && matches!(run.site, Site::Backup { .. }), "a fallback gave another's data"),
        Source::Stale { age } => {
            ensure(is_a_read, "a write got a stale answer")?;
            ensure(now.intent.caller.is_some(), "one caller's data reached another")?;
            ensure(run.site == Site::Primary, "degraded data was kept as if it were live")?;
            ensure(age <= MAX_AGE && run.started + age <= now.ended, "stale data has the wrong age")
        }
        _ => Err("a reply came from nowhere"),
    }
}

fn may_be_joined(case: &Case, run: &Run) -> Verdict {
    let (runs, now) = (&case.history.record.runs, case.request);
    ensure(run.effect == Effect::ReadOnly, "a write was joined")?;
    ensure(now.intent.caller.is_some(), "one caller's data reached another")?;
    let had_ended = run.site == Site::Primary && run.ended.is_some_and(|(ended, _)| ended < now.started);
    ensure(!had_ended, "a read was joined after its end")?;
    runs.iter().filter(|write| write.effect != Effect::ReadOnly).try_for_each(|write| {
        ensure(write.parent != Some(run.index), "a read that wrote was shared")?;
        let is_between = write.ended.is_some_and(|(ended, _)| run.started < ended && ended < now.started);
        let is_the_callers = case.request_of(write).intent.caller == now.intent.caller;
        ensure(!(is_between && is_the_callers), "a read joined one from before its caller's write")
    })
}

pub fn errors_keep_secrets(case: &Case) -> Verdict {
    let Some(error) = case.error() else { return Ok(()) };
    ensure(!Envelope::from(Err(error.clone())).to_string().contains(SECRET), "the model saw a secret")
}
