//! The promises, checked against the functions' own record.

use tower_toolcall::{Effect, Envelope, ErrorKind, Reply, Source};

use super::{
    function::{Ending, Run, SECRET, Site, TIMEOUT},
    scenario::{History, Request, Scenario},
    stack::{MAX_AGE, Part},
};
use crate::support::ms;

type Verdict = Result<(), String>;

fn ensure(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn check(scenario: &Scenario, history: &History) -> Verdict {
    for (request, number) in history.requests.iter().zip(1..) {
        let runs: Vec<_> = history.runs.iter().filter(|run| run.request == number).collect();
        let case = Case { scenario, history, number, request, runs };
        let checks = [Case::arguments, Case::writes, Case::data, Case::errors, Case::bounds, Case::cancellation];
        checks.iter().try_for_each(|check| check(&case)).map_err(|broken| {
            format!(
                "{broken}: request {number} gave {:?} at {:?} after {:?}",
                request.outcome, request.ended, case.runs
            )
        })?;
    }
    let recovered = matches!(&history.recovery, Some(Ok(reply)) if reply.source() == Source::Live);
    ensure(recovered, &format!("the stack did not recover: {:?}", history.recovery))?;
    ensure(history.permits_lost == 0, "a permit was lost")?;
    ensure(history.tasks_left == 0, "a task was left behind")
}

fn may_have_written(run: &Run) -> bool {
    run.effect != Effect::ReadOnly && !matches!(run.ended, Some((_, Ending::WroteNothing)))
}

/// One request, and the runs that it caused.
struct Case<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    number: usize,
    request: &'a Request,
    runs: Vec<&'a Run>,
}

impl Case<'_> {
    fn arguments(&self) -> Verdict {
        ensure(self.runs.iter().all(|run| run.arguments["n"].is_i64()), "a function ran on bad arguments")
    }

    fn writes(&self) -> Verdict {
        let written = || self.runs.iter().filter(|run| may_have_written(run));
        for (earlier, first) in written().enumerate() {
            for second in written().skip(earlier + 1).filter(|run| run.parent.is_some() == first.parent.is_some()) {
                let is_same_function = (first.site, first.parent) == (second.site, second.parent);
                ensure(is_same_function && first.effect == Effect::Idempotent, "a write was repeated")?;
            }
        }
        Ok(())
    }

    fn data(&self) -> Verdict {
        let Some(Ok(reply)) = &self.request.outcome else { return Ok(()) };
        let is_a_read = self.scenario.effect == Effect::ReadOnly && !self.runs.iter().any(|run| may_have_written(run));
        let is_own = |site| self.origin(reply).is_some_and(|run| (run.site, run.request) == (site, self.number));
        match (reply.source(), self.origin(reply)) {
            (Source::Live, _) => ensure(is_own(Site::Primary), "degraded data passed for live"),
            (Source::Fallback, Some(_)) => ensure(is_own(Site::Backup), "a fallback gave another call's data"),
            (Source::Fallback, None) => ensure(is_a_read, "a write got a fixed answer"),
            (Source::Stale { age }, Some(run)) => {
                let (first, now) = (&self.history.requests[run.request - 1], self.request);
                ensure(is_a_read, "a write got a stale answer")?;
                ensure(now.caller.is_some() && first.caller == now.caller, "one caller's data reached another")?;
                ensure(first.key == now.key && run.site == Site::Primary, "stale data answered another question")?;
                ensure(age <= MAX_AGE && run.started + age <= now.ended, "stale data has the wrong age")
            }
            _ => Err("a reply came from nowhere".into()),
        }
    }

    fn errors(&self) -> Verdict {
        let Some(Err(error)) = &self.request.outcome else { return Ok(()) };
        ensure(!Envelope::from(Err(error.clone())).to_string().contains(SECRET), "the model saw a secret")?;

        let only_reads = self.scenario.effect == Effect::ReadOnly
            && self.scenario.child.as_ref().is_none_or(|(effect, _)| *effect == Effect::ReadOnly);
        ensure(!only_reads || error.kind() != ErrorKind::OutcomeUnknown, "a read's outcome was called unknown")?;

        // An error that tower's layers make up outside all of ours cannot know of the write.
        let has_last_word = self.scenario.outside.first().is_none_or(|part| !part.is_towers());
        let in_doubt = self.runs.iter().any(|run| {
            let cannot_be_repeated = run.effect == Effect::Writes || run.site != Site::Primary;
            let was_refused = matches!(run.ended, Some((_, Ending::Refused)));
            cannot_be_repeated && may_have_written(run) && !was_refused && run.started < self.request.ended
        });
        ensure(!(has_last_word && in_doubt) || error.kind() == ErrorKind::OutcomeUnknown, "a write was hidden")
    }

    fn bounds(&self) -> Verdict {
        ensure(!self.request.hung, "a call never ended")?;
        if let Some(Part::Deadline(allowed)) = self.scenario.outside.first() {
            ensure(self.request.ended - self.request.started <= *allowed + ms(1), "a deadline was missed")?;
        }
        let parts = || self.scenario.outside.iter().chain(&self.scenario.inside);
        let retries = parts().filter(|part| matches!(part, Part::Retry { .. } | Part::TowerRetry)).count();
        // Our retries multiply only if something cuts the inner one short, or its predicate lets an error by.
        let may_multiply = parts().any(|part| {
            use Part::*;
            matches!(part, TowerRetry | TowerTimeout(_) | Timeout(_) | Deadline(_) | Retry { eager: true })
        });
        let most = 3usize.pow(if may_multiply { retries } else { retries.min(1) } as u32);
        ensure(self.runs.iter().filter(|run| run.site == Site::Primary).count() <= most, "too many attempts were made")
    }

    fn cancellation(&self) -> Verdict {
        self.runs.iter().try_for_each(|run| {
            let (ended, ending) = run.ended.ok_or("a function never ended")?;
            ensure(ended - run.started <= TIMEOUT + ms(1), "a function outlived its timeout")?;
            if run.effect != Effect::ReadOnly {
                return ensure(ending != Ending::Dropped || ended - run.started >= TIMEOUT, "a write was cut short");
            }
            let is_part_of_a_write = self.scenario.effect != Effect::ReadOnly;
            ensure(is_part_of_a_write || ended <= self.request.ended, "a read outlived its caller")
        })
    }

    fn origin(&self, reply: &Reply) -> Option<&Run> {
        self.history.runs.get(usize::try_from(reply.data()["run"].as_u64()?).ok()?)
    }
}
