//! Calls that a model wrote in its text, in the markup of its chat template.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value, value::RawValue};

use super::{
    find_outside_code,
    marker::{self, Begins, is_in_name},
};
use crate::{Definition, plan::ToolCall};

/// Each look at a place that only resembles a call may read the rest of the text, so there are few.
const MAX_FALSE_STARTS: usize = 256;

/// What OpenAI's open models write before a name. A server may strip the tags around it.
const RECIPIENT: &str = "to=functions.";

/// The markup in a text, if any of it names an offered function outside code.
pub(crate) struct WrittenCalls {
    /// Where it starts.
    pub(crate) start: usize,
    /// The calls, if every one of them can be read whole. They have no ids.
    #[cfg_attr(not(feature = "client"), expect(dead_code))]
    pub(crate) calls: Option<Vec<ToolCall>>,
}

/// A name, and its arguments if they can be read.
type Named = (String, Option<String>);

impl WrittenCalls {
    pub(crate) fn find(text: &str, offered: &[Definition]) -> Option<Self> {
        let begins = |at: usize| {
            let (rest, starts_line) = (&text[at..], at == 0 || text[..at].ends_with('\n'));
            matches!(marker::tag(rest), Begins::Yes(_))
                || rest.starts_with(RECIPIENT)
                || (starts_line && matches!(marker::bare(rest.trim_start_matches(' '), offered), Begins::Yes(_)))
        };
        let (mut start, mut all, mut at, mut false_starts) = (None, Vec::new(), 0, 0);
        while !offered.is_empty()
            && false_starts < MAX_FALSE_STARTS
            && let Some(place) = find_outside_code(text, at, begins)
        {
            let (calls, rest) = read(&text[place..], offered).unwrap_or((Vec::new(), &text[place + 1..]));
            false_starts += usize::from(calls.iter().all(|(_, arguments)| arguments.is_none()));
            start = start.or((!calls.is_empty()).then_some(place));
            all.extend(calls);
            // Some templates put the arguments in a code block, whose end must not begin another.
            at = text.len()
                - rest
                    .trim_start()
                    .strip_prefix("```")
                    .filter(|rest| rest.trim_start().starts_with('<'))
                    .unwrap_or(rest)
                    .len();
        }
        all.iter().find(|(name, _)| marker::find(offered, name).is_some())?;
        let calls = all.into_iter().map(|(name, arguments)| Some(ToolCall::new("", name, arguments?)));
        Some(Self { start: start?, calls: calls.collect::<Option<_>>().filter(|_| false_starts < MAX_FALSE_STARTS) })
    }
}

/// The calls that `text` begins with, and what follows them.
fn read<'t>(text: &'t str, offered: &[Definition]) -> Option<(Vec<Named>, &'t str)> {
    let rest = after_tags(text);
    let is_tagged = rest.len() < text.trim_start().len();
    if rest.starts_with('{') || rest.strip_prefix('[').is_some_and(|list| list.trim_start().starts_with('{')) {
        return read_json(rest, is_tagged);
    }
    let rest = rest.strip_prefix('[').unwrap_or(rest).trim_start();
    let (name, rest) = rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()));
    let function = marker::find(offered, name);
    let (arguments, after) = arguments_in(rest, function).map_or((None, rest), |(text, after)| (Some(text), after));
    // A sentence about a tag goes on in words.
    let is_markup = rest.trim_start_matches(' ').chars().next().is_none_or(|next| "<>[({\"':\r\n".contains(next));
    (!name.is_empty() && (arguments.is_some() || (is_markup && function.is_some())))
        .then(|| (vec![(name.to_owned(), arguments)], after))
}

/// Skips the tags and the words that stand before a call's name or its JSON.
fn after_tags(mut text: &str) -> &str {
    const FILLERS: [&str; 11] =
        [">", "]", "=", "\"", "name=", "<name>", "<tool_name>", "call:", "```json", "commentary", "assistant"];
    // No template has more, and a text of nothing but tags would otherwise be read again from each.
    for _ in 0..32 {
        text = text.trim_start();
        text = match marker::tag(text) {
            Begins::Yes(length) => &text[length..],
            _ if text.starts_with("function<") => &text["function".len()..],
            _ => match FILLERS.iter().chain([&RECIPIENT, &"functions.", &marker::LIST_WORD]).find_map(|filler| {
                text.strip_prefix(filler)
                    .filter(|rest| !filler.ends_with(char::is_alphabetic) || !rest.starts_with(is_in_name))
            }) {
                Some(rest) => rest,
                None => break,
            },
        };
    }
    text
}

fn first_value(text: &str) -> Option<(&RawValue, &str)> {
    let mut values = Deserializer::from_str(text).into_iter();
    Some((values.next()?.ok()?, &text[values.byte_offset()..]))
}

fn read_json(text: &str, is_tagged: bool) -> Option<(Vec<Named>, &str)> {
    let Some((json, rest)) = first_value(text) else {
        // It is broken or cut off, and may still say what was meant.
        let (_, name) = ["\"name\"", "'name'"].into_iter().find_map(|key| text.split_once(key))?;
        let name = name.trim_start_matches([':', ' ', '"', '\'']);
        let (name, rest) = name.split_at(name.find(|c| !is_in_name(c)).unwrap_or(name.len()));
        return Some((vec![(name.to_owned(), None)], rest));
    };
    let objects = serde_json::from_str(json.get()).unwrap_or_else(|_| vec![json]);
    Some((objects.into_iter().filter_map(|object| call_in(object, is_tagged)).collect(), rest))
}

fn call_in(object: &RawValue, is_tagged: bool) -> Option<Named> {
    let fields_of = |raw| serde_json::from_str::<BTreeMap<String, &RawValue>>(RawValue::get(raw)).ok();
    let string_in = |raw: &RawValue| serde_json::from_str::<String>(raw.get()).ok();
    let fields = fields_of(object)?;
    let fields = fields.get("function").copied().and_then(fields_of).unwrap_or(fields);
    let first = |keys: &[&str]| keys.iter().find_map(|key| fields.get(*key).copied());
    let name = string_in(first(&["name", "tool_name", "tool", "function"])?)?;
    match first(&["arguments", "parameters", "args", "input"]) {
        // With a description it is a definition, which a model may be asked to show.
        Some(_) if !is_tagged && fields.contains_key("description") => None,
        Some(arguments) => Some((name, Some(string_in(arguments).unwrap_or_else(|| arguments.get().to_owned())))),
        None => is_tagged.then(|| (name, (fields.len() == 1).then(|| "{}".into()))),
    }
}

/// The arguments that follow a name, as a JSON object or as a tag for each.
fn arguments_in<'t>(text: &'t str, function: Option<&Definition>) -> Option<(String, &'t str)> {
    const FILLERS: [&str; 12] = [
        ">",
        "\"",
        ":",
        "[ARGS]",
        "<|tool_call_argument_begin|>",
        "<｜tool▁sep｜>",
        "<|constrain|>",
        "<|message|>",
        "```",
        "json",
        "</name>",
        "<arguments>",
    ];
    let mut rest = text.trim_start();
    while let Some(after) = FILLERS.iter().find_map(|filler| rest.strip_prefix(filler)) {
        // Kimi numbers its calls, as in `name:0`.
        rest = after.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start();
    }
    if rest.starts_with('{') {
        return first_value(rest).map(|(json, rest)| (json.get().to_owned(), rest));
    }
    let mut fields = Vec::new();
    while let Some((key, value, after)) = parameter_in(rest) {
        let kind = function.map(|function| &function.parameters()["properties"][key]["type"]);
        let is_text = kind
            .is_some_and(|kind| kind == "string" || kind.as_array().is_some_and(|all| all.contains(&"string".into())));
        let is_json = !is_text && serde_json::from_str::<IgnoredAny>(value).is_ok();
        fields.push(format!(
            "{}:{}",
            Value::from(key),
            if is_json { value.to_owned() } else { Value::from(value).to_string() }
        ));
        rest = after.trim_start();
    }
    let closing = rest.strip_prefix("</")?.split_once('>')?.0;
    ["function", "invoke", "tool_call"]
        .iter()
        .any(|tag| closing.ends_with(tag))
        .then(|| (format!("{{{}}}", fields.join(",")), rest))
}

/// The key and the value in `<parameter=k>v</parameter>` and its like, and what follows.
fn parameter_in(text: &str) -> Option<(&str, &str, &str)> {
    const FORMS: [(&str, &str); 4] = [
        ("<parameter=", "</parameter>"),
        ("<parameter name=\"", "</parameter>"),
        ("<｜DSML｜parameter name=\"", "</｜DSML｜parameter>"),
        ("<arg_key>", "</arg_value>"),
    ];
    let (rest, close) = FORMS.iter().find_map(|(open, close)| Some((text.strip_prefix(open)?, close)))?;
    let (key, rest) = rest.split_at(rest.find(['"', '<', '>'])?);
    let (_, rest) = rest.split_once(if rest.starts_with('<') { "<arg_value>" } else { ">" })?;
    let (value, rest) = rest.split_once(close)?;
    let value = value.strip_prefix('\n').unwrap_or(value);
    Some((key, value.strip_suffix('\n').unwrap_or(value), rest))
}
