//! The calls of a turn and their results, as a conversation holds them.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::CallRecord;
use crate::{Envelope, Error, Repair, call::new_call_id};

/// A call exactly as a model wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its result must carry.
    pub id: String,
    /// The function's name, which may not exist.
    pub name: String,
    /// The arguments as text, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call from its three parts.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The name of the function that was called, or the name as given if the call was refused.
    pub name: String,
    /// The outcome, whole.
    pub envelope: Envelope,
    /// The envelope as it was cut for the model, if it was too large.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cut: Option<Arc<str>>,
    /// There is none if the call was refused, or if format version 1 stored it.
    #[serde(rename = "call", default, skip_serializing_if = "Option::is_none")]
    pub(crate) record: Option<Arc<CallRecord>>,
}

impl ToolResult {
    /// The result of `call`.
    pub fn new(call: &ToolCall, envelope: Envelope) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), envelope, cut: None, record: None }
    }

    /// What to tell the model: the envelope as JSON, cut if it is over the size limit.
    pub fn text(&self) -> String {
        self.cut.as_deref().map_or_else(|| self.envelope.to_string(), str::to_owned)
    }

    /// What was put right in the call before it ran. The model is not told.
    pub fn repairs(&self) -> &[Repair] {
        self.record.as_ref().map_or(&[], |record| &record.repairs)
    }

    pub(crate) fn of(id: &str, name: &str, envelope: Envelope) -> Self {
        Self { id: id.into(), name: name.into(), envelope, cut: None, record: None }
    }

    pub(crate) fn is_certain(&self) -> bool {
        !self.envelope.result().is_err_and(Error::is_open_ended)
    }

    pub(crate) fn with_record(self, record: CallRecord) -> Self {
        Self { record: Some(record.into()), ..self }
    }

    pub(crate) fn cut_to(self, max_bytes: usize) -> Self {
        Self { cut: self.envelope.cut_to(max_bytes).map(Arc::from), ..self }
    }

    pub(crate) fn failed(call: &ToolCall, error: Error) -> Self {
        Self::new(call, Err(error).into())
    }
}

/// Replaces each id that is empty, repeated or taken.
pub(crate) fn make_ids_distinct<'a>(ids: impl IntoIterator<Item = &'a mut String>, is_taken: impl Fn(&str) -> bool) {
    let mut seen = HashSet::new();
    for id in ids {
        if id.trim().is_empty() || is_taken(id) || !seen.insert(id.clone()) {
            *id = new_call_id();
        }
    }
}
