//! Each call ends with one result, and that is true.

use tower_toolcall::{ErrorKind, conversation::Entry};

use super::Breaches;
use crate::crashes::{functions::Deed, journal::Line, world::Record};

pub fn check(record: &Record) -> Breaches {
    let mut breaches = Breaches::new();
    for (place, line) in record.journal.iter().enumerate() {
        let flaw = match &line.entry {
            Entry::Model(turn) => flaw_of_batch(record, place, turn.calls.iter().map(|call| &*call.id), true),
            Entry::PlanAccepted(accepted) => {
                flaw_of_batch(record, place, accepted.plan().steps().iter().map(|step| step.id()), false)
            }
            Entry::WriteStarted(_) => flaw_of_write(record, place),
            _ if line.result().is_some() => flaw_of_result(record, place),
            _ => None,
        };
        breaches.extend(flaw.map(|flaw| (place, flaw)));
    }
    breaches
}

/// The entries after the one at `place`, until the model replies again.
fn batch_after(record: &Record, place: usize) -> impl Iterator<Item = &Line> {
    record.journal[place + 1..].iter().take_while(|line| !matches!(line.entry, Entry::Model(_)))
}

fn flaw_of_batch<'a>(
    record: &Record,
    place: usize,
    mut calls: impl Iterator<Item = &'a str>,
    is_turn: bool,
) -> Option<&'static str> {
    // A plan may list a step that is done, and a plan that is refused does not run.
    let succeeded = |line: &Line| line.result().is_some() && line.error().is_none();
    let is_settled = |write: &str| record.journal.iter().any(|line| line.write() == Some(write) && succeeded(line));
    let is_done = |line: &Line| succeeded(line) || line.write().is_some_and(is_settled);
    let was_done = |id| record.journal[..place].iter().any(|line| line.ends() == Some(id) && is_done(line));
    let is_refused = batch_after(record, place).any(|line| matches!(line.entry, Entry::ReplyRefused(_)));
    calls.find_map(|id| match batch_after(record, place).filter(|line| line.ends() == Some(id)).count() {
        0 if is_turn || !(is_refused || was_done(id)) => Some("a call got no result"),
        0 | 1 => None,
        _ => Some("a call got two results"),
    })
}

fn flaw_of_write(record: &Record, start: usize) -> Option<&'static str> {
    let (line, write) = (&record.journal[start], record.journal[start].start()?);
    let outcomes: Vec<_> = record.journal.iter().filter(|line| line.write() == Some(&write.id)).collect();
    let is_settlement = |line: &Line| matches!(line.entry, Entry::Settled(_));
    let is_own = |other: &&Line| match line.request() {
        Some(request) => other.request() == Some(request) && other.result().is_some(),
        None => other.ends() == Some(&write.call),
    };
    let told = record.journal[start..].iter().find(is_own).filter(|_| !line.is_nested());
    let is_certain = |line: &Line| line.error() != Some(ErrorKind::OutcomeUnknown) && !line.is_by_a_person();
    let flaws = [
        // A sub-agent dies with its process, and its write then stays among the unknown ones.
        (!line.is_nested() && told.is_none(), "a write got no result"),
        (told.is_some_and(|told| told.write() != Some(&write.id)), "a write's call was ended as if it had not started"),
        (outcomes.iter().filter(|line| !is_settlement(line)).count() > 1, "a write got two results"),
        (outcomes.iter().rev().skip(1).any(|line| is_certain(line)), "a certain outcome was followed by another"),
    ];
    flaws.into_iter().find_map(|(is_so, flaw)| is_so.then_some(flaw))
}

fn flaw_of_result(record: &Record, place: usize) -> Option<&'static str> {
    let (line, before) = (&record.journal[place], &record.journal[..place]);
    let result = line.result()?;
    let start = before.iter().position(|it| it.start().is_some_and(|write| Some(&*write.id) == line.write()));
    let receipt = start.and_then(|start| record.executions_of(start).find_map(|run| run.receipt.as_ref()));
    let deed = Deed::of(&result.name, &line.call()["arguments"]);
    match result.envelope.result() {
        // A sub-agent's answer may well be that it could do nothing.
        Ok(_) if matches!(&*result.name, "look" | "delegate") => None,
        Ok(reply) => {
            let mut runs = record.executions.iter().filter(|run| Some(&run.deed) == deed.as_ref());
            let is_true = runs.any(|run| run.receipt.as_ref() == Some(reply.data()));
            (!is_true || receipt.is_some_and(|own| own != reply.data()))
                .then_some("a success was not that of its write")
        }
        Err(error) if error.is_open_ended() => {
            let has_started = deed.is_some() && before.iter().any(|line| Deed::started_by(line) == deed);
            (!has_started).then_some("a call whose start was not stored was called unknown")
        }
        Err(error) if error.kind() == ErrorKind::ResultLost => {
            let has_acted = result.name == "delegate"
                || record.executions.iter().any(|run| Some(&run.deed) == deed.as_ref() && run.receipt.is_some());
            (!has_acted).then_some("a write that did not take effect was said to have")
        }
        Err(_) => receipt.map(|_| "a write that took effect was reported as failed or not run"),
    }
}
