//! Where a request differs from a recorded one.

use serde_json::Value;

use super::{file::Request, secrets::REDACTED};

/// How many characters are shown before the first that differs, and in all.
const LEAD: usize = 40;
const SHOWN: usize = 160;

pub(super) fn difference(recorded: &Request, sent: &Request) -> Option<String> {
    if !fits(&recorded.target, &sent.target) {
        return Some(format!("in its path:{}", side_by_side(&recorded.target, &sent.target)));
    }
    let (pointer, sides) = in_values(Some(&recorded.body), Some(&sent.body))?;
    Some(format!("at {}:{sides}", if pointer.is_empty() { "its body" } else { &pointer }))
}

/// The JSON Pointer to the first difference, and what each side has there.
fn in_values(recorded: Option<&Value>, sent: Option<&Value>) -> Option<(String, String)> {
    let under =
        |key: &str, (pointer, sides)| (format!("/{}{pointer}", key.replace('~', "~0").replace('/', "~1")), sides);
    match (recorded, sent) {
        (Some(Value::Object(recorded)), Some(Value::Object(sent))) => {
            let mut keys = recorded.keys().chain(sent.keys().filter(|key| !recorded.contains_key(*key)));
            keys.find_map(|key| Some(under(key, in_values(recorded.get(key), sent.get(key))?)))
        }
        (Some(Value::Array(recorded)), Some(Value::Array(sent))) => (0..recorded.len().max(sent.len()))
            .find_map(|at| in_values(recorded.get(at), sent.get(at)).map(|found| under(&at.to_string(), found))),
        (Some(recorded), Some(sent)) if recorded == sent || recorded == REDACTED => None,
        (Some(Value::String(recorded)), Some(Value::String(sent))) if fits(recorded, sent) => None,
        _ => {
            let shown = |side: Option<&Value>| side.map_or("nothing".into(), Value::to_string);
            Some((String::new(), side_by_side(&shown(recorded), &shown(sent))))
        }
    }
}

/// Whether the texts are the same, where what was redacted stands for any text.
fn fits(recorded: &str, sent: &str) -> bool {
    let Some((start, rest)) = recorded.split_once(REDACTED) else { return recorded == sent };
    let (middle, end) = rest.rsplit_once(REDACTED).unwrap_or(("", rest));
    let between = sent.strip_prefix(start).and_then(|sent| sent.strip_suffix(end));
    between
        .and_then(|sent| middle.split(REDACTED).try_fold(sent, |sent, piece| Some(sent.split_once(piece)?.1)))
        .is_some()
}

fn side_by_side(recorded: &str, sent: &str) -> String {
    let skipped = recorded.chars().zip(sent.chars()).take_while(|(a, b)| a == b).count().saturating_sub(LEAD);
    let excerpt = |text: &str| {
        let mut rest = text.chars().skip(skipped);
        let shown: String = rest.by_ref().take(SHOWN).collect();
        format!("{}{shown}{}", if skipped > 0 { "…" } else { "" }, if rest.next().is_some() { "…" } else { "" })
    };
    format!("\n  recorded: {}\n  sent:     {}", excerpt(recorded), excerpt(sent))
}
