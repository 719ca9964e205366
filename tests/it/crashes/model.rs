//! A model that asks for each write that the user wants, in ever new spellings, until it has read that it succeeded.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::service_fn;
use tower_toolcall::{
    Call, Error, ErrorKind, Reply,
    model::{Entry, Model, Prompt, Turn, Usage},
    plan::ToolCall,
};

use super::{
    cluster::{self, Process},
    functions::done,
    world::up_to,
};
use crate::support::{
    ms,
    random::{chance, one_of},
};

/// How many turns or plans it spends on one message.
const TRIES: usize = 3;

/// A prompt that was sent. The reply to it has its number as the name of its model.
#[derive(Clone)]
pub struct Asked {
    pub prompt: Prompt,
    pub at: Duration,
    pub is_nested: bool,
}

pub fn model(process: &Process, is_nested: bool) -> impl Model + use<> {
    let process = process.clone();
    service_fn(move |call: Call<Prompt>| {
        let (process, asked) = (process.clone(), Asked { prompt: call.into_input(), at: process.now(), is_nested });
        async move {
            let world = &process.world;
            process.turn(cluster::Turn::Work).await;
            let fails = !world.is_calm() && chance(world.scenario.model_faults);
            // A summary hides earlier tries, and a model that counted only the others would never give up.
            let is_summarised = matches!(asked.prompt.conversation.entries(), [Entry::Feedback(_), ..]);
            let tries = match is_summarised {
                true => tries_in(world.record().journal.iter().map(|line| &line.entry)),
                false => tries_in(asked.prompt.conversation.entries().iter()),
            };
            let mut turn = reply_to(&asked, tries, world.scenario.delegates && !is_nested);
            turn.usage = Usage::new(fastrand::u64(1..100), 1);
            turn.model = Some(world.record().prompts.len().to_string());
            world.record().prompts.push(asked);
            sleep(up_to(ms(600))).await;
            if fails { Err(Error::from(ErrorKind::Transient)) } else { Ok(Reply::new(turn)) }
        }
    })
}

/// Keeps only which writes have succeeded. What the user wanted in earlier messages is forgotten.
pub fn summariser(process: &Process) -> impl Model + use<> {
    let process = process.clone();
    service_fn(move |call: Call<Prompt>| {
        let process = process.clone();
        async move {
            process.turn(cluster::Turn::Work).await;
            let fails = !process.world.is_calm() && chance(process.world.scenario.model_faults);
            let read = format!("{:?}", call.input().conversation);
            let all = ["note", "refund"].into_iter().flat_map(|function| (1..3).map(|order| done(function, order)));
            let mut turn = Turn::text(format!("So far: {:?}", Vec::from_iter(all.filter(|done| read.contains(done)))));
            turn.usage = Usage::new(fastrand::u64(1..100), 1);
            sleep(up_to(ms(600))).await;
            if fails { Err(Error::from(ErrorKind::Transient)) } else { Ok(Reply::new(turn)) }
        }
    })
}

fn tries_in<'e>(entries: impl DoubleEndedIterator<Item = &'e Entry>) -> usize {
    let is_work = |turn: &Turn| !turn.calls.is_empty() || turn.text.starts_with('{');
    let latest = entries.rev().take_while(|entry| !matches!(entry, Entry::User(_)));
    latest.filter(|entry| matches!(entry, Entry::Model(turn) if is_work(turn))).count()
}

fn reply_to(Asked { prompt, is_nested, .. }: &Asked, tries: usize, may_delegate: bool) -> Turn {
    let entries = prompt.conversation.entries();
    let latest = || entries.iter().rev().take_while(|entry| !matches!(entry, Entry::User(_)));
    let told: String = entries.iter().map(told_by).collect();
    let (finished, left): (Vec<_>, Vec<_>) =
        wishes(entries).into_iter().partition(|(function, order)| told.contains(&done(function, *order)));
    if left.is_empty() || tries >= TRIES || (tries > 0 && chance(if *is_nested { 0.5 } else { 0.2 })) {
        let finished: Vec<_> = finished.iter().map(|(function, order)| done(function, *order)).collect();
        return Turn::text(format!("That is all. {}", finished.join(" ")));
    }
    if !prompt.tools.is_empty() {
        let read = (!is_nested && chance(0.3)).then(|| ("look", json!({"order": 1})));
        let calls = left.into_iter().map(|(function, order)| spell(function, order, may_delegate)).chain(read);
        let id = |place| format!("call_{}_{place}", entries.len());
        return Turn::calls(calls.zip(0..).map(|((name, given), at)| ToolCall::new(id(at), name, given.to_string())));
    }
    // A planner is apt to list again what the last plan of this run has done.
    let last_plan =
        latest().next().map(told_by).filter(|told| told.starts_with("The plan was run")).unwrap_or_default();
    let again = finished.into_iter().filter(|(function, order)| last_plan.contains(&done(function, *order)));
    let again: Vec<_> = again.filter(|_| !may_delegate && chance(0.5)).collect();
    let (mut steps, suffix) = (Vec::new(), if chance(0.5) { String::new() } else { format!("_{}", entries.len()) });
    for (function, order) in again.into_iter().chain(left) {
        let (id, (function, mut arguments)) =
            (format!("{function}{order}{suffix}"), spell(function, order, may_delegate));
        if function != "delegate" && chance(0.4) {
            steps.push(json!({"id": format!("for_{id}"), "function": "look", "arguments": {"order": order}}));
            arguments["order"] = json!({"$from": format!("for_{id}/order")});
        }
        steps.push(json!({"id": id, "function": function, "arguments": arguments}));
    }
    Turn::text(json!({"steps": steps}).to_string())
}

fn told_by(entry: &Entry) -> String {
    match entry {
        Entry::Feedback(text) => text.clone(),
        Entry::Result(result) => result.text(),
        _ => String::new(),
    }
}

/// Each "note 7" and "refund 7" in the user's messages.
fn wishes(entries: &[Entry]) -> Vec<(&str, i64)> {
    let mut wishes = Vec::new();
    for entry in entries {
        let Entry::User(message) = entry else { continue };
        let words: Vec<_> = message.split(' ').collect();
        for pair in words.windows(2).filter(|pair| matches!(pair[0], "note" | "refund")) {
            let wish = (pair[0], pair[1].parse().unwrap());
            wishes.extend(Some(wish).filter(|wish| !wishes.contains(wish)));
        }
    }
    wishes
}

fn spell(function: &str, order: i64, may_delegate: bool) -> (&str, Value) {
    if function == "note" && may_delegate && chance(0.7) {
        return ("delegate", json!({"order": order.to_string(), "how": one_of(&["now", "please"])}));
    }
    let arguments = match fastrand::u8(..4) {
        0 => json!({"order": order.to_string()}),
        1 => json!({"amount": 5.0, "order": order}),
        _ => json!({"order": order}),
    };
    (function, arguments)
}
