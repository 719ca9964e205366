//! What open models write among their words and do not mean as an answer: reasoning, and calls.
//!
//! A server is meant to take these out of the text, and many do not.

mod calls;
mod marker;
mod reasoning;
mod screen;

pub(crate) use self::{calls::WrittenCalls, reasoning::drop_reasoning, screen::MarkupScreen};

/// The first place from `at` on that is outside code blocks and code spans and that `is_wanted`.
fn find_outside_code(text: &str, mut at: usize, mut is_wanted: impl FnMut(usize) -> bool) -> Option<usize> {
    while let Some(next) = text[at..].chars().next() {
        let rest = &text[at..];
        let run = if matches!(next, '`' | '~') { rest.len() - rest.trim_start_matches(next).len() } else { 0 };
        let (fence, inside) = rest.split_at(run);
        at += match run {
            0 if is_wanted(at) => return Some(at),
            0 => next.len_utf8(),
            3.. => 2 * run + inside.find(fence)?,
            _ if next == '~' => run,
            _ => inside
                .find(['`', '\n'])
                .filter(|end| inside[*end..].starts_with(fence))
                .map_or(run, |end| end + 2 * run),
        };
    }
    None
}
