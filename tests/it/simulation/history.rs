//! All that came of a scenario, and how it reads.

use std::fmt;

use super::{
    caller::Request,
    store::{Answer, Exchange, Verb},
    world::Record,
};

pub struct History {
    /// In the order of their tickets.
    pub requests: Vec<Request>,
    pub record: Record,
    pub permits_lost: usize,
    pub tasks_left: usize,
}

impl History {
    pub fn store_had_faults(&self) -> bool {
        self.record.exchanges.iter().any(|exchange| exchange.fault.is_some())
    }

    /// The takeovers of a key whose holder fell silent, rather than gave it up.
    pub fn lapses(&self) -> impl Iterator<Item = &Exchange> {
        let exchanges = &self.record.exchanges;
        let was_applied = |exchange: &Exchange| exchange.answer == Some(Answer::Applied(true));
        let lapses = exchanges.iter().enumerate().filter(move |(index, taken)| {
            let last = || exchanges[..*index].iter().rfind(|last| last.key == taken.key && was_applied(last));
            taken.verb == Verb::TakeOver && was_applied(taken) && last().is_none_or(|last| last.verb != Verb::GiveUp)
        });
        lapses.map(|(_, exchange)| exchange)
    }
}

/// One line for each event, in the order of time. It leaves out what is random in spite of the seed, such as ids.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for Request { ticket, intent, text, started, ended, outcome, became_a_job, .. } in &self.requests {
            let (number, key) = (ticket.number, if intent.sends_a_key { " with a key" } else { "" });
            lines.push((*started, 0, format!("request {number}: {:?} sends {text:?}{key}", intent.caller)));
            let outcome = match outcome {
                Some(Ok(reply)) => format!("{} ({:?})", reply.data(), reply.source()),
                Some(Err(error)) => format!("{} (from {})", error.kind(), error.cause_kind()),
                None => "the caller leaves".into(),
            };
            lines.push((
                *ended,
                2,
                format!("request {number}{}: {outcome}", if *became_a_job { ", a job" } else { "" }),
            ));
        }
        for run in &self.record.runs {
            let name = format!("  run {} of request {}", run.index, run.ticket.number);
            lines.push((run.started, 1, format!("{name}: {:?}, {:?}", run.site, run.effect)));
            let effect = if run.took_effect { ", took effect" } else { "" };
            lines.extend(run.ended.map(|(at, ending)| (at, 1, format!("{name}: {ending:?}{effect}"))));
        }
        for inquiry in &self.record.inquiries {
            lines.push((inquiry.at, 1, format!("  hook of request {}: {:?}", inquiry.ticket.number, inquiry.found)));
        }
        let mut exchanges = self.record.exchanges.clone();
        // A call that waits for another asks again and again.
        exchanges.dedup_by(|a, b| (a.verb, &a.key, a.fault, &a.answer) == (b.verb, &b.key, b.fault, &b.answer));
        for Exchange { verb, key, fault, at, answer } in exchanges {
            let answer = match answer {
                Some(Answer::Claim(claim)) => {
                    format!("{claim:?}").chars().take_while(char::is_ascii_alphabetic).collect()
                }
                Some(Answer::Applied(applied)) => applied.to_string(),
                None => "not applied".into(),
            };
            let fault = fault.map(|fault| format!(" ({fault:?})")).unwrap_or_default();
            lines.push((at, 1, format!("  store: {verb:?} {key:.4}: {answer}{fault}")));
        }
        lines.sort_by_key(|(at, rank, _)| (*at, *rank));
        lines.iter().try_for_each(|(at, _, line)| writeln!(f, "{:10.3} {line}", at.as_secs_f64()))
    }
}
