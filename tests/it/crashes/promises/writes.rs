//! No write repeats, and none starts after a message or a cancellation that came before it.

use tower_toolcall::{ErrorKind, conversation::Entry};

use super::Breaches;
use crate::crashes::{functions::Execution, world::Record};

pub fn check(record: &Record) -> Breaches {
    let mut breaches = Breaches::new();
    for later in &record.executions {
        let is_repeated = |earlier: &Execution| {
            // An edit makes it another call, but a model that has not been told of it still means the one that it sent first.
            let is_same = earlier.deed == later.deed
                || (earlier.deed.is_like(&later.deed) && has_succeeded_unheard(record, earlier, later));
            earlier.start < later.start && is_same && !is_released(record, earlier, later)
        };
        if record.executions.iter().any(is_repeated) {
            breaches.push((later.start, "a write was repeated"));
        }
    }
    let (mut is_cancelled, mut is_overtaken) = (false, false);
    for (place, line) in record.journal.iter().enumerate() {
        match &line.entry {
            Entry::User(_) => (is_cancelled, is_overtaken) = (false, true),
            Entry::Cancelled => is_cancelled = true,
            Entry::Model(_) => is_overtaken = false,
            Entry::WriteStarted(_) if is_cancelled => breaches.push((place, "a write started after a cancellation")),
            Entry::WriteStarted(_) if is_overtaken && line.request().is_none() => {
                breaches.push((place, "a write started after a message that the model had not read"));
            }
            Entry::WriteStarted(_) => {
                let since = record.delegation_of(place).map_or(&[][..], |outer| &record.journal[outer..place]);
                if since.iter().any(|line| line.message().is_some()) {
                    breaches.push((place, "a sub-agent's write started after a message"));
                }
            }
            _ => {}
        }
    }
    breaches
}

/// Whether `earlier` had waited, and succeeded after the model had asked for `later`.
fn has_succeeded_unheard(record: &Record, earlier: &Execution, later: &Execution) -> bool {
    let write = record.journal[earlier.start].start().unwrap();
    let mut since =
        record.journal[..later.start].iter().rev().take_while(|line| !matches!(line.entry, Entry::Model(_)));
    let has_waited = record.journal[earlier.start].request().is_some();
    has_waited
        && since.any(|line| {
            line.write() == Some(&write.id) && line.error().is_none() && matches!(line.entry, Entry::CallEnded(_))
        })
}

/// Whether `later` may do what `earlier` may have done. The model never asks for a write that it knows has succeeded.
fn is_released(record: &Record, earlier: &Execution, later: &Execution) -> bool {
    let (write, between) =
        (record.journal[earlier.start].start().unwrap(), &record.journal[earlier.start..later.start]);
    let is_ruled_out = between.iter().any(|line| {
        line.is_by_a_person() && line.write() == Some(&write.id) && line.error() == Some(ErrorKind::NotRun)
    });
    let review = later.approved_by.as_ref().and_then(|by| record.reviews.get(by.parse::<usize>().ok()?));
    let is_risked = review.is_some_and(|review| {
        let is_it =
            |entry: &Entry| matches!(entry, Entry::Approval(it) if it.decision.as_ref() == Some(&review.decision));
        review.seen.call.may_repeat && between.iter().any(|line| is_it(&line.entry))
    });
    earlier.has_declined || is_ruled_out || is_risked
}
