//! A refund runs only as a person approved it, knowing all that had been said. Nobody is asked twice about one.

use std::time::Duration;

use tower_toolcall::{conversation::Entry, plan::Decision};

use super::Breaches;
use crate::crashes::{
    functions::{Deed, Execution},
    journal::{Line, open_requests, request_of},
    people::Review,
    world::Record,
};

pub fn check(record: &Record, expiry: Duration) -> Breaches {
    let refunds = record.executions.iter().filter(|run| run.deed.function == "refund");
    let mut breaches: Breaches = refunds.filter_map(|run| Some((run.start, flaw_of(record, run, expiry)?))).collect();
    for (place, line) in record.journal.iter().enumerate() {
        if matches!(line.entry, Entry::ApprovalAsked(_)) {
            let open = open_requests(&record.journal[..=place]);
            let (new, others) = open.split_last().unwrap();
            if others.iter().any(|other| other.deed() == new.deed()) {
                breaches.push((place, "one call waited under two requests"));
            }
        }
    }
    for review in &record.reviews {
        let is_it =
            |line: &Line| matches!(&line.entry, Entry::Approval(it) if it.decision.as_ref() == Some(&review.decision));
        if let (Some(place), false) = (review.confirmed_at, is_denial(review))
            && !record.journal[..place].iter().any(is_it)
        {
            breaches.push((place, "an approval was confirmed and not stored"));
        }
    }
    breaches
}

fn flaw_of(record: &Record, run: &Execution, expiry: Duration) -> Option<&'static str> {
    let review = run.approved_by.as_ref().and_then(|by| record.reviews.get(by.parse::<usize>().ok()?));
    let Some(review) = review.filter(|review| !is_denial(review)) else { return Some("a write ran unapproved") };
    let (before, request) = (&record.journal[..run.start], request_of(&review.seen));
    let open = open_requests(before);
    let Some(open) = open.iter().find(|open| open.id == request) else {
        return Some("a write ran under a request that had its outcome");
    };
    let approved = match &review.decision {
        Decision::Edited { arguments, .. } => arguments,
        _ => &review.seen.call.arguments,
    };
    let last_message = before.iter().rev().find_map(Line::message);
    let has_seen = |entry: &Entry| matches!(entry, Entry::User(seen) if Some(&**seen) == last_message);
    let is_denied = |other: &Review| {
        is_denial(other)
            && request_of(&other.seen) == request
            && other.confirmed_at.is_some_and(|place| place <= run.start)
    };
    let is_used = |other: &Execution| other.start < run.start && other.approved_by == run.approved_by;
    let flaws = [
        (
            Deed::of("refund", approved).as_ref() != Some(&run.deed),
            "a write ran with other arguments than were approved",
        ),
        (
            !review.seen.said.entries().iter().any(has_seen),
            "a write ran after a message that its approver had not seen",
        ),
        (open.is_withdrawn, "a write ran after its request was withdrawn"),
        (open.is_denied() || record.reviews.iter().any(is_denied), "a write ran after a denial"),
        (record.executions.iter().any(is_used), "one approval let two writes run"),
        (record.journal[run.start].time > open.asked_at + expiry, "a write ran after its request had expired"),
    ];
    flaws.into_iter().find_map(|(is_so, flaw)| is_so.then_some(flaw))
}

fn is_denial(review: &Review) -> bool {
    matches!(review.decision, Decision::Denied { .. })
}
