//! Once the faults have stopped, recovery leaves an answer or a wait, and each list has just what it should.

use std::collections::BTreeSet;

use tokio::time::sleep;
use tower_toolcall::{
    ErrorKind,
    agent::Stop,
    conversation::{ConversationStore, Entry, Waiting},
};

use crate::{
    crashes::{
        journal::{Line, open_requests, request_of},
        people::{decide, follow},
        scenario::Verdict,
        worker::Worker,
        world::Record,
    },
    support::ms,
};

/// Recovers the conversation and approves what waits, until nothing is left to do.
pub async fn clear_up(worker: Worker) {
    let (world, chat) = (&worker.process.world, worker.chat());
    let length = || world.record().journal.len();
    for _ in 0..40 {
        let (is_listed, before) = (!worker.store.interrupted().await.unwrap().is_empty(), length());
        if is_listed {
            // Two clocks may differ by a millisecond on whether a request has expired.
            sleep(ms(2)).await;
            worker.recover().await.unwrap();
            world.ensure(length() > before, "a conversation was listed as interrupted, and had nothing to do");
            continue;
        }
        if before == 0 {
            return;
        }
        let inbox: Vec<_> = worker.store.waiting().await.unwrap().into_iter().collect();
        let unknown = chat.unknown_writes().await.unwrap().into_iter().map(|write| write.id).collect();
        let flaw = flaw_at_rest(&world.record(), &inbox, &unknown);
        flaw.into_iter().for_each(|flaw| world.breach(flaw));
        if !inbox.is_empty() {
            for call in inbox {
                decide(&worker, call, Verdict::Approve).await;
            }
            continue;
        }
        let goes_on = goes_on_if_asked(&world.record().journal);
        let ended = follow(worker.process.clone(), chat.resume()).await;
        if !goes_on {
            let is_over = ended.map_or_else(|error| matches!(error.stop(), Stop::Cancelled), |_| true);
            return world.ensure(is_over && length() == before, "a conversation had work left, and was not listed");
        }
    }
    world.breach("recovery did not come to an end");
}

/// A run is not interrupted if it has told its caller of a failure or a limit, or if a write was settled after its answer.
fn goes_on_if_asked(journal: &[Line]) -> bool {
    let last = journal.iter().rev().find_map(|line| match &line.entry {
        Entry::RunEnded(ended) => Some(ended.stop.as_ref().is_some_and(|stop| stop != "CANCELLED")),
        Entry::Feedback(_) => Some(!is_cancelled(journal)),
        _ => None,
    });
    last.unwrap_or_default()
}

fn is_cancelled(journal: &[Line]) -> bool {
    journal.iter().rev().take_while(|line| line.message().is_none()).any(|line| matches!(line.entry, Entry::Cancelled))
}

fn flaw_at_rest(record: &Record, inbox: &[Waiting], unknown: &BTreeSet<String>) -> Option<&'static str> {
    let (journal, open) = (&record.journal, open_requests(&record.journal));
    let undecided = open.iter().filter(|request| request.decision.is_none() && !request.is_withdrawn);
    let is_held = undecided.clone().any(|request| request.holds);
    let is_news = |line: &&Line| {
        !line.is_nested()
            && !matches!(line.entry, Entry::Settled(_) | Entry::Feedback(_) | Entry::Spent(_) | Entry::Approval(_))
    };
    let has_ended = journal.iter().rfind(is_news).is_some_and(|line| matches!(line.entry, Entry::RunEnded(_)));
    let in_doubt = journal.iter().filter_map(Line::start).map(|write| write.id.clone()).filter(|write| {
        let last = journal.iter().rfind(|line| line.write() == Some(write));
        last.is_none_or(|line| line.error() == Some(ErrorKind::OutcomeUnknown))
    });
    let listed: BTreeSet<_> = inbox.iter().map(request_of).collect();
    let flaws = [
        (!has_ended && !is_held, "a conversation was left with neither an end nor a wait"),
        (
            listed != undecided.clone().map(|it| it.id.to_owned()).collect(),
            "the inbox did not have just the calls that wait",
        ),
        // One that is decided still waits for the others of its turn.
        (open.iter().any(|it| undecided.clone().all(|other| other.turn != it.turn)), "a decision was not acted on"),
        (record.is_finished && !unknown.is_empty(), "a conversation with a write in doubt could be deleted by age"),
        (*unknown != in_doubt.collect(), "the unknown writes were not just those without a certain outcome"),
    ];
    flaws.into_iter().find_map(|(is_so, flaw)| is_so.then_some(flaw))
}
