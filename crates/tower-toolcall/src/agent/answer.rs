use std::fmt;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::Attempt;
use crate::{
    Error, ErrorKind, Problem, Reply, Source, Tools,
    conversation::State,
    model::{Conversation, Usage},
    plan::{Approval, StepOutcome},
    util::Timestamp,
};

/// The transcript and the totals of a run, however it ended.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) conversation: Conversation,
    pub(super) steps: Vec<StepOutcome>,
    pub(super) waiting: Vec<Approval>,
    pub(super) usage: Usage,
    pub(super) source: Source,
    pub(super) is_untrusted: bool,
}

impl Record {
    pub(super) fn of(state: &State, registry: &Tools) -> Self {
        let (run, mut calls) = (&state.progress().run, Vec::from_iter(state.history().of_run()));
        calls.sort_by_key(|call| call.rank);
        let replies = calls.iter().filter_map(|call| call.envelope.result().ok());
        Self {
            conversation: state.conversation().clone(),
            steps: calls.iter().filter_map(|call| Some(call.outcome(registry.get(call.function())?))).collect(),
            waiting: state.progress().undecided(Timestamp::now()).map(|pending| pending.approval.clone()).collect(),
            usage: run.spent.total(),
            source: replies.map(Reply::source).fold(run.source, Source::or_worse),
            is_untrusted: state.progress().trust.has_untrusted,
        }
    }
}

/// A run's answer, before it is read as a Rust type.
#[derive(Clone, Debug)]
pub(super) struct End {
    pub(super) text: String,
    pub(super) result: Option<Reply>,
    /// The typed answer, once it has passed.
    pub(super) json: Value,
}

/// The value of an [`Answer`] that is only text, because its run was not [typed](super::Run::typed).
// It must not implement `JsonSchema`: that keeps the rules on typed answers off a run that has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Untyped;

/// The answer of a run, with its transcript and what it cost. It displays as its text.
///
/// `T` is the type of its [value](Self::value), if the run was [typed](super::Run::typed).
#[derive(Clone, Debug)]
pub struct Answer<T = Untyped> {
    pub(super) end: End,
    pub(super) value: T,
    pub(super) record: Record,
}

impl Answer {
    /// Keeps the mark of a layer that said that the answer is degraded or untrusted.
    pub(super) fn from_reply(reply: Reply<Self>) -> Self {
        let (source, is_untrusted, mut answer) = (reply.source(), reply.is_untrusted(), reply.into_data());
        answer.record.is_untrusted |= is_untrusted;
        answer.record.source = answer.record.source.or_worse(source);
        answer
    }

    pub(super) fn typed<T: DeserializeOwned>(mut self) -> Result<Answer<T>, RunError> {
        match serde_json::from_value(self.end.json.take()) {
            Ok(value) => Ok(Answer { end: self.end, value, record: self.record }),
            Err(error) => Err(RunError::new(Stop::Failed(Error::internal(error)), self.record)),
        }
    }
}

impl<T> Answer<T> {
    /// The answer of a [typed](super::Run::typed) run.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes the answer of a typed run.
    pub fn into_value(self) -> T {
        self.value
    }

    /// The model's answer, or the [result](Self::result) as text.
    pub fn text(&self) -> &str {
        &self.end.text
    }

    /// The result of the function that [ended the run](crate::Tool::ends_run), if one did.
    pub fn result(&self) -> Option<&Reply> {
        self.end.result.as_ref()
    }

    /// The most degraded source among this run's results and its model's replies.
    pub fn source(&self) -> Source {
        self.record.source
    }

    /// Whether there is [untrusted text](crate::Tool::untrusted) in the conversation, which may have shaped the answer.
    pub fn is_untrusted(&self) -> bool {
        self.record.is_untrusted
    }

    pub(super) fn into_reply(self) -> Reply<Self> {
        let (source, is_untrusted) = (self.source(), self.is_untrusted());
        let reply = Reply::new(self).served_from(source);
        if is_untrusted { reply.untrusted() } else { reply }
    }

    /// The transcript, earlier runs included.
    pub fn conversation(&self) -> &Conversation {
        &self.record.conversation
    }

    /// Takes the transcript, to [continue](super::Run::continuing) it.
    pub fn into_conversation(self) -> Conversation {
        self.record.conversation
    }

    /// The outcome of each call in the turns and plans of this run that passed their checks.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.record.steps
    }

    /// The tokens that this run cost, with those of its sub-agents, reviewers and summaries.
    pub fn usage(&self) -> Usage {
        self.record.usage
    }

    /// The calls from earlier messages that still wait for a person.
    pub fn waiting(&self) -> &[Approval] {
        &self.record.waiting
    }
}

impl<T> fmt::Display for Answer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// Why a run ended without an answer.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Stop {
    /// The model could not be asked, or the deadline passed.
    #[error(transparent)]
    Failed(Error),
    /// The model was still asking for calls after the last turn allowed.
    #[error("The model gave no answer within the limit on turns.")]
    TurnLimit,
    /// [Calls](RunError::waiting) wait for a person's approval.
    #[error("The run waits until a person has decided about its calls.")]
    Waiting,
    /// The agent was [shut down](super::Agent::shutdown). Any process can resume the run.
    #[error("The run was interrupted, and can be resumed.")]
    Interrupted,
    /// The model asked for more calls than were left.
    #[error("The model gave no answer within the limit on calls.")]
    CallLimit,
    /// A [budget](super::Budget) in tokens is used up.
    #[error("The model gave no answer within the limit on tokens.")]
    TokenLimit,
    /// A [budget](super::Budget) in money is used up.
    #[error("The model gave no answer within the limit on cost.")]
    CostLimit,
    /// The model went on repeating its calls after it was told so.
    #[error("The model kept repeating the same calls.")]
    Repeating,
    /// The run was [cancelled](super::Run::cancel_on).
    #[error("The run was cancelled.")]
    Cancelled,
    /// The store, or the [hook that saves](super::Run::save_with), failed, so nothing more was started.
    #[error("The conversation could not be saved.")]
    NotSaved(#[source] Error),
    /// The model sent another plan after the last that was allowed.
    #[error("The model gave no answer within the limit on plans.")]
    PlanLimit,
    /// The model used up its attempts at a valid plan or a typed answer. This holds every attempt.
    #[error("The model gave no valid reply in {} attempts.", .0.len())]
    Invalid(Vec<Attempt>),
    /// The results of the last plan break a rule, and the model could not put that right.
    #[error("The results of the plan break a rule.")]
    Unmet(Vec<Problem>),
    /// The model's reply ran out of tokens.
    #[error("The model's reply was cut off at its limit on tokens.")]
    CutOff,
    /// The model declined. Its words are the transcript's last turn.
    #[error("The model declined to answer.")]
    Refused,
    /// The provider's content filter stopped the reply.
    #[error("The provider's content filter stopped the model's reply.")]
    Filtered,
    /// The model said nothing and asked for nothing.
    #[error("The model's reply was empty.")]
    Empty,
}

impl Stop {
    /// A short name for logs and metrics, such as `TURN_LIMIT`, or the code of the error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Failed(error) => error.kind().code(),
            Self::Waiting => "WAITING",
            Self::Interrupted => "INTERRUPTED",
            Self::TurnLimit => "TURN_LIMIT",
            Self::CallLimit => "CALL_LIMIT",
            Self::TokenLimit => "TOKEN_LIMIT",
            Self::CostLimit => "COST_LIMIT",
            Self::PlanLimit => "PLAN_LIMIT",
            Self::Repeating => "REPEATING",
            Self::Cancelled => "CANCELLED",
            Self::NotSaved(_) => "NOT_SAVED",
            Self::Invalid(_) => "INVALID",
            Self::Unmet(_) => "UNMET",
            Self::CutOff => "CUT_OFF",
            Self::Refused => "REFUSED",
            Self::Filtered => "FILTERED",
            Self::Empty => "EMPTY",
        }
    }

    /// Whether the run used up what resuming it grants anew. A budget is not granted again.
    pub(super) fn is_at_limit(&self) -> bool {
        matches!(
            self,
            Self::TurnLimit | Self::CallLimit | Self::PlanLimit | Self::Repeating | Self::Invalid(_) | Self::Unmet(_)
        )
    }
}

/// The error of a run that ended without an answer. It has the reason, and a transcript that can be continued.
///
/// ```
/// use tower_toolcall::model::{Prompt, Turn};
/// use tower_toolcall::{Agent, Call, Error, Reply, Tools, agent::Stop};
///
/// # #[tokio::main] async fn main() {
/// let silent = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text(""))) });
/// let error = Agent::new(silent, Tools::new()).run("Hello?").await.unwrap_err();
/// assert!(matches!(error.stop(), Stop::Empty));
/// # }
/// ```
///
/// It converts into an [`Error`], so `?` works on a run in a function that returns one.
#[derive(Clone)]
pub struct RunError {
    pub(super) stop: Stop,
    pub(super) record: Box<Record>,
}

impl RunError {
    pub(super) fn new(stop: Stop, record: Record) -> Self {
        Self { stop, record: Box::new(record) }
    }

    /// Finds the run's error among the sources of `error`, for an agent that was called as a service through layers.
    pub fn find<'e>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
    }

    /// Why the run ended.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The calls that wait for a person. [`Chat::waiting`](super::Chat::waiting) has their tickets.
    pub fn waiting(&self) -> &[Approval] {
        &self.record.waiting
    }

    /// The transcript. Every call in it has its result, unless it has still to run or to end.
    pub fn conversation(&self) -> &Conversation {
        &self.record.conversation
    }

    /// Takes the transcript, to [continue](super::Run::continuing) or [resume](super::Agent::resume) it.
    pub fn into_conversation(self) -> Conversation {
        self.record.conversation
    }

    /// The outcome of each call in the turns and plans of this run that passed their checks.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.record.steps
    }

    /// The tokens that the run cost.
    pub fn usage(&self) -> Usage {
        self.record.usage
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stop.fmt(f)
    }
}

// The transcript is left out, as errors end up in logs.
impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunError").field("stop", &self.stop).field("usage", &self.record.usage).finish_non_exhaustive()
    }
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.stop.source()
    }
}

impl From<RunError> for Error {
    fn from(run: RunError) -> Self {
        let is_untrusted = run.record.is_untrusted;
        let error = match &run.stop {
            Stop::Failed(error) => error.clone(),
            stop @ Stop::Waiting => Error::needs_approval(stop.to_string()),
            stop @ (Stop::NotSaved(_) | Stop::Cancelled | Stop::Interrupted) => {
                Error::new(ErrorKind::Internal, stop.to_string())
            }
            stop => Error::new(ErrorKind::UpstreamError, stop.to_string()),
        }
        .with_source(run)
        .nested();
        if is_untrusted { error.untrusted() } else { error }
    }
}
