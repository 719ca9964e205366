//! How a call that is written in a model's text begins. The start of a stream may not tell yet.

use crate::Definition;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Begins {
    No,
    /// The text ends before that is known.
    Undecided,
    /// What has been recognised has this length.
    Yes(usize),
}

/// What Phi writes before a list of calls.
pub(super) const LIST_WORD: &str = "functools";

const LONGEST_TAG: usize = 48;
const LONGEST_HEAD: usize = 160;

/// Whether `text` begins with a tag such as `<tool_call`, `<|python_tag|`, `<function` or `[TOOL_CALLS`.
///
/// Each family of models spells its own, so a tag is known by its letters alone.
pub(super) fn tag(text: &str) -> Begins {
    let Some(inside) = text.strip_prefix(['<', '[']) else { return Begins::No };
    let is_outside = |c: char| !c.is_ascii_alphanumeric() && !"_-:|｜▁".contains(c);
    let window = &inside[..inside.floor_char_boundary(LONGEST_TAG)];
    let Some(end) = window.find(is_outside) else {
        return if window.len() == inside.len() { Begins::Undecided } else { Begins::No };
    };
    let word = letters(&window[..end]);
    let is_call = ["toolcall", "toolrequest", "functioncall"].iter().any(|part| word.contains(part));
    let others = ["function", "invoke", "dsmlinvoke", "tool", "tools", "tooluse", "toolcode", "toolsep", "pythontag"];
    let is_other =
        others.contains(&&*word) || ["startaction", "actionstart", "plugin", "channel", "start"].contains(&&*word);
    if (is_call && !word.contains("end")) || (is_other && text.starts_with('<')) {
        Begins::Yes(1 + end)
    } else {
        Begins::No
    }
}

/// Whether `text` begins with a call that has no tag: `{"name": "f", …`, a list of those, or `[f(…`.
pub(super) fn bare(text: &str, offered: &[Definition]) -> Begins {
    let text = text.strip_prefix(LIST_WORD).unwrap_or(text);
    if !text.starts_with(['{', '[']) {
        return if LIST_WORD.starts_with(text) { Begins::Undecided } else { Begins::No };
    }
    let window = &text[..text.floor_char_boundary(LONGEST_HEAD)];
    let head: String = window.split_whitespace().collect();
    let object = head.strip_prefix('[').unwrap_or(&head);
    let named = ["{\"name\":\"", "{\"tool\":\"", "{\"function\":\""];
    let wrapped = ["{\"type\":\"function\"", "{\"function\":{"];
    let (name, end) = match named.iter().find_map(|start| object.strip_prefix(start)) {
        Some(name) => (name, '"'),
        None if wrapped.iter().any(|start| object.starts_with(start)) => return Begins::Yes(0),
        None if named.iter().chain(&wrapped).any(|start| start.starts_with(object)) => ("", '"'),
        None if head.starts_with('[') => (object, '('),
        None => return Begins::No,
    };
    match name.find(|c| !is_in_name(c)).map(|at| name.split_at(at)) {
        None if window.len() == text.len() => Begins::Undecided,
        Some((name, rest)) if rest.starts_with(end) && find(offered, name).is_some() => Begins::Yes(0),
        _ => Begins::No,
    }
}

pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

/// The function that `name` means, misspelt as models misspell it.
pub(super) fn find<'d>(offered: &'d [Definition], name: &str) -> Option<&'d Definition> {
    let name = letters(name.strip_prefix("functions.").unwrap_or(name));
    let spells = |function: &&Definition| {
        function.name().bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).eq(name.bytes())
    };
    offered.iter().find(spells)
}

fn letters(word: &str) -> String {
    word.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
