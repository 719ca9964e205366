//! Finds the writes in a conversation whose outcome is still unknown.

use std::collections::{HashMap, HashSet};

use super::pause::edit_of;
use crate::{
    Arguments, Effect, ErrorKind, Tools,
    model::{Conversation, Entry},
};

/// Each by its function's name and its checked arguments.
pub(super) fn unsettled_writes(conversation: &Conversation, registry: &Tools) -> HashSet<(String, Arguments)> {
    let checked = |name: &str, arguments: &str| {
        let tool = registry.resolve(name).ok().filter(|tool| tool.definition().effect() == Effect::Writes)?;
        Some((tool.definition().name().to_owned(), tool.recheck(Arguments::from_text(arguments))?))
    };
    let (mut asked, mut unsettled) = (HashMap::new(), HashSet::new());
    for entry in conversation.entries() {
        match entry {
            Entry::Model(turn) => asked = turn.calls.iter().map(|call| (&call.id, call.arguments.clone())).collect(),
            Entry::Approval(approval) => asked.extend(edit_of(approval).map(|arguments| (&approval.id, arguments))),
            Entry::Unsettled(step) => unsettled.extend(checked(&step.name, &step.arguments)),
            Entry::Result(result) => {
                let write = || checked(&result.name, asked.get(&result.id)?);
                match result.envelope.result() {
                    Err(error) if error.kind() == ErrorKind::OutcomeUnknown => unsettled.extend(write()),
                    // Only a repeat that a person approved can have succeeded.
                    Ok(_) if !unsettled.is_empty() => {
                        write().into_iter().for_each(|write| drop(unsettled.take(&write)))
                    }
                    _ => {}
                }
            }
            Entry::User(_) | Entry::Feedback(_) => {}
        }
    }
    unsettled
}
