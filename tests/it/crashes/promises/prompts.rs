//! Every prompt is one that a provider takes, has every message that no summary stands for, and only adds to the last
//! unless it has been compacted.

use std::collections::HashSet;

use tower_toolcall::model::{Entry, Prompt};

use super::Breaches;
use crate::crashes::{journal::Line, model::Asked, world::Record};

pub fn check(record: &Record) -> Breaches {
    let malformed = record.prompts.iter().filter(|asked| !is_well_formed(asked.prompt.conversation.entries()));
    let mut breaches: Breaches = malformed.map(|_| (0, "a prompt was not well formed")).collect();
    let (mut last, mut last_place) = (Vec::new(), 0);
    for (place, asked) in answered(record) {
        let (entries, shown) = (asked.prompt.conversation.entries(), shown(&asked.prompt));
        let read = entries.iter().filter_map(|entry| if let Entry::User(text) = entry { Some(&**text) } else { None });
        let (read, said) =
            (Vec::from_iter(read), Vec::from_iter(record.journal[..place].iter().filter_map(Line::message)));
        let is_summary = |line: &Line| matches!(&line.entry, Entry::Compacted(it) if it.summary.is_some());
        let is_summarised = record.journal[..place].iter().any(is_summary);
        if !(read == said || (is_summarised && !read.is_empty() && said.ends_with(&read))) {
            breaches.push((place, "a reply was kept that was written without a message"));
        }
        let is_compacted =
            record.journal[last_place..place].iter().any(|line| matches!(line.entry, Entry::Compacted(_)));
        if !is_compacted && !shown.starts_with(&last) {
            breaches.push((place, "what the model had been sent was changed"));
        }
        (last, last_place) = (shown, place);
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

/// It opens with the user's words or a summary, and does not end in the model's, and each call's result follows it in order.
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
    let has_summary = matches!(entries, [Entry::Feedback(text), ..] if text.contains("So far:"));
    (has_summary || matches!(entries, [Entry::User(_), ..])) && !matches!(entries, [.., Entry::Model(_)])
}
