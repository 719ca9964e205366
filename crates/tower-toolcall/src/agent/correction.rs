//! The loop that serves plans and typed answers alike: say which check failed and why, and ask again.

use std::fmt;

use super::{Stop, session::Session};
use crate::{Problem, model::Entry};

/// A reply that was refused, and why. It displays as what the model was told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// What the model wrote.
    pub text: String,
    /// Which check it failed.
    pub flaw: Flaw,
    /// What that check found.
    pub problems: Vec<Problem>,
}

/// Which check a reply failed. They are made in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flaw {
    /// It is not JSON.
    Format,
    /// It does not fit the schema or, if it is a plan, the functions.
    Schema,
    /// A rule refused it.
    Rule,
}

impl Attempt {
    pub(super) fn new(text: &str, flaw: Flaw, problems: Vec<Problem>) -> Self {
        Self { text: text.to_owned(), flaw, problems }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, remedy) = match self.flaw {
            Flaw::Format => ("could not be read as JSON", "Reply with the JSON alone, and no other text."),
            Flaw::Schema => {
                ("is JSON, but does not fit what was asked for", "Correct these, and send all of the JSON again.")
            }
            Flaw::Rule => {
                ("is well formed, but breaks a rule", "Change it to keep the rules, and send all of the JSON again.")
            }
        };
        writeln!(f, "Your reply {verdict}, so it was not acted on:")?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "- {problem}"))?;
        f.write_str(remedy)
    }
}

/// The JSON in a reply: all of it, or the one code block that stands among its words.
pub(super) fn json_in(reply: &str) -> &str {
    match reply.match_indices("```").map(|(at, _)| at).take(3).collect::<Vec<_>>()[..] {
        [open, close] if !reply.trim_start().starts_with(['{', '[', '"']) => &reply[open..close + 3],
        _ => reply,
    }
}

/// The refused attempts at one valid reply.
pub(super) struct Correction {
    tries: usize,
    attempts: Vec<Attempt>,
}

impl Correction {
    pub(super) fn new(tries: usize) -> Self {
        Self { tries, attempts: Vec::new() }
    }

    pub(super) fn is_first_try(&self) -> bool {
        self.attempts.is_empty()
    }

    /// Tells the model what was wrong, or stops if that was its last try.
    pub(super) async fn correct(&mut self, session: &mut Session, attempt: Attempt) -> Result<(), Stop> {
        tracing::debug!(flaw = ?attempt.flaw, problems = attempt.problems.len(), "reply refused");
        session.show("");
        session.add(Entry::Feedback(attempt.to_string())).await?;
        self.attempts.push(attempt);
        if self.attempts.len() < self.tries { Ok(()) } else { Err(Stop::Invalid(std::mem::take(&mut self.attempts))) }
    }
}
