//! The calls of a turn and their results, as a conversation holds them.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{CallRecord, ReaderName};
use crate::{
    Envelope, Error, Invocation, Repair,
    call::new_call_id,
    message::{Attachment, AttachmentLimits},
};

/// A call exactly as a model wrote it, before any check.
///
/// ```
/// use tower_toolcall::plan::ToolCall;
///
/// let call = ToolCall::new("call_1", "forecast", r#"{"city": "Oslo"}"#);
/// assert_eq!(call.name, "forecast");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its result must carry.
    pub id: String,
    /// The function's name, which may not exist.
    pub name: String,
    /// The arguments as text, which may not be JSON.
    pub arguments: String,
    /// It is kept with the turn, so that any process can go on without knowing how the call was wrapped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wraps: Option<Box<Wrapped>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Wrapped {
    name: String,
    arguments: String,
}

impl ToolCall {
    /// Creates a call from its id, the function's name, and the arguments as text.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), wraps: None }
    }

    /// The name and the arguments of the function that is really called.
    ///
    /// Under [search](crate::search), those are the ones inside `call_function`. Otherwise they are the call's own.
    pub fn unwrapped(&self) -> (&str, &str) {
        self.wraps.as_ref().map_or((&self.name, &self.arguments), |real| (&real.name, &real.arguments))
    }

    pub(crate) fn set_wrapped(&mut self, real: Option<Invocation>) {
        self.wraps =
            real.map(|real| Wrapped { name: real.name().into(), arguments: real.arguments().to_string() }.into());
    }
}

/// The result of a [`ToolCall`], to send back to the model.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Envelope, Reply, plan::{ToolCall, ToolResult}};
///
/// let call = ToolCall::new("call_1", "forecast", "{}");
/// let result = ToolResult::new(&call, Envelope::from(Ok(Reply::new(json!("rain")))));
/// assert_eq!(result.text(), r#"{"success":true,"data":"rain"}"#);
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredResult", into = "StoredResult")]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The name of the function that was called, or the name as given if the call was refused.
    pub name: String,
    /// The outcome, whole.
    pub envelope: Envelope,
    /// The envelope as it was cut for the model, if it was too large.
    pub(super) cut: Option<Arc<str>>,
    /// The places of the attachments that the model is not given, as they were over the limits.
    pub(super) left_out: Vec<usize>,
    /// There is none if the call was refused, or if format version 1 stored it.
    pub(crate) record: Option<Arc<CallRecord>>,
    pub(super) is_hidden: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredResult {
    id: String,
    name: String,
    envelope: Envelope,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call: Option<Arc<CallRecord>>,
    /// If it does not say, a result with no record is untrusted, as all those of format version 1 are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    untrusted: Option<bool>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
}

impl From<ToolResult> for StoredResult {
    fn from(ToolResult { id, name, envelope, cut, left_out, record, is_hidden }: ToolResult) -> Self {
        let untrusted = Some(envelope.is_untrusted()).filter(|is_untrusted| *is_untrusted != record.is_none());
        Self { id, name, envelope, cut, left_out, call: record, untrusted, hidden: is_hidden }
    }
}

impl From<StoredResult> for ToolResult {
    fn from(StoredResult { id, name, envelope, cut, left_out, call, untrusted, hidden }: StoredResult) -> Self {
        let envelope = if untrusted.unwrap_or(call.is_none()) { envelope.untrusted() } else { envelope };
        Self { id, name, envelope, cut, left_out, record: call, is_hidden: hidden }
    }
}

/// How much of one result a model is given.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResultLimits {
    pub(crate) bytes: usize,
    pub(crate) attachments: AttachmentLimits,
    /// What an agent's limit on a whole request leaves for one result.
    pub(crate) share_of_context: usize,
    /// The function that reads the rest. Only an agent has one.
    pub(crate) reader: Option<ReaderName>,
    /// The model is a guarded planner.
    pub(crate) hides_untrusted: bool,
}

impl ResultLimits {
    pub(crate) fn max_bytes(&self) -> usize {
        self.bytes.min(self.share_of_context)
    }
}

impl Default for ResultLimits {
    fn default() -> Self {
        Self {
            bytes: 32 << 10,
            attachments: AttachmentLimits::default(),
            share_of_context: usize::MAX,
            reader: None,
            hides_untrusted: false,
        }
    }
}

impl ToolResult {
    /// Creates the result of `call`.
    pub fn new(call: &ToolCall, envelope: Envelope) -> Self {
        Self::of(&call.id, call.unwrapped().0, envelope)
    }

    /// What to tell the model: the envelope as JSON, cut if it is over the size limit.
    pub fn text(&self) -> String {
        self.cut.as_deref().map_or_else(|| self.envelope.to_string(), str::to_owned)
    }

    /// Sets the [text](Self::text) that the model is told. The envelope stays as it is.
    #[must_use]
    pub fn with_text(self, text: impl Into<Arc<str>>) -> Self {
        Self { cut: Some(text.into()), is_hidden: false, ..self }
    }

    /// The images and files to give the model beside the [text](Self::text), which describes them.
    pub fn attachments(&self) -> Vec<Attachment> {
        let all = self.envelope.attachments().into_iter().enumerate();
        all.filter(|(place, _)| self.left_out.binary_search(place).is_err()).map(|(_, attachment)| attachment).collect()
    }

    /// The repairs that were made to the call before it ran. The model is not told of them.
    ///
    /// Only a result in a run's conversation has them. A dispatcher reports them as [events](crate::Event::CallRepaired).
    pub fn repairs(&self) -> &[Repair] {
        self.record.as_ref().map_or(&[], |record| &record.repairs)
    }

    pub(crate) fn of(id: &str, name: &str, envelope: Envelope) -> Self {
        Self {
            id: id.into(),
            name: name.into(),
            envelope,
            cut: None,
            left_out: Vec::new(),
            record: None,
            is_hidden: false,
        }
    }

    pub(crate) fn is_certain(&self) -> bool {
        !self.envelope.result().is_err_and(Error::is_open_ended)
    }

    /// Whatever is said of a call with untrusted arguments may quote them, so it is marked too.
    pub(crate) fn with_record(self, record: CallRecord) -> Self {
        let envelope = if record.untrusted_from.is_some() { self.envelope.untrusted() } else { self.envelope };
        Self { record: Some(record.into()), envelope, ..self }
    }

    pub(crate) fn cut_to(self, limits: ResultLimits) -> Self {
        if limits.hides_untrusted && self.envelope.is_untrusted() {
            return self.hidden();
        }
        let result = Self { left_out: limits.attachments.excess(&self.envelope.attachments()), ..self };
        Self { cut: result.shortened(limits.max_bytes(), limits.attachments, limits.reader).map(Arc::from), ..result }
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
