//! A cautious estimate of tokens, for what no provider has counted yet.
//!
//! Prose takes far fewer tokens for its length than numbers, ids or JSON do, so each byte is weighed by its kind.

use std::borrow::Cow;

use super::Entry;
use crate::{
    Definition,
    message::{Attachment, UserMessage},
    plan::ToolResult,
};

/// What an API wraps a message, a call, a result or a function in.
const FRAME: u64 = 24;
const IMAGE: u64 = 2000;
/// A page is read both as text and as an image.
const PDF_PAGE: u64 = 3000;

const SIXTHS: u64 = 6;

fn sixths_of(byte: u8) -> u64 {
    match byte {
        b'a'..=b'z' | b' ' => 2,
        b'A'..=b'Z' | b'0'..=b'9' => 6,
        // A letter of two bytes, as in Greek, is less than a token. One of three or four, as in Chinese, may be more.
        0x80..0xE0 => 2,
        0xE0.. => 5,
        _ => 4,
    }
}

pub(crate) fn of_text(text: &str) -> u64 {
    text.bytes().map(sixths_of).sum::<u64>().div_ceil(SIXTHS)
}

/// `text` or, if that is over `tokens`, its start and its end.
pub(crate) fn abridged(text: &str, tokens: u64) -> Cow<'_, str> {
    const GAP: &str = " […] ";
    if of_text(text) <= tokens {
        return text.into();
    }
    let half = tokens.saturating_sub(of_text(GAP)) * SIXTHS / 2;
    let fits = |sum: &mut u64, byte| {
        *sum += sixths_of(byte);
        (*sum <= half).then_some(())
    };
    let (start, end) = (text.bytes().scan(0, fits).count(), text.bytes().rev().scan(0, fits).count());
    [&text[..text.floor_char_boundary(start)], GAP, &text[text.ceil_char_boundary(text.len() - end)..]].concat().into()
}

pub(crate) fn of_function(function: &Definition) -> u64 {
    // Strict mode lists each parameter a second time, and closes each object.
    let parameters = of_text(&function.parameters().to_string()) * 5 / 4;
    2 * FRAME + of_text(function.name()) + of_text(function.description()) + parameters
}

pub(crate) fn of_entry(entry: &Entry) -> u64 {
    match entry {
        Entry::User(message) => of_message(message),
        Entry::Feedback(text) | Entry::Summary(text) => FRAME + of_text(text),
        Entry::Model(turn) => {
            let calls = turn.calls.iter().flat_map(|call| [&call.id, &call.name, &call.arguments]);
            let written = calls.chain([&turn.text]).map(|text| of_text(text)).sum::<u64>();
            let reasoning = if turn.native.is_some() { turn.usage.output_tokens } else { 0 };
            written.max(reasoning.min(u32::MAX.into())) + FRAME * (1 + turn.calls.len() as u64)
        }
        Entry::Result(result) => of_result(result),
        entry => entry.late_attachments().as_ref().map_or(0, of_message),
    }
}

fn of_message(message: &UserMessage) -> u64 {
    FRAME + of_text(message.text()) + message.attachments().map(of_attachment).sum::<u64>()
}

fn of_result(result: &ToolResult) -> u64 {
    FRAME + of_text(&result.id) + of_text(&result.text()) + result.attachments().iter().map(of_attachment).sum::<u64>()
}

fn of_attachment(attachment: &Attachment) -> u64 {
    let is_page = |bytes: &&[u8]| bytes.starts_with(b"/Page") && !bytes[5].is_ascii_alphabetic();
    match attachment.as_text() {
        Some(text) => FRAME + of_text(text),
        // A file that compresses its list of pages is taken for one page, until a provider has counted it.
        None if attachment.is_pdf() => PDF_PAGE * attachment.bytes().windows(6).filter(is_page).count().max(1) as u64,
        None => IMAGE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abridged_text_keeps_both_ends_within_its_tokens() {
        let text = format!("Start{}end", "ø 12 €".repeat(100));
        for tokens in 30..of_text(&text) {
            let short = abridged(&text, tokens);
            assert!(of_text(&short) <= tokens && short.starts_with("Start") && short.ends_with("end"), "{short}");
        }
        assert_eq!(abridged(&text, of_text(&text)), text);
    }
}
