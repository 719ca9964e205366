mod import;
mod settle;

pub use self::import::ClaimOnce;
#[cfg(doc)]
use super::Stop;
use super::{Agent, Run, service::Role};
use crate::{
    Arguments, Error,
    conversation::{Conversation, ConversationId, Entry, Journal, Standing, State, Stored, Ticket, Waiting},
    message::UserMessage,
    plan::{Approval, Decision},
    util::Timestamp,
};

/// One conversation in a store, and the agent that runs it. It holds no state, so make one for each request.
///
/// ```
/// use tower_toolcall::{Agent, Error, agent::Stop, conversation::ConversationStore};
///
/// async fn reply(agent: &Agent, store: &impl ConversationStore, user: &str, message: &str) -> Result<String, Error> {
///     match agent.conversation(store, user, "support").run(message).await {
///         Ok(answer) => Ok(answer.to_string()),
///         Err(error) if matches!(error.stop(), Stop::Waiting) => Ok("A colleague is looking at this.".into()),
///         Err(error) => Err(error.into()),
///     }
/// }
/// ```
///
/// A store that fails is tried again for 30 seconds before a method fails with `TRANSIENT`. Only [`run`](Self::run) and
/// the imports create a conversation. The other methods fail with `NOT_FOUND` if the caller has none of this name.
#[derive(Clone)]
pub struct Chat {
    agent: Agent,
    stored: Stored,
}

impl Chat {
    pub(super) fn new(agent: Agent, stored: Stored) -> Self {
        Self { agent, stored }
    }

    /// The conversation's caller and name.
    pub fn id(&self) -> &ConversationId {
        &self.stored.id
    }

    /// Prepares a run that adds `message` and answers it. Await it, or first set what is particular to it.
    ///
    /// Once the message is stored, no write that the model asked for before it can start. If another run is under way,
    /// this one takes over at its next turn, and both give the same answer. The run goes on if its future is dropped.
    pub fn run(&self, message: impl Into<UserMessage>) -> Run {
        Run::new(self.agent.clone(), Some(message.into())).stored_in(self.stored.clone())
    }

    /// Prepares a run that does whatever is left to do: after a decision, a crash, a shutdown or a failure.
    ///
    /// If nothing is, it gives the last answer, or [`Stop::Waiting`] while a call waits. Extensions, instructions, a
    /// deadline and the type of the answer are not stored, so set them again.
    pub fn resume(&self) -> Run {
        Run::new(self.agent.clone(), None).stored_in(self.stored.clone())
    }

    /// Reads every entry of the conversation: all that has been said and done.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such conversation, and `TRANSIENT` if the store does not answer.
    pub async fn transcript(&self) -> Result<Conversation, Error> {
        Ok(self.open().await?.read(|state| state.conversation().clone()))
    }

    /// Lists the calls that wait for a person, each with the ticket by which to [`decide`](Self::decide) it.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such conversation, and `TRANSIENT` if the store does not answer.
    pub async fn waiting(&self) -> Result<Vec<Waiting>, Error> {
        Ok(self.open().await?.read(|state| state.waiting(self.id())))
    }

    /// Records what a person decided about a waiting call. [`resume`](Self::resume) then acts on it.
    ///
    /// # Errors
    ///
    /// | code | when |
    /// |---|---|
    /// | `REJECTED` | The user has written, or the call has gained `may_repeat`, since an approval's ticket was given. Or the call is already decided or running. |
    /// | `DENIED` | The request has expired or been withdrawn. |
    /// | `NOT_FOUND` | The call has its outcome, or is not in this conversation. |
    /// | `INVALID_ARGUMENTS` | An edit does not fit the schema. |
    /// | `TRANSIENT` | The store does not answer. |
    pub async fn decide(&self, ticket: &Ticket, decision: Decision) -> Result<(), Error> {
        self.change(|state| {
            let pending = state.progress().approvals.iter().find(|pending| pending.request.id == ticket.request);
            let pending = pending.ok_or_else(|| Error::not_found("No call waits under this ticket."))?;
            let is_denial = matches!(decision, Decision::Denied { .. });
            let refusal = match pending.standing(Timestamp::now()) {
                _ if pending.approval.decision.as_ref() == Some(&decision) => return Ok(Vec::new()),
                _ if pending.write.is_some() => Some("The call has started already."),
                Standing::Refused(_) if is_denial => return Ok(Vec::new()),
                Standing::Refused(_) if pending.approval.denial().is_some() => {
                    Some("The call has been denied already.")
                }
                Standing::Refused(error) => return Err(Error::denied(error.message().to_owned())),
                _ if is_denial => None,
                _ if ticket.revision != pending.revision => {
                    Some("The conversation has moved on since this ticket was given. Look at the call again.")
                }
                Standing::Approved => Some("The call has been approved already."),
                Standing::Undecided => None,
            };
            refusal.map_or(Ok(()), |message| Err(Error::rejected(message)))?;
            let approval = Approval { decision: Some(decision.clone()), ..pending.approval.clone() };
            if let (Some(edit), Some(tool)) =
                (approval.edit(), self.agent.dispatcher.registry().get(&approval.function))
            {
                tool.check(Arguments::from_text(edit))?;
            }
            Ok(vec![Entry::Approval(approval)])
        })
        .await
    }

    /// Ends the run, in whichever process it is, and withdraws the calls that wait. A new message begins another.
    ///
    /// No write starts once this has returned. One that has started is finished and recorded.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such conversation, and `TRANSIENT` if the store does not answer.
    pub async fn cancel(&self) -> Result<(), Error> {
        let mut is_active = false;
        self.change(|state| {
            // A run that has stopped may be about to be tried again.
            let has_job = state.history().doubts().iter().any(|doubt| doubt.job.is_some());
            let (run, approvals) = (&state.progress().run, &state.progress().approvals);
            is_active =
                !(run.is_answered() || run.is_cancelled()) || !approvals.is_empty() || (has_job && !run.is_cancelled());
            Ok(Vec::from_iter(is_active.then_some(Entry::Cancelled)))
        })
        .await?;
        if is_active {
            // If no process is working on it, its calls get their results now. A message may be quicker, and is left alone.
            let chat = Self { agent: Agent { layers: None, ..self.agent.clone() }, ..self.clone() };
            let _: Result<_, _> = chat.resume().in_role(Role::Closer).await;
        }
        Ok(())
    }

    /// The functions of its agent.
    #[cfg(feature = "http")]
    pub(crate) fn functions(&self) -> std::borrow::Cow<'_, crate::Tools> {
        self.agent.dispatcher.registry()
    }

    /// Whether `name` is that of a function which the loop adds to the `functions` of its agent.
    #[cfg(feature = "http")]
    pub(crate) fn is_built_in(name: &str, functions: &crate::Tools) -> bool {
        name == crate::plan::ReaderName::beside(functions).to_string()
            || name == super::planner::model_step::NAME
            || crate::Search::is_finder(name)
    }

    /// Whether a model's `text` is a plan. Only a planner takes a broken one for that, as an answer may be JSON too.
    #[cfg(feature = "http")]
    pub(crate) fn reads_as_plan(&self, text: &str) -> bool {
        use super::planner::intent::{is_meant_as_a_plan, names_a_function, read};
        let (plan, functions) = (read(text).ok(), self.functions());
        match self.agent.planning {
            Some(_) => is_meant_as_a_plan(text, plan.as_ref(), &functions, None),
            None => plan.is_some_and(|plan| names_a_function(&plan, &functions)),
        }
    }

    /// Is cancelled once its agent is shut down.
    #[cfg(feature = "http")]
    pub(crate) fn shutdown_signal(&self) -> &tokio_util::sync::CancellationToken {
        &self.agent.shutdown.signal
    }

    /// The conversation as the store has it, which is empty if it does not exist.
    pub(crate) async fn read(&self) -> Result<Journal, Error> {
        let journal = Journal::stored(self.stored.clone());
        journal.catch_up().await?;
        Ok(journal)
    }

    pub(super) async fn open(&self) -> Result<Journal, Error> {
        let journal = self.read().await?;
        let exists = journal.read(|state| state.conversation().len() > 0);
        if exists { Ok(journal) } else { Err(Error::not_found("There is no such conversation.")) }
    }

    /// Adds what `choose` gives for the latest state.
    async fn change(&self, mut choose: impl FnMut(&State) -> Result<Vec<Entry>, Error> + Send) -> Result<(), Error> {
        let (journal, mut refusal) = (self.open().await?, None);
        journal.append(|state| choose(state).map_err(|error| refusal = Some(error)).unwrap_or_default()).await?;
        refusal.map_or(Ok(()), Err)
    }
}

opaque_debug!(Chat);
