//! Keeps markup from the reader of a stream, in which a tag may come a byte at a time.

use std::sync::Arc;

use super::{
    marker::{self, Begins},
    reasoning::{FINAL_CHANNEL, TAGS},
};
use crate::{Definition, event::Screen};

/// No tag comes after so much blank space.
const MAX_UNDECIDED: usize = 1024;

pub(crate) struct MarkupScreen {
    offered: Arc<[Definition]>,
    state: State,
    /// What has come, and is neither shown nor dropped yet.
    pending: String,
}

#[derive(Clone, Copy)]
enum State {
    Start {
        has_reasoned: bool,
    },
    Reasoning {
        close: &'static str,
    },
    Words {
        starts_line: bool,
    },
    /// A call may have begun. If the turn's end shows that none did, the reader gets the rest then.
    Closed,
}

impl MarkupScreen {
    pub(crate) fn new(offered: Arc<[Definition]>) -> Self {
        Self { offered, state: State::Start { has_reasoned: false }, pending: String::new() }
    }

    /// Goes through `text` as far as it can be judged, and gives the rest.
    fn judge<'t>(&mut self, mut text: &'t str, shown: &mut String) -> &'t str {
        loop {
            self.state = match self.state {
                State::Start { has_reasoned } => {
                    let start = text.trim_start();
                    let start = start.strip_prefix(FINAL_CHANNEL).filter(|_| has_reasoned).unwrap_or(start);
                    let may_open = |tag: &str| tag.starts_with(start);
                    if let Some((open, close)) = TAGS.iter().find(|(open, _)| start.starts_with(open)) {
                        text = &start[open.len()..];
                        State::Reasoning { close }
                    } else if text.len() <= MAX_UNDECIDED
                        && (TAGS.iter().any(|(open, _)| may_open(open)) || may_open(FINAL_CHANNEL))
                    {
                        return text;
                    } else {
                        text = if has_reasoned { start } else { text };
                        State::Words { starts_line: true }
                    }
                }
                State::Reasoning { close } => {
                    let Some((_, after)) = text.split_once(close) else {
                        return &text[text.floor_char_boundary(text.len().saturating_sub(close.len()))..];
                    };
                    text = after;
                    // The tag may only be quoted, and then the turn's end has to tell.
                    match after.chars().next() {
                        None => return close,
                        Some('`' | '"' | '\'') => State::Closed,
                        Some(_) => State::Start { has_reasoned: true },
                    }
                }
                State::Words { starts_line } => {
                    let Some(next) = text.chars().next() else { return text };
                    let begins = match marker::tag(text) {
                        _ if self.offered.is_empty() => Begins::No,
                        Begins::No if starts_line => marker::bare(text, &self.offered),
                        begins => begins,
                    };
                    match begins {
                        Begins::Undecided => return text,
                        Begins::Yes(_) => State::Closed,
                        Begins::No => {
                            shown.push(next);
                            text = &text[next.len_utf8()..];
                            State::Words { starts_line: next == '\n' || (starts_line && next == ' ') }
                        }
                    }
                }
                State::Closed => return "",
            };
        }
    }
}

impl Screen for MarkupScreen {
    fn pass(&mut self, piece: &str, shown: &mut String) {
        let text = std::mem::take(&mut self.pending) + piece;
        self.pending = self.judge(&text, shown).to_owned();
    }

    fn restart(&mut self) {
        *self = Self::new(self.offered.clone());
    }
}
