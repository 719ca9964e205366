//! Serves plans and typed answers alike: says which check a reply failed and why, so that the model can try again.

use std::fmt;

use crate::{
    Problem,
    conversation::{Entry, Flaw, Progress, ReplyRefused, Subject},
};

/// A plan or a typed answer that failed a check, and why. It displays as what the model was told.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attempt {
    /// What the model wrote.
    pub text: String,
    /// Which check it failed.
    pub flaw: Flaw,
    /// What that check found.
    pub problems: Vec<Problem>,
}

impl Attempt {
    pub(super) fn new(text: &str, flaw: Flaw, problems: Vec<Problem>) -> Self {
        Self { text: text.to_owned(), flaw, problems }
    }

    /// Tells the model what was wrong, and counts the attempt.
    pub(super) fn into_entries(self, subject: Subject) -> Vec<Entry> {
        let told = self.to_string();
        self.told_as(told, subject, false)
    }

    /// The same, if the problems may quote untrusted text, which the model has then read.
    pub(super) fn into_untrusted_entries(self, subject: Subject) -> Vec<Entry> {
        let told = self.to_string();
        self.told_as(told, subject, true)
    }

    /// The same, if the model is kept from that text. The host still finds the problems in the conversation.
    pub(super) fn into_stock_entries(self, subject: Subject) -> Vec<Entry> {
        self.told_as(Self::new("", Flaw::Rule, stock_problems()).to_string(), subject, false)
    }

    fn told_as(self, told: String, subject: Subject, is_untrusted: bool) -> Vec<Entry> {
        tracing::debug!(flaw = ?self.flaw, problems = self.problems.len(), "reply refused");
        vec![
            Entry::Feedback(told),
            Entry::ReplyRefused(ReplyRefused { flaw: self.flaw, problems: self.problems, subject, is_untrusted }),
        ]
    }

    /// Every attempt at `subject`, if the model has had as many as are `allowed`.
    pub(super) fn all_used(progress: &Progress, subject: Subject, allowed: usize) -> Option<Vec<Self>> {
        let refused = progress.run.used.refused(subject);
        let attempts = refused.iter().map(|(turn, why)| Self::new(&turn.text, why.flaw, why.problems.clone()));
        (refused.len() >= allowed.max(1)).then(|| attempts.collect())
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

/// What a guarded planner is told in place of the findings of a rule that could see untrusted text.
pub(super) fn stock_problems() -> Vec<Problem> {
    vec![Problem::new("a rule refused it; you are not shown why, as the rule could see untrusted text")]
}

/// The JSON in a reply: all of it, or the one code block that stands among its words.
pub(super) fn json_in(reply: &str) -> &str {
    match reply.match_indices("```").map(|(at, _)| at).take(3).collect::<Vec<_>>()[..] {
        [open, close] if !reply.trim_start().starts_with(['{', '[', '"']) => &reply[open..close + 3],
        _ => reply,
    }
}
