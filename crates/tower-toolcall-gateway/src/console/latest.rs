//! The latest calls of this process. Their arguments and results are not kept.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use tower_toolcall::{__private::lock, CallContext, Caller, Error, ErrorKind, Repair, Reply, Source};

use crate::secrets;

const CALLS: usize = 50;
const REPAIRS: usize = 8;
/// The most characters that are kept of an error, or of a repair.
const WORDS: usize = 400;

/// Clones share the calls.
#[derive(Clone, Default)]
pub struct Latest(Arc<Mutex<VecDeque<Past>>>);

#[derive(Clone)]
pub(super) struct Past {
    pub(super) began: SystemTime,
    pub(super) took: Duration,
    pub(super) caller: Option<Caller>,
    pub(super) function: String,
    pub(super) repairs: Vec<String>,
    pub(super) outcome: Outcome,
}

#[derive(Clone)]
pub(super) enum Outcome {
    /// With a word on where the data came from, unless it is live.
    Succeeded(Option<&'static str>),
    Failed(ErrorKind, String),
    Left,
}

impl Latest {
    /// The call is noted when what this gives ends, or is dropped because its client has left.
    pub fn begin(&self, call: &CallContext, repairs: &[Repair]) -> Underway {
        let past = Past {
            began: SystemTime::now(),
            took: Duration::ZERO,
            caller: call.caller().cloned(),
            function: call.function().map(|function| function.name().to_owned()).unwrap_or_default(),
            repairs: repairs.iter().take(REPAIRS).map(|repair| start_of(&repair.to_string())).collect(),
            outcome: Outcome::Left,
        };
        Underway { latest: self.clone(), start: Instant::now(), past: Some(past) }
    }

    /// The one that ended last comes first.
    pub(super) fn calls(&self) -> Vec<Past> {
        lock(&self.0).iter().cloned().collect()
    }
}

pub struct Underway {
    latest: Latest,
    start: Instant,
    past: Option<Past>,
}

impl Underway {
    pub fn end(mut self, result: Result<&Reply, &Error>) {
        let Some(past) = &mut self.past else { return };
        past.outcome = match result {
            Ok(reply) => Outcome::Succeeded(match reply.source() {
                _ if reply.is_earlier() => Some("the result of an earlier call"),
                Source::Live => None,
                Source::Stale { .. } => Some("stale data"),
                _ => Some("a fallback"),
            }),
            Err(error) => {
                let problems = error.problems().iter().map(|problem| format!("\n{problem}"));
                Outcome::Failed(
                    error.kind(),
                    start_of(&problems.fold(error.message().to_owned(), |all, one| all + &one)),
                )
            }
        };
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        let Some(past) = self.past.take() else { return };
        let mut calls = lock(&self.latest.0);
        calls.truncate(CALLS - 1);
        calls.push_front(Past { took: self.start.elapsed(), ..past });
    }
}

/// Secrets go first, as the start of one that was cut would not be recognised.
fn start_of(text: &str) -> String {
    let text = secrets::redact(text);
    text.char_indices().nth(WORDS).map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}
