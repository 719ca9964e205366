//! Text that a stream splits between its events.

use std::{collections::BTreeMap, ops::Range};

/// Replaces `from` in a reply, also where it runs through the values that one key has in several events. The first of
/// those then holds all of `to`. Nothing is parsed and written again, so the rest stays as it came.
pub(super) fn replace(reply: &str, from: &str, to: &str) -> String {
    let reply = reply.replace(from, to);
    let mut edits = Vec::new();
    for pieces in values_by_key(&reply).into_values() {
        let joined: String = pieces.iter().map(|piece| &reply[piece.clone()]).collect();
        let places: Vec<usize> = pieces.into_iter().flatten().collect();
        for (at, _) in joined.match_indices(from) {
            let parts = places[at..at + from.len()].chunk_by(|place, next| place + 1 == *next);
            let parts: Vec<_> = parts.map(|part| part[0]..part[0] + part.len()).collect();
            // What is in one piece is part of a `to` that has just been put there.
            if parts.len() > 1 {
                edits.extend(parts.into_iter().enumerate().map(|(nth, part)| (part, if nth == 0 { to } else { "" })));
            }
        }
    }
    edits.sort_by_key(|(part, _)| part.start);
    let (mut edited, mut done) = (String::new(), 0);
    for (part, text) in edits {
        edited.extend([&reply[done..part.start], text]);
        done = part.end;
    }
    edited + &reply[done..]
}

/// Where each string in the events is, without its quotes, under the key that comes before it.
fn values_by_key(reply: &str) -> BTreeMap<&str, Vec<Range<usize>>> {
    let (mut values, mut line_start) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for line in reply.split_inclusive(['\n', '\r']) {
        let mut key = "";
        for string in strings_in(if line.starts_with("data:") { line } else { "" }) {
            if line[string.end + 1..].trim_start().starts_with(':') {
                key = &line[string];
            } else {
                values.entry(key).or_default().push(line_start + string.start..line_start + string.end);
            }
        }
        line_start += line.len();
    }
    values
}

fn strings_in(json: &str) -> impl Iterator<Item = Range<usize>> {
    let mut is_escaped = false;
    let mut quotes = json.bytes().enumerate().filter_map(move |(at, byte)| {
        let is_quote = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_quote.then_some(at)
    });
    std::iter::from_fn(move || Some(quotes.next()? + 1..quotes.next()?))
}
