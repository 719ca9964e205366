//! What customers, staff and operators do, each through one process.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_toolcall::{
    agent::{Answer, Run, RunError, Stop},
    conversation::{Conversation, ConversationStore, Entry, UnknownWrite, Waiting},
    layer::idempotency::Settlement,
    plan::{Approval, Decision, StepOutcome},
};

use super::{
    cluster::{Process, Turn},
    scenario::{Act, Action, Verdict},
    worker::Worker,
    world::{Record, World},
};
use crate::support::ms;

/// A decision as the person made it, whether or not it was taken.
pub struct Review {
    pub seen: Waiting,
    /// Its `by` is the review's number.
    pub decision: Decision,
    /// The length of the journal when the person was told that it was recorded.
    pub confirmed_at: Option<usize>,
}

/// What a run had to show for itself, from the state that its process held.
#[derive(Clone)]
pub struct Report {
    pub at: Duration,
    pub conversation: Conversation,
    pub summary: Value,
}

impl Report {
    pub fn of(ended: &Result<Answer, RunError>, at: Duration) -> Self {
        let (conversation, steps, usage, waiting): (_, &[StepOutcome], _, &[Approval]) = match ended {
            Ok(answer) => (answer.conversation(), answer.steps(), answer.usage(), answer.waiting()),
            Err(error) => (error.conversation(), error.steps(), error.usage(), error.waiting()),
        };
        let steps = steps.iter().map(|step| {
            let states = format!("{:?}", (step.status(), step.write_state(), step.is_reused()));
            json!([step.id(), step.function().name(), step.arguments().as_value(), states, step.envelope().to_string()])
        });
        let summary = json!({"steps": steps.collect::<Vec<_>>(), "usage": usage, "waiting": waiting});
        Self { at, conversation: conversation.clone(), summary }
    }
}

pub async fn follow(process: Process, run: Run) -> Result<Answer, RunError> {
    let ended = run.await;
    let report = Report::of(&ended, process.now());
    process.turn(Turn::Look).await;
    let code = ended.as_ref().map_or_else(|error| error.stop().code(), |_| "an answer");
    process.world.note(process.id, format_args!("a run gives {code}"));
    process.world.record().reports.push(report);
    ended
}

pub async fn act(worker: Worker, number: usize) {
    let (process, world, chat) = (&worker.process, &worker.process.world, worker.chat());
    let Action { at, act, .. } = &world.scenario.actions[number];
    sleep(at.saturating_sub(process.now())).await;
    let is_ready = |record: &Record| match act {
        Act::Say { .. } | Act::ShutDown => true,
        Act::Review { .. } => record.waits,
        Act::Cancel | Act::Resume => !record.journal.is_empty(),
        Act::Settle => record.journal.iter().any(|line| line.start().is_some()),
    };
    loop {
        process.turn(Turn::Look).await;
        let is_taken = world.record().taken.contains(&number);
        let is_ready = is_ready(&world.record());
        match () {
            () if is_taken || world.is_calm() => return,
            () if is_ready => break,
            () => sleep(world.scenario.storm / 24).await,
        }
    }
    // A message with an id is sent again if its process dies.
    if !matches!(act, Act::Say { has_id: true, .. }) {
        world.record().taken.insert(number);
    }
    world.note(process.id, format_args!("{act:?}"));
    match act {
        Act::Say { text, has_id } => {
            let message = format!("{number}: {text}");
            let run = if *has_id { chat.run(&message).id(number.to_string()) } else { chat.run(&message) };
            let ended = follow(process.clone(), run).await;
            let is_stored = world.record().journal.iter().any(|line| line.message() == Some(&message));
            let may_be_lost = ended.is_err_and(|error| matches!(error.stop(), Stop::NotSaved(_) | Stop::Failed(_)));
            world.ensure(is_stored || may_be_lost, "a message was lost");
            world.record().taken.insert(number);
        }
        Act::Review { verdict, thinks, resumes } => {
            let Ok(inbox) = worker.store.waiting().await else { return };
            sleep(*thinks).await;
            for call in inbox {
                decide(&worker, call, *verdict).await;
            }
            if *resumes {
                let _ = follow(process.clone(), chat.resume()).await;
            }
        }
        Act::Cancel => drop(chat.cancel().await),
        Act::Resume => drop(follow(process.clone(), chat.resume()).await),
        Act::Settle => {
            for _ in 0..4 {
                for write in chat.unknown_writes().await.unwrap_or_default() {
                    let may_settle = chat.settle(&write.id, "operator", Settlement::Unknown).await.is_ok();
                    process.turn(Turn::Look).await;
                    let _ = chat.settle(&write.id, "operator", look_into(world, &write, may_settle)).await;
                }
                sleep(ms(1200)).await;
            }
        }
        Act::ShutDown => {
            worker.agent.shutdown().await;
            process.turn(Turn::Exit).await;
        }
    }
}

pub async fn decide(worker: &Worker, seen: Waiting, verdict: Verdict) {
    let (process, ticket) = (&worker.process, seen.ticket.clone());
    process.turn(Turn::Look).await;
    let number = process.world.record().reviews.len();
    let decision = match verdict {
        Verdict::Approve => Decision::approve(number.to_string()),
        Verdict::Edit => {
            Decision::edit(number.to_string(), json!({"order": seen.call.arguments["order"], "amount": 3}))
        }
        Verdict::Deny => Decision::deny(number.to_string(), "Not this one."),
    };
    process.world.record().reviews.push(Review { seen, decision: decision.clone(), confirmed_at: None });
    if worker.chat().decide(&ticket, decision).await.is_ok() {
        process.turn(Turn::Look).await;
        let mut record = process.world.record();
        record.reviews[number].confirmed_at = Some(record.journal.len());
    }
}

/// What a person finds who looks at the world now. Once they `may_settle`, they trust that the write is not running.
fn look_into(world: &World, write: &UnknownWrite, may_settle: bool) -> Settlement {
    let record = world.record();
    let is_it = |entry: &Entry| matches!(entry, Entry::WriteStarted(started) if started.id == write.id);
    let Some(start) = record.journal.iter().position(|line| is_it(&line.entry)) else { return Settlement::Unknown };
    let process = record.journal[start].process;
    let is_over = record.killed.contains(&process) || (world.scenario.keeps_time() && may_settle);
    match record.executions_of(start).find_map(|run| run.receipt.clone()) {
        Some(receipt) => Settlement::Happened(receipt),
        None if is_over => Settlement::DidNotHappen,
        None => Settlement::Unknown,
    }
}
