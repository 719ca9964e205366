//! The list of writes that follows a summary. A summary can leave a write out or get it wrong, and the journal cannot.

use std::fmt::Display;

use crate::{
    Effect, Tools,
    conversation::{HIDDEN_ARGUMENTS, State, tokens},
    plan::PastCall,
    util::text::shortened,
};

const HEADING: &str = "These are the writes of this conversation so far. The list comes from its record, and holds \
    whatever the summary says.";
const SHOWN_BYTES: usize = 200;
/// Enough to name an order or an account.
const LEAST_BYTES: usize = 40;

/// Every write that waits or is in doubt, and as many of the latest that were made as fit in `room` tokens.
pub(in crate::agent) fn list_writes(state: &State, registry: &Tools, is_guarded: bool, room: u64) -> Option<String> {
    let trust = &state.progress().trust;
    let hides = trust.is_at_stake();
    // A write in doubt may be all that is left of untrusted text, after a cut or a sub-agent's crash.
    let hides_arguments = hides || (is_guarded && trust.exposure.is_none());
    let shown = |arguments: String, is_untrusted| {
        if hides_arguments && is_untrusted { HIDDEN_ARGUMENTS.into() } else { arguments }
    };
    let open_writes = |bytes| {
        let doubts = state.own_doubts().filter(|doubt| !doubt.is_released()).map(|doubt| {
            let standing = match &doubt.job {
                _ if doubt.is_result_lost => "was made, and its result is lost. Do not send it again".into(),
                Some(_) if hides => "goes on as a job. Do not send it again".into(),
                Some(job) => format!("goes on as job {job}. Do not send it again"),
                None => "may or may not have taken effect. Do not send it again".into(),
            };
            let is_untrusted = state.start_of(&doubt.id).is_none_or(|write| write.untrusted_from.is_some());
            line(&doubt.function, shown(doubt.arguments.to_string(), is_untrusted), &standing, bytes)
        });
        let waiting = state.progress().approvals.iter().map(|pending| {
            let call = &pending.approval;
            let arguments =
                shown(call.edit().unwrap_or_else(|| call.arguments.to_string()), !call.untrusted.is_empty());
            line(&call.function, arguments, "waits for a person's approval. Do not send it again", bytes)
        });
        doubts.chain(waiting).collect::<String>()
    };
    let open = Some(open_writes(SHOWN_BYTES)).filter(|open| tokens::of_text(open) <= room);
    let open = open.unwrap_or_else(|| open_writes(LEAST_BYTES));

    let is_write = |call: &&PastCall| {
        let tool = registry.get(call.function());
        call.record.write.is_some() || tool.is_none_or(|tool| tool.definition().effect() != Effect::ReadOnly)
    };
    let (mut made, mut left) = (Vec::new(), room.saturating_sub(tokens::of_text(&open)));
    for call in state.writes_made().iter().rev().filter(is_write) {
        let outcome = if hides && call.envelope.is_untrusted() {
            "was made".into()
        } else {
            format!("was made, and gave {}", shortened(&call.envelope.to_string(), SHOWN_BYTES))
        };
        let arguments = shown(call.record.arguments.to_string(), call.record.untrusted_from.is_some());
        let line = line(call.function(), arguments, &outcome, SHOWN_BYTES);
        let Some(rest) = left.checked_sub(tokens::of_text(&line)) else {
            made.push("\n- Earlier writes were made too, and are not listed.".into());
            break;
        };
        left = rest;
        made.push(line);
    }
    let lines: String = made.into_iter().rev().chain([open]).collect();
    (!lines.is_empty()).then(|| format!("{HEADING}{lines}"))
}

fn line(function: &str, arguments: impl Display, standing: &str, bytes: usize) -> String {
    // Arguments that are kept as a model wrote them could otherwise pass for another line.
    let call = format!("{function} {} {standing}", shortened(&arguments.to_string(), bytes)).replace(['\n', '\r'], " ");
    format!("\n- {call}")
}
