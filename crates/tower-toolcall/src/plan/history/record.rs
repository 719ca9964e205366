//! What is kept of a call that has ended.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Terms;
use crate::{
    Arguments, CallKey, Envelope, Error, ErrorKind, Repair, Tool,
    json::deep_value,
    plan::{CheckedStep, Status, Step, StepOutcome, ToolResult, has_references, marks::Marks, reads::Reads},
    util::Timestamp,
    write::WriteState,
};

/// What became of a call that was accepted, beside its envelope. It is stored, so every later release must read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallRecord {
    #[serde(serialize_with = "write_arguments", deserialize_with = "read_arguments")]
    pub(crate) arguments: Arguments,
    pub(crate) key: CallKey,
    /// The arguments as a plan had them, if they held references.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) template: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) repairs: Vec<Repair>,
    pub(crate) status: Status,
    pub(crate) write_state: WriteState,
    pub(crate) was_called: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_reused: bool,
    /// Its function polls or cancels jobs, so its result may settle one. Format version 1 leaves that open for any.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) follows_jobs: bool,
    /// The id of the entry that started it, if it is a write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) write: Option<String>,
    /// The end of the wait that its error asked for or, for a write that was given up, of the time that it may still run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) not_before: Option<Timestamp>,
    /// The function that gave the untrusted text in its arguments, if they hold any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) untrusted_from: Option<Arc<str>>,
    /// It was passed the result of a read that has given another before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_changed_input: bool,
}

pub(crate) fn write_arguments<S: Serializer>(arguments: &Arguments, serializer: S) -> Result<S::Ok, S::Error> {
    arguments.as_value().unwrap_or(&Value::Null).serialize(serializer)
}

pub(crate) fn read_arguments<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arguments, D::Error> {
    deep_value(deserializer).map(Arguments::from)
}

impl CallRecord {
    /// The record of a call that was made with `arguments`, and of which nothing else is known.
    pub(crate) fn new(key: CallKey, arguments: Arguments, envelope: &Envelope, write_state: WriteState) -> Self {
        Self {
            arguments,
            key,
            template: None,
            repairs: Vec::new(),
            status: if envelope.is_success() { Status::Done } else { Status::Failed },
            write_state,
            was_called: true,
            is_reused: false,
            follows_jobs: false,
            write: None,
            not_before: None,
            untrusted_from: None,
            has_changed_input: false,
        }
    }
}

/// One call in a [`History`](super::History). Clones are cheap.
#[derive(Clone, Debug)]
pub(crate) struct PastCall {
    pub(crate) id: Arc<str>,
    pub(crate) envelope: Envelope,
    pub(crate) record: Arc<CallRecord>,
    /// An agent that was called as a function made it.
    pub(crate) is_nested: bool,
    /// Sorts a conversation's calls as they were listed, though they end in any order.
    pub(crate) rank: (u64, usize),
    /// The model's own arguments, if a person edited them.
    pub(crate) asked_as: Option<Arguments>,
    /// They are known for a write whose start was recorded.
    pub(crate) terms: Option<Terms>,
}

impl PastCall {
    pub(super) fn new(id: &str, envelope: Envelope, record: Arc<CallRecord>) -> Self {
        Self { id: id.into(), envelope, record, is_nested: false, rank: (0, 0), asked_as: None, terms: None }
    }

    pub(crate) fn of(result: &ToolResult) -> Option<Self> {
        Some(Self::new(&result.id, result.envelope.clone(), result.record.clone()?))
    }

    /// Its arguments, and the model's own if a person edited them.
    pub(super) fn spellings(&self) -> impl Iterator<Item = &Arguments> {
        self.asked_as.iter().chain([&self.record.arguments])
    }

    /// Whether `key` is that of the call of `tool` which a person edited into this one.
    pub(in crate::plan) fn was_asked_as(&self, tool: &Tool, key: &CallKey) -> bool {
        let is_it = |asked: &Arguments| tool.key_of(asked.clone()).as_ref() == Some(key);
        self.function() == key.function() && self.asked_as.as_ref().is_some_and(is_it)
    }

    pub(crate) fn function(&self) -> &str {
        self.record.key.function()
    }

    /// The id of the entry that started its write, or else its own.
    pub(super) fn write_id(&self) -> &str {
        self.record.write.as_deref().unwrap_or(&self.id)
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        self.envelope.result().err()
    }

    pub(crate) fn is_result_lost(&self) -> bool {
        self.error().is_some_and(|error| error.kind() == ErrorKind::ResultLost)
    }

    pub(in crate::plan) fn is_unrepeatable(&self) -> bool {
        self.terms.as_ref().is_some_and(|terms| terms.is_unrepeatable)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.record.status == Status::Done
    }

    /// The job that this reports the end of, and its outcome.
    pub(super) fn ended_job(&self) -> Option<(&str, Envelope)> {
        let report = self.envelope.result().ok().filter(|_| self.record.follows_jobs)?.data();
        if report.as_object()?.len() != 3 || report["status"] != "ended" {
            return None;
        }
        Some((report["jobId"].as_str()?, Envelope::deserialize(&report["outcome"]).ok()?))
    }

    /// Whether rules have to take it into account: it is done, or may have taken effect.
    pub(in crate::plan) fn stands(&self) -> bool {
        !self.record.is_reused && (self.is_done() || self.record.write_state.may_have_written())
    }

    /// Whether a limit on calls counts it: a function's "no" is an answer too.
    pub(super) fn counts(&self) -> bool {
        self.stands() || (self.record.was_called && self.error().is_some_and(|error| !error.is_retryable()))
    }

    pub(in crate::plan) fn step(&self, tool: &Tool) -> CheckedStep {
        let arguments = tool.recheck(self.record.arguments.clone()).unwrap_or_else(|| self.record.arguments.clone());
        let given = Arc::new(Step::new(&*self.id, self.function(), arguments.clone()));
        CheckedStep {
            given,
            tool: tool.clone(),
            arguments,
            template: None,
            is_repeat: false,
            marks: Marks::of_past(self),
            reads: Reads::default(),
        }
    }

    pub(crate) fn outcome(&self, tool: &Tool) -> StepOutcome {
        let CallRecord { status, write_state, was_called, is_reused, not_before, .. } = *self.record;
        let (step, envelope) = (self.step(tool), self.envelope.clone());
        StepOutcome { step, status, envelope, was_called, not_before, write_state, is_reused }
    }
}

impl StepOutcome {
    pub(crate) fn record(&self) -> CallRecord {
        let Self { step, status, was_called, not_before, write_state, is_reused, .. } = self;
        let is_plain = step.given.arguments.as_value().is_some_and(|given| !has_references(given));
        CallRecord {
            arguments: step.arguments.clone(),
            key: step.key(),
            template: (!is_plain).then(|| step.given.arguments.to_string()).filter(|text| text.contains("$from")),
            repairs: step.arguments.repairs().to_vec(),
            status: *status,
            write_state: *write_state,
            was_called: *was_called,
            is_reused: *is_reused,
            follows_jobs: step.tool.binding().follows_jobs,
            write: None,
            not_before: *not_before,
            untrusted_from: step.untrusted_from(),
            has_changed_input: !step.reads.changed.is_empty(),
        }
    }
}
