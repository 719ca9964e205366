//! What a conversation is made of. All of it is stored, so every later release must read it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Turn, Usage};
use crate::{
    Arguments, CallKey, Caller, Envelope, Problem,
    message::UserMessage,
    plan::{
        Approval, Doubt, Plan, ReaderName, StoredStep, Terms, ToolCall, ToolResult, read_arguments, write_arguments,
    },
    util::Timestamp,
};

/// What a guarded planner is told in place of arguments that may hold untrusted text.
pub(crate) const HIDDEN_ARGUMENTS: &str = "(arguments that you are not shown)";

/// One thing that was said or done in a [`Conversation`](super::Conversation). The model is sent only the first five
/// kinds.
///
/// ```
/// use tower_toolcall::conversation::{AcceptedPlan, CallEnded, Entry, RunStarted};
///
/// fn audit_line(entry: &Entry) -> Option<String> {
///     match entry {
///         Entry::RunStarted(RunStarted { id, caller, .. }) => Some(format!("run {id} began for {caller:?}")),
///         Entry::PlanAccepted(accepted) => Some(AcceptedPlan::plan(accepted).to_string()),
///         Entry::CallEnded(CallEnded { result, .. }) if result.is_hidden() => {
///             Some(format!("the planner was not shown the result of {}", result.name))
///         }
///         Entry::HandedOver => Some("the planner's agent went on".into()),
///         _ => None,
///     }
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Entry {
    /// A message from the user.
    User(UserMessage),
    /// What the loop itself told the model, such as why a plan was refused. It is sent as the user's.
    Feedback(String),
    /// A reply of the model.
    Model(Turn),
    /// The result of one call in the turn before it.
    Result(ToolResult),
    /// What the model is sent in place of everything before it.
    Summary(String),
    /// The agent shortened what the model is sent from here on.
    Compacted(Compacted),
    /// A run began, or took up a new message.
    RunStarted(RunStarted),
    /// The model's last reply was read as this plan. It is checked next.
    PlanAccepted(AcceptedPlan),
    /// A call was put before a person.
    ApprovalAsked(Approval),
    /// What a person decided about a call, and who.
    Approval(Approval),
    /// A write is about to start.
    WriteStarted(Arc<WriteStarted>),
    /// A call outside the model's last turn ended: a step of a plan, a call that had waited, or a sub-agent's write.
    CallEnded(CallEnded),
    /// A write of unknown outcome was settled.
    Settled(Settled),
    /// A write that may or may not have taken effect, and whose other entries are not in this conversation.
    Unsettled(ToolCall),
    /// A write of unknown outcome or lost result, whose other entries were cut away.
    CutAway(CutAway),
    /// No more of the plan will run.
    PlanEnded(PlanEnded),
    /// The model's last plan or typed answer failed a check.
    ReplyRefused(ReplyRefused),
    /// A planner let its agent go on, call by call.
    HandedOver,
    /// Tokens went on something other than a turn of this conversation.
    Spent(Spent),
    /// The host cancelled the run, and withdrew the calls that waited.
    Cancelled,
    /// The run gave its answer, or stopped. One that waits for a person has not ended.
    RunEnded(RunEnded),
}

impl Entry {
    /// The result in it, unless that is a sub-agent's, which this conversation's model is never given.
    pub(crate) fn own_result(&self) -> Option<&ToolResult> {
        match self {
            Self::CallEnded(CallEnded { origin: Origin::SubAgent, .. }) => None,
            Self::Result(result) | Self::CallEnded(CallEnded { result, .. }) => Some(result),
            Self::Settled(Settled { result, .. }) => Some(result),
            _ => None,
        }
    }

    /// The attachments of a result that the model is told of in words, as it has no place among the results of a turn.
    pub(crate) fn late_attachments(&self) -> Option<UserMessage> {
        let result = match self {
            Self::CallEnded(CallEnded { result, origin }) if *origin != Origin::SubAgent => result,
            Self::Settled(Settled { result, .. }) => result,
            _ => return None,
        };
        let attachments = Some(result.attachments()).filter(|attachments| !attachments.is_empty())?;
        let label = UserMessage::new(match self {
            // A step that went on waiting ran under an id that the model never saw. It has just been told the outcome.
            Self::CallEnded(CallEnded { origin: Origin::Approval(_), .. }) => {
                format!("Attached to that outcome of {}:", result.name)
            }
            // The same may be true of a settled write, or it may be a sub-agent's.
            Self::Settled(_) => format!("Attached to the result of an earlier call of {}:", result.name),
            _ => format!("Attached to the result of {:?} ({}):", result.id, result.name),
        });
        Some(attachments.into_iter().fold(label, UserMessage::with_attachment))
    }

    /// This entry and, if it settles a write, what the model is told of that.
    pub(crate) fn with_notice(self) -> Vec<Self> {
        /// Enough to tell one call from another.
        const SHOWN_CHARS: usize = 300;
        let Self::Settled(Settled { result, .. }) = &self else { return vec![self] };
        if !result.is_certain() {
            return vec![self];
        }
        let arguments = result.record.as_ref().map(|record| record.arguments.to_string()).unwrap_or_default();
        let (function, arguments) = (&result.name, String::from_iter(arguments.chars().take(SHOWN_CHARS)));
        let arguments = if result.is_hidden() { HIDDEN_ARGUMENTS } else { &arguments };
        let notice =
            format!("The outcome of the earlier call of {function} with {arguments} is now known: {}", result.text());
        vec![self, Self::Feedback(notice)]
    }
}

/// How the model's view of a conversation was shortened. The entries before it are as they were.
///
/// Its counts are of what the model was being sent, from the end, so they hold in a copy that has lost its start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compacted {
    /// What stands for the oldest turns, unless it was enough to drop results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// What the model is told beside a summary of the writes that were made, wait or are in doubt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<String>,
    /// The model that wrote the summary has marked it as untrusted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_untrusted: bool,
    /// How many entries a summary does not stand for.
    pub(crate) kept: usize,
    /// How many entries keep their results and attachments.
    pub(crate) whole: usize,
    /// The bytes to which each of those results is cut, if they were too long together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cut_to: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reader: Option<ReaderName>,
    /// What is left out because a provider refused a request that held it. Nothing else is shortened then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) withheld: Option<Withheld>,
}

/// What a provider may have refused a request for. Each includes those before it, and none the user's latest message.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Withheld {
    /// The attachments since the model's last turn.
    NewAttachments,
    /// The messages since then whose own runs were refused.
    RefusedMessages,
    AllAttachments,
}

/// The entry for the start of a run: whom the run is for, and what it may call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunStarted {
    /// On whose behalf it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// The [name](crate::Agent::named) of its agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Arc<str>>,
    /// The functions that it was offered, unless they are those of the run before it. It never gains another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub functions: Option<Arc<[String]>>,
    /// Its [id](crate::agent::Run::id), or a random one.
    pub id: String,
    /// Whether a [`Planner`](crate::Planner) runs it.
    pub is_planner: bool,
    pub(crate) is_id_given: bool,
    /// It goes on with a run that had no answer yet, whose calls its rules count.
    pub(crate) continues: bool,
}

/// The steps of a plan, as the model wrote them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AcceptedPlan {
    pub(crate) steps: Arc<[StoredStep]>,
}

impl AcceptedPlan {
    /// The steps as a [`Plan`], which can be displayed.
    pub fn plan(&self) -> Plan {
        Plan::new(self.steps.iter().cloned().map(Into::into))
    }
}

/// Where a call comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// The latest turn or plan.
    Batch,
    /// An earlier one, since when it has waited under this request.
    Approval(String),
    SubAgent,
}

/// A write, exactly as it is about to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WriteStarted {
    /// A random id, by which it is [settled](crate::agent::Chat::settle).
    pub id: String,
    /// The id of its call, or of its step in a plan.
    pub call: String,
    /// Its function, and the digest of its arguments.
    pub key: CallKey,
    /// Its arguments.
    #[serde(serialize_with = "write_arguments", deserialize_with = "read_arguments")]
    pub arguments: Arguments,
    /// Who approved it, if anybody did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
    /// Its idempotency key, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    pub(crate) origin: Origin,
    pub(crate) is_idempotent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) terms: Option<Terms>,
    /// The function that gave the untrusted text in its arguments, if they hold any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) untrusted_from: Option<Arc<str>>,
    pub(crate) timeout_ms: u64,
    /// The end of its process's lease, and of its timeout after that.
    pub(crate) may_run_until: Timestamp,
}

impl WriteStarted {
    /// A copy for a conversation that may lack the reads which came before it.
    pub(crate) fn without_reads(&self) -> Self {
        Self { terms: self.terms.clone().map(Terms::without_reads), ..self.clone() }
    }
}

/// The result of a call that has no place among the results of a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallEnded {
    /// The call's id, function and outcome.
    pub result: ToolResult,
    pub(crate) origin: Origin,
}

/// The entry that gives a write of unknown outcome its real outcome.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settled {
    /// The id of the write.
    pub write: String,
    /// The person who found out. There is none if the function itself answered, late.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Its outcome. `OUTCOME_UNKNOWN` says that it is still running.
    pub result: ToolResult,
}

/// The entry that [`last_turns`](super::Conversation::last_turns) leaves of a write which must not be made again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CutAway {
    /// The id of the write.
    pub id: String,
    /// Its function, and the digest of its arguments.
    pub key: CallKey,
    /// Its arguments.
    #[serde(serialize_with = "write_arguments", deserialize_with = "read_arguments")]
    pub arguments: Arguments,
    /// It is known to have happened, so nobody can settle it otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_result_lost: bool,
    /// The model's own arguments, if a person edited them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) asked_as: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) terms: Option<Terms>,
    /// The job that it goes on as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
    pub(crate) may_run_until: Timestamp,
}

impl From<CutAway> for Doubt {
    fn from(CutAway { id, key, arguments, is_result_lost, asked_as, terms, job, may_run_until }: CutAway) -> Self {
        let mut doubt = Self::as_written(&id, key.function(), arguments);
        (doubt.key, doubt.terms, doubt.is_result_lost) = (Some(key), terms, is_result_lost);
        (doubt.asked_as, doubt.job, doubt.may_run_until) = (asked_as.map(Arguments::from_text), job, may_run_until);
        doubt
    }
}

/// The entry for the end of a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanEnded {
    /// What the [rules on results](crate::Planner::check_results) found, if they were asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmet: Option<Vec<Problem>>,
    /// It counts towards the limit on plans.
    pub(crate) counts: bool,
}

/// Why a reply was sent back to the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplyRefused {
    /// Which check it failed.
    pub flaw: Flaw,
    /// What that check found.
    pub problems: Vec<Problem>,
    pub(crate) subject: Subject,
    /// The model was told the problems, and they may quote untrusted text.
    #[serde(rename = "untrusted", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_untrusted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Plan,
    Answer,
}

/// Which check a reply failed. They are made in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flaw {
    /// It is not JSON.
    Format,
    /// It does not fit the schema or, if it is a plan, the functions.
    Schema,
    /// A rule refused it.
    Rule,
}

/// Tokens that count towards a run's usage, though no turn shows them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// The tokens.
    pub usage: Usage,
    /// Whether they went on a reply that was dropped, as when a message overtook it. Otherwise they are a sub-agent's,
    /// a reviewer's or a summary's.
    pub is_dropped_turn: bool,
    /// The name of the model that used them, if its service says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The dropped reply was untrusted, so untrusted text may have decided how the run went on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_untrusted: bool,
}

impl Spent {
    pub(crate) fn new(usage: Usage, model: Option<String>) -> Self {
        Self { usage, is_dropped_turn: false, model, is_untrusted: false }
    }

    pub(crate) fn on(turn: &Turn) -> Self {
        Self::new(turn.usage, turn.model.clone())
    }
}

/// The entry for the end of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunEnded {
    /// The [code](crate::agent::Stop::code) of its stop, if it gave no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<String>,
    /// The result of the function that [ended it](crate::Tool::ends_run), if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Envelope>,
    /// It used up its turns, calls, plans or attempts, which resuming it grants anew.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_at_limit: bool,
    /// When recovery is to try it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_at: Option<Timestamp>,
}
