//! Every prompt is one that a provider takes, has every message, and only adds to the last.

use std::collections::HashSet;

use tower_toolcall::model::{Entry, Prompt};

use super::Breaches;
use crate::crashes::{journal::Line, model::Asked, world::Record};

pub fn check(record: &Record) -> Breaches {
    let malformed = record.prompts.iter().filter(|asked| !is_well_formed(asked.prompt.conversation.entries()));
    let mut breaches: Breaches = malformed.map(|_| (0, "a prompt was not well formed")).collect();
    let mut last = Vec::new();
    for (place, asked) in answered(record) {
        let (entries, shown) = (asked.prompt.conversation.entries(), shown(&asked.prompt));
        let read = entries.iter().filter_map(|entry| if let Entry::User(text) = entry { Some(&**text) } else { None });
        if !read.eq(record.journal[..place].iter().filter_map(Line::message)) {
            breaches.push((place, "a reply was kept that was written without a message"));
        }
        if !shown.starts_with(&last) {
            breaches.push((place, "what the model had been sent was changed"));
        }
        last = shown;
    }
    let mut messages = HashSet::new();
    let twice = record.journal.iter().position(|line| line.message().is_some_and(|text| !messages.insert(text)));
    breaches.extend(twice.map(|place| (place, "a message was stored twice")));
    breaches
}

/// The place of each reply in the journal, and the prompt that it answers.
pub fn answered(record: &Record) -> impl Iterator<Item = (usize, &Asked)> {
    record.journal.iter().enumerate().filter_map(|(place, line)| {
        let Entry::Model(turn) = &line.entry else { return None };
        Some((place, &record.prompts[turn.model.as_ref().unwrap().parse::<usize>().unwrap()]))
    })
}

/// Each entry as the model reads it.
pub fn shown(prompt: &Prompt) -> Vec<String> {
    let shown = prompt.conversation.entries().iter().map(|entry| match entry {
        Entry::Result(result) => format!("{} {}: {}", result.id, result.name, result.text()),
        entry => format!("{entry:?}"),
    });
    shown.collect()
}

/// It opens with the user's words and does not end in the model's, and each call's result follows it in order.
fn is_well_formed(entries: &[Entry]) -> bool {
    let (mut rest, mut ids) = (entries.iter(), HashSet::new());
    while let Some(entry) = rest.next() {
        let calls = match entry {
            Entry::User(_) | Entry::Feedback(_) => continue,
            Entry::Model(turn) => &turn.calls,
            _ => return false,
        };
        for call in calls {
            if !ids.insert(&call.id) || !matches!(rest.next(), Some(Entry::Result(result)) if result.id == call.id) {
                return false;
            }
        }
    }
    matches!(entries, [Entry::User(_), ..]) && !matches!(entries, [.., Entry::Model(_)])
}
