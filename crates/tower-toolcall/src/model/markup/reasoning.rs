//! Reasoning at the start of a reply's text.

use serde::de::IgnoredAny;

use super::find_outside_code;

/// The tags that open and close it.
pub(super) const TAGS: [(&str, &str); 8] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
];

/// What follows the last pair of tags, before the answer.
pub(super) const FINAL_CHANNEL: &str = "<|start|>assistant<|channel|>final<|message|>";

/// Takes the reasoning out of `text`. Reasoning that is never closed is all of it.
pub(crate) fn drop_reasoning(text: &mut String) {
    let mut rest = text.as_str();
    while let Some(after) = after_opened(rest).or_else(|| after_unopened(rest)) {
        rest = after;
    }
    text.drain(..text.len() - rest.len());
}

fn after_opened(text: &str) -> Option<&str> {
    let (inside, close) = TAGS.iter().find_map(|(open, close)| Some((text.trim_start().strip_prefix(open)?, close)))?;
    let rest = end_of(inside, close).map_or("", |end| inside[end + close.len()..].trim_start());
    Some(rest.strip_prefix(FINAL_CHANNEL).unwrap_or(rest))
}

/// Where `close` stands. A model that reasons about the tag quotes it, and goes on.
fn end_of(inside: &str, close: &str) -> Option<usize> {
    let is_quoted = |at: usize| {
        inside[..at].ends_with(['`', '"', '\'']) && inside[at + close.len()..].starts_with(['`', '"', '\''])
    };
    inside.match_indices(close).map(|(at, _)| at).find(|at| !is_quoted(*at))
}

/// Some chat templates open the tag in the prompt, so that the reply only closes it.
fn after_unopened(text: &str) -> Option<&str> {
    let (open, close) = TAGS[0];
    let first = text.find(close)?;
    if text[..first].contains(open) || serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return None;
    }
    let closes = |at: usize| {
        let is_in_sentence =
            |after: &str| text[..at].ends_with([' ', '"', '\'', '(']) && !after.starts_with(['\n', '\r']);
        text[at..].strip_prefix(close).is_some_and(|after| !is_in_sentence(after))
    };
    find_outside_code(text, 0, closes).map(|at| text[at + close.len()..].trim_start())
}
