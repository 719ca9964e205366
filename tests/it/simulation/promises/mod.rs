//! The promises, checked against the world's own record.

mod bounds;
mod data;
mod recovery;
mod reports;
mod writes;

use tower_toolcall::{Error, Reply};

use super::{caller::Request, history::History, part::Part, scenario::Scenario, world::Run};

type Verdict = Result<(), &'static str>;

const CHECKS: &[fn(&Case) -> Verdict] = &[
    writes::once_in_a_call,
    writes::once_under_a_key,
    writes::nothing_is_settled_while_it_runs,
    reports::unknown_only_if_it_started,
    reports::no_write_is_hidden,
    reports::conflicts_are_real,
    recovery::the_stack_recovers,
    recovery::an_unwritten_key_can_run,
    recovery::a_written_key_says_so,
    data::arguments_fit_the_schema,
    data::replies_are_what_they_claim,
    data::errors_keep_secrets,
    bounds::time,
    bounds::attempts,
    bounds::cancellation,
];

fn ensure(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A promise that was broken, and the first request that shows it.
#[derive(Debug)]
pub struct Breach {
    pub what: &'static str,
    pub request: Option<usize>,
}

pub fn check(scenario: &Scenario, history: &History) -> Vec<Breach> {
    let mut breaches = Vec::<Breach>::new();
    let mut note = |verdict: Verdict, request| {
        let what = verdict.err().filter(|what| breaches.iter().all(|known| known.what != *what));
        breaches.extend(what.map(|what| Breach { what, request }));
    };
    for request in &history.requests {
        let case = Case { scenario, history, request };
        CHECKS.iter().for_each(|check| note(check(&case), Some(request.ticket.number)));
    }
    note(ensure(history.permits_lost == 0, "a permit was lost"), None);
    note(ensure(history.tasks_left == 0, "a task was left behind"), None);
    breaches
}

/// One request, in its history.
struct Case<'a> {
    scenario: &'a Scenario,
    history: &'a History,
    request: &'a Request,
}

impl Case<'_> {
    /// The runs that this request caused.
    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.history.record.runs.iter().filter(|run| run.ticket.number == self.request.ticket.number)
    }

    /// The other requests with this one's key.
    fn twins(&self) -> impl Iterator<Item = &Request> {
        self.history.requests.iter().filter(|other| self.is_twin(other))
    }

    fn runs_of_twins(&self) -> impl Iterator<Item = &Run> {
        self.history.record.runs.iter().filter(|run| self.is_twin(self.request_of(run)))
    }

    fn is_twin(&self, other: &Request) -> bool {
        let (own, other) = (self.request.ticket, other.ticket);
        own.key.is_some() && own.key == other.key && own.number != other.number
    }

    fn request_of(&self, run: &Run) -> &Request {
        &self.history.requests[run.ticket.number]
    }

    fn reply(&self) -> Option<&Reply> {
        self.request.outcome.as_ref()?.as_ref().ok()
    }

    fn error(&self) -> Option<&Error> {
        self.request.outcome.as_ref()?.as_ref().err()
    }

    /// The run whose answer the request got.
    fn origin(&self) -> Option<&Run> {
        let index = usize::try_from(self.reply()?.data()["run"].as_u64()?).ok()?;
        self.history.record.runs.get(index)
    }

    /// tower's retry layer takes `IN_PROGRESS` for a failure, and so leaves jobs that the caller never hears of.
    fn may_have_lost_a_job(&self) -> bool {
        self.scenario.parts().skip_while(|part| *part != Part::TowerRetry).any(|part| matches!(part, Part::Jobs(_)))
    }
}
